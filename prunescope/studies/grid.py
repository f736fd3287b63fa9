"""The recipes of a sweep: every method at every budget, knob value and encoder, and controls."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from prunescope.core.defaults import SMALLER_INPUT, UNPRUNED
from prunescope.core.errors import InputError, require_count, require_text, unknown
from prunescope.core.layout import MediaKind, layout_kind
from prunescope.core.recipe import Budget, Recipe, parse_budget, plain_name
from prunescope.methods.framework.base import Method, takes_budget
from prunescope.methods.framework.knobs import changed_knobs, knobs_of
from prunescope.methods.framework.recipe import resolve
from prunescope.records.questions import PromptOptions
from prunescope.records.study import BASELINE, BLIND, Arm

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
    """Checked counts of ``what``, which is frames or tiles."""
    counts = listed(given, f"count of {what}")
    return [require_count(what, int(str(n)) if str(n).isdecimal() else n) for n in counts]


def recipe_grid(
    methods: object,
    budgets: object,
    knobs: Knobs = (),
    encoders: Sequence[Recipe] = (),
    frames: Sequence[int] = (),
    tiles: Sequence[int] = (),
    budget_counts: str = "kept",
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
    return _distinct(
        recipe.override(budget_counts=budget_counts) if recipe.budget else recipe
        for recipe in recipes
        if not (recipe.tiles == 1 and _glances(recipe))
    )


def _glances(recipe: Recipe) -> bool:
    return any("overview_attention" in method.reads for method in resolve(recipe).methods)


def with_controls(
    recipes: Sequence[Recipe], *, optional: bool = True, shrinks: bool = True
) -> list[Arm]:
    """The recipes as arms, with the unpruned model, and a rival for each cut before the encoder.

    The ``optional`` controls are fewer tiles or frames at each budget, if the input ``shrinks``
    at all; each ranking reversed at its first budget; and the floor.
    """
    arms, reversals = [BASELINE], dict[str | None, Arm]()
    for recipe in recipes:
        arms += [BLIND if recipe == BLIND.recipe else Arm(recipe), *_rival_of(recipe)]
        plain = not (recipe.set or recipe.encoder or recipe.frames or recipe.tiles)
        if plain and recipe.method != "random" and resolve(recipe).method.nested:
            reversals.setdefault(recipe.method, Arm(recipe, "reversed"))
    smaller = [
        Arm(Recipe(method=SMALLER_INPUT, budget=recipe.budget, budget_counts=recipe.budget_counts))
        for recipe in recipes
        if recipe.budget and shrinks
    ]
    return list(dict.fromkeys(arms + [*smaller, *reversals.values(), BLIND] * optional))


def _rival_of(recipe: Recipe) -> list[Arm]:
    if (choice := resolve(recipe).block_choice) is None:
        return []
    first = Recipe(
        method=choice.method.name,
        budget=choice.budget if takes_budget(choice.method) else None,
        set=changed_knobs(choice.method),
        encoder=choice.encoder.spec,
        frames=recipe.frames,
        tiles=recipe.tiles,
    )
    return [Arm(first, "smaller input")]


def can_shrink(options: PromptOptions, kinds: set[MediaKind]) -> bool:
    """Whether any of these kinds of input has tiles or frames to spare."""
    return any(
        (options.tiles if layout_kind(kind) == "image" else options.frames) != 1 for kind in kinds
    )


def at_budget_of(other: Recipe, recipe: Recipe) -> bool:
    """Whether ``other`` has the same budget, or takes none. One token is not 100%."""
    return other.budget is None or Recipe(budget=other.budget) == Recipe(budget=recipe.budget)


def check_suited(recipes: Sequence[Recipe], kinds: set[MediaKind]) -> None:
    """A method is left out for the inputs that it does not suit, but must suit some."""
    for recipe in recipes:
        if not kinds & (resolved := resolve(recipe)).suits:
            resolved.check_kind(min(kinds))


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
    by_name: dict[str, Recipe] = {}
    for recipe in recipes:
        if (other := by_name.setdefault(Arm(recipe).name, recipe)) != recipe:
            raise InputError(f"{other} and {recipe} are too alike to be told apart in a table.")
    return list(by_name.values())
