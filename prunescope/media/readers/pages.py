"""Pictures of one size in a row, as a scan if they are grey and as a clip if they are not."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from prunescope.core.errors import InputError
from prunescope.media.base import Media, Pixels
from prunescope.media.clip import Clip, hash_file
from prunescope.media.files import explained
from prunescope.media.readers.picture import in_native_order, in_srgb, open_image, our_pixel_limit
from prunescope.media.stored import LPS_TO_RAS, NO_SPACING, UNORIENTED, Stack, check_shape, rescaled
from prunescope.media.volume import Volume

Page = tuple[Path, int]
"""A file, and which of its pictures."""

AS_SLICES = (
    "The {} pictures are taken as slices, from the feet to the head: any side may be swapped."
)


@dataclass(frozen=True)
class Pages:
    name: str
    channels: list[list[Page]]
    size: tuple[int, int]
    grey: bool
    notes: list[str] = field(default_factory=list)
    spacing: Sequence[float] | None = None
    """Millimetres between columns, rows and pages."""
    rescale: tuple[float, float] = (1, 0)


class PageReader:
    """Keeps the last file open, as finding a TIFF's page means walking through those before."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._open: tuple[Path, Image.Image] | None = None

    def __del__(self) -> None:
        self._close()

    def read(self, page: Page) -> Image.Image:
        path, index = page
        with explained(path.name), our_pixel_limit(path.name):  # whose lock covers the seek too
            if not self._open or self._open[0] != path:
                self._close()
                self._open = path, open_image(path)
            stored = self._open[1]
            stored.seek(index)
            in_native_order(stored)
            image = ImageOps.exif_transpose(stored)
            image.format = stored.format
        if image.size != self._size:
            raise InputError(f"{path.name!r} is not of the same size as the pictures before it.")
        return image

    def _close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None


class PageClip(Clip):
    def __init__(self, pages: Pages) -> None:
        self._pages = [(path.resolve(), index) for path, index in pages.channels[0]]
        self._reader = PageReader(pages.size)
        files = dict.fromkeys(path for path, _ in self._pages)
        digest = hashlib.sha256("".join(map(hash_file, files)).encode()).hexdigest()
        count = len(self._pages)
        note = f"The {count} pictures are taken as a clip, at 1 frame a second."
        seconds = [float(index) for index in range(count)]
        super().__init__(pages.name, pages.size, seconds, count, digest, [note, *pages.notes])

    def _frame(self, index: int) -> Pixels:
        return in_srgb(self._reader.read(self._pages[index]), [])


def is_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F", "L", "1")) and image.mode != "LAB"


def read_pages(pages: Pages) -> Media:
    reader = PageReader(pages.size)
    if not (pages.grey or all(_looks_grey(reader.read(page)) for page in pages.channels[0])):
        return PageClip(pages)
    shape = len(pages.channels[0]), *pages.size[::-1]
    check_shape(shape, pages.name)
    planes = (
        (0, index, rescaled(_grey_values(reader.read(page)), *pages.rescale))
        for index, page in enumerate(pages.channels[0])
    )
    stack = slices_stack(pages.name, shape, planes, len(pages.channels), pages.spacing, pages.notes)
    return Volume(stack.first_channel())


def slices_stack(
    name: str,
    shape: tuple[int, ...],
    planes: Iterator[tuple[int, int, NDArray[Any]]],
    channels: int,
    spacing: Sequence[float] | None,
    notes: Sequence[str] = (),
) -> Stack:
    notes = [AS_SLICES.format(shape[0]), *notes] + [NO_SPACING] * (not spacing)
    affine = LPS_TO_RAS * [*(spacing or (1, 1, 1)), 1]
    return Stack(name, shape, affine, planes, channels, notes, placed=False, space=UNORIENTED)


def _looks_grey(image: Image.Image) -> bool:
    """Many tools save a grey slice as RGB, or with a palette."""
    pixels = np.asarray(image.convert("RGBA"))
    return bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _grey_values(image: Image.Image) -> NDArray[Any]:
    return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
