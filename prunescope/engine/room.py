"""Whether a prompt and its answer fit the model's context, before pruning or after it."""

from dataclasses import dataclass

from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import TooLongError
from prunescope.engine.request import Request
from prunescope.methods.framework.base import takes_budget
from prunescope.methods.framework.recipe import ResolvedRecipe
from prunescope.models.family import Family

_ESTIMATE_ERROR = 0.05


@dataclass(frozen=True)
class Room:
    family: Family
    recipe: ResolvedRecipe
    request: Request

    @property
    def can_renumber(self) -> bool:
        """Whether only the kept tokens need positions, as no layer reads the others."""
        language, recipe = self.family.language, self.recipe
        allowed = self.request.recipe.positions != "keep" and language.can_renumber
        return allowed and recipe.cuts_early(language.depth) and not recipe.shrinks

    def fits(self, visual: int, text: int) -> bool:
        return visual + text + self._least_answer <= self.family.context_length

    def answer_length(self, visual: int, text: int) -> int:
        """The most tokens that the answer may have. Raises TooLongError if it has no room."""
        if not self.fits(visual, text):
            raise self._refusal(visual, text)
        return min(self.recipe.max_new_tokens, self.family.context_length - visual - text)

    def check_estimate(self, visual: int, text: int) -> None:
        """Refuse a long input that is sure not to fit, before all its frames are decoded."""
        if self.recipe.shrinks:
            return
        if self.can_renumber:
            visual = self.recipe.least_read(visual, self.family.language.depth)
        if (1 - _ESTIMATE_ERROR) * (visual + text) > self.family.context_length:
            raise self._refusal(visual, text, "about ")

    @property
    def _least_answer(self) -> int:
        return 1 if self.request.clamps_length else self.recipe.max_new_tokens

    def _refusal(self, visual: int, text: int, about: str = "") -> TooLongError:
        answer = self._least_answer
        # Some of the text lies between the frames.
        asked = min(text, sum(len(message.text) for message in self.request.conversation))
        remedies = {
            self._remedy: visual + text - asked,
            "Shorten the question": asked,
            "Allow fewer answer tokens": answer,
        }
        return TooLongError(
            f"The prompt is too long: {about}{visual:,} visual tokens, {text:,} of text and "
            f"{answer:,} for the answer make {visual + text + answer:,}, and this model takes "
            f"{self.family.context_length:,}. {max(remedies, key=remedies.__getitem__)}."
        )

    @property
    def _remedy(self) -> str:
        """For too many visual tokens."""
        media, language, method = self.request.media, self.family.language, self.recipe.method
        if media.kind == "image":
            return "Use fewer tiles"
        fewer = f"Use fewer {media.frame_noun}s"
        if not language.can_renumber or self.recipe.shrinks:
            return fewer
        if method.name == UNPRUNED or not self.recipe.cuts_early(language.depth):
            return f"{fewer}, or a method that cuts before the first layer"
        if not self.can_renumber:
            return f"{fewer}, or compact positions"
        return fewer + ", or a lower budget" * takes_budget(method)
