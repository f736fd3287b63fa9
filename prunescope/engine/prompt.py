"""A prompt before any cut in the language model, and its passes through the stock model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from prunescope.core.conversation import Conversation, single_turn
from prunescope.core.errors import InputError
from prunescope.core.hardware import require_finite
from prunescope.core.recipe import Positions
from prunescope.core.selection import Selection
from prunescope.engine.cache import LayersKey, PromptId, Subset
from prunescope.engine.context import Context
from prunescope.engine.hooks import Extent, Prefill, PromptState, Stop, Survivors
from prunescope.engine.request import AttentionMask, Request, check_question
from prunescope.engine.vision import Vision
from prunescope.models.caches import Past
from prunescope.models.family import Family
from prunescope.models.hooks import Arguments
from prunescope.models.inputs import PromptInputs

_UNLIKE_ANY_TEXT = "\ue000"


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
        prompt = cls(
            vision,
            ids,
            question,
            torch.arange(len(ids)),
            None,
            request.messages,
            request.attention_masks,
        )
        *earlier, last = request.conversation
        if not (request.messages and last.text.strip() and vision.parts):
            return prompt
        others = tuple(_UNLIKE_ANY_TEXT if isinstance(item, str) else item for item in last.content)
        return replace(
            prompt,
            question_start=prompt._first_row_unlike((*earlier, replace(last, content=others))),
        )

    @cached_property
    def key(self) -> PromptId:
        vision = self.vision
        sample = vision.sample.key if vision.sample else None
        return PromptId(
            sample, vision.plan, self.question, self.masks, vision.subset, self.messages
        )

    def only(self, kept: Sequence[int], encoded: Sequence[int], positions: Positions) -> "Prompt":
        """With the ``kept`` visual tokens alone, made by encoding just the ``encoded`` ones."""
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
        rows, newlines = (
            family.placeholder_rows(self.ids),
            torch.cat([*map(family.newlines, parts)]),
        )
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
        names = {name for part in vision.parts for name in part.grids if "grid" in name}
        with vision.context.step("prefill"):
            grids = {
                name: torch.cat(
                    [
                        torch.as_tensor(part.grids[name])
                        for part in vision.parts
                        if name in part.grids
                    ]
                )
                for name in names
            }
            tokens = vision.assembled(lambda crop: crop.tokens)
            return PromptInputs(self.ids, self.visual, tokens, vision.injections(), grids)

    def survivors(self, rows: Tensor | None = None) -> Survivors:
        """What the first layer reads of ``rows``, which are by default the prompt's own."""
        survivors = Survivors(self.rows if rows is None else rows, self.visual, self._bias())
        if subset := self.vision.subset:
            return survivors.after(
                Selection.keeping(subset.kept, len(self.visual)), subset.positions
            )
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
        inputs, vision = self.inputs, self.vision
        with vision.context.step("prefill"):
            return _Segment(vision.family, self.survivors(), vision.context, start).up_to(
                inputs, stop
            )

    def prefilled(self, start: "Paused | None") -> "Prefilled":
        """Run the remaining layers."""
        inputs, vision = self.inputs, self.vision
        with vision.context.step("prefill"):
            done = _Segment(vision.family, self.survivors(), vision.context, start).to_the_end(
                inputs
            )
            require_finite(
                done.first_logits, dtype=vision.family.model.dtype, precision=vision.plan.precision
            )
            return done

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
            bias[
                slice(*map(self._first_row_unlike, cut_short)), self.visual[list(mask.tokens)]
            ] = -torch.inf
        return bias

    def _first_row_unlike(self, messages: Conversation) -> int:
        """The first row that would differ in the prompt of other ``messages``."""
        ids = _ids_of(self.vision, messages)
        length = min(len(ids), len(self.ids))
        return int((ids[:length] == self.ids[:length]).cumprod(dim=0).sum())


def _ids_of(vision: Vision, messages: Conversation) -> Tensor:
    return vision.family.prompt_ids([part.placeholders for part in vision.parts], messages)


@dataclass(frozen=True)
class Paused:
    """A prompt between two layers, with all that the layers before have left behind."""

    state: PromptState
    caches: tuple[Any, ...]
    extents: tuple[Extent | None, ...]
    visual_counts: tuple[int, ...]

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

    def __init__(
        self, family: Family, survivors: Survivors, context: Context, start: Paused | None
    ) -> None:
        super().__init__(family.language, [survivors], self._pause)
        self._family, self._context, self._resumed = family, context, start
        self._stop: int | None = None
        self._reached: PromptState

    def up_to(self, inputs: PromptInputs, stop: int) -> Paused:
        self._stop = stop
        with suppress(Stop):
            self._forward(inputs)
        return Paused(
            self._reached,
            tuple(self.cache.layers[:stop]),
            tuple(self.extents),
            tuple(self.visual_counts),
        )

    def to_the_end(self, inputs: PromptInputs) -> Prefilled:
        logits = self._forward(inputs).logits[0, -1].float()
        extents = [extent or Extent((len(inputs.ids),), (0,)) for extent in self.extents]
        lengths, shifts = (
            tuple(one.lengths[0] for one in extents),
            tuple(one.shifts[0] for one in extents),
        )
        past = Past(tuple(self.cache.layers), lengths, shifts, self.following[0])
        return Prefilled(past, logits, tuple(self.visual_counts))

    def _forward(self, inputs: PromptInputs) -> Any:
        cache = self._family.language.new_cache()
        with self.running():
            return self._family.forward(inputs, cache=cache, use_cache=True, logits_to_keep=1)

    def _pause(self, state: PromptState) -> PromptState:
        if state.layer == self._stop:
            self._reached = state
            raise Stop
        self._context.pause()
        return state

    def _layer(
        self, index: int, forward: Callable[..., Tensor], hidden: Tensor, arguments: Arguments
    ) -> Tensor:
        if not (start := self._resumed) or index > start.state.layer:
            return super()._layer(index, forward, hidden, arguments)
        self.cache, state = arguments["cache"], start.state
        if index < state.layer:
            self.cache.layers[index] = start.caches[index]
            return hidden
        self.survivors, self._attended, self._embedded = (
            [state.survivors],
            [state.attended],
            state.embedded[None],
        )
        self.extents, self.visual_counts = list(start.extents), list(start.visual_counts)
        self._output = state.hidden[None]
        return super()._layer(index, forward, self._output, arguments)
