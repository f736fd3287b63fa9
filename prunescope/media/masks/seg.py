"""DICOM SEG: binary, fractional or a label map. In a scan, each frame has its own position."""

import io
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.files import open_unpacked
from prunescope.media.masks.pictures import misfit
from prunescope.media.masks.regions import Region
from prunescope.media.masks.slices import reaches, slab
from prunescope.media.readers.dicom_file import PixelReader, read_dataset
from prunescope.media.readers.dicom_frames import Frame, frames_of, number
from prunescope.media.readers.dicom_links import uids
from prunescope.media.stored import LPS_TO_RAS, Affine, check_shape
from prunescope.media.volume import Volume

_TO_RAS = LPS_TO_RAS[:3, :3]
_BACKGROUND_CODE = "125040"
# The bytes between the start of the pixels' element and its value.
_ELEMENT_BYTES = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}


def read_seg(header: Dataset, path: Path, media: Media, notes: list[str]) -> list[Region]:
    check_shape((1, header.Rows, header.Columns), path.name)
    kind, lowest = header.get("SegmentationType"), 1.0
    if kind == "FRACTIONAL":
        lowest = (number(header.get("MaximumFractionalValue")) or 255) / 2
        notes.append("The SEG holds fractions, and marks where they are at least one half.")
    regions = {
        (own := int(item.SegmentNumber)): Region(str(item.get("SegmentLabel") or ""), own)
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
                    regions.setdefault(own, Region(number=own)).add(plane == own, affine)
            else:
                own = frames[index].segment or only
                regions.setdefault(own, Region(number=own)).add(plane >= lowest, affine)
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
    found = reaches(origins @ normal, normal, abs(frames[0].thickness or 0), scan)
    return {
        frame.index: slab(origin, down, across, normal, reach)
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
