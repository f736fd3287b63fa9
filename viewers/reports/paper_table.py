"""The table that pruning papers have: methods by budgets by benchmarks, with what each costs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any

from prunescope.core.defaults import UNPRUNED
from prunescope.core.recipe import budget_text
from prunescope.records.sweep import Row, Summary
from prunescope.records.tables import as_csv
from prunescope.viewers.reports.tables import Cells, filled_columns, text_table

_HEADLINES = "MME", "F1", "Circular accuracy"  # by which those benchmarks are quoted
_MATCHED = 0.05  # the share by which two layer averages may differ
_COSTS = {
    "language_gflop": ("LM GFLOP", 1),
    "encoder_gflop": ("Encoder GFLOP", 1),
    "kv_cache_mb": ("KV cache, MB", 1),
    "first_token_ms": ("First token, ms", 0),
    "end_to_end_ms": ("End to end, ms", 0),
}
_LATEX = {mark: f"\\{mark}" for mark in "#$%&_{}"} | {mark: f"{{{mark}}}" for mark in "[]*-`'"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
_LATEX |= {"†": r"\dag{}", "–": "--", "\n": " ", "\r": " "}


def unmatched(rows: Sequence[Row]) -> list[Row]:
    """The rows that miss their budget over the layers, where those at that budget differ."""
    found = []
    for group in _by_budget(rows):
        averages = [row.layer_average for row in group]
        if (budget := group[0].budget) and max(averages) > (1 + _MATCHED) * min(averages):
            for row in group:
                target = min(row.total, budget if isinstance(budget, int) else budget * row.total)
                found += [row] * (abs(row.layer_average - target) > _MATCHED / 2 * target)
    return found


def matching_note(rows: Sequence[Row]) -> list[str]:
    if not (odd := unmatched(rows)):
        return []
    which = ", ".join(f"{row.setting} has {row.layer_average:.0f}" for row in odd)
    can_match = any(r.budget_counts == "kept" and r.layer_average > r.kept for r in odd)
    hint = " --budget-counts layer-average evens out cuts inside the language model." * can_match
    return [f"Rows at one budget are not matched in tokens over the layers: {which}.{hint}"]


def _by_budget(rows: Sequence[Row]) -> list[list[Row]]:
    """The unpruned model first, then the budgets from the largest, then rows that take none."""
    groups = defaultdict[tuple[int, float], list[Row]](list)
    for row in rows:
        if row.budget is None:
            groups[0 if row is rows[0] else 3, 0].append(row)
        else:
            groups[1 + isinstance(row.budget, int), -row.budget].append(row)
    return [groups[key] for key in sorted(groups)]


@dataclass(frozen=True)
class PaperTable:
    summary: Summary
    name: str
    """Of the benchmark, if there is only one."""

    @cached_property
    def _scores(self) -> dict[str, dict[str, float]]:
        """For each benchmark's column, by recipe."""
        columns = {}
        for name, rows in (self.summary.by_benchmark or {self.name: self.summary.rows}).items():
            headline = next((h for h in _HEADLINES if rows and h in (rows[0].scores or ())), None)
            labelled = any(row.accuracy is not None for row in rows)
            measure = headline or ("score" if labelled else "agreement")
            columns[f"{name} ({measure})"] = {
                row.setting: (row.scores or {}).get(headline or "")
                or 100 * ((row.accuracy or 0) if labelled else row.agreement) * (not headline)
                for row in rows
                if not row.kinds  # its questions are not the others'
            }
        return columns

    def _relative(self, row: Row) -> float | None:
        """The mean over the benchmarks of its score as a share of the unpruned model's."""
        pairs = [(own.get(row.setting), own.get(UNPRUNED)) for own in self._scores.values()]
        shares = [own / full for own, full in pairs if own is not None and full]
        return 100 * fmean(shares) if len(shares) == len(pairs) else None

    def rows(self) -> list[dict[str, object]]:
        odd = unmatched(self.summary.rows)
        return [
            {
                "method": "unpruned" if row.setting == UNPRUNED else row.label,
                "budget": row.budget,
                "layer_average": row.layer_average,
                "matched": row not in odd,
                **{title: own.get(row.setting) for title, own in self._scores.items()},
                "relative_average": self._relative(row),
                **{name: getattr(row, name) for name in _COSTS},
            }
            for group in _by_budget(self.summary.rows)
            for row in group
        ]

    def as_spreadsheet(self) -> bytes:
        rows = [row | {"budget": _budget(row["budget"], "")} for row in self.rows()]
        return as_csv(list(rows[0]), [list(row.values()) for row in rows])

    def as_text(self) -> str:
        return "\n".join([text_table(*self._cells()), "", *self._notes(), ""])

    def as_latex(self) -> str:
        """A ``tabular`` for the package booktabs, with its notes as comments for a caption."""
        header, rows = self._cells()
        lines = [f"% {' '.join(note.split())}" for note in self._notes()]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule"]
        lines.append(" & ".join(map(_latex_heading, header)) + r" \\")
        ends = accumulate(map(len, _by_budget(self.summary.rows)), initial=0)
        for start, stop in pairwise(ends):
            lines.append(r"\midrule")
            lines += [" & ".join(map(_latex, row)) + r" \\" for row in rows[start:stop]]
        lines.append(r"\bottomrule")
        if unmatched(self.summary.rows):
            note = r"\footnotesize\dag{} Not matched with the other rows at its budget."
            lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{{note}}} \\")
        return "\n".join([*lines, r"\end{tabular}", ""])

    def _cells(self) -> Cells:
        def cells(row: dict[str, Any]) -> dict[str, str]:
            return {
                "Method": row["method"],
                "Budget": _budget(row["budget"], "–"),
                "Layer average": f"{'' if row['matched'] else '†'}{row['layer_average']:.0f}",
                **{title: _number(row[title], 1) for title in self._scores},
                "Relative average, %": _number(row["relative_average"], 1),
                **{title: _number(row[name], places) for name, (title, places) in _COSTS.items()},
            }

        return filled_columns(list(map(cells, self.rows())))

    def _notes(self) -> list[str]:
        summary, hardware = self.summary, self.summary.hardware
        about = (
            f"Model: {summary.model}. {summary.marking} The relative average is the mean, over the "
            "benchmarks, of a score as a share of the unpruned model's. Tokens and costs are means "
            f"over all {summary.questions} questions, and FLOPs are estimates."
        )
        if hardware:
            about += f" Times are from {summary.timed} uncached inputs, on {hardware.name}"
            about += f" in {hardware.dtype}."
        return [about, *(f"† {note}" for note in matching_note(summary.rows))]


def _budget(budget: Any, none: str) -> str:
    return none if budget is None else budget_text(budget)


def _number(value: float | None, places: int) -> str:
    """A small cost keeps two digits, and does not round to nothing."""
    if value is None:
        return "–"
    return f"{value:.2g}" if 1e-4 <= value < 1 else f"{value:,.{places}f}"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(mark, mark) for mark in text)


def _latex_heading(text: str) -> str:
    """On two lines, or the table would be wider than a page."""
    first, _, second = text.rpartition(" (" if " (" in text else ", " if ", " in text else " ")
    lines = [first, f"({second}" if " (" in text else second] if first else [text]
    return r"\shortstack{" + r"\\".join(rf"\strut{{}}{_latex(line)}" for line in lines) + "}"
