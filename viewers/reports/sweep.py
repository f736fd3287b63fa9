"""A sweep's summary as tables, as a spreadsheet, and as a page that needs nothing else."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import islice

import plotly.graph_objects as go

from prunescope.core.defaults import UNPRUNED
from prunescope.core.words import counted
from prunescope.records.study import FEWEST_INPUTS, Failure
from prunescope.records.sweep import COSTS, FAILURES_FILE, Row, Summary, cheapest
from prunescope.records.tables import as_csv
from prunescope.viewers.figures.plots import quality_plot
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports.paper_table import matching_note
from prunescope.viewers.reports.tables import (
    Cells,
    filled_columns,
    percent,
    points_lost,
    standalone,
    text_table,
    with_interval,
)

_MOST_LISTED = 10
_KINDS = {"image": "pictures", "video": "clips", "volume": "scans", "album": "sets of pictures"}
_NESTED = "knobs", "by_capability", "hard", "scores", "kinds"
_COLUMNS = {
    "Questions": "How many it answered, if not all.",
    "Encoded": "Visual tokens that the encoder made.",
    "Tokens": "Visual tokens left in the last layer.",
    "Layer mean": "Visual tokens on average over the layers, which is what the work depends on.",
    "Accuracy": "The mean mark of its answers.",
    "Of unpruned": "Its accuracy as a share of the unpruned model's.",
    "Hard subset": "Accuracy on what the unpruned model gets right and a smaller input gets wrong.",
    "Points over": "Its lead over that control at the same budget.",
    "Agrees": "How far its answers say what the unpruned ones say.",
    "KL": "How far its predictions are from the unpruned ones. 0 means no change.",
    "Cut off": "Answers that reached the length limit.",
    "Evidence": "The share of a question's marked region that lies under kept tokens.",
    "Chance": "The same share of the whole input.",
    "Mask sampled": "The share of a mask that lies on sampled frames.",
    "Redundancy": "How alike the kept tokens are, from 0 to 1.",
    "First token": "The time until the answer begins, with nothing cached.",
    "End to end": "The time until it ends.",
}


def main_cells(summary: Summary, rows: Sequence[Row] | None = None) -> Cells:
    """The main table, by default of the recipes that were run on every kind of input."""
    rows = [row for row in summary.rows if not row.kinds] if rows is None else rows
    unlabelled = "" if summary.labelled else "agreement_interval"
    saves_encoding = any(row.encoded not in (None, row.total) for row in rows)
    scores = dict.fromkeys(name for row in rows for name in row.scores or ())

    def cells(row: Row) -> dict[str, str]:
        def number(name: str, form: str, scale: float = 1, interval: str = "") -> str:
            return with_interval(getattr(row, name), getattr(row, interval, None), form, scale)

        hard = row.hard and percent(row.hard.accuracy, row.hard.interval)
        return {
            "Recipe": "unpruned" if row.setting == UNPRUNED else row.setting,
            "Questions": "–" if row.questions == summary.questions else str(row.questions),
            "Encoded": number("encoded", ".0f") if saves_encoding else "–",
            "Tokens": number("kept", ".0f"),
            "Layer mean": number("layer_average", ".0f"),
            "Accuracy, %": number("accuracy", ".1f", 100),
            **{name: with_interval((row.scores or {}).get(name), None, ".1f") for name in scores},
            "Of unpruned, %": number("relative", ".0f", 100, "interval"),
            "Hard subset, %": f"{hard} of {row.hard.questions}" if row.hard else "–",
            f"Points over {summary.against}": number("lead", "+.1f", 1, "lead_interval"),
            "Agrees, %": number("agreement", ".0f", 100, unlabelled),
            "KL": number("kl", ".2f", 1, unlabelled and "kl_interval"),
            "Cut off": str(row.cut_off or "–"),
            "Evidence, %": number("evidence_recall", ".0f", 100),
            "Chance, %": number("evidence_chance", ".0f", 100),
            "Mask sampled, %": number("evidence_sampled", ".0f", 100),
            "Redundancy": number("redundancy", ".2f"),
            "First token, s": number("first_token_ms", ".2f", 1e-3),
            "End to end, s": number("end_to_end_ms", ".2f", 1e-3),
        }

    return filled_columns([cells(row) for row in rows])


def result_cells(summary: Summary) -> list[Cells]:
    """The main table, and with several benchmarks or kinds of input, one for each."""
    tables = [main_cells(summary)]
    kinds = {f"the {_KINDS[kind]}": rows for kind, rows in (summary.by_kind or {}).items()}
    for name, rows in (*(summary.by_benchmark or {}).items(), *kinds.items()):
        header, cells = main_cells(summary, rows)
        tables += [([f"On {name} alone", *header[1:]], cells)] * bool(rows)
    return tables


def capability_cells(summary: Summary) -> Cells | None:
    shares = summary.rows[0].by_capability if summary.labelled else {}
    if len(shares) < 2:
        return None
    header = ["Of unpruned, %", *(f"{name} ({share.questions})" for name, share in shares.items())]
    rows = []
    for row in summary.rows[1:]:
        own = row.by_capability.values()
        rows.append([row.setting, *(percent(one.relative, one.interval) for one in own)])
    return header, rows


def about(summary: Summary) -> str:
    parts = [f"{summary.questions} questions on {summary.inputs} inputs, with {summary.model}."]
    parts += [summary.marking] if summary.marking else []
    if summary.inputs < FEWEST_INPUTS:
        parts.append(f"Intervals need at least {FEWEST_INPUTS} inputs.")
    else:
        parts.append(
            "Intervals are 95%, paired, and resample the inputs. "
            "That of KL assumes that no input is far worse than those seen."
        )
    if any(row.hard for row in summary.rows):
        parts.append(
            "The hard subset is what the unpruned model gets right, and downscale at the same "
            "budget gets wrong."
        )
    if hardware := summary.hardware:
        parts.append(
            f"Times are means over {summary.timed} uncached inputs, on {hardware.name} in "
            f"{hardware.dtype}."
        )
    return " ".join([*parts, *matching_note(summary.rows)])


def failure_lines(failures: Sequence[Failure] | None) -> list[str]:
    """One for each cause, with the lines and recipes that it held for."""
    by_cause: dict[tuple[str, str | None], list[Failure]] = {}
    for failure in failures or ():
        by_cause.setdefault((failure.cause.rstrip("."), failure.benchmark), []).append(failure)
    lines = []
    for (cause, benchmark), found in islice(by_cause.items(), _MOST_LISTED):
        numbers = sorted({failure.line for failure in found})
        settings = [*dict.fromkeys(failure.setting for failure in found if failure.setting)]
        which = f"line{'s' * (len(numbers) > 1)} {_few(numbers)}"
        which += f" of {benchmark}" * bool(benchmark)
        under = f" under {_few(settings)}" if settings and UNPRUNED not in settings else ""
        lines.append(f"Left out {which}{under}: {cause}.")
    more = f"There are {len(by_cause) - _MOST_LISTED} more causes, which {FAILURES_FILE} lists."
    return lines + [more] * (len(by_cause) > _MOST_LISTED)


def _few(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:5])) + f" and {len(items) - 5} more" * (len(items) > 5)


def for_terminal(summary: Summary) -> str:
    lines = [*failure_lines(summary.failed), about(summary), advice(summary)]
    return "\n\n".join([*(text_table(*cells) for cells in result_cells(summary)), "\n".join(lines)])


def advice(summary: Summary, loss: float = 1, cost: str | None = None) -> str:
    if summary.inputs < FEWEST_INPUTS:
        count = counted(summary.inputs, "input")
        return (
            f"With {count} there are too few to name a recipe: it takes at least {FEWEST_INPUTS}."
        )
    if summary.rows and summary.rows[0].accuracy == 0:
        return "The unpruned model gets no question right, so no loss can show. Check the labels."
    cost = cost or ("first_token_ms" if summary.timed else "gflop")
    row = cheapest(summary, loss, cost)
    limit = f"within {counted(loss, 'point')} of the unpruned model"
    if row is None:
        return "This sweep is not finished, so no recipe can be named yet."
    if row.setting == UNPRUNED:
        return f"No recipe {limit} is cheaper than it, by {COSTS[cost]}."
    full = getattr(summary.rows[0], cost)
    saving = f", at {getattr(row, cost) / full:.0%} of its cost" if full else ""
    sure = row.loss_interval is not None and row.loss_interval[1] <= loss
    return (
        f"The cheapest recipe {limit}, by {COSTS[cost]}, is {row.setting}{saving}. "
        f"It {points_lost(row.loss or 0, row.loss_interval)}"
        + ("." if sure else ", so these questions are too few to be sure.")
    )


def flat_rows(summary: Summary) -> list[dict[str, object]]:
    flat = []
    for row in summary.rows:
        cells: dict[str, object] = {}
        for name in (field.name for field in fields(row) if field.name not in _NESTED):
            if name.endswith(("interval", "range")):
                cells[f"{name}_low"], cells[f"{name}_high"] = getattr(row, name) or (None, None)
            else:
                cells[name] = getattr(row, name)
        cells["kinds"] = " ".join(row.kinds or ["all"])
        cells["hard_questions"] = row.hard and row.hard.questions
        cells["hard_accuracy"] = row.hard and row.hard.accuracy
        cells |= {
            name: (row.scores or {}).get(name) for r in summary.rows for name in r.scores or ()
        }
        flat.append(
            cells | {f"accuracy: {name}": s.accuracy for name, s in row.by_capability.items()}
        )
    return flat


def as_spreadsheet(summary: Summary) -> bytes:
    flat = flat_rows(summary)
    return as_csv(list(flat[0]), [list(cells.values()) for cells in flat])


def summary_tables(summary: Summary) -> list[str]:
    """The tables as HTML. The first is followed by the meaning of its columns."""
    main, *others = filter(None, (*result_cells(summary), capability_cells(summary)))
    meanings = [
        (title, text)
        for title in main[0]
        for start, text in _COLUMNS.items()
        if title.startswith(start)
    ]
    return [HTML.table(*main) + HTML.terms(meanings), *(HTML.table(*cells) for cells in others)]


def summary_plots(summary: Summary) -> dict[str, go.Figure]:
    axes = ["budget", "time"] if summary.timed else ["budget"]
    return {axis: quality_plot(summary, axis) for axis in axes}


def as_fragment(summary: Summary) -> str:
    return HTML.block("".join(summary_tables(summary)) + HTML.paragraphs(_lines(summary)))


def _lines(summary: Summary) -> list[str]:
    return [advice(summary), about(summary), *failure_lines(summary.failed)]


def as_page(summary: Summary) -> str:
    views = [*summary_plots(summary).values(), *summary_tables(summary)]
    return standalone("prunescope sweep", _lines(summary), views)
