"""One DICOM file: its tags, its stored values in any compression, and the series it refers to."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
import skimage
from numpy.typing import ArrayLike, NDArray
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, iter_pixels

from prunescope.core.errors import InputError, one_line
from prunescope.media.files import MOST_INFLATED, open_unpacked
from prunescope.media.readers.itk import ItkProcess
from prunescope.media.stored import Identity

_PIXEL_TAGS = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)
_LONGEST_META = 1024
_META_START = 144  # past the preamble, the DICM mark and the element that gives the meta's length

_SEGMENTATIONS = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
_STRUCTURE_SET = "1.2.840.10008.5.1.4.1.1.481.3"
_RT_SERIES = (
    "ReferencedFrameOfReferenceSequence",
    "RTReferencedStudySequence",
    "RTReferencedSeriesSequence",
)
_FRAME_SOURCES = (
    "PerFrameFunctionalGroupsSequence",
    "DerivationImageSequence",
    "SourceImageSequence",
)
_CONTOUR_SOURCES = ("ROIContourSequence", "ContourSequence", "ContourImageSequence")


def read_dataset(path: Path, *, pixels: bool) -> Dataset:
    with open_unpacked(path) as file:
        _refuse_a_deflate_bomb(file, path.name)
        file.seek(0)
        try:
            dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        except Exception as error:
            raise _damaged(path, error) from error
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


class PixelReader(ExitStack):
    """pydicom decodes what it can, and ITK the rest: lossless JPEG, 12-bit JPEG and JPEG-LS."""

    def frames(self, dataset: Dataset, path: Path, wanted: Sequence[int]) -> Iterator[NDArray[Any]]:
        """Stored values, with no slope or intercept applied. Colour comes as RGB."""
        try:
            syntax = dataset.file_meta.TransferSyntaxUID
            deep_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
            if get_decoder(syntax).is_available and not deep_jpeg:
                yield from iter_pixels(dataset, indices=wanted)
            else:
                decoded = list(self._through_itk(dataset, path.name))
                yield from (decoded[index] for index in wanted)
        except NotImplementedError as error:
            raise InputError(
                f"{path.name!r} is in a DICOM encoding that cannot be read."
            ) from error
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise _damaged(path, error) from error

    @cached_property
    def _itk(self) -> tuple[ItkProcess, Path]:
        folder = self.enter_context(tempfile.TemporaryDirectory())
        return self.enter_context(ItkProcess()), Path(folder) / "pixels.dcm"

    def _through_itk(self, dataset: Dataset, name: str) -> Iterator[NDArray[Any]]:
        # A copy with the pixels alone, or ITK would rescale and invert them in its own way.
        bare = Dataset({dataset[tag].tag: dataset[tag] for tag in _PIXEL_TAGS if tag in dataset})
        colour = dataset.SamplesPerPixel > 1
        bare.PhotometricInterpretation = (
            dataset.PhotometricInterpretation if colour else "MONOCHROME2"
        )
        bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
        bare.SOPInstanceUID = uid.generate_uid()
        bare.ensure_file_meta()
        bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
        itk, path = self._itk
        bare.save_as(path, enforce_file_format=True)
        header = itk.header(path, "GDCMImageIO", name)
        if header.shape != (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns):
            raise InputError(f"{name!r} is damaged: its pixels are not the size that it states.")
        for plane in itk.planes(header, name):
            yield plane if colour else plane[..., 0]


def padding_in(
    stored: NDArray[Any], dataset: Dataset, among: ArrayLike = True
) -> NDArray[np.bool_]:
    """The pixels of a frame that only fill it up, from its edges. Metal may share their value."""
    stated = [dataset.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers mix up the signed and the unsigned form of these tags.
    ends = np.array([one for one in stated if isinstance(one, int)]).astype(stored.dtype)
    if not ends.size:
        return np.zeros(stored.shape, bool)
    padding = (ends.min() <= stored) & (stored <= ends.max()) & np.asarray(among)
    if padding.any():
        padding &= ~skimage.segmentation.clear_border(padding)
    return np.asarray(padding)


def _refuse_a_deflate_bomb(file: IO[bytes], name: str) -> None:
    """pydicom unpacks the whole of a deflated file, even to read its header."""
    head = file.read(_LONGEST_META)
    if uid.DeflatedExplicitVRLittleEndian.encode() not in head:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    file.seek(_META_START + int.from_bytes(head[_META_START - 4 : _META_START], "little"))
    while chunk := file.read(2**14):
        if (size := size + len(inflater.decompress(chunk))) > MOST_INFLATED:
            raise InputError(
                f"{name!r} is deflated, and unpacks to over {MOST_INFLATED >> 20} MiB."
            )


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"The DICOM file {path.name!r} is damaged or cut off ({one_line(error)}).")


def label_kind(header: Dataset) -> str | None:
    """Whether the file is a SEG or an RTSTRUCT, or None."""
    sop_class, modality = header.get("SOPClassUID"), header.get("Modality")
    if sop_class == _STRUCTURE_SET or modality == "RTSTRUCT":
        return "RTSTRUCT"
    return "SEG" if sop_class in _SEGMENTATIONS or "SegmentationType" in header else None


def drawn_on(header: Dataset) -> Identity:
    series = [*_items(header, "ReferencedSeriesSequence"), *_items(header, *_RT_SERIES)]
    listed = [
        image
        for item in series
        for sequence in ("ReferencedInstanceSequence", "ContourImageSequence")
        for image in _items(item, sequence)
    ]
    # The list may hold the whole series, with all its phases.
    used = [*_items(header, *_FRAME_SOURCES), *_items(header, *_CONTOUR_SOURCES)]
    spaces = uids([header, *_items(header, _RT_SERIES[0])], "FrameOfReferenceUID") | uids(
        list(_items(header, "StructureSetROISequence")), "ReferencedFrameOfReferenceUID"
    )
    return Identity(spaces, uids(series, "SeriesInstanceUID"), instances_in(used or listed))


def instances_in(references: Iterable[Dataset]) -> frozenset[str]:
    found = set()
    for item in references:
        if instance := item.get("ReferencedSOPInstanceUID"):
            frames = np.ravel(item.get("ReferencedFrameNumber") or ())
            found |= {str(instance), *(f"{instance}/{frame}" for frame in frames)}
    return frozenset(found)


def named_phase(labels: Identity, scan: Identity) -> int | None:
    """The other phase of the scan's series that the labels were drawn on, if they were."""
    choices = dict([(None, scan.instances), *scan.phases.items()])
    return max(choices, key=lambda number: len(labels.instances & choices[number]))


def mismatch(labels: Identity, scan: Identity) -> str | None:
    """What the labels were drawn on, if it was not this scan. What is unstated is no mismatch."""
    if number := named_phase(labels, scan):
        return f"another part of the series, which opens as series {number}"
    if labels.series & scan.series or labels.instances & scan.instances:
        return None
    if labels.spaces and scan.spaces and not labels.spaces & scan.spaces:
        return "another series, in another frame of reference"
    return "another series" if labels.series and scan.series else None


def uids(items: list[Dataset], tag: str) -> frozenset[str]:
    return frozenset(str(found) for item in items if (found := item.get(tag)))


def _items(parent: Dataset, *sequences: str) -> Iterator[Dataset]:
    for item in parent.get(sequences[0]) or ():
        yield from _items(item, *sequences[1:]) if sequences[1:] else [item]
