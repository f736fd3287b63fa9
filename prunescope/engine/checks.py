"""Refusals that need the model's dimensions. All of them come before any encoding."""

from prunescope.core.errors import InputError, TooLongError
from prunescope.core.layout import MediaKind, TokenLayout
from prunescope.engine.request import Request, check_question
from prunescope.engine.resolving import ResolvedRecipe
from prunescope.media.sampling import Sample
from prunescope.methods.framework.contract import WITHOUT_OVERVIEW, checked_cuts
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.methods.framework.signals import FROM_THE_LAYER_BEFORE, Signal
from prunescope.models.adapter import Adapter

_OF_THE_QUESTION: set[Signal] = {"question", "overview_attention", "trained_saliency"}


def check_messages(recipe: ResolvedRecipe, request: Request) -> None:
    if not request.messages:
        check_question(request.question)
    for method in recipe.methods:
        if not request.question and _OF_THE_QUESTION.intersection(method.reads):
            raise InputError(f"{method.name} is guided by the question, and the user asks none.")


def check_recipe(adapter: Adapter, recipe: ResolvedRecipe, kind: MediaKind) -> None:
    method = recipe.method
    recipe.check_kind(kind)
    cuts = checked_cuts(method, adapter.decoder.depth)
    if outside := [layer for layer in cuts if not 0 <= layer < adapter.decoder.depth]:
        raise InputError(
            f"Cannot cut at layer {outside[0]}: "
            f"this language model has layers 0 to {adapter.decoder.depth - 1}."
        )
    if cuts[0] == 0 and FROM_THE_LAYER_BEFORE.intersection(method.reads):
        raise InputError(f"{method.name} reads a layer's attention, so it cannot cut at layer 0.")
    check_encoder(adapter, recipe.encoder)


def check_layout(recipe: ResolvedRecipe, layout: TokenLayout) -> None:
    glancing = [method.name for method in recipe.methods if "overview_attention" in method.reads]
    if glancing and sum(tile.overview for tile in layout.tiles) != 1:
        raise InputError(
            f"{glancing[0]} needs one picture in detail tiles with an overview tile, which SmolVLM "
            f"makes from 2 tiles up, and LLaVA-NeXT and OneVision always. {WITHOUT_OVERVIEW}"
        )


def check_encoder(adapter: Adapter, plan: EncoderPlan) -> None:
    tower, obstacle = adapter.tower, None
    depth = len(tower.blocks)
    if plan.found_for and not adapter.fingerprint.matches(plan.found_for[1]):
        obstacle = f"that route was found for another model, {plan.found_for[0]!r}"
    elif max((*plan.merges_before, *plan.skipped, *plan.low_blocks), default=0) >= depth:
        obstacle = f"this encoder has blocks 0 to {depth - 1}"
    elif len(plan.skipped) == depth:
        obstacle = "at least one block must run"
    elif plan.merging and tower.merge_obstacle:
        obstacle = f"this encoder cannot merge patches, as {tower.merge_obstacle}"
    elif plan.precision == "int8" and adapter.model.device.type != "cpu":
        obstacle = "int8 is only for a CPU"
    if obstacle:
        raise InputError(f"Cannot apply {plan.spec}: {obstacle}.")


def check_sample(adapter: Adapter, sample: Sample) -> None:
    """Refuse what cannot fit, before hundreds of frames are decoded and resized to find out."""
    if (visual := len(sample.frames) * adapter.least_frame_tokens) > adapter.context_length:
        raise TooLongError(
            f"The prompt is too long: {len(sample.frames)} {sample.media.frame_noun}s make "
            f"at least {visual:,} tokens, and this model takes {adapter.context_length:,}. "
            f"Use fewer {sample.media.frame_noun}s."
        )


def check_length(
    adapter: Adapter, sample: Sample, layout: TokenLayout, prompt: int, answer: int
) -> None:
    if prompt + answer > adapter.context_length:
        parts = "tiles" if sample.media.kind == "image" else f"{sample.media.frame_noun}s"
        text = prompt - len(layout)
        remedies = {
            f"Use fewer {parts}": len(layout),
            "Shorten the question": text,
            "Allow fewer answer tokens": answer,
        }
        raise TooLongError(
            f"The prompt is too long: {len(layout):,} visual tokens, {text:,} of text and "
            f"{answer:,} for the answer make {prompt + answer:,}, and this model takes "
            f"{adapter.context_length:,}. {max(remedies, key=remedies.__getitem__)}."
        )
