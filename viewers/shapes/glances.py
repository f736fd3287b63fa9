"""The steps by which a method found what to encode: each glance, and then the choice."""

from collections.abc import Iterator

import numpy as np

from prunescope.core.layout import Tile
from prunescope.core.roles import Role
from prunescope.core.selection import CloserGlances, Glance
from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.shapes.drawing import Drawing, Key, Layer, along, faded, listed
from prunescope.viewers.shapes.subject import Region, Subject

_EDGE, _READ = PALETTE["border"], PALETTE["anchor"]


def glances_of(subject: Subject) -> list[tuple[Tile, list[float]]]:
    """Each glance's tile and shares of attention. It is empty unless there were several steps."""
    if not (closer := subject.selection.annotation(CloserGlances)):
        return []
    found = list(zip(closer.tiles, closer.shares, strict=True))
    if first := subject.selection.annotation(Glance):
        layout = subject.pruning.layout
        found.insert(0, (layout.tiles[layout.places[first.tokens[0]].tile], first.shares))
    return found


def glances_view(subject: Subject, step: int | None) -> Drawing:
    """After ``step`` glances. The step after the last glance adds what was chosen."""
    every = glances_of(subject)
    taken, chosen = every[:step], step is None or step > len(every)

    def layers(region: Region) -> Iterator[Layer]:
        shown = taken[:1] if region.tiles[0].overview else taken
        for number, (tile, shares) in enumerate(shown, 1):
            boxes = np.array(tile.boxes())
            bare = ~_under(boxes, [later for later, _ in shown[number:]])
            opacities = 0.4 + 0.3 * np.array(shares)[bare]
            heat = map(faded, along(PALETTE["heat"], np.array(shares)[bare]), opacities)
            yield Layer("fill", listed(boxes[bare]), list(heat))
        for number, (tile, _) in enumerate(shown, 1):
            yield Layer("outline", listed(tile.box), [_EDGE], width=2)
            if number > 1:
                corner = listed(tile.span(0, 0, 1, 1))
                yield Layer("tag", corner, [_EDGE], texts=[str(number)], inks=["#000"])
        if chosen and not region.tiles[0].overview:
            kept = region.ids[subject.roles[region.ids] >= Role.KEPT]
            yield from window_outline(subject) or [subject.layer("outline", kept, _READ, width=2)]

    keys = [
        Key("most", ramp=PALETTE["heat"], start="attention: none"),
        Key("a glance", "#30343c", _EDGE),
        *[Key("read in full detail", "#30343c", _READ)] * chosen,
    ]
    return subject.drawing(layers, keys)


def window_outline(subject: Subject) -> list[Layer]:
    closer = subject.selection.annotation(CloserGlances)
    if not (closer and closer.window):
        return []
    return [Layer("outline", listed(closer.window), [_READ], width=5)]


def _under(boxes: np.ndarray, tiles: list[Tile]) -> np.ndarray:
    """Which of the boxes have their centre in one of the tiles."""
    centres, covers = (
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        np.reshape([t.box for t in tiles], (-1, 1, 4)),
    )
    found: np.ndarray = ((centres > covers[..., :2]) & (centres < covers[..., 2:])).all(axis=2)
    return np.asarray(found.any(axis=0))
