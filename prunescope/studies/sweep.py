"""A sweep: every arm on every question, and its results as a row for each arm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prunescope.core.defaults import SMALLER_INPUT
from prunescope.core.errors import InputError
from prunescope.core.files import write_json
from prunescope.core.local_paths import paths_file
from prunescope.core.recipe import Recipe
from prunescope.questions import marking
from prunescope.questions.marking.metrics import benchmark_scores
from prunescope.records.journal import RESULTS_FILE, Journal
from prunescope.records.questions import Question
from prunescope.records.study import BASELINE, Arm, Failure, Latency, Plan, Result
from prunescope.records.sweep import (
    FAILURES_FILE,
    PLAN_FILE,
    Failures,
    Hard,
    Row,
    Share,
    Summary,
    read_failures,
)
from prunescope.studies.grid import at_budget_of
from prunescope.studies.splits import few
from prunescope.studies.statistics import DIFFERENCE, POSITIVE, SHARE, Estimate, Mean, Ratio
from prunescope.studies.study import AnswerStudy

_RIGHT = 0.5  # the least score of an answer that counts as right, where some score in between


@dataclass(frozen=True)
class Sweep:
    study: AnswerStudy
    failures: list[Failure]

    @property
    def plan(self) -> Plan:
        return self.study.plan

    @staticmethod
    def run(folder: Path, study: AnswerStudy, unusable: Sequence[Failure], timed: int) -> "Sweep":
        """Go on from whatever is in the study's locked ``folder``."""
        questions, arms = study.plan.questions, study.plan.arms
        for file in (folder / FAILURES_FILE, paths_file(folder / FAILURES_FILE)):
            file.unlink(missing_ok=True)
        study.obtain(questions, arms, "Answering")
        if not any(study.results(questions, BASELINE)):
            raise InputError(next(iter(study.failures.values())).message)
        failed = {id for id, _ in study.failures}
        usable = [
            question for question in questions if question.media and question.id not in failed
        ]
        if chosen := few(usable or questions, timed):
            # Nobody would deploy a reversed control.
            study.time(chosen, [arm for arm in arms if arm.control != "reversed"])
        failures = [*unusable, *study.failures.values()]
        failures.sort(key=lambda failure: (failure.benchmark or "", failure.line))
        if failures:
            write_json(folder / FAILURES_FILE, Failures(failed=failures))
        return Sweep(study, failures)

    @staticmethod
    def open(folder: Path) -> "Sweep":
        """Read a stored sweep, which needs no model and no plug-in."""
        plan = Plan.load(folder / PLAN_FILE, "sweep")
        code = plan.code
        if code is None:  # format 1 held one result for each question and recipe
            results = Journal(folder / RESULTS_FILE, Result, id).entries.values()
            code = {result.setting: result.code for result in results}
        study = AnswerStudy(folder, plan, None, code=lambda a: code.get(a.key, code.get(a.name)))
        return Sweep(study, read_failures(folder))

    def arm(self, key: str) -> Arm:
        if key not in (arms := {arm.key: arm for arm in self.plan.arms}):
            raise InputError("That recipe is no longer in this sweep.")
        return arms[key]

    def broken_by(self, arm: Arm) -> list[tuple[Question, Result, Result]]:
        """The questions that it made worse, or with no label, changed; and both results."""
        questions = self.plan.questions
        results = self.study.results(questions, arm), self.study.results(questions, BASELINE)
        broken = [
            (question, own, full)
            for question, own, full in zip(questions, *results, strict=True)
            if own and full and _is_worse(own, full)
        ]
        return sorted(broken, key=lambda found: -found[1].kl)

    def summary(self, against: str | None = None) -> Summary:
        """The table, with each row's lead over the series ``against`` at the same budget."""
        plan, whole = self.plan, _Columns(self.study, self.plan.questions)
        timed = {q: one for own in whole.latencies.values() for q, one in own.items()}

        def rows_by(name: str) -> dict[Any, list[Row]] | None:
            groups = defaultdict[str, list[Question]](list)
            for question in plan.questions:
                groups[getattr(question, name)].append(question)
            if len(groups) == 1:
                return None
            return {key: _Columns(self.study, own).rows(against) for key, own in groups.items()}

        return Summary(
            model=plan.model,
            hardware=next((one.hardware for one in timed.values()), None),
            questions=len(plan.questions),
            inputs=len({question.fingerprint for question in plan.questions}),
            timed=len(timed),
            against=against if against in [arm.series for arm in plan.arms] else None,
            rows=whole.rows(against),
            by_kind=rows_by("kind"),
            by_benchmark=rows_by("benchmark"),
            marking=marking.describe(plan.questions, plan.prompt_options, self.study.metric),
            failed=self.failures or None,
        )


def _is_worse(own: Result, unpruned: Result) -> bool:
    if own.score is None or unpruned.score is None:
        return not own.agrees
    return own.score < unpruned.score


