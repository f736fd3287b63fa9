"""A recipe with its names looked up and its defaults filled in."""

from dataclasses import dataclass, replace

import torch

from prunescope.assets import ROUTE_PREFIX, ROUTE_PRESETS, RoutePreset
from prunescope.core import defaults
from prunescope.core.errors import InputError, unknown
from prunescope.core.hardware import default_frames
from prunescope.core.layout import MediaKind, TokenLayout, layout_kind
from prunescope.core.recipe import (
    REVERSED,
    Budget,
    BudgetCounts,
    Positions,
    Recipe,
    encoder_parts,
    method_name,
    tokens_asked,
    with_preset,
)
from prunescope.core.selection import Ranking, Selection
from prunescope.methods.framework.base import Method, takes_budget
from prunescope.methods.framework.contract import (
    WITHOUT_OVERVIEW,
    check_kind,
    checked_cuts,
    checked_fixed_count,
    checked_layer_average,
    checked_ranking,
)
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.methods.framework.knobs import knob_values
from prunescope.methods.framework.registry import make_method
from prunescope.methods.framework.selection import nearest_to_zero
from prunescope.methods.framework.signals import Signal, Signals
from prunescope.records.run import RecipeRecord
from prunescope.records.timed_routes import load_search

_CPU = torch.device("cpu")
_OF_THE_QUESTION: set[Signal] = {"question", "overview_attention", "trained_saliency"}
_OF_ONE_INPUT: dict[Signal, str] = {
    "overview_attention": "glances at the overview tile of one picture",
    "pixels": "compares frames of one size",
}


@dataclass(frozen=True)
class ResolvedRecipe:
    method: Method
    budget: Budget
    budget_counts: BudgetCounts
    encoder: EncoderPlan
    positions: Positions
    frames: int
    max_new_tokens: int
    windowed: bool = False
    """Whether a method that glances gets a small copy and one window, in place of its regions."""

    def __post_init__(self) -> None:
        method, first = self.method, self.encoder.before
        whole = method.needs_all_tokens or self.shrinks or "overview_attention" in method.reads
        if first and (method.before_encoder or whole):
            why = "also cuts before the encoder" if method.before_encoder else "needs every token"
            raise InputError(
                f"{method.name} cannot follow {first.method.name}, as it {why}. Take "
                f"{first.method.name} out of the encoder, or use a method such as "
                f"{defaults.DEFAULT_METHOD}."
            )

    @property
    def shrinks(self) -> bool:
        """Whether the model is given a smaller input in place of the one that is drawn."""
        return self.windowed or "smaller_input" in self.method.reads

    @property
    def block_choice(self) -> "ResolvedRecipe | None":
        """The part that cuts before the encoder, as a recipe of its own."""
        if first := self.encoder.before:
            alone = replace(self, encoder=self.encoder.inside, method=first.method)
            return alone.at(first.budget or 1.0)
        return self if self.method.before_encoder and not self.windowed else None

    @property
    def methods(self) -> list[Method]:
        return [self.encoder.before.method, self.method] if self.encoder.before else [self.method]

    @property
    def suits(self) -> set[MediaKind]:
        kinds = set(self.method.suits).intersection(self.methods[0].suits)
        return kinds if any(map(_album_obstacle, self.methods)) else {*kinds, "album"}

    def check_kind(self, kind: MediaKind) -> None:
        for method in self.methods:
            if kind == "album" and (obstacle := _album_obstacle(method)):
                raise InputError(obstacle)
            check_kind(method, layout_kind(kind))

    def check_prompt(self, layout: TokenLayout, question: str, has_overview: bool) -> None:
        for method in self.methods:
            if not question and _OF_THE_QUESTION.intersection(method.reads):
                raise InputError(
                    f"{method.name} is guided by the question, and the user asks none."
                )
            overviews = has_overview * sum(tile.overview for tile in layout.tiles)
            if "overview_attention" in method.reads and overviews != 1 and not self.windowed:
                raise InputError(
                    f"{method.name} needs one picture in detail tiles with an overview tile here, "
                    "which SmolVLM and Idefics3 make from 2 tiles up, and LLaVA-NeXT and "
                    f"OneVision always. {WITHOUT_OVERVIEW}"
                )

    def kept_budget(self, total: int, depth: int, present: int | None = None) -> Budget:
        """The budget in kept tokens, if ``present`` of ``total`` reach ``depth`` layers."""
        if self.budget_counts == "kept" or checked_cuts(self.method, depth) == (0,):
            return self.budget
        target = self.budget if isinstance(self.budget, int) else self.budget * total
        most = present or total

        def excess(keep: int) -> float:
            if keep == most:  # the method is bypassed
                return most - target
            return checked_layer_average(self.method, keep, most, depth) - target

        return nearest_to_zero(range(1, most + 1), excess)

    def asked(self, total: int, depth: int, present: int | None = None) -> int:
        """The count that the method is asked for. It may exceed what there is."""
        if (fixed := checked_fixed_count(self.method, present or total)) is not None:
            return fixed
        return tokens_asked(self.kept_budget(total, depth, present), total)

    def cuts_early(self, depth: int) -> bool:
        """Whether tokens leave before the first layer of the language model."""
        return bool(self.block_choice) or checked_cuts(self.method, depth)[0] == 0

    def least_read(self, total: int, depth: int) -> int:
        """The fewest of ``total`` tokens that the first layer may be given."""
        if any(not takes_budget(method) and method.before_encoder for method in self.methods):
            return 1
        counts = [self.block_choice.asked(total, depth)] if self.block_choice else []
        if checked_cuts(self.method, depth)[0] == 0:
            counts.append(self.method.count_after(0, self.asked(total, depth), total))
        return min([total, *counts])

    def at(self, budget: Budget) -> "ResolvedRecipe":
        return replace(self, budget=budget)

    def record(self, total: int, depth: int, present: int, weights: str | None) -> RecipeRecord:
        method, suffix = self.method, ""
        if isinstance(method, Reversed):
            method, suffix = method.ranker, REVERSED
        return RecipeRecord(
            method=method.name + suffix,
            title=method.title + suffix,
            knobs=knob_values(method),
            budget=self.kept_budget(total, depth, present),
            encoder=self.encoder.spec,
            positions=self.positions,
            weights=weights,
        )


