"""Views of each token's fate, of the order of picks, and of what each pick explains away."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from prunescope.core.selection import Glance, NeverEncoded, Quadtree, Role, Roles
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.shapes.drawing import (
    DARK,
    LIT,
    MERGED_VEIL,
    ROOM_FOR_TEXT,
    Drawing,
    Glyph,
    Ids,
    Layer,
    LegendKey,
    PanelTokens,
    Subject,
    along,
    faded,
    listed,
    part_of,
)
from prunescope.viewers.shapes.heat import window_outline

_DIM = "#565a63"
_KEPT_KEY = LegendKey("kept", LIT, PALETTE["kept"])
_NAMED: dict[Role, tuple[Glyph, str, str]] = {
    Role.ANCHOR: ("diamond", PALETTE["anchor"], "anchor"),
    Role.RETRIEVED: ("triangle", PALETTE["retrieved"], "retrieved"),
}

_FIRST_PICKS = 10
_FIRST, _EXPLAINED = PALETTE["order"][0], PALETTE["explained"]
_LATER = PALETTE["order"][1:]
_ROOM_FOR_LATE_NUMBERS = 84
_NOTABLE, _LINKS = 0.2, 6  # a share of the largest fall in evidence, and a count of tokens

_ORDER_KEYS = [
    LegendKey(f"first {_FIRST_PICKS} picks", LIT, _FIRST),
    LegendKey("last", ramp=_LATER, start="later picks"),
]


def tokens_view(subject: Subject) -> Drawing:
    return subject.drawing(lambda region: _layers(subject, region), _legend(subject))


def plain_view(subject: Subject) -> Drawing:
    """The same style for every method: no order of picks, and no roles of its own."""
    notes = (NeverEncoded(subject.selection.never_encoded),)
    selection = replace(subject.selection, order=None, annotations=notes)
    return tokens_view(subject.with_selection(selection))


def brush_view(subject: Subject) -> Drawing:
    """Right for any set of kept tokens, so it can follow a stroke."""

    def layers(region: PanelTokens) -> list[Layer]:
        ids = region.ids
        return [*subject.veils(ids), subject.kept_outline(ids, tokens=ids.tolist())]

    return subject.drawing(layers, [_KEPT_KEY, LegendKey("dropped", DARK)])


def repair_view(subject: Subject, returned: Sequence[int]) -> Drawing:
    """The side's own tokens, and those whose return restores the unpruned answer."""
    colour = PALETTE["returned"]

    def layers(region: PanelTokens) -> Iterator[Layer]:
        back = np.isin(region.ids, returned)
        others, boxes = region.ids[~back], subject.boxes[region.ids[back]]
        yield from subject.veils(others)
        kept = others[subject.roles[others] >= Role.KEPT]
        yield subject.layer("fill", kept, faded(MERGED_VEIL, 0.25))
        yield subject.kept_outline(kept)
        yield Layer("outline", listed(boxes), [colour], width=3)
        yield Layer("glyph", listed(part_of(boxes, 0.27, 0.28)), [colour], glyph="circle")

    keys = [
        LegendKey("returned", LIT, colour, "circle", colour),
        replace(_KEPT_KEY, text="kept already"),
    ]
    return subject.drawing(layers, [*keys, LegendKey("still left out", DARK)])


def _layers(subject: Subject, region: PanelTokens) -> Iterator[Layer]:
    ids, selection = region.ids, subject.selection
    roles, order = subject.roles[ids], selection.order
    glance = selection.annotation(Glance) if region.tiles[0].overview else None
    if glance:
        heat = along(PALETTE["heat"], glance.shares, 0.6)
        yield subject.layer("fill", np.array(glance.tokens), heat)
    yield from subject.veils(ids[roles != Role.MERGED])
    yield subject.layer("fill", ids[roles == Role.MERGED], MERGED_VEIL)
    yield _quadtree(subject, region)
    yield from window_outline(subject)
    # Marks on every token of the overview would only hide the attention.
    if glance and set(glance.tokens) <= set(
        (order or selection.kept)[: len(ids) if order else None]
    ):
        return
    yield from _merged_marks(subject, ids[roles == Role.MERGED])
    if order:
        yield from _pick_layers(subject, ids[roles == Role.KEPT], order)
    elif len(selection.kept) < len(subject.roles):
        yield subject.kept_outline(ids[roles == Role.KEPT])
    for role, (glyph, colour, _) in _NAMED.items():
        yield subject.layer("outline", ids[roles == role], colour, width=2)
        # In a corner, which leaves what the token shows uncovered.
        corners = part_of(subject.boxes[ids[roles == role]], 0.22, 0.28)
        yield Layer("glyph", listed(corners), [colour], glyph=glyph)


def _merged_marks(subject: Subject, ids: Ids) -> Iterator[Layer]:
    """A dot. A token folded into an anchor also points to it, or names the slice that it is on."""
    white = PALETTE["kept"]
    if subject.selection.annotation(Roles):
        frames = np.array([place.frame for place in subject.pruning.layout.places])
        owners = np.array(subject.selection.owner)[ids]
        far = frames[owners] != frames[ids]
        texts = [f"→{_number_of(subject, frame)}" for frame in frames[owners[far]].tolist()]
        yield subject.layer("text", ids[far], faded(white, 0.7), texts=texts, room=ROOM_FOR_TEXT)
        ids, centres = ids[~far], part_of(subject.boxes, 0.5, 0)[:, :2]
        links = np.hstack([centres[ids], centres[owners[~far]]])
        yield Layer("line", listed(links), [faded(white, 0.35)], room=ROOM_FOR_TEXT)
    yield Layer("glyph", listed(part_of(subject.boxes[ids], 0.5, 0.08)), [white], glyph="circle")