class _Columns:
    """The measures of each arm on some of a sweep's questions."""

    def __init__(self, study: AnswerStudy, questions: Sequence[Question]) -> None:
        self._study, self._questions = study, questions
        _, inputs = np.unique([q.fingerprint for q in questions], return_inverse=True)
        self._inputs = inputs.tolist()
        self._capability = np.array([question.capability for question in questions])
        self._pictured = np.array([bool(question.media) for question in questions])
        self._quality = "score" if any(q.answers for q in questions) else "agreement"
        self._of = cache(partial(study.values, questions))
        self.latencies = _comparable({a: study.latencies(questions, a) for a in study.plan.arms})

    def rows(self, against: str | None) -> list[Row]:
        arms = self._study.plan.arms
        rivals = [arm for arm in arms if arm.series == against]
        return [
            self._row(arm, next((r for r in rivals if at_budget_of(r.recipe, arm.recipe)), None))
            for arm in arms
            if self._answered(arm).any()
        ]

    def _answered(self, arm: Arm) -> NDArray[np.bool_]:
        return ~np.isnan(self._of(arm, "kl"))

    def _points(self, ahead: Arm, behind: Arm | None) -> Estimate:
        if behind is None:
            return None, None
        gaps = self._of(ahead, self._quality) - self._of(behind, self._quality)
        # No recipe agrees with the unpruned model more than that does itself.
        bounds = SHARE if (ahead, self._quality) == (BASELINE, "agreement") else DIFFERENCE
        value, interval = Mean(gaps, self._inputs, bounds).estimate(100)
        return value, interval if ahead != behind else None

    def _row(self, arm: Arm, rival: Arm | None) -> Row:
        counted = self._answered(arm) & (self._pictured | ~self._pictured.any())

        def mean(measure: str) -> float | None:
            values = self._of(arm, measure)[counted]
            return None if np.isnan(values).all() else float(np.nanmean(values))

        def cost(measure: str) -> float | None:
            """None if any answer is from a format that lacked it."""
            return None if np.isnan(self._of(arm, measure)[counted]).any() else mean(measure)

        whole = self._share(arm, np.full(len(self._questions), True))
        loss, lead = self._points(BASELINE, arm), self._points(arm, rival)
        agreement = Mean(self._of(arm, "agreement"), self._inputs, SHARE).estimate()
        kl = Mean(self._of(arm, "kl"), self._inputs, POSITIVE).estimate()
        timings = [latency.timings_ms for latency in self.latencies[arm].values()]
        speedups = self._study.speedups([*self.latencies[arm]], arm, "first_token")
        first, finished = [timing.first_token for timing in timings], self._of(arm, "finished")
        marks = [None if np.isnan(mark) else mark for mark in self._of(arm, "score").tolist()]
        answered = list(compress(zip(self._questions, marks, strict=True), self._answered(arm)))
        kinds = {question.kind for question, _ in answered}
        return Row(
            setting=arm.name,
            label=arm.series,
            method=arm.method,
            control=arm.control,
            budget=arm.recipe.budget,
            budget_counts=arm.recipe.budget_counts if arm.recipe.budget else None,
            knobs=dict(arm.recipe.set),
            encoder=arm.recipe.encoder,
            questions=whole.questions,
            accuracy=whole.accuracy,
            relative=whole.relative,
            interval=whole.interval,
            loss=loss[0],
            loss_interval=loss[1],
            lead=lead[0],
            lead_interval=lead[1],
            agreement=agreement[0] or 0,
            agreement_interval=None if arm == BASELINE else agreement[1],
            kl=kl[0] or 0,
            kl_interval=kl[1],
            first_token_kl=mean("first_token_kl") or 0,
            total=mean("total") or 0,
            encoded=mean("encoded"),
            kept=mean("kept") or 0,
            layer_average=mean("layer_average") or 0,
            gflop=mean("gflop") or 0,
            encoder_gflop=cost("encoder_gflop"),
            language_gflop=cost("language_gflop"),
            kv_cache_mb=cost("kv_cache_mb"),
            redundancy=mean("redundancy"),
            evidence_recall=mean("evidence_recall"),
            evidence_chance=mean("evidence_chance"),
            evidence_sampled=mean("evidence_sampled"),
            first_token_ms=fmean(first) if first else None,
            first_token_range=(min(first), max(first)) if first else None,
            end_to_end_ms=fmean(timing.end_to_end for timing in timings) if timings else None,
            speedup=median(speedups) if speedups else None,
            by_capability={
                name: self._share(arm, self._capability == name)
                for name in np.unique(self._capability).tolist()
            },
            cut_off=None if np.isnan(finished).all() else int((finished == 0).sum()),
            hard=self._hard(arm),
            scores=None if self._study.metric else benchmark_scores(answered) or None,
            kinds=sorted(kinds) if kinds != {q.kind for q in self._questions} else None,
        )

    def _share(self, arm: Arm, counted: NDArray[np.bool_]) -> Share:
        own = np.where(counted, self._of(arm, "score"), np.nan)
        relative, interval = Ratio(own, self._of(BASELINE, "score"), self._inputs).estimate()
        answered = int((counted & self._answered(arm)).sum())
        accuracy = Mean(own, self._inputs, SHARE).value
        return Share(answered, accuracy, relative, None if arm == BASELINE else interval)

    def _hard(self, arm: Arm) -> Hard | None:
        """VTC-Bench's subset: right when unpruned, and wrong on a smaller input at this budget."""
        budget, counts = arm.recipe.budget, arm.recipe.budget_counts
        smaller = Arm(Recipe(method=SMALLER_INPUT, budget=budget, budget_counts=counts))
        if budget is None or arm == smaller:
            return None
        full, small, own = (self._of(one, "score") for one in (BASELINE, smaller, arm))
        if not (hard := (full >= _RIGHT) & (small < _RIGHT) & ~np.isnan(own)).any():
            return None
        accuracy, interval = Mean(np.where(hard, own, np.nan), self._inputs, SHARE).estimate()
        return Hard(int(hard.sum()), accuracy or 0, interval)


def _comparable(found: dict[Arm, dict[Question, Latency]]) -> dict[Arm, dict[Question, Latency]]:
    """Only the times on inputs that all arms had, of those that suit an input's kind."""
    shared: dict[str, set[Question]] = {}
    for own in found.values():
        for kind in {question.kind for question in own}:
            shared[kind] = shared.get(kind, set(own)) & set(own)
    return {
        arm: {question: one for question, one in own.items() if question in shared[question.kind]}
        for arm, own in found.items()
    }
