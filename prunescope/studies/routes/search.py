"""The search for blocks to skip: scout, develop, select, freeze, and only then open the seal."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from statistics import fmean, median, pstdev
from typing import get_args

import numpy as np

from prunescope.core.errors import InputError, unknown
from prunescope.core.recipe import Recipe
from prunescope.methods.framework.encoder import blocks_spec
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.records.questions import Question
from prunescope.records.routes import Candidate, Frozen, Route, Routes, ScoutBest, Split
from prunescope.records.study import BASELINE, Arm, Interval
from prunescope.studies.routes.evolution import (
    SEEDS,
    Damage,
    Damages,
    by_loss,
    check_exhaustive,
    random_routes,
    scout_routes,
)
from prunescope.studies.splits import (
    POINTS,
    cell_means,
    cells_of,
    few,
    flat,
    mean_over_cells,
    split,
)
from prunescope.studies.statistics import POSITIVE, UNBOUNDED, Floats
from prunescope.studies.study import AnswerStudy

_SHORTLIST = _RANDOM_ROUTES = 3


def spec_of(route: Route) -> str:
    return blocks_spec("skip", route)


def recipe_of(encoder: str | None) -> Recipe:
    return BASELINE.recipe.override(encoder=encoder)


class DamageScorer:
    """What an encoder reduction costs on each split, with every cell weighing the same."""

    def __init__(self, study: AnswerStudy, capability: str | None) -> None:
        self.study, self.capability, plan = study, capability, study.plan
        self.cells = cells_of(plan.questions)
        # 20, 20, 20 and 40% of the inputs.
        parts = split(plan.questions, plan.seed or 0, get_args(Split), (3, 0, 1, 2, 3))
        self.splits: dict[Split, list[Question]] = {name: flat(own) for name, own in parts.items()}
        self.labelled = all(question.answers for question in plan.questions)
        self._capability_of = {self.cells[q.id]: q.capability for q in plan.questions}
        if capability and capability not in (known := set(self._capability_of.values())):
            raise unknown("capability", capability, sorted(known))
        for name, questions in self.splits.items():
            if capability and all(question.capability != capability for question in questions):
                raise InputError(
                    f"Too few inputs have {capability!r} questions: the {name} split gets none."
                )

    def run(self, encoders: Sequence[str], split: Split) -> None:
        arms = [Arm(recipe_of(encoder)) for encoder in dict.fromkeys([None, *encoders])]
        title = f"Scoring {len(arms) - 1} routes on the {split} split"
        self.study.obtain(self.splits[split], arms, title)

    def judge(self, routes: Sequence[Route], *splits: Split) -> Damages:
        for name in splits:
            self.run([spec_of(route) for route in routes], name)
        questions = [question for name in splits for question in self.splits[name]]
        return {route: self._damage(self.by_cell(spec_of(route), questions)) for route in routes}

    def by_cell(self, encoder: str, questions: Sequence[Question]) -> dict[str, float]:
        return cell_means(self.harm(encoder, questions), questions, self.cells)

    def by_capability(self, encoder: str, questions: Sequence[Question]) -> dict[str, float]:
        cells = self.by_cell(encoder, questions)
        return {
            name: fmean(harm for cell, harm in cells.items() if self._capability_of[cell] == name)
            for name in sorted({self._capability_of[cell] for cell in cells})
        }

    def harm(self, encoder: str, questions: Sequence[Question]) -> Floats:
        """Each question's points of accuracy lost, or with no labels, its KL."""
        values, arm = partial(self.study.values, questions), Arm(recipe_of(encoder))
        if not self.labelled:
            return values(arm, "kl")
        return 100 * (values(BASELINE, "score") - values(arm, "score"))

    def sealed(
        self, encoders: Sequence[str], rivals: Sequence[str] = ()
    ) -> tuple[float, Interval | None]:
        """The mean damage of ``encoders`` over the cells, less that of any ``rivals``."""
        questions = self.splits["sealed"]
        harm = np.mean([self.harm(encoder, questions) for encoder in encoders], axis=0)
        if rivals:
            harm -= np.mean([self.harm(encoder, questions) for encoder in rivals], axis=0)
        wanted = [self._targets(self.cells[question.id]) for question in questions]
        bounds = POINTS if self.labelled else UNBOUNDED if rivals else POSITIVE
        value, interval = mean_over_cells(
            np.where(wanted, harm, np.nan), questions, self.cells, bounds
        )
        return value, None if encoders == rivals else interval

    def collateral(self, encoders: Sequence[str]) -> float | None:
        """The sealed damage to the cells that the search is not for."""
        cells = [self.by_cell(encoder, self.splits["sealed"]) for encoder in encoders]
        others = [harm for one in cells for cell, harm in one.items() if not self._targets(cell)]
        return fmean(others) if others else None

    def _targets(self, cell: str) -> bool:
        return self.capability in (None, self._capability_of[cell])

    def _damage(self, by_cell: dict[str, float]) -> Damage:
        own = [harm for cell, harm in by_cell.items() if self._targets(cell)]
        others = [harm for cell, harm in by_cell.items() if not self._targets(cell)]
        return damage_of(own, (others or [0]) if self.capability else None)


def damage_of(cells: Sequence[float], others: Sequence[float] | None = None) -> Damage:
    """A route's objectives and loss. ``others`` are the cells of the capabilities it is not for."""
    mean, worst, spread = fmean(cells), max(cells), pstdev(cells)
    if others is None:
        return Damage((mean, worst, spread), 0.5 * mean + 0.3 * worst + 0.2 * spread)
    collateral = fmean(others)
    loss = 0.45 * mean + 0.3 * worst + 0.15 * collateral + 0.1 * spread
    return Damage((mean, worst, collateral, spread), loss)


