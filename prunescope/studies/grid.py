"""The recipes of a sweep: every method at every budget, knob value and encoder, and controls."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from prunescope.core.budget import Budget, parse_budget
from prunescope.core.defaults import SMALLER_INPUT, UNPRUNED
from prunescope.core.errors import InputError, require_count, require_text, unknown
from prunescope.core.layout import MediaKind, layout_kind
from prunescope.core.recipe import Recipe, plain_name
from prunescope.methods.framework.base import Method, takes_budget
from prunescope.methods.framework.knobs import changed_knobs, knobs_of
from prunescope.methods.framework.recipe import ResolvedRecipe, resolve
from prunescope.methods.framework.reversal import Reversed
from prunescope.records.questions import PromptOptions
from prunescope.records.sweep import REVERSED, RIVAL, recipe_id

Knobs = Sequence[tuple[str, object]]
"""Each name is ``KNOB``, for all the methods that have it, or ``METHOD.KNOB``."""


def listed(given: object, what: str) -> list[object]:
    """The items of a list or of text such as ``dive,random``. Anything else is one item."""
    if isinstance(given, str):
        given = given.replace(" %", "%").replace(",", " ").split()
    if not (items := list(given) if isinstance(given, Iterable) else [given]):
        raise InputError(f"Give at least one {what}.")
    return items


def counts_of(given: object, what: str) -> list[int]:
    """``what`` is frames or tiles."""
    counts = listed(given, f"count of {what}")
    return [require_count(what, int(str(n)) if str(n).isdecimal() else n) for n in counts]


def recipe_grid(
    methods: object,
    budgets: object,
    knobs: Knobs = (),
    encoders: Sequence[Recipe] = (),
    frames: Sequence[int] = (),
    tiles: Sequence[int] = (),
) -> list[Recipe]:
    """A knob's value may be a list, or text such as ``1,2``. The largest size goes unnamed."""
    amounts = [parse_budget(budget) for budget in listed(budgets, "budget")]
    specs = [resolve(recipe).encoder.spec for recipe in encoders] or [None]
    # Frames are of clips and scans and tiles of pictures, so they are not crossed.
    sizes = [Recipe(frames=count) for count in sorted(set(frames))[:-1]]
    sizes += [*(Recipe(tiles=count) for count in sorted(set(tiles))[:-1]), Recipe()]
    recipes = (
        size.override(method=method.name, budget=budget, set=changed_knobs(method), encoder=spec)
        for spec, size in product(specs, sizes)
        for method in _configured(
            [*listed(methods, "method"), *[UNPRUNED] * bool(size.tiles)], knobs
        )
        for budget in _budgets_of(method, amounts)
    )
    return _distinct(recipe for recipe in recipes if not (recipe.tiles == 1 and _glances(recipe)))


def _glances(recipe: Recipe) -> bool:
    return any("overview_attention" in method.reads for method in resolve(recipe).methods)


def with_controls(
    recipes: Sequence[Recipe], *, optional: bool = True, shrinks: bool = True
) -> list[Recipe]:
    """The unpruned model, and a smaller input after each cut before the encoder.

    The ``optional`` ones are fewer tiles or frames at each budget, if the input ``shrinks`` at
    all; each ranking reversed at its first budget; and the floor.
    """
    reversals: dict[str | None, Recipe] = {}
    for recipe in recipes:
        plain = not (recipe.set or recipe.encoder or recipe.frames or recipe.tiles)
        if plain and recipe.method != "random" and resolve(recipe).method.nested:
            reversals.setdefault(
                recipe.method, replace(recipe, method=f"{recipe.method}{REVERSED}")
            )
    smaller = [
        Recipe(method=SMALLER_INPUT, budget=r.budget) for r in recipes if r.budget and shrinks
    ]
    controls = [*smaller, *reversals.values(), Recipe(method="manual")] if optional else []
    paired = (one for recipe in recipes for one in (recipe, *_rival_of(recipe)))
    return _distinct([Recipe(method=UNPRUNED), *paired, *controls])


def can_shrink(options: PromptOptions, kinds: set[MediaKind]) -> bool:
    """Whether any of these kinds of input has tiles or frames to spare."""
    return any(
        (options.tiles if layout_kind(kind) == "image" else options.frames) != 1 for kind in kinds
    )


