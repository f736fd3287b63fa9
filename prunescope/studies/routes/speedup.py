"""The tuner's search over encoders: for the least damage at a speed-up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, combinations, product
from statistics import fmean
from typing import Any

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.engine.model import ModelInfo
from prunescope.methods.framework.encoder import EncoderPlan, blocks_spec
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.records.study import BASELINE
from prunescope.records.timed_routes import Estimate, Scouted, Sealed, TimedRoutes
from prunescope.records.tuning import Trial, fastest_first, speed_front
from prunescope.studies.routes.search import recipe_of
from prunescope.studies.splits import POINTS, cell_means, cells_of, mean_over_cells
from prunescope.studies.statistics import POSITIVE, UNBOUNDED, median_of
from prunescope.studies.study import AnswerStudy
from prunescope.studies.tuning.scoring import Scorer, final_rounds, parts_of
from prunescope.studies.tuning.search import FIRST_INPUTS, Point, Search

_RIVALS = "mpm:2,5", "int8"
_OUTDONE = 1.5  # times the KL of another that is fast enough, on the same inputs
_SHORTFALL = 6  # a tenth too little speed is as bad as 1.8 times the KL


@dataclass(frozen=True)
class EncoderSpace:
    """Where to merge, what to skip and where to lower precision. It knows no model."""

    depth: int
    max_merges: int
    max_skips: int
    """Less than ``depth``."""
    precisions: Sequence[str]
    first: Sequence[Recipe] = ()
    is_exhaustive: bool = False

    @property
    def size(self) -> int:
        """The stock encoder is no route."""
        mergings = sum(math.comb(self.depth, count) for count in range(self.max_merges + 1))
        others = sum(
            math.comb(self.depth, count)
            * (1 + len(self.precisions) * (2 ** (self.depth - count) - 1))
            for count in range(self.max_skips + 1)
        )
        return int(mergings * others - 1)

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        """A route takes the first few of its blocks to merge before, and of those to skip."""
        axes: dict[str, Sequence[Any]] = {"precision": [None, *self.precisions]}
        axes |= {"low from": range(self.depth), "low to": range(self.depth)}
        for name, most in (("merge", self.max_merges), ("skip", self.max_skips)):
            axes |= {name: range(most + 1)}
            axes |= {f"{name} {at}": range(self.depth) for at in range(most)}
        return axes

    def recipe_at(self, point: Point) -> Recipe:
        merges, skipped = (
            [point[f"{n} {at}"] for at in range(point[n])] for n in ("merge", "skip")
        )
        first, last = sorted([point["low from"], point["low to"]])
        return self.route(merges, skipped, point["precision"], range(first, last + 1))

    def point_of(self, recipe: Recipe) -> Point:
        if not self.holds(recipe):
            return {}
        plan = make_encoder(recipe.encoder)
        point: Point = {"precision": plan.precision}
        if low := _lowered(plan, self.depth):
            point |= {"low from": low[0], "low to": low[-1]}
        for name, blocks in (("merge", plan.merges_before), ("skip", plan.skipped)):
            point |= {name: len(blocks)} | {f"{name} {at}": n for at, n in enumerate(blocks)}
        return point

    def openings(self) -> Iterator[Recipe]:
        """Each precision on the whole encoder, alone and with a merge early, midway or late."""
        yield from self.first
        if self.is_exhaustive:
            yield from self.recipes(0)
        merges = [[self.depth * quarter // 4] for quarter in (1, 2, 3)] * bool(self.max_merges)
        for blocks, precision in product([[], *merges], [*self.precisions] or [""]):
            yield self.route(blocks, (), precision, range(self.depth))

    def recipes(self, seed: int) -> Iterator[Recipe]:
        blocks = range(self.depth)
        for merges in _subsets(blocks, self.max_merges):
            for skipped in _subsets(blocks, self.max_skips):
                if merges or skipped:
                    yield self.route(merges, skipped)
                running = [block for block in blocks if block not in skipped]
                for precision in self.precisions:
                    for low in filter(None, _subsets(running, len(running))):
                        yield self.route(merges, skipped, precision, low)

    def route(
        self,
        merges: Sequence[int] = (),
        skipped: Sequence[int] = (),
        precision: str | None = None,
        low: Sequence[int] = (),
    ) -> Recipe:
        """A route's recipe in one spelling, so that none is scored under two names."""
        running = set(range(self.depth)) - set(skipped)
        lowered = running.intersection(low if precision else ())
        merging = blocks_spec("mpm", tuple(sorted(set(merges)))) if merges else None
        plan = EncoderPlan(
            merging=make_encoder(merging).merging,
            skipped=tuple(sorted(set(skipped))),
            precision=precision if lowered else None,
            low_blocks=() if lowered == running else tuple(sorted(lowered)),
        )
        return recipe_of(plan.spec)

    def holds(self, recipe: Recipe) -> bool:
        plan = make_encoder(recipe.encoder)
        parts = plan.merges_before, plan.skipped, plan.precision, _lowered(plan, self.depth)
        return (
            bool(plan)
            and recipe == self.route(*parts)
            and len(plan.merges_before) <= self.max_merges
            and len(plan.skipped) <= self.max_skips
            and plan.precision in (None, *self.precisions)
        )


def _lowered(plan: EncoderPlan, depth: int) -> list[int]:
    return [block for block in range(depth) if plan.precision_of(block)]


def _subsets(blocks: Sequence[int], largest: int) -> Iterator[tuple[int, ...]]:
    return chain.from_iterable(combinations(blocks, size) for size in range(largest + 1))


def route_cost(kl: float, speed_up: float, target: float) -> float:
    return math.log(kl + 1e-6) + _SHORTFALL * max(0, math.log(target / speed_up))


