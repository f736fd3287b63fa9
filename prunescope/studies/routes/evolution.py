"""The evolutionary search over sets of exactly K blocks. It knows no model."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from prunescope.core.errors import InputError
from prunescope.records.routes import Candidate, Route

SEEDS = (20260715, 20260716, 20260717)
_FINALISTS = 2  # of each seed
_MOST_TRIED = 50_000


@dataclass(frozen=True)
class Damage:
    objectives: tuple[float, ...]
    """The mean over cells first, then the worst. All are to be made small."""
    loss: float


Damages = Mapping[Route, Damage]
Judge = Callable[[Sequence[Route]], Damages]


def by_loss(damages: Damages, routes: Iterable[Route] | None = None) -> list[Route]:
    return sorted(damages if routes is None else routes, key=lambda r: (damages[r].loss, r))


def pareto_front(routes: Sequence[Route], damages: Damages) -> list[Route]:
    def dominates(one: Route, other: Route) -> bool:
        own, theirs = damages[one].objectives, damages[other].objectives
        return own != theirs and all(a <= b for a, b in zip(own, theirs, strict=True))

    rivals = by_loss(damages, routes)  # those that are most likely to dominate come first
    return [route for route in routes if not any(dominates(rival, route) for rival in rivals)]


def pareto_fronts(routes: Sequence[Route], damages: Damages) -> list[list[Route]]:
    fronts, left = [], list(routes)
    while left:
        fronts.append(pareto_front(left, damages))
        left = [route for route in left if route not in fronts[-1]]
    return fronts


def crowding(front: Sequence[Route], damages: Damages) -> dict[Route, float]:
    distance = dict.fromkeys(front, math.inf if len(front) <= 2 else 0.0)
    for values in zip(*(damages[route].objectives for route in front), strict=True):
        if span := max(values) - min(values):
            ranked = sorted(zip(values, front, strict=True))
            distance[ranked[0][1]] = distance[ranked[-1][1]] = math.inf
            for (below, _), (_, route), (above, _) in zip(
                ranked, ranked[1:], ranked[2:], strict=False
            ):
                distance[route] += (above - below) / span
    return distance


def survivors(routes: Sequence[Route], damages: Damages, count: int) -> list[Route]:
    ranked: list[Route] = []
    for front in pareto_fronts(routes, damages):
        ranked += sorted(
            by_loss(damages, front), key=crowding(front, damages).__getitem__, reverse=True
        )
    return by_loss(damages, ranked[:count])


def crossover(first: Route, second: Route, chance: random.Random) -> Route:
    shared = set(first) & set(second)
    drawn = chance.sample(sorted(set(first) ^ set(second)), len(first) - len(shared))
    return tuple(sorted([*shared, *drawn]))


def mutate(route: Route, depth: int, chance: random.Random) -> Route:
    leaving, joining = chance.choice(route), chance.choice(sorted(set(range(depth)) - set(route)))
    return tuple(sorted({*route, joining} - {leaving}))


def random_routes(
    depth: int, size: int, count: int, chance: random.Random, taken: Sequence[Route] = ()
) -> list[Route]:
    """``taken``, filled up to ``count`` different routes, or to all that there are."""
    routes = dict.fromkeys(taken)
    while len(routes) < min(count, math.comb(depth, size)):
        routes[tuple(sorted(chance.sample(range(depth), size)))] = None
    return list(routes)


def check_exhaustive(exhaustive: bool | None, possible: int) -> None:
    if exhaustive and possible > _MOST_TRIED:
        raise InputError(
            f"--exhaustive would try {possible:,} routes, and the most is {_MOST_TRIED:,}. "
            "Allow fewer skips, merges or precisions."
        )


def tries_all(exhaustive: bool | None, possible: int, most_visited: int) -> bool:
    """Whether to try every route: if it is forced, or if a search could cost as much."""
    check_exhaustive(exhaustive, possible)
    return possible <= most_visited if exhaustive is None else exhaustive


def scout_routes(
    judge: Judge, depth: int, size: int, population: int, generations: int, exhaustive: bool | None
) -> tuple[list[Candidate], list[Route]]:
    """Search as `evolve` does, but try a small space whole, as one generation."""
    children = population - max(1, population // 2)
    most_visited = len(SEEDS) * (population + (generations - 1) * children)
    if not tries_all(exhaustive, math.comb(depth, size), most_visited):
        return evolve(judge, depth, size, population, generations)
    damages = judge(routes := list(combinations(range(depth), size)))
    front = set(pareto_front(routes, damages))
    history = [_candidate(SEEDS[0], 0, route, damages[route], route in front) for route in routes]
    return history, sorted(by_loss(damages)[: _FINALISTS * len(SEEDS)])


def evolve(
    judge: Judge, depth: int, size: int, population: int, generations: int
) -> tuple[list[Candidate], list[Route]]:
    """Every population's members, and the finalists. The seeds run in step, to share batches."""
    singles = judge([(block,) for block in range(depth)])
    gentlest = sorted(block for (block,) in by_loss(singles)[: size + 3])
    priors = sorted(combinations(gentlest, size), key=lambda r: sum(singles[b,].loss for b in r))
    chances = {seed: random.Random(seed) for seed in SEEDS}
    members = {
        seed: random_routes(depth, size, population, chance, priors[: population // 2])
        for seed, chance in chances.items()
    }
    history, finalists = [], []
    for generation in range(generations):
        damages = judge(sorted({route for routes in members.values() for route in routes}))
        for seed, routes in members.items():
            front = pareto_front(routes, damages)
            history += [_candidate(seed, generation, r, damages[r], r in front) for r in routes]
            if generation == generations - 1:
                finalists += by_loss(damages, front)[:_FINALISTS]
            parents = survivors(routes, damages, max(1, len(routes) // 2))
            members[seed] = _bred(parents, depth, len(routes), chances[seed])
    return history, sorted(set(finalists))


def _candidate(seed: int, generation: int, route: Route, damage: Damage, front: bool) -> Candidate:
    mean, worst, *_ = damage.objectives
    return Candidate(seed, generation, route, mean, worst, damage.loss, front)


def _bred(parents: list[Route], depth: int, count: int, chance: random.Random) -> list[Route]:
    routes = dict.fromkeys(parents)
    for attempt in range(20 * count):
        if len(routes) < count:
            first, second = (parents[at % len(parents)] for at in (attempt, 5 * attempt + 1))
            routes[mutate(crossover(first, second, chance), depth, chance)] = None
    return random_routes(depth, len(parents[0]), count, chance, list(routes))
