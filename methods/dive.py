"""DIVE: pick the token with the most unexplained evidence, explain it away, and repeat."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.errors import InputError
from prunescope.core.layout import TokenLayout
from prunescope.core.matmul import linear
from prunescope.core.selection import Ranking, Selection
from prunescope.methods.framework.base import Method, best_first, keep_best
from prunescope.methods.framework.knobs import choice_knob, knob, layer_knob
from prunescope.methods.framework.signals import Signals, working_precision

_EPSILON = 1e-8
_MOST_RESIDUALS = 2048**2  # values kept for the heat map; longer inputs keep every few picks
_LEAST_NORM = 1e-12
_MOST_AT_ONCE, _STRIPS = 1024, 4
_MERGE_WEIGHT = 0.2


class Step(NamedTuple):
    pick: Tensor
    """One index. It stays a tensor so that a GPU never waits for the host."""
    match: Tensor
    """N: each residual's match to the prompt, when that was last measured."""
    gain: Tensor
    """N: what each token offered at this step."""
    energy: Tensor
    """N: the squared length of each residual after this step."""


@dataclass(frozen=True)
class Dive(Method):
    name = "dive"
    title = "DIVE"
    summary = "Picks, one at a time, the question-relevant token that earlier picks explain least."
    source = "Follows the paper. The released preset adds the three further steps of its code."
    departures = "That preset repairs a halo only on a single square tile."
    paper = "https://arxiv.org/abs/2608.04496"
    reads = ("tokens", "normed_tokens", "normed_prompt")
    score_meaning = "gain at the first pick, from its match to the question"

    prompt_weight: float = knob(1.5, "How strongly the question steers picks (lambda).", (0, 10))
    update_rate: float = knob(0.8, "How much of a pick is removed from the rest (eta).", (0, 1))
    prompt_matches: int = knob(3, "How many best-matching text tokens count (h).", (1, 16))
    layer: int = layer_knob(2)
    preset: str = choice_knob(
        "The released code adds stale weights, halo repair and merging.", "paper", "released"
    )
    ablation: str = choice_knob(
        "no_update ranks once, by the match to the question. static also weighs that by each "
        "token's length. no_prompt ignores the question.",
        *("none", "no_update", "static", "no_prompt"),
    )

    @property
    def nested(self) -> bool:
        return self.preset == "paper" or self._ranks_once

    @property
    def _ranks_once(self) -> bool:
        return self.ablation in ("no_update", "static")

    def select(self, signals: Signals, keep: int) -> Selection:
        visual, prompt = signals["normed_tokens"], signals["normed_prompt"]
        interval = 1 if self.nested else refresh_interval(len(visual), len(prompt), keep)
        steps = self.steps(visual, prompt, keep, interval)
        first = next(steps)
        if self.ablation == "static":
            return keep_best(first.gain * signals["tokens"].square().sum(dim=1), keep)
        if self.ablation == "no_update":
            return keep_best(first.gain, keep)
        order = torch.cat([first.pick, *(step.pick for step in steps)]).tolist()
        if self.preset == "paper":
            return Selection.keeping(order, len(visual), ordered=True, scores=first.gain.tolist())
        order = repair_halo(order, first.match, signals.layout)
        return replace(merge_dropped(order, visual), order=order, scores=first.gain.tolist())

    def ranking(self, signals: Signals) -> Ranking:
        if self._ranks_once:
            return super().ranking(signals)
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

    def steps(self, visual: Tensor, prompt: Tensor, keep: int, interval: int = 1) -> Iterator[Step]:
        """Pick ``keep`` of the N x D ``visual`` rows, guided by the M x D ``prompt`` rows.

        The match to the prompt is measured anew every ``interval`` picks.

        This is the Gram form. Residual vectors are never built: a step needs only their inner
        products, which follow from the first ones and from what the earlier steps removed.
        """
        total = len(visual)
        visual = working_precision(visual).detach()
        gram = Gram(visual, torch.as_tensor(prompt).detach().to(visual))
        alignment = gram.prompt_rows()  # M x N: the prompt's residuals against the visual ones
        # Exactly 1, so that a tie goes to the lowest index and not to rounding noise.
        energy = gram.nonzero.to(visual.dtype)
        history = energy.new_empty(keep, 2, len(energy))  # each step's overlaps and removals
        unpicked = torch.ones(total, dtype=torch.bool, device=visual.device)
        weight = 0 if self.ablation == "no_prompt" else self.prompt_weight
        # Rows a and b have lost (overlap - removal)_a * removal_b + removal_a * overlap_b.
        mixing = energy.new_tensor([[0, 1], [1, -1]])

        for step in range(keep):
            length, visual_energy = energy.sqrt(), energy[:total]
            if step % interval == 0:
                match = self._match(alignment, length[:total])
                emphasis = _unit_range(match, unpicked).mul_(weight).exp_()
            gain = emphasis * visual_energy
            pick = gain.where(unpicked, -1).argmax(dim=0, keepdim=True)
            unpicked.index_fill_(0, pick, False)

            earlier = history[:step].flatten(0, 1)
            own = earlier.index_select(1, pick).view(step, 2) @ mixing
            unexplained = gram.row(pick).addmv_(earlier.T, own.flatten(), alpha=-1)
            overlap, removal = now = history[step]
            # Cauchy-Schwarz. Without it, rounding explodes once duplicates are explained away.
            unexplained /= length.index_select(0, pick).clamp_min_(_EPSILON)
            torch.clamp(unexplained, -length, length, out=overlap)
            torch.mul(overlap.relu(), self.update_rate, out=removal)

            mixed = mixing @ now
            energy = (energy - (mixed * now).sum(dim=0)).clamp_min_(0)
            alignment.addmm_(mixed[:, total:].T, now[:, :total], alpha=-1)
            yield Step(pick, match, gain, energy[:total])

    def _match(self, alignment: Tensor, length: Tensor) -> Tensor:
        """The mean of each token's best matches. A few passes of `max` are quicker than `topk`."""
        matches, left = min(self.prompt_matches, len(alignment)), alignment.relu()
        found = torch.zeros_like(length)
        for _ in range(matches):
            best, where = left.max(dim=0, keepdim=True)
            found += best[0]
            left.scatter_(0, where, 0)
        return found / (length.clamp_min(_EPSILON) * max(1, matches))


