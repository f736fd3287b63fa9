"""Which recipes to try next, by Optuna's tree-structured Parzen estimator."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from prunescope.core.recipe import Recipe
from prunescope.methods.framework.encoder import LOW_PRECISIONS
from prunescope.studies.measuring import BASELINE
from prunescope.studies.tuning.space import BUDGETS, Space

_AT_RANDOM, _PATIENCE = 4, 12


def proposals(space: Space, costs: Mapping[Recipe, float], seed: int) -> Iterator[Recipe]:
    """Untried recipes until there are none. The same ``costs`` and ``seed`` give the same ones."""
    seen = {BASELINE, *costs}
    for source in (space.openings(), _suggested(space, costs, seed, seen), _shuffled(space, seed)):
        for recipe in source:
            if recipe not in seen:
                seen.add(recipe)
                yield recipe


def _suggested(
    space: Space, costs: Mapping[Recipe, float], seed: int, seen: set[Recipe]
) -> Iterator[Recipe]:
    """Until it only repeats itself."""
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    axes: dict[str, Any] = {
        "method": CategoricalDistribution(list(space.methods)),
        "budget": IntDistribution(0, len(BUDGETS) - 1),
        "size": IntDistribution(0, len(space.sizes) - 1),
        "reduction": CategoricalDistribution(space.reductions),
        "precision": CategoricalDistribution(space.precisions),
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_AT_RANDOM, seed=seed % 2**32)
    study = optuna.create_study(sampler=sampler)  # in memory: the stored answers rebuild it
    for recipe, cost in costs.items():
        point = _point_of(recipe, space)
        known = {name: axes[name] for name in point}
        study.add_trial(optuna.trial.create_trial(params=point, distributions=known, value=cost))
    repeats = 0
    while repeats < _PATIENCE:
        point = study.ask(axes).params
        sizes, size = space.methods[point["method"]], space.sizes[point["size"]]
        point |= {"budget": BUDGETS[point["budget"]], "size": size if size in sizes else sizes[-1]}
        recipe = space.recipe(**point)
        repeats = repeats + 1 if recipe in seen else 0
        yield recipe


def _point_of(recipe: Recipe, space: Space) -> dict[str, Any]:
    """A preset may lie off the axes, and then says nothing of those."""
    parts = (recipe.encoder or "").split("+")
    precision = parts.pop() if parts[-1] in LOW_PRECISIONS else None
    point: dict[str, Any] = {
        "size": space.sizes.index((recipe.tiles, recipe.frames)),
        "precision": precision,
    }
    if (reduction := "+".join(parts) or None) in space.reductions:
        point["reduction"] = reduction
    if recipe.method in space.methods:
        point["method"] = recipe.method
        gaps = [abs(budget - (recipe.budget or 1)) for budget in BUDGETS]
        point["budget"] = gaps.index(min(gaps))
    return point


def _shuffled(space: Space, seed: int) -> Iterator[Recipe]:
    recipes = space.recipes()
    yield from random.Random(seed).sample(recipes, len(recipes))
