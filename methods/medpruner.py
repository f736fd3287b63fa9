"""MedPruner: drop slices that look like the last one kept, then thin the others by attention."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.selection import nearest_to_zero
from prunescope.methods.framework.signals import Signals
from prunescope.methods.visionzip import Zipper

_CONTEXTUAL_SHARE = 0.05


@dataclass(frozen=True)
class MedPruner(Method):
    name = "medpruner"
    title = "MedPruner"
    revision = 2
    summary = (
        "Drops slices that barely differ from the last one kept, and on the others keeps the "
        "tokens that hold most of the attention."
    )
    source = "Follows the authors' MedGemma port, which needs no CLS token."
    departures = (
        "The original has no budget, so the attention mass is searched to come nearest to one. "
        "Attention is pooled over the block behind each token, and not over a strip."
    )
    paper = "https://github.com/Saint-lsy/MedPruner"
    reads = ("pixels", "encoder_attention", "encoder_keys")
    needs_all_tokens = True
    suits = ("video", "volume")
    exact = False
    score_meaning = "share of its slice's attention"

    slice_threshold: float = knob(0.05, "The mean pixel change that keeps a slice (gamma).", (0, 1))
    temperature: float = knob(2.0, "Higher spreads the attention more evenly (T).", (0.1, 10))
    mass: float = knob(
        0.0, "The attention to keep (tau; the authors use 0.9). At 0 it follows the budget.", (0, 1)
    )
    merge_dropped: bool = knob(
        True, "A dropped slice's one token takes in what merges into it. Off, it stays as it is."
    )

    def select(self, signals: Signals, keep: int) -> Selection:
        frames = torch.arange(len(signals.layout)).view(len(signals.layout.frame_ranges), -1)
        attention = signals["encoder_attention"].cpu()[frames]
        shares = (attention / attention.mean(dim=1, keepdim=True) / self.temperature).softmax(dim=1)
        ranks = best_first(shares)
        retained = self._retained(signals["pixels"])
        held = shares.gather(1, ranks).cumsum(dim=1)
        contextual = max(math.floor(_CONTEXTUAL_SHARE * frames.shape[1]), 1)

        def dominant(mass: float) -> Tensor:
            return (held < mass).sum(dim=1) + 1

        def excess(mass: float) -> int:
            counts = (dominant(mass)[retained] + contextual).clamp_max(frames.shape[1])
            return int(counts.sum()) + len(frames) - len(retained) - keep

        mass = self.mass or nearest_to_zero(held[retained].unique().tolist(), excess)
        zipper = Zipper(signals["encoder_keys"])
        for index, (frame, count) in enumerate(zip(frames, dominant(mass).tolist(), strict=True)):
            if index in retained or self.merge_dropped:
                zipper.add(frame[ranks[index]], count, contextual)
            if index not in retained:  # a dropped slice still keeps its first token
                zipper.keep_first(frame)
        return zipper.selection(shares.flatten())

    def _retained(self, pixels: Tensor) -> list[int]:
        retained = [0]
        for index in range(1, len(pixels)):
            if (pixels[index] - pixels[retained[-1]]).abs().mean() > self.slice_threshold:
                retained.append(index)
        return retained
