"""Still pictures."""

from functools import cached_property

from prunescope.media.base import Media, Pixels, hash_array


class Picture(Media):
    kind = "image"

    def __init__(self, pixels: Pixels, name: str, notes: list[str] | None = None) -> None:
        self._pixels = pixels
        self.name = name
        self.notes = notes or []

    def __len__(self) -> int:
        return 1

    @property
    def size(self) -> tuple[int, int]:
        return self._pixels.shape[1], self._pixels.shape[0]

    @cached_property
    def fingerprint(self) -> str:
        return hash_array(self._pixels)

    def _frame(self, index: int) -> Pixels:
        return self._pixels.copy()
