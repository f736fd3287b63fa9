"""A sweep's folder: running what is still to do, and reading what is done."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from prunescope.engine.checks import check_kind
from prunescope.engine.runner import Runner
from prunescope.evaluation.journal import Journal
from prunescope.evaluation.measuring import Task, measure, time_uncached
from prunescope.evaluation.questions import by_input
from prunescope.evaluation.workers import Workers
from prunescope.formats import read_versioned
from prunescope.layout import MediaKind
from prunescope.methods.registry import make_method
from prunescope.methods.sharing import spread
from prunescope.sweep_record import (
    FORMAT_VERSION,
    UNPRUNED,
    Asking,
    Latency,
    Plan,
    Question,
    Result,
    Setting,
)

PLAN_FILE = "sweep.json"


class Answers:
    """The answers and uncached timings in a folder. Nothing that it holds is ever run again."""

    def __init__(self, folder: Path, asking: Asking) -> None:
        self._asking = asking
        self._results = Journal(folder / "results.jsonl", Result)
        self._latencies = Journal(folder / "timings.jsonl", Latency)
        self.results, self.latencies = self._results.entries, self._latencies.entries

    def obtain(
        self,
        workers: Workers,
        questions: Sequence[Question],
        settings: Sequence[Setting],
        title: str = "Answering",
        job: Callable[[Runner, Task], Iterator[Result]] = measure,
    ) -> None:
        tasks, count = self._tasks(questions, settings, self.results)
        self._results.extend(workers.run(job, tasks), title, count, workers.report)

    def time(
        self,
        workers: Workers,
        questions: Sequence[Question],
        settings: Sequence[Setting],
        inputs: int,
    ) -> None:
        """On the first question of each of a few evenly spaced inputs."""
        groups = by_input(questions)
        few = [groups[at][0] for at in spread(min(inputs, len(groups)), len(groups))]
        tasks, count = self._tasks(few, settings, self.latencies)
        timed = workers.run(time_uncached, tasks, alone=True)
        self._latencies.extend(timed, "Timing with no cache", count, workers.report)

    def _tasks(
        self,
        questions: Sequence[Question],
        settings: Sequence[Setting],
        done: Container[tuple[str, str]],
    ) -> tuple[list[Task], int]:
        suited = [(setting, make_method(setting.method).suits) for setting in settings]

        def left(question: Question) -> list[Setting]:
            return [
                s
                for s, kinds in suited
                if question.kind in kinds and (question.id, s.key) not in done
            ]

        work = [[(q, todo) for q in group if (todo := left(q))] for group in by_input(questions)]
        tasks = [Task(self._asking, some) for some in work if some]
        return tasks, sum(len(todo) for task in tasks for _, todo in task.work)


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    answers: Answers

    @staticmethod
    def open(folder: Path) -> "Sweep":
        plan = read_versioned(folder / PLAN_FILE, Plan, "sweep", FORMAT_VERSION)
        return Sweep(plan, Answers(folder, plan.asking))

    def broken_by(self, setting: str) -> list[tuple[Question, Result, Result]]:
        """The questions that it made worse, or with no label, changed; and both results."""
        results, broken = self.answers.results, []
        for question in self.plan.questions:
            own, full = results.get((question.id, setting)), results.get((question.id, UNPRUNED))
            if (
                own
                and full
                and (
                    own.score < full.score
                    if own.score is not None and full.score is not None
                    else not own.agrees
                )
            ):
                broken.append((question, own, full))
        return sorted(broken, key=lambda found: -found[1].kl)


def check_suited(settings: Sequence[Setting], kinds: set[MediaKind]) -> None:
    """A method is left out for the inputs that it does not suit, but must suit some."""
    for setting in settings:
        if not kinds.intersection((method := make_method(setting.method)).suits):
            check_kind(method, min(kinds))
