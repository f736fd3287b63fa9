"""What an Inspector returns: records that can draw themselves, alone or as a paper's figure."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from matplotlib.figure import Figure

from prunescope.core.errors import InputError, require_integer
from prunescope.core.local_paths import as_shared
from prunescope.media import Media, load
from prunescope.media.album import Album
from prunescope.media.loading import Source
from prunescope.media.masks import Mask, load_mask, with_events, with_points
from prunescope.media.masks.lesions import likeliest_lesion
from prunescope.media.sampling import recorded_sample
from prunescope.records import explanations
from prunescope.records.run import Divergence, InputRecord, RunRecord, pruning_of
from prunescope.records.sweep import Summary
from prunescope.viewers.figures.grid import GridCell, grid_figure, row_cells
from prunescope.viewers.figures.overlays import (
    comparison_figure,
    evidence_figure,
    repair_figure,
    run_figure,
)
from prunescope.viewers.reports import comparison, sweep
from prunescope.viewers.reports.paper_table import PaperTable
from prunescope.viewers.reports.tables import Cells, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_T = TypeVar("_T", covariant=True)
_Drawn = tuple[Media, Mask | None, "Run"]


class Run(RunRecord):
    """One answer, with all that led to it. docs/runs.md lists the fields."""

    __slots__ = ("_mask", "_media")  # apart from the fields, so that they are never saved
    _media: Callable[[], Media | None]
    _mask: Callable[[], Mask | None]

    @classmethod
    def _of(cls, record: RunRecord, media: Media, mask: Mask | None) -> Self:
        run = cls(**vars(record))
        # What can be read again is held weakly, or a list of runs would keep every scan in memory.
        run._media = weakref.ref(media) if media.paths else lambda: media
        run._mask = weakref.ref(mask) if mask and mask.paths else lambda: mask
        return run

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def figure(self, media: Media | Source | None = None) -> "Figure":
        """The overlays, question and answer, as a matplotlib figure.

        Give ``media`` if the input's file has moved, or a loaded record was made from memory.
        For a conversation with several pictures, that is a list of them.
        """
        return run_figure(*self._inputs(media), self)

    def _repr_html_(self) -> str:
        figure = None
        with suppress(InputError):  # the answer is worth showing without its picture
            figure = run_figure(*self._inputs(None), self, with_text=False)
        return comparison.run_html(self, figure)

    def _inputs(self, given: Media | Source | None) -> tuple[Media, Mask | None]:
        recorded, held = self.input, (getattr(self, name, type(None)) for name in Run.__slots__)
        mask, media = (reference() for reference in held)
        if not recorded.frames:
            raise InputError("This run has no picture.")
        media = media if media and given is None else _opened(recorded, given)
        if media.fingerprint != recorded.fingerprint:
            raise InputError(f"{media.name!r} is not the input that this run was made on.")
        if self.mask and not mask:
            with suppress(InputError):  # it is only an outline
                found = load_mask(self.mask.paths, media) if self.mask.paths else None
                found = with_points(found, self.mask.points, media)
                if found := with_events(found, self.mask.events, media):
                    mask = found if self.mask.fingerprint in (None, found.fingerprint) else None
        return recorded_sample(media, self.input).media, mask


def _opened(recorded: InputRecord, given: Any) -> Media:
    """The input as ``given``, or else from where it was recorded."""
    if recorded.parts and not (recorded.pages or isinstance(given, Album)):
        sources = [None] * len(recorded.parts) if given is None else given
        if not isinstance(sources, list | tuple) or len(sources) != len(recorded.parts):
            raise InputError(f"Give this run's {len(recorded.parts)} pictures and clips as a list.")
        return Album(list(map(_opened, recorded.parts, sources)))
    first = Path(*recorded.paths[:1])
    if given is None and not (first.is_absolute() and first.exists()):
        raise InputError(f"Cannot find {recorded.name!r}. Give it, as in figure(media).")
    source = recorded.paths if given is None else given
    media = load(source, series=recorded.series, pages=recorded.pages)
    return media.as_fingerprinted(recorded.fingerprint)


@dataclass(frozen=True)
class Comparison:
    """Several recipes on one input and question, beside the unpruned model."""

    runs: list[Run]
    unpruned: Run
    _divergences: list[Divergence]
    rivals: list[Run | None]
    """For each run that cuts before the encoder: one on a smaller input that encodes as much."""
    _rival_divergences: list[Divergence | None]

    @property
    def _rows(self) -> list[dict[str, object]]:
        rows = comparison.comparison_rows(self.runs, self.unpruned, self._divergences)
        if any(self.rivals):
            rivals = zip([*self.rivals, None], [*self._rival_divergences, None], strict=True)
            for row, (rival, divergence) in zip(rows, rivals, strict=True):
                row["rival_encoded"] = rival and rival.tokens.encoded
                row["rival_answer"] = rival and rival.answer
                row["rival_kl"] = divergence and divergence.mean_kl
        return rows

    def _cells(self) -> Cells:
        runs = list(zip(self.runs, self._divergences, strict=True))
        rivals = list(zip(self.rivals, self._rival_divergences, strict=True))
        return comparison.comparison_cells(runs, rivals, self.unpruned)

    def __str__(self) -> str:
        return f"{text_table(*self._cells())}\n\n{comparison.ABOUT_TIMES}"

    def to_frame(self) -> "DataFrame":
        """A row for each run, and a last one for the unpruned model."""
        return _frame(self._rows)

    def figure(self, media: Media | Source | None = None) -> "Figure":
        """The runs side by side, as a matplotlib figure. ``media`` is as for `Run.figure`."""
        sides = {str(number): (run, self.unpruned) for number, run in enumerate(self.runs, 1)}
        shown, mask = self.runs[0]._inputs(media)
        return comparison_figure(shown, sides, mask, dpi=110)

    def _repr_html_(self) -> str:
        figure = None
        with suppress(InputError):
            figure = self.figure()
        return comparison.comparison_html(self._cells(), self.runs[0].input.notes, figure)

    def __repr__(self) -> str:
        methods = shorten(", ".join(run.recipe.method for run in self.runs), 60, placeholder=" …")
        return f"<Comparison of {methods} on {self.unpruned.input.name!r:.50}>"


@dataclass(frozen=True)
class Evaluation:
    """The summary of a sweep."""

    _summary: Summary
    _table: PaperTable

    def table(self) -> "DataFrame":
        """Methods by budgets by benchmarks, with the columns of table.csv."""
        return _frame(self._table.rows())

    def to_latex(self) -> str:
        """The same table, as in table.tex."""
        return self._table.as_latex()

    def __str__(self) -> str:
        if self._summary.by_benchmark:
            return "\n".join([self._table.as_text(), *sweep.failure_lines(self._summary.failed)])
        return sweep.for_terminal(self._summary)

    def to_frame(self) -> "DataFrame":
        """A row for each recipe, with the columns of summary.csv."""
        return _frame(sweep.flat_rows(self._summary))

    def _repr_html_(self) -> str:
        return sweep.as_fragment(as_shared(self._summary))

    def __repr__(self) -> str:
        summary = self._summary
        return f"<Evaluation of {len(summary.rows)} recipes on {summary.questions} questions>"


@dataclass(frozen=True)
class Report(Generic[_T]):
    """What a command finds. It prints as the command's output."""

    record: _T
    """The content of the command's JSON."""
    _text: str
    files: tuple[str, ...] = ()
    """Those that it writes, if it is given a folder."""

    def __repr__(self) -> str:
        return self._text


