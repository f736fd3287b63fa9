"""Blobs: the tokens over round spots in a scan stay unmerged, and CARVE's anchors take the rest.

A ball stands out from its surroundings along every line through it. A vessel does not along its
own course, nor a wall along any line within it. So a voxel's score is its least such contrast.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, max_pool3d, pad

from prunescope.core.layout import TokenLayout
from prunescope.core.selection import Selection
from prunescope.methods.carve import Carve, Floats, TokenStack, descending
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals

_LEAST_BODY = 0.1
_LINES = [line for line in product((-1, 0, 1), repeat=3) if line > (0, 0, 0)]
_LUNG_HU, _SOLID_HU = -900, 0
_MASS_HU, _MASS_SPREAD_HU, _NOISE_MM = 25, 15, 2.5
_NODULE_MM, _MASS_MM = (5, 10, 20), (20, 40)


@dataclass(frozen=True)
class Blobs(Method):
    name = "blobs"
    title = "Blobs (ours)"
    summary = (
        "Keeps the tokens over round spots in a CT unmerged, and the rest as CARVE's anchors. "
        "Sample by maximum intensity, so that it sees every depth."
    )
    source = "Our own. It finds shapes, and cannot tell a lesion from anything else that is round."
    reads = (*Carve.reads, "voxels")
    suits = ("volume",)
    needs_all_tokens = True
    score_meaning = "how early it ranks as a nodule or a mass"

    spot_share: float = knob(0.5, "The share of the budget for spots.", (0, 1))
    mass_share: float = knob(
        0.4, "Of those, the share for soft-tissue masses. The rest is for lung nodules.", (0, 1)
    )

    def select(self, signals: Signals, keep: int) -> Selection:
        # Anchors go on air too: without them the answer strays further from the unpruned one.
        carve, count = Carve(air_share=1), math.floor(self.spot_share * keep)
        stack = TokenStack(signals, pooled=carve.pool_residual, nearer=carve.nearer_neighbour)
        turns = self._turns(signals)
        ranked = descending(-turns).tolist()
        anchoring = carve.anchor(stack, keep - count, reserved=ranked[:count])
        taken = set(anchoring.anchors)
        spots = sorted([token for token in ranked if token not in taken][:count])
        return carve.fold(stack, anchoring, spots, (1 / (1 + turns)).tolist())

    def _turns(self, signals: Signals) -> Floats:
        """N: about how many spots are taken before each token. The two kinds take turns."""
        voxels, turns = signals["voxels"].cpu(), np.full(len(signals.layout), np.inf)
        on_patient = signals["body"].cpu() > _LEAST_BODY  # a table has round parts too
        for scores, share in ((nodule_scores, 1 - self.mass_share), (mass_scores, self.mass_share)):
            if share:
                found = scores(voxels, signals.layout).where(on_patient, -1)
                ranks = descending(found.double().numpy()).argsort()
                turns = np.minimum(turns, (ranks + 0.5) / share)
        return turns


def nodule_scores(voxels: Tensor, layout: TokenLayout) -> Tensor:
    """N: solid spots in the lung. Bone counts as no denser than muscle, so it makes no spot."""
    solid = ((voxels - _LUNG_HU) / (_SOLID_HU - _LUNG_HU)).clamp(0, 1)
    return _best_spots(solid, layout, _NODULE_MM)


def mass_scores(voxels: Tensor, layout: TokenLayout) -> Tensor:
    """N: lumps that are denser than fat and less dense than muscle, as many tumours are."""
    calm = _smoothed(voxels, _voxel_mm(layout), _NOISE_MM)
    return _best_spots((-(((calm - _MASS_HU) / _MASS_SPREAD_HU) ** 2) / 2).exp(), layout, _MASS_MM)


def _voxel_mm(layout: TokenLayout) -> list[float]:
    return [mm * step for mm, step in zip(layout.spacing or (), layout.voxel_steps, strict=True)]


def _best_spots(values: Tensor, layout: TokenLayout, diameters: Sequence[float]) -> Tensor:
    best, spacing = torch.zeros(len(layout)), _voxel_mm(layout)
    for diameter in diameters:
        radius, lengths = diameter / 4, zip(spacing, values.shape, strict=True)
        steps = [min(length, max(1, int(radius / mm))) for mm, length in lengths]
        cells = [mm * step for mm, step in zip(spacing, steps, strict=True)]
        cores = _smoothed(avg_pool3d(values[None], steps, ceil_mode=True)[0], cells, radius)
        contrast = _least_contrast(cores, cells, 3 * radius)
        # A spot's score is spread over its core, so that every token over it gains.
        reach = [int(radius / mm) for mm in cells]
        if any(reach):
            contrast = max_pool3d(contrast[None], [2 * r + 1 for r in reach], 1, reach)[0]
        in_source = [own * first for own, first in zip(steps, layout.voxel_steps, strict=True)]
        best = best.maximum(_highest_under(contrast, in_source, layout))
    return best


def _padded(values: Tensor, margins: Sequence[int]) -> Tensor:
    return pad(values[None], [side for m in margins[::-1] for side in (m, m)], "replicate")[0]


def _smoothed(values: Tensor, cells: Sequence[float], radius: float) -> Tensor:
    """The mean over a box that reaches about ``radius`` mm each way."""
    margins = [round(radius / mm - 0.25) for mm in cells]
    values = _padded(values, margins)
    for axis, margin in enumerate(margins):
        length, width = values.shape[axis] - 2 * margin, 2 * margin + 1
        values = sum((values.narrow(axis, at, length) for at in range(width)), values.new_zeros(()))
        values /= width
    return values


def _least_contrast(values: Tensor, cells: Sequence[float], distance: float) -> Tensor:
    """Each value, less the mean of those ``distance`` mm to either side, on the worst line."""
    margins = [max(1, round(distance / mm)) for mm in cells]
    padded, around = _padded(values, margins), torch.zeros_like(values)

    def shifted(by: Sequence[int]) -> Tensor:
        axes = zip(margins, by, values.shape, strict=True)
        return padded[tuple(slice(m + step, m + step + length) for m, step, length in axes)]

    for line in _LINES:
        part = distance / math.hypot(*line)
        by = [way * max(1, round(part / mm)) for way, mm in zip(line, cells, strict=True)]
        torch.maximum(around, shifted(by) + shifted([-step for step in by]), out=around)
    return values - around / 2


def _highest_under(scores: Tensor, steps: Sequence[int], layout: TokenLayout) -> Tensor:
    """N, from a grid with one cell for every ``steps`` source slices, rows and columns."""
    found = []
    for tile in layout.tiles:
        first, last = (
            layout.slab_of(at) for at in (tile.frame, max((tile.frame, *tile.later_frames)))
        )
        plane = scores[first[0] // steps[0] : last[-1] // steps[0] + 1].amax(dim=0).numpy()
        for x0, y0, x1, y1 in tile.boxes():
            rows = slice(max(0, int(y0 / steps[1])), max(0, math.ceil(y1 / steps[1])))
            columns = slice(max(0, int(x0 / steps[2])), max(0, math.ceil(x1 / steps[2])))
            found.append(float(plane[rows, columns].max(initial=0)))
    return torch.tensor(found)
