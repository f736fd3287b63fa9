"""Decoding, streamed a token at a time. Runs in a batch share each read of the weights."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from torch import Tensor

from prunescope.core import limits
from prunescope.core.progress import Monitor, Progress
from prunescope.engine.clock import Clock
from prunescope.engine.keys import AnswerKey
from prunescope.engine.pipeline import Pipeline
from prunescope.models.continuation import Continuation
from prunescope.models.overflow import all_finite
from prunescope.models.prompt import LayerPast
from prunescope.models.sampler import Sampler

LARGEST_BATCH = 8
"""Each run of a batch is padded to the longest prompt, so more would only cost memory."""
_TURN = 32  # tokens that an answer writes before it may have to give way to a shorter one
_MOST_ROOM = 256  # tokens; most answers end long before their limit, so a KV cache grows in steps

_K = TypeVar("_K", bound=Hashable)


@dataclass(frozen=True)
class Answer:
    ids: list[int]
    text: str
    finished: bool
    probability: float
    """That the model gives to the whole answer."""
    prompt_tokens: int
    """The length of the prompt in the first layer."""
    batched: bool


class _Draft:
    """An answer is stored only when it is whole, and is charged its batch's time until then."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.prefilled = pipeline, pipeline.prefilled()
        self.clock = Clock(pipeline.context.clock.device)
        self.ids: list[int] = []
        self.past = self.prefilled.past
        """Its KV cache, as it was when the batch last changed."""
        self.batched = self._ended = False
        self._probability, self._options = 1.0, pipeline.request.decoding
        self._sampler = Sampler(self._options, pipeline.prompt.ids)

    def extend(self, logits: Tensor) -> None:
        self.ids.append(token := self._sampler.choose(logits, self.ids))
        self._probability *= float(logits.softmax(dim=0)[token])

    @property
    def tokens_left(self) -> int:
        return 0 if self._ended else self.pipeline.recipe.max_new_tokens - len(self.ids)

    def publish(self) -> None:
        """Report the text so far, or store the answer if that was its last token."""
        pipeline, adapter = self.pipeline, self.pipeline.adapter
        text = adapter.decoded(self.ids).lstrip()
        stop = self._options.stop_in(text)
        at_eos = not pipeline.request.ignore_eos and self.ids[-1] in adapter.stop_tokens
        self._ended = at_eos or stop is not None
        if self.tokens_left:
            # A character can span tokens; hold back the half that has come so far.
            pipeline.context.monitor.on_text(self._options.settled(text.rstrip("\ufffd")).rstrip())
            return
        length = self.prefilled.past[0].keys.shape[-2]
        facts = self._ended, self._probability, length, self.batched
        answer = Answer(self.ids, text[:stop].rstrip(), *facts)
        pipeline.context.store(_key(pipeline), answer, "decode", self.clock)


class Batch(Generic[_K]):
    """One engine's answers that are being written. Runs can join and leave between two tokens."""

    def __init__(self) -> None:
        self._drafts: dict[_K, _Draft] = {}
        self._continuation: Continuation | None = None
        self._rows: list[_Draft] = []
        """Those that the continuation holds."""

    def add(self, name: _K, pipeline: Pipeline) -> None:
        """Read the prompt and write the first token. An answer that is whole then never joins."""
        draft, aside = _Draft(pipeline), pipeline.context.untimed()
        if pipeline.context.holds(_key(pipeline)):
            return
        with replace(aside, clock=draft.clock).step("decode"):
            draft.extend(draft.prefilled.first_logits)
        draft.publish()
        if draft.tokens_left:
            self._drafts[name] = draft

    def __len__(self) -> int:
        return len(self._drafts)

    def __iter__(self) -> Iterator[_K]:
        """The names of the runs whose answers are not yet whole."""
        return iter(list(self._drafts))

    @property
    def has_room(self) -> bool:
        """Whether another run could be written at once, if need be in place of a long answer."""
        drafts = self._drafts.values()
        if len(drafts) < LARGEST_BATCH:
            return True
        held = sum(layer.keys.nbytes + layer.values.nbytes for one in drafts for layer in one.past)
        young = sum(len(draft.ids) < _TURN for draft in drafts)
        return young < LARGEST_BATCH and held < limits.CACHE_BYTES.value

    def remove(self, name: _K) -> None:
        self._drafts.pop(name, None)
        if not self._drafts:
            self._continuation, self._rows = None, []

    def step(self) -> list[_K]:
        """Write one more token of the shortest answers. Those that end leave, and are named."""
        shortest = sorted(self._drafts.values(), key=lambda draft: len(draft.ids) // _TURN)
        drafts = [draft for draft in self._drafts.values() if draft in shortest[:LARGEST_BATCH]]
        shared = replace(drafts[0].pipeline.context.untimed(), monitor=Monitor())
        with shared.step("decode"):
            logits = self._holding(drafts).feed([draft.ids[-1:] for draft in drafts])
            finite = all_finite(logits)  # once for the batch; a row is asked only to find the cause
            for draft, own in zip(drafts, logits[:, 0], strict=True):
                draft.extend(own if finite else draft.pipeline.finite(own))
        for draft in drafts:
            draft.batched |= len(drafts) > 1
            draft.clock.add("decode", shared.clock.milliseconds["decode"])
            draft.publish()
        whole = [name for name, draft in self._drafts.items() if not draft.tokens_left]
        for name in whole:
            self.remove(name)
        return whole

    def _holding(self, drafts: list[_Draft]) -> Continuation:
        """A continuation of just these, with room for another token."""
        if self._continuation is None or drafts != self._rows or not self._continuation.room:
            pasts = self._continuation.pasts() if self._continuation else []
            for draft, past in zip(self._rows, pasts, strict=True):
                draft.past = past if draft in drafts else tuple(map(_copied, past))
            self._continuation = Continuation(
                drafts[0].pipeline.adapter.decoder,
                [draft.past for draft in drafts],
                min(_MOST_ROOM, max(draft.tokens_left for draft in drafts)),
            )
            self._rows = drafts
            for draft, past in zip(drafts, self._continuation.pasts(), strict=True):
                draft.past = past  # which frees the earlier batch
        return self._continuation


def _copied(past: LayerPast) -> LayerPast:
    """For an answer that waits, as a view would keep its whole batch in memory."""
    return replace(past, keys=past.keys.clone(), values=past.values.clone())


def answer_of(pipeline: Pipeline) -> Answer:
    decode_together([pipeline])
    answer: Answer = pipeline.context.held(_key(pipeline))
    return answer


def decode_together(pipelines: Sequence[Pipeline]) -> None:
    """Write those of these runs' answers that are not cached. They must share one engine."""
    missing: dict[AnswerKey, Pipeline] = {}
    for pipeline in pipelines:
        pipeline.prefilled()
        if (key := _key(pipeline)) not in missing and not pipeline.context.holds(key):
            missing[key] = pipeline
    waiting = list(missing.values())
    for start in range(0, len(waiting), LARGEST_BATCH):
        group, batch = waiting[start : start + LARGEST_BATCH], Batch[int]()
        group[0].context.monitor.report(Progress("Writing the answer" + "s" * (len(group) > 1)))
        for number, pipeline in enumerate(group):
            batch.add(number, pipeline)
        while batch:
            for number in batch:
                group[number].context.monitor.check()
            batch.step()


def _key(pipeline: Pipeline) -> AnswerKey:
    request, length = pipeline.request, pipeline.recipe.max_new_tokens
    return AnswerKey(pipeline.key, length, request.ignore_eos, request.decoding)
