"""Merge maps: each group of tokens or patches has a colour and an outline of its own."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from colorsys import hsv_to_rgb
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.core.layout import Tile
from prunescope.core.selection import DROPPED, Role
from prunescope.core.words import counted
from prunescope.media.base import Media
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.shapes.drawing import (
    LIT,
    MERGED_VEIL,
    ROOM_FOR_TEXT,
    Boxes,
    Drawing,
    Glyph,
    Ids,
    Layer,
    LegendKey,
    PanelTokens,
    Subject,
    faded,
    hex_colours,
    listed,
    part_of,
)
from prunescope.viewers.shapes.frames import picture_of

_TINT, _INSET = 0.22, 0.05  # an opacity, and a share of a cell's side
_NAMES = "abcdefgh"  # of the largest groups, for those who cannot tell the colours apart
_GOLDEN = (5**0.5 - 1) / 2


def merges_view(subject: Subject) -> Drawing:
    owners = np.array(subject.selection.owner)
    ranks = _ranks_by_size(owners)
    colours = _colours(ranks)
    leads = owners == np.arange(len(owners))
    is_anchor = subject.roles == Role.ANCHOR

    def layers(region: PanelTokens) -> Iterator[Layer]:
        ids = region.ids
        yield from subject.veils(ids[owners[ids] == DROPPED])
        alone = ids[leads[ids] & (ranks[ids] < 0)]
        yield subject.layer("outline", alone, faded(PALETTE["kept"], 0.7))
        grouped = ids[ranks[ids] >= 0]
        yield from _groups(subject.boxes[grouped], owners[grouped], colours[grouped], width=1.2)
        named = _one_for_each_piece(subject.boxes, owners, grouped[ranks[grouped] < len(_NAMES)])
        texts = [_NAMES[rank] for rank in ranks[named]]
        yield subject.layer("text", named, PALETTE["kept"], texts=texts, room=ROOM_FOR_TEXT)
        marked: list[tuple[Glyph, Ids]] = [
            ("circle", grouped[leads[grouped] & ~is_anchor[grouped]]),
            ("diamond", ids[is_anchor[ids]]),
        ]
        for glyph, tokens in marked:
            corners = listed(part_of(subject.boxes[tokens], 0.27, 0.24))
            yield Layer("glyph", corners, [PALETTE["kept"]], glyph=glyph)

    count, sample = int(ranks.max()) + 1, _colours(np.zeros(1, int))[0]
    leader: tuple[str, Glyph] = (
        ("anchor", "diamond") if is_anchor.any() else ("representative", "circle")
    )
    keys = [
        LegendKey(f"{counted(count, 'group')}, each with its colour", LIT, sample),
        LegendKey(leader[0], LIT, glyph=leader[1], ink=PALETTE["kept"]),
        *[LegendKey("kept alone", LIT, PALETTE["kept"])] * bool((leads & (ranks < 0)).any()),
    ]
    return replace(subject.drawing(layers, [*keys, *subject.absent_keys()]), grey=True)


def seen_view(subject: Subject) -> Drawing:
    """Dropped tokens are blank, and merged ones have the mean colour of their group."""
    colours = np.concatenate(_cell_colours(subject.media, list(subject.pruning.layout.tiles)))
    groups = np.array(subject.selection.owner) + 1  # the tokens with no owner come first
    sums = np.column_stack([np.bincount(groups, channel)[groups] for channel in colours.T])
    means = sums / np.bincount(groups)[groups, None]
    merged = subject.roles == Role.MERGED

    def layers(region: PanelTokens) -> Iterator[Layer]:
        ids, others = region.ids[merged[region.ids]], region.ids[~merged[region.ids]]
        blank = PALETTE["blank"]
        yield subject.layer("fill", others, blank, tokens=others.tolist(), while_kept=False)
        yield subject.layer("fill", ids, hex_colours(means[ids]))

    keys = [LegendKey("dropped: blank", PALETTE["blank"])]
    return subject.drawing(
        layers, keys + [LegendKey("merged: its group's colour")] * bool(merged.any())
    )


def encoder_view(subject: Subject, stage: int | None) -> Drawing:
    """The encoder's patches after that many stages of merging, or after all."""
    patches = subject.pruning.patch_merges
    assert patches
    stage = len(patches.blocks) if stage is None else min(stage, len(patches.blocks))
    sizes = [len(grid) for grid in patches.grids]
    within = np.concatenate([crop[max(0, stage - 1)] for crop in patches.owners])
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    owners = np.where(within == DROPPED, DROPPED, starts + within if stage else range(len(within)))
    boxes = np.concatenate([grid.boxes() for grid in patches.grids])
    ranks = _ranks_by_size(owners)
    colours, grouped = _colours(ranks), ranks >= 0

    def merged_in(region: PanelTokens) -> NDArray[np.bool_]:
        here: NDArray[np.bool_] = np.repeat([region.holds(grid) for grid in patches.grids], sizes)
        return grouped & here

    def layers(region: PanelTokens) -> Iterator[Layer]:
        here = merged_in(region)
        yield from _groups(boxes[here], owners[here], colours[here], width=0.6)
        yield from subject.veils(region.ids[subject.roles[region.ids] != Role.MERGED], MERGED_VEIL)

    when = f"from block {patches.blocks[stage - 1]} on" if stage else "at the start"
    left = len(set(owners.tolist()) - {DROPPED})
    key = LegendKey(f"{left} of {len(owners)} patches {when}", LIT, _colours(np.zeros(1, int))[0])
    drawing = subject.drawing(layers, [key, *subject.absent_keys("token dropped later")])
    panels = [
        replace(panel, cells=listed(boxes[here]), groups=owners[here].tolist())
        for panel, here in zip(drawing.panels, map(merged_in, subject.regions), strict=True)
    ]
    return replace(drawing, panels=panels, grey=True)


