"""Turns ``fast`` into the parts that it stands for, so that a record names only those."""

from dataclasses import replace

from prunescope.core.defaults import FAST, FAST_FOR_ANY_INPUT, FAST_FOR_TILES
from prunescope.core.layout import MediaKind, layout_kind
from prunescope.core.recipe import Recipe, takes_whole_preset, with_preset
from prunescope.engine.hooks import ModelInfo
from prunescope.methods.framework.encoder_spec import make_encoder


def with_fast_preset(recipe: Recipe, kind: MediaKind, model: ModelInfo) -> Recipe:
    """The preset fills in the method, budget and encoder, where the recipe has none."""
    if not recipe.fast:
        return recipe
    tiled = kind == "image" and model.has_overview and recipe.tiles != 1
    special = FAST_FOR_TILES if tiled else FAST[layout_kind(kind)]
    # A part of the user's own might not go with the rest of a special preset.
    preset = special if takes_whole_preset(recipe) else FAST_FOR_ANY_INPUT
    plan = replace(make_encoder(preset.encoder), precision=model.fast_precision)
    if not model.merges_patches or max(plan.merges_before, default=0) >= model.encoder_depth:
        plan = replace(plan, merging=None)
    return with_preset(recipe, preset._replace(encoder=plan.spec))
