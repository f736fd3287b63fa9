"""SparseVLM: cut three times by the attention of the words that concern the picture."""

import math
from dataclasses import dataclass
from statistics import fmean

import torch

from prunescope.core.selection import DROPPED, Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import density_peaks, distances

# On LLaVA-1.5's 32 layers: the layer whose attention decides each cut, and the count that it
# leaves as a multiple of the budget.
_STAGES = ((2, 1.56), (6, 1.04), (15, 0.57))


@dataclass(frozen=True)
class SparseVlm(Method):
    name = "sparsevlm"
    title = "SparseVLM"
    summary = (
        "Cuts at three depths by the attention of the prompt's most visual words, and recycles "
        "some of what it drops as cluster means. Its budget is a nominal layer average."
    )
    source = "Follows the authors' code."
    departures = (
        "Its layers scale with the model's depth, its counts follow the shape of the table for "
        "192 tokens, and a recycled token stays in the place of its cluster's centre."
    )
    paper = "https://github.com/Gumpest/SparseVLMs"
    reads = ("tokens", "input_tokens", "input_prompt", "prompt_attention")
    exact = False
    score_meaning = "attention from the raters at the first cut"

    recycle_share: float = knob(
        0.3, "The share of dropped tokens to recycle; 0 for none.", (0, 0.9)
    )

    def cuts(self, depth: int) -> tuple[int, ...]:
        cuts = [0]
        for layer, _ in _STAGES:
            cuts.append(max(cuts[-1], round(depth * layer / 32)) + 1)
        return tuple(cuts[1:])

    def layer_average(self, keep: int, total: int, depth: int) -> float:
        counts = [total] * depth
        for cut, layer in enumerate(self.cuts(depth)):
            best, _, clusters = self._counts(cut, keep, counts[-1])
            counts[layer:] = [best + clusters] * (depth - layer)
        return fmean(counts)

    def select(self, signals: Signals, keep: int) -> Selection:
        affinity = signals["input_tokens"] @ signals["input_prompt"].T
        weight = affinity.softmax(dim=1).mean(dim=0)
        raters = weight > weight.mean()
        scores = signals["prompt_attention"][raters | ~raters.any()].mean(dim=0)

        best, recycled, clusters = self._counts(signals.cut, keep, len(scores))
        ranked = best_first(scores)
        owner = torch.full_like(ranked, DROPPED)
        owner[ranked[:best]] = ranked[:best]
        if recycled:
            pool = ranked[best : best + recycled].sort().values
            distance = distances(signals["tokens"][pool])
            centres = density_peaks(distance, clusters)[:clusters].sort().values
            owner[pool] = pool[centres[distance[:, centres].argmin(dim=1)]]
            owner[pool[centres]] = pool[centres]
        return Selection.averaging(owner.tolist(), scores.tolist())

    def _counts(self, cut: int, keep: int, present: int) -> tuple[int, int, int]:
        """How many tokens stay, how many of the rest are recycled, and into how many."""
        wanted = max(1, round(keep * _STAGES[cut][1]))
        if not self.recycle_share:
            return min(wanted, present), 0, 0
        best = min(wanted, present - 1)
        recycled = math.floor(self.recycle_share * (present - best)) + 1
        return best, recycled, recycled // 10 + 1
