"""Turns the keywords of `run`, `compare` and `evaluate` into recipes."""

from dataclasses import replace
from os import PathLike
from typing import Any

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe, knob_pairs
from prunescope.methods.framework.recipe import resolve
from prunescope.studies.grid import Knobs, knobs_by_method, listed, method_named


def as_recipe(given: object) -> Recipe:
    """The keyword ``recipe``: a Recipe, the path of a saved one, or None."""
    if isinstance(given, str | PathLike):
        return Recipe.load(given)
    if given is None or isinstance(given, Recipe):
        return given or Recipe()
    raise InputError(
        f"recipe must be a Recipe or the path of one, not {type(given).__name__}. "
        "A run's own is run.to_recipe()."
    )


def split_knobs_off(recipe: object, keywords: dict[str, Any]) -> tuple[Recipe, Knobs]:
    """The recipe under ``keywords``, and the knobs that are not for its own method alone."""
    base, knobs = as_recipe(recipe), knob_pairs(keywords.get("set"))
    if base.method is None:
        base, knobs = replace(base, set={}), list({**base.set, **dict(knobs)}.items())
    return base.override(**keywords | {"set": None}), knobs


def compared_recipes(methods: object, recipe: object, keywords: dict[str, Any]) -> list[Recipe]:
    """One for each of ``methods``, which are names or recipes. ``keywords`` override them all."""
    if keywords.get("method") is not None:
        raise InputError('compare takes a list, as in methods=["dive", "carve"], and not method=.')
    base, knobs = split_knobs_off(recipe, keywords)
    recipes = [
        _compared(item, base, keywords | {"set": None}) for item in listed(methods, "method")
    ]
    if len({one.unpruned() for one in recipes}) > 1:
        raise InputError(
            "Compared recipes share one unpruned run, so their frames, tiles, window, crop, "
            "sampling and max_new_tokens must agree. The method downscale compares a smaller "
            "input."
        )
    chosen = [resolve(one).method for one in recipes]
    own = knobs_by_method(chosen, knobs)
    return [
        one.override(set=dict(own[method.name]))
        for one, method in zip(recipes, chosen, strict=True)
    ]


def _compared(item: object, base: Recipe, keywords: dict[str, Any]) -> Recipe:
    if not isinstance(item, Recipe):
        return base.override(method=method_named(item).name)
    # The method is named again, or a shared budget would turn an unpruned recipe into DIVE.
    keywords = {**keywords, "method": item.method}
    return base.override(**item.to_dict()).override(**keywords)
