"""One DICOM file: its tags, and its stored values in whatever compression they come."""

import tempfile
import zlib
from collections.abc import Iterator, Sequence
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
from prunescope.media.readers.itk_process import ItkProcess

_PIXEL_TAGS = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)
_LONGEST_META = 1024
_META_START = 144  # past the preamble, the DICM mark and the element that gives the meta's length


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
