"""The labels among DICOM files: every SEG and RTSTRUCT of the scan, or else a series of labels.

In a SEG, each frame has its own position. In an RTSTRUCT, a voxel is inside if its centre lies
within an outline, and in no hole. Neither lists the planes that are empty.
"""

import io
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy
from nibabel.affines import from_matvec
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.files import explained, open_unpacked
from prunescope.media.masks.labels import Labels, gathered, joined, left_out
from prunescope.media.masks.pictures import misfit
from prunescope.media.masks.regions import Bools, VoxelSet, shifted
from prunescope.media.masks.stacks import on_scan
from prunescope.media.readers.dicom import read_dicom
from prunescope.media.readers.dicom_file import (
    PixelReader,
    drawn_on,
    label_kind,
    mismatch,
    named_phase,
    read_dataset,
    uids,
)
from prunescope.media.readers.dicom_frames import Frame, frames_of, number
from prunescope.media.readers.dicom_series import read_study
from prunescope.media.stored import LPS_TO_RAS, Affine, Floats, Identity, check_shape
from prunescope.media.volume import Volume

_SAME_PLANE_MM = 0.05
_ON_SLICE = 0.25  # of the gap between slices
_HOLE = 3.5  # times the gaps around it

_TO_RAS = LPS_TO_RAS[:3, :3]
_BACKGROUND_CODE = "125040"
# The bytes between the start of the pixels' element and its value.
_ELEMENT_BYTES = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}

_OPEN = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")
_THICKEST_SLICE_MM = 10
_NUDGE = 1e-4  # of a voxel, for outlines that run through centres


def read_drawn(paths: list[Path], name: str, media: Media) -> Labels | None:
    """The labels of any SEG or RTSTRUCT among ``paths``."""
    found = []
    for path in paths:
        with suppress(InputError):  # as the scan's reader passes over it, and says so
            if kind := label_kind(header := read_dataset(path, pixels=False)):
                # Not by path, which an upload changes.
                order = [number(header.get(tag)) for tag in ("SeriesNumber", "InstanceNumber")]
                key = *order, str(header.get("SOPInstanceUID")), path.name
                found.append((key, path, kind, drawn_on(header)))
    if not found:
        return None
    found.sort(key=lambda one: one[0])
    notes = []
    own = [path for _, path, _, source in found if not mismatch(source, media.identity)]
    # Series in one frame of reference, such as those of a PET/CT, share their positions.
    near = [one for one in found if _shares_positions(one[3], media)]
    _, first, kind, source = (near or found)[0]
    phase = None if own else named_phase(source, media.identity)
    if not (own or near):
        raise InputError(
            f"The {kind} {first.name!r} was not drawn on {media.name!r}, but on "
            f"{mismatch(source, media.identity)}. Open the series that it belongs to."
        )
    if not own:
        own = [path for _, path, _, _ in near]
        notes.append(
            f"The labels were drawn on {mismatch(source, media.identity)}, and were matched by "
            "position. Check that the patient did not move."
        )
    if len(own) > 1:
        notes.append(f"The labels of {len(own)} SEG or RTSTRUCT files were put together.")
    if others := len(found) - len(own):
        notes.append(f"Of {len(found)} SEG or RTSTRUCT files, {others} of other series: left out.")
    if not media.identity.instances:
        notes.append("The scan is not DICOM, so the labels were matched to it by position alone.")
    regions = [region for path in own for region in _regions(path, media, notes)]
    labels = joined(regions, name, media, list(dict.fromkeys(notes)))
    return replace(labels, sources=own, phase=phase)


def _shares_positions(labels: Identity, media: Media) -> bool:
    scan = media.identity
    shared = labels.spaces & scan.spaces or labels.series & scan.series
    return isinstance(media, Volume) and bool(shared)


def read_series(paths: list[Path], name: str, media: Media) -> Labels:
    """A label map that was written as the slices of an ordinary series."""
    mask = read_dicom(read_study(paths), name, None, labels=True)
    if not (isinstance(mask, Volume) and isinstance(media, Volume)):
        raise misfit(name, media)
    if mask.identity == media.identity and mask.fingerprint == media.fingerprint:
        raise InputError(f"{name!r} is not a mask: it holds the scan, and no SEG or RTSTRUCT.")
    notes: list[str] = []
    values = gathered(mask.voxels, mask.voxels.shape, name, notes)
    return on_scan(mask, values, media, Labels(values, {}, notes))


def _regions(path: Path, media: Media, notes: list[str]) -> list[VoxelSet]:
    with explained(path.name):
        header = read_dataset(path, pixels=False)
        if label_kind(header) == "SEG":
            return _read_seg(header, path, media, notes)
        if not isinstance(media, Volume):
            raise misfit(path.name, media)
        return _read_rtstruct(header, media, notes)


def _nearest_axis(scan: Volume, normal: Floats) -> int:
    return int(np.abs(normal @ scan.affine[:3, :3] / scan.spacing).argmax())


def _gaps_between(depths: Floats) -> Floats:
    gaps = np.diff(np.sort(depths))
    return np.asarray(gaps[gaps > _SAME_PLANE_MM])