@dataclass(kw_only=True)
class GentlestSearch(Search):
    """A search for the route with the least KL, of those that reach the ``target`` speed-up."""

    space: EncoderSpace
    target: float

    def kl(self, trial: Trial, scorer: Scorer | None = None) -> float:
        """A trial's KL, by default on the first inputs, which every trial answers."""
        scorer = scorer or self.scorer.first(FIRST_INPUTS)
        by_cell = cell_means(scorer.values(trial.recipe, "kl"), scorer.questions, self._cells)
        return fmean(by_cell.values())

    @cached_property
    def _cells(self) -> dict[str, str]:
        return cells_of(self.scorer.study.plan.questions)

    def shortfall(self, trial: Trial) -> float:
        return max(0, self.target - (trial.speed_up or 0))

    def best(self) -> Trial | None:
        """The trial with the least KL that is fast enough, or else the fastest."""
        own = (trial for trial in fastest_first(self.ended) if self.space.holds(trial.recipe))
        return min(own, key=lambda t: (self.shortfall(t), self.kl(t, self.scorer)), default=None)

    def judged(self, trial: Trial, scorer: Scorer, *, last: bool) -> Trial:
        if last or not (best := self.best()) or self.shortfall(trial) < self.shortfall(best):
            return trial
        if self.shortfall(trial):
            return replace(trial, status="slow")
        is_outdone = self.kl(trial, scorer) > _OUTDONE * self.kl(best, scorer)
        return replace(trial, status="outdone") if is_outdone else trial

    def cost(self, trial: Trial) -> float:
        return route_cost(self.kl(trial), trial.speed_up or 1, self.target)


def encoder_space(
    model: ModelInfo,
    merges: int,
    skips: int,
    precisions: Sequence[str] | None,
    beside: Sequence[str],
) -> EncoderSpace:
    """The routes to search, from the usual choices that the model takes, and ``beside``."""
    on_cpu, depth = model.device.type == "cpu", model.encoder_depth
    if precisions is None:
        precisions = ["int8"] * on_cpu + ["bf16"] * (model.fast_precision == "bf16")
    merged, rounded = _RIVALS
    can_merge = model.merges_patches and max(make_encoder(merged).merges_before) < depth
    rivals = dict.fromkeys([*[merged] * can_merge, *[rounded] * on_cpu, *beside])
    merges = min(merges, depth) if model.merges_patches else 0
    space = EncoderSpace(
        depth, merges, min(skips, depth - 1), precisions, [*map(recipe_of, rivals)]
    )
    if not space.size:
        raise InputError("No route is left to try: allow a merge, a skip or a low precision.")
    return space


def search_speedup(
    study: AnswerStudy, space: EncoderSpace, target: float, population: int, count: int, timed: int
) -> TimedRoutes:
    """Try the rivals and ``count`` routes, and only then open the sealed part for the best."""
    plan, seed = study.plan, study.plan.seed or 0
    searched, sealed = (
        Scorer(study, part, "agreement", 1) for part in parts_of(plan.questions, seed)
    )
    search = GentlestSearch(
        scorer=searched.answered("Answering unpruned"),
        space=space,
        stage="encode",
        timed=timed,
        seed=seed,
        together=population,
        target=target,
    )
    trials = sorted(search.trials(len(space.first) + count), key=lambda t: -(t.speed_up or 0))
    front, best = speed_front(trials, search.kl), search.best()
    assert best
    assert plan.hardware
    finalists = list(dict.fromkeys([best.recipe, *space.first]))
    sealed.obtain([BASELINE.recipe, *finalists], "Scoring on the sealed part")
    score = partial(_sealed, sealed, finalists, timed)
    return TimedRoutes(
        model=plan.model,
        fingerprint=str(plan.model_fingerprint),
        hardware=plan.hardware,
        depth=space.depth,
        target=target,
        reached=not search.shortfall(best),
        questions={"scout": len(searched.questions), "sealed": len(sealed.questions)},
        possible=space.size,
        tried=sum(space.holds(trial.recipe) for trial in trials),
        searched=score(best.recipe),
        beside=list(map(score, finalists[1:])),
        scouted=[
            Scouted(str(t.recipe.encoder), search.kl(t), t.speed_up or 1, t in front)
            for t in search.ended
        ],
    )


def _sealed(scorer: Scorer, finalists: list[Recipe], timed: int, recipe: Recipe) -> Sealed:
    """The first of the ``finalists`` is the pick."""
    questions, stock, pick = scorer.study.plan.questions, BASELINE.recipe, finalists[0]
    labelled = all(question.answers for question in questions)

    def above(own: Recipe, other: Recipe, measure: str) -> Estimate:
        gaps = scorer.values(own, measure) - scorer.values(other, measure)
        bounds = POINTS if measure == "score" else POSITIVE if other == stock else UNBOUNDED
        gaps *= 100 if measure == "score" else 1
        value, interval = mean_over_cells(gaps, scorer.questions, cells_of(questions), bounds)
        return Estimate(value, None if own == other else interval)

    def speedup(stage: str) -> Estimate:
        by_round = scorer.speedups(finalists, timed, stage, final_rounds(finalists))[recipe]
        return Estimate(*median_of([*chain(*by_round)]))

    return Sealed(
        encoder=str(recipe.encoder),
        kl=above(recipe, stock, "kl"),
        kl_above_searched=above(recipe, pick, "kl"),
        points_lost=above(stock, recipe, "score") if labelled else None,
        points_above_searched=above(pick, recipe, "score") if labelled else None,
        encoder_speedup=speedup("encode"),
        first_token_speedup=speedup("first_token"),
    )