def _unit_range(values: Tensor, counted: Tensor) -> Tensor:
    """Scaled so that the ``counted`` values span 0..1; all 1 if those are equal."""
    low = values.where(counted, torch.inf).min()
    spread = values.where(counted, -torch.inf).max() - low
    return torch.where(spread < _EPSILON, 1, (values - low) / spread)


def evidence_order(visual: Tensor, prompt: Tensor, k: int) -> Tensor:
    """The first ``k`` picks of DIVE, at the paper's settings, in the order picked.

    ``visual`` is N x D and ``prompt`` M x D, where M may be 0. Rows are L2-normalised here.
    """
    if not 1 <= k <= len(visual):
        raise InputError(f"k must be from 1 to the number of tokens ({len(visual)}), not {k}.")
    return torch.cat([step.pick for step in Dive().steps(visual, prompt, k)])


class Gram:
    """The cosines among N visual rows and M prompt rows, which are numbered after them.

    For few tokens all are taken at once, and for more, a row at a time. The count of picks plays
    no part in that, or rounding could make two budgets' orders differ.
    """

    def __init__(self, visual: Tensor, prompt: Tensor) -> None:
        self._visual, self._prompt = visual, prompt
        norms = torch.cat([visual.norm(dim=1), prompt.norm(dim=1)])
        self.nonzero = norms > _LEAST_NORM
        # The products are scaled, and not the tokens, which would take a copy of them.
        self._scales, total = 1 / norms.clamp_min(_LEAST_NORM), len(visual)
        self._to_prompt = linear(prompt, visual) * self._scales[total:, None] * self._scales[:total]
        self._all = self._whole() if total <= _MOST_AT_ONCE else None

    def prompt_rows(self) -> Tensor:
        """M x N."""
        return self._to_prompt.clone()

    def row(self, token: Tensor) -> Tensor:
        """N + M, for a visual token given as a tensor of one index."""
        if self._all is not None:
            return self._all.index_select(0, token)[0]
        unit = self._visual[token][0] * self._scales[token]
        return torch.cat([linear(unit, self._visual), self._prompt @ unit]) * self._scales

    def _whole(self) -> Tensor:
        """N x (N + M). It is symmetric, so each strip stops at the diagonal."""
        visual, total = self._visual, len(self._visual)
        products, size = visual.new_empty(total, total), -(-total // _STRIPS)
        for start in range(0, total, size):
            strip = linear(visual[start : start + size], visual[: start + size])
            products[start : start + size, : start + size] = strip
            products[:start, start : start + size] = strip[:, :start].T
        scales = self._scales[:total]
        return torch.cat([products.mul_(scales).mul_(scales[:, None]), self._to_prompt.T], dim=1)


# The three things that DIVE's released code does beyond its paper.
def refresh_interval(total: int, text: int, keep: int) -> int:
    """For how many picks the match to the prompt is left stale."""
    side = math.isqrt(total)
    return 1 if side**2 == total and text > 3 * side else math.ceil(math.sqrt(keep) / 2)


def repair_halo(order: list[int], match: Tensor, layout: TokenLayout) -> list[int]:
    """If the prompt points at a small region, trade the last picks for its centre's neighbours."""
    side = layout.tiles[0].rows
    if len(layout.tiles) > 1 or side != layout.tiles[0].columns or not match.any():
        return order
    support = float(match.sum() ** 2 / match.square().sum())
    if not side < support < len(order):
        return order
    count = min(math.floor(support / side), max(1, len(order) // 4))
    centre = int(match.argmax())
    halo = [
        token
        for token in best_first(match).tolist()
        if math.dist(divmod(token, side), divmod(centre, side)) == 1 and token not in order
    ][:count]
    traded = [token for token in reversed(order) if token != centre][: len(halo)]
    return [token for token in order if token not in traded] + halo


def merge_dropped(picks: list[int], normed: Tensor) -> Selection:
    """Each pick gains a share of the mean of the dropped tokens that are most like it."""
    unit, kept = normalize(normed, dim=1), torch.tensor(sorted(picks), device=normed.device)
    owner = kept[(unit @ unit[kept].T).argmax(dim=1)]
    owner[kept] = kept
    weights = _MERGE_WEIGHT / ((owner.bincount()[owner] - 1).to(unit) + 1e-6)
    return Selection.merging(owner.tolist(), weights.index_fill(0, kept, 1).tolist())
