"""Pictures to keep: a run's overlays, a comparison for a paper, and a replay of the picks."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from prunescope.core.errors import InputError
from prunescope.core.selection import MergeStages
from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.sampling import recorded_sample
from prunescope.media.volume import Volume
from prunescope.records.run import RunRecord, pruning_of
from prunescope.viewers.figures.fonts import keep_text, literal_style, missing_note, wrap
from prunescope.viewers.figures.painter import Painter, add_legend, legend_rows
from prunescope.viewers.reports import wording
from prunescope.viewers.shapes.drawing import Drawing, Panel, Subject
from prunescope.viewers.shapes.frames import Outlined, aspect_of
from prunescope.viewers.shapes.heat import evidence_view
from prunescope.viewers.shapes.tokens import repair_view
from prunescope.viewers.shapes.views import default_view, draw

# Inches.
_COLUMN, _MARGIN, _GAP, _LINE, _TALLEST = 5.6, 0.2, 0.06, 0.19, 6.0
_REPLAY_STEPS, _MOST_COLUMNS = 24, 3
_SIZE = 9.5  # points


class NotebookFigure(Figure):
    """A figure that shows in a notebook even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        rendered(self).save(content := io.BytesIO(), "PNG")
        return content.getvalue()


def rendered(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


class _Sheet:
    """A figure of fixed width that is filled from the top down, and cut to length when drawn."""

    def __init__(self, columns: int, dpi: int) -> None:
        self._width = columns * (_COLUMN + _MARGIN) + _MARGIN
        self.figure = NotebookFigure((self._width, 1), dpi)
        keep_text(self.figure)
        self._axes: list[tuple[Axes, float, float, float, float]] = []
        self.depth = 0.0

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        self._axes.append((self.figure.add_axes((0, 0, 1, 1)), left, top, width, height))
        self.depth = max(self.depth, top + height + _MARGIN)
        self.figure.set_figheight(self.depth)
        for axes, x, y, w, h in self._axes:
            across, down = self._width, self.depth
            axes.set_position((x / across, 1 - (y + h) / down, w / across, h / down))
        newest = self._axes[-1][0]
        newest.set_axis_off()
        return newest

    def write(self, left: float, top: float, text: str, **style: Any) -> float:
        """Returns where the next line would start."""
        lines = wrap(text, _COLUMN, _SIZE, 8)
        axes = self.axes(left, top, _COLUMN, _LINE * len(lines))
        axes.text(0, 1, "\n".join(lines), va="top", size=_SIZE, **literal_style(text), **style)
        top += _LINE * len(lines) + _GAP
        note = missing_note(text)
        return self.write(left, top, note, color="#b04a00") if note else top

    def overlay(
        self, left: float, top: float, painter: Painter, panels: list[Panel] | None = None
    ) -> float:
        """A grid of panels with a legend beneath."""
        media, panels = painter.media, panels or painter.drawing.panels
        widths = _column_widths(panels)
        for start in range(0, len(panels), len(widths)):
            row, x = panels[start : start + len(widths)], left
            aspects = [aspect_of(media, panel.frames[0]) for panel in row]
            tallest = max(width / aspect for width, aspect in zip(widths, aspects, strict=False))
            shrink = min(1, _TALLEST / tallest)
            for panel, width, aspect in zip(row, widths, aspects, strict=False):
                axes = self.axes(x, top + _LINE, shrink * width, shrink * width / aspect)
                painter.paint(axes, panel)
                axes.set_title(
                    panel_caption(media, panel, len(panels)), loc="left", size=7.5, pad=3
                )
                x += shrink * width + _GAP
            top += shrink * tallest + _LINE + _GAP
        handles = painter.legend()
        rows = legend_rows(handles, _COLUMN)
        add_legend(self.axes(left, top, _COLUMN, rows * _LINE), handles, rows, "upper left")
        return top + rows * _LINE + 2 * _GAP


def _column_widths(panels: list[Panel]) -> list[float]:
    """Each picture's overview tile is drawn smaller, beside it."""
    shares = [1.0] * min(len(panels), max(4, math.ceil(math.sqrt(len(panels)))))
    if [panel.overview for panel in panels] == [False, True] * (pairs := len(panels) // 2):
        shares = [0.7, 0.3] * (1 if pairs <= 2 else 2)
    return [(_COLUMN - _GAP * (len(shares) - 1)) * share / sum(shares) for share in shares]


def overlay_pictures(
    media: Media, run: RunRecord, mask: Mask | None
) -> Iterator[tuple[str, Image.Image]]:
    """A file name and a picture for each frame that the model saw, and for its overview tile."""
    painters = {"overlay": _painter(media, mask, run)}
    if run.patch_merges and run.tokens.kept < run.tokens.total:
        painters["encoder-merges"] = _painter(media, mask, run, "encoder")
    for stem, painter in painters.items():
        for panel in painter.drawing.panels:
            sheet = _Sheet(1, dpi=160)
            top = sheet.write(_MARGIN, _MARGIN, _heading(run), weight="bold")
            sheet.overlay(_MARGIN, top, painter, [panel])
            number = media.pages[panel.frames[0]] if media.pages else panel.frames[0]
            where = "" if media.kind == "image" else f"-{media.frame_noun}-{number:04}"
            yield (
                f"{stem}{where}{'-overview' if panel.overview else ''}.png",
                rendered(sheet.figure),
            )


def run_figure(
    media: Media, mask: Mask | None, run: RunRecord, *, with_text: bool = True
) -> Figure:
    sheet = _Sheet(1, dpi=120)
    top = _draw_run(sheet, _MARGIN, _MARGIN, "", _painter(media, mask, run), run)
    if with_text:
        _write_answer(sheet, _MARGIN, top, run)
    return sheet.figure


def comparison_figure(
    media: Media,
    sides: Mapping[str, tuple[RunRecord, RunRecord]],
    mask: Mask | None,
    dpi: int,
    outlined: Outlined | None = None,
) -> Figure:
    """Each side's overlays, question and answer, over the unpruned answer."""
    columns = 2 if len(sides) == 4 else min(len(sides), _MOST_COLUMNS)
    sheet, row_top = _Sheet(columns, dpi), _MARGIN
    for index, (name, (run, unpruned)) in enumerate(sides.items()):
        if index and index % columns == 0:
            row_top = sheet.depth
        left = _MARGIN + index % columns * (_COLUMN + _MARGIN)
        seen = recorded_sample(media, run.input).media  # the sides' slabs may differ
        painter = replace(_painter(seen, mask, run), outlined=outlined or Outlined())
        top = _draw_run(sheet, left, row_top, f"{name}  ", painter, run)
        top = _write_answer(sheet, left, top, run)
        sheet.write(left, top, f"Unpruned: {wording.shown_answer(unpruned)}", color="#666")
    return sheet.figure


def evidence_figure(
    media: Media, mask: Mask | None, run: RunRecord, evidence: Sequence[float], caption: str
) -> Figure:
    drawing = evidence_view(Subject(media, pruning_of(run)), evidence)
    return _captioned(media, mask, run, drawing, caption)


def repair_figure(
    media: Media, mask: Mask | None, run: RunRecord, tokens: Sequence[int], caption: str
) -> Figure:
    drawing = repair_view(Subject(media, pruning_of(run)), tokens)
    return _captioned(media, mask, run, drawing, caption)


def _captioned(
    media: Media, mask: Mask | None, run: RunRecord, drawing: Drawing, caption: str
) -> Figure:
    sheet, painter = _Sheet(1, dpi=120), Painter(media, drawing, run.selection.kept, mask)
    top = _write_answer(sheet, _MARGIN, _draw_run(sheet, _MARGIN, _MARGIN, "", painter, run), run)
    sheet.write(_MARGIN, top, caption)
    return sheet.figure


def _painter(media: Media, mask: Mask | None, run: RunRecord, view: str | None = None) -> Painter:
    subject = Subject(media, pruning_of(run))
    return Painter(media, draw(subject, view or default_view(subject)), run.selection.kept, mask)


def _draw_run(
    sheet: _Sheet, left: float, top: float, name: str, painter: Painter, run: RunRecord
) -> float:
    top = sheet.write(left, top, name + _heading(run), weight="bold")
    top = sheet.overlay(left, top, painter)
    if painter.mask and run.mask:
        lesion = painter.outlined.chosen(painter.mask)
        for found in (found for found in run.mask.coverage if found.label == lesion):
            top = sheet.write(left, top, wording.verdict(found))
    return top


def _write_answer(sheet: _Sheet, left: float, top: float, run: RunRecord) -> float:
    for said in (run.messages or ())[:-1]:
        top = sheet.write(left, top, f"Earlier, {said.role}: {said.text}", color="#666")
    top = sheet.write(left, top, f"Question: {run.question}", color="#444")
    return sheet.write(left, top, f"Answer: {wording.shown_answer(run)}")


def save_replay(media: Media, run: RunRecord, path: Path) -> None:
    """A GIF of the picks in their order, or of the rounds of merging."""
    frames = []
    for caption, painter in _replay_steps(media, run):
        sheet = _Sheet(1, dpi=120)
        top = sheet.write(_MARGIN, _MARGIN, f"{wording.recipe_name(run)}: {caption}")
        sheet.overlay(_MARGIN, top, painter)
        frames.append(rendered(sheet.figure))
    if not frames:
        raise InputError(f"{run.recipe.method} has no order of picks or merges to replay.")
    pace = min(600, 6000 // len(frames))
    durations = [pace] * (len(frames) - 1) + [2000]
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def can_replay(run: RunRecord) -> bool:
    return bool(run.selection.order or run.selection.annotation(MergeStages))


def _replay_steps(media: Media, run: RunRecord) -> Iterator[tuple[str, Painter]]:
    subject, whole = Subject(media, pruning_of(run)), _painter(media, None, run)
    if order := run.selection.order:
        for count in _thinned(len(order)):
            yield f"pick {count} of {len(order)}", replace(whole, kept=order[:count])
    elif run.selection.annotation(MergeStages):
        for count in _thinned(len(subject.stages)):
            staged = subject.after_stage(count)
            kept = staged.selection.kept
            yield f"round {count}, {len(kept)} tokens", Painter(media, draw(staged, "merges"), kept)


def _thinned(count: int) -> list[int]:
    return sorted({round(step) for step in np.linspace(1, count, _REPLAY_STEPS).tolist()})


def _heading(run: RunRecord) -> str:
    return f"{wording.recipe_name(run)}: {run.tokens.kept} of {run.tokens.total} tokens"


def panel_caption(media: Media, panel: Panel, neighbours: int) -> str:
    if isinstance(media, Volume) and len(slab := media.slabs.get(panel.frames[0], range(0))) > 1:
        return f"slices {slab[0]}–{slab[-1]}, highest"
    if media.kind == "album" and panel.overview and neighbours > 1:
        return "overview"
    if media.kind != "image":
        return media.name_of(panel.frames[0]) + ", overview" * panel.overview
    return "overview tile" if panel.overview else "detail tiles" if neighbours > 1 else ""
