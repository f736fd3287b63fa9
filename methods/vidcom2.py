"""VidCom2: give distinctive frames more tokens, and keep each frame's least typical ones."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, Serving, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals

_BANDWIDTHS = (1 / 8, 1 / 4, 1 / 2, 1, 2)
_TEMPERATURE = 0.01


@dataclass(frozen=True)
class VidCom2(Method):
    name = "vidcom2"
    title = "VidCom2"
    summary = (
        "Gives more of the budget to frames that are unlike the clip, and on each keeps the "
        "tokens that are farthest from the frame's mean and the clip's."
    )
    source = (
        "Follows vLLM's code, which adds a step to the authors' to meet the budget, and keeps no "
        "fewer tokens than there are frames."
    )
    paper = "https://arxiv.org/abs/2505.14454"
    serving = Serving(
        engine="vLLM",
        flags="--video-pruning-rate {rate} --video-pruning-method vidcom2",
        families="only Qwen3-VL and the models built on it",
        note="It prunes only what it is sent as a video.",
        knobs={"meet_budget": True},
    )
    needs_all_tokens = True
    suits = ("video", "volume")
    exact = False
    score_meaning = "minus its likeness to the frame's mean and the clip's"

    meet_budget: bool = knob(True, "Add or drop tokens to meet the budget. The authors do not.")

    def select(self, signals: Signals, keep: int) -> Selection:
        tokens, frames = signals["tokens"], len(signals.layout.frame_ranges)
        steady = best_first(-tokens.var(dim=0, correction=0))[: tokens.shape[1] // 2]
        unit = normalize(tokens[:, steady], dim=1).unflatten(0, (frames, -1))
        to_clip = _likeness(unit, unit.mean(dim=(0, 1)))
        scores = -(to_clip + _likeness(unit, unit.mean(dim=1, keepdim=True)))

        weights = (-to_clip.mean(dim=1) / _TEMPERATURE).softmax(dim=0)
        shares = (keep / len(tokens) * (1 + weights - 1 / frames)).clamp_max(1)
        counts = (unit.shape[1] * shares).round().clamp_min(1)
        chosen = (best_first(scores).argsort() < counts[:, None]).flatten()

        ranked = best_first(scores.flatten())
        chosen_first = torch.cat([ranked[chosen[ranked]], ranked[~chosen[ranked]]])
        kept = chosen_first[: max(frames, keep) if self.meet_budget else int(counts.sum())]
        return Selection.keeping(kept.tolist(), len(tokens), scores=scores.flatten().tolist())


def _likeness(unit: Tensor, centre: Tensor) -> Tensor:
    """F x n x D -> F x n: a sum of Gaussian kernels around ``centre``."""
    squared = (unit - centre).square().sum(dim=2, keepdim=True)
    return (-squared / (2 * unit.new_tensor(_BANDWIDTHS))).exp().sum(dim=2)
