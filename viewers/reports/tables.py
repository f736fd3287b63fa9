"""What the reports share: a number with its interval, a table as text, and a page of views."""

import re
from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from prunescope.records.study import Interval
from prunescope.viewers.markup import REPORTS

Cells = tuple[list[str], list[list[str]]]
"""A header, and the rows under it."""


def with_interval(
    value: float | None, interval: Interval | None, form: str, scale: float = 1
) -> str:
    if value is None:
        return "–"
    if not interval:
        return f"{scale * value:{form}}"
    low, high = (scale * end for end in interval)
    return f"{scale * value:{form}} ({low:{form}} to {high:{form}})"


def points_lost(points: float, interval: Interval | None, form: str = ".1f") -> str:
    """Such as "loses 2.0 (1.0 to 3.0) points". A loss below zero is worded as a gain."""
    if points >= 0:
        return f"loses {with_interval(points, interval, form)} points"
    turned = interval and (0 - interval[1], 0 - interval[0])
    return f"gains {with_interval(-points, turned, form)} points"


def percent(share: float | None, interval: Interval | None = None) -> str:
    return with_interval(share, interval, ".0f", 100)


def filled_columns(rows: Sequence[Mapping[str, str]]) -> Cells:
    """A table without the columns that hold only dashes."""
    titles = rows[0] if rows else {}
    header = [title for title in titles if any(row[title] != "–" for row in rows)]
    return header, [[row[title] for title in header] for row in rows]


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose columns line up in a terminal too."""
    rows = [[re.sub(r"\s*[\n\r]\s*", " ", cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def standalone(title: str, lines: Sequence[str], views: Sequence[go.Figure | str]) -> str:
    """A report that needs no network. ``lines`` are text, and ``views`` are figures or HTML."""
    bare = {"include_plotlyjs": False, "full_html": False}
    parts = (v if isinstance(v, str) else v.to_html({"displaylogo": False}, **bare) for v in views)
    return REPORTS.document(title, lines, get_plotlyjs(), parts)