def is_timed(recipe: Recipe) -> bool:
    """A reversed control is not, as nobody would deploy one."""
    return not str(recipe.method).endswith(REVERSED)


def at_budget_of(other: Recipe, recipe: Recipe) -> bool:
    """Whether ``other`` has the same budget, or takes none. One token is not 100%."""
    return other.budget is None or Recipe(budget=other.budget) == Recipe(budget=recipe.budget)


def without_rival(recipe: Recipe) -> Recipe:
    """For a smaller input like some method, that method. Any other recipe stays as it is."""
    return replace(recipe, method=str(recipe.method).removeprefix(RIVAL))


def _rival_of(recipe: Recipe) -> list[Recipe]:
    if (choice := resolve(recipe).block_choice) is None:
        return []
    budget = choice.budget if takes_budget(choice.method) else None
    first = Recipe(budget=budget, set=changed_knobs(choice.method), frames=recipe.frames)
    return [
        replace(
            first,
            tiles=recipe.tiles,
            method=RIVAL + choice.method.name,
            encoder=choice.encoder.spec,
        )
    ]


def _stages(recipe: Recipe) -> ResolvedRecipe:
    return resolve(without_rival(recipe))


def shuffled_for(fingerprint: str, recipe: Recipe) -> Recipe:
    """Random selection with a seed of this input's own, or it would keep the same places in all."""
    if recipe.method != "random":
        return recipe
    seed = int(recipe.set.get("seed", 0)) + zlib.crc32(fingerprint.encode())
    return recipe.override(set={"seed": seed % 2**32})


def suited_kinds(recipe: Recipe) -> set[MediaKind]:
    return _stages(recipe).suits


def methods_of(recipe: Recipe) -> list[Method]:
    """Its token method, and any that its encoder names."""
    return [
        method.ranker if isinstance(method, Reversed) else method
        for method in _stages(recipe).methods
    ]


def uses_trained_scorer(recipe: Recipe) -> bool:
    return any("trained_saliency" in method.reads for method in _stages(recipe).methods)


def check_suited(recipes: Sequence[Recipe], kinds: set[MediaKind]) -> None:
    """A method is left out for the inputs that it does not suit, but must suit some."""
    for recipe in recipes:
        if not kinds & suited_kinds(recipe):
            _stages(recipe).check_kind(min(kinds))


def knobs_by_method(methods: Sequence[Method], knobs: Knobs) -> dict[str, list[tuple[str, object]]]:
    known = {method.name: [knob.name for knob in knobs_of(type(method))] for method in methods}
    found: dict[str, list[tuple[str, object]]] = {name: [] for name in known}
    for target, value in knobs:
        owner, _, name = str(target).strip().lower().rpartition(".")
        if owner and owner not in known:
            raise InputError(f"--set names the method {owner!r}, which is not in --methods.")
        named, name = [owner] if owner else list(known), plain_name(name)
        if not (takers := [method for method in named if name in known[method]]):
            raise unknown("knob", name, sorted({knob for m in named for knob in known[m]}))
        for method in takers:
            found[method].append((name, value))
    return found


def method_named(name: object) -> Method:
    return resolve(Recipe(method=require_text("A method's name", name))).method


def _configured(names: Sequence[object], knobs: Knobs) -> Iterator[Method]:
    methods = {method.name: method for method in map(method_named, names)}
    for name, pairs in knobs_by_method(list(methods.values()), knobs).items():
        declared = knobs_of(type(methods[name]))
        free_text = {k.name for k in declared if isinstance(k.default, str) and not k.choices}
        choices: dict[str, list[object]] = {}
        for knob, given in pairs:
            if isinstance(given, str):
                given = [given] if knob in free_text else map(str.strip, given.split(","))
            choices.setdefault(knob, []).extend(listed(given, f"value of {knob}"))
        for values in product(*choices.values()):
            yield resolve(Recipe(method=name, set=dict(zip(choices, values, strict=True)))).method


def _budgets_of(method: Method, budgets: Sequence[Budget]) -> Sequence[Budget | None]:
    return budgets if takes_budget(method) else [None]


def _distinct(recipes: Iterable[Recipe]) -> list[Recipe]:
    by_id: dict[str, Recipe] = {}
    for recipe in recipes:
        if (other := by_id.setdefault(recipe_id(recipe), recipe)) != recipe:
            raise InputError(f"{other} and {recipe} are too alike to be stored apart.")
    return list(by_id.values())
