"""EVS (Efficient Video Sampling): keep the first frame, and whatever changes most after it."""

from dataclasses import dataclass, replace

import torch

from prunescope.core.selection import Roles, Selection
from prunescope.methods.framework.base import Method, Serving, best_first
from prunescope.methods.framework.signals import Signals


@dataclass(frozen=True)
class Evs(Method):
    name = "evs"
    title = "EVS"
    summary = (
        "Keeps the whole first frame, and then the tokens that differ most from the same place "
        "one frame earlier."
    )
    source = "Follows vLLM's code, in which the first frame stays even if it exceeds the budget."
    paper = "https://arxiv.org/abs/2510.14624"
    serving = Serving(
        engine="vLLM",
        flags="--video-pruning-rate {rate} --video-pruning-method evs",
        families="Qwen2.5-VL, Qwen3-VL and Nemotron Nano VL, among others, but not SmolVLM2",
        note="It prunes only what it is sent as a video.",
    )
    needs_all_tokens = True
    suits = ("video", "volume")
    exact = False
    score_meaning = "cosine distance from the frame before"

    def select(self, signals: Signals, keep: int) -> Selection:
        tokens, size = signals["tokens"], len(signals.layout.frame_ranges[0])
        change = 1 - torch.cosine_similarity(tokens[size:], tokens[:-size])
        first = list(range(size))
        changed = sorted((size + best_first(change)[: max(0, keep - size)]).tolist())
        scores = [0.0] * size + change.tolist()
        selection = Selection.keeping(first + changed, len(tokens), scores=scores)
        return replace(selection, annotations=(Roles(first, changed),))
