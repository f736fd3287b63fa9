"""The recipes that this model, this processor and these inputs can take."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from prunescope.assets import ROUTE_PREFIX, ROUTE_PRESETS
from prunescope.core.defaults import DEFAULT_METHOD, UNPRUNED
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, with_fast_preset
from prunescope.media import Media
from prunescope.methods.framework.base import takes_budget
from prunescope.methods.framework.encoder import LOW_PRECISIONS
from prunescope.methods.framework.encoder_spec import MERGINGS
from prunescope.methods.framework.recipe import resolve
from prunescope.methods.framework.registry import built_in_methods, token_methods
from prunescope.questions.prompts import naming, open_input, request_of
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE
from prunescope.studies.grid import method_named
from prunescope.studies.tuning.search import Point

BUDGETS = (0.1, 0.2, 0.3, 0.5, 0.7)
_FIRST_BUDGET, _MOST_TILES, _FRAME_SHARES = 0.3, 8, (0.75, 0.5, 0.25, 0.125)
_PREPARED_INPUTS = 3  # of each kind
_MILDER_MERGINGS = ("mpm:5", "tome:20")

Size = tuple[int | None, int | None]
"""Tiles and frames. None is as many as the unpruned model sees."""
FULL: Size = (None, None)


@dataclass(frozen=True)
class RecipeSpace:
    sizes: list[Size]
    """From `FULL` to the smallest."""
    methods: dict[str, list[Size]]
    """With the sizes that each can take."""
    reductions: list[str | None]
    precisions: list[str | None]
    references: dict[Recipe, str]
    """What any choice is shown beside, each with its role."""
    favoured: list[str]
    """Methods that are tried before the optimiser takes over."""

    def recipe(
        self,
        method: str = UNPRUNED,
        budget: float = _FIRST_BUDGET,
        size: Size = FULL,
        reduction: str | None = None,
        precision: str | None = None,
    ) -> Recipe:
        return Recipe(
            method=method,
            budget=budget if takes_budget(method_named(method)) else None,
            encoder="+".join(filter(None, (reduction, precision))) or None,
            tiles=size[0],
            frames=size[1],
        )

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        return {
            "method": list(self.methods),
            "budget": range(len(BUDGETS)),
            "size": range(len(self.sizes)),
            "reduction": self.reductions,
            "precision": self.precisions,
        }

    def recipe_at(self, point: Point) -> Recipe:
        sizes, size = self.methods[point["method"]], self.sizes[point["size"]]
        size = size if size in sizes else sizes[-1]
        encoder = point["reduction"], point["precision"]
        return self.recipe(point["method"], BUDGETS[point["budget"]], size, *encoder)

    def point_of(self, recipe: Recipe) -> Point:
        """A preset may lie off the axes, and then says nothing of those."""
        parts = (recipe.encoder or "").split("+")
        point: Point = {"size": self.sizes.index((recipe.tiles, recipe.frames))}
        point["precision"] = parts.pop() if parts[-1] in LOW_PRECISIONS else None
        if (reduction := "+".join(parts) or None) in self.reductions:
            point["reduction"] = reduction
        if recipe.method in self.methods:
            gaps = [abs(budget - (recipe.budget or 1)) for budget in BUDGETS]
            point |= {"method": recipe.method, "budget": gaps.index(min(gaps))}
        return point

    def recipes(self, seed: int) -> list[Recipe]:
        rest = list(product(self.reductions, self.precisions))
        found = (
            self.recipe(method, budget, size, *encoder)
            for method, sizes in self.methods.items()
            for budget, size, encoder in product(BUDGETS, sizes, rest)
        )
        recipes = [recipe for recipe in dict.fromkeys(found) if recipe != BASELINE.recipe]
        return random.Random(seed).sample(recipes, len(recipes))

    def required(self) -> list[Recipe]:
        """The Fast preset and every smaller input, however few trials are asked for."""
        smaller = (self.recipe(size=size) for size in self.sizes[1:])
        return list(dict.fromkeys([*self.references, *smaller]))

    def openings(self) -> list[Recipe]:
        """The required recipes, and then each other way to save time on its own."""
        alone = [
            *(self.recipe(precision=precision) for precision in self.precisions[1:]),
            *(self.recipe(method) for method in self.favoured),
            *(self.recipe(reduction=reduction) for reduction in self.reductions[1:3]),
        ]
        return [one for one in dict.fromkeys([*self.required(), *alone]) if one != BASELINE.recipe]


@dataclass(frozen=True)
class Probe:
    options: PromptOptions
    questions: Sequence[Question]
    """Each on an input of its own."""
    methods: Sequence[str] | None


def explore(engine: Engine, probe: Probe) -> Iterator[RecipeSpace]:
    """A job for the workers. It prepares inputs, and encodes none."""
    trying, model = _Trying(engine, probe), engine.model
    sizes, named = trying.sizes(), probe.methods or []
    everyone = [name for name, method in token_methods().items() if not method.control]
    for name in named:
        trying.tokens(Recipe(method=name))  # the user's own choice is refused, and not left out
    methods = {
        name: [s for s in sizes if trying.works(Recipe(method=name, tiles=s[0], frames=s[1]))]
        for name in dict.fromkeys([UNPRUNED, *(named or everyone)])
        if trying.works(Recipe(method=name))
    }
    routes = [ROUTE_PREFIX + name for name in ROUTE_PRESETS]
    encoders = [Recipe(encoder=spec) for spec in (*MERGINGS, *_MILDER_MERGINGS, *routes)]
    specs = [resolve(recipe).encoder.spec for recipe in encoders if trying.works(recipe)]
    own = [name for name in methods if name == DEFAULT_METHOD or name not in built_in_methods()]
    yield RecipeSpace(
        sizes=sizes,
        methods=methods,
        reductions=list(dict.fromkeys([None, *specs])),
        precisions=list(dict.fromkeys([None, model.fast_precision])),
        references=trying.presets() | _smallest(sizes, probe.options.frames),
        favoured=list(named or own),
    )
    engine.clear_cache()


def _smallest(sizes: list[Size], most_frames: int) -> dict[Recipe, str]:
    found = {}
    if (1, None) in sizes:
        found[Recipe(method=UNPRUNED, tiles=1)] = "one tile"
    if counts := [frames for _, frames in sizes if frames]:
        half = min(counts, key=lambda count: abs(count - most_frames / 2))
        found[Recipe(method=UNPRUNED, frames=half)] = "fewer frames"
    return found


class _Trying:
    def __init__(self, engine: Engine, probe: Probe) -> None:
        self._engine, self._options = engine, probe.options
        self._opened: list[tuple[Media, Question]] = []
        faults = []
        for question in probe.questions:
            if sum(other.kind == question.kind for _, other in self._opened) < _PREPARED_INPUTS:
                try:
                    with naming(question):
                        media = open_input(question)
                        engine.start(request_of(media, question, probe.options, BASELINE.recipe))
                    self._opened.append((media, question))
                except InputError as error:  # it will be listed with the other rows that fail
                    faults.append(error)
        if not self._opened:
            raise faults[0]
        self._kinds = sorted({question.kind for _, question in self._opened})

    def tokens(self, recipe: Recipe) -> int:
        requests = (request_of(*opened, self._options, recipe) for opened in self._opened)
        return sum(len(self._engine.start(request).layout) for request in requests)

    def works(self, recipe: Recipe) -> bool:
        try:
            self.tokens(recipe)
        except InputError:
            return False
        return True

    def sizes(self) -> list[Size]:
        """One for each count of tokens, as a model without tiles gains nothing from fewer."""
        full, options = self.tokens(BASELINE.recipe), self._options
        found: dict[int, Size] = {full: FULL}
        for tiles in range(1, options.tiles or _MOST_TILES):
            if (count := self.tokens(Recipe(tiles=tiles))) >= full:
                break
            found.setdefault(count, (tiles, None))
        for frames in sorted({max(1, round(share * options.frames)) for share in _FRAME_SHARES}):
            if (count := self.tokens(Recipe(frames=frames))) < full:
                found.setdefault(count, (None, frames))
        return [found[count] for count in sorted(found, reverse=True)]

    def presets(self) -> dict[Recipe, str]:
        """Fast has one for each kind of input. Of several, those that suit them all."""
        fast, found = Recipe(fast=True, tiles=self._options.tiles), {}
        for kind in self._kinds:
            preset = replace(with_fast_preset(fast, kind, self._engine.model), tiles=None)
            if self.works(preset):
                found[preset] = "Fast preset" + f" of {kind}s" * (len(self._kinds) > 1)
        return found
