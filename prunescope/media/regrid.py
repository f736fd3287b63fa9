"""Puts a scan with uneven gaps or a gantry tilt on a grid where one spacing is true."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # its parts load on first use, which the page does not wait for
from numpy.typing import NDArray

from prunescope.media.stored import Affine, StoredScan, check_shape, stack_planes

Floats = NDArray[np.float64]
Grid = tuple[tuple[int, ...], Affine]

_SLACK = 0.1  # of a gap: positions are often rounded when they are written


def rectangular(scan: StoredScan, *, labels: bool) -> tuple[StoredScan, Grid | None]:
    """The scan on a rectangular grid, and its own grid if that differs and its file is one grid.

    Values are interpolated linearly, and ``labels`` are taken from the nearest voxel.
    """
    planar = scan if scan.origins is not None else _with_rectangular_planes(scan)
    count = planar.voxels.shape[2]
    across, down, step, start = planar.affine[:3].T
    origins = planar.origins if planar.origins is not None else start + np.outer(range(count), step)
    normal = np.cross(across, down)
    normal *= np.sign(normal @ step) / np.linalg.norm(normal)
    # Where each plane starts: in voxels across and down, and in millimetres of depth.
    offsets = np.linalg.solve(np.column_stack([across, down, normal]), (origins - start).T).T
    shifts, depths = offsets[:, :2], offsets[:, 2]
    gap = depths[-1] / max(1, count - 1)
    uneven = np.abs(depths - gap * np.arange(count)).max() > _SLACK * gap
    tilted = np.abs(shifts).max() > 0.5
    if not (uneven or tilted):
        return scan, None

    notes = list(scan.notes)
    if uneven:
        gap = _usual_gap(depths)
        notes.append(_about_gaps(np.diff(depths), gap))
    if tilted:
        angle = math.degrees(math.acos(min(1, normal @ step / np.linalg.norm(step))))
        notes.append(f"The slices have a gantry tilt of {angle:.1f}°, and were shifted into line.")
    shifts = shifts.round(3) if tilted else np.zeros_like(shifts)
    corner = np.floor(shifts.min(axis=0))
    width, height = planar.voxels.shape[:2] + np.ceil(shifts.max(axis=0)) - corner
    shape = round(depths[-1] / gap) + 1, int(height), int(width)
    check_shape(shape, scan.name)

    places = np.interp(gap * np.arange(shape[0]), depths, np.arange(count))
    planes = _resampled(planar.voxels.T, shifts - corner, places, shape[1:], labels)
    affine = planar.affine.copy()
    affine[:3, 2], affine[:3, 3] = gap * normal, start + corner @ [across, down]
    numbers = planar.plane_numbers or range(count)
    regular = replace(
        scan,
        voxels=stack_planes(planes, shape, scan.name).T,
        affine=affine,
        notes=notes,
        origins=None,
        plane_numbers=[numbers[round(place)] for place in places],
    )
    return regular, None if scan.origins is not None else (scan.voxels.shape, scan.affine)


def labels_on(grid: Grid, labels: NDArray[Any], affine: Affine) -> NDArray[Any]:
    """For each voxel of ``grid``, the label at the same place in the patient, or 0."""
    shape, target = grid
    if labels.shape == shape and np.allclose(affine, target, atol=1e-3):
        return labels
    # "grid-constant" counts the outer half of each edge voxel as inside.
    to_source = np.linalg.solve(affine, target)
    found = scipy.ndimage.affine_transform(
        labels, to_source, 0, shape, order=0, mode="grid-constant"
    )
    return np.asarray(found)


def _with_rectangular_planes(scan: StoredScan) -> StoredScan:
    """With the axes in an order in which any lean is the third one's."""
    axes = scan.affine[:3, :3] / np.linalg.norm(scan.affine[:3, :3], axis=0)
    order = min(
        [(0, 1, 2), (0, 2, 1), (1, 2, 0)],
        key=lambda order: round(abs(axes[:, order[0]] @ axes[:, order[1]]), 3),
    )
    return replace(scan, voxels=scan.voxels.transpose(order), affine=scan.affine[:, [*order, 3]])


def _usual_gap(depths: Floats) -> float:
    """Near the finer gaps, so that little detail is lost, and fitting the stack's length."""
    finer = np.quantile(np.diff(depths), 0.25, method="lower")
    return float(depths[-1] / round(depths[-1] / finer))


def _about_gaps(gaps: Floats, gap: float) -> str:
    steps = gaps / gap
    missing = int(steps.round().sum()) - len(gaps)
    if missing > 0 and np.abs(steps - steps.round().clip(1)).max() <= _SLACK:
        subject = (
            "1 slice is missing, and was"
            if missing == 1
            else f"{missing} slices are missing, and were"
        )
        return f"{subject} interpolated across the gap."
    return (
        f"The slice gaps are uneven, from {gaps.min():.1f} to {gaps.max():.1f} mm, "
        f"so the scan was resampled at {gap:.2f} mm."
    )


def _resampled(
    planes: NDArray[Any], shifts: Floats, places: Floats, size: tuple[int, ...], labels: bool
) -> Iterator[NDArray[Any]]:
    """A plane at each of ``places``, which are fractional indices into ``planes``."""
    background = 0 if labels else np.nan_to_num(np.fmin.reduce(planes[len(planes) // 2], None))
    whole_numbers = planes.dtype.kind != "f"

    @lru_cache(2)
    def shifted(index: int) -> NDArray[Any]:
        canvas = np.full(size, background, np.float32)
        canvas[: planes.shape[1], : planes.shape[2]] = planes[index]
        if not shifts[index].any():
            return canvas
        order = 0 if labels else 1
        return np.asarray(
            scipy.ndimage.shift(
                canvas, shifts[index, ::-1], None, order, "grid-constant", background
            )
        )

    for place in places.round(0 if labels else 2):
        weight, below = math.modf(place)
        plane = shifted(int(below))
        if weight:
            plane = (1 - weight) * plane + weight * shifted(int(below) + 1)
        yield plane.round().astype(planes.dtype) if whole_numbers else plane
