"""Decoding in a batch that runs can join and leave, which the stock `generate` does not allow."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor

from prunescope.core import limits
from prunescope.core.hardware import all_finite
from prunescope.core.progress import Monitor, Progress
from prunescope.engine.cache import AnswerKey
from prunescope.engine.context import Clock
from prunescope.engine.hooks import Extent, LaterTokens
from prunescope.models import caches
from prunescope.models.caches import Past
from prunescope.models.family import Family
from prunescope.models.hooks import hooked
from prunescope.models.language import logits_steps

if TYPE_CHECKING:
    from prunescope.engine.execution import Execution

LARGEST_BATCH = 8
"""Each run of a batch is padded to the longest prompt, so more would only cost memory."""
_TURN = 32  # tokens that an answer writes before it may have to give way to a shorter one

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


class Continuation:
    """Tokens being added to prompts, in one stock cache with its own copy of theirs."""

    def __init__(self, family: Family, pasts: Sequence[Past]) -> None:
        self._family, self._written = family, 0
        # Without their layers, which may be views of an earlier batch.
        self._pasts = [replace(past, layers=()) for past in pasts]
        self.cache = family.language.new_cache()
        self.cache.layers = caches.joined(pasts)
        lengths = zip(*(past.lengths for past in pasts), strict=True)
        shifts = zip(*(past.shifts for past in pasts), strict=True)
        self._extents = list(map(Extent, lengths, shifts))

    def feed(self, ids: Sequence[Sequence[int]], bias: Tensor | None = None) -> Tensor:
        """Append B x T ``ids``, and return the B x T x V logits that follow each of them."""
        family, given = self._family, torch.tensor(ids, device=self._family.device)
        starts = given.new_tensor([[past.following + self._written] for past in self._pasts])
        positions = starts + torch.arange(given.shape[1], device=given.device)
        self._written += given.shape[1]
        real = torch.ones(len(given), self._written, dtype=torch.bool)
        with hooked(LaterTokens(family.language, self._extents, real, positions, bias).hooks()):
            output = family.model(
                input_ids=given, position_ids=positions, cache=self.cache, use_cache=True
            )
        logits: Tensor = output.logits.float()
        return logits

    def past(self, item: int, *, copied: bool) -> Past:
        """One prompt with its tokens so far. Unless ``copied``, it keeps the batch in memory."""
        return caches.parted(
            self.cache.layers, item, self._pasts[item], self._written, copied=copied
        )


class _Draft:
    """An answer is stored only when it is whole, and is charged its batch's time until then."""

    def __init__(self, run: "Execution") -> None:
        self.run, self.prefilled, self.clock = run, run.prefilled(), Clock(run.context.clock.device)
        self.ids: list[int] = []
        self.past: Past | None = self.prefilled.past
        """None while the batch holds it."""
        self.size = self.prefilled.past.size
        self.batched = self._ended = False
        self._probability, self._options = 1.0, run.request.decoding
        self._steps = logits_steps(self._options)
        # Its own, so that an answer does not depend on the rest of its batch.
        self._generator = torch.Generator().manual_seed(self._options.seed)

    def extend(self, logits: Tensor) -> None:
        scores = logits
        if self._steps:
            ids = torch.cat([self.run.prompt.ids, torch.tensor(self.ids, dtype=torch.long)])
            known = ids[ids < len(logits)]  # a placeholder's id can lie outside the vocabulary
            scores = self._steps(known[None].to(logits.device), logits[None])[0]
        if self._options.temperature:
            token = int(scores.softmax(dim=0).cpu().multinomial(1, generator=self._generator))
        else:
            token = int(scores.argmax())
        self.ids.append(token)
        self._probability *= float(logits.softmax(dim=0)[token])

    @property
    def tokens_left(self) -> int:
        return 0 if self._ended else self.run.recipe.max_new_tokens - len(self.ids)

    def publish(self) -> None:
        """Report the text so far, or store the answer if that was its last token."""
        run = self.run
        text = run.family.decoded(self.ids).lstrip()
        stop = self._options.stop_in(text)
        at_eos = not run.request.ignore_eos and self.ids[-1] in run.family.stop_tokens
        self._ended = at_eos or stop is not None
        if self.tokens_left:
            # A character can span tokens; hold back the half that has come so far.
            run.context.monitor.on_text(self._options.settled(text.rstrip("\ufffd")).rstrip())
            return
        facts = self._ended, self._probability, self.prefilled.past.lengths[0], self.batched
        answer = Answer(self.ids, text[:stop].rstrip(), *facts)
        run.context.store(run.answer_key, answer, "decode", self.clock)


class Batch(Generic[_K]):
    """One engine's answers that are being written. Runs can join and leave between two tokens."""

    def __init__(self) -> None:
        self._drafts: dict[_K, _Draft] = {}
        self._continuation: Continuation | None = None
        self._rows: list[_Draft] = []
        """Those that the continuation holds."""

    def add(self, name: _K, run: "Execution") -> None:
        """Read the prompt and write the first token. An answer that is whole then never joins."""
        draft, aside = _Draft(run), run.context.untimed()
        if run.context.holds(run.answer_key):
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
        held = sum(draft.size for draft in drafts)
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
        shared = replace(drafts[0].run.context.untimed(), monitor=Monitor())
        with shared.step("decode"):
            logits = self._holding(drafts).feed([draft.ids[-1:] for draft in drafts])
            finite = all_finite(logits)  # once for the batch; a row is asked only to find the cause
            for draft, own in zip(drafts, logits[:, 0], strict=True):
                draft.extend(own if finite else draft.run.vision.finite(own))
        for draft in drafts:
            draft.batched |= len(drafts) > 1
            draft.clock.add("decode", shared.clock.milliseconds["decode"])
            draft.publish()
        whole = [name for name, draft in self._drafts.items() if not draft.tokens_left]
        for name in whole:
            self.remove(name)
        return whole

    def _holding(self, drafts: list[_Draft]) -> Continuation:
        """A continuation of just these."""
        if self._continuation is None or drafts != self._rows:
            for item, draft in enumerate(self._rows):
                if self._continuation and draft in self._drafts.values():
                    draft.past = self._continuation.past(item, copied=draft not in drafts)
                    draft.size = draft.past.size
            pasts = [draft.past for draft in drafts if draft.past]
            self._continuation, self._rows = Continuation(drafts[0].run.family, pasts), drafts
            for draft in drafts:
                draft.past = None
        return self._continuation


def answer_together(runs: Sequence["Execution"]) -> None:
    """Write those answers of one engine's runs that are not cached, in batches. Records mark it."""
    missing: dict[AnswerKey, Execution] = {}
    for run in runs:
        run.prefilled()
        if (key := run.answer_key) not in missing and not run.context.holds(key):
            missing[key] = run
    waiting = list(missing.values())
    for start in range(0, len(waiting), LARGEST_BATCH):
        group, batch = waiting[start : start + LARGEST_BATCH], Batch[int]()
        group[0].context.monitor.report(Progress("Writing the answer" + "s" * (len(group) > 1)))
        for number, run in enumerate(group):
            batch.add(number, run)
        while batch:
            for number in batch:
                group[number].context.monitor.check()
            batch.step()
