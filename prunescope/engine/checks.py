"""Refusals that need the model's dimensions. All of them come before any encoding."""

from prunescope.engine.recipe import Recipe
from prunescope.errors import InputError
from prunescope.layout import TokenLayout
from prunescope.media.sampling import Sample
from prunescope.models.adapter import Adapter

_KIND_NOUNS = {"image": "pictures", "video": "clips", "volume": "scans"}


def check_recipe(adapter: Adapter, recipe: Recipe, sample: Sample) -> None:
    method = recipe.method
    if sample.media.kind not in method.suits:
        suited = " and ".join(_KIND_NOUNS[kind] for kind in method.suits)
        raise InputError(f"{method.name} is for {suited}, not {_KIND_NOUNS[sample.media.kind]}.")
    if method.cut_layer >= adapter.decoder.depth:
        raise InputError(
            f"Cannot cut at layer {method.cut_layer}: "
            f"this language model has layers 0 to {adapter.decoder.depth - 1}."
        )
    if recipe.encoder and max(recipe.encoder.merge_blocks) >= adapter.encoder_depth:
        raise InputError(
            f"Cannot apply {recipe.encoder.spec}: "
            f"this encoder has blocks 0 to {adapter.encoder_depth - 1}."
        )


def check_sample(adapter: Adapter, sample: Sample) -> None:
    """Refuse what cannot fit, before hundreds of frames are decoded and resized to find out."""
    if (visual := len(sample.frames) * adapter.tokens_per_tile) > adapter.context_length:
        raise InputError(
            f"The prompt is too long: {len(sample.frames)} {sample.media.frame_noun}s make "
            f"{visual:,} tokens, and this model takes {adapter.context_length:,}. "
            f"Use fewer {sample.media.frame_noun}s."
        )


def check_length(
    adapter: Adapter, sample: Sample, layout: TokenLayout, prompt: int, answer: int
) -> None:
    if prompt + answer > adapter.context_length:
        parts = "tiles" if layout.kind == "image" else f"{sample.media.frame_noun}s"
        text = prompt - len(layout)
        remedies = {
            f"Use fewer {parts}": len(layout),
            "Shorten the question": text,
            "Allow fewer answer tokens": answer,
        }
        raise InputError(
            f"The prompt is too long: {len(layout):,} visual tokens, {text:,} of text and "
            f"{answer:,} for the answer make {prompt + answer:,}, and this model takes "
            f"{adapter.context_length:,}. {max(remedies, key=remedies.__getitem__)}."
        )
