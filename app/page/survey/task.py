"""Every method that suits the input, at one budget and with its default knobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from prunescope.app.page.server.jobs import explained
from prunescope.app.page.server.settings import BY_HAND, Query
from prunescope.app.page.server.state import SideAnswer, State, Survey, SurveyRow
from prunescope.app.page.server.task import Task
from prunescope.core.defaults import UNPRUNED
from prunescope.core.layout import layout_kind
from prunescope.core.progress import CancelledError, Progress
from prunescope.engine import Execution, batch_size, check_question
from prunescope.methods.framework.base import Method
from prunescope.records.run import RunRecord
from prunescope.studies.comparison import compare
from prunescope.viewers.reports.wording import shown_answer


def begin(task: Task) -> None:
    """Show a row for each method. Those of an unfinished survey of the same are kept."""
    shown = task.shown
    given, methods = shown.scene.input, task.host.runtime().methods.values()
    kind = layout_kind(given.media.kind)
    suited = [found for found in methods if kind in found.suits and found.name != BY_HAND]
    # Those that have to encode again go last, so that they hold up no others.
    suited.sort(key=lambda method: (method.name != UNPRUNED, _encodes(method)))
    rows = (SurveyRow(m.name, m.title, str(m.summary), m.control) for m in suited)
    new = Survey(
        shown.scene, shown.settings.for_all_methods(given.media, given.earlier), tuple(rows)
    )

    def keep_or_replace(state: State) -> State:
        same = state.survey and (state.survey.scene, state.survey.query) == (new.scene, new.query)
        return state if same else replace(state, survey=new)

    task.update(keep_or_replace)
    check_question(new.query.question)


def survey(task: Task) -> None:
    begun = task.update(lambda state: state).survey
    assert begun
    at_budget = task.engine.start(task.request(_query(begun, "random")), task.job.quiet_monitor())
    first = task.engine.start_baseline(
        task.request(begun.query.unpruned()), [at_budget], task.job.monitor()
    )
    request, unpruned = first.request, first.record()  # alone, to be timed so
    waiting = [row.method for row in begun.rows if not (row.answer or row.refusal)]
    methods, size = task.host.runtime().methods, batch_size([first]) - 1
    while waiting:
        alike = (
            name for name in waiting if _encodes(methods[name]) == _encodes(methods[waiting[0]])
        )
        done, batch = len(begun.rows) - len(waiting), list(alike)[:size]
        task.job.monitor().report(Progress("Running every method", done, len(begun.rows), "done"))
        baseline = task.engine.start(request, task.job.quiet_monitor())
        _run(task, {name: _query(begun, name) for name in batch}, baseline, unpruned)
        del waiting[: len(batch)]


def _run(task: Task, queries: dict[str, Query], baseline: Execution, unpruned: RunRecord) -> None:
    started = {}
    for name, query in queries.items():
        with _refusal_shown(task, name):
            execution = task.engine.start(task.request(query), task.job.quiet_monitor())
            _fill(task, name, overlay=task.overlay(query, execution, scrubs=False))
            started[name] = execution
    for name, side in compare((name, run, baseline) for name, run in started.items()):
        run = unpruned if name == UNPRUNED else side.record
        answer = SideAnswer(queries[name], shown_answer(run), run, unpruned, side.divergence)
        _fill(task, name, answer=answer)


def _query(begun: Survey, method: str) -> Query:
    return replace(begun.query, recipe=begun.query.recipe.override(method=method))


def _encodes(method: type[Method]) -> bool:
    return method.before_encoder or "smaller_input" in method().reads


@contextmanager
def _refusal_shown(task: Task, method: str) -> Iterator[None]:
    """One method's failure does not stop the others."""
    try:
        yield
    except CancelledError:
        raise
    except Exception as error:
        _fill(task, method, refusal=explained(error))


def _fill(task: Task, method: str, **changes: Any) -> None:
    def filled(state: State) -> State:
        assert state.survey
        rows = (replace(r, **changes) if r.method == method else r for r in state.survey.rows)
        return replace(state, survey=replace(state.survey, rows=tuple(rows)))

    task.update(filled)
