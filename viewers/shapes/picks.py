"""The order of a method's picks, and what each pick explains away."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.shapes.drawing import Drawing, Key, Layer, along, faded, listed, part_of
from prunescope.viewers.shapes.subject import Ids, Subject

_FIRST_PICKS = 10
_FIRST, _EXPLAINED = PALETTE["order"][0], PALETTE["explained"]
_LATER = PALETTE["order"][1:]
_ROOM_FOR_LATE_NUMBERS = 84
_NOTABLE, _LINKS = 0.2, 6  # a share of the largest fall in evidence, and a count of tokens

ORDER_KEYS = [
    Key(f"first {_FIRST_PICKS} picks", "#8a8f98", _FIRST),
    Key("last", ramp=_LATER, start="later picks"),
]


def pick_layers(subject: Subject, ids: Ids, order: list[int]) -> Iterator[Layer]:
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
    legend = [*drawing.legend, Key("explained away", _EXPLAINED)]
    return Drawing(panels, legend, caption=caption)
