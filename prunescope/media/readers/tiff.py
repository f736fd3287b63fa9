"""Stacks in a TIFF. tifffile knows more types and layouts, but some only Pillow can decode."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.readers.frame_stack import FrameStack, is_grey, slices_stack
from prunescope.media.sniff import read_head
from prunescope.media.stored import Stack, check_shape, rescaled

if TYPE_CHECKING:
    from tifffile import TiffFile

_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "nm": 1e-6, "inch": 25.4} | dict.fromkeys(
    ("um", "µm", "μm", "\\u00B5m", "micron", "microns"), 1e-3
)
_MOST_CHANNELS = 4
_STRAIGHT_LINE = 0  # among ImageJ's calibration functions
_BLACK_IS_ZERO = _UPRIGHT = 1


def tiff_frames(image: Image.Image, path: Path) -> FrameStack | None:
    """A TIFF's pages as frames. A thumbnail, a pyramid or several channels make no frames."""
    if image.format != "TIFF" or (count := getattr(image, "n_frames", 1)) < 2:
        return None
    limits.VOXELS.check(count * image.width * image.height, f"The pages of {path.name!r} have")
    kinds = {(page.size, page.mode) for page in ImageSequence.Iterator(image)}
    image.seek(0)
    if len(kinds) > 1:
        return None

    with open_tiff(path) as file:
        if not (channels := by_channel(file, count)):
            return None
        spacing, rescale = spacing_of(file), rescale_of(file)
    pages = [[(path, index) for index in channel] for channel in channels]
    return FrameStack(
        path.name, pages, image.size, is_grey(image), spacing=spacing, rescale=rescale
    )


def axes_of(file: "TiffFile") -> list[tuple[str, int]]:
    """The axes along which planes follow each other, with their lengths."""
    lengths = zip(file.series[0].axes, file.series[0].shape, strict=True)
    return [(axis, length) for axis, length in lengths if axis not in "YXS"]


def by_channel(file: "TiffFile", count: int) -> list[list[int]]:
    """The numbers of each channel's planes. Empty if they are the channels of one picture."""
    axes = axes_of(file)
    if math.prod(length for _, length in axes) != count:
        axes = [("Z", count)]
    depth = max(range(len(axes)), key=lambda n: (axes[n][0] == "Z", axes[n][0] != "C", axes[n][1]))
    # tifffile calls slices channels unless it is told otherwise. Real ones have names or colours.
    named = re.search(r"<Channel[^>]* Name=", file.ome_metadata or "")
    coloured = (file.imagej_metadata or {}).get("mode") in ("composite", "color")
    if axes[depth][0] == "C" and (count <= _MOST_CHANNELS or named or coloured):
        return []
    numbers = np.arange(count).reshape([length for _, length in axes])
    return list(np.moveaxis(numbers, depth, -1).reshape(-1, axes[depth][1]).tolist())


def rescale_of(file: "TiffFile") -> tuple[float, float]:
    stated = file.imagej_metadata or {}
    calibrated = stated.get("cf") == _STRAIGHT_LINE
    return (stated.get("c1", 1), stated.get("c0", 0)) if calibrated else (1, 0)


def spacing_of(file: "TiffFile") -> list[float] | None:
    """The spacing as ImageJ or OME state it. A plain TIFF's resolution is for printing."""
    from tifffile import xml2dict

    sizes: list[Any] = [None]
    if file.ome_metadata:
        images = xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        sizes = [
            pixels.get(f"PhysicalSize{axis}", 0)
            * _MILLIMETRES.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XYZ"
        ]
    elif (stated := file.imagej_metadata) and {"unit", "spacing"} & stated.keys():
        unit = _MILLIMETRES.get(stated.get("unit", "mm"), 0)
        across, down = file.pages.first.resolution
        sizes = [unit / (across or 1), unit / (down or 1), unit * abs(stated.get("spacing", 1))]
    return sizes if all(sizes) else None


def tiff_stack(path: Path, *, labels: bool = False) -> Stack | None:
    """A TIFF as a stack. Pillow gets one picture, colours, or a codec that tifffile lacks."""
    if not is_tiff(path):
        return None
    with open_tiff(path) as file:
        if not (file.pages and _is_plain_grey(file.pages.first)):
            return None
        size = file.pages.first.imagelength, file.pages.first.imagewidth
        if (count := _count(file, path.name)) < 2:
            return None
        check_shape((count, *size), path.name)
        if not (_is_whole(file) and (channels := by_channel(file, count))):
            return None
        spacing, rescale = spacing_of(file), (1, 0) if labels else rescale_of(file)
    places = {at: (c, k) for c, channel in enumerate(channels) for k, at in enumerate(channel)}
    stored = enumerate(_planes(path, count, size))
    planes = ((*places[at], rescaled(plane, *rescale)) for at, plane in stored)
    return slices_stack(path.name, (len(channels[0]), *size), planes, len(channels), spacing)


def is_tiff(path: Path) -> bool:
    return bool(re.match(rb"II[*+]\0|MM\0[*+]", read_head(path)))


def open_tiff(path: Path) -> "TiffFile":
    from tifffile import TiffFile  # slow to import

    return TiffFile(path, _multifile=False)  # OME's header may name files outside the input


def _is_plain_grey(page: Any) -> bool:
    from tifffile import TIFF

    return bool(
        (page.photometric, page.samplesperpixel) == (_BLACK_IS_ZERO, 1)
        and page.tags.valueof("Orientation", _UPRIGHT) == _UPRIGHT
        and page.dtype is not None
        and page.dtype.kind in "iuf"
        and page.bitspersample == 8 * page.dtype.itemsize
        and page.compression in TIFF.DECOMPRESSORS
        and page.predictor in TIFF.UNPREDICTORS
    )


def _count(file: "TiffFile", name: str) -> int:
    """ImageJ writes one directory for all the planes of a large stack."""
    count = len(file.pages) * file.pages.first.imagedepth
    if count == 1 and file.series[0].dataoffset is not None:
        count = math.prod(length for _, length in axes_of(file))
    if count < (file.imagej_metadata or {}).get("images", 1):
        raise InputError(f"{name!r} is cut off: it holds fewer slices than the header says.")
    return int(count)


def _is_whole(file: "TiffFile") -> bool:
    """Whether the pages are alike, and end as they should. tifffile stops quietly at a cut."""
    if len({(page.shape, page.dtype) for page in file.pages}) > 1:
        return False
    file.filehandle.seek(file.pages.next_page_offset or 0)
    return file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)


def _planes(path: Path, count: int, size: tuple[int, int]) -> Iterator[NDArray[Any]]:
    with open_tiff(path) as file:
        first = file.pages.first
        if len(file.pages) == 1 and (offset := file.series[0].dataoffset) is not None:
            dtype = np.dtype(first.dtype).newbyteorder(file.byteorder)
            file.filehandle.seek(offset)
            for _ in range(count):
                content = file.filehandle.read(math.prod(size) * dtype.itemsize)
                yield np.frombuffer(content, dtype).reshape(size)
            return
        limits.require_memory(first.nbytes, path.name)  # a volumetric page is decoded whole
        for page in file.pages:
            yield from page.asarray(maxworkers=1).reshape(-1, *size)
