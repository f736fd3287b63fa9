"""Merge maps: groups of tokens or patches in their mean colour."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.core.layout import Tile
from prunescope.core.roles import Role
from prunescope.core.selection import DROPPED
from prunescope.media.base import Media
from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.shapes.drawing import Boxes, Drawing, Key, Layer, faded, hex_colours, listed
from prunescope.viewers.shapes.pictures import picture_of
from prunescope.viewers.shapes.subject import MERGED_VEIL, Ids, Region, Subject

_GREY = "#8a8f98"


def merges_view(subject: Subject, colours: NDArray[np.uint8]) -> Drawing:
    """``colours`` are those under each token."""
    owners = np.array(subject.selection.owner)
    means, grouped = _group_means(owners, colours)

    def layers(region: Region) -> Iterator[Layer]:
        ids = region.ids
        yield from subject.veils(ids[owners[ids] == DROPPED])
        yield subject.layer("fill", ids[grouped[ids]], hex_colours(means[ids[grouped[ids]]]))
        ids = ids[owners[ids] != DROPPED]
        yield _borders(subject.boxes[ids], owners[ids], faded(PALETTE["border"], 0.75))

    text = f"{len(subject.selection.kept)} groups of merged tokens, each in its mean colour"
    return subject.drawing(layers, [Key(text, _GREY, PALETTE["border"]), *subject.absent_keys()])


def seen_view(subject: Subject, colours: NDArray[np.uint8]) -> Drawing:
    means, _ = _group_means(np.array(subject.selection.owner), colours)
    merged = subject.roles == Role.MERGED

    def layers(region: Region) -> Iterator[Layer]:
        ids, others = region.ids[merged[region.ids]], region.ids[~merged[region.ids]]
        blank = PALETTE["blank"]
        yield subject.layer("fill", others, blank, tokens=others.tolist(), while_kept=False)
        yield subject.layer("fill", ids, hex_colours(means[ids]))

    keys = [Key("dropped: blank", PALETTE["blank"])]
    return subject.drawing(layers, keys + [Key("merged: its group's colour")] * bool(merged.any()))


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
    colours = np.concatenate(cell_colours(subject.media, patches.grids))
    means, grouped = _group_means(owners, colours)
    # A fine mesh of yellow would wash a photo out, and a dark one would vanish on a scan.
    border = PALETTE["border" if subject.media.kind == "volume" else "veil"]

    def merged_in(region: Region) -> NDArray[np.bool_]:
        here: NDArray[np.bool_] = np.repeat([region.holds(grid) for grid in patches.grids], sizes)
        return grouped & here

    def layers(region: Region) -> Iterator[Layer]:
        here = merged_in(region)
        yield Layer("fill", listed(boxes[here]), hex_colours(means[here]))
        yield _borders(boxes[here], owners[here], faded(border, 0.45))
        yield from subject.veils(region.ids[subject.roles[region.ids] != Role.MERGED], MERGED_VEIL)

    when = f"from block {patches.blocks[stage - 1]} on" if stage else "at the start"
    left = len(set(owners.tolist()) - {DROPPED})
    key = Key(f"{left} of {len(owners)} patches {when}", _GREY, border)
    drawing = subject.drawing(layers, [key, *subject.absent_keys("token dropped later")])
    panels = [
        replace(panel, cells=listed(boxes[here]), groups=owners[here].tolist())
        for panel, here in zip(drawing.panels, map(merged_in, subject.regions), strict=True)
    ]
    return replace(drawing, panels=panels)


def _group_means(
    owners: Ids, colours: NDArray[np.uint8]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For each cell: its group's mean colour, and whether the group has other cells."""
    groups = owners + 1  # the cells with no owner come first
    sizes = np.bincount(groups)[groups]
    means = [np.bincount(groups, channel)[groups] / sizes for channel in colours.T]
    return np.column_stack(means), (sizes > 1) & (groups > 0)


def _borders(boxes: Boxes, owners: Ids, colour: str) -> Layer:
    # An edge that a group has twice lies inside that group.
    edges = Counter(
        (owner, edge)
        for (x0, y0, x1, y1), owner in zip(listed(boxes), owners.tolist(), strict=True)
        for edge in ((x0, y0, x1, y0), (x0, y1, x1, y1), (x0, y0, x0, y1), (x1, y0, x1, y1))
    )
    outer = {edge for (_, edge), count in edges.items() if count == 1}
    return Layer("line", [list(edge) for edge in sorted(outer)], [colour])


def cell_colours(media: Media, tiles: list[Tile]) -> list[NDArray[np.uint8]]:
    """For each tile, one RGB row for each cell of its grid."""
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
