"""Trials on the search part. Each is timed, and then answers ever more inputs until it is stopped.

Nothing here is stored. It is seeded, so over the stored answers and times it takes the same path.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import median

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.tuning import Status, Trial, fastest_first
from prunescope.studies.measuring import BASELINE
from prunescope.studies.tuning.losses import Losses
from prunescope.studies.tuning.proposals import proposals
from prunescope.studies.tuning.scoring import Scorer
from prunescope.studies.tuning.space import Space

_TOGETHER = 4  # trials, which share the unpruned run and each input's encodings
_FIRST_INPUTS, _GROWTH = 10, 3
_STOPPING_CONFIDENCE = 0.5  # a good trial stopped costs only speed, so this can be lax
_TIMING_NOISE = 1.1
SAFE_SHARE = 0.7
"""A trial whose forecast is within this share of the limit is very likely to hold."""


@dataclass
class Search:
    scorer: Scorer
    space: Space
    limit: float
    confirmed_on: int
    """How many inputs the confirmation part has."""
    timed: int
    seed: int
    _ended: list[Trial] = field(default_factory=list)
    """Those of earlier batches. A trial depends on no others, so more trials only add to these."""

    def trials(self, count: int) -> Iterator[Trial]:
        while (done := len(self._ended)) < count:
            costs = {trial.recipe: self._cost(trial) for trial in self._ended}
            offered = proposals(self.space, costs, 1000 * self.seed + done)
            if not (recipes := list(islice(offered, min(_TOGETHER, count - done)))):
                return
            ended = {}
            for trial in self._race(recipes, f"Trials {done + 1} to {done + len(recipes)}"):
                ended[trial.recipe] = trial
                yield trial
            self._ended += [ended[recipe] for recipe in recipes]

    def _race(self, recipes: Sequence[Recipe], title: str) -> Iterator[Trial]:
        running = []
        for trial in self._timed(recipes):
            if trial.status == "complete":
                running.append(trial)
            else:
                yield trial
        count, whole = _FIRST_INPUTS, len(self.scorer.inputs)
        while running:
            last = 1.5 * count > whole  # or the last step would be too short to save anything
            scorer = self.scorer if last else self.scorer.first(count)
            scorer.obtain([t.recipe for t in running], f"{title}, on {len(scorer.inputs)} inputs")
            judged = [self._judged(trial, scorer, last=last) for trial in running]
            running = [trial for trial in judged if trial.status == "complete" and not last]
            yield from (trial for trial in judged if trial not in running)
            count *= _GROWTH

    def _timed(self, recipes: Sequence[Recipe]) -> Iterator[Trial]:
        few, name = self.scorer.few(self.timed), f"search-{len(self._ended)}"
        times = self.scorer.measurements.time(few, [BASELINE, *recipes], name)
        if BASELINE not in times:
            raise InputError(f"The unpruned model cannot be timed. {self.scorer.cause(BASELINE)}")
        safe = [
            trial.speed_up or 1
            for trial in fastest_first(self._ended)
            if (trial.forecast or 0) <= SAFE_SHARE * self.limit
        ]
        for recipe in recipes:
            if recipe not in times:
                yield Trial(recipe, "failed", cause=self.scorer.cause(recipe))
                continue
            pairs = zip(times[BASELINE], times[recipe], strict=True)
            speed_up = median(full / own for full, own in pairs)
            slow = speed_up <= max(1, max(safe, default=1) / _TIMING_NOISE)
            yield Trial(recipe, "slow" if slow else "complete", speed_up)

    def _judged(self, trial: Trial, scorer: Scorer, *, last: bool) -> Trial:
        if (losses := scorer.losses(trial.recipe)) is None:
            return Trial(trial.recipe, "failed", cause=scorer.cause(trial.recipe))
        status: Status = "complete"
        if not last and losses.interval(_STOPPING_CONFIDENCE)[0] > self.limit:
            status = "lossy"
        elif not last and self._is_outdone(trial, losses, scorer):
            status = "outdone"
        forecast = losses.forecast(self.confirmed_on)
        return replace(trial, status=status, loss=losses.loss(), forecast=forecast)

    def _is_outdone(self, trial: Trial, losses: Losses, scorer: Scorer) -> bool:
        """By a faster one, on the same inputs. On so few, KL says more than the marks do."""
        return any(
            scorer.kl(rival.recipe) < scorer.kl(trial.recipe)
            and (theirs := scorer.losses(rival.recipe))
            and theirs.points <= max(0, losses.points)
            for rival in fastest_first(self._ended)
            if (rival.speed_up or 0) >= (trial.speed_up or 0)
        )

    def _cost(self, trial: Trial) -> float:
        """The logarithm of its time, and more the less likely it is to be confirmed."""
        if trial.status == "failed":
            return math.inf
        forecast = trial.forecast
        if forecast is None:  # it was too slow to be worth answering, so assume the best
            forecast = Losses([[0]], self.scorer.measure, 1).forecast(self.confirmed_on)
        excess = max(0, forecast - self.limit) / max(self.limit, 5)
        return excess - math.log(trial.speed_up or 1)
