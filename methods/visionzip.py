"""VisionZip: keep the dominant tokens, and merge the rest into a few contextual ones."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import DROPPED, Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.selection import divide
from prunescope.methods.framework.signals import Signals


@dataclass(frozen=True)
class VisionZip(Method):
    name = "visionzip"
    title = "VisionZip"
    summary = "Keeps each tile's most attended tokens, and merges the rest into a few others."
    source = "Follows the authors' code, tile by tile."
    departures = (
        "It merges after the projector, merged tokens stay in their own places, "
        "and a CLS token is not passed on."
    )
    fallback = "With no CLS token, it ranks by the attention received from all patches."
    paper = "https://github.com/dvlab-research/VisionZip"
    reads = ("saliency", "encoder_keys")
    score_meaning = "attention in the encoder"

    contextual_share: float = knob(10 / 64, "The share of the budget that is merged into.", (0, 1))

    def select(self, signals: Signals, keep: int) -> Selection:
        tiles, saliency = signals.layout.token_ranges, signals["saliency"].cpu()
        zipper = Zipper(signals["encoder_keys"])
        for ids, share in zip(tiles, divide(keep, list(map(len, tiles))), strict=True):
            contextual = max(1, round(share * self.contextual_share))
            if share <= 1 or not self.contextual_share:
                contextual = 0
            tile = torch.tensor(ids)
            zipper.add(tile[best_first(saliency[tile])], share - contextual, contextual)
        return zipper.selection(saliency)


class Zipper:
    """Builds a Selection of dominant and contextual tokens, a tile or slice at a time."""

    def __init__(self, keys: Tensor) -> None:
        self._keys = normalize(keys, dim=1).cpu()
        self._owner = torch.full((len(keys),), DROPPED)
        self._weights = self._keys.new_zeros(len(keys))

    def add(self, ranked: Tensor, dominant: int, contextual: int) -> None:
        """Of the ``ranked`` ids, keep the first. Merge the others into evenly spaced targets."""
        kept, others = ranked[:dominant], ranked[dominant:].sort().values
        if contextual and len(others):
            targets = others[:: max(1, len(others) // contextual)][:contextual]
            givers = others[~torch.isin(others, targets)]
            nearest = (self._keys[givers] @ self._keys[targets].T).argmax(dim=1)
            self._owner[givers] = targets[nearest]
            # The target plus the mean of its givers: a sum of two terms, as in the original.
            self._weights[givers] = 1 / nearest.bincount()[nearest].to(self._weights)
            kept = torch.cat([kept, targets])
        self._owner[kept], self._weights[kept] = kept, 1

    def keep_first(self, ids: Tensor) -> None:
        """Of ``ids``, keep only the first, with whatever has been merged into it."""
        others = ids[self._owner[ids] != ids[0]]
        self._owner[others], self._weights[others] = DROPPED, 0
        self._owner[ids[0]], self._weights[ids[0]] = ids[0], 1

    def selection(self, scores: Tensor) -> Selection:
        return Selection.merging(self._owner.tolist(), self._weights.tolist(), scores.tolist())
