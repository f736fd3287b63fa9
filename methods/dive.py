"""DIVE: pick the token with the most unexplained evidence, explain it away, and repeat."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.errors import InputError
from prunescope.methods.base import Method, Signals, working_precision
from prunescope.methods.knobs import knob, layer_knob
from prunescope.selection import Ranking, Selection

_EPSILON = 1e-8
_MOST_RESIDUALS = 2048**2  # values kept for the heat map; longer inputs keep every few picks


class Step(NamedTuple):
    pick: Tensor
    """One index. It stays a tensor so that a GPU never waits for the host."""
    gain: Tensor
    """N: what each token offered at this step."""
    energy: Tensor
    """N: the squared length of each residual after this step."""


@dataclass(frozen=True)
class Dive(Method):
    name = "dive"
    title = "DIVE"
    summary = (
        "Picks tokens one at a time by the evidence that earlier picks leave unexplained, "
        "weighted by how well it matches the question."
    )
    source = "Follows the paper, without the three shortcuts that its released code adds."
    paper = "https://arxiv.org/abs/2608.04496"
    reads = ("normed_tokens", "normed_prompt")
    nested = True
    score_meaning = "gain at the first pick, from its match to the question"

    prompt_weight: float = knob(1.5, "How strongly the question steers picks (lambda).", (0, 10))
    update_rate: float = knob(0.8, "How much of a pick is removed from the rest (eta).", (0, 1))
    prompt_matches: int = knob(3, "How many best-matching text tokens count (h).", (1, 16))
    layer: int = layer_knob(2)

    @property
    def cut_layer(self) -> int:
        return self.layer

    def select(self, signals: Signals, keep: int) -> Selection:
        steps = self.steps(signals["normed_tokens"], signals["normed_prompt"], keep)
        first = next(steps)
        order = torch.cat([first.pick, *(step.pick for step in steps)]).tolist()
        return Selection.keeping(order, len(first.gain), ordered=True, scores=first.gain.tolist())

    def ranking(self, signals: Signals) -> Ranking:
        visual = signals["normed_tokens"]
        stride = math.ceil(len(visual) ** 2 / _MOST_RESIDUALS)
        order, residuals, scores = [], [visual.new_ones(len(visual))], None
        for step in self.steps(visual, signals["normed_prompt"], len(visual)):
            order.append(step.pick)
            scores = scores or step.gain.tolist()
            if len(order) % stride == 0:
                residuals.append(step.energy)
        energies = torch.stack(residuals).cpu().numpy()
        return Ranking(torch.cat(order).tolist(), scores, energies, stride)

    def steps(self, visual: Tensor, prompt: Tensor, keep: int) -> Iterator[Step]:
        """Pick ``keep`` of the N x D ``visual`` rows, guided by the M x D ``prompt`` rows.

        This is the Gram form. Residual vectors are never built: a step needs only their inner
        products, which follow from the first ones and from what the earlier steps removed.
        """
        total = len(visual)
        visual = working_precision(visual)
        rows = normalize(torch.cat([visual, torch.as_tensor(prompt).to(visual)]), dim=1)
        gram = rows[:total] @ rows.T  # N x (N + M)
        alignment = gram[:, total:].clone()  # N x M: visual residuals against prompt residuals
        # Exactly 1, so that a tie goes to the lowest index and not to rounding noise.
        energy = rows.any(dim=1).to(rows.dtype)
        overlaps = rows.new_empty(keep, len(rows))  # every row against each step's direction
        removals = torch.empty_like(overlaps)
        unpicked = torch.ones(total, dtype=torch.bool, device=rows.device)

        for step in range(keep):
            relevance = self._relevance(alignment, energy[:total], unpicked)
            gain = torch.exp(self.prompt_weight * relevance) * energy[:total]
            pick = gain.where(unpicked, -1).argmax(dim=0, keepdim=True)
            unpicked[pick] = False

            own_overlap, own_removal = overlaps[:step, pick].T, removals[:step, pick].T
            explained = (own_overlap - own_removal) @ removals[:step]
            explained += own_removal @ overlaps[:step]
            length = energy.sqrt()
            overlap = (gram[pick] - explained)[0] / length[pick].clamp_min(_EPSILON)
            # Cauchy-Schwarz. Without it, rounding explodes once duplicates are explained away.
            overlap = overlap.clamp(-length, length)
            removal = self.update_rate * overlap.relu()

            energy = (energy - removal * (2 * overlap - removal)).clamp_min(0)
            alignment.addr_(removal[:total], removal[total:] - overlap[total:])
            alignment.addr_(overlap[:total], removal[total:], alpha=-1)
            overlaps[step], removals[step] = overlap, removal
            yield Step(pick, gain, energy[:total])

    def _relevance(self, alignment: Tensor, energy: Tensor, unpicked: Tensor) -> Tensor:
        """Each residual's match to the prompt, scaled to 0..1 over the unpicked tokens."""
        matches = min(self.prompt_matches, alignment.shape[1])
        if matches == 0:
            return torch.zeros_like(energy)
        best = alignment.topk(matches, dim=1).values.relu().mean(dim=1)
        match = best / energy.sqrt().clamp_min(_EPSILON)
        low = match.where(unpicked, torch.inf).min()
        spread = match.where(unpicked, -torch.inf).max() - low
        return torch.where(spread < _EPSILON, 1, (match - low) / spread)


def evidence_order(visual: Tensor, prompt: Tensor, k: int) -> Tensor:
    """The first ``k`` picks of DIVE, at the paper's settings, in the order picked.

    ``visual`` is N x D and ``prompt`` M x D, where M may be 0. Rows are L2-normalised here.
    """
    if not 1 <= k <= len(visual):
        raise InputError(f"k must be from 1 to the number of tokens ({len(visual)}), not {k}.")
    return torch.cat([step.pick for step in Dive().steps(visual, prompt, k)])
