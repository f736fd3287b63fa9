"""Several pictures or clips as one input, or none at all."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.base import Media, Pixels

_PADDING = 128


class Album(Media):
    """Several pictures or clips as one input, whose frames are those of its parts in turn.

    The model is given each part as it is. To be drawn, a frame is padded on the right and below to
    the album's size, so that a box in a part's own pixels holds in the album too.
    """

    kind = "album"
    frame_noun = "picture"

    def __init__(self, parts: Sequence[Media]) -> None:
        for part in parts:
            if part.kind not in ("image", "video"):
                raise InputError(
                    f"Only pictures and clips can be shown together, and {part.name!r} is "
                    "neither. Ask about it alone."
                )
        self._parts = tuple(parts)
        self.starts = list(accumulate(map(len, parts), initial=0))
        """The first frame of each part, and then the count of frames."""
        self.name = f"{parts[0].name} and {len(parts) - 1} more" if parts else "no picture"
        self.notes = [f"{part.name}: {note}" for part in parts for note in part.notes]

    @property
    def parts(self) -> tuple[Media, ...]:
        return self._parts

    def __len__(self) -> int:
        return self.starts[-1]

    @cached_property
    def size(self) -> tuple[int, int]:
        sizes = [part.size for part in self.parts] or [(1, 1)]
        return max(width for width, _ in sizes), max(height for _, height in sizes)

    def size_of(self, index: int) -> tuple[int, int]:
        return self.parts[self.part_at(index)].size

    def label_of(self, index: int) -> str:
        return str(index + 1)

    def part_at(self, index: int) -> int:
        """The number of the part that frame ``index`` is from."""
        return bisect_right(self.starts, index) - 1

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr([part.fingerprint for part in self.parts]).encode()).hexdigest()

    def _frame(self, index: int) -> Pixels:
        number = self.part_at(index)
        own = self.parts[number].frame(index - self.starts[number])
        padded = np.full((*self.size[::-1], 3), _PADDING, np.uint8)
        padded[: own.shape[0], : own.shape[1]] = own
        return padded


def check_pixels(parts: Sequence[Media]) -> None:
    """Call it after each part is opened, as the limit is for all together."""
    pixels = sum(max(math.prod(part.size), math.prod(part.stored_size)) for part in parts)
    limits.PIXELS.check(pixels, "The pictures so far have")


def joined(parts: Sequence[Media]) -> Media:
    """One input of all these. A lone part is itself."""
    return parts[0] if len(parts) == 1 else Album(parts)
