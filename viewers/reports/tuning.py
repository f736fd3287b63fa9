"""A tuning as text, as a fragment for the page, and as a page that needs nothing else."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from prunescope.core.defaults import UNPRUNED
from prunescope.core.recipe import Recipe, ServingFlags
from prunescope.core.words import counted
from prunescope.records.study import Arm
from prunescope.records.tuning import Finalist, Loss, Trial, Tuning
from prunescope.viewers.figures.plots import blank_figure
from prunescope.viewers.markup import HTML, REPORTS
from prunescope.viewers.reports.tables import (
    Cells,
    points_lost,
    standalone,
    text_table,
    with_interval,
)

_NEXT_BEST = 5
_OUTCOMES = {
    "held": "held",
    "undecided": "too few to tell",
    "broke": "did not hold",
    "failed": "failed to run",
    None: "for comparison",
}
_TIMES = {
    "first_token": ("First token", "to the first token"),
    "end_to_end": ("End to end", "from end to end"),
}
_STATUSES = {
    "complete": "complete",
    "lossy": "stopped: loses too much",
    "slow": "stopped: too slow",
    "outdone": "stopped: a faster one is closer",
    "failed": "failed to run",
}


def points(amount: float) -> str:
    return counted(amount, "point")


def verdict(tuning: Tuning) -> list[str]:
    if tuning.verdict is None:
        return [f"Not finished: {len(tuning.trials)} of {tuning.planned} trials, none confirmed."]
    limit = f"{points(tuning.max_loss)} of the unpruned model's {tuning.measure}"
    if tuning.measure == "agreement":
        limit = f"{points(tuning.max_loss)} of full agreement with the unpruned model"
    lead = {
        "held": f"{_name(tuning.chosen)} stays within {limit}, and is the recipe.",
        "too few": f"These questions are too few to tell if a faster recipe stays within {limit}.",
        "broke": f"The search's choice did not stay within {limit}.",
        "no faster": f"A recipe stayed within {limit}, "
        "but was not clearly faster when it was timed again.",
        "none found": f"The search found no faster recipe within {limit}.",
    }[tuning.verdict]
    lines = [lead + " So the recipe is the unpruned model." * (tuning.verdict != "held")]
    for one in tuning.finalists:
        if one.outcome == "held" and one.recipe == tuning.chosen and one.loss:
            lines.append(
                f"On inputs that the search never saw, it {_change(one.loss)}, with a "
                f"speed-up of {_speed_up(one)} {_TIMES[tuning.minimised][1]}."
            )
        elif one.outcome and one.outcome != "held":
            lines.append(_miss(one, tuning))
    return lines


def _miss(one: Finalist, tuning: Tuning) -> str:
    subject = f"The {'next ' * (tuning.finalists.index(one) > 1)}candidate, {_name(one.recipe)},"
    if one.loss is None:
        return f"{subject} failed to run on some questions."
    text = f"{subject} {_change(one.loss)} on the confirmation part"
    if one.outcome == "broke":
        return f"{text}, so it did not hold."
    if tuning.needed_inputs is None:
        return f"{text}, which is too near the limit for any likely number of questions to tell."
    return (
        f"{text}. If its loss stays so, it would take about {tuning.needed_inputs:,} inputs to "
        f"confirm it, and there are {tuning.search.inputs + tuning.confirmation.inputs:,}."
    )


def about(tuning: Tuning) -> list[str]:
    search, held_out, hardware = tuning.search, tuning.confirmation, tuning.hardware
    lines = [
        f"{len(tuning.trials)} trials on {search.questions} questions about {search.inputs} "
        f"inputs, with {held_out.questions} about {held_out.inputs} others for confirmation. Loss "
        f"is in points of {tuning.measure}, with 95% intervals over inputs. A recipe holds if its "
        "whole interval is within the limit. The search's own figures flatter its best recipes.",
        f"Times are uncached, with {tuning.model} on {hardware.name} in {hardware.dtype}. "
        "A speed-up's range is over the rounds in which the finalists took turns.",
    ]
    if tuning.attempt > 1:
        lines.append(
            f"This is attempt {tuning.attempt} on the same confirmation part, so the intervals "
            f"there are widened to {tuning.confidence:.1%}."
        )
    if failed := [trial for trial in tuning.trials if trial.cause]:
        first = f"The first is {_name(failed[0].recipe)}. {failed[0].cause}"
        lines.append(f"Trials that failed to run: {len(failed)}. {first}")
    return [*tuning.notes, *lines]


def finalist_cells(tuning: Tuning) -> Cells:
    time = _TIMES[tuning.minimised][0]
    header = ["Recipe", "Accuracy, %", "Loss, points", f"{time}, s", "Speed-up", "Outcome"]
    return header, [
        [
            _name(one.recipe) + f" ({one.role})" * bool(one.role),
            with_interval(one.accuracy, None, ".1f", 100),
            _loss(one.loss),
            with_interval(getattr(one, f"{tuning.minimised}_ms"), None, ".2f", 1e-3),
            _speed_up(one),
            "chosen" if one.recipe == tuning.chosen else _OUTCOMES[one.outcome],
        ]
        for one in tuning.finalists
    ]


def trial_cells(trials: Sequence[Trial]) -> Cells:
    return ["Recipe", "Inputs", "Loss, points", "Speed-up", "Status"], [
        [
            _name(trial.recipe),
            str(trial.loss.inputs if trial.loss else "–"),
            _loss(trial.loss),
            with_interval(trial.speed_up, None, ".2f"),
            _STATUSES[trial.status],
        ]
        for trial in trials
    ]


def _tables(tuning: Tuning, *, every_trial: bool) -> dict[str, Cells]:
    next_best = tuning.next_best[:_NEXT_BEST] if tuning.verdict else []
    tables = {
        "On the confirmation part": finalist_cells(tuning),
        "The Pareto front, on the search part": trial_cells(tuning.front),
        "The next best, on the search part": trial_cells(next_best),
        "Every trial": trial_cells(tuning.trials if every_trial else []),
    }
    return {title: cells for title, cells in tables.items() if cells[1]}


def pareto_plot(tuning: Tuning) -> go.Figure:
    figure, front = blank_figure(440), tuning.front
    others = [trial for trial in tuning.trials if trial not in front]
    series: list[tuple[str, Sequence[Trial | Finalist], str, str]] = [
        ("Stopped early", [t for t in others if t.status != "complete"], "#8a93a3", "x-thin-open"),
        ("Other trials", [t for t in others if t.status == "complete"], "#56b4e9", "circle-open"),
        ("Pareto front of the search", front, "#0072b2", "circle"),
        ("On the confirmation part", tuning.finalists, "#d55e00", "diamond"),
    ]
    for name, members, colour, symbol in series:
        shown = [(one, one.loss) for one in members if one.loss and one.speed_up]
        figure.add_scatter(
            x=[one.speed_up for one, _ in shown],
            y=[loss.points for _, loss in shown],
            name=name,
            mode="lines+markers" if members is front else "markers",
            marker={"color": colour, "symbol": symbol, "size": 9},
            error_y={
                "array": [loss.interval[1] - loss.points for _, loss in shown],
                "arrayminus": [loss.points - loss.interval[0] for _, loss in shown],
                "thickness": 0.8,
                "visible": members is tuning.finalists,
            },
            hovertext=[escape(f"{_name(one.recipe)}: {_loss(loss)}") for one, loss in shown],
            hoverinfo="text",
        )
    line = {"color": "#8a93a3", "dash": "dot", "width": 1}
    figure.add_hline(
        tuning.max_loss, line=line, annotation_text="the limit", annotation_position="top left"
    )
    figure.update_xaxes(title=f"Speed-up {_TIMES[tuning.minimised][1]}, uncached")
    return figure.update_yaxes(title=f"Points of {tuning.measure} lost")


def as_text(tuning: Tuning, served: ServingFlags | None = None) -> str:
    """The tuning for a terminal, with the flags ``served`` if an engine ships the chosen method."""
    tables = _tables(tuning, every_trial=False)
    parts = [f"{title}:\n{text_table(*cells)}" for title, cells in tables.items()]
    parts += ["\n".join(about(tuning)), "\n".join(verdict(tuning))]
    if served:
        parts.append(f"In {served.engine}:\n{served.flags}\n{served.about}")
    return "\n\n".join(parts)


def as_fragment(tuning: Tuning, served: ServingFlags | None = None) -> str:
    return HTML.block(HTML.paragraphs(verdict(tuning)) + details(tuning, served))


def as_page(tuning: Tuning, served: ServingFlags | None = None) -> str:
    views = pareto_plot(tuning), details(tuning, served)
    return standalone("prunescope tuning", verdict(tuning), views)


def details(tuning: Tuning, served: ServingFlags | None) -> str:
    return REPORTS.tuning(served, _tables(tuning, every_trial=True), about(tuning))


def _name(recipe: Recipe | None) -> str:
    name = Arm(recipe).name if recipe else UNPRUNED
    if name == UNPRUNED:
        return "unpruned"
    return name.replace(UNPRUNED, "all tokens", 1) if recipe and recipe.method == UNPRUNED else name


def _loss(loss: Loss | None) -> str:
    return with_interval(loss.points, loss.interval, _form(loss)) if loss else "–"


def _change(loss: Loss) -> str:
    return points_lost(loss.points, loss.interval, _form(loss))


def _form(loss: Loss) -> str:
    """A narrow interval must not be rounded to no width."""
    return ".3f" if loss.interval[1] - loss.interval[0] < 0.2 else ".1f"


def _speed_up(one: Finalist) -> str:
    varies = len({f"{end:.2f}" for end in one.speed_up_range or ()}) > 1
    return with_interval(one.speed_up, one.speed_up_range if varies else None, ".2f")