def _ranks_by_size(owners: Ids) -> Ids:
    """For each cell: its group's place among the groups, the largest first. -1 if it is in none."""
    sizes = np.bincount(owners[owners != DROPPED], minlength=len(owners))
    places = np.argsort(-sizes, kind="stable").argsort()
    return np.where((owners != DROPPED) & (sizes[owners] > 1), places[owners], -1)


def _colours(ranks: Ids) -> NDArray[np.str_]:
    """Each hue falls in the widest gap that those before it left, so large groups differ most."""
    rgb = [
        hsv_to_rgb((0.53 + n * _GOLDEN) % 1, 0.75 - 0.15 * (n // 8 % 3), 255)
        for n in ranks.tolist()
    ]
    return np.array(hex_colours(rgb))


def _groups(boxes: Boxes, owners: Ids, colours: NDArray[np.str_], width: float) -> Iterator[Layer]:
    """A tint for each cell, and each group's outline, just inside so that its neighbour's shows."""
    yield Layer("fill", listed(boxes), [faded(colour, _TINT) for colour in colours.tolist()])
    sides = [_sides(box) for box in listed(boxes)]
    counts = Counter(
        (owner, side) for owner, own in zip(owners.tolist(), sides, strict=True) for side in own
    )
    lines: list[Sequence[float]] = []
    inks: list[str] = []
    for box, owner, own, colour in zip(
        boxes, owners.tolist(), sides, colours.tolist(), strict=True
    ):
        is_outer = [counts[owner, side] == 1 for side in own]  # a group has an inner side twice
        gap = _INSET * (box[2:] - box[:2]).min()
        inner = _sides(box + gap * np.array([1, 1, -1, -1]) * is_outer)
        lines += compress(inner, is_outer)
        inks += [colour] * sum(is_outer)
    yield Layer("line", listed(lines), inks, width=width)


def _sides(box: Iterable[float]) -> list[tuple[float, float, float, float]]:
    """Left, top, right and bottom."""
    x0, y0, x1, y1 = box
    return [(x0, y0, x0, y1), (x0, y0, x1, y0), (x1, y0, x1, y1), (x0, y1, x1, y1)]


def _one_for_each_piece(boxes: Boxes, owners: Ids, ids: Ids) -> Ids:
    """A token from each connected piece of the groups that ``ids`` are in."""
    piece_of = {token: [token] for token in ids.tolist()}
    first_with: dict[object, int] = {}
    for token, box in zip(ids.tolist(), listed(boxes[ids]), strict=True):
        for side in _sides(box):
            other = first_with.setdefault((owners[token], side), token)
            if piece_of[other] is not piece_of[token]:
                joined = piece_of[other] + piece_of[token]
                piece_of |= dict.fromkeys(joined, joined)
    return np.unique([piece[len(piece) // 2] for piece in piece_of.values()]).astype(int)


def _cell_colours(media: Media, tiles: list[Tile]) -> list[NDArray[np.uint8]]:
    """Each tile's mean colours, with one RGB row for each cell of its grid."""
    colours, frame, image = [], None, Image.Image()
    for tile in tiles:
        if tile.frame != frame:
            frame, image = tile.frame, picture_of(media, tile.frame)
        # A box filter leaves a cell black if no pixel's centre falls inside it.
        x0, y0, x1, y1 = tile.box
        enlarging = x1 - x0 < tile.columns or y1 - y0 < tile.rows
        resample = Image.Resampling.BILINEAR if enlarging else Image.Resampling.BOX
        left, top = math.floor(x0), math.floor(y0)
        region = image.crop((left, top, math.ceil(x1), math.ceil(y1)))  # black where it overhangs
        box = x0 - left, y0 - top, x1 - left, y1 - top
        cells = region.resize((tile.columns, tile.rows), resample, box)
        colours.append(np.asarray(cells).reshape(-1, 3))
    return colours
