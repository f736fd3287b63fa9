"""Scans, turned to show the plane in which they were taken, whatever the file's axis order."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import scipy  # its parts load on first use, which the page does not wait for
from nibabel import orientations
from numpy.typing import NDArray

from prunescope.core.errors import InputError
from prunescope.core.windows import PRESETS, RGB, RGB_WINDOWS, Window, Windowing, grey_levels
from prunescope.media.base import Media, Pixels, hash_array
from prunescope.media.stored import (
    AIR,
    Affine,
    Floats,
    Plane,
    StoredGrid,
    StoredScan,
    acquired_plane,
    check_shape,
    reorient,
    stack_planes,
    turn_to,
)

_FAT = -40  # a CT of a body holds much that is darker than this; MRI and PET do not
_PROBE_VOXELS = 2_000_000
_AS_TAKEN = "The slices are {}, as the scan was taken."

Grid = tuple[tuple[int, ...], Affine]

_SLACK = 0.1  # of a gap: positions are often rounded when they are written


class Volume(Media):
    """A scan whose frames are its slices, seen as radiologists see them."""

    kind = "volume"
    frame_noun = "slice"

    plane: Plane
    oriented: bool
    """Whether the file states the patient's sides. If not, `plane` and `affine` are assumed."""
    voxels: NDArray[Any]
    """Slices x rows x columns, which run as ``stored.DIRECTIONS`` has it for `plane`."""
    spacing: tuple[float, float, float]
    """Millimetres along those three axes."""
    affine: Affine
    resampled: bool
    """Whether a series was tilted or had gaps, so that no grid describes its own slices."""
    window: Windowing
    slabs: Mapping[int, range] = MappingProxyType({})
    """The frames that show the highest value over a range of slices, in place of their own."""
    source_numbers: list[int]
    """What the file calls each slice: its DICOM instance number, or else its stored index."""

    def __init__(self, scan: StoredScan, *, labels: bool = False) -> None:
        """``labels`` marks a mask, whose values must never be blended."""
        self.name = scan.name
        self.inverted = scan.inverted
        self.oriented = scan.space.oriented
        self.stored = StoredGrid(
            scan.voxels.shape,
            scan.affine,
            scan.origins,
            scan.plane_numbers,
            scan.placed,
            scan.space,
        )
        scan, self._stored_grid = _rectangular(scan, labels=labels)
        self.resampled = self.stored.origins is not None and scan.origins is None
        self.notes = list(scan.notes)
        self.stored_affine = self._stored_grid[1] if self._stored_grid else scan.affine
        self._scan = scan
        self._turn_to(acquired_plane(scan))
        if self.plane != "axial" and self.oriented and not labels:
            self.notes.append(_AS_TAKEN.format(self.plane))
        if (angle := _obliquity(self.affine)) >= 1:
            self.notes.append(
                f"The scan is oblique by {angle:.1f}°, and is shown along its own nearest axes."
            )
        self.in_hounsfield = False
        self.window = window = (0, 1) if labels else self._choose_window(scan.hounsfield)
        if self.voxels.dtype.kind == "f":
            self._fill_missing_values(AIR if self.in_hounsfield else window[0])
        self.voxels.flags.writeable = False  # cached results are keyed by their hash

    def _turn_to(self, plane: Plane) -> None:
        scan = self._scan
        self.plane = plane
        self.voxels, self.affine = reorient(scan.voxels, scan.affine, plane)
        slice_mm, row_mm, column_mm = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        self.spacing = slice_mm, row_mm, column_mm
        turn = turn_to(plane, scan.affine)
        axis = int(turn[:, 0].argmin())
        numbers = scan.plane_numbers if scan.plane_numbers and axis == 2 else range(len(self))
        self.source_numbers = list(numbers)[:: int(turn[axis, 1])]

    def _choose_window(self, hounsfield: bool | None) -> Window:
        stride = math.ceil((self.voxels.size / _PROBE_VOXELS) ** (1 / 3))
        values = _finite(self.voxels[::stride, ::stride, ::stride])
        if not values.size:
            values = np.concatenate([_finite(plane) for plane in self.voxels])
        if not values.size:
            raise InputError(f"{self.name!r} holds no numbers: every voxel is NaN or infinite.")
        guessed = hounsfield is None
        self.in_hounsfield = bool(np.mean(values < _FAT) > 0.01 if guessed else hounsfield)
        if self.in_hounsfield:
            return PRESETS["wide"]
        # Percentiles, so that one bright artefact does not turn the rest black.
        low, high = np.percentile(values.astype(float), [0.5, 99.5]).tolist()
        if low == high:
            low, high = float(values.min()), float(values.max())
        high = high if high > low else low + max(1, abs(low))
        self.notes.append(
            f"The values {'do not look like' if guessed else 'are not'} HU, so {low:.4g} to "
            f"{high:.4g} is stretched over the grey levels."
        )
        return low, high

    def _fill_missing_values(self, background: float) -> None:
        holed = [plane for plane in self.voxels if not np.isfinite(plane).all()]
        for plane in holed:
            plane[~np.isfinite(plane)] = background
        if holed:
            self.notes.append("Voxels with no value are shown as background.")

    def __len__(self) -> int:
        return len(self.voxels)

    @property
    def size(self) -> tuple[int, int]:
        return self.voxels.shape[2], self.voxels.shape[1]

    @property
    def aspect(self) -> float:
        return super().aspect * self.spacing[2] / self.spacing[1]

    @cached_property
    def fingerprint(self) -> str:
        return hash_array(self.voxels, np.round(self.spacing, 4).tolist())

    def as_stored(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Labels shaped like `voxels`, put back on the grid that `stored_affine` describes."""
        if self._stored_grid:
            return labels_on(self._stored_grid, labels, self.affine)
        shown, stored = map(orientations.io_orientation, (self.affine, self.stored_affine))
        turn = orientations.ornt_transform(shown, stored)
        return np.asarray(orientations.apply_orientation(labels, turn))

    def as_fingerprinted(self, fingerprint: str) -> Self:
        """Older records were made on axial slices, whatever the plane of the scan."""
        if self.plane == "axial" or self.fingerprint == fingerprint:
            return self
        other = self.with_voxels(self.voxels)
        other._turn_to("axial")  # noqa: SLF001
        other.notes = [note for note in self.notes if note != _AS_TAKEN.format(self.plane)]
        other.notes.append("The scan is cut into axial slices, as it was for the record.")
        return other if other.fingerprint == fingerprint else self

    def windowed(self, window: Windowing) -> Self:
        """The same scan, with frames that show another range of values."""
        other = self._copy()
        other.window = window
        return other

    def projected(self, slabs: Mapping[int, range]) -> Self:
        """The same scan, with these frames as maximum-intensity projections."""
        other = self._copy()
        other.slabs = slabs
        return other

    def _copy(self) -> Self:
        _ = self.fingerprint  # hashed once, before the copies are made
        return copy.copy(self)

    def with_voxels(self, voxels: NDArray[Any]) -> Self:
        """Other values on the same grid, in the same window."""
        other = copy.copy(self)
        other.voxels = voxels
        vars(other).pop("fingerprint", None)
        return other

    def values(self, index: int) -> NDArray[Any]:
        """What frame ``index`` shows, before any window."""
        slab = self.slabs.get(index, range(index, index + 1))
        return np.asarray(self.voxels[slab.start : slab.stop].max(axis=0))

    def shaded(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Any section through the voxels in the current window: H x W, or H x W x 3 for three."""
        if self.window == RGB:
            return np.dstack([grey_levels(values, window) for window in RGB_WINDOWS])
        levels = grey_levels(values, self.window)
        return ~levels if self.inverted else levels

    def _frame(self, index: int) -> Pixels:
        levels = self.shaded(self.values(index))
        return levels if levels.ndim == 3 else np.dstack([levels] * 3)


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values[np.isfinite(values)])


def _obliquity(affine: Affine) -> float:
    """The most degrees by which an axis is off the nearest of the patient's own."""
    axes = np.abs(affine[:3, :3]) / np.linalg.norm(affine[:3, :3], axis=0)
    return math.degrees(math.acos(min(1, axes.max(axis=0).min())))


def _rectangular(scan: StoredScan, *, labels: bool) -> tuple[StoredScan, Grid | None]:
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
    """The label at the same place in the patient as each voxel of ``grid``, or 0."""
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