def _number_of(subject: Subject, frame: int) -> str:
    """A clip's times would not fit in a token."""
    return str(frame) if subject.media.kind == "video" else subject.media.label_of(frame)


def _quadtree(subject: Subject, region: PanelTokens) -> Layer:
    tiles, quadtree = subject.pruning.layout.tiles, subject.selection.annotation(Quadtree)
    cells = [
        tiles[cell.tile].span(cell.top, cell.left, cell.bottom, cell.right)
        for cell in (quadtree.cells if quadtree else [])
        if region.holds(tiles[cell.tile])
    ]
    return Layer("outline", listed(cells), [faded(PALETTE["border"], 0.5)], width=0.75)


def _legend(subject: Subject) -> list[LegendKey]:
    selection, present = subject.selection, set(subject.roles.tolist())
    keys = [
        LegendKey(text, PALETTE["veil"], colour, glyph, colour)
        for role, (glyph, colour, text) in _NAMED.items()
        if role in present
    ]
    if selection.order:
        keys += _ORDER_KEYS
    elif Role.KEPT in present:
        keys.append(_KEPT_KEY)
    if Role.MERGED in present:
        text = "merged"
        if selection.annotation(Roles):
            text = "folded into an anchor"
            text += f" (→n: on {subject.media.frame_noun} n)" * (subject.media.kind != "image")
        keys.append(LegendKey(text, _DIM, glyph="circle", ink=PALETTE["kept"]))
    keys += subject.absent_keys()
    if selection.annotation(Quadtree):
        keys.append(LegendKey("quadtree cell", PALETTE["veil"], PALETTE["border"]))
    if glance := selection.annotation(Glance):
        keys.append(LegendKey("most", ramp=PALETTE["heat"], start="glance's attention: none"))
        if len(selection.order or []) == len(subject.roles):
            size = len(glance.tokens)
            keys.append(LegendKey(f"Detail is encoded above {size} tokens.", up_to=size))
    return keys


def _pick_layers(subject: Subject, ids: Ids, order: list[int]) -> Iterator[Layer]:
    """The first picks are bold and numbered. The others show their numbers once zoomed in."""
    rank_of = {token: rank for rank, token in enumerate(order)}
    ranks = np.array([rank_of[token] for token in ids.tolist()], int)
    is_first = ranks < _FIRST_PICKS
    first, late = ids[is_first], ids[~is_first]
    numbers = (ranks + 1).astype(str)
    # Of all tokens and not of the budget, so that a pick keeps its colour while the slider moves.
    shares = np.sqrt((ranks[~is_first] - _FIRST_PICKS) / len(subject.roles))
    colours = along(_LATER, shares)
    yield subject.layer("outline", late, colours, width=1.2, tokens=late.tolist())
    yield subject.layer(
        "tag",
        late,
        colours,
        texts=numbers[~is_first].tolist(),
        inks=["#000" if share < 0.5 else "#fff" for share in shares],
        room=_ROOM_FOR_LATE_NUMBERS,
        tokens=late.tolist(),
    )
    yield subject.layer("outline", first, _FIRST, width=3, tokens=first.tolist())
    yield subject.layer(
        "badge",
        first,
        _FIRST,
        texts=numbers[is_first].tolist(),
        inks=["#000"] * len(first),
        room=16,
        tokens=first.tolist(),
    )


def with_explained(subject: Subject, drawing: Drawing, step: int) -> Drawing:
    """``drawing``, with the evidence that pick number ``step`` took from the other tokens."""
    ranking = subject.ranking
    if not ranking or ranking.residuals is None:
        return drawing
    row = min(step // ranking.stride, len(ranking.residuals) - 1)
    if row == 0:
        return replace(drawing, caption="Every token starts with all its evidence unexplained.")
    start, stop = (row - 1) * ranking.stride, row * ranking.stride
    before, after = ranking.residuals[row - 1 : row + 1]
    fall = before - after
    fall[ranking.order[:stop]] = 0
    strength = fall / max(fall.max(), 1e-9)
    newest = ranking.order[stop - 1]
    centres = part_of(subject.boxes, 0.5, 0)[:, :2]

    def layers(ids: Ids) -> Iterator[Layer]:
        lit = ids[strength[ids] >= _NOTABLE]
        yield subject.layer("fill", lit, [faded(_EXPLAINED, 0.75 * s**2) for s in strength[lit]])
        if newest in ids:
            ends = centres[lit[np.argsort(-strength[lit])[:_LINKS]]]
            links = np.hstack([np.broadcast_to(centres[newest], ends.shape), ends])
            yield Layer("line", listed(links), [PALETTE["kept"]], width=1.5)
            yield subject.layer("outline", np.array([newest]), PALETTE["kept"], width=4)

    panels = []
    for panel, region in zip(drawing.panels, subject.regions, strict=True):
        every = [*panel.layers, *(one for one in layers(region.ids) if one.boxes)]
        panels.append(replace(panel, layers=sorted(every, key=lambda one: bool(one.texts))))
    who = f"Pick {stop} explains" if ranking.stride == 1 else f"Picks {start + 1}–{stop} explain"
    caption = (
        f"{who} away the tinted tokens, so later picks look elsewhere. "
        f"{after.mean():.0%} of the evidence is left."
    )
    legend = [*drawing.legend, LegendKey("explained away", _EXPLAINED)]
    return Drawing(panels, legend, caption=caption)
