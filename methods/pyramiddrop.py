"""PyramidDrop: cut by the same ratio after each quarter of the layers."""

from dataclasses import dataclass

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, keep_best
from prunescope.methods.framework.signals import Signals

_CUTS = 3


@dataclass(frozen=True)
class PyramidDrop(Method):
    name = "pyramiddrop"
    title = "PyramidDrop"
    summary = (
        "Cuts after each quarter of the layers, keeping the tokens that the last prompt token is "
        "about to attend to. Its budget is the count after the last cut."
    )
    source = "Follows the authors' code, with no training."
    departures = "Its layers scale with the model's depth, and its ratio follows the budget."
    paper = "https://arxiv.org/abs/2410.17247"
    reads = ("next_attention",)
    score_meaning = "attention from the last prompt token at the first cut"

    def cuts(self, depth: int) -> tuple[int, ...]:
        return tuple(depth * (cut + 1) // (_CUTS + 1) for cut in range(_CUTS))

    def count_after(self, cut: int, keep: int, total: int) -> int:
        share: float = (keep / total) ** ((cut + 1) / _CUTS)
        return round(total * share)

    def select(self, signals: Signals, keep: int) -> Selection:
        return keep_best(signals["next_attention"], keep)
