"""How a question becomes a request to the engine, and how many frames that has."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from prunescope.core.hardware import default_frames
from prunescope.core.recipe import Recipe
from prunescope.engine import Request
from prunescope.engine.model import ModelInfo
from prunescope.media.base import Media
from prunescope.media.masks import Mask, load_mask
from prunescope.media.sampling import fewer_frames_note
from prunescope.questions.prompts import answer_length, prompt_of, shared_recipe
from prunescope.records.questions import PromptOptions, Question

UNNAMED = 0
"""The ``frames`` of prompt options until `with_frames` has filled them in."""
_NO_PICTURE = Recipe(method="manual", tiles=1)


def request_of(
    media: Media,
    question: Question,
    options: PromptOptions,
    recipe: Recipe,
    mask: Mask | None = None,
) -> Request:
    """``mask`` is the question's, if the caller has it open already."""
    recipe = shuffled_for(question.fingerprint, recipe) if question.media else _NO_PICTURE
    complete = recipe.override(
        frames=recipe.frames or options.frames,
        max_new_tokens=answer_length(question, options),
        **shared_recipe(options).override(tiles=recipe.tiles).to_dict(),
    )
    if options.sampling != "mask" or not question.mask:
        return Request(media, prompt_of(question, options), complete)
    return Request(
        media, prompt_of(question, options), complete, mask or load_mask(question.mask, media)
    )


def shuffled_for(fingerprint: str, recipe: Recipe) -> Recipe:
    """Random selection with a seed of this input's own, or it would keep the same places in all."""
    if recipe.method != "random":
        return recipe
    seed = int(recipe.set.get("seed", 0)) + zlib.crc32(fingerprint.encode())
    return recipe.override(set={"seed": seed % 2**32})


def frames_for(model: ModelInfo, note: Callable[[str], None]) -> int:
    if (usual := default_frames(model.device)) > model.most_frames:
        note(fewer_frames_note(model.most_frames, usual, "frames or slices"))
    return min(usual, model.most_frames)


def with_frames(
    options: PromptOptions,
    questions: Sequence[Question],
    model: ModelInfo,
    note: Callable[[str], None],
) -> PromptOptions:
    if options.frames != UNNAMED:
        return options
    # Pictures need no fitting, and work on them that was stored with the usual count can go on.
    unused = all(question.kind == "image" for question in questions)
    frames = default_frames(model.device) if unused else frames_for(model, note)
    return replace(options, frames=frames)
