"""How well the two route searches do on synthetic landscapes. No model is run."""

import math
import random
from collections.abc import Callable
from functools import cache
from itertools import combinations, islice
from statistics import fmean

import numpy as np

from prunescope.core.recipe import Recipe
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.records.routes import Route
from prunescope.studies.routes.evolution import Damage, Judge, by_loss, scout_routes
from prunescope.studies.routes.search import damage_of
from prunescope.studies.routes.speedup import EncoderSpace, route_cost
from prunescope.studies.tuning.search import proposals

WIDE = EncoderSpace(depth=12, max_merges=6, max_skips=2, precisions=["int8", "bf16"])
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


def timed_landscape(seed: int) -> Callable[[Recipe], tuple[float, float]]:
    """The KL and speed-up on `WIDE`. Early merges do most harm, and bf16 is slow."""
    merging, rounding = np.random.default_rng(seed).lognormal(0, 1, (2, WIDE.depth))
    factors = {None: 1, "int8": 0.6, "bf16": 1.5}

    def point(recipe: Recipe) -> tuple[float, float]:
        route = make_encoder(recipe.encoder)
        merges, blocks = route.merges_before, set(range(WIDE.depth)).difference(route.skipped)
        time = sum(
            0.8 ** sum(at <= block for at in merges) * factors[route.precision_of(block)]
            for block in blocks
        )
        kl = sum(merging[at] * 4 / (1 + at) for at in merges) + 20 * len(route.skipped)
        return kl + sum(rounding[n] for n in blocks if route.precision_of(n)) / 4, WIDE.depth / time

    return point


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
    """The least damage at the target speed-up, of the search and of as many random routes."""
    judge, chance = timed_landscape(seed), random.Random(seed)
    costs: dict[Recipe, float] = {}
    for _ in range(generations):
        batch = list(islice(proposals(WIDE, costs, 1000 * seed + len(costs)), population))
        costs |= {recipe: route_cost(*judge(recipe), _TARGET) for recipe in batch}
    points = ({name: chance.choice(axis) for name, axis in WIDE.axes.items()} for _ in costs)
    searched, drawn = (
        min((kl for kl, speedup in map(judge, tried) if speedup >= _TARGET), default=math.inf)
        for tried in (costs, map(WIDE.recipe_at, points))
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