@dataclass(frozen=True)
class SkipSearch:
    skip: int
    population: int
    generations: int
    exhaustive: bool | None
    """Whether to try every route. If None, that is done where there are few."""
    all_pairs: bool
    beside: Sequence[str]
    """Other encoder reductions, to be scored on the sealed split too."""
    timed: int


def search_routes(scorer: DamageScorer, search: SkipSearch) -> Routes:
    model = scorer.study.workers.describe()
    depth, size = model.encoder_depth, search.skip
    if size >= depth:
        raise InputError(f"Cannot skip {size} blocks: this encoder has {depth}, and one must run.")
    check_exhaustive(search.exhaustive, math.comb(depth, size))  # before any work
    scouted: dict[Route, Damage] = {}

    def scout(routes: Sequence[Route]) -> Damages:
        scouted.update(damages := scorer.judge(routes, "scout"))
        return damages

    singles = [(block,) for block in range(depth)]
    windows = [tuple(range(first, first + size)) for first in range(depth - size + 1)]
    pairs = list(combinations(range(depth), 2)) if search.all_pairs else []
    scout([*singles, *windows, *pairs])  # at once, so that they share their leading blocks
    history, finalists = scout_routes(
        scout, depth, size, search.population, search.generations, search.exhaustive
    )

    # The controls are chosen with the later splits too, or the search would win by seeing more.
    scorer.run([spec_of(route) for route in (*singles, *finalists)], "development")
    gentlest = by_loss(scorer.judge(singles, "scout", "development"))[:size]
    shortlist = by_loss(scorer.judge(finalists, "development"))[:_SHORTLIST]
    best_windows = by_loss(scouted, windows)[:_SHORTLIST]
    selected = scorer.judge([*shortlist, *best_windows], "selection")
    frozen = {
        "searched": by_loss(selected, shortlist)[:1],
        "independent": [tuple(sorted(block for (block,) in gentlest))],
        "contiguous": by_loss(selected, best_windows)[:1],
        "random": random_routes(depth, size, _RANDOM_ROUTES, random.Random(SEEDS[0])),
    }

    specs = {name: [spec_of(route) for route in routes] for name, routes in frozen.items()}
    everything = [*(spec for group in specs.values() for spec in group), *search.beside]
    scorer.run(everything, "sealed")
    timed = [Arm(recipe_of(spec)) for spec in dict.fromkeys([None, *everything])]
    scorer.study.time(few(scorer.splits["sealed"], search.timed), timed)
    sealed = {name: _sealed(scorer, group, specs["searched"]) for name, group in specs.items()}
    seen = [*scorer.splits["scout"], *scorer.splits["development"]]
    by_block = [scorer.by_capability(spec_of(single), seen) for single in singles]
    return Routes(
        model=scorer.study.plan.model,
        fingerprint=model.fingerprint,
        depth=depth,
        capability=scorer.capability,
        damage="accuracy" if scorer.labelled else "kl",
        questions={name: len(questions) for name, questions in scorer.splits.items()},
        cells=dict(sorted(Counter(scorer.cells.values()).items())),
        searched=sealed["searched"],
        independent=sealed["independent"],
        contiguous=sealed["contiguous"],
        random=sealed["random"],
        beside=[_sealed(scorer, [spec], specs["searched"]) for spec in search.beside],
        scout_best=_scout_best(scouted, history, depth, size),
        damage_by_block={name: [block[name] for block in by_block] for name in by_block[0]},
        interactions=interactions({route: d.objectives[0] for route, d in scouted.items()}, depth),
        candidates=history,
    )


def interactions(damage: dict[Route, float], depth: int) -> list[list[float | None]]:
    """What a pair costs beyond the sum of its blocks; None where the pair was not scored."""

    def excess(first: int, second: int) -> float | None:
        pair = damage.get((min(first, second), max(first, second)))
        return None if pair is None else pair - damage[first,] - damage[second,]

    return [[excess(first, second) for second in range(depth)] for first in range(depth)]


def _scout_best(scouted: Damages, history: list[Candidate], depth: int, size: int) -> ScoutBest:
    ranked = by_loss(scouted, (route for route in scouted if len(route) == size))
    lowest = scouted[ranked[0]].loss
    found = min(candidate.loss for candidate in history) <= lowest
    visited = len({candidate.blocks for candidate in history})
    return ScoutBest(ranked[0], lowest, found, visited, len(ranked), math.comb(depth, size))


def _sealed(scorer: DamageScorer, encoders: list[str], searched: list[str]) -> Frozen:
    def speedup(stage: str) -> float | None:
        arms, questions = map(Arm, map(recipe_of, encoders)), scorer.splits["sealed"]
        ratios = [ratio for arm in arms for ratio in scorer.study.speedups(questions, arm, stage)]
        return median(ratios) if ratios else None

    damage, interval = scorer.sealed(encoders)
    excess, excess_interval = scorer.sealed(encoders, searched)
    routes = [make_encoder(spec).skipped for spec in encoders]
    return Frozen(
        blocks=routes[0],
        encoder=encoders[0],
        sealed_damage=damage,
        interval=interval,
        collateral=scorer.collateral(encoders),
        above_searched=excess,
        above_searched_interval=excess_interval,
        encoder_speedup=speedup("encode"),
        first_token_speedup=speedup("first_token"),
        averaged_over=routes if len(routes) > 1 else [],
    )
