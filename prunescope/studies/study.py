"""The one study: arms over questions, in a folder that only grows.

A sweep, the tuner, a route search, a lesion study and SKIP's fitting only propose arms to it, and
read its results.
"""

import hashlib
import logging
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from functools import cache, partial
from itertools import chain, repeat, starmap
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from prunescope import assets
from prunescope.core.errors import InputError
from prunescope.core.files import make_folder
from prunescope.core.recipe import Recipe
from prunescope.methods.framework.plugin_digest import plugin_digest
from prunescope.methods.framework.recipe import resolve
from prunescope.methods.framework.registry import built_in_methods
from prunescope.questions import by_input, marking
from prunescope.questions.prompts import fitted_options, in_own_words
from prunescope.records.journal import RESULTS_FILE, TIMINGS_FILE, Journal, lock_folder
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware
from prunescope.records.study import BASELINE, Arm, Entry, Failure, Latency, Plan, Result
from prunescope.studies.answers import (
    Job,
    Work,
    answer,
    by_encoding,
    check_arms,
    time_uncached,
    work_on,
)
from prunescope.studies.statistics import Floats
from prunescope.studies.workers import Workers

_E = TypeVar("_E", bound=Entry)
_F = TypeVar("_F", bound=Entry)
_FREE = "questions", "arms", "code", "seed", "hardware"
_COMPARED = [field for field in fields(Question) if field.compare and field.name != "id"]


@contextmanager
def planning(
    workers: Workers,
    file: Path,
    noun: str,
    outputs: Sequence[str],
    questions: list[Question],
    options: PromptOptions,
    note: Callable[[str], None],
    *,
    arms: Sequence[Arm] = (),
    encoders: Sequence[Recipe] = (),
    seed: int | None = None,
) -> Iterator[Plan]:
    """Write a study's plan to ``file``, and lock its folder for the results and the ``outputs``.

    Any study resumes in a folder that was begun with the same model, weights, dtype and prompt
    options. ``encoders`` are checked as the user named them, since a route is for one model only.
    """
    make_folder(file.parent)
    spec, model = workers.spec, workers.describe(encoders)
    plan = Plan(
        model=spec.model,
        model_fingerprint=model.fingerprint,
        dtype=model.hardware.dtype,
        weights=spec.scorers.digest if spec.scorers else None,
        prompt_options=fitted_options(options, questions, model, note),
        hardware=model.hardware,
        seed=seed,
        arms=list(arms),
        questions=[in_own_words(question, model) for question in questions],
        code={arm.key: code_digest(arm.recipe) for arm in arms},
    )
    if arms:
        firsts = {question.kind: question for question in reversed(questions) if question.media}
        work = [
            (q, [a for a in arms if q.kind in resolve(a.recipe).suits]) for q in firsts.values()
        ]
        list(workers.run(partial(check_arms, plan.prompt_options), [work]))
    free = list(_FREE)
    with suppress(InputError):  # up to format 2, a plan had the dtype as it was given, if it was
        free += ["dtype"] * (Plan.load(file, noun).dtype == spec.dtype)
    with lock_folder(file, plan, noun, outputs, free=free):
        yield plan


