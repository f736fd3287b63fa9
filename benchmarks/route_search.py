"""How well the two route searches do on synthetic landscapes. No model is run."""

import math
import random
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from statistics import fmean

import numpy as np

from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.records.routes import Route
from prunescope.studies.routes.damage import damage_of
from prunescope.studies.routes.evolution import Damage, Judge, by_loss, scout_routes
from prunescope.studies.routes.proposing import Point, Points, explore
from prunescope.studies.routes.space import Space

WIDE = Space(depth=12, max_merges=6, max_skips=2, precisions=["int8", "bf16"])
_LANDSCAPES, _TARGET = 30, 1.8


def planted_damage(seed: int, depth: int = 16) -> Judge:
    """The two gentlest blocks cover for each other, and two middling ones cancel out."""
    chance = np.random.default_rng(seed)
    alone = chance.uniform(1, 10, (depth, 1)) + chance.uniform(0, 1, (depth, 4))  # blocks by cells
    ranked = alone.mean(axis=1).argsort().tolist()
    planted = {frozenset(ranked[:2]): 15, frozenset([ranked[3], ranked[7]]): -7}

    @cache
    def damage(route: Route) -> Damage:
        extra = sum(harm for pair, harm in planted.items() if pair <= set(route))
        return damage_of((alone[list(route)].sum(axis=0) + extra).tolist())

    return lambda routes: {route: damage(route) for route in routes}


def timed_landscape(seed: int) -> Callable[[Sequence[EncoderPlan]], Points]:
    """On `WIDE`. Early merges and a few blocks' rounding do most harm, and bf16 is slow."""
    merging, rounding = np.random.default_rng(seed).lognormal(0, 1, (2, WIDE.depth))
    factors = {None: 1, "int8": 0.6, "bf16": 1.5}

    def point(route: EncoderPlan) -> Point:
        merges = route.merges_before
        time = sum(
            0.8 ** sum(at <= block for at in merges) * factors[route.precision_of(block)]
            for block in range(WIDE.depth)
            if block not in route.skipped
        )
        kl = sum(merging[at] * 4 / (1 + at) for at in merges) + 20 * len(route.skipped)
        return Point(kl + sum(rounding[WIDE.lowered(route)]) / 4, WIDE.depth / time)

    return lambda routes: {route: point(route) for route in routes}


def optima_found(
    depth: int, size: int, population: int, generations: int, exhaustive: bool | None
) -> tuple[int, int, float]:
    """How often it finds the optimum, and beats independent ranking; and the routes visited."""
    found, better, visited = 0, 0, []
    for seed in range(_LANDSCAPES):
        judge = planted_damage(seed, depth)
        history, finalists = scout_routes(judge, depth, size, population, generations, exhaustive)
        damages = judge(list(combinations(range(depth), size)))
        gentlest = by_loss(judge([(block,) for block in range(depth)]))[:size]
        independent = tuple(sorted(block for (block,) in gentlest))
        pick = by_loss(damages, finalists)[0]
        found += pick == by_loss(damages)[0]
        better += damages[pick].loss < damages[independent].loss
        visited.append(len({candidate.blocks for candidate in history}))
    return found, better, fmean(visited)


def least_damage(seed: int, population: int, generations: int) -> tuple[float, float]:
    """At the target speed-up: of the timed search, and of as many random routes."""
    judge, chance = timed_landscape(seed), random.Random(seed)
    points = explore(judge, WIDE, _TARGET, population, generations, seed)
    searched, drawn = (
        min((point.kl for point in tried.values() if point.speedup >= _TARGET), default=math.inf)
        for tried in (points, judge([WIDE.drawn(chance) for _ in points]))
    )
    return searched, drawn


def main() -> None:
    for depth, size, population, generations, exhaustive in (
        (12, 2, 12, 3, None),
        (12, 2, 12, 3, False),
        (16, 4, 12, 3, None),
        (16, 4, 24, 16, None),
        (16, 4, 12, 3, True),
    ):
        found, better, visited = optima_found(depth, size, population, generations, exhaustive)
        print(
            f"--skip {size} of {depth}, {population=}, {generations=}, {exhaustive=}: the optimum "
            f"on {found} of {_LANDSCAPES}, better than independent ranking on {better}, "
            f"{visited:.0f} routes visited"
        )
    searched, drawn = np.array([least_damage(seed, 12, 3) for seed in range(_LANDSCAPES)]).T
    print(
        f"--speedup {_TARGET}: less damage than as many random routes on {sum(searched < drawn)} "
        f"of {_LANDSCAPES}, more on {sum(searched > drawn)}; "
        f"the median ratio is {np.median(searched / drawn):.2f}"
    )


if __name__ == "__main__":
    main()
