"""A drawing: lists of plain shapes in the input's pixels, and the legend that explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.float64]
"""n x 4: x0, y0, x1, y1."""
Glyph = Literal["circle", "diamond", "triangle"]
Kind = Literal["fill", "hatch", "outline", "line", "glyph", "tag", "badge", "text"]
"""A line joins its box's corners. A tag is text on a plate in the top left corner, and a badge
is a larger one."""

ROOM_FOR_TEXT = 22


@dataclass(frozen=True)
class Layer:
    kind: Kind
    boxes: list[list[float]]
    colours: list[str]
    """As #rrggbbaa: one for each box, or one for all."""
    width: float = 1
    """Of lines, in screen pixels, where a token is 30 of those wide."""
    glyph: Glyph | None = None
    texts: Sequence[str] = ()
    inks: Sequence[str] = ()
    room: int = 0
    """Leave it out where a token is fewer screen pixels wide than this."""
    tokens: Sequence[int] = ()
    """If given, a shape shows only while its token is kept, or only while it is not."""
    while_kept: bool = True


@dataclass(frozen=True)
class Panel:
    """What lies on one frame's detail tiles, or on its overview tile."""

    frames: tuple[int, ...]
    """One token can hold two frames."""
    overview: bool
    token_width: float
    layers: list[Layer]
    cells: list[list[float]]
    groups: list[int]
    """Cells of one group light up together under the pointer. -1 is no group."""


@dataclass(frozen=True)
class Key:
    """An entry of a legend: a swatch, or a ramp from ``start`` to ``text``."""

    text: str
    fill: str | None = None
    edge: str | None = None
    glyph: Glyph | Literal["slash"] | None = None
    ink: str | None = None
    ramp: Sequence[str] = ()
    start: str = ""
    up_to: int | None = None
    """If given, it shows only while at most this many tokens are kept."""


@dataclass(frozen=True)
class Drawing:
    panels: list[Panel]
    legend: list[Key]
    grey: bool = False
    """Whether the picture is drawn without its colours, so that those of the shapes stand out."""
    caption: str = ""


def listed(boxes: ArrayLike) -> list[list[float]]:
    rounded: list[list[float]] = np.reshape(boxes, (-1, 4)).round(2).tolist()
    return rounded


def part_of(boxes: Boxes, centre: float, size: float) -> Boxes:
    """In each box, a smaller one. Both arguments are shares of its sides."""
    low, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    return np.hstack([low + (centre - size / 2) * sides, low + (centre + size / 2) * sides])


def faded(colour: str, opacity: float) -> str:
    return f"{colour[:7]}{round(255 * opacity):02x}"


def hex_colours(rgb: ArrayLike, opacity: float = 1) -> list[str]:
    rows = np.reshape(rgb, (-1, 3)).round().astype(np.uint8)
    return [faded(f"#{row.tobytes().hex()}", opacity) for row in rows]


def along(ramp: Sequence[str], shares: ArrayLike, opacity: float = 1) -> list[str]:
    """The colours that lie these shares of the way along a ramp."""
    stops = np.array([list(bytes.fromhex(stop[1:7])) for stop in ramp])
    places = np.linspace(0, 1, len(ramp))
    channels = [np.interp(np.asarray(shares, float), places, channel) for channel in stops.T]
    return hex_colours(np.column_stack(channels), opacity)
