"""A recipe's loss against the unpruned model, in points."""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import fmean

from prunescope.records.sweep import Interval
from prunescope.records.tuning import Loss, Measure
from prunescope.studies.statistics import CONFIDENCE, DIFFERENCE, SHARE, Mean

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
        """With ``inputs``, as it would be on so many inputs like these."""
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
