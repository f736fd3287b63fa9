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

Frame = tuple[Path, int]
"""A file, and which of its pictures."""

AS_SLICES = (
    "The {} pictures are taken as slices, from the feet to the head: any side may be swapped."
)


@dataclass(frozen=True)
class FrameStack:
    name: str
    channels: list[list[Frame]]
    size: tuple[int, int]
    grey: bool
    notes: list[str] = field(default_factory=list)
    spacing: Sequence[float] | None = None
    """Millimetres between columns, rows and slices."""
    rescale: tuple[float, float] = (1, 0)


class FrameReader:
    """Keeps the last file open, as finding a TIFF's page means walking through those before."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._open: tuple[Path, Image.Image] | None = None

    def __del__(self) -> None:
        self._close()

    def read(self, frame: Frame) -> Image.Image:
        path, index = frame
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


class StackClip(Clip):
    def __init__(self, frames: FrameStack) -> None:
        self._frames = [(path.resolve(), index) for path, index in frames.channels[0]]
        self._reader = FrameReader(frames.size)
        files = dict.fromkeys(path for path, _ in self._frames)
        digest = hashlib.sha256("".join(map(hash_file, files)).encode()).hexdigest()
        count = len(self._frames)
        note = f"The {count} pictures are taken as a clip, at 1 frame a second."
        seconds = [float(index) for index in range(count)]
        super().__init__(frames.name, frames.size, seconds, count, digest, [note, *frames.notes])

    def _frame(self, index: int) -> Pixels:
        return in_srgb(self._reader.read(self._frames[index]), [])


def is_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F", "L", "1")) and image.mode != "LAB"


def read_frame_stack(frames: FrameStack) -> Media:
    reader = FrameReader(frames.size)
    if not (frames.grey or all(looks_grey(reader.read(frame)) for frame in frames.channels[0])):
        return StackClip(frames)
    shape = len(frames.channels[0]), *frames.size[::-1]
    check_shape(shape, frames.name)
    planes = (
        (0, index, rescaled(_grey_values(reader.read(frame)), *frames.rescale))
        for index, frame in enumerate(frames.channels[0])
    )
    stack = slices_stack(
        frames.name, shape, planes, len(frames.channels), frames.spacing, frames.notes
    )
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


def looks_grey(image: Image.Image) -> bool:
    """Many tools save a grey slice as RGB, or with a palette."""
    pixels = np.asarray(image.convert("RGBA"))
    return bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _grey_values(image: Image.Image) -> NDArray[Any]:
    return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