def resolve(recipe: Recipe, device: torch.device = _CPU) -> ResolvedRecipe:
    recipe = with_preset(recipe)  # only to check it: the engine fills in the one that suits
    name = method_name(recipe)
    method = make_method(name.removesuffix(REVERSED), recipe.set)
    return ResolvedRecipe(
        method=Reversed(method) if name.endswith(REVERSED) else method,
        budget=recipe.budget or defaults.DEFAULT_BUDGET,
        budget_counts=recipe.budget_counts,
        encoder=_encoder_plan(recipe.encoder),
        positions=recipe.positions or "keep",
        frames=recipe.frames or default_frames(device),
        max_new_tokens=recipe.max_new_tokens or defaults.MAX_NEW_TOKENS,
    )


def _encoder_plan(spec: str | None) -> EncoderPlan:
    parts, found_for = encoder_parts(spec or ""), None
    for at, part in enumerate(parts):
        if route := _named_route(part):
            parts[at] = route.encoder
            found_for = route.model, route.fingerprint
    return replace(make_encoder("+".join(parts)), found_for=found_for)


def _named_route(part: str) -> RoutePreset | None:
    if part.lower().startswith(ROUTE_PREFIX):
        if (name := part.lower().removeprefix(ROUTE_PREFIX)) not in ROUTE_PRESETS:
            raise unknown("route preset", name, ROUTE_PRESETS)
        return ROUTE_PRESETS[name]
    if part.lower().endswith(".json"):
        routes = load_search(part)
        return RoutePreset(routes.model, routes.fingerprint, routes.searched.encoder)
    return None


def _album_obstacle(method: Method) -> str | None:
    """Why it cannot take several pictures or clips, if it cannot."""
    reasons = [why for signal, why in _OF_ONE_INPUT.items() if signal in method.reads]
    if layout_kind("album") not in method.suits:
        reasons.insert(0, "needs the frames of one clip or scan")
    if not reasons:
        return None
    return (
        f"{method.name} cannot take several pictures or clips, as it {reasons[0]}. "
        f"Use a method such as {defaults.DEFAULT_METHOD}."
    )


@dataclass(frozen=True)
class Reversed(Method):
    """Keeps what ``ranker`` ranks lowest. If that does as well, its ranks mean nothing."""

    name = "reversed"
    summary = "A sweep's control, which keeps what the method ranks lowest."

    ranker: Method

    @property
    def reads(self) -> tuple[Signal, ...]:
        return self.ranker.reads

    @property
    def before_encoder(self) -> bool:  # type: ignore[override]
        return self.ranker.before_encoder

    @property
    def suits(self) -> tuple[MediaKind, ...]:  # type: ignore[override]
        return self.ranker.suits

    def cuts(self, depth: int) -> tuple[int, ...]:
        return checked_cuts(self.ranker, depth)

    def select(self, signals: Signals, keep: int) -> Selection:
        order = checked_ranking(self.ranker, signals).order
        return Selection.keeping(order[-keep:], len(order))

    def ranking(self, signals: Signals) -> Ranking:
        return Ranking(checked_ranking(self.ranker, signals).order[::-1])
