"""Paints a drawing on matplotlib axes, as the canvas paints it in the browser."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.viewers.shapes.drawing import Drawing, Layer, LegendKey, Panel
from prunescope.viewers.shapes.frames import (
    Outlined,
    frame_outlines,
    is_small,
    label_colour,
    picture_of,
)

_LARGEST_SIDE = 1600
_FULL_WIDTH = 30  # a token's side, in points
_PIXELS_A_POINT = 2.4  # print is read from nearer than a screen
_MARKERS = {"circle": "o", "diamond": "D", "triangle": "^"}
_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]


@dataclass(frozen=True)
class Painter:
    media: Media
    drawing: Drawing
    kept: Collection[int]
    mask: Mask | None = None
    outlined: Outlined = field(default_factory=Outlined)

    def paint(self, axes: Axes, panel: Panel) -> None:
        image = picture_of(self.media, frame := panel.frames[0])
        width, height = image.size
        image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
        pixels = np.asarray(image.convert("L").convert("RGB") if self.drawing.grey else image)
        placed: dict[str, Any] = {"extent": (0, width, height, 0), "aspect": "auto"}
        axes.imshow(pixels, zorder=0, **placed)
        axes.set_autoscale_on(False)
        axes.set_axis_off()
        points = axes.bbox.width * 72 / axes.figure.dpi / width
        side, kept = points * panel.token_width, set(self.kept)
        for depth, layer in enumerate(panel.layers, 1):
            shown = [
                index
                for index in range(len(layer.boxes))
                if not layer.tokens or (layer.tokens[index] in kept) == layer.while_kept
            ]
            if shown and _PIXELS_A_POINT * side >= layer.room:
                _paint_layer(axes, layer, shown, points, side, depth)
        if not self.mask:
            return
        top, labels = len(panel.layers) + 1, self.outlined.labels(self.mask)
        for label, lines in frame_outlines(self.mask, self.media, frame).items():
            if label not in labels:
                continue
            if is_small(lines, width):  # no mark may hide a lesion, so it is drawn again
                inside = Path.make_compound_path(*map(Path, lines))
                axes.imshow(pixels, zorder=top, **placed).set_clip_path(inside, axes.transData)
            style: dict[str, Any] = {
                "linewidths": min(0.9, points * width / 200),
                "zorder": top + 1,
            }
            axes.add_collection(LineCollection(lines, colors=label_colour(label), **style))

    def legend(self) -> list[Artist]:
        count = len(self.kept)
        keys = [key for key in self.drawing.legend if key.up_to is None or count <= key.up_to]
        return [handle for key in keys for handle in _handles(key)]


def legend_rows(handles: list[Artist], inches: float) -> int:
    """One row if the keys fit in it, and else two keys to a row."""
    characters = sum(len(str(handle.get_label())) + 6 for handle in handles)
    return math.ceil(len(handles) / 2) if characters > 17 * inches else 1


def add_legend(parent: Axes | FigureBase, handles: list[Artist], rows: int, place: Any) -> None:
    parent.legend(
        handles=handles,
        loc=place,
        ncols=math.ceil(len(handles) / rows),
        handlelength=1,
        frameon=False,
        fontsize=8,
        borderaxespad=0,
        handletextpad=0.4,
        columnspacing=1,
    )


def _paint_layer(
    axes: Axes, layer: Layer, shown: list[int], points: float, side: float, depth: int
) -> None:
    boxes = np.array(layer.boxes)[shown]
    colours = [layer.colours[index % len(layer.colours)] for index in shown]
    corners, centres = list(boxes[:, _CORNERS].reshape(-1, 4, 2)), (boxes[:, :2] + boxes[:, 2:]) / 2
    width = layer.width * min(max(side / _FULL_WIDTH, 0.25), 0.8)
    styles: dict[str, dict[str, Any]] = {
        "fill": {"facecolors": colours, "antialiased": False, "linewidths": 0},
        "hatch": {"facecolors": "none", "edgecolors": colours, "hatch": "//", "linewidths": 0},
        "outline": {"facecolors": "none", "edgecolors": colours, "linewidths": width},
    }
    if layer.kind in styles:
        axes.add_collection(PolyCollection(corners, zorder=depth, **styles[layer.kind]))
    elif layer.kind == "line":
        lines = list(boxes.reshape(-1, 2, 2))
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=width, zorder=depth))
    elif layer.glyph:
        areas, marker = (0.85 * points * (boxes[:, 2] - boxes[:, 0])) ** 2, _MARKERS[layer.glyph]
        axes.scatter(
            centres[:, 0], centres[:, 1], areas, colours, marker=marker, linewidths=0, zorder=depth
        )
    else:
        for index, box, centre, colour in zip(shown, boxes, centres, colours, strict=True):
            style: dict[str, Any] = {"ha": "center", "va": "center", "color": colour}
            x, y = centre
            if layer.kind != "text":
                plate = {"facecolor": colour, "linewidth": 0, "pad": 0.6}
                x, y = box[:2] + 0.8 / points
                style = {"va": "top", "color": layer.inks[index], "bbox": plate}
            size = min(9, side / (2 if layer.kind == "badge" else 2.8))
            axes.text(x, y, layer.texts[index], size=size, zorder=depth, clip_on=True, **style)


def _handles(key: LegendKey) -> list[Artist]:
    if key.ramp:
        ends = (key.ramp[0], key.start), (key.ramp[-1], key.text)
        return [Patch(facecolor=colour, label=text) for colour, text in ends]
    if key.glyph in _MARKERS:
        style: dict[str, Any] = {
            "marker": _MARKERS[key.glyph],
            "mfc": key.ink,
            "mec": "#30343c",
            "ms": 6,
        }
        return [Line2D([], [], ls="", label=key.text, **style)]
    hatch, edge = "\\" * 5 if key.glyph else None, key.ink or key.edge or "none"
    return [Patch(facecolor=key.fill or "none", edgecolor=edge, hatch=hatch, label=key.text)]
