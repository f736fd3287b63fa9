"""A recipe: an optional encoder reduction, then a token method at a budget."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast, get_args

from prunescope.budget import DEFAULT_BUDGET, Budget, parse_budget, tokens_asked
from prunescope.errors import unknown
from prunescope.methods.base import EncoderReduction, Method
from prunescope.methods.registry import make_encoder, make_method
from prunescope.record import Positions, RecipeRecord


@dataclass(frozen=True)
class Recipe:
    method: Method
    budget: Budget
    encoder: EncoderReduction | None = None
    positions: Positions | None = None
    """None leaves the choice to the model's adapter."""

    def asked(self, total: int) -> int:
        fixed = self.method.fixed_count(total)
        return tokens_asked(self.budget, total) if fixed is None else fixed

    def record(self, positions: Positions) -> RecipeRecord:
        knobs = dataclasses.asdict(self.method)
        encoder = self.encoder.spec if self.encoder else None
        return RecipeRecord(
            self.method.name, self.method.title, knobs, self.budget, encoder, positions
        )


def count_for_layer_average(share: float, total: int, cut: int, depth: int) -> int:
    """The count to keep from layer ``cut`` on, so that the mean over all layers is ``share``."""
    return max(1, round(total * (share * depth - cut) / (depth - cut)))


def make_recipe(
    method: str | None = None,
    budget: Budget | str | None = None,
    encoder: str | None = None,
    knobs: Mapping[str, object] | None = None,
    positions: str | None = None,
) -> Recipe:
    """Check a user's choices. With no method, a budget means DIVE and no budget means none."""
    if positions is not None and positions not in get_args(Positions):
        raise unknown("position policy", positions, get_args(Positions))
    if method is None:
        method = "none" if budget is None else "dive"
    return Recipe(
        make_method(method, knobs),
        DEFAULT_BUDGET if budget is None else parse_budget(budget),
        make_encoder(encoder),
        cast(Positions | None, positions),
    )
