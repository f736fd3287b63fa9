"""Files that are numbered as the slices of one scan, or the frames of one clip."""

import re
from collections import defaultdict
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from PIL import ImageOps

from prunescope.core.errors import InputError
from prunescope.media.readers.frame_stack import AS_SLICES, FrameStack, is_grey
from prunescope.media.readers.numpy_file import open_array
from prunescope.media.readers.picture import open_image, our_pixel_limit
from prunescope.media.stored import LPS_TO_RAS, NO_SPACING, UNORIENTED, Stack, check_shape

_COUNT = re.compile(r"\d+")
_DECIMAL = r"(?:(?<![\d.])\d+\.\d+(?!\.?\d)|\d+)"  # and not a part of a UID
# After a word, a hyphen is a minus only where that puts more files in the run.
_POSITION, _SIGNED = (re.compile(sign + _DECIMAL) for sign in (r"(?:(?<![a-y\d])-)?", "[-+]?"))
_LIKE_A_POSITION = re.compile(r"\d\.\d|(^|[_=])-\d")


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
    """None unless the pictures are numbered, and of one size."""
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
    """None unless the arrays are numbered, and each is one plane."""
    found = in_order(paths)
    if not (run := found.paths) or (first := open_array(run[0])).ndim != 2:
        return None
    if any(open_array(path).shape != first.shape for path in run):
        raise InputError(f"The numbered arrays in {name!r} are not all of one shape.")
    check_shape(shape := (len(run), *first.shape), name)
    planes = ((0, index, open_array(path)) for index, path in enumerate(run))
    notes = [AS_SLICES.format(len(run)), *notes_on(found, paths), NO_SPACING]
    return Stack(name, shape, LPS_TO_RAS, planes, notes=notes, placed=False, space=UNORIENTED)


def notes_on(run: _Run, paths: list[Path]) -> list[str]:
    notes = []
    if not run.even:
        notes.append("The files' numbers are not evenly spaced, so some may be missing.")
    if others := len(paths) - len(run.paths):
        notes.append(f"Of {len(paths)} files, {others} did not fit the numbering: left out.")
    return notes
