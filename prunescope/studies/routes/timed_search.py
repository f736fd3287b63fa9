"""The search for the least damage at a speed-up: scout, develop, select, freeze, then unseal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.stats import quantile_test

from prunescope.core.errors import InputError
from prunescope.engine import ModelInfo
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.records.questions import Question
from prunescope.records.routes import SearchPlan, Split
from prunescope.records.timed_routes import Estimate, Scouted, Sealed, TimedRoutes
from prunescope.studies.routes.damage import recipe_of
from prunescope.studies.routes.evolution import tries_all
from prunescope.studies.routes.proposing import Point, Points, explore, front, ranked
from prunescope.studies.routes.space import Space
from prunescope.studies.routes.splits import (
    POINTS,
    cell_means,
    cells_of,
    mean_over_cells,
    split_by_input,
)
from prunescope.studies.routes.trials import Trials
from prunescope.studies.statistics import POSITIVE, UNBOUNDED, Floats

_RIVALS = "mpm:2,5", "int8"
_FINALISTS, _SHORTLIST = 4, 2
_LEAST_MS = 1e-3  # a coarse clock can give a short stage no time


@dataclass(frozen=True)
class TimedSearch:
    speedup: float
    max_merges: int
    max_skips: int
    precisions: Sequence[str] | None
    """None for those that suit the hardware."""
    population: int
    generations: int
    exhaustive: bool | None
    beside: Sequence[str]


def search_timed(plan: SearchPlan, trials: Trials, search: TimedSearch) -> TimedRoutes:
    named = [*search.beside, *(search.precisions or ())]
    model = trials.workers.describe([recipe_of(spec) for spec in named])
    space, target, scores = _space(model, search), search.speedup, _Scores(plan, trials)
    rivals = list(dict.fromkeys([*_rivals(model), *map(make_encoder, search.beside)]))

    def scout(routes: Sequence[EncoderPlan]) -> Points:
        return scores.points(routes, "scout")

    if tries_all(search.exhaustive, space.size, search.population * search.generations):
        scouted = scout([*rivals, *space])
    else:
        given = [*rivals, *map(make_encoder, space.precisions)]
        sizes = search.population, search.generations
        scouted = explore(scout, space, target, *sizes, plan.seed, given)
    tried = {route: point for route, point in scouted.items() if space.holds(route)}

    # Each later split is added to the earlier ones, as any one of them is small.
    finalists = ranked(tried, target)[:_FINALISTS]
    shortlist = ranked(scores.points(finalists, "scout", "development"), target)[:_SHORTLIST]
    selected = scores.points(shortlist, "scout", "development", "selection")
    pick = ranked(selected, target)[0]

    trials.obtain([EncoderPlan(), pick, *rivals], scores.splits["sealed"], "sealed")
    on_front = set(front(scouted))
    return TimedRoutes(
        model=plan.model,
        fingerprint=model.fingerprint,
        hardware=model.hardware,
        depth=space.depth,
        target=target,
        reached=selected[pick].speedup >= target,
        questions={name: len(questions) for name, questions in scores.splits.items()},
        possible=space.size,
        tried=len(tried),
        searched=scores.sealed(pick, pick),
        beside=[scores.sealed(rival, pick) for rival in rivals],
        scouted=[Scouted(str(r.spec), *point, r in on_front) for r, point in scouted.items()],
    )


def _space(model: ModelInfo, search: TimedSearch) -> Space:
    precisions = search.precisions
    if precisions is None:
        precisions = ["int8"] * (model.device.type == "cpu")
        precisions += ["bf16"] * (model.fast_precision == "bf16")
    depth = model.encoder_depth
    merges = min(search.max_merges, depth) if model.merges_patches else 0
    space = Space(depth, merges, min(search.max_skips, depth - 1), precisions)
    if not space.size:
        raise InputError("No route is left to try: allow a merge, a skip or a low precision.")
    return space


def _rivals(model: ModelInfo) -> list[EncoderPlan]:
    """The usual choices, where the model and the device can take them."""
    merged, rounded = map(make_encoder, _RIVALS)
    merges = model.merges_patches and max(merged.merges_before) < model.encoder_depth
    return [merged] * merges + [rounded] * (model.device.type == "cpu")


class _Scores:
    def __init__(self, plan: SearchPlan, trials: Trials) -> None:
        self.splits = split_by_input(plan.questions, plan.seed)
        self._trials, self._cells = trials, cells_of(plan.questions)
        self._labelled = all(question.answers for question in plan.questions)

    def points(self, routes: Sequence[EncoderPlan], *splits: Split) -> Points:
        for split in splits:
            self._trials.obtain(routes, self.splits[split], split)
        questions = [question for split in splits for question in self.splits[split]]

        def point(route: EncoderPlan) -> Point:
            cells = cell_means(self._values(route, questions, "kl"), questions, self._cells)
            speedups = self._speedups(route, questions, "encode_ms")
            return Point(float(np.mean(list(cells.values()))), median(speedups))

        return {route: point(route) for route in routes}

    def sealed(self, route: EncoderPlan, pick: EncoderPlan) -> Sealed:
        questions = self.splits["sealed"]

        def above(own: EncoderPlan, other: EncoderPlan, name: str) -> Estimate:
            gaps = self._values(own, questions, name) - self._values(other, questions, name)
            scale, bounds = (
                (100, POINTS) if name == "score" else (1, UNBOUNDED if other else POSITIVE)
            )
            value, interval = mean_over_cells(scale * gaps, questions, self._cells, bounds)
            return Estimate(value, None if own == other else interval)

        stock, labelled = EncoderPlan(), self._labelled
        return Sealed(
            encoder=str(route.spec),
            kl=above(route, stock, "kl"),
            kl_above_searched=above(route, pick, "kl"),
            points_lost=above(stock, route, "score") if labelled else None,
            points_above_searched=above(pick, route, "score") if labelled else None,
            encoder_speedup=_median(self._speedups(route, questions, "encode_ms")),
            first_token_speedup=_median(self._speedups(route, questions, "first_token_ms")),
        )

    def _values(self, route: EncoderPlan, questions: Sequence[Question], name: str) -> Floats:
        return np.array([getattr(t, name) for t in self._trials.of(route, questions)], float)

    def _speedups(
        self, route: EncoderPlan, questions: Sequence[Question], name: str
    ) -> list[float]:
        """One for each input, whose questions share its encoding."""
        own, stock = np.maximum(self._values(route, questions, name), _LEAST_MS).T
        inputs = [question.fingerprint for question in questions]
        return list(dict(zip(inputs, (stock / own).tolist(), strict=True)).values())


def _median(values: Sequence[float]) -> Estimate:
    """With its 95% interval from the order of the values, which needs six of them."""
    low, high = map(float, quantile_test(values).confidence_interval())
    return Estimate(
        median(values), (low, high) if math.isfinite(high - low) and low < high else None
    )
