"""Labels that users mark: a point becomes a ball in a scan, and an event a stretch of a clip."""

import copy
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from prunescope.core.errors import InputError, is_unset
from prunescope.core.times import TimeRange, parse_time_range, time_range_text
from prunescope.media.base import Media
from prunescope.media.clip import Clip
from prunescope.media.masks.labels import extent, grid_of
from prunescope.media.masks.mask import Mask
from prunescope.media.masks.regions import Bools, Box, VoxelSet, corners, shifted
from prunescope.media.stored import LPS_TO_RAS, allocate
from prunescope.media.volume import Volume
from prunescope.records.run import Point

Points = str | Sequence[float] | Sequence[str | Sequence[float]]
Stretches = Points
DEFAULT_DIAMETER = 10.0
_LARGEST_DIAMETER, _MOST_POINTS = 500, 1000


def _one_or_several(given: object) -> list[object]:
    """A list of marks. Bare numbers are the parts of one."""
    if is_unset(given):
        return []
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [items] if items and all(isinstance(item, Real) for item in items) else items


def parse_points(given: object, diameter: float = DEFAULT_DIAMETER) -> list[Point]:
    """One point or several, each as text such as ``56.2,86.3,-115.9,23`` or as numbers."""
    if len(items := _one_or_several(given)) > _MOST_POINTS:
        raise InputError(f"There are {len(items):,} points: the limit is {_MOST_POINTS:,}.")
    return [_parse_point(item, diameter) for item in items]


def _parse_point(given: object, diameter: float) -> Point:
    parts, in_ras = given, isinstance(given, str) and "ras" in given.lower()
    if isinstance(given, str):  # as it is pasted from a report or a viewer
        text = re.sub(
            r"[()\[\]]|mm|(ras|lps)\s*[:=]?", " ", given.lower().replace("\N{MINUS SIGN}", "-")
        )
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
            "coordinates (LPS), as in 56.2,86.3,-115.9,23. Start with RAS: for 3D Slicer's."
        )
    x, y, z, diameter = [*numbers, diameter][:4]
    if not 0 < diameter <= _LARGEST_DIAMETER:
        raise InputError(
            f"A point's diameter must be above 0 and at most {_LARGEST_DIAMETER} mm, "
            f"not {diameter:g}."
        )
    return (0 - x, 0 - y, z, diameter) if in_ras else (x, y, z, diameter)


def position_of(scan: Volume, index: ArrayLike) -> tuple[float, float, float]:
    """The patient coordinates (LPS, mm) of a slice, row and column."""
    x, y, z = apply_affine(LPS_TO_RAS @ scan.affine, index).tolist()
    return x, y, z


def index_of(scan: Volume, point: Point) -> tuple[float, float, float]:
    """The slice, row and column of a point, not rounded."""
    z, y, x = apply_affine(np.linalg.inv(LPS_TO_RAS @ scan.affine), point[:3]).tolist()
    return z, y, x


def with_points(mask: Mask | None, given: object, media: Media) -> Mask | None:
    """``mask`` with a new label for each point. No label loses a voxel, and the smaller shows."""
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
    covered = defaultdict[int, VoxelSet](VoxelSet, copy.deepcopy(dict(base.covered)))
    # In their order, so that points which are added one by one give the same labels.
    for label, point in numbered.items():
        _mark(labels, sizes, covered, label, *_ball(media, point))
    labels.flags.writeable = False
    point_labels = {**base.point_labels, **numbered}
    names = base.names | added
    under = mask and mask.without_points
    return Mask(
        labels, names, sizes, base.paths, base.notes, point_labels, under, covered=dict(covered)
    )


def place_of(mask: Mask, label: int, media: Media) -> str | None:
    """Where a point lies and on what, so that one given in the wrong convention is noticed."""
    if label not in mask.point_labels or not isinstance(media, Volume):
        return None
    x, y, z, _ = point = mask.point_labels[label]
    shape = np.array(media.voxels.shape)
    value = media.voxels[tuple(np.round(index_of(media, point)).astype(int).clip(0, shape - 1))]
    tissue = f"on {value:.0f} HU" if media.in_hounsfield else f"on a value of {value:.4g}"
    if not media.oriented:
        return f"It lies at {x:g}, {y:g}, {z:g}, {tissue}."
    left, back, _ = np.subtract((x, y, z), position_of(media, (shape - 1) / 2))
    return (
        f"It lies at LPS {x:g}, {y:g}, {z:g}, {tissue}: {abs(left):.0f} mm to the patient's "
        f"{'left' if left > 0 else 'right'} of the scan's middle, and {abs(back):.0f} mm "
        f"{'behind' if back > 0 else 'in front of'} it."
    )


