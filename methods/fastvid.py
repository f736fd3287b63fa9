"""FastVID: keep each frame's salient tokens, and pool the rest within each segment."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import DepthWindow, DepthWindows, Selection, Term
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import density_peaks, distances

_DENSITY_NEIGHBOURS = 4


@dataclass(frozen=True)
class FastVid(Method):
    name = "fastvid"
    title = "FastVID"
    summary = (
        "Cuts the clip into segments, keeps each frame's salient tokens, and merges the rest "
        "into density peaks on a few anchor frames."
    )
    source = "Follows the authors' code, with the inputs of their Qwen2.5-VL port."
    departures = "Every frame keeps at least one token. That port's second threshold is left out."
    fallback = (
        "With no pooling head, a frame's vector is its mean token, and saliency is the attention "
        "received from all patches."
    )
    paper = "https://github.com/LunarShen/FastVID"
    reads = ("tokens", "encoder_attention")
    needs_all_tokens = True
    suits = ("video", "volume")
    exact = False
    score_meaning = "attention in the encoder"

    segments: int = knob(8, "The least number of segments (c).", (1, 64))
    segment_threshold: float = knob(0.84, "Frames less alike than this are cut apart.", (0, 1))
    context_share: float = knob(0.4, "The share of the budget for merged tokens (d).", (0, 1))
    anchor_interval: int = knob(4, "Every this many frames holds anchors (p).", (1, 16))
    anchor_weight: float = knob(0.6, "An anchor's least weight in its merge (beta).", (0, 1))

    def select(self, signals: Signals, keep: int) -> Selection:
        tokens, saliency = signals["tokens"].cpu(), signals["encoder_attention"].cpu()
        frames = torch.arange(len(tokens)).view(len(signals.layout.frame_ranges), -1)
        per_frame = max(1, keep // len(frames))
        context = math.floor(per_frame * self.context_share)
        ranked = frames.gather(1, best_first(saliency[frames]))
        salient, others = ranked.tensor_split([per_frame - context], dim=1)

        terms = [Term(token, token, 1.0) for token in salient.flatten().tolist()]
        windows, change = [], self._change(tokens[frames].mean(dim=1))
        for segment in self._segments(change):
            anchor_frames = segment[:: -self.anchor_interval]
            count = min(context * len(segment) // len(anchor_frames), others.shape[1])
            pool = others[segment].flatten()
            for frame in anchor_frames if count else ():
                candidates = others[frame].sort().values
                peaks = density_peaks(distances(tokens[candidates]), _DENSITY_NEIGHBOURS)
                terms += self._merge(tokens, pool, candidates[peaks[:count]].sort().values)
            budget = count * len(anchor_frames)
            windows.append(DepthWindow(segment[0], segment[-1], budget, sorted(anchor_frames)))
        selection = Selection.blending(terms, len(tokens), saliency.tolist())
        return replace(selection, annotations=(DepthWindows(windows, change.tolist()),))

    @staticmethod
    def _change(means: Tensor) -> Tensor:
        return 1 - torch.cosine_similarity(means[:-1], means[1:])

    def _segments(self, change: Tensor) -> list[range]:
        ends = change > 1 - self.segment_threshold
        ends[best_first(change)[: self.segments - 1]] = True
        edges = [0, *(ends.nonzero()[:, 0] + 1).tolist(), len(change) + 1]
        return [range(start, stop) for start, stop in pairwise(edges)]

    def _merge(self, tokens: Tensor, pool: Tensor, anchors: Tensor) -> list[Term]:
        """Every token of ``pool`` joins the most similar of one frame's ``anchors``."""
        cosine = normalize(tokens[pool], dim=1) @ normalize(tokens[anchors], dim=1).T
        nearest = cosine.argmax(dim=1)
        counts = nearest.bincount(minlength=len(anchors)).double()
        own = (1 / (counts + 1)).clamp_min(self.anchor_weight)
        shares = ((1 - own) / counts)[nearest]
        return [
            *map(Term, anchors.tolist(), anchors.tolist(), own.tolist()),
            *map(Term, anchors[nearest].tolist(), pool.tolist(), shares.tolist()),
        ]
