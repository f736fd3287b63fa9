"""Which routes a timed search tries next, given the damage and speed of those so far."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from prunescope.core.pareto import speed_front
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.studies.routes.space import Space
from prunescope.studies.statistics import Floats

_PARENTS = 3
_DRAWS = 100  # for each route that is wanted
_MARGIN = 1.02  # on the target, as the guess of a speed-up is not exact
_FIRST_GUESS, _GUESS_WEIGHT = 0.75, 0.05
_MERGE, _SKIP, _LOW = 1.0, 4.0, 0.05  # the damage expected in one block, before any is measured
_NOISE = 0.15  # how far a route's damage may lie from the sum of its parts, as a share


class Point(NamedTuple):
    kl: float
    speedup: float


Points = Mapping[EncoderPlan, Point]


def ranked(points: Points, target: float) -> list[EncoderPlan]:
    """Those that are fast enough, by least damage. Then the others, fastest first."""
    return sorted(points, key=lambda r: (max(0, target - points[r].speedup), points[r].kl, r.spec))


def front(points: Points) -> list[EncoderPlan]:
    """Those that no other beats in both damage and speed, fastest first."""
    routes = sorted(points, key=lambda r: (-points[r].speedup, points[r].kl, r.spec))
    return speed_front(routes, lambda route: points[route].kl)


def explore(
    judge: Callable[[Sequence[EncoderPlan]], Points],
    space: Space,
    target: float,
    population: int,
    generations: int,
    seed: int,
    given: Sequence[EncoderPlan] = (),
) -> Points:
    """Every route that was judged: those ``given``, and ``population`` in each generation.

    Judging is costly, so many routes are bred, and those that promise most are judged.
    """
    chance, points = random.Random(seed), dict[EncoderPlan, Point]()
    for generation in range(generations):
        known = {route: point for route, point in points.items() if space.holds(route)}
        batch, draws = [] if generation else list(given), range(_DRAWS * population)
        pool = [space.drawn(chance) for _ in draws]
        if parents := _parents(known, target):
            pool += [_child(space, chance.choice(parents), chance) for _ in draws]
        taken = {*points, *batch}
        new = [route for route in dict.fromkeys(pool) if route not in taken and space.holds(route)]
        speedup_of = fitted_speedup(space, known)
        shortfalls = np.array([max(0, _MARGIN * target - speedup_of(route)) for route in new])
        parts = _parts(space, new)
        for costs in _plausible_costs(space, known, min(population, len(new)), chance):
            best = int(np.lexsort((parts @ costs, shortfalls))[0])
            batch.append(new[best])
            shortfalls[best] = np.inf
        points |= judge(batch)
    return points


def fitted_speedup(space: Space, points: Points) -> Callable[[EncoderPlan], float]:
    """A guess, which only decides what is worth measuring.

    Each merge multiplies the time of all later blocks by one factor, and each low precision that
    of its own blocks by another. The factors are fitted to the measured routes.
    """

    def log_speedup(route: EncoderPlan, logs: Sequence[float]) -> float:
        by_precision = dict(zip([None, *space.precisions], [0, *logs[1:]], strict=True))
        merges, total = 0, 0.0
        for block in range(space.depth):
            merges += block in route.merges_before
            if block not in route.skipped:
                total += math.exp(merges * logs[0] + by_precision[route.precision_of(block)])
        return math.log(space.depth / total)

    start = np.full(1 + len(space.precisions), math.log(_FIRST_GUESS))

    def errors(logs: Sequence[float]) -> list[float]:
        misses = [log_speedup(r, logs) - math.log(point.speedup) for r, point in points.items()]
        return [*misses, *_GUESS_WEIGHT * (logs - start)]

    logs = least_squares(errors, start).x.tolist()
    return lambda route: math.exp(log_speedup(route, logs))


def _parts(space: Space, routes: Sequence[EncoderPlan]) -> Floats:
    """R x P flags: for each block, a merge before it, a skip, and each low precision."""
    flags = np.zeros((len(routes), 2 + len(space.precisions), space.depth))
    for own, route in zip(flags, routes, strict=True):
        own[0, list(route.merges_before)] = own[1, list(route.skipped)] = 1
        if route.precision:
            own[2 + space.precisions.index(route.precision), space.lowered(route)] = 1
    return flags.reshape(len(routes), flags.shape[1] * space.depth)


def _plausible_costs(space: Space, points: Points, count: int, chance: random.Random) -> Floats:
    """``count`` x P: Thompson samples of each part's damage, from a Bayesian linear model.

    A route's damage is taken to be the sum of its parts', and neighbouring blocks to be alike.
    """
    scales = np.array([_MERGE, _SKIP, *[_LOW] * len(space.precisions)])
    apart = np.subtract.outer(*[np.arange(space.depth)] * 2) / space.depth
    alike = 0.3 + 0.3 * np.exp(-((4 * apart) ** 2)) + 0.1 * np.eye(space.depth)
    mean, spread = np.repeat(scales, space.depth), np.kron(np.diag(scales**2), alike)
    parts, damage = _parts(space, list(points)), np.array([point.kl for point in points.values()])
    if damage.any():
        damage = damage * (parts @ mean).sum() / damage.sum()
        noise = np.diag((_NOISE * damage) ** 2 + 1e-6)
        gain = np.linalg.solve(parts @ spread @ parts.T + noise, parts @ spread).T
        mean, spread = mean + gain @ (damage - parts @ mean), spread - gain @ parts @ spread
    generator = np.random.default_rng(chance.getrandbits(32))
    drawn = generator.multivariate_normal(mean, spread, count, method="cholesky")
    return np.asarray(np.maximum(drawn, np.repeat(scales, space.depth) / 20))  # nothing is free


def _parents(points: Points, target: float) -> list[EncoderPlan]:
    """The best so far, and the fastest route on the front that falls short of the target."""
    short = [route for route in front(points) if points[route].speedup < target]
    return [*ranked(points, target)[:_PARENTS], *short[:1]]


def _child(space: Space, route: EncoderPlan, chance: random.Random) -> EncoderPlan:
    for _ in range(chance.randint(1, 3)):
        route = space.mutated(route, chance)
    return route
