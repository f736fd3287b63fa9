"""A drawing, as plain shapes in the input's pixels with a legend, and what it is drawn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prunescope.core.layout import Tile
from prunescope.core.selection import (
    DROPPED,
    CloserGlances,
    Cuts,
    Glance,
    MergeStages,
    NeverEncoded,
    Pruning,
    Ranking,
    Role,
    Selection,
    token_roles,
)
from prunescope.media.base import Media
from prunescope.viewers.canvas import PALETTE

Boxes = NDArray[np.float64]
"""n x 4: x0, y0, x1, y1."""
Ids = NDArray[np.int64]
Glyph = Literal["circle", "diamond", "triangle"]
Kind = Literal["fill", "hatch", "outline", "line", "glyph", "tag", "badge", "text"]
"""A line joins its box's corners. A tag is text on a plate in the top left corner, and a badge
is a larger one."""

LIT, DARK = "#8a8f98", "#30343c"
"""What stands for the picture in a legend: under a kept token, and under a dropped one."""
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
class LegendKey:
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
    legend: list[LegendKey]
    grey: bool = False
    """Whether the picture is drawn without its colours, so that those of the shapes stand out."""
    caption: str = ""


def listed(boxes: ArrayLike) -> list[list[float]]:
    rounded: list[list[float]] = np.reshape(boxes, (-1, 4)).round(2).tolist()
    return rounded


def part_of(boxes: Boxes, centre: float, size: float) -> Boxes:
    """A smaller box in each box. Both arguments are shares of its sides."""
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


DROPPED_VEIL = faded(PALETTE["veil"], PALETTE["droppedOpacity"])
MERGED_VEIL = faded(PALETTE["veil"], PALETTE["mergedOpacity"])
_CROPPED_KEY = LegendKey("cropped off", PALETTE["veil"], glyph="slash", ink=PALETTE["unseen"])


@dataclass(frozen=True)
class PanelTokens:
    """The tokens of one panel."""

    tiles: list[Tile]
    ids: Ids

    def holds(self, tile: Tile) -> bool:
        return (tile.frame, tile.overview) == (self.tiles[0].frame, self.tiles[0].overview)


@dataclass(frozen=True)
class Subject:
    media: Media
    pruning: Pruning
    ranking: Ranking | None = None
    """With one, the selection holds every pick, and whoever paints cuts it at the budget."""
    score_meaning: str = "the method's score"
    drift: list[float] | None = None
    """How far an encoder reduction moved each token, as a cosine distance."""

    @property
    def selection(self) -> Selection:
        return self.pruning.selection

    @cached_property
    def boxes(self) -> Boxes:
        return np.array([place.box for place in self.pruning.layout.places])

    @cached_property
    def roles(self) -> NDArray[np.uint8]:
        return token_roles(self.selection)

    @cached_property
    def unencoded(self) -> NDArray[np.bool_]:
        """The tokens of a ranking that are not encoded unless they are picked."""
        return np.isin(range(len(self.roles)), self.selection.never_encoded)

    @cached_property
    def regions(self) -> list[PanelTokens]:
        layout, grouped = self.pruning.layout, dict[tuple[int, bool], list[int]]()
        for index, tile in enumerate(layout.tiles):
            grouped.setdefault((tile.frame, tile.overview), []).append(index)
        return [
            PanelTokens(
                [layout.tiles[index] for index in indices],
                np.concatenate([layout.token_ranges[index] for index in indices]),
            )
            for indices in grouped.values()
        ]

    @property
    def stages(self) -> list[list[int]]:
        """Every token's owner after each cut or round of merging, if there were several."""
        staged = self.selection.annotation(Cuts) or self.selection.annotation(MergeStages)
        return staged.owners if staged else []

    def with_selection(self, selection: Selection) -> "Subject":
        return replace(self, pruning=replace(self.pruning, selection=selection))

    def after_stage(self, count: int) -> "Subject":
        """The subject as it stood after that many of `stages`."""
        untouched = np.where(self.unencoded, DROPPED, range(len(self.roles))).tolist()
        owners = [untouched, *self.stages][min(count, len(self.stages))]
        lasting = NeverEncoded | Glance | CloserGlances | MergeStages | Cuts
        notes = tuple(note for note in self.selection.annotations if isinstance(note, lasting))
        kept = [token for token, owner in enumerate(owners) if owner == token]
        return self.with_selection(Selection(kept, owners, annotations=notes))

    def layer(self, kind: Kind, ids: Ids, colour: str | list[str], **style: Any) -> Layer:
        colours = [colour] if isinstance(colour, str) else colour
        return Layer(kind, listed(self.boxes[ids]), colours, **style)

    def kept_outline(self, ids: Ids, **style: Any) -> Layer:
        """White would not show on paper, and would cut through its letters."""
        colour = faded(PALETTE["retrieved"], 0.45) if self.media.document else PALETTE["kept"]
        return self.layer("outline", ids, colour, width=1.5, **style)

    def veils(self, ids: Ids, colour: str = DROPPED_VEIL) -> list[Layer]:
        """Covers each token while it is not kept. One that is never encoded is struck through."""
        plain, struck = ids[~self.unencoded[ids]], ids[self.unencoded[ids]]
        slate = faded(PALETTE["unencoded"], PALETTE["unencodedOpacity"])
        parts: list[tuple[Kind, Ids, str]] = [
            ("fill", plain, colour),
            ("fill", struck, slate),
            ("line", struck, faded(PALETTE["unencodedLine"], 0.5)),
        ]
        return [self.layer(*part, tokens=part[1].tolist(), while_kept=False) for part in parts]

    def absent_keys(self, dropped: str = "dropped") -> list[LegendKey]:
        """The legend's keys for the tokens under `veils`."""
        order = self.selection.order if self.ranking else None
        last_picked = dict.fromkeys(np.flatnonzero(self.roles == Role.DROPPED).tolist(), 10**9)
        last_picked |= {token: rank for rank, token in enumerate(order or [])}
        keys = [
            LegendKey(dropped, DARK),
            LegendKey(
                "never encoded", PALETTE["unencoded"], glyph="slash", ink=PALETTE["unencodedLine"]
            ),
        ]
        ranks = [
            [rank for token, rank in last_picked.items() if self.unencoded[token] == struck]
            for struck in (False, True)
        ]
        return [replace(key, up_to=max(at)) for key, at in zip(keys, ranks, strict=True) if at]

    def drawing(
        self, layers: Callable[[PanelTokens], Iterable[Layer]], legend: list[LegendKey]
    ) -> Drawing:
        owners = np.array(self.selection.owner)
        groups = np.where(owners == DROPPED, range(len(owners)), owners)
        panels = [
            Panel(
                (region.tiles[0].frame, *region.tiles[0].later_frames),
                region.tiles[0].overview,
                (region.tiles[0].box[2] - region.tiles[0].box[0]) / region.tiles[0].columns,
                [found for found in (*self._cropped(region), *layers(region)) if found.boxes],
                listed(self.boxes[region.ids]),
                groups[region.ids].tolist(),
            )
            for region in self.regions
        ]
        cropped = any(layer.kind == "hatch" for panel in panels for layer in panel.layers)
        return Drawing(panels, [*legend, *[_CROPPED_KEY] * cropped])

    def _cropped(self, region: PanelTokens) -> list[Layer]:
        """What a crop cut off is hatched, like a slice that was never sampled."""
        boxes, (width, height) = self.boxes[region.ids], self.media.size_of(region.tiles[0].frame)
        covered = *boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)
        x0, y0, x1, y1 = self.pruning.layout.shown_part(covered, (width, height))
        margins = np.array(
            [[0, 0, x0, height], [x1, 0, width, height], [x0, 0, x1, y0], [x0, y1, x1, height]]
        )
        wide = listed(margins[(margins[:, 2:] - margins[:, :2]).min(axis=1) >= 0.5])
        return [
            Layer("fill", wide, [faded(PALETTE["veil"], 0.35)]),
            Layer("hatch", wide, [PALETTE["unseen"]]),
        ]
