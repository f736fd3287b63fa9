"""What the reports share: a number with its interval, a table as text, and a page of views."""

import re
from collections.abc import Mapping, Sequence
from html import escape

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from prunescope.records.study import Interval

Cells = tuple[list[str], list[list[str]]]
"""A header, and the rows under it."""

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 1200px; margin: 24px auto; padding: 0 16px; }
button { all: unset; } .ps-table { margin: 12px 0; overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: 3px 8px; border-bottom: 1px solid #8884; text-align: right; white-space: pre; }
th:first-child { text-align: left; } tbody th { font-weight: 400; }
"""


def with_interval(
    value: float | None, interval: Interval | None, form: str, scale: float = 1
) -> str:
    if value is None:
        return "–"
    ends = (
        " ({:{form}} to {:{form}})".format(*(scale * end for end in interval), form=form)
        if interval
        else ""
    )
    return f"{scale * value:{form}}{ends}"


def filled_columns(rows: Sequence[Mapping[str, str]]) -> Cells:
    """Without the columns that hold only dashes."""
    header = [title for title in rows[0] if any(row[title] != "–" for row in rows)]
    return header, [[row[title] for title in header] for row in rows]


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose columns line up in a terminal too."""
    rows = [[re.sub(r"\s*[\n\r]\s*", " ", cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def standalone(title: str, lines: Sequence[str], views: Sequence[go.Figure | str]) -> str:
    """``lines`` are text, and each of ``views`` is a figure or HTML."""
    parts = [
        f"<script>{get_plotlyjs()}</script><h1>{escape(title)}</h1>",
        *(f"<p>{escape(line)}</p>" for line in lines),
        *(
            view
            if isinstance(view, str)
            else view.to_html({"displaylogo": False}, include_plotlyjs=False, full_html=False)
            for view in views
        ),
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>{''.join(parts)}</html>"
    )
