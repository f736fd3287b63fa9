"""Further answers on a page, given the unpruned one: with it as a draft, against plain decoding.

Run it as ``python -m benchmarks.drafts [PDF]``.
"""

import sys
from functools import partial

from benchmarks.measuring import milliseconds, spread
from benchmarks.pages import MODEL
from prunescope import assets
from prunescope.core.defaults import DOCLING_PROMPT
from prunescope.core.recipe import Recipe
from prunescope.core.words import edit_score
from prunescope.engine import Engine, Request
from prunescope.engine.cache import AnswerKey, DraftKey, LogProbsKey
from prunescope.media import load

_ANSWER_TOKENS = 300
_RECIPES = {
    "ink, whole tiles": Recipe(method="ink", set={"whole_tiles": True}),
    "dive at 75%": Recipe(method="dive", budget=0.75),
    "dive at 50%": Recipe(method="dive", budget=0.5),
    "dive at 25%": Recipe(method="dive", budget=0.25),
}


def main(path: str) -> None:
    engine, page, ratios = Engine.open(MODEL, "cpu"), load(path), []

    def request(recipe: Recipe) -> Request:
        return Request(page, DOCLING_PROMPT, recipe.override(max_new_tokens=_ANSWER_TOKENS))

    unpruned = (baseline := engine.start(request(Recipe()))).answer()
    print(f"{engine.model.hardware}. The unpruned answer has {len(unpruned.ids)} tokens.")
    for name, recipe in _RECIPES.items():
        times, answers = [], []
        for uses_drafts in (False, True):
            # Only the unpruned answer is left as a draft.
            baseline.context.cache.clear(
                lambda key: isinstance(key, AnswerKey | DraftKey | LogProbsKey)
            )
            baseline.keep_as_draft(unpruned.ids)
            (run := engine.start(request(recipe))).prefilled()
            times.append(milliseconds(partial(run.answer, uses_drafts=uses_drafts)))
            answers.append(run.answer())
        ratios.append(times[0] / times[1])
        print(
            f"{name}: {ratios[-1]:.1f} times sooner, {len(answers[0].ids)} tokens, edit score "
            f"{edit_score(answers[0].text, unpruned.text):.0%}, "
            f"{'the same' if answers[0].ids == answers[1].ids else 'ANOTHER'} answer",
            flush=True,
        )
    print(f"Over the recipes: {spread(ratios)} times sooner")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else str(assets.FOLDER / "guide.pdf"))
