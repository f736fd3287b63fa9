"""Plotly charts of what runs and sweeps cost. The keys of ``runs`` are the names to show."""

from collections.abc import Mapping
from html import escape
from itertools import cycle, groupby

import plotly.graph_objects as go

from prunescope.core.defaults import UNPRUNED
from prunescope.records.run import STAGES, RunRecord
from prunescope.records.study import Interval
from prunescope.records.sweep import Row, Summary
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.reports import wording

_GRID = "rgba(128, 128, 128, 0.25)"
_PATTERNS = {"": "", "reused": "/", "batched": ".", "drafted": "x"}
# Okabe-Ito. The lists differ in length, so no two series share both colour and shape.
SERIES_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a93a3")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star")
_AXES = {
    "budget": "Tokens, % (layer average)",
    "time": "Seconds to first token, uncached",
}


def stage_bars(runs: Mapping[str, RunRecord]) -> go.Figure:
    """One stacked bar for each run. A reused stage is hatched, at the time that it first took."""
    figure = blank_figure(230)
    for stage in STAGES:
        spent = [getattr(run.timings_ms, stage) for run in runs.values()]
        marks = [run.mark_of(stage) for run in runs.values()]
        colour = PALETTE["stages"][stage]
        # The legend gets a plain swatch of its own, or it would copy the first bar's hatching.
        figure.add_bar(x=[None], y=[None], name=stage, marker_color=colour, orientation="h")
        figure.add_bar(
            x=[milliseconds / 1000 for milliseconds in spent],
            y=list(runs),
            orientation="h",
            showlegend=False,
            marker={
                "color": colour,
                "pattern": {
                    "shape": [_PATTERNS[mark] for mark in marks],
                    "fillmode": "overlay",
                    "fgcolor": "white",
                    "fgopacity": 0.35,
                },
            },
            hovertext=[
                f"{stage}: {wording.duration(milliseconds)}{f' ({mark})' * bool(mark)}"
                for milliseconds, mark in zip(spent, marks, strict=True)
            ],
            hoverinfo="text",
        )
    figure.update_layout(barmode="stack", legend={"itemclick": False, "traceorder": "normal"})
    title = "Seconds. Hatched: reused, shown at the time it first took."
    marks = [run.mark_of("decode") for run in runs.values()]
    title += " Dotted: the time of a whole batch." * ("batched" in marks)
    figure.update_xaxes(title=title + " Crossed: sped up by a draft." * ("drafted" in marks))
    return figure.update_yaxes(
        type="category", autorange="reversed", showgrid=False, ticksuffix=" "
    )


def layer_lengths(runs: Mapping[str, RunRecord]) -> go.Figure:
    figure = blank_figure(280)
    styles = [(PALETTE["sides"]["a"], "solid"), (PALETTE["sides"]["b"], "dash"), ("#888", "dot")]
    for index, (name, run) in enumerate(runs.items()):
        colour, dash = styles[min(index, 2)]
        lengths = [visual + run.tokens.text for visual in run.tokens.per_layer]
        line = {"color": colour, "dash": dash, "shape": "hv", "width": 2.5}
        figure.add_scatter(y=lengths, name=name, mode="lines", line=line)
    figure.update_xaxes(title="Language-model layer")
    return figure.update_yaxes(title="Sequence length, with text", rangemode="tozero")


def blank_figure(height: int) -> go.Figure:
    """Clear, with mid-grey text, so that it reads on a light page and on a dark one."""
    axis = {"gridcolor": _GRID, "zerolinecolor": _GRID, "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "height": height,
            "margin": {"l": 8, "r": 8, "t": 30, "b": 8},
            "paper_bgcolor": "rgba(0, 0, 0, 0)",
            "plot_bgcolor": "rgba(0, 0, 0, 0)",
            "font": {"color": "#7c8491", "family": "system-ui, sans-serif", "size": 12},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "xaxis": axis,
            "yaxis": axis,
        }
    )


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
    styles = dict(zip(labels, zip(cycle(SERIES_COLOURS), cycle(_SYMBOLS)), strict=False))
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
        colour, symbol = styles.get(label, (SERIES_COLOURS[-1], "circle-open"))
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
