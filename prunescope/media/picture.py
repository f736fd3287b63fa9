"""Still pictures."""

from functools import cached_property

import numpy as np
from PIL import Image

from prunescope.core import limits
from prunescope.media.base import Media, Pixels, hash_array


class Picture(Media):
    kind = "image"

    def __init__(
        self,
        pixels: Pixels,
        name: str,
        notes: list[str] | None = None,
        pixel_aspect: float = 1,
        stored_size: tuple[int, int] | None = None,
    ) -> None:
        """``pixel_aspect`` is a stored pixel's width over its height."""
        self.name = name
        self.notes = notes or []
        self._stored_size = stored_size or (pixels.shape[1], pixels.shape[0])
        [self._pixels] = with_square_pixels([pixels], pixel_aspect, name, self.notes)

    def __len__(self) -> int:
        return 1

    @property
    def size(self) -> tuple[int, int]:
        return self._pixels.shape[1], self._pixels.shape[0]

    @property
    def stored_size(self) -> tuple[int, int]:
        return self._stored_size

    @cached_property
    def fingerprint(self) -> str:
        return hash_array(self._pixels)

    def _frame(self, index: int) -> Pixels:
        return self._pixels.copy()


def with_square_pixels(
    frames: list[Pixels], pixel_aspect: float, name: str, notes: list[str]
) -> list[Pixels]:
    """Stretched along the coarser axis, so that no detail is lost."""
    rows, columns, _ = frames[0].shape
    width, height = round(columns * max(1, pixel_aspect)), round(rows / min(1, pixel_aspect))
    if (width, height) == (columns, rows):
        return frames
    limits.PIXELS.check(len(frames) * width * height, f"{name!r} has")
    notes.append(
        f"The stored pixels are not square, so {columns} × {rows} are shown as {width} × {height}."
    )
    return [np.array(Image.fromarray(frame).resize((width, height))) for frame in frames]
