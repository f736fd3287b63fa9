"""`figure`: comparisons and runs as a paper's figure."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from matplotlib.figure import Figure

from prunescope.core.errors import InputError
from prunescope.inspector.results import Comparison, Run
from prunescope.media import Media
from prunescope.media.loading import Source
from prunescope.media.masks import Mask
from prunescope.media.masks.lesions import likeliest_lesion
from prunescope.records.run import pruning_of
from prunescope.viewers.figures.grid import Cell, grid_figure, row_cells


def figure(
    rows: Comparison | Run | Sequence[Comparison | Run | Sequence[Run]],
    media: Sequence[Media | Source | None] | Media | Source | None = None,
    *,
    frame: int | Sequence[int | None] | None = None,
    text: bool = True,
    axes: Any = None,
) -> Figure:
    """A grid of inputs by methods. Each row is a comparison, a run or a list of runs.

    ``media`` is as for `Run.figure`, and ``frame`` is the frame or slice to show. Each is one
    value for all rows, or a list with one for each. ``text=False`` leaves out the questions and
    answers. ``axes`` are matplotlib axes to draw into.
    """
    listed = rows if isinstance(rows, list | tuple) else [rows]
    if not listed:
        raise InputError("A figure needs at least one comparison or run.")
    sources, frames = _for_each("media", media, len(listed)), _for_each("frame", frame, len(listed))
    cells = [_cells(*row, text) for row in zip(listed, sources, frames, strict=True)]
    return grid_figure(cells, axes)


def _for_each(name: str, given: Any, rows: int) -> Sequence[Any]:
    values = given if isinstance(given, list | tuple) else [given] * rows
    if len(values) != rows:
        raise InputError(f"Give {name} one value for each row: {rows}, not {len(values)}.")
    return values


def _cells(row: Any, source: Any, frame: Any, text: bool) -> list[Cell]:
    unpruned = row.unpruned if isinstance(row, Comparison) else None
    runs = row.runs if unpruned else row if isinstance(row, list | tuple) and row else [row]
    for run in runs:
        if not isinstance(run, Run):
            found = type(run).__name__
            raise InputError(f"A row is a comparison, a run or a list of runs, not this {found}.")
    if len({(run.input.fingerprint, run.question) for run in runs}) > 1:
        raise InputError("The runs in one row must share their input and question.")
    media, mask = runs[0]._inputs(source)
    return row_cells(media, mask, runs, unpruned, _shown_frame(media, mask, runs, frame), text)


def _shown_frame(media: Media, mask: Mask | None, runs: Sequence[Run], given: Any) -> int:
    """As ``given``, or else the one with most of the lesion, or the middle one."""
    seen = sorted(set.intersection(*(set(run.input.frames) for run in runs)))
    if not seen:
        raise InputError(f"The runs on {media.name!r} saw no {media.frame_noun} in common.")
    if given is None or media.kind == "image":
        middle = seen[len(seen) // 2]
        if not mask:
            return middle
        areas, layout = mask.areas[:, likeliest_lesion(mask)], pruning_of(runs[0]).layout
        return max([middle, *seen], key=lambda frame: areas[layout.slab_of(frame)].sum())
    if not isinstance(given, Integral) or given not in seen:
        raise InputError(
            f"The model did not see {media.frame_noun} {given!r:.30} of {media.name!r}. "
            f"Choose from: {', '.join(map(str, seen))}."
        )
    return int(given)