def _frame(rows: list[dict[str, object]]) -> "DataFrame":
    from pandas import DataFrame, Series  # here, as no command needs it

    frame = DataFrame(rows)
    # As objects, or a count of 1 would become the share 1.0.
    frame["budget"] = Series([row["budget"] for row in rows], dtype=object)
    return frame


@dataclass(frozen=True)
class Explanation(explanations.ExplanationRecord):
    """Which tokens the unpruned answer rests on, and how much of that a run did not keep."""

    _drawn: _Drawn = field(kw_only=True, repr=False, compare=False)

    def figure(self, word: int | None = None) -> "Figure":
        """The evidence for the changed words, or for ``words[word]``, as a matplotlib figure."""
        if word is None:
            unpruned = "".join(found.text for found in self.words)
            caption = f"{self.summary} Unpruned: {unpruned}"
            return evidence_figure(*self._drawn, self.evidence, caption)
        if not -len(self.words) <= require_integer("word", word) < len(self.words):
            raise InputError(f"There is no word {word}: the answer has {len(self.words)}.")
        chosen = self.words[word]
        caption = explanations.word_summary(self, chosen)
        return evidence_figure(*self._drawn, chosen.evidence, caption)


@dataclass(frozen=True)
class Repair(explanations.RepairRecord):
    """A set of tokens whose return gives the unpruned answer, if one was found."""

    _drawn: _Drawn = field(kw_only=True, repr=False, compare=False)

    def figure(self) -> "Figure":
        """The kept tokens and the returned ones, as a matplotlib figure."""
        return repair_figure(*self._drawn, self.tokens, self.summary)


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


def _cells(row: Any, source: Any, frame: Any, text: bool) -> list[GridCell]:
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
