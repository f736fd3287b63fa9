"""Why? and Repair, for one side. A recorded answer is first made again, on this machine."""

from collections.abc import Callable

from prunescope.app.page.settings import SideName
from prunescope.app.page.state import Finding, State
from prunescope.app.page.tasks.comparison import compare
from prunescope.app.page.tasks.task import Task
from prunescope.core.progress import Monitor
from prunescope.engine import Engine, Request
from prunescope.explain import repair as repairing
from prunescope.explain.why import explain
from prunescope.records.explanations import Explanation, Repair

_Search = Callable[[Engine, Request, Request, Monitor], Explanation | Repair]


def why(task: Task, name: SideName) -> None:
    _find(task, name, "why", explain)


def repair(task: Task, name: SideName) -> None:
    _find(task, name, "repair", repairing.repair)


def _find(task: Task, name: SideName, field: str, search: _Search) -> None:
    compare(task)
    answer, monitor = task.shown.answers()[name], task.job.monitor(f"Side {name.upper()}")
    assert answer.run
    requests = task.request(answer.query), task.request(answer.query.unpruned())
    finding = Finding(task.shown.scene, answer.run, search(task.engine, *requests, monitor))
    task.add_to_answer(name, **{field: finding})
    task.update(State.remembering)