class Study(Generic[_E]):
    """Results and uncached timings, filed by what was asked and by the code that answered.

    None is computed twice, and none is deleted: those of other questions or other code are just
    not read. What fails is noted in ``failures``, and tried again by the next run.
    """

    def __init__(
        self,
        results: Path,
        kind: type[_E],
        job: Job[_E],
        options: PromptOptions,
        workers: Workers | None,
        *,
        code: Callable[[Arm], str | None] = lambda arm: code_digest(arm.recipe),
        strict: bool = False,
        shares_blocks: bool = False,
    ) -> None:
        """``job`` makes the entries of the file ``results``. Without workers it can only be read.

        With ``strict``, a failure is raised. With ``shares_blocks``, routes that begin alike
        share the work of those blocks.
        """
        self.options, self._workers, self._job = options, workers, job
        self._strict, self._shares_blocks = strict, shares_blocks
        self._code, self._asked = cache(code), cache(question_digest)
        self._results = Journal(results, kind, _key_of)
        self._latencies = Journal(results.with_name(TIMINGS_FILE), Latency, _key_of)
        timed = reversed(self._latencies.entries.values())
        self._hardware = next((latency.hardware for latency in timed), None)
        self.failures: dict[tuple[str, Arm], Failure] = {}

    @property
    def workers(self) -> Workers:
        assert self._workers
        return self._workers

    def obtain(self, questions: Sequence[Question], arms: Sequence[Arm], title: str) -> None:
        """Run whichever of these have no result yet."""
        groups = self._missing(self._results, questions, arms)
        job = partial(work_on, self._job, self.options, self._shares_blocks)
        found = self.workers.run(job, list(map(by_encoding, groups)))
        self._file(self._results, groups, found, title)

    def results(self, questions: Iterable[Question], arm: Arm) -> list[_E | None]:
        return [self._found(self._results, question, arm) for question in questions]

    def time(
        self, questions: Sequence[Question], arms: Sequence[Arm], round: str | None = None
    ) -> None:
        """Time them with nothing cached. They take turns, so a busy spell slows them all alike."""
        self._hardware = self.workers.describe().hardware
        groups = self._missing(self._latencies, questions, arms, self._hardware, round)
        for turn, (_, left) in enumerate(chain(*groups), zlib.crc32(str(round).encode())):
            left[:] = left[turn % len(left) :] + left[: turn % len(left)]
        job = partial(work_on, time_uncached, self.options, False)
        found = self.workers.run(job, groups, alone=True)
        self._file(self._latencies, groups, found, "Timing with no cache", round=round)

    def latencies(
        self, questions: Iterable[Question], arm: Arm, round: str | None = None
    ) -> dict[Question, Latency]:
        """An arm's latencies, from the machine that timed last."""
        found = {q: self._found(self._latencies, q, arm, self._hardware, round) for q in questions}
        return {question: latency for question, latency in found.items() if latency}

    def speedups(
        self, questions: Sequence[Question], arm: Arm, stage: str, round: str | None = None
    ) -> list[float]:
        """The unpruned time over the arm's, on each timed input. A speed-up is their median."""
        full, own = (self.latencies(questions, one, round) for one in (BASELINE, arm))
        times = (
            [max(1e-3, getattr(one[question].timings_ms, stage)) for one in (full, own)]
            for question in own
            if question in full
        )
        return [theirs / ours for theirs, ours in times]

    def failures_of(self, arm: Arm) -> list[Failure]:
        return [failure for (_, own), failure in self.failures.items() if own == arm]

    def _found(
        self,
        journal: Journal[_F],
        question: Question,
        arm: Arm,
        hardware: Hardware | None = None,
        round: str | None = None,
    ) -> _F | None:
        asked, rest = self._asked(question), (self._code(arm), hardware, round)
        # Earlier formats named an arm by its name, and the first one a question by its id.
        names = (asked, arm.key), (asked, arm.name), (question.id, arm.name)
        return next(filter(None, (journal.entries.get((*name, *rest)) for name in names)), None)

    def _missing(
        self, journal: Journal[_F], questions: Sequence[Question], arms: Sequence[Arm], *timed: Any
    ) -> list[Work]:
        suits = {arm: resolve(arm.recipe).suits for arm in arms}

        def left(question: Question) -> list[Arm]:
            return [
                arm
                for arm, kinds in suits.items()
                if question.kind in kinds and (question.id, arm) not in self.failures
                if not self._found(journal, question, arm, *timed)
            ]

        groups = ([(q, todo) for q in group if (todo := left(q))] for group in by_input(questions))
        return list(filter(None, groups))

    def _file(
        self,
        journal: Journal[_F],
        groups: list[Work],
        found: Iterator[tuple[str, Arm, _F | str]],
        title: str,
        **more: Any,
    ) -> None:
        questions = {question.id: question for question, _ in chain(*groups)}
        wanted = [arm for _, arms in chain(*groups) for arm in arms]
        earlier = {(entry.setting, entry.code) for entry in journal.entries.values()}
        codes = {arm.name: self._code(arm) for arm in wanted}
        if redone := {name for name, code in earlier if codes.get(name, code) != code}:
            warning = "Running %s again, as its code, values or files have changed."
            logging.getLogger(__name__).warning(warning, ", ".join(sorted(redone)))

        def filed(id: str, arm: Arm, entry: _F | str) -> _F | None:
            question = questions[id]
            if not isinstance(entry, str):
                digests = {"key": arm.key, "asked": self._asked(question), "code": self._code(arm)}
                return replace(entry, question=id, setting=arm.name, **digests, **more)
            failure = Failure(question.line, entry, id, arm.name, question.benchmark or None)
            if self._strict:
                raise InputError(failure.message if question.line else entry)
            self.failures[id, arm] = failure
            return None

        journal.extend(starmap(filed, found), title, len(wanted), self.workers.report)


