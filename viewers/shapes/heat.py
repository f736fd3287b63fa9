"""Heat maps: of scores, of evidence, and of the glances by which a method found what to encode."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from prunescope.core.layout import Tile
from prunescope.core.selection import CloserGlances, Glance, Role
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.shapes.drawing import (
    DARK,
    DROPPED_VEIL,
    Drawing,
    Layer,
    LegendKey,
    PanelTokens,
    Subject,
    along,
    faded,
    listed,
    part_of,
)

_KEPT_KEY = LegendKey("kept", PALETTE["heat"][1], PALETTE["kept"])
_STRONG = 0.25  # of the peak
_EDGE, _READ = PALETTE["border"], PALETTE["anchor"]


def scores_view(subject: Subject) -> Drawing:
    scores = np.array(subject.selection.scores)
    return _heat(subject, scores, scores.min(), subject.score_meaning)


def drift_view(subject: Subject) -> Drawing:
    return _heat(subject, np.array(subject.drift), 0, "cosine distance from the stock encoder's")


def residuals_view(subject: Subject, picks: int) -> Drawing:
    assert subject.ranking
    rows = subject.ranking.residuals
    assert rows is not None
    left = rows[min(picks // subject.ranking.stride, len(rows) - 1)]
    return _heat(subject, left, 0, "evidence not yet explained")


def evidence_view(subject: Subject, evidence: Sequence[float]) -> Drawing:
    """What the unpruned answer relied on. Strong evidence that this side lost is struck through."""
    shares = np.array(evidence) / max(max(evidence), 1e-12)
    white = PALETTE["kept"]

    def layers(region: PanelTokens) -> Iterator[Layer]:
        ids, kept = region.ids, subject.roles[region.ids] >= Role.KEPT
        # Weak evidence is left dark and see-through, so that the picture can still be made out.
        yield subject.layer("fill", ids, faded(DROPPED_VEIL, 0.35))
        tints = along(PALETTE["heat"], shares[ids])
        tints = [faded(tint, 0.8 * s**0.5) for tint, s in zip(tints, shares[ids], strict=True)]
        yield subject.layer("fill", ids, tints)
        yield subject.layer("outline", ids[kept], faded(white, 0.85))
        lost = part_of(subject.boxes[ids[~kept & (shares[ids] >= _STRONG)]], 0.5, 0.7)
        yield Layer("line", listed(lost), [PALETTE["veil"]], width=4)
        yield Layer("line", listed(lost), [white], width=2)

    ramp = LegendKey("most", ramp=PALETTE["heat"], start="relied on: least")
    lost_key = LegendKey("relied on, but not kept", PALETTE["heat"][2], glyph="slash", ink=white)
    return subject.drawing(layers, [ramp, _KEPT_KEY, lost_key])


def _heat(subject: Subject, values: ArrayLike, low: float, meaning: str) -> Drawing:
    high = float(np.max(values))
    shares = (np.asarray(values) - low) / (high - low or 1)
    # A method that follows a cut before the encoder was never given some of the tokens.
    given = ~subject.unencoded | (len(subject.selection.order or []) == len(shares))

    def layers(region: PanelTokens) -> Iterator[Layer]:
        ids = region.ids[given[region.ids]]
        yield subject.layer("fill", ids, along(PALETTE["heat"], shares[ids], 0.72))
        yield from subject.veils(region.ids[~given[region.ids]])
        yield subject.layer("outline", ids, faded(PALETTE["kept"], 0.85), tokens=ids.tolist())

    ramp = LegendKey(f"{high:.2g}: {meaning}", ramp=PALETTE["heat"], start=f"{low:.2g}")
    return subject.drawing(layers, [ramp, _KEPT_KEY])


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
    """The first ``step`` glances. The step after the last adds what was chosen."""
    every = glances_of(subject)
    taken, chosen = every[:step], step is None or step > len(every)

    def layers(region: PanelTokens) -> Iterator[Layer]:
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
        LegendKey("most", ramp=PALETTE["heat"], start="attention: none"),
        LegendKey("a glance", DARK, _EDGE),
        *[LegendKey("read in full detail", DARK, _READ)] * chosen,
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
