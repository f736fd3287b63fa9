"""One part of the questions, and how a recipe fares on it beside the unpruned model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from statistics import fmean

import numpy as np

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.questions import Question
from prunescope.records.study import BASELINE, Arm, Interval, digest
from prunescope.records.tuning import Loss, Measure
from prunescope.studies.splits import Inputs, few, flat, split
from prunescope.studies.statistics import CONFIDENCE, DIFFERENCE, SHARE, Floats, Mean
from prunescope.studies.study import AnswerStudy

ROUNDS = 3
"""Of timing, for the recipes that a search ends with."""
_CONFIRMED_SHARE = 0.6  # the search costs more for each input, and only the rest can prove a thing

_MOST_INPUTS = 1_000_000


class Losses:
    def __init__(self, by_input: Sequence[Sequence[float]], measure: Measure, largest: int) -> None:
        """For each input, what each of its questions lost, from -1 to 1.

        ``largest`` is the most questions on one input in the whole file. Such an input may be rare
        enough to be missing here, and yet hold much of the loss.
        """
        inputs = [number for number, losses in enumerate(by_input) for _ in losses]
        bounds = DIFFERENCE if measure == "accuracy" else SHARE
        self._mean = Mean(list(chain(*by_input)), inputs, bounds, largest=largest)
        self.inputs, self.points = self._mean.inputs, 100 * (self._mean.value or 0)

    def interval(self, confidence: float = CONFIDENCE, inputs: int | None = None) -> Interval:
        """The loss's interval, or with ``inputs``, as it would be on so many inputs like these."""
        low, high = self._mean.interval(confidence, inputs)
        return 100 * low, 100 * high

    def loss(self, confidence: float = CONFIDENCE) -> Loss:
        return Loss(self.points, self.interval(confidence), self.inputs)

    def forecast(self, inputs: int) -> float:
        """The interval's upper end on so many new inputs. A gain on these is taken for luck."""
        return self.interval(inputs=inputs)[1] - min(0, self.points)

    def needed(self, limit: float) -> int | None:
        """How many inputs like these would show the loss to be within ``limit``, if any would."""
        inputs = self.inputs
        while self.points < limit and inputs < _MOST_INPUTS:
            inputs = math.ceil(1.1 * inputs)
            if self.interval(inputs=inputs)[1] <= limit:
                return inputs
        return None


def fewest_inputs(limit: float, sizes: Sequence[int]) -> int:
    """How many inputs show a loss within ``limit`` points, if not one answer changes.

    ``sizes`` are the counts of questions on the file's inputs.
    """
    odds = limit / (100 - limit) * fmean(sizes) / max(sizes)
    return math.ceil(-math.log((1 - CONFIDENCE) / 2) / math.log1p(odds))


def confidence_of(attempt: int) -> float:
    """95%, 98.3%, 99.2% ... The upper tails of any number of attempts add up to less than 5%."""
    return 1 - 2 * (1 - CONFIDENCE) / (attempt * (attempt + 1))


def parts_of(questions: Sequence[Question], seed: int) -> tuple[Inputs, Inputs]:
    """The search part and the confirmation part."""
    parts = split(questions, seed, ("search", "confirmation"), (1, 0, 1, 0, 1))
    return parts["search"], parts["confirmation"]


def with_search_part(confirmed: int) -> int:
    """How many inputs it takes in all for so many to be in the confirmation part."""
    return math.ceil(confirmed / _CONFIRMED_SHARE)


@dataclass(frozen=True)
class Scorer:
    """Scores recipes on its own questions alone, which keeps the search from the confirmation."""

    study: AnswerStudy
    inputs: Inputs
    measure: Measure
    largest: int
    """The most questions on one input, in either part."""

    @property
    def questions(self) -> list[Question]:
        return flat(self.inputs)

    def answered(self, title: str, beside: Sequence[Recipe] = ()) -> "Scorer":
        """A scorer without the questions that the unpruned model itself fails on."""
        self.obtain([BASELINE.recipe, *beside], title)
        groups = (list(compress(g, self.study.results(g, BASELINE))) for g in self.inputs)
        if not (inputs := [group for group in groups if group]):
            cause = self.cause(BASELINE.recipe)
            raise InputError(f"The unpruned model failed on too many questions. {cause}")
        return replace(self, inputs=inputs)

    def cause(self, recipe: Recipe) -> str:
        """The message of a recipe's first failure."""
        return next((failure.message for failure in self.study.failures_of(Arm(recipe))), "")

    def first(self, count: int) -> "Scorer":
        return replace(self, inputs=self.inputs[:count])

    def obtain(self, recipes: Sequence[Recipe], title: str) -> None:
        self.study.obtain(self.questions, list(map(Arm, recipes)), title)

    def values(self, recipe: Recipe, measure: str) -> Floats:
        return self.study.values(self.questions, Arm(recipe), measure)

    def losses(self, recipe: Recipe) -> Losses | None:
        """A recipe's losses, or None if it failed on any question."""
        name = "score" if self.measure == "accuracy" else "agreement"
        full = self.values(BASELINE.recipe, name) if self.measure == "accuracy" else 1
        if np.isnan(lost := full - self.values(recipe, name)).any():
            return None
        ends = np.cumsum([len(group) for group in self.inputs[:-1]], dtype=int)
        return Losses([part.tolist() for part in np.split(lost, ends)], self.measure, self.largest)

    def mean(self, recipe: Recipe, measure: str) -> float | None:
        values = self.values(recipe, measure)
        return None if np.isnan(values).all() else float(np.nanmean(values))

    def speedups(
        self, recipes: Sequence[Recipe], inputs: int, stage: str, rounds: Sequence[str]
    ) -> dict[Recipe, list[list[float]]]:
        """Time them in each round, on a few ``inputs``. Any that fails is left out."""
        questions, arms = few(self.questions, inputs), [BASELINE, *map(Arm, recipes)]
        for name in rounds:
            self.study.time(questions, arms, name)
        found = {
            arm.recipe: [self.study.speedups(questions, arm, stage, name) for name in rounds]
            for arm in arms
        }
        return {r: own for r, own in found.items() if {*map(len, own)} == {len(questions)}}


def final_rounds(recipes: Sequence[Recipe]) -> list[str]:
    """Another set of finalists is timed afresh, as times from different hours do not compare."""
    name = digest([Arm(recipe).key for recipe in recipes])
    return [f"final {name} {turn}" for turn in range(ROUNDS)]
