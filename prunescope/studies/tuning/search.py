"""The tuner's trials. Each is timed, and then answers ever more inputs until it is stopped.

Nothing here is stored. It is seeded, so over the stored answers and times it takes the same path.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from statistics import median
from typing import Any, Protocol

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.study import BASELINE, Arm, digest
from prunescope.records.tuning import Status, Trial, fastest_first
from prunescope.studies.tuning.scoring import Losses, Scorer

FIRST_INPUTS, _GROWTH = 10, 3
_AT_RANDOM, _PATIENCE = 4, 12
_STOPPING_CONFIDENCE = 0.5  # a good trial stopped costs only speed, so this can be lax
_TIMING_NOISE = 1.1
SAFE_SHARE = 0.7
"""A trial whose forecast is within this share of the limit is very likely to hold."""

Point = dict[str, Any]


class SearchSpace(Protocol):
    """The recipes that a search chooses among, as points on some axes."""

    @property
    def axes(self) -> Mapping[str, Sequence[Any]]:
        """The values of each. Those of a range are in order, and others are not."""

    def recipe_at(self, point: Point) -> Recipe: ...

    def point_of(self, recipe: Recipe) -> Point:
        """A recipe's place in the space, without the axes that say nothing of it."""

    def openings(self) -> Iterable[Recipe]:
        """What is tried before the optimiser takes over."""

    def recipes(self, seed: int) -> Iterable[Recipe]:
        """All of them, for when the optimiser only repeats itself."""


def proposals(space: SearchSpace, costs: Mapping[Recipe, float], seed: int) -> Iterator[Recipe]:
    """Untried recipes until there are none. The same ``costs`` and ``seed`` give the same ones."""
    seen = {BASELINE.recipe, *costs}
    for recipe in chain(
        space.openings(), _suggested(space, costs, seed, seen), space.recipes(seed)
    ):
        if recipe not in seen:
            seen.add(recipe)
            yield recipe


def _suggested(
    space: SearchSpace, costs: Mapping[Recipe, float], seed: int, seen: set[Recipe]
) -> Iterator[Recipe]:
    """By Optuna's tree-structured Parzen estimator."""
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    axes: dict[str, Any] = {
        name: IntDistribution(own[0], own[-1])
        if isinstance(own, range)
        else CategoricalDistribution(own)
        for name, own in space.axes.items()
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_AT_RANDOM, seed=seed % 2**32)
    study = optuna.create_study(sampler=sampler)  # in memory: the stored answers rebuild it
    for recipe, cost in costs.items():
        point = space.point_of(recipe)
        known = {name: axes[name] for name in point}
        study.add_trial(optuna.trial.create_trial(params=point, distributions=known, value=cost))
    repeats = 0
    while repeats < _PATIENCE:
        recipe = space.recipe_at(study.ask(axes).params)
        repeats = repeats + 1 if recipe in seen else 0
        yield recipe


@dataclass(kw_only=True)
class Search(ABC):
    """A subclass says what is sought: when a trial is stopped, and what it is worth."""

    scorer: Scorer
    space: SearchSpace
    stage: str
    """The time that is to be cut."""
    timed: int
    seed: int
    together: int = 4
    """How many trials share the unpruned run and each input's encodings."""
    ended: list[Trial] = field(default_factory=list)
    """Those of earlier batches. A trial depends on no others, so more trials only add to these."""

    def is_slow(self, speed_up: float) -> bool:
        """Whether a trial is not worth answering at all."""
        return False

    @abstractmethod
    def judged(self, trial: Trial, scorer: Scorer, *, last: bool) -> Trial:
        """The trial after the ``scorer``'s inputs. It goes on if it is still complete."""

    @abstractmethod
    def cost(self, trial: Trial) -> float:
        """What the optimiser makes small."""

    def trials(self, count: int) -> Iterator[Trial]:
        while (done := len(self.ended)) < count:
            costs = {trial.recipe: self.cost(trial) for trial in self.ended}
            offered = proposals(self.space, costs, 1000 * self.seed + done)
            if not (recipes := list(islice(offered, min(self.together, count - done)))):
                return
            ended = {}
            for trial in self._race(recipes, f"Trials {done + 1} to {done + len(recipes)}"):
                ended[trial.recipe] = trial
                yield trial
            self.ended += [ended[recipe] for recipe in recipes]

    def _race(self, recipes: Sequence[Recipe], title: str) -> Iterator[Trial]:
        timed = list(self._timed(recipes))
        running = [trial for trial in timed if trial.status == "complete"]
        yield from (trial for trial in timed if trial not in running)
        count, whole = FIRST_INPUTS, len(self.scorer.inputs)
        while running:
            last = 1.5 * count > whole  # or the last step would be too short to save anything
            scorer = self.scorer if last else self.scorer.first(count)
            scorer.obtain([t.recipe for t in running], f"{title}, on {len(scorer.inputs)} inputs")
            judged = [self.judged(trial, scorer, last=last) for trial in running]
            running = [trial for trial in judged if trial.status == "complete" and not last]
            yield from (trial for trial in judged if trial not in running)
            count *= _GROWTH

    def _timed(self, recipes: Sequence[Recipe]) -> Iterator[Trial]:
        scorer, name = self.scorer, digest([Arm(recipe).key for recipe in recipes])
        speedups = scorer.speedups(recipes, self.timed, self.stage, [f"search {name}"])
        if BASELINE.recipe not in speedups:
            raise InputError(f"The unpruned model cannot be timed. {scorer.cause(BASELINE.recipe)}")
        for recipe in recipes:
            if recipe not in speedups:
                yield Trial(recipe, "failed", cause=scorer.cause(recipe))
                continue
            speed_up = median(speedups[recipe][0])
            yield Trial(recipe, "slow" if self.is_slow(speed_up) else "complete", speed_up)


@dataclass(kw_only=True)
class FastestSearch(Search):
    """A search for the fastest recipe that loses at most ``limit`` points."""

    limit: float
    confirmed_on: int
    """How many inputs the confirmation part has."""

    def is_slow(self, speed_up: float) -> bool:
        safe = [
            trial.speed_up or 1
            for trial in fastest_first(self.ended)
            if (trial.forecast or 0) <= SAFE_SHARE * self.limit
        ]
        return speed_up <= max(1, max(safe, default=1) / _TIMING_NOISE)

    def judged(self, trial: Trial, scorer: Scorer, *, last: bool) -> Trial:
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
            scorer.values(rival.recipe, "kl").mean() < scorer.values(trial.recipe, "kl").mean()
            and (theirs := scorer.losses(rival.recipe))
            and theirs.points <= max(0, losses.points)
            for rival in fastest_first(self.ended)
            if (rival.speed_up or 0) >= (trial.speed_up or 0)
        )

    def cost(self, trial: Trial) -> float:
        """The logarithm of its time, and more the less likely it is to be confirmed."""
        if trial.status == "failed":
            return math.inf
        forecast = trial.forecast
        if forecast is None:  # it was too slow to be worth answering, so assume the best
            forecast = Losses([[0]], self.scorer.measure, 1).forecast(self.confirmed_on)
        excess = max(0, forecast - self.limit) / max(self.limit, 5)
        return excess - math.log(trial.speed_up or 1)
