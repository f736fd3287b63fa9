"""One part of the questions, and how a recipe fares on it beside the unpruned model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from statistics import fmean

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.questions import Question
from prunescope.records.sweep import Result
from prunescope.records.tuning import Measure
from prunescope.studies.measuring import BASELINE
from prunescope.studies.tuning.losses import Losses
from prunescope.studies.tuning.measurements import Measurements
from prunescope.studies.tuning.parts import Inputs, flat


@dataclass(frozen=True)
class Scorer:
    """It can reach no questions but its own, which keeps the search from the confirmation part."""

    measurements: Measurements
    inputs: Inputs
    measure: Measure
    largest: int
    """The most questions on one input, in either part."""

    def answered(self, title: str, beside: Sequence[Recipe] = ()) -> "Scorer":
        """Without the questions that the unpruned model itself fails on."""
        self.obtain([BASELINE, *beside], title)
        result = self.measurements.result
        groups = ([q for q in group if result(q, BASELINE)] for group in self.inputs)
        if not (inputs := [group for group in groups if group]):
            raise InputError(
                f"The unpruned model failed on too many questions. {self.cause(BASELINE)}"
            )
        return replace(self, inputs=inputs)

    def cause(self, recipe: Recipe) -> str:
        """Of its first failure."""
        failures = self.measurements.failures(recipe)
        return failures[0].message if failures else ""

    def first(self, count: int) -> "Scorer":
        return replace(self, inputs=self.inputs[:count])

    def few(self, count: int) -> list[Question]:
        """One question on each of ``count`` inputs, or on more so that every kind has one."""
        kinds: dict[str, list[Question]] = {}
        for question, *_ in self.inputs:
            kinds.setdefault(question.kind, []).append(question)
        in_turn = [question for question in chain(*zip_longest(*kinds.values())) if question]
        return in_turn[: max(count, len(kinds))]

    def obtain(self, recipes: Sequence[Recipe], title: str) -> None:
        self.measurements.obtain(flat(self.inputs), recipes, title)

    def losses(self, recipe: Recipe) -> Losses | None:
        """None if it failed on any question."""
        own, full = self._results(recipe), self._results(BASELINE)
        if list(map(len, own)) != list(map(len, full)):
            return None
        groups = zip(own, full, strict=True)
        return Losses(
            [list(map(self._lost, *group)) for group in groups], self.measure, self.largest
        )

    def accuracy(self, recipe: Recipe) -> float | None:
        scores = [one.score for one in chain(*self._results(recipe)) if one.score is not None]
        return fmean(scores) if scores else None

    def kl(self, recipe: Recipe) -> float:
        return fmean(one.kl for one in chain(*self._results(recipe)))

    def _lost(self, own: Result, full: Result) -> float:
        if self.measure == "agreement":
            return float(not own.agrees)
        return (full.score or 0) - (own.score or 0)

    def _results(self, recipe: Recipe) -> list[list[Result]]:
        result = self.measurements.result
        return [[one for q in group if (one := result(q, recipe))] for group in self.inputs]
