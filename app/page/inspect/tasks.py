"""The model work that a session can ask for. Importing this imports torch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from prunescope.app.page.inspect import comparison
from prunescope.app.page.server.jobs import Job
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import TaskName
from prunescope.app.page.server.settings import SIDES, SideName
from prunescope.app.page.server.state import Finding, State
from prunescope.app.page.server.task import Task, Update
from prunescope.app.page.survey import task as survey
from prunescope.core.defaults import BENCH_TOKENS
from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor
from prunescope.engine import Engine, Request, check_request
from prunescope.explain.repair import repair
from prunescope.explain.why import explain
from prunescope.records.explanations import Explanation, Repair
from prunescope.studies.bench import bench
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import bench as report

_Search = Callable[[Engine, Request, Request, Monitor], Explanation | Repair]
_REPEATS = 3


def prepare(
    name: TaskName, side: SideName, host: ModelHost, job: Job, update: Update
) -> Callable[[], None]:
    """The work for the queue. What can be refused without the model is refused now."""
    task = Task(host, job, update)
    works: dict[TaskName, Callable[[Task], None]] = {
        "compare": comparison.compare,
        "curve": comparison.trace_curve,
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
    comparison.compare(task)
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
    html = HTML.table(*report.cells(found)) + HTML.hints([report.about(found)])
    task.update(lambda state: replace(state, benchmark=(scene, html)))
