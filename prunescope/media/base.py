"""What pictures, clips and scans have in common, and the still picture."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.core import limits
from prunescope.core.layout import MediaKind, PixelBox
from prunescope.media.stored import Identity

if TYPE_CHECKING:
    from prunescope.media.document import Document

Pixels = NDArray[np.uint8]
"""An upright frame, H x W x 3."""


class Media(ABC):
    """A sequence of frames of one size."""

    kind: ClassVar[MediaKind]
    frame_noun: ClassVar[str] = "frame"

    name: str
    notes: list[str]
    """What the loader had to choose or assume."""
    paths: tuple[str, ...] = ()
    """What `load` was given, so that a run can be repeated."""
    series: int | None = None
    """Which of `all_series` this is, if there were several to choose from."""
    all_series: Mapping[int, str] = MappingProxyType({})
    """A description of each DICOM series, by the number that `load` takes."""
    document: "Document | None" = None
    pages: tuple[int, ...] = ()
    """Which of the ``document``'s pages this is, from 1."""
    identity = Identity()
    has_own_labels = False
    """Whether ``paths`` also hold a SEG or RTSTRUCT of this series, which `load_mask` reads."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Width and height of a frame, in pixels."""

    @property
    def stored_size(self) -> tuple[int, int]:
        """The size in the file, which a mask may have, before the pixels were made square."""
        return self.size

    def size_of(self, index: int) -> tuple[int, int]:
        """The size of a frame, without the padding that an album gives it."""
        return self.size

    @property
    def parts(self) -> tuple["Media", ...]:
        """The pictures and clips of an album. Any other input is its own one part."""
        return (self,)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content, which does not depend on the file's name."""

    def as_fingerprinted(self, fingerprint: str) -> Self:
        """The input as a record of that ``fingerprint`` saw it, if it can be seen in two ways."""
        return self

    @property
    def aspect(self) -> float:
        """The true width of a frame over its true height."""
        return self.size[0] / self.size[1]

    def frame(self, index: int) -> Pixels:
        """Frame ``index``, upright, as H x W x 3 bytes. Negative indices count from the end."""
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.name} has no {self.frame_noun} {index}: it has {len(self)}.")
        return self._frame(index % len(self))

    def region(self, index: int, box: PixelBox, longest: int | None = None) -> Pixels:
        """A part of a frame. A PDF's is rendered with ``longest`` pixels along its longer side."""
        x0, y0, x1, y1 = box
        return np.ascontiguousarray(self.frame(index)[y0:y1, x0:x1])

    def label_of(self, index: int) -> str:
        """What users know frame ``index`` by: its number, its page or its time."""
        return str(index)

    def name_of(self, index: int) -> str:
        return f"{self.frame_noun} {self.label_of(index)}"

    @abstractmethod
    def _frame(self, index: int) -> Pixels: ...

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name!r}: {len(self)} × {self.size[0]} × {self.size[1]}>"


def hash_array(array: NDArray[Any], *context: object) -> str:
    digest = hashlib.sha256(repr((array.shape, array.dtype.str, context)).encode())
    for plane in array:
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()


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
