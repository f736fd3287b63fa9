"""Both sides' overlays and answers, and the budget curve."""

from dataclasses import replace
from functools import partial

import torch

from prunescope.app.page.settings import SIDES, Query, SideName
from prunescope.app.page.state import Answer, SceneOverlay, State
from prunescope.app.page.tasks.task import Task
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress
from prunescope.engine import Execution, answer_together, soonest_first
from prunescope.records.run import RunRecord
from prunescope.viewers.reports.wording import shown_answer

CURVE_PERCENTS = (100, 50, 20, 10, 5, 2, 75, 35, 15)  # coarse first, so that a shape shows early


def compare(task: Task) -> None:
    """Whatever needs least encoding is answered first, in a batch with all that shares it."""
    task.engine.forget_plugins()
    _settle_count(task)
    shown = task.shown
    queries = {
        name: shown.query(name)
        for name in SIDES
        if not shown.side(name).has_finished(shown.query(name)) or shown.answers()[name].recorded
    }
    runs = {(name, "answer"): _start(task, name, "answer", q) for name, q in queries.items()}
    for name, query in queries.items():
        runs[name, "unpruned"] = _start(task, name, "unpruned", query.unpruned())
    records: dict[tuple[SideName, str], RunRecord] = {}
    for group in soonest_first(runs):
        for name in (name for name, part in group if part == "answer"):
            _show_overlay(task, name, runs[name, "answer"])  # it is ready long before any answer
        answer_together(list(group.values()))
        for (name, part), execution in group.items():
            records[name, part] = run = execution.record()
            query = queries[name] if part == "answer" else queries[name].unpruned()
            task.show(name, **{part: Answer(query, shown_answer(run), run)})
    for name in queries:
        task.add_to_answer(name, unpruned=records[name, "unpruned"])
    for name in queries:
        _measure(task, name, runs[name, "answer"], runs[name, "unpruned"])
    task.update(State.remembering)


def trace_curve(task: Task) -> None:
    compare(task)
    points = {name: dict(task.shown.side(name).curve) for name in SIDES}
    for done, percent in enumerate(CURVE_PERCENTS):
        task.job.monitor().report(
            Progress("Tracing the curve", done, len(CURVE_PERCENTS), "budgets")
        )
        for name in (name for name in SIDES if not task.shown.query(name).recipe.fast):
            query = task.shown.query(name)
            pruned, unpruned = (
                task.engine.start(task.request(one), task.job.quiet_monitor())
                for one in (query.at(percent / 100), query.unpruned())
            )
            points[name][percent] = pruned.divergence_from(unpruned)
            task.show(name, curve=tuple(sorted(points[name].items())))
        task.update(State.remembering)


def _settle_count(task: Task) -> None:
    """A budget that was given in tokens becomes the share that keeps as many."""
    if count := (shown := task.shown).settings.count:
        query = shown.query("a")
        whole = replace(query, recipe=query.recipe.unpruned())  # on the side's own tiles or frames
        total = len(task.engine.start(task.request(whole)).layout)
        share = {"percent": round(min(100, 100 * count / total), 4)}
        shown = replace(shown, settings=shown.settings.changed(share))
        task.update(
            lambda state: replace(state, settings=state.settings.changed(share), shown=shown)
        )


def _start(task: Task, name: SideName, part: str, query: Query) -> Execution:
    label = f"Side {name.upper()}" if part == "answer" else "Unpruned"
    monitor = task.job.monitor(label, partial(_stream, task, name, part, query))
    return task.engine.start(task.request(query), monitor)


def _stream(task: Task, name: SideName, part: str, query: Query, text: str) -> None:
    task.show(name, **{part: Answer(query, text)})


def _show_overlay(task: Task, name: SideName, execution: Execution) -> None:
    state = task.update(lambda state: state)
    query, curve = state.shown.query(name), state.curve_of(state.shown, name)
    task.show(name, overlay=task.overlay(query, execution), curve=curve, before=None)


def _measure(task: Task, name: SideName, own: Execution, unpruned: Execution) -> None:
    task.add_to_answer(name, divergence=own.divergence_from(unpruned))
    reduced = own.recipe.encoder.inside != unpruned.recipe.encoder and not own.recipe.block_choice
    if reduced and (drawn := task.shown.side(name).overlay):
        overlay = replace(drawn.overlay, drift=_drift(own, unpruned))
        task.show(name, overlay=replace(drawn, overlay=overlay))
    if (query := task.shown.query(name)).earlier:
        task.show(name, before=_turn_before(task, query, own))
    if request := own.rival():
        rival = task.engine.start(request, task.job.monitor("A smaller input"))
        task.add_to_answer(name, rival=(rival.record(), rival.divergence_from(unpruned)))
    task.add_to_answer(name, done=True)


def _turn_before(task: Task, query: Query, own: Execution) -> SceneOverlay | None:
    """Selected again with this turn's recipe, so that no change of settings passes for a move."""
    before, monitor = query.before(), task.job.monitor("The turn before")
    try:
        execution = task.engine.start(task.request(before), monitor)
        tiles = execution.layout.tiles
        # LLaVA-OneVision tiles a picture only while it is alone, so its tokens can be others.
        return task.overlay(before, execution) if own.layout.tiles[: len(tiles)] == tiles else None
    except InputError:  # such as for tokens painted on a picture that came later
        return None


def _drift(own: Execution, stock: Execution) -> list[float] | None:
    """For each token, the cosine distance from what the stock encoder makes of it."""
    changed, plain = own.signal("input_tokens"), stock.signal("input_tokens")
    if changed.shape != plain.shape:  # the method shrank the input
        return None
    return [round(1 - value, 4) for value in torch.cosine_similarity(changed, plain).tolist()]
