"""A prompt before any cut in the language model, and its passes through the stock model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from prunescope.core.conversation import Conversation, single_turn
from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import InputError, TooLongError
from prunescope.core.hardware import trim_heap
from prunescope.core.recipe import Positions
from prunescope.core.selection import Selection
from prunescope.engine.cache import LayersKey, PromptId, Subset
from prunescope.engine.hooks import Prefill, PromptState, Stop, Survivors
from prunescope.engine.request import AttentionMask, Request, check_question
from prunescope.engine.vision import Vision
from prunescope.methods.framework.base import takes_budget
from prunescope.methods.framework.recipe import ResolvedRecipe
from prunescope.models.caches import Past
from prunescope.models.family import Family
from prunescope.models.hooks import Arguments
from prunescope.models.inputs import PromptInputs

_UNLIKE_ANY_TEXT = "\ue000"

_ESTIMATE_ERROR = 0.05


@dataclass(frozen=True)
class Prompt:
    vision: Vision
    ids: Tensor
    question: str
    rows: Tensor
    """Those that a method may read: neither padding, nor an answer that the model is trained on."""
    question_start: int | None = None
    """The first row of the latest question, unless that is simply the row after the input."""
    messages: Conversation = ()
    masks: tuple[AttentionMask, ...] = ()

    @classmethod
    def of(cls, vision: Vision, request: Request) -> "Prompt":
        question = request.question if request.messages else check_question(request.question)
        with vision.context.step("prepare"):
            ids = _ids_of(vision, request.conversation)
        rows, masks = torch.arange(len(ids)), request.attention_masks
        prompt = cls(vision, ids, question, rows, messages=request.messages, masks=masks)
        *earlier, last = request.conversation
        if not (request.messages and last.text.strip() and vision.parts):
            return prompt
        others = tuple(_UNLIKE_ANY_TEXT if isinstance(item, str) else item for item in last.content)
        start = prompt._first_row_unlike((*earlier, replace(last, content=others)))
        return replace(prompt, question_start=start)

    @cached_property
    def key(self) -> PromptId:
        vision = self.vision
        sample, window = (one.key if one else None for one in (vision.sample, vision.window))
        return PromptId(
            sample, vision.plan, self.question, self.masks, vision.subset, self.messages, window
        )

    def only(self, kept: Sequence[int], encoded: Sequence[int], positions: Positions) -> "Prompt":
        """The prompt with only the ``kept`` tokens, made by encoding the ``encoded`` ones."""
        if len(kept) == len(self.vision.layout):
            return self
        subset = Subset(tuple(kept), tuple(encoded), positions)
        return replace(self, vision=replace(self.vision, subset=subset))

    @cached_property
    def visual(self) -> Tensor:
        """The rows of all visual tokens, kept or not."""
        family, parts = self.vision.family, self.vision.parts
        if not parts:
            return self.rows[:0]
        rows = family.placeholder_rows(self.ids)
        newlines = torch.cat([*map(family.newlines, parts)])
        if len(rows) != len(newlines):
            raise InputError(
                f"This model's prompt has {len(rows)} places for visual tokens, where "
                f"{len(newlines)} were found in its encoder."
            )
        return rows[~newlines]

    @cached_property
    def text_rows(self) -> Tensor:
        """The rows that follow both the last visual token, kept or not, and any earlier turn."""
        return self.rows[self.rows >= max(int(self.visual[-1]) + 1, self.question_start or 0)]

    @property
    def question_rows(self) -> Tensor:
        """The `text_rows`, after any of the question that precedes a picture."""
        if self.question_start is None:
            return self.text_rows
        family = self.vision.family
        rows = self.rows[(self.rows >= self.question_start) & (self.rows < self.visual[-1])]
        markers = self.ids.new_tensor([*family.template.marker_ids, *family.placeholders.values()])
        return torch.cat([rows[~torch.isin(self.ids[rows], markers)], self.text_rows])

    @cached_property
    def inputs(self) -> PromptInputs:
        """Asking for them runs the encoder."""
        vision = self.vision
        if not vision.parts:
            return PromptInputs(self.ids, self.visual, torch.empty(0))
        vision.crops()
        grids: dict[str, Tensor] = {}
        for name in {name for part in vision.parts for name in part.grids if "grid" in name}:
            given = (part.grids[name] for part in vision.parts if name in part.grids)
            grids[name] = torch.cat([*map(torch.as_tensor, given)])
        with vision.context.step("prefill"):
            tokens = vision.assembled(lambda crop: crop.tokens)
            return PromptInputs(self.ids, self.visual, tokens, vision.injections(), grids)

    def survivors(self, rows: Tensor | None = None) -> Survivors:
        """What the first layer reads of ``rows``, which are by default the prompt's own."""
        survivors = Survivors(self.rows if rows is None else rows, self.visual, self._bias())
        if subset := self.vision.subset:
            kept = Selection.keeping(subset.kept, len(self.visual))
            return survivors.after(kept, subset.positions)
        return survivors

    def state_at(self, layer: int) -> "Paused":
        """The input of ``layer``."""
        if layer == 0:
            return self._embedded
        self.vision.crops()  # first, so that its time is not stored as part of the layers'
        return self.vision.context.cached(
            LayersKey(self.key, layer), lambda: self.advance(self.deepest(layer - 1), layer)
        )

    def deepest(self, layer: int) -> "Paused | None":
        """The latest state, up to the input of ``layer``, that some run has computed already.

        Its time is charged here, so that it is stored as part of whatever goes on from it.
        """
        known = (n for n in range(layer, 0, -1) if self.vision.context.has(LayersKey(self.key, n)))
        return next(map(self.state_at, known), None)

    def advance(self, start: "Paused | None", stop: int) -> "Paused":
        """Run the layers from ``start``, or from the first, up to the input of ``stop``."""
        inputs, segment = self.inputs, _Segment(self, start, stop)
        with self.vision.context.step("prefill"), suppress(Stop):
            segment.forward(inputs)
        return Paused(segment.reached[0], tuple(segment.cache.layers[:stop]), segment.by_layer)

    def prefilled(self, start: "Paused | None") -> "Prefilled":
        """Run the remaining layers."""
        inputs, segment = self.inputs, _Segment(self, start, None)
        with self.vision.context.step("prefill"):
            logits = self.vision.finite(segment.forward(inputs).logits[0, -1].float())
        extents = [segment.extent(layer) for layer in range(len(segment.by_layer))]
        lengths = tuple(extent.lengths[0] for extent in extents)
        shifts = tuple(extent.shifts[0] for extent in extents)
        past = Past(tuple(segment.cache.layers), lengths, shifts, segment.following[0])
        return Prefilled(past, logits, tuple(len(own.visual) for [own] in segment.by_layer))

    @cached_property
    def _embedded(self) -> "Paused":
        """Not in the shared cache: it is no work, yet would mark every prefill as reused."""
        return self.advance(None, 0)

    def _bias(self) -> Tensor | None:
        if not self.masks:
            return None
        bias = torch.zeros(len(self.ids), len(self.ids))
        for mask in self.masks:
            cut_short = (single_turn(self.question[:end]) for end in (mask.start, mask.stop))
            start, stop = map(self._first_row_unlike, cut_short)
            bias[start:stop, self.visual[list(mask.tokens)]] = -torch.inf
        return bias

    def _first_row_unlike(self, messages: Conversation) -> int:
        """The first row that would differ in the prompt of other ``messages``."""
        ids = _ids_of(self.vision, messages)
        length = min(len(ids), len(self.ids))
        return int((ids[:length] == self.ids[:length]).cumprod(dim=0).sum())


