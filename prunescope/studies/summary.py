"""A sweep's results as one row for each recipe, with paired intervals."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from prunescope.core.defaults import SMALLER_INPUT
from prunescope.core.recipe import Recipe
from prunescope.questions import marking
from prunescope.records.questions import Question
from prunescope.records.sweep import (
    Hard,
    Row,
    Share,
    Summary,
    method_id,
    recipe_id,
    series_id,
)
from prunescope.studies.grid import at_budget_of
from prunescope.studies.measuring import BASELINE
from prunescope.studies.statistics import (
    DIFFERENCE,
    POSITIVE,
    SHARE,
    Estimate,
    Floats,
    Mean,
    Ratio,
)
from prunescope.studies.sweep import Sweep

_RIGHT = 0.5  # the least score of an answer that counts as right, where some score in between


def summarise(sweep: Sweep, against: str | None = None) -> Summary:
    plan = sweep.plan
    timed = sweep.answers.latencies(plan.questions, plan.recipes)
    latencies = {question: one for own in timed.values() for question, one in own.items()}
    kinds = dict.fromkeys(question.kind for question in plan.questions)
    rows = _Columns(sweep, plan.questions).rows(against)
    return Summary(
        model=plan.model,
        hardware=next((one.hardware for one in latencies.values()), None),
        questions=len(plan.questions),
        inputs=len({question.fingerprint for question in plan.questions}),
        timed=len(latencies),
        against=against if against in [*map(series_id, plan.recipes)] else None,
        rows=rows,
        by_kind={
            kind: _Columns(sweep, [q for q in plan.questions if q.kind == kind]).rows(against)
            for kind in kinds
        }
        if len(kinds) > 1
        else None,
        marking=marking.describe(plan.questions, plan.prompt_options),
        failed=sweep.failures or None,
    )


class _Columns:
    def __init__(self, sweep: Sweep, questions: Sequence[Question]) -> None:
        self._questions, self._sweep = questions, sweep
        self._inputs = np.unique([q.fingerprint for q in questions], return_inverse=True)[
            1
        ].tolist()
        self._latencies = sweep.answers.latencies(questions, sweep.plan.recipes)
        self._capability = np.array([question.capability for question in questions])
        self._pictured = np.array([bool(question.media) for question in questions])
        self._quality = "score" if any(question.answers for question in questions) else "agrees"
        self._results = cache(lambda recipe: sweep.answers.results(questions, recipe))

    def rows(self, against: str | None) -> list[Row]:
        recipes = self._sweep.plan.recipes
        rivals = [recipe for recipe in recipes if series_id(recipe) == against]
        return [
            self._row(recipe, next((r for r in rivals if at_budget_of(r, recipe)), None))
            for recipe in recipes
            if any(self._results(recipe))
        ]

    def _of(self, recipe: Recipe, measure: str) -> Floats:
        """One value for each question, or NaN."""
        return np.array([one and getattr(one, measure) for one in self._results(recipe)], float)

    def _points(self, ahead: Recipe, behind: Recipe | None) -> Estimate:
        if behind is None:
            return None, None
        gaps = self._of(ahead, self._quality) - self._of(behind, self._quality)
        # No recipe agrees with the unpruned model more than that does itself.
        bounds = SHARE if (ahead, self._quality) == (BASELINE, "agrees") else DIFFERENCE
        value, interval = Mean(gaps, self._inputs, bounds).estimate(100)
        return value, interval if ahead != behind else None

    def _row(self, recipe: Recipe, rival: Recipe | None) -> Row:
        def mean(measure: str) -> float | None:
            values = self._of(recipe, measure)[self._pictured | ~self._pictured.any()]
            return None if np.isnan(values).all() else float(np.nanmean(values))

        whole = self._share(recipe, np.full(len(self._questions), True))
        loss, lead = self._points(BASELINE, recipe), self._points(recipe, rival)
        agreement = Mean(self._of(recipe, "agrees"), self._inputs, SHARE).estimate()
        kl = Mean(self._of(recipe, "kl"), self._inputs, POSITIVE).estimate()
        timings = [latency.timings_ms for latency in self._latencies[recipe].values()]
        first, finished = [timing.first_token for timing in timings], self._of(recipe, "finished")
        pairs = zip(self._questions, self._results(recipe), strict=True)
        answered = [(question, result.score) for question, result in pairs if result]
        kinds = {question.kind for question, _ in answered}
        return Row(
            setting=recipe_id(recipe),
            label=series_id(recipe),
            method=method_id(recipe),
            budget=recipe.budget,
            knobs=dict(recipe.set),
            encoder=recipe.encoder,
            questions=whole.questions,
            accuracy=whole.accuracy,
            relative=whole.relative,
            interval=whole.interval,
            loss=loss[0],
            loss_interval=loss[1],
            lead=lead[0],
            lead_interval=lead[1],
            agreement=agreement[0] or 0,
            agreement_interval=None if recipe == BASELINE else agreement[1],
            kl=kl[0] or 0,
            kl_interval=kl[1],
            first_token_kl=mean("first_token_kl") or 0,
            total=mean("total") or 0,
            encoded=mean("encoded"),
            kept=mean("kept") or 0,
            layer_average=mean("layer_average") or 0,
            gflop=mean("gflop") or 0,
            redundancy=mean("redundancy"),
            evidence_recall=mean("evidence_recall"),
            evidence_chance=mean("evidence_chance"),
            evidence_sampled=mean("evidence_sampled"),
            first_token_ms=fmean(first) if first else None,
            first_token_range=(min(first), max(first)) if first else None,
            end_to_end_ms=fmean(timing.end_to_end for timing in timings) if timings else None,
            by_capability={
                name: self._share(recipe, self._capability == name)
                for name in np.unique(self._capability).tolist()
            },
            cut_off=None if np.isnan(finished).all() else int((finished == 0).sum()),
            hard=self._hard(recipe),
            scores=marking.benchmark_scores(answered) or None,
            kinds=sorted(kinds) if kinds != {q.kind for q in self._questions} else None,
        )

    def _share(self, recipe: Recipe, counted: NDArray[np.bool_]) -> Share:
        own = np.where(counted, self._of(recipe, "score"), np.nan)
        relative, interval = Ratio(own, self._of(BASELINE, "score"), self._inputs).estimate()
        answered = int((counted & ~np.isnan(self._of(recipe, "kl"))).sum())
        accuracy = Mean(own, self._inputs, SHARE).value
        return Share(answered, accuracy, relative, None if recipe == BASELINE else interval)

    def _hard(self, recipe: Recipe) -> Hard | None:
        """VTC-Bench's subset: right when unpruned, and wrong on a smaller input at this budget."""
        smaller = Recipe(method=SMALLER_INPUT, budget=recipe.budget)
        if recipe.budget is None or recipe == smaller:
            return None
        full, small, own = (self._of(one, "score") for one in (BASELINE, smaller, recipe))
        if not (hard := (full >= _RIGHT) & (small < _RIGHT) & ~np.isnan(own)).any():
            return None
        accuracy, interval = Mean(np.where(hard, own, np.nan), self._inputs, SHARE).estimate()
        return Hard(int(hard.sum()), accuracy or 0, interval)