def _reaches(depths: Floats, normal: Floats, stated: float | None, scan: Volume) -> Floats:
    """N x 2: where each plane starts and ends along ``normal``, which is in RAS, in millimetres.

    Planes that lie on the scan's slices fill just those, whatever thickness is ``stated``: that
    is often the slices' own, which can be more or less than the gap between them.
    """
    axis = _nearest_axis(scan, normal)
    step = abs(float(normal @ scan.affine[:3, axis]))
    closest = float(_gaps_between(depths).min(initial=np.inf))
    if (slices := _slice_depths(scan, normal, axis)) is not None:
        gaps = np.diff(slices) if len(slices) > 1 else np.array([step])
        # The slices beside a hole in the series are no thicker than their neighbours.
        usual = scipy.ndimage.median_filter(gaps, 5, mode="constant", cval=gaps.min())
        gaps = np.where(gaps > _HOLE * usual, usual, gaps)
        halves = np.pad(gaps, 1, "edge")[: len(slices) + 1] / 2
        starts, ends = slices - halves[:-1], slices + halves[1:]
        nearest = np.searchsorted((slices[1:] + slices[:-1]) / 2, depths)
        within = (starts[0] < depths) & (depths < ends[-1])
        on_slices = (np.abs(depths - slices[nearest])[within] <= _ON_SLICE * gaps.min()).all()
        coarser = stated and abs(closest - stated) < 0.1 * stated and stated > 1.1 * gaps.max()
        if on_slices and not coarser:
            own = np.column_stack([starts[nearest], ends[nearest]])
            return np.where(within[:, None], own, np.add.outer(depths, [-step / 2, step / 2]))
    thickness = min(stated or step, closest)
    return np.add.outer(depths, [-thickness / 2, thickness / 2])


def _slab(origin: Floats, down: Floats, across: Floats, normal: Floats, reach: Floats) -> Affine:
    """The affine of a plane through ``origin``, moved along ``normal`` to fill ``reach``."""
    affine = np.eye(4)
    centre = origin + (reach.mean() - origin @ normal) * normal
    affine[:3] = np.column_stack([normal * (reach[1] - reach[0]), down, across, centre])
    return affine


def _slice_depths(scan: Volume, normal: Floats, axis: int) -> Floats | None:
    """Of the slices as they were before any resampling. None if they lie at a slant."""
    if abs(normal @ scan.affine[:3, axis]) < 0.9999 * scan.spacing[axis]:
        return None
    origins, stored = scan.stored.origins, scan.stored.affine[:3, :2]
    if origins is None or np.abs(normal @ stored / np.linalg.norm(stored, axis=0)).max() > 0.1:
        steps = np.outer(range(scan.voxels.shape[axis]), scan.affine[:3, axis])
        origins = scan.affine[:3, 3] + steps
    return np.sort(origins @ normal)


def _read_seg(header: Dataset, path: Path, media: Media, notes: list[str]) -> list[VoxelSet]:
    check_shape((1, header.Rows, header.Columns), path.name)
    kind, lowest = header.get("SegmentationType"), 1.0
    if kind == "FRACTIONAL":
        lowest = (number(header.get("MaximumFractionalValue")) or 255) / 2
        notes.append("The SEG holds fractions, and marks where they are at least one half.")
    regions = {
        (own := int(item.SegmentNumber)): VoxelSet(str(item.get("SegmentLabel") or ""), own)
        for item in header.get("SegmentSequence") or ()
    }
    only = next(iter(regions)) if len(regions) == 1 else 1
    frames = list(frames_of(header, path))
    if isinstance(media, Volume):
        places = _places_in_scan(frames, path, media)
    else:
        places = _places_on_picture(frames, header, path, media)
    with closing(_planes(header, path, len(frames))) as planes:
        for index, plane in enumerate(planes):
            if (affine := places.get(index)) is None:
                continue
            if kind == "LABELMAP":
                for own in np.flatnonzero(np.bincount(plane.ravel())).tolist():
                    regions.setdefault(own, VoxelSet(number=own)).add(plane == own, affine)
            else:
                own = frames[index].segment or only
                regions.setdefault(own, VoxelSet(number=own)).add(plane >= lowest, affine)
    backgrounds = _backgrounds(header) if kind == "LABELMAP" else set()
    return [region for own, region in sorted(regions.items()) if own not in backgrounds]


def _backgrounds(header: Dataset) -> set[int]:
    """Of a label map: its padding, what it describes as background, and 0 unless described."""
    described = {0: True}
    for item in header.get("SegmentSequence") or ():
        codes = uids(item.get("SegmentedPropertyTypeCodeSequence") or [], "CodeValue")
        named = str(item.get("SegmentLabel")).casefold() == "background"
        described[int(item.SegmentNumber)] = named or _BACKGROUND_CODE in codes
    padding = int(number(header.get("PixelPaddingValue")))
    return {padding, *(own for own, is_background in described.items() if is_background)}