def _key_of(entry: Entry) -> Hashable:
    timed = (entry.hardware, entry.round) if isinstance(entry, Latency) else (None, None)
    return entry.asked or entry.question, entry.key or entry.setting, entry.code, *timed


class AnswerStudy(Study[Result]):
    """A study of the model's answers, which can be marked."""

    def __init__(
        self,
        folder: Path,
        plan: Plan,
        workers: Workers | None,
        metric: marking.MetricFunction | None = None,
        **options: Any,
    ) -> None:
        """A ``metric`` function marks the stored answers anew. ``options`` are a `Study`'s."""
        results = folder / RESULTS_FILE
        super().__init__(results, Result, answer, plan.prompt_options, workers, **options)
        self.plan, self.metric = plan, metric
        self._mark = cache(marking.by_function)

    def values(self, questions: Sequence[Question], arm: Arm, measure: str) -> Floats:
        """Each question's ``agreement`` or a field of its result, or NaN if it has none."""

        def value(question: Question, own: Result | None, full: Result | None) -> float | None:
            if own and self.metric and measure == "score" and question.answers:
                return self._mark(self.metric, own.answer, question.answers, question)
            if not (own and measure == "agreement"):
                return getattr(own, measure, None)
            if not full or self.plan.format_version < 3:  # which had no degrees of agreement
                return own.agrees
            if self.metric and not question.answers:
                return self._mark(self.metric, own.answer, (full.answer,), question)
            degree = marking.likeness(own.answer, full.answer, question)
            return own.agrees if degree is None else degree

        baselines = self.results(questions, BASELINE) if measure == "agreement" else repeat(None)
        return np.array([*map(value, questions, self.results(questions, arm), baselines)], float)


def question_digest(question: Question) -> str:
    """Fields at their defaults are left out, so that a release which adds one redoes nothing."""
    values = ((field, getattr(question, field.name)) for field in _COMPARED)
    return _digest(repr([(field.name, v) for field, v in values if v != field.default]).encode())


def code_digest(recipe: Recipe) -> str | None:
    """A digest of what a recipe's methods compute. None if they are built in, and unrevised."""
    parts: list[bytes] = []
    methods = resolve(recipe).methods
    for method in methods:
        if type(method) not in built_in_methods().values():
            parts.append(plugin_digest(method))
        elif method.revision > 1:
            parts.append(f"{method.name} {method.revision}".encode())
    if any("trained_saliency" in method.reads for method in methods):
        parts += [(folder / assets.QVS_FILE).read_bytes() for folder in assets.weight_folders()]
    return _digest(b"".join(parts)) if parts else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
