"""How a question of a file becomes a request to the engine."""

from prunescope.core.recipe import Recipe
from prunescope.engine import Request
from prunescope.media import Media
from prunescope.media.masks import Mask, load_mask
from prunescope.questions.prompts import answer_length, prompt_of, shared_recipe
from prunescope.records.questions import PromptOptions, Question
from prunescope.studies.grid import shuffled_for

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
