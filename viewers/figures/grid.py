"""A paper's figure: a grid of inputs by methods, all in one style."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import InputError
from prunescope.core.recipe import budget_text
from prunescope.core.selection import Cuts
from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.sampling import recorded_sample
from prunescope.records.run import RunRecord, pruning_of
from prunescope.viewers.figures.fonts import keep_text, literal_style, missing_note, wrap
from prunescope.viewers.figures.overlays import NotebookFigure, panel_caption
from prunescope.viewers.figures.painter import Painter, add_legend, legend_rows
from prunescope.viewers.reports import wording
from prunescope.viewers.shapes.drawing import Drawing, Subject
from prunescope.viewers.shapes.frames import aspect_of
from prunescope.viewers.shapes.tokens import plain_view

_CELL, _GAP, _LINE = 1.7, 0.06, 0.13  # inches
_SIZE = 7.5  # points


@dataclass(frozen=True)
class GridCell:
    title: str
    painter: Painter
    """Its drawing has one panel."""
    caption: list[str]
    layer: int | None = None
    """Of the cut that it shows, if its method makes several."""

    @property
    def aspect(self) -> float:
        return aspect_of(self.painter.media, self.painter.drawing.panels[0].frames[0])


def row_cells(
    media: Media,
    mask: Mask | None,
    runs: Sequence[RunRecord],
    unpruned: RunRecord | None,
    frame: int,
    with_text: bool,
) -> list[GridCell]:
    """The plain input, and then a cell for each cut of each run."""
    cells = []
    for run in runs:
        # The runs' slabs may differ.
        subject = Subject(recorded_sample(media, run.input).media, pruning_of(run))
        cuts = run.selection.annotation(Cuts)
        for stage, layer in enumerate(cuts.layers if cuts else [None], 1):
            staged = subject.after_stage(stage) if cuts else subject
            cells.append(_cell(staged, mask, frame, _title(run, runs), layer))
        if with_text:
            cells[-1].caption.append(f"A: {wording.shown_answer(run)}")
    bare = replace(cells[0].painter.drawing.panels[0], layers=[], overview=False)
    caption = [panel_caption(media, bare, 1)]
    if with_text:
        caption.append(f"Q: {runs[0].question}")
    if with_text and unpruned:
        caption.append(f"Unpruned: {wording.shown_answer(unpruned)}")
    return [GridCell("Input", Painter(media, Drawing([bare], []), ()), caption), *cells]


def _cell(
    subject: Subject, mask: Mask | None, frame: int, title: str, layer: int | None
) -> GridCell:
    """The frame's detail tiles, or its overview tile if it has no others."""
    drawing, kept = plain_view(subject), subject.selection.kept
    parts = zip(drawing.panels, subject.regions, strict=True)
    panel, region = min(parts, key=lambda part: (frame not in part[0].frames, part[0].overview))
    count = f"{len(kept)} of {len(subject.roles)} kept"
    if len(drawing.panels) > 1:
        count += f", {np.isin(region.ids, kept).sum()}\N{NO-BREAK SPACE}here"
    drawing = replace(drawing, panels=[replace(panel, frames=(frame,))])
    return GridCell(title, Painter(subject.media, drawing, kept, mask), [count], layer)


def _title(run: RunRecord, row: Sequence[RunRecord]) -> str:
    """The method and budget, with the knobs that tell it from its namesakes."""
    recipe = run.recipe
    namesakes = [other.recipe.knobs for other in row if other.recipe.method == recipe.method]
    budget = [] if recipe.method == UNPRUNED else [budget_text(recipe.budget)]
    knobs = [
        f"{name}={value}"
        for name, value in recipe.knobs.items()
        if any(other.get(name) != value for other in namesakes)
    ]
    return ", ".join([wording.recipe_name(run), *budget, *knobs])


