"""Synthetic nodules in a real scan: where they can go, planting one, and missing one."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from prunescope.core.errors import InputError, unknown
from prunescope.media.volume import Volume

Voxel = tuple[int, int, int]
TISSUES = {"lung": ((-980, -500), 40), "soft-tissue": ((0, 100), 200)}
"""The HU of each host tissue, and of a nodule in it."""
_SKIN_HU, _CLEARANCE_MM = -400, 5


def sites(scan: Volume, index: int, tissue: str) -> NDArray[np.bool_]:
    """The pixels of a slice that lie well inside ``tissue``."""
    if tissue not in TISSUES:
        raise unknown("tissue", tissue, TISSUES)
    if not scan.in_hounsfield:
        raise InputError(f"{scan.name!r} is not in HU, so its tissues cannot be told apart.")
    (low, high), _ = TISSUES[tissue]
    plane = ndimage.median_filter(scan.voxels[index], 3)
    inside = ndimage.binary_fill_holes(plane > _SKIN_HU) & (low < plane) & (plane < high)
    return np.asarray(ndimage.distance_transform_edt(inside, scan.spacing[1:]) >= _CLEARANCE_MM)


def slab(scan: Volume, frames: int, gap: float, tissue: str) -> range:
    """Up to ``frames`` slices at most ``gap`` mm apart, where they hold most of ``tissue``."""
    step = max(1, math.floor(gap / scan.spacing[0] + 1e-6))
    areas = np.array([sites(scan, index, tissue).sum() for index in range(0, len(scan), step)])
    count = min(frames, len(areas))
    first = int(np.convolve(areas, np.ones(count), "valid").argmax())
    return range(first * step, (first + count) * step, step)


def draw_sites(
    scan: Volume, slices: Sequence[int], tissue: str, count: int, seed: int
) -> list[Voxel]:
    found = np.argwhere([sites(scan, index, tissue) for index in slices])
    if not len(found):
        others = " or ".join(name for name in TISSUES if name != tissue)
        raise InputError(
            f"The sampled slices of {scan.name!r} show no {tissue}. Try --tissue {others}."
        )
    drawn = np.random.default_rng(seed).choice(found, count).tolist()
    return [(slices[at], row, column) for at, row, column in drawn]


def plant(scan: Volume, centre: Voxel, diameter: float, tissue: str) -> Volume:
    """A ball of ``diameter`` mm. A voxel takes it on by the share of its thickness inside."""
    voxels, thickness = scan.voxels.copy(), scan.spacing[0]
    around = tuple(
        slice(max(0, at - (reach := math.ceil(diameter / 2 / mm) + 1)), min(size, at + reach + 1))
        for at, mm, size in zip(centre, scan.spacing, voxels.shape, strict=True)
    )
    depth, down, across = (
        (indices - at) * mm
        for indices, at, mm in zip(np.ogrid[around], centre, scan.spacing, strict=True)
    )
    half_chord = np.sqrt((diameter**2 / 4 - down**2 - across**2).clip(0))
    inside = np.minimum(half_chord, depth + thickness / 2) - np.maximum(
        -half_chord, depth - thickness / 2
    )
    share, host = inside.clip(0) / thickness, voxels[around].astype(float)
    voxels[around] = (host + share * (TISSUES[tissue][1] - host).clip(0)).round()
    return scan.with_voxels(voxels)


def missed_by_sampling(scan: Volume, slices: Sequence[int], diameter: float) -> float:
    """The chance that a ball anywhere between the first and last of ``slices`` touches none."""
    gaps = np.diff(slices) * scan.spacing[0]
    return float((gaps - scan.spacing[0] - diameter).clip(0).sum() / gaps.sum()) if len(gaps) else 0
