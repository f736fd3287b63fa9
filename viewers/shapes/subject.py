"""What a view is drawn from, and the layers that several views share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prunescope.core.layout import Tile
from prunescope.core.roles import Role, token_roles
from prunescope.core.selection import (
    DROPPED,
    CloserGlances,
    Cuts,
    Glance,
    MergeStages,
    NeverEncoded,
    Pruning,
    Ranking,
    Selection,
)
from prunescope.media.base import Media
from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.shapes.drawing import Boxes, Drawing, Key, Kind, Layer, Panel, faded, listed

Ids = NDArray[np.int64]
DROPPED_VEIL = faded(PALETTE["veil"], PALETTE["droppedOpacity"])
MERGED_VEIL = faded(PALETTE["veil"], PALETTE["mergedOpacity"])
_CROPPED_KEY = Key("cropped off", PALETTE["veil"], glyph="slash", ink=PALETTE["unseen"])


@dataclass(frozen=True)
class Region:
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
        """For a ranking: the tokens that are not encoded unless they are picked."""
        return np.isin(range(len(self.roles)), self.selection.never_encoded)

    @cached_property
    def regions(self) -> list[Region]:
        layout, grouped = self.pruning.layout, dict[tuple[int, bool], list[int]]()
        for index, tile in enumerate(layout.tiles):
            grouped.setdefault((tile.frame, tile.overview), []).append(index)
        return [
            Region(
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
        """As it stood after that many of `stages`."""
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

    def absent_keys(self, dropped: str = "dropped") -> list[Key]:
        """For the tokens under `veils`."""
        order = self.selection.order if self.ranking else None
        last_picked = dict.fromkeys(np.flatnonzero(self.roles == Role.DROPPED).tolist(), 10**9)
        last_picked |= {token: rank for rank, token in enumerate(order or [])}
        keys = [
            Key(dropped, "#30343c"),
            Key("never encoded", PALETTE["unencoded"], glyph="slash", ink=PALETTE["unencodedLine"]),
        ]
        ranks = [
            [rank for token, rank in last_picked.items() if self.unencoded[token] == struck]
            for struck in (False, True)
        ]
        return [replace(key, up_to=max(at)) for key, at in zip(keys, ranks, strict=True) if at]

    def drawing(self, layers: Callable[[Region], Iterable[Layer]], legend: list[Key]) -> Drawing:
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

    def _cropped(self, region: Region) -> list[Layer]:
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
