"""Numbered files, or any pictures of one size in a row: a scan if grey, and a clip if not."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from prunescope.core.errors import InputError
from prunescope.core.files import hash_file
from prunescope.media.base import Media, Pixels
from prunescope.media.clip import Clip
from prunescope.media.files import explained
from prunescope.media.readers.arrays import open_array
from prunescope.media.readers.picture import in_native_order, in_srgb, open_image, our_pixel_limit
from prunescope.media.stored import LPS_TO_RAS, NO_SPACING, UNORIENTED, Stack, check_shape, rescaled
from prunescope.media.volume import Volume

Frame = tuple[Path, int]
"""A file, and which of its pictures."""

_AS_SLICES = (
    "The {} pictures are taken as slices, from the feet to the head: any side may be swapped."
)

_COUNT = re.compile(r"\d+")
_DECIMAL = r"(?:(?<![\d.])\d+\.\d+(?!\.?\d)|\d+)"  # and not a part of a UID
# After a word, a hyphen is a minus only where that puts more files in the run.
_POSITION, _SIGNED = (re.compile(sign + _DECIMAL) for sign in (r"(?:(?<![a-y\d])-)?", "[-+]?"))
_LIKE_A_POSITION = re.compile(r"\d\.\d|(^|[_=])-\d")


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
    notes = [_AS_SLICES.format(shape[0]), *notes] + [NO_SPACING] * (not spacing)
    affine = LPS_TO_RAS * [*(spacing or (1, 1, 1)), 1]
    return Stack(name, shape, affine, planes, channels, notes, placed=False, space=UNORIENTED)


def looks_grey(image: Image.Image) -> bool:
    """Many tools save a grey slice as RGB, or with a palette."""
    pixels = np.asarray(image.convert("RGBA"))
    return bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _grey_values(image: Image.Image) -> NDArray[Any]:
    return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))


class _Run(NamedTuple):
    paths: list[Path]
    even: bool


def in_order(paths: list[Path], fewest: int = 3) -> _Run:
    """The one run of names that differ in their numbers alone. Empty if there is none, or more."""
    placed = any(_LIKE_A_POSITION.search(path.stem) for path in paths)
    readings = [_POSITION, _COUNT, _SIGNED] if placed else [_COUNT, _SIGNED]
    runs = (_run(paths, one, fewest) for one in readings)
    return max(runs, key=lambda run: (len(run.paths), run.even))


def _run(paths: list[Path], number: re.Pattern[str], fewest: int) -> _Run:
    runs = defaultdict(list)
    for path in paths:
        stem = path.stem.lower()
        numbers = tuple(map(Decimal, number.findall(stem)))
        runs[number.sub("#", stem), path.suffix.lower()].append((numbers, path))
    long = [sorted(run) for run in runs.values() if len(run) >= fewest]
    if len(long) != 1 or len(found := dict(long[0])) < len(long[0]):
        return _Run([], False)
    steps = [[b - a for a, b in zip(*pair, strict=True)] for pair in pairwise(found)]
    # Positions are rounded.
    even = all(20 * (max(own) - min(own)) <= abs(own[0]) for own in zip(*steps, strict=True))
    return _Run(list(found.values()), even)


def numbered_frames(paths: list[Path], name: str) -> FrameStack | None:
    """The pictures as frames, if they are numbered and of one size."""
    if not (run := (found := in_order(paths)).paths):
        return None
    sizes = set()
    for path in reversed(run):
        with our_pixel_limit(path.name), open_image(path) as image:
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                return None
            sizes.add(image.size)
    with our_pixel_limit(run[0].name), open_image(run[0]) as image:
        size, grey = ImageOps.exif_transpose(image).size, is_grey(image)
    pages = [(path, 0) for path in run]
    return (
        FrameStack(name, [pages], size, grey, notes_on(found, paths)) if len(sizes) == 1 else None
    )


def numbered_arrays(paths: list[Path], name: str) -> Stack | None:
    """The arrays as a stack, if they are numbered and each is one plane."""
    found = in_order(paths)
    if not (run := found.paths) or (first := open_array(run[0])).ndim != 2:
        return None
    if any(open_array(path).shape != first.shape for path in run):
        raise InputError(f"The numbered arrays in {name!r} are not all of one shape.")
    check_shape(shape := (len(run), *first.shape), name)
    planes = ((0, index, open_array(path)) for index, path in enumerate(run))
    return slices_stack(name, shape, planes, 1, None, notes_on(found, paths))


def notes_on(run: _Run, paths: list[Path]) -> list[str]:
    notes = []
    if not run.even:
        notes.append("The files' numbers are not evenly spaced, so some may be missing.")
    if others := len(paths) - len(run.paths):
        notes.append(f"Of {len(paths)} files, {others} did not fit the numbering: left out.")
    return notes