def _mark(
    labels: NDArray[Any],
    sizes: NDArray[np.int64],
    covered: defaultdict[int, VoxelSet],
    label: int,
    box: Box,
    inside: Bools,
) -> None:
    yields = sizes > np.count_nonzero(inside)
    yields[0] = True
    corner = shifted(np.eye(4), tuple(side.start for side in box))
    for index, (plane, ball) in enumerate(zip(labels[box], inside, strict=True)):
        taken = ball & yields[plane]
        covered[label].add(ball & ~taken, corner, index)
        lost = np.bincount(plane[taken], minlength=len(sizes))
        for other in np.flatnonzero(lost[1:]).tolist():
            covered[other + 1].add(taken & (plane == other + 1), corner, index)
        plane[taken] = label
        sizes -= lost
        sizes[label] += lost.sum()


def _ball(scan: Volume, point: Point) -> tuple[Box, Bools]:
    """A box, and which of its voxels are in the ball. The nearest always is."""
    centre, shape = np.array(index_of(scan, point)), np.array(scan.voxels.shape)
    if not _is_inside(scan, point):
        raise _outside(scan, point)
    nearest = centre.round().astype(int).clip(0, shape - 1)
    reach = np.ceil(point[3] / 2 / np.array(scan.spacing)).astype(int) + 1
    start, stop = (nearest - reach).clip(0), np.minimum(nearest + reach + 1, shape)
    axes = np.ogrid[box := tuple(map(slice, start, stop))]
    offsets = ((at - c) * mm for at, c, mm in zip(axes, centre, scan.spacing, strict=True))
    distances = np.asarray(sum(offset.astype(np.float32) ** 2 for offset in offsets))
    distances[tuple(nearest - start)] = 0
    return box, distances <= point[3] ** 2 / 4


def _is_inside(scan: Volume, point: Point) -> bool:
    pairs = zip(index_of(scan, point), scan.voxels.shape, strict=True)
    return all(-0.5 <= at <= length - 0.5 for at, length in pairs)


def _outside(scan: Volume, point: Point) -> InputError:
    x, y, z, diameter = point
    hint = "Give DICOM's patient coordinates (LPS) in mm, and not voxel indices."
    if _is_inside(scan, (-x, -y, z, diameter)):
        hint = f"If it is in RAS, as NIfTI viewers show it, give RAS:{x:g},{y:g},{z:g}."
    elif not scan.oriented:
        hint = "The scan's file states no position in the patient."
    return InputError(
        f"The point LPS {x:g},{y:g},{z:g} lies outside {scan.name!r}, which spans "
        f"{extent(corners(*grid_of(scan)))} mm. {hint}"
    )


@dataclass(frozen=True, eq=False)
class Events(Mask):
    """Marked stretches of a clip. Its ``labels`` are blank, so that a long clip takes no memory."""

    frames: Mapping[int, range] = field(default_factory=dict)
    """By label."""
    timestamps: Sequence[float] = ()

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self.frames).encode()).hexdigest()

    @cached_property
    def areas(self) -> NDArray[np.int64]:
        areas = np.zeros((len(self.labels), len(self.sizes)), np.int64)
        for label, frames in self.frames.items():
            areas[frames.start : frames.stop, label] = self.labels[0].size
        return areas

    def place_of(self, label: int, sampled: Sequence[int]) -> str:
        """How many of the ``sampled`` frames show it, or how near the nearest comes."""
        if count := sum(frame in self.frames[label] for frame in sampled):
            return f"It is on {count} of the {len(sampled)} sampled frames."
        start, end = self.events[label - 1]
        gap = min(max(start - self.timestamps[at], self.timestamps[at] - end) for at in sampled)
        return f"The nearest is {gap:.{int(gap < 10)}f} s away."


def parse_events(given: object) -> list[TimeRange]:
    """One stretch or several, each as text such as ``4:10-4:18`` or as a pair of seconds."""
    return [parse_time_range(item) for item in _one_or_several(given)]


def with_events(mask: Mask | None, given: object, media: Media) -> Mask | None:
    """``mask`` with a new label for each stretch."""
    if not (added := parse_events(given)):
        return mask
    if not isinstance(media, Clip):
        raise InputError(f"An event marks a stretch of a clip, and {media.name!r} is not one.")
    events = list(dict.fromkeys([*(mask.events if mask else []), *added]))
    frames = {label: media.frames_in(times) for label, times in enumerate(events, 1)}
    blank = np.broadcast_to(np.uint8(0), (len(media), *media.size[::-1]))
    names = {label: time_range_text(times) for label, times in enumerate(events, 1)}
    sizes = np.array([0, *map(len, frames.values())]) * blank[0].size
    return Events(
        blank, names, sizes, [], [], events=events, frames=frames, timestamps=media.timestamps
    )
