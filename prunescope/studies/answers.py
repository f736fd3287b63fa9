"""The answers in a folder, and running the model for those that are missing or out of date."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.methods.framework.allocation import spread
from prunescope.questions import by_input
from prunescope.records.journal import RESULTS_FILE, TIMINGS_FILE, Journal
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware
from prunescope.records.sweep import Failure, Latency, Result, recipe_id
from prunescope.studies.digests import code_digest, question_digest
from prunescope.studies.grid import suited_kinds
from prunescope.studies.measuring import Task, measure, time_uncached
from prunescope.studies.workers import Workers

_E = TypeVar("_E", Result, Latency)


class Answers:
    """Results and uncached timings, filed by what was asked and by the code that answered.

    None is computed twice, and none is deleted: those of other questions or other code are just
    not read. What fails is noted in ``failures`` and tried again by the next run.
    """

    def __init__(
        self,
        folder: Path,
        options: PromptOptions,
        code: Callable[[Recipe], str | None] = code_digest,
        *,
        strict: bool = False,
    ) -> None:
        """``code`` gives the digest of a recipe's methods. With ``strict``, a failure is raised."""
        self._options, self._strict = options, strict
        self._code = cache(code)
        self._results = Journal(folder / RESULTS_FILE, Result, _key_of)
        self._latencies = Journal(folder / TIMINGS_FILE, Latency, _key_of)
        self._digests: dict[str, str] = {}
        self._hardware = next(
            (t.hardware for t in reversed(self._latencies.entries.values())), None
        )
        self.failures: dict[tuple[str | None, str | None], Failure] = {}

    def result(self, question: Question, recipe: Recipe) -> Result | None:
        return self.results([question], recipe)[0]

    def results(self, questions: Iterable[Question], recipe: Recipe) -> list[Result | None]:
        return self._found(self._results, questions, recipe)

    def latencies(
        self, questions: Sequence[Question], recipes: Iterable[Recipe]
    ) -> dict[Recipe, dict[Question, Latency]]:
        """The times that can be compared: from one machine, and on inputs that all recipes had."""
        found = {
            recipe: {q: one for q, one in zip(questions, own, strict=True) if one}
            for recipe in recipes
            for own in [self._found(self._latencies, questions, recipe, self._hardware)]
        }
        shared: dict[str, set[Question]] = {}
        for own in found.values():
            for kind in {question.kind for question in own}:
                shared[kind] = shared.get(kind, set(own)) & set(own)
        return {
            recipe: {q: one for q, one in own.items() if q in shared[q.kind]}
            for recipe, own in found.items()
        }

    def obtain(
        self,
        workers: Workers,
        questions: Sequence[Question],
        recipes: Sequence[Recipe],
        title: str = "Answering",
        job: Callable[[Engine, Task], Iterator[Result | Failure]] = measure,
    ) -> None:
        self._complete(self._results, workers, job, questions, recipes, title)

    def time(
        self,
        workers: Workers,
        questions: Sequence[Question],
        recipes: Sequence[Recipe],
        inputs: int,
    ) -> None:
        """On one question of each of a few evenly spaced inputs, of each kind."""
        failed, few = {question for question, _ in self.failures}, list[Question]()
        usable = [
            question for question in questions if question.media and question.id not in failed
        ]
        for kind in dict.fromkeys(question.kind for question in usable or questions):
            groups = by_input(q for q in usable or questions if q.kind == kind)
            few += [groups[at][0] for at in spread(min(inputs, len(groups)), len(groups))]
        if few:
            self._hardware = here = workers.describe().hardware
            title = "Timing with no cache"
            self._complete(self._latencies, workers, time_uncached, few, recipes, title, here)

    def _asked(self, question: Question) -> str:
        if question.id not in self._digests:
            self._digests[question.id] = question_digest(question)
        return self._digests[question.id]

    def _found(
        self,
        journal: Journal[_E],
        questions: Iterable[Question],
        recipe: Recipe,
        hardware: Hardware | None = None,
    ) -> list[_E | None]:
        setting, code = recipe_id(recipe), self._code(recipe)
        get = journal.entries.get
        return [
            get((self._asked(q), setting, code, hardware)) or get((q.id, setting, code, hardware))
            for q in questions
        ]

    def _complete(
        self,
        journal: Journal[_E],
        workers: Workers,
        job: Callable[[Engine, Task], Iterator[_E | Failure]],
        questions: Sequence[Question],
        recipes: Sequence[Recipe],
        title: str,
        timed_on: Hardware | None = None,
    ) -> None:
        asked = {question.id: self._asked(question) for question in questions}
        ids = {recipe: recipe_id(recipe) for recipe in recipes}
        code = {setting: self._code(recipe) for recipe, setting in ids.items()}
        kinds = {recipe: suited_kinds(recipe) for recipe in recipes}

        def wanted(question: Question) -> Iterator[Recipe]:
            for recipe, setting in ids.items():
                if question.kind in kinds[recipe] and (question.id, setting) not in self.failures:
                    yield recipe

        def key(question: Question, recipe: Recipe) -> Hashable:
            return asked[question.id], (setting := ids[recipe]), code[setting], timed_on

        def stamped(found: _E | Failure) -> _E | None:
            if not isinstance(found, Failure):
                return replace(found, asked=asked[found.question], code=code[found.setting])
            if self._strict:
                raise InputError(found.message)
            self.failures[found.question, found.setting] = found
            return None

        work, count = journal.missing(by_input(questions), wanted, key)
        changed = {
            e.setting for e in journal.entries.values() if e.code != code.get(e.setting, e.code)
        }
        if redone := changed & {ids[one] for some in work for _, left in some for one in left}:
            logging.getLogger(__name__).warning(
                "Running %s again, as its code, values or files have changed.",
                ", ".join(sorted(redone)),
            )
        tasks = [Task(self._options, some) for some in work]
        found = workers.run(job, tasks, alone=timed_on is not None)
        journal.extend(map(stamped, found), title, count, workers.report)


def _key_of(entry: Result | Latency) -> Hashable:
    """The first release named a question by its id alone."""
    hardware = entry.hardware if isinstance(entry, Latency) else None
    return entry.asked or entry.question, entry.setting, entry.code, hardware
