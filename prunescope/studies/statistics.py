"""Means over questions, with the one interval that every study reports.

An ordinary bootstrap is far too narrow where few answers change. This is the Bayesian bootstrap
with one more input, as large as any and as bad or as good as any can be (Gaffke's bound). It
resamples inputs, whose questions are not independent. With one question to an input, and marks of
0 or 1, it is the Clopper-Pearson interval.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import quantile_test

from prunescope.records.study import FEWEST_INPUTS, Interval

Floats = NDArray[np.float64]
Estimate = tuple[float | None, Interval | None]

CONFIDENCE = 0.95
SHARE, DIFFERENCE = (0, 1), (-1, 1)
POSITIVE, UNBOUNDED = (0, math.inf), (-math.inf, math.inf)
_DRAWS, _MOST_KINDS = 10_000, 200
# The added input decides the ends, so its weights are spread evenly and not left to chance.
_ADDED_WEIGHTS = -np.log((np.arange(_DRAWS) + 0.5) / _DRAWS)


class Mean:
    """The mean of a value for each question. NaN marks a question that is left out."""

    def __init__(
        self,
        values: ArrayLike,
        inputs: Sequence[object],
        bounds: Interval,
        weights: ArrayLike = 1,
        largest: float = 0,
    ) -> None:
        """``inputs`` names each question's input, and ``bounds`` are what a value can be.

        ``largest`` is the most questions that an input can have, if more than any of these has.
        """
        numbers = np.asarray(values, float)
        counted = ~np.isnan(numbers)
        sizes = np.broadcast_to(weights, numbers.shape)
        self._sums = _sums_by_input(inputs, counted, numbers * sizes, sizes)
        size = self._sums[:, 1].max(initial=largest)
        self._added = [(size * end, size) for end in _ends(numbers[counted], bounds)]

    @property
    def inputs(self) -> int:
        return len(self._sums)

    @property
    def value(self) -> float | None:
        above, below = self._sums.sum(axis=0)
        return float(above / below) if below else None

    def interval(self, confidence: float = CONFIDENCE, inputs: int | None = None) -> Interval:
        """The mean's interval, or with ``inputs``, as it would be on so many inputs like these."""
        kinds, counts = _kinds_of(self._sums)
        shapes = counts * (inputs or self.inputs) / self.inputs
        above, below = (np.random.default_rng(0).gamma(shapes, size=(_DRAWS, len(kinds))) @ kinds).T
        low, high = (
            (above + more * _ADDED_WEIGHTS) / (below + size * _ADDED_WEIGHTS)
            for more, size in self._added
        )
        tail = (1 - confidence) / 2
        return float(np.quantile(low, tail)), float(np.quantile(high, 1 - tail))

    def estimate(self, scale: float = 1) -> Estimate:
        """The value, and its 95% interval if there are enough inputs and it has any width."""
        if (value := self.value) is None or self.inputs < FEWEST_INPUTS:
            return value and scale * value, None
        low, high = self.interval()
        return scale * value, (scale * low, scale * high) if high - low > 1e-12 else None


class Ratio(Mean):
    """The mean of some marks over that of others, such as the unpruned model's."""

    def __init__(self, marks: Floats, others: Floats, inputs: Sequence[object]) -> None:
        counted = ~np.isnan(marks + others)
        self._sums = _sums_by_input(inputs, counted, marks, others)
        size = _sums_by_input(inputs, counted, counted).max(initial=0)
        self._added = [(0, size), (size, 0)]


def _sums_by_input(
    inputs: Sequence[object], counted: NDArray[np.bool_], *columns: NDArray[np.generic]
) -> Floats:
    """A row for each input that has a counted question."""
    _, numbers = np.unique(np.asarray(inputs)[counted], return_inverse=True)
    return np.stack([np.bincount(numbers, column[counted]) for column in columns], 1).astype(float)


def _ends(values: Floats, bounds: Interval) -> Interval:
    """A value with no bound, such as KL, is taken to go some way beyond those that were seen.

    The fewer they are, the farther. The way is set so that log-normal values are covered.
    """
    least, most = (values.min(), values.max()) if len(values) else (0, 0)
    reach = (most - least) * (2 + 40 / max(1, len(values)))
    low, high = bounds
    low = low if math.isfinite(low) else least - reach
    return low, high if math.isfinite(high) else most + reach


def _kinds_of(sums: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Inputs that are alike are drawn together, and many that differ are dealt into groups."""
    kinds, counts = np.unique(sums, axis=0, return_counts=True)
    if len(kinds) <= _MOST_KINDS:
        return kinds, counts
    groups = np.array_split(np.random.default_rng(0).permutation(sums), _MOST_KINDS)
    return np.array([group.sum(axis=0) for group in groups]), np.ones(_MOST_KINDS, np.intp)


def median_of(values: Sequence[float]) -> tuple[float, Interval | None]:
    """The median, with a 95% interval from the order of the values, which needs six of them."""
    low, high = map(float, quantile_test(values).confidence_interval())
    has_width = math.isfinite(high - low) and low < high
    return float(np.median(values)), (low, high) if has_width else None
