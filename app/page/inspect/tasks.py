"""The model work that a session can ask for. Importing this imports torch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from prunescope import assets
from prunescope.app.page.server.jobs import Job
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import TaskName
from prunescope.app.page.server.settings import SIDES, Query, SideName
from prunescope.app.page.server.state import Finding, SceneOverlay, SideAnswer, State
from prunescope.app.page.server.task import Task, Update
from prunescope.app.page.survey import task as survey
from prunescope.core.defaults import BENCH_TOKENS, PAGE_QUESTION
from prunescope.core.errors import InputError, TooLongError
from prunescope.core.progress import Monitor, Progress
from prunescope.engine import Engine, Execution, Request, check_request
from prunescope.explain.repair import repair
from prunescope.explain.why import explain
from prunescope.records.explanations import ExplanationRecord, RepairRecord
from prunescope.records.run import RunRecord
from prunescope.studies.bench import bench
from prunescope.studies.comparison import Side
from prunescope.studies.comparison import compare as compare_runs
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import comparison as report
from prunescope.viewers.reports.wording import shown_answer

_Search = Callable[[Engine, Request, Request, Monitor], ExplanationRecord | RepairRecord]
_REPEATS = 3

CURVE_PERCENTS = (100, 50, 20, 10, 5, 2, 75, 35, 15)  # coarse first, so that a shape shows early


def prepare(
    name: TaskName, side: SideName, host: ModelHost, job: Job, update: Update
) -> Callable[[], None]:
    """The work for the queue. What can be refused without the model is refused now."""
    task = Task(host, job, update)
    works: dict[TaskName, Callable[[Task], None]] = {
        "compare": compare,
        "curve": trace_curve,
        "why": partial(_find, name=side, field="why", search=explain),
        "repair": partial(_find, name=side, field="repair", search=repair),
        "survey": survey.survey,
        "benchmark": _benchmark,
    }
    if name == "survey":
        survey.begin(task)
    else:
        for one in SIDES:
            check_request(task.request(task.shown.query(one)))

    def work() -> None:
        task.fit_scene()
        works[name](task)

    return work


def _find(task: Task, name: SideName, field: str, search: _Search) -> None:
    """Why? or Repair, for one side. A recorded answer is first made again, on this machine."""
    compare(task)
    answer, monitor = task.shown.answers()[name], task.job.monitor(f"Side {name.upper()}")
    assert answer.run
    requests = task.request(answer.query), task.request(answer.query.unpruned())
    finding = Finding(task.shown.scene, answer.run, search(task.engine, *requests, monitor))
    task.add_to_answer(name, **{field: finding})
    task.update(State.remembering)


def _benchmark(task: Task) -> None:
    scene, request = task.shown.scene, task.request(task.shown.query("a"))
    if scene.input.is_chat:
        raise InputError("The benchmark takes one input and one question, with no earlier turn.")
    timed = replace(request, recipe=request.recipe.override(max_new_tokens=BENCH_TOKENS), mask=None)
    found = bench(task.engine, timed, _REPEATS, task.job.monitor("Benchmark"))
    html = HTML.table(*report.bench_cells(found)) + HTML.hints([report.about_bench(found)])
    task.update(lambda state: replace(state, benchmark=(scene, html)))


def compare(task: Task) -> None:
    """Whatever needs least encoding is answered first, in a batch with all that shares it."""
    task.engine.forget_plugins()
    _settle(task)
    shown = task.shown
    queries = {
        name: shown.query(name)
        for name in SIDES
        if not shown.side(name).has_finished(shown.query(name)) or shown.answers()[name].recorded
    }
    parts: dict[Execution, tuple[SideName, str, Query]] = {}

    def start(name: SideName, query: Query) -> tuple[SideName, Execution, Execution]:
        full = query.unpruned()
        own = task.job.monitor(
            f"Side {name.upper()}", partial(_stream, task, name, "answer", query)
        )
        shared = task.job.monitor("Unpruned", partial(_stream, task, name, "unpruned", full))
        run = task.engine.start(task.request(query), own)
        baseline = task.engine.start_baseline(task.request(full), [run], shared)
        parts[run], parts[baseline] = (name, "answer", query), (name, "unpruned", full)
        return name, run, baseline

    def draw(run: Execution) -> None:
        if parts[run][1] == "answer":  # its overlay is ready long before any answer
            _show_overlay(task, parts[run][0], run)

    def show(run: Execution, record: RunRecord) -> None:
        name, part, query = parts[run]
        task.show(name, **{part: SideAnswer(query, shown_answer(record), record)})

    pairs = [start(name, query) for name, query in queries.items()]
    for name, side in list(compare_runs(pairs, soonest=True, before=draw, after=show)):
        _measure(task, name, side)
    task.update(State.remembering)


def trace_curve(task: Task) -> None:
    compare(task)
    points = {name: dict(task.shown.side(name).curve) for name in SIDES}
    for done, percent in enumerate(CURVE_PERCENTS):
        task.job.monitor().report(
            Progress("Tracing the curve", done, len(CURVE_PERCENTS), "budgets")
        )
        for name in (name for name in SIDES if not task.shown.query(name).recipe.fast):
            query, monitor = task.shown.query(name), task.job.quiet_monitor()
            with suppress(TooLongError):  # a long clip fits only at the lower budgets
                run = task.engine.start(task.request(query.at(percent / 100)), monitor)
                full = task.engine.start_baseline(task.request(query.unpruned()), [run], monitor)
                points[name][percent] = run.divergence_from(full)
            task.show(name, curve=tuple(sorted(points[name].items())))
        task.update(State.remembering)


def _settle(task: Task) -> None:
    """Set what only the model knows: its own prompt, and the share that a count of tokens is."""
    shown, changes = task.shown, dict[str, object]()
    is_general = shown.settings.question in (assets.PLAIN_QUESTION, PAGE_QUESTION)
    if (own := task.engine.model.own_prompt) and is_general and not shown.scene.input.turns:
        changes["question"] = own
    if count := shown.settings.count:
        query = shown.query("a")
        total = len(task.engine.start(task.request(query.at(count))).layout)
        changes["percent"] = round(min(100, 100 * count / total), 4)
    if changes:
        shown = replace(shown, settings=shown.settings.changed(changes))
        task.update(
            lambda state: replace(state, settings=state.settings.changed(changes), shown=shown)
        )


def _stream(task: Task, name: SideName, part: str, query: Query, text: str) -> None:
    task.show(name, **{part: SideAnswer(query, text)})


def _show_overlay(task: Task, name: SideName, execution: Execution) -> None:
    state = task.update(lambda state: state)
    query, curve = state.shown.query(name), state.curve_of(state.shown, name)
    task.show(name, overlay=task.overlay(query, execution), curve=curve, before=None)


def _measure(task: Task, name: SideName, side: Side) -> None:
    own, unpruned = side.run, side.baseline
    task.add_to_answer(name, unpruned=side.unpruned, divergence=side.divergence)
    reduced = own.recipe.encoder.inside != unpruned.recipe.encoder and not own.recipe.block_choice
    if reduced and (drawn := task.shown.side(name).overlay):
        overlay = replace(drawn.overlay, drift=_drift(own, unpruned))
        task.show(name, overlay=replace(drawn, overlay=overlay))
    if (query := task.shown.query(name)).earlier:
        task.show(name, before=_turn_before(task, query, own))
    rival = side.rival(task.engine, task.job.monitor("A smaller input"))
    task.add_to_answer(name, rival=rival, done=True)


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
