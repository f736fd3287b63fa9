"""DICOM RTSTRUCT. A voxel is inside if its centre lies within an outline, and in no hole."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from prunescope.media.masks.labels import left_out
from prunescope.media.masks.regions import Bools, Region, shifted
from prunescope.media.masks.slices import (
    SAME_PLANE_MM,
    Floats,
    gaps_between,
    nearest_axis,
    reaches,
    slab,
)
from prunescope.media.readers.dicom_links import drawn_on, uids
from prunescope.media.stored import LPS_TO_RAS
from prunescope.media.volume import Volume

_OPEN = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")
_THICKEST_SLICE_MM = 10
_NUDGE = 1e-4  # of a voxel, for outlines that run through centres


def read_rtstruct(header: Dataset, scan: Volume, notes: list[str]) -> list[Region]:
    drawn: dict[int, list[Dataset]] = {}
    for item in header.get("ROIContourSequence") or ():
        drawn.setdefault(int(item.ReferencedROINumber), []).extend(
            item.get("ContourSequence") or ()
        )
    regions, unclosed, elsewhere = [], [], []
    # If the file never names the scan's frame of reference, an anonymiser has changed one of them.
    spaces = scan.identity.spaces & drawn_on(header).spaces
    for item in header.get("StructureSetROISequence") or ():
        region = Region(str(item.get("ROIName") or ""), own := int(item.ROINumber))
        if spaces and uids([item], "ReferencedFrameOfReferenceUID") - spaces:
            elsewhere.append(region.name or f"label {own}")
            continue
        contours = drawn.get(own, [])
        closed = [_points(c) for c in contours if c.get("ContourGeometricType") not in _OPEN]
        outlines = [points for points in closed if _area(points).any()]
        xor = any(c.get("ContourGeometricType") == "CLOSEDPLANAR_XOR" for c in contours)
        for normal, parallel in _by_direction(outlines, min(scan.spacing) / 2):
            _fill(region, parallel, normal, scan, xor)
        if contours and not outlines:
            unclosed.append(region.name or f"label {own}")
        else:
            regions.append(region)
    notes += left_out("points or open lines", unclosed)
    notes += left_out("of another frame of reference", elsewhere)
    return regions


def _points(contour: Dataset) -> Floats:
    """N x 3, in RAS."""
    numbers = contour.get("ContourData") or ()
    if isinstance(numbers, bytes):  # over 64 kB, Explicit VR can only hold them as of unknown type
        numbers = numbers.strip(b" \0").split(b"\\")
    stated = np.array(numbers, dtype=float)
    contour.pop("ContourData", None)  # pydicom keeps an object for each number
    return np.asarray(stated.reshape(-1, 3) @ LPS_TO_RAS[:3, :3])


def _area(points: Floats) -> Floats:
    """As a vector along the outline's normal."""
    spokes = points - points[:1]
    return np.asarray(np.cross(spokes[:-1], spokes[1:]).sum(axis=0) / 2)


def _by_direction(outlines: list[Floats], slack: float) -> Iterator[tuple[Floats, list[Floats]]]:
    """Each normal, with the outlines that are flat along it to ``slack`` mm, the largest first."""
    left = sorted(outlines, key=lambda points: -float(np.linalg.norm(_area(points))))
    while left:
        largest, *others = left
        normal = _area(largest) / np.linalg.norm(_area(largest))
        yield normal, [largest, *(one for one in others if np.ptp(one @ normal) <= slack)]
        left = [one for one in others if np.ptp(one @ normal) > slack]


def _fill(region: Region, outlines: list[Floats], normal: Floats, scan: Volume, xor: bool) -> None:
    axis = nearest_axis(scan, normal)
    along = scan.affine[:3, axis] / scan.spacing[axis]
    normal = along if abs(normal @ along) > 0.9999 else normal  # coordinates are rounded
    # The scan's own rows and columns, laid into the outlines' plane.
    others = np.delete(scan.affine[:3, :3], axis, 1).T
    down, across = others - np.outer(others @ normal, normal)
    size = np.delete(scan.voxels.shape, axis)

    depths = np.array([(points @ normal).mean() for points in outlines])
    order = depths.argsort()
    planes = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_PLANE_MM) + 1)
    depths = depths[[plane[0] for plane in planes]]
    # On its own series an outline fills one slice. A converted scan may have been resampled.
    gaps = gaps_between(depths)
    gaps = gaps[gaps <= _THICKEST_SLICE_MM]
    stated = float(np.median(gaps)) if len(gaps) > 1 and not scan.identity.instances else None
    for plane, reach in zip(planes, reaches(depths, normal, stated, scan), strict=True):
        affine = slab(scan.affine[:3, 3], down, across, normal, reach)
        to_plane = np.linalg.inv(affine)[1:3]
        single = {outlines[at].tobytes(): outlines[at] for at in sorted(plane)}.values()
        polygons = [points @ to_plane[:, :3].T + to_plane[:, 3] for points in single]
        every = np.concatenate(polygons)
        low = np.floor(every.min(axis=0))
        high = np.minimum(np.ceil(every.max(axis=0)) + 1, low + 4 * size.max())
        nesting = np.zeros((high - low).astype(int), np.uint8)
        for corners in polygons:
            _nest(corners - low, nesting, xor)
        region.add(nesting % 2 == 1, shifted(affine, (0, *low)))


def _nest(corners: Floats, nesting: NDArray[np.uint8], xor: bool) -> None:
    """Count an outline after all larger ones: within one it is a hole, and across one joins it."""
    start = np.floor(corners.min(axis=0)).astype(int)
    view = nesting[tuple(map(slice, start, np.ceil(corners.max(axis=0)).astype(int) + 1))]
    if view.size and (inside := _inside(corners - start, view.shape)).any():
        under = view[inside]
        view[inside] = under + 1 if xor else np.maximum(under, under.min() + 1)


def _inside(corners: Floats, size: tuple[int, ...]) -> Bools:
    """Counts the edges that each row crosses."""
    starts = corners - _NUDGE
    ends = np.roll(starts, -1, axis=0)
    first, stop = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, size[0]).astype(int)
    counts = stop - first
    edges = np.repeat(np.arange(len(starts)), counts)
    rows = first[edges] + np.arange(len(edges)) - np.repeat(counts.cumsum() - counts, counts)
    (y0, x0), (y1, x1) = starts[edges].T, ends[edges].T
    columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, size[1]).astype(int)
    crossings = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.asarray(np.logical_xor.accumulate(crossings, axis=1)[:, :-1])