def _places_on_picture(
    frames: list[Frame], header: Dataset, path: Path, picture: Media
) -> dict[int, Affine]:
    """By index, for the frames that were drawn on this picture. They lie pixel on pixel."""
    own = picture.identity.instances
    indices = [one.index for one in frames if not (own and one.sources) or own & one.sources]
    if not indices:
        raise InputError(f"The SEG {path.name!r} was drawn on another picture of the series.")
    if (size := (header.Columns, header.Rows)) != picture.stored_size:
        raise misfit(path.name, picture)
    across, down = np.divide(picture.size, size)
    affine = from_matvec(np.diag([1, down, across]), [0, (down - 1) / 2, (across - 1) / 2])
    return dict.fromkeys(indices, affine)


def _places_in_scan(frames: list[Frame], path: Path, scan: Volume) -> dict[int, Affine]:
    if not all(frame.placed and frame.spacing is not None for frame in frames):
        raise InputError(f"The SEG {path.name!r} does not state where its frames lie.")
    origins = np.array([frame.position for frame in frames]) @ _TO_RAS
    axes = np.array([frame.axes for frame in frames]) @ _TO_RAS
    steps = axes[:, ::-1] * np.array([frame.spacing for frame in frames])[..., None]
    normal = np.cross(*axes[0])
    normal /= np.linalg.norm(normal)
    if np.abs(axes @ normal).max() > 0.01:
        raise InputError(f"The frames of the SEG {path.name!r} are not parallel.")
    found = _reaches(origins @ normal, normal, abs(frames[0].thickness or 0), scan)
    return {
        frame.index: _slab(origin, down, across, normal, reach)
        for frame, origin, (down, across), reach in zip(frames, origins, steps, found, strict=True)
    }


def _planes(header: Dataset, path: Path, count: int) -> Generator[NDArray[Any], None, None]:
    """Straight from the disk where that can be done, as a SEG can be larger than its scan."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax in _ELEMENT_BYTES:
        with open_unpacked(path) as file:
            dcmread(file, stop_before_pixels=True, force=True)
            file.seek(_ELEMENT_BYTES[syntax], io.SEEK_CUR)
            yield from _unpacked(file, header, count)
    elif syntax == uid.DeflatedExplicitVRLittleEndian:
        yield from _unpacked(io.BytesIO(read_dataset(path, pixels=True).PixelData), header, count)
    else:
        with PixelReader() as reader:
            yield from reader.frames(read_dataset(path, pixels=True), path, range(count))


def _unpacked(file: IO[bytes], header: Dataset, count: int) -> Generator[NDArray[Any], None, None]:
    """pydicom cannot pick out a frame of bits that starts inside a byte."""
    size, bits = (header.Rows, header.Columns), header.BitsAllocated
    start, length = file.tell(), size[0] * size[1] * bits
    for index in range(count):
        first, skipped = divmod(index * length, 8)
        file.seek(start + first)
        content = file.read(wanted := -(-(skipped + length) // 8))
        if len(content) < wanted:
            raise ValueError("it holds fewer frames than it states")
        values = np.frombuffer(content, f"<u{max(1, bits // 8)}")
        if bits == 1:
            values = np.unpackbits(values, bitorder="little")[skipped : skipped + length]
        yield values.reshape(size)


def _read_rtstruct(header: Dataset, scan: Volume, notes: list[str]) -> list[VoxelSet]:
    drawn: dict[int, list[Dataset]] = {}
    for item in header.get("ROIContourSequence") or ():
        drawn.setdefault(int(item.ReferencedROINumber), []).extend(
            item.get("ContourSequence") or ()
        )
    regions, unclosed, elsewhere = [], [], []
    # If the file never names the scan's frame of reference, an anonymiser has changed one of them.
    spaces = scan.identity.spaces & drawn_on(header).spaces
    for item in header.get("StructureSetROISequence") or ():
        region = VoxelSet(str(item.get("ROIName") or ""), own := int(item.ROINumber))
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
    return np.asarray(stated.reshape(-1, 3) @ _TO_RAS)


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


def _fill(
    region: VoxelSet, outlines: list[Floats], normal: Floats, scan: Volume, xor: bool
) -> None:
    axis = _nearest_axis(scan, normal)
    along = scan.affine[:3, axis] / scan.spacing[axis]
    normal = along if abs(normal @ along) > 0.9999 else normal  # coordinates are rounded
    # The scan's own rows and columns, laid into the outlines' plane.
    others = np.delete(scan.affine[:3, :3], axis, 1).T
    down, across = others - np.outer(others @ normal, normal)
    size = np.delete(scan.voxels.shape, axis)

    depths = np.array([(points @ normal).mean() for points in outlines])
    order = depths.argsort()
    planes = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_PLANE_MM) + 1)
    depths = depths[[plane[0] for plane in planes]]
    # On its own series an outline fills one slice. A converted scan may have been resampled.
    gaps = _gaps_between(depths)
    gaps = gaps[gaps <= _THICKEST_SLICE_MM]
    stated = float(np.median(gaps)) if len(gaps) > 1 and not scan.identity.instances else None
    for plane, reach in zip(planes, _reaches(depths, normal, stated, scan), strict=True):
        affine = _slab(scan.affine[:3, 3], down, across, normal, reach)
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
