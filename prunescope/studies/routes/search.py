"""The whole search: scout, develop, select, freeze, and only then open the sealed split."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median

from prunescope.core.errors import InputError
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.records.routes import Candidate, Frozen, Route, Routes, ScoutBest
from prunescope.records.study import Arm
from prunescope.studies.routes.damage import DamageScorer, recipe_of, spec_of
from prunescope.studies.routes.evolution import (
    SEEDS,
    Damage,
    Damages,
    by_loss,
    check_exhaustive,
    random_routes,
    scout_routes,
)
from prunescope.studies.splits import few

_SHORTLIST = _RANDOM_ROUTES = 3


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
