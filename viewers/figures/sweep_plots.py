"""A sweep's quality against what it costs."""

from html import escape
from itertools import cycle, groupby

import plotly.graph_objects as go

from prunescope.core.defaults import UNPRUNED
from prunescope.records.study import Interval
from prunescope.records.sweep import Row, Summary
from prunescope.viewers.figures.plots import blank_figure

# Okabe-Ito. The lists differ in length, so no two series share both colour and shape.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a93a3")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star")
_AXES = {
    "budget": "Tokens, % (layer average)",
    "time": "Seconds to first token, uncached",
}


def quality_of(row: Row, summary: Summary) -> tuple[float | None, Interval | None]:
    if _shows_accuracy(summary):
        return row.relative, row.interval
    return row.agreement, row.agreement_interval


def _shows_accuracy(summary: Summary) -> bool:
    """Not without labels, nor while the unpruned model has got nothing right."""
    return any(row.relative is not None for row in summary.rows)


def quality_plot(summary: Summary, axis: str) -> go.Figure:
    """One line for each label through its budgets. A reversed control is hidden until asked for."""
    figure = blank_figure(440)
    points = [
        (row, x, 100 * quality, [100 * end for end in interval or (quality, quality)])
        for row in summary.rows
        if not row.kinds  # its inputs are not the others'
        for x in [
            100 * row.layer_average / row.total
            if axis == "budget"
            else row.first_token_ms and row.first_token_ms / 1000
        ]
        for quality, interval in [quality_of(row, summary)]
        if x is not None and quality is not None
    ]
    # By label, so that a recipe looks the same on either axis.
    labels = dict.fromkeys(row.label for row in summary.rows if row.label != UNPRUNED)
    styles = dict(zip(labels, zip(cycle(_COLOURS), cycle(_SYMBOLS)), strict=False))
    for label, group in groupby(points, lambda point: point[0].label):
        rows, xs, ys, ends = zip(*sorted(group, key=lambda point: point[1]), strict=True)
        is_blind = rows[0].control == "no visual tokens"
        if label == UNPRUNED or is_blind:
            name = "unpruned" if label == UNPRUNED else label
            figure.add_hline(
                ys[0],
                line={"color": "#8a93a3", "dash": "dot", "width": 1},
                annotation={"text": name},
                annotation_position="top left",
            )
            if axis == "budget" or is_blind:
                continue
        colour, symbol = styles.get(label, (_COLOURS[-1], "circle-open"))
        figure.add_scatter(
            x=xs,
            y=ys,
            name="unpruned" if label == UNPRUNED else escape(label),
            mode="lines+markers",
            visible="legendonly" if rows[0].control == "reversed" else True,
            line={"color": colour, "width": 1.5},
            marker={"symbol": symbol, "size": 9},
            error_y={
                "array": [high - y for y, (_, high) in zip(ys, ends, strict=True)],
                "arrayminus": [y - low for y, (low, _) in zip(ys, ends, strict=True)],
                "thickness": 0.8,
                "width": 2,
            },
            hovertext=[
                f"{escape(row.setting)}: {y:.1f}%, {row.kept:.0f} tokens"
                for row, y in zip(rows, ys, strict=True)
            ],
            hoverinfo="text",
        )
    accuracy = _shows_accuracy(summary)
    quality = "Accuracy, % of unpruned" if accuracy else "Agreement with unpruned, %"
    figure.update_layout(
        showlegend=True,
        legend={"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top", "font_size": 11},
    )
    figure.update_xaxes(title=_AXES[axis], rangemode="tozero")
    return figure.update_yaxes(title=quality, rangemode="tozero")