def _ids_of(vision: Vision, messages: Conversation) -> Tensor:
    return vision.family.prompt_ids(vision.placeholders, messages)


@dataclass(frozen=True)
class Paused:
    """A prompt between two layers, with all that the layers before have left behind."""

    state: PromptState
    caches: tuple[Any, ...]
    by_layer: Sequence[list[Survivors]]

    def cut(self, selection: Selection, positions: Positions) -> "Paused":
        return replace(self, state=self.state.cut(selection, positions))


@dataclass(frozen=True)
class Prefilled:
    past: Past
    first_logits: Tensor
    visual_counts: tuple[int, ...]
    """In each layer."""


class _Segment(Prefill):
    """One stock ``forward`` that runs only some layers, so that runs can share the first ones."""

    def __init__(self, prompt: Prompt, start: Paused | None, stop: int | None) -> None:
        # No method, as a cycle would keep the prompt's cache until a full garbage collection.
        def pause(state: PromptState) -> PromptState:
            if state.layer == stop:
                reached.append(state)
                raise Stop
            prompt.vision.context.pause()
            if prompt.vision.segments:
                trim_heap()
            return state

        reached: list[PromptState] = []
        super().__init__(prompt.vision.family.language, [prompt.survivors()], pause)
        self._family, self._resumed, self.reached = prompt.vision.family, start, reached

    def forward(self, inputs: PromptInputs) -> Any:
        cache = self._language.new_cache()
        with self.running():
            return self._family.forward(inputs, cache=cache, use_cache=True, logits_to_keep=1)

    def _layer(
        self, index: int, forward: Callable[..., Tensor], hidden: Tensor, arguments: Arguments
    ) -> Tensor:
        if not (start := self._resumed) or index > start.state.layer:
            return super()._layer(index, forward, hidden, arguments)
        self.cache, state = arguments["cache"], start.state
        if index < state.layer:
            self.cache.layers[index] = start.caches[index]
            return hidden
        self.survivors, self.by_layer = [state.survivors], list(start.by_layer)
        self._attended = [state.attended]
        self._embedded, self._output = state.embedded[None], state.hidden[None]
        return super()._layer(index, forward, self._output, arguments)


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