def grid_figure(rows: list[list[GridCell]], axes: Any) -> Figure:
    """Draw into ``axes``, or into a new figure if that is None."""
    titles = _column_titles(rows)
    keys = {key.get_label(): key for row in rows for cell in row for key in cell.painter.legend()}
    handles = list(keys.values())
    if axes is None:
        axes = _new_axes(rows, titles, legend_rows(handles, _CELL * len(titles)))
    grid = _checked_axes(axes, len(rows), len(titles))
    parent = grid[0, 0].figure
    figure: Figure = parent.get_figure(root=True)
    for place in grid.flat:
        place.set_axis_off()
    if engine := figure.get_layout_engine():
        engine.execute(figure)  # so that text is wrapped to the width that the axes will have
    for (row, column), place in np.ndenumerate(grid):
        _draw_cell(place, rows[row][column], [] if row else titles[column])
    lines = legend_rows(handles, parent.bbox.width / parent.dpi)
    add_legend(parent, handles, lines, "outside lower center")
    keep_text(figure)
    return figure


def _column_titles(rows: list[list[GridCell]]) -> list[list[str]]:
    names = [
        [cell.title + ("" if cell.layer is None else f" at layer {cell.layer}") for cell in row[1:]]
        for row in rows
    ]
    for number, found in enumerate(names, 1):
        if found != names[0]:
            raise InputError(
                f"Every row needs the same methods and budgets, but row 1 has "
                f"{'; '.join(names[0])} and row {number} has {'; '.join(found)}."
            )
    titles = [[cell.title] for cell in rows[0]]
    for title, column in zip(titles, zip(*rows, strict=True), strict=True):
        if column[0].layer is not None:
            counts = [len(cell.painter.kept) for cell in column]
            span = "–".join(map(str, sorted({min(counts), max(counts)})))
            title.append(f"layer {column[0].layer}: {span} tokens")
    return titles


def _new_axes(rows: list[list[GridCell]], titles: list[list[str]], legend_lines: int) -> list[Any]:
    """Rows of pictures, with just the room between them that their text takes."""
    heights = [_LINE * max(len(_lines(title, _CELL)) for title in titles) + 2 * _GAP]
    for row in rows:
        heights.append(_CELL * min(1 / row[0].aspect, 1.5))
        heights.append(_LINE * max(len(_lines(cell.caption, _CELL)) for cell in row) + 2 * _GAP)
    heights.append(1.4 * _LINE * legend_lines)
    width = len(titles) * (_CELL + _GAP) + _GAP
    figure = NotebookFigure((width, sum(heights)), dpi=300)
    figure.set_layout_engine("none")  # whatever the user's rcParams say
    edges: dict[str, Any] = {"left": _GAP / width, "right": 1 - _GAP / width, "bottom": 0, "top": 1}
    slots = figure.add_gridspec(
        len(heights), len(titles), height_ratios=heights, hspace=0, wspace=_GAP / _CELL, **edges
    )
    return [
        [figure.add_subplot(slots[2 * row + 1, column]) for column in range(len(titles))]
        for row in range(len(rows))
    ]


def _checked_axes(axes: Any, rows: int, columns: int) -> Any:
    grid = np.atleast_2d(np.array(axes, dtype=object))
    if grid.shape != (rows, columns) or not all(isinstance(one, Axes) for one in grid.flat):
        raise InputError(
            f"This figure needs {rows} × {columns} axes, as from plt.subplots({rows}, {columns}): "
            "a column for the input, and one for each method or cut."
        )
    if any(one in one.get_shared_x_axes() or one in one.get_shared_y_axes() for one in grid.flat):
        raise InputError("Make the axes without sharex and sharey, as pictures differ in size.")
    return grid


def _draw_cell(axes: Axes, cell: GridCell, title: list[str]) -> None:
    inches = axes.get_position(original=True).width * axes.figure.bbox.width / axes.figure.dpi
    axes.set_box_aspect(1 / cell.aspect)
    axes.set_anchor("N")
    axes.apply_aspect()  # now, as the painter sizes its marks by the axes
    cell.painter.paint(axes, cell.painter.drawing.panels[0])
    if heading := "\n".join(_lines(title, inches)):
        axes.set_title(heading, size=_SIZE, pad=4, **literal_style(heading))
    caption = "\n".join(_lines(cell.caption, inches))
    style = {"ha": "center", "va": "top", "size": _SIZE, **literal_style(caption)}
    axes.annotate(caption, (0.5, 0), (0, -3), "axes fraction", "offset points", **style)


def _lines(paragraphs: list[str], inches: float) -> list[str]:
    lines = [line for text in paragraphs if text for line in wrap(text, inches, _SIZE, 3)]
    note = missing_note("".join(lines))
    return lines + wrap(note, inches, _SIZE, 8) if note else lines
