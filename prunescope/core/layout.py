"""Where each visual token sits in the input."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

MediaKind = Literal["image", "video", "volume", "album"]
"""An album is several pictures or clips, or none."""
Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in pixels of a source frame."""
PixelBox = tuple[int, int, int, int]
FrameRange = tuple[int, int]
"""The first frame and the last."""
_COARSE_MM = 2.5


@dataclass(frozen=True)
class Tile:
    """A region of a frame under a grid of tokens, row by row. Padding overhangs the frame."""

    frame: int
    box: Box
    rows: int
    columns: int
    overview: bool = False
    """A shrunken copy of the whole picture, which overlaps the detail tiles."""
    later_frames: tuple[int, ...] = ()
    """Sampled frames that are in these tokens too, for an encoder that takes frames in pairs."""

    def __len__(self) -> int:
        return self.rows * self.columns

    def shifted(self, frames: int) -> "Tile":
        later = tuple(frame + frames for frame in self.later_frames)
        return replace(self, frame=self.frame + frames, later_frames=later)

    def span(self, top: int, left: int, bottom: int, right: int) -> Box:
        """The pixels under a block of the grid; ``bottom`` and ``right`` are exclusive."""
        x0, y0, x1, y1 = self.box
        width, height = (x1 - x0) / self.columns, (y1 - y0) / self.rows
        return (x0 + left * width, y0 + top * height, x0 + right * width, y0 + bottom * height)

    def boxes(self) -> list[Box]:
        """The box of every token, row by row."""
        return [
            self.span(row, column, row + 1, column + 1)
            for row in range(self.rows)
            for column in range(self.columns)
        ]


@dataclass(frozen=True)
class TokenPlace:
    frame: int
    tile: int
    box: Box


@dataclass(frozen=True)
class TokenLayout:
    """The tiles of one input, in the order in which the language model reads their tokens."""

    kind: MediaKind
    tiles: tuple[Tile, ...]
    spacing: tuple[float, float, float] | None = None
    """For a scan: millimetres between source slices, rows and columns."""
    crop: PixelBox | None = None
    """The part of each frame that the model was given, if not all. Padding can overhang it."""
    slabs: tuple[FrameRange, ...] = ()
    """The source slices behind each frame, if the frames are projections."""

    def __len__(self) -> int:
        return sum(len(tile) for tile in self.tiles)

    @cached_property
    def token_ranges(self) -> list[range]:
        """The token ids of each tile."""
        edges = accumulate((len(tile) for tile in self.tiles), initial=0)
        return [range(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def frame_ranges(self) -> list[range]:
        """The token ids of each sampled frame. A whole clip's or scan's have equally many."""
        sizes = Counter(place.frame for place in self.places).values()
        return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def places(self) -> list[TokenPlace]:
        return [
            TokenPlace(tile.frame, index, box)
            for index, tile in enumerate(self.tiles)
            for box in tile.boxes()
        ]

    @property
    def voxel_steps(self) -> tuple[int, ...]:
        """How many source slices, rows and columns make one voxel of the signal ``voxels``."""
        return tuple(max(1, int(_COARSE_MM / mm)) for mm in self.spacing or ())

    def slab_of(self, frame: int) -> range:
        """The source frames that a sampled frame shows."""
        slabs = (range(first, last + 1) for first, last in self.slabs if first <= frame <= last)
        return next(slabs, range(frame, frame + 1))

    def shown_part(self, box: Box, size: tuple[int, int]) -> Box:
        """``box`` without what overhangs the crop, or a frame of this width and height."""
        left, top, right, bottom = self.crop or (0, 0, *size)
        x0, y0, x1, y1 = clipped(box, (right, bottom))
        x, y = float(left), float(top)
        return max(x0, x), max(y0, y), max(x1, x), max(y1, y)

    def pixels_of(self, token: int, size: tuple[int, int]) -> PixelBox:
        """The pixels whose centres lie under a token. The last two edges are exclusive."""
        edges = self.shown_part(self.places[token].box, size)
        left, top, right, bottom = (math.ceil(edge - 0.5) for edge in edges)
        return left, top, right, bottom

    def only(self, tokens: Sequence[int]) -> "TokenLayout":
        """These tokens, numbered anew. Each tile becomes one row, but ``places`` stay true."""
        places = [self.places[token] for token in tokens]
        sizes = Counter(place.tile for place in places)
        tiles = (replace(self.tiles[at], rows=1, columns=size) for at, size in sizes.items())
        part, number = replace(self, tiles=tuple(tiles)), {at: n for n, at in enumerate(sizes)}
        vars(part)["places"] = [replace(place, tile=number[place.tile]) for place in places]
        return part


def layout_kind(kind: MediaKind) -> MediaKind:
    """The kind that a method sees. An album is a picture with more tiles, as its frames differ."""
    return "image" if kind == "album" else kind


def clipped(box: Box, size: tuple[int, int]) -> Box:
    """The part of ``box`` that lies in a frame of this width and height."""
    x0, y0, x1, y1 = (min(max(edge, 0.0), size[axis % 2]) for axis, edge in enumerate(box))
    return float(x0), float(y0), float(x1), float(y1)
