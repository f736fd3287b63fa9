"""The answers and times that the tuner asks for. Each is computed once, and kept in its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe
from prunescope.records.journal import Journal
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.sweep import Failure, Latency, Result, recipe_id
from prunescope.studies.answers import Answers
from prunescope.studies.digests import code_digest, question_digest
from prunescope.studies.measuring import Task, time_uncached
from prunescope.studies.workers import Workers

_ROUNDS_FILE = "rounds.jsonl"


class Measurements:
    def __init__(self, workers: Workers, folder: Path, options: PromptOptions) -> None:
        self._workers, self._options = workers, options
        self._answers = Answers(folder, options)
        self._rounds = Journal(folder / _ROUNDS_FILE, Latency)
        self._untimed: list[Failure] = []

    def report(self, progress: Progress) -> None:
        self._workers.report(progress)

    def obtain(self, questions: Sequence[Question], recipes: Sequence[Recipe], title: str) -> None:
        self._answers.obtain(self._workers, questions, recipes, title)

    def result(self, question: Question, recipe: Recipe) -> Result | None:
        return self._answers.result(question, recipe)

    def failures(self, recipe: Recipe) -> list[Failure]:
        known = *self._answers.failures.values(), *self._untimed
        return [failure for failure in known if failure.setting == recipe_id(recipe)]

    def time(
        self, questions: Sequence[Question], recipes: Sequence[Recipe], name: str, turn: int = 0
    ) -> dict[Recipe, list[float]]:
        """Uncached milliseconds to the first token on each question, for those that did not fail.

        The recipes of one round take turns on each input, so a busy spell slows them all alike.
        """
        rows = {question.id: f"{name} {turn} {question_digest(question)}" for question in questions}
        ids = {recipe: recipe_id(recipe) for recipe in recipes}
        columns = {id: f"{id} {code_digest(recipe) or ''}".strip() for recipe, id in ids.items()}

        def stored(question: Question, recipe: Recipe) -> Latency | None:
            return self._rounds.entries.get((rows[question.id], columns[ids[recipe]]))

        def filed(found: Latency | Failure) -> Latency | None:
            if isinstance(found, Failure):
                self._untimed.append(found)
                return None
            return replace(found, question=rows[found.question], setting=columns[found.setting])

        work = []
        for at, question in enumerate(questions, turn * len(questions)):
            order = [*recipes[at % len(recipes) :], *recipes[: at % len(recipes)]]
            if left := [recipe for recipe in order if not stored(question, recipe)]:
                work.append((question, left))
        tasks = [Task(self._options, [some]) for some in work]
        timed = map(filed, self._workers.run(time_uncached, tasks, alone=True))
        count = sum(len(left) for _, left in work)
        self._rounds.extend(timed, "Timing with no cache", count, self.report)
        times = {
            recipe: [one.timings_ms.first_token for q in questions if (one := stored(q, recipe))]
            for recipe in recipes
        }
        return {recipe: own for recipe, own in times.items() if len(own) == len(questions)}
