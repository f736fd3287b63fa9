"""VisPruner: keep the most attended tokens, and thin the others by dropping look-alikes."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import Roles, Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.selection import divide
from prunescope.methods.framework.signals import Signals

_DROPPED_AT_ONCE = 8


@dataclass(frozen=True)
class VisPruner(Method):
    name = "vispruner"
    title = "VisPruner"
    summary = (
        "Keeps each tile's most attended tokens, and drops look-alikes from the rest until the "
        "budget is met."
    )
    source = "Follows the authors' code, tile by tile."
    departures = "It also takes the budgets at which the original fails, such as odd remainders."
    fallback = "With no CLS token, it ranks by the attention received from all patches."
    paper = "https://arxiv.org/abs/2412.01818"
    reads = ("saliency", "pooled_features")
    score_meaning = "attention in the encoder"

    important_share: float = knob(0.5, "The share of the budget chosen by attention.", (0, 1))

    def select(self, signals: Signals, keep: int) -> Selection:
        tiles, saliency = signals.layout.token_ranges, signals["saliency"]
        important, diverse = list[int](), list[int]()
        for tile, share in zip(tiles, divide(keep, list(map(len, tiles))), strict=True):
            ranked = tile.start + best_first(saliency[tile.start : tile.stop])
            count = math.floor(self.important_share * share)
            important += ranked[:count].tolist()
            if share > count:
                others = ranked[count:]
                unit = normalize(signals["pooled_features"][others], dim=1)
                diverse += others[_thinned(unit @ unit.T, share - count)].tolist()
        selection = Selection.keeping(important + diverse, len(saliency), scores=saliency.tolist())
        return replace(selection, annotations=(Roles(sorted(important), sorted(diverse)),))


def _thinned(cosine: Tensor, keep: int) -> Tensor:
    """Each round drops the even entries that are most like an odd one, until ``keep`` are left."""
    left = torch.arange(len(cosine), device=cosine.device)
    while len(left) > keep:
        even, odd = left[::2], left[1::2]
        ranked = even[best_first(cosine[even[:, None], odd].amax(dim=1))]
        # This order sets the next round's split, so it is part of the method.
        left = torch.cat([ranked[min(_DROPPED_AT_ONCE, len(left) - keep) :], odd])
    return left
