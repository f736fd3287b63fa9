"""The facts of a model, the weights trained for it, and the recipes that it can run."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from prunescope.core import defaults, hardware
from prunescope.core.errors import InputError
from prunescope.core.layout import MediaKind, TokenLayout, layout_kind
from prunescope.core.recipe import FAST, Recipe, takes_whole_preset, with_preset
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.contract import checked_cuts
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.methods.framework.knobs import knob_values
from prunescope.methods.framework.recipe import ResolvedRecipe, Reversed, resolve
from prunescope.methods.framework.registry import make_method
from prunescope.methods.framework.signals import FROM_THE_LAYER_BEFORE, OF_ATTENTION
from prunescope.models.family import Family
from prunescope.models.fingerprint import Fingerprint
from prunescope.records.run import Hardware


@dataclass(frozen=True)
class ModelInfo:
    name: str
    identity: Fingerprint
    device: torch.device
    hardware: Hardware
    encoder_depth: int
    decoder_depth: int
    merges_patches: bool
    """Whether patches can be merged inside its encoder."""
    takes_regions: bool
    """Whether its encoder can take only some regions of a crop."""
    has_overview: bool
    """Whether it can take a picture as detail tiles with an overview tile."""
    fast_precision: str | None
    """``bf16`` or ``int8``, if the encoder would be faster in it here."""
    most_frames: int
    """How many frames or slices of any shape fit its context. The default is never more."""
    own_prompt: str | None
    """For a model that converts documents: the one request that it was trained on."""
    own_tiles: int | None

    @classmethod
    def of(cls, family: Family) -> "ModelInfo":
        device, dtype = family.device, family.model.dtype
        return cls(
            name=family.name,
            identity=family.fingerprint,
            device=device,
            hardware=describe(device, dtype, family.model.config),
            encoder_depth=len(family.encoder.blocks),
            decoder_depth=family.language.depth,
            merges_patches=not family.survey.merge_obstacle,
            takes_regions=not family.survey.subset_obstacle,
            has_overview=family.has_overview,
            fast_precision=hardware.fast_precision(device, dtype),
            most_frames=family.most_frames,
            own_prompt=family.own_prompt,
            own_tiles=family.own_tiles,
        )

    @property
    def fingerprint(self) -> str:
        """Covers the weights, the config, the processor, the tokenizer and the chat template."""
        return self.identity.value

    def matches(self, stored: str) -> bool:
        """Whether trained weights or a route with that fingerprint are for this model."""
        return self.identity.matches(stored)


class TrainedScorer(Protocol):
    """Makes the signal ``trained_saliency``."""

    @property
    def digest(self) -> str: ...

    def score(self, tokens: Tensor, question: Tensor, layout: TokenLayout) -> Tensor:
        """N x D projected tokens and Q x D embeddings of the question -> N scores."""


class ScorerSource(Protocol):
    @property
    def digest(self) -> str | None:
        """The digest of the weights that the user gave, if any."""

    def load(self, model: ModelInfo) -> TrainedScorer:
        """Raises InputError if it has none for this model."""


def load_scorer(source: ScorerSource | None, model: ModelInfo) -> TrainedScorer:
    if source is None:
        raise InputError("This method needs trained weights, and none were given.")
    return source.load(model)


def with_fast_preset(recipe: Recipe, kind: MediaKind, model: ModelInfo) -> Recipe:
    """The preset fills in the method, budget and encoder, where the recipe has none."""
    if not recipe.fast:
        return recipe
    tiled = kind == "image" and model.has_overview and recipe.tiles != 1
    special = FAST["tiles" if tiled else layout_kind(kind)]
    if model.own_prompt and layout_kind(kind) == "image":
        special = FAST["page"]
    # A part of the user's own might not go with the rest of a special preset.
    works = model.takes_regions or not make_method(str(special.method), {}).before_encoder
    preset = special if works and takes_whole_preset(recipe) else FAST["image"]
    plan = replace(make_encoder(preset.encoder), precision=model.fast_precision)
    if not model.merges_patches or max(plan.merges_before, default=0) >= model.encoder_depth:
        plan = replace(plan, merging=None)
    return with_preset(recipe, replace(preset, encoder=plan.spec))


def fitted(
    recipe: Recipe, family: Family, model: ModelInfo, method: Method | None = None
) -> ResolvedRecipe:
    """The recipe as this model will run it, with any other ``method``. Raises InputError."""
    resolved, language = resolve(recipe, model.device), family.language
    movable = method is None and "layer" not in recipe.set
    method, first = method or resolved.method, min(language.attentions)
    # A hybrid's first layers have no attention, so a method's default layer may be too early.
    earliest = max(
        (first + (name in FROM_THE_LAYER_BEFORE) for name in method.reads if name in OF_ATTENTION),
        default=0,
    )
    if first and movable and int(knob_values(method).get("layer", earliest)) < earliest:
        method = make_method(method.name, {**recipe.set, "layer": earliest})
    resolved = replace(resolved, method=method, windowed=_takes_a_window(method, model))
    cuts = checked_cuts(resolved.method, language.depth)
    if outside := [layer for layer in cuts if not 0 <= layer < language.depth]:
        raise InputError(
            f"Cannot cut at layer {outside[0]}: "
            f"this language model has layers 0 to {language.depth - 1}."
        )
    if cuts[-1] > language.last_cut:
        raise InputError(
            f"{method.name} cannot cut at layer {cuts[-1]}: later layers of this model reuse the "
            f"keys of layer {language.last_cut}, so no token can leave after that."
        )
    if cuts[0] < earliest:
        hint = f" The first layer of this model that has any is {first}." if first else ""
        raise InputError(
            f"{method.name} reads a layer's attention, so it cannot cut at layer {cuts[0]}.{hint}"
        )
    if resolved.positions == "compact" and not language.can_renumber:
        raise InputError("This model's positions cannot be renumbered. Leave them as they are.")
    _check_encoder(resolved, family, model)
    return resolved


def _takes_a_window(method: Method, model: ModelInfo) -> bool:
    ranker = method.ranker if isinstance(method, Reversed) else method
    glances = ranker.before_encoder and ranker.nested and ranker.reads == ("overview_attention",)
    takes_regions = model.has_overview and model.takes_regions
    return glances and (not takes_regions or bool(knob_values(ranker).get("window")))


def _check_encoder(recipe: ResolvedRecipe, family: Family, model: ModelInfo) -> None:
    plan, depth, survey, obstacle = recipe.encoder, model.encoder_depth, family.survey, None
    if (choice := recipe.block_choice) and survey.subset_obstacle:
        raise InputError(
            f"{choice.method.name} cannot choose what this encoder takes, as "
            f"{survey.subset_obstacle}. Use fewer tiles, or {defaults.DEFAULT_METHOD}."
        )
    if plan.found_for and not model.matches(plan.found_for[1]):
        obstacle = f"that route was found for another model, {plan.found_for[0]!r}"
    elif max((*plan.merges_before, *plan.skipped, *plan.low_blocks), default=0) >= depth:
        obstacle = f"this encoder has blocks 0 to {depth - 1}"
    elif len(plan.skipped) == depth:
        obstacle = "at least one block must run"
    elif plan.merging and survey.merge_obstacle:
        obstacle = f"this encoder cannot merge patches, as {survey.merge_obstacle}"
    elif plan.precision == "int8" and model.device.type != "cpu":
        obstacle = "int8 is only for a CPU"
    if obstacle:
        raise InputError(f"Cannot apply {plan.spec}: {obstacle}.")


def describe(device: torch.device, dtype: torch.dtype, config: Any = None) -> Hardware:
    if device.type in ("cuda", "xpu"):
        name = torch.get_device_module(device).get_device_name(device)
    else:  # a Mac's CPU and GPU are one chip
        name = str(torch.cpu.get_capabilities().get("cpu_name", device.type))
    return Hardware(
        str(device),
        name,
        str(dtype).removeprefix("torch."),
        torch.get_num_threads(),
        quantisation=config and _quantisation(config),
    )


def _quantisation(config: Any) -> str | None:
    """How a model's weights are quantised, as in ``bitsandbytes nf4``."""
    if not (stored := config.to_dict().get("quantization_config")):
        return None
    method = stored.get("quant_method", "quantised")
    bits = 8 if stored.get("load_in_8bit") else stored.get("bits")
    form = (
        stored.get("bnb_4bit_quant_type") if stored.get("load_in_4bit") else bits and f"int{bits}"
    )
    return f"{getattr(method, 'value', method)} {form or ''}".strip()
