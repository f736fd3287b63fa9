"""Carries out a sweep's plan in its folder, going on from whatever is there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.core.files import write_json
from prunescope.core.local_paths import (
    paths_file,
)
from prunescope.records.journal import lock_folder
from prunescope.records.sweep import FAILURES_FILE, PLAN_FILE, Failure, Failures, Plan, recipe_id
from prunescope.studies.answers import Answers
from prunescope.studies.digests import code_digest
from prunescope.studies.grid import is_timed, suited_kinds
from prunescope.studies.measuring import BASELINE, Task, check_recipes
from prunescope.studies.sweep import Sweep
from prunescope.studies.workers import Workers

_FREE = "questions", "recipes", "code"


@contextmanager
def running(
    workers: Workers,
    plan: Plan,
    folder: Path,
    outputs: Sequence[str],
    unusable: Sequence[Failure],
    timed: int,
) -> Iterator[Sweep]:
    """Gives the finished sweep, with its folder still locked for the ``outputs``."""
    questions, recipes = plan.questions, plan.recipes
    firsts = {question.kind: question for question in reversed(questions) if question.media}
    work = [(q, [r for r in recipes if q.kind in suited_kinds(r)]) for q in firsts.values()]
    list(workers.run(check_recipes, [Task(plan.prompt_options, work)]))
    code = {recipe_id(recipe): code_digest(recipe) for recipe in recipes}
    plan = replace(plan, code=code)
    with lock_folder(folder / PLAN_FILE, plan, "sweep", outputs, free=_FREE):
        answers = Answers(folder, plan.prompt_options, lambda recipe: code.get(recipe_id(recipe)))
        for file in (folder / FAILURES_FILE, paths_file(folder / FAILURES_FILE)):
            file.unlink(missing_ok=True)
        answers.obtain(workers, questions, recipes)
        if not any(answers.results(questions, BASELINE)):
            raise InputError(next(iter(answers.failures.values())).message)
        answers.time(workers, questions, [*filter(is_timed, recipes)], timed)
        if failures := sorted([*unusable, *answers.failures.values()], key=lambda one: one.line):
            write_json(folder / FAILURES_FILE, Failures(failed=failures))
        yield Sweep(plan, answers, failures)
