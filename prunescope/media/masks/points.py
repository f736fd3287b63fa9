"""Lesions that are given by their coordinates. Each becomes a ball-shaped label of a mask."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from prunescope.core.errors import InputError, is_unset
from prunescope.media.base import Media
from prunescope.media.masks.labels import extent, grid_of
from prunescope.media.masks.mask import Mask
from prunescope.media.masks.regions import Box, corners
from prunescope.media.stored import LPS_TO_RAS, allocate
from prunescope.media.volume import Volume
from prunescope.records.run import Point

Points = str | Sequence[float] | Sequence[str | Sequence[float]]
DEFAULT_DIAMETER = 10.0
_LARGEST_DIAMETER, _MOST_POINTS = 500, 1000


def parse_points(given: object, diameter: float = DEFAULT_DIAMETER) -> list[Point]:
    """One point or several, each as text such as ``56.2,86.3,-115.9,23`` or as numbers."""
    if is_unset(given):
        return []
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if items and all(isinstance(item, Real) for item in items):
        items = [items]
    if len(items) > _MOST_POINTS:
        raise InputError(f"There are {len(items):,} points: the limit is {_MOST_POINTS:,}.")
    return [_parse_point(item, diameter) for item in items]


def _parse_point(given: object, diameter: float) -> Point:
    parts = given
    if isinstance(given, str):  # as it is pasted from a report or a viewer
        text = re.sub(r"[()\[\]]|mm", " ", given.lower().replace("\N{MINUS SIGN}", "-"))
        parts = re.split(r"\s*[,;]\s*|\s+", text.strip())
        if re.search(r"\d,\d", text) and re.search(r"\d\s*;|\d\s+[-\d]", text):
            parts = re.split(r"\s*;\s*|\s+", text.strip().replace(",", "."))  # decimal commas
    try:
        numbers = [float(part) for part in parts] if isinstance(parts, Iterable) else []
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in (3, 4) or not all(map(math.isfinite, numbers)):
        raise InputError(
            f"Bad point {given!r:.60}: give X,Y,Z or X,Y,Z,DIAMETER in mm, in DICOM's patient "
            "coordinates, as in 56.2,86.3,-115.9,23."
        )
    x, y, z, diameter = [*numbers, diameter][:4]
    if not 0 < diameter <= _LARGEST_DIAMETER:
        raise InputError(
            f"A point's diameter must be above 0 and at most {_LARGEST_DIAMETER} mm, "
            f"not {diameter:g}."
        )
    return x, y, z, diameter


def position_of(scan: Volume, index: ArrayLike) -> tuple[float, float, float]:
    """The patient coordinates (LPS, mm) of a slice, row and column."""
    x, y, z = apply_affine(LPS_TO_RAS @ scan.affine, index).tolist()
    return x, y, z


def index_of(scan: Volume, point: Point) -> tuple[float, float, float]:
    """The slice, row and column of a point, not rounded."""
    z, y, x = apply_affine(np.linalg.inv(LPS_TO_RAS @ scan.affine), point[:3]).tolist()
    return z, y, x


def with_points(mask: Mask | None, given: object, media: Media) -> Mask | None:
    """``mask`` with a new label for each point. Where two overlap, the smaller keeps the voxel."""
    points = list(dict.fromkeys(parse_points(given)))
    if not (points := [point for point in points if not (mask and point in mask.points)]):
        return mask
    if not isinstance(media, Volume):
        raise InputError(f"A point marks a place in a scan, and {media.name!r} is not one.")
    shape = media.voxels.shape
    base = mask or Mask(np.zeros(0, np.uint8), {}, np.array([math.prod(shape)]), [], [])
    first = max([0, *base.names, *base.point_labels]) + 1
    numbered = dict(enumerate(points, first))
    labels = allocate(shape, np.min_scalar_type(max(numbered)).type, media.name)
    for index, plane in enumerate(base.labels):
        if plane.any():  # zeros take no memory until they are written
            labels[index] = plane
    sizes = np.pad(base.sizes, (0, first + len(points)))[: first + len(points)]
    added = {n: f"point {len(base.points) + n - first + 1}" for n in numbered}
    names, notes = base.names | added, list(base.notes)
    # In their order, so that points which are added one by one give the same labels.
    for label, point in numbered.items():
        if _mark(labels, sizes, label, *_ball(media, point)):
            notes.append(f"Smaller labels keep their voxels, so {names[label]} is only the rest.")
    labels.flags.writeable = False
    if covered := [name for label, name in names.items() if not sizes[label]]:
        notes.append(f"A point covers all of {', '.join(map(repr, covered))}.")
    names = {label: name for label, name in names.items() if sizes[label]}
    return Mask(labels, names, sizes, base.paths, notes, {**base.point_labels, **numbered})


def _mark(
    labels: NDArray[Any], sizes: NDArray[np.int64], label: int, box: Box, distances: NDArray[Any]
) -> bool:
    """Whether smaller labels kept some of the ball."""
    view, inside = labels[box], np.isfinite(distances)
    yields = sizes > (whole := np.count_nonzero(inside))
    yields[0] = True
    if not (taken := inside & yields[view]).any():
        # A verdict needs a voxel: the nearest that is not another label's last.
        spare = np.where((sizes > 1)[view], distances, np.inf)
        taken.flat[(spare if np.isfinite(spare).any() else distances).argmin()] = True
    for plane, own in zip(view, taken, strict=True):
        sizes -= np.bincount(plane[own], minlength=len(sizes))
        plane[own] = label
    sizes[label] = np.count_nonzero(taken)
    return bool(sizes[label] < whole)


def _ball(scan: Volume, point: Point) -> tuple[Box, NDArray[Any]]:
    """A box, and its voxels' squared distances: infinite outside the ball, but for the nearest."""
    centre, shape = np.array(index_of(scan, point)), np.array(scan.voxels.shape)
    if not _is_inside(scan, point):
        raise _outside(scan, point)
    nearest = centre.round().astype(int).clip(0, shape - 1)
    reach = np.ceil(point[3] / 2 / np.array(scan.spacing)).astype(int) + 1
    start, stop = (nearest - reach).clip(0), np.minimum(nearest + reach + 1, shape)
    axes = np.ogrid[box := tuple(map(slice, start, stop))]
    offsets = ((at - c) * mm for at, c, mm in zip(axes, centre, scan.spacing, strict=True))
    distances = np.asarray(sum(offset.astype(np.float32) ** 2 for offset in offsets))
    distances[distances > point[3] ** 2 / 4] = np.inf
    distances[tuple(nearest - start)] = 0
    return box, distances


def _is_inside(scan: Volume, point: Point) -> bool:
    pairs = zip(index_of(scan, point), scan.voxels.shape, strict=True)
    return all(-0.5 <= at <= length - 0.5 for at, length in pairs)


def _outside(scan: Volume, point: Point) -> InputError:
    x, y, z, diameter = point
    hint = "Give DICOM's patient coordinates (LPS) in mm, and not voxel indices."
    if _is_inside(scan, (-x, -y, z, diameter)):
        hint = f"If it is in RAS, as NIfTI viewers show it, give {0 - x:g},{0 - y:g},{z:g}."
    elif not scan.oriented:
        hint = "The scan's file states no position in the patient."
    return InputError(
        f"The point {x:g},{y:g},{z:g} lies outside {scan.name!r}, which spans "
        f"{extent(corners(*grid_of(scan)))} mm. {hint}"
    )
