"""Decoding in a batch that runs can join and leave, with earlier answers as drafts.

The stock `generate` allows neither for a cache whose layers differ in length.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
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
"""For prompts of any length. Each is padded to the longest, so more would only cost memory."""
_BATCH_TOKENS, _MOST_SHORT_PROMPTS = 8192, 32
_TURN = 32  # tokens that an answer writes before it may have to give way to a shorter one

_SURE_MATCH = 8  # tokens that agree with a draft, for which an answer leaves its batch
_LONGEST_GUESS = 96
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
    drafted: bool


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

    def take_back(self, count: int) -> None:
        """Forget the last tokens. Only for prompts whose `Past` can be rolled back."""
        if count:
            self._written -= count
            for layer in self.cache.layers:
                layer.crop(-count)

    def past(self, item: int, *, copied: bool) -> Past:
        """One prompt with its tokens so far. Unless ``copied``, it keeps the batch in memory."""
        return caches.parted(
            self.cache.layers, item, self._pasts[item], self._written, copied=copied
        )


def guess(written: list[int], drafts: Sequence[list[int]]) -> tuple[int, list[int]]:
    """The longest end of ``written`` that is in a draft, as its length, and what follows it there.

    Of equally long ones, it is the one that lies nearest to the same place in its draft.
    """

    def rating(draft: list[int], end: int) -> tuple[int, int]:
        pairs = zip(
            reversed(written), reversed(draft[max(0, end - _LONGEST_GUESS) : end]), strict=False
        )
        length = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return length, -abs(end - len(written))

    places = [
        (draft, end)
        for draft in drafts
        for end in range(1, len(draft))
        if draft[end - 1] == written[-1]
    ]
    if not places:
        return 0, []
    draft, end = max(places, key=lambda place: rating(*place))
    return rating(draft, end)[0], draft[end:]


class _Writing:
    """An answer is stored only when it is whole, and is charged its batch's time until then."""

    def __init__(self, run: "Execution", *, uses_drafts: bool) -> None:
        self.run, self.prefilled, self.clock = run, run.prefilled(), Clock(run.context.clock.device)
        self.ids: list[int] = []
        self.past: Past | None = self.prefilled.past
        """None while the batch holds it."""
        self.size = self.prefilled.past.size
        self.batched = self.drafted = self._ended = False
        # A stop string would be noticed only after the tokens that follow it.
        can_guess = self.past.can_roll_back and not run.request.decoding.stop_strings
        self.drafts = run.drafts() if uses_drafts and can_guess else []
        self.patience = 0
        """The steps that it may go on alone without a right guess. Long agreement earns them."""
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
        self._ended = not self.run.request.ignore_eos and token in self.run.family.stop_tokens

    @property
    def runs_ahead(self) -> bool:
        """Whether it would gain more by its drafts, alone, than by its batch."""
        if not self.drafts:
            return False
        if self._opens_its_draft or self.patience > 0:
            return True
        return guess(self.ids, self.drafts)[0] >= _SURE_MATCH

    @property
    def _opens_its_draft(self) -> bool:
        return self.ids == self.drafts[0][:1]

    def follow_drafts(self, continuation: Continuation) -> None:
        """Feed a guess at the next tokens, and write them as far as the model agrees."""
        if is_start := self._opens_its_draft:
            guessed = self.drafts[0][1:-1]  # the very pass that its KL needs
        else:  # a wrong token costs a tenth of a step, so a guess grows with the evidence for it
            matched, following = guess(self.ids, self.drafts)
            guessed = following[: min(_LONGEST_GUESS, 3 * matched) * (matched > 1)]
        guessed, before = guessed[: self.tokens_left - 1], len(self.ids)
        logits = self.run.vision.finite(continuation.feed([self.ids[-1:] + guessed])[0])
        for own, token in zip(logits, [*guessed, None], strict=True):
            self.extend(own)
            if self.ids[-1] != token or not self.tokens_left:
                break
        accepted = len(self.ids) - before - 1
        continuation.take_back(len(guessed) - accepted)
        self.drafted |= bool(guessed)
        earned = accepted // _SURE_MATCH if accepted else -1
        self.patience = min(max(0, self.patience + earned), _SURE_MATCH)
        if is_start and len(logits) + 1 == len(self.drafts[0]):
            self.run.keep_log_probs(self.drafts[0], logits)

    @property
    def tokens_left(self) -> int:
        return 0 if self._ended else self.run.recipe.max_new_tokens - len(self.ids)

    def publish(self) -> None:
        """Report the text so far, or store the answer if that was its last token."""
        run = self.run
        text = run.family.decoded(self.ids).lstrip()
        stop = self._options.stop_in(text)
        self._ended |= stop is not None
        if self.tokens_left:
            # A character can span tokens; hold back the half that has come so far.
            run.context.monitor.on_text(self._options.settled(text.rstrip("\ufffd")).rstrip())
            return
        facts = self._ended, self._probability, self.prefilled.past.lengths[0]
        answer = Answer(self.ids, text[:stop].rstrip(), *facts, self.batched, self.drafted)
        run.context.store(run.answer_key, answer, "decode", self.clock)
        run.keep_as_draft(self.ids)


class Batch(Generic[_K]):
    """One engine's answers that are being written. Runs can join and leave between two tokens."""

    def __init__(self, size: int = LARGEST_BATCH, *, uses_drafts: bool = False) -> None:
        self._size, self._uses_drafts = size, uses_drafts
        self._writing: dict[_K, _Writing] = {}
        self._continuation: Continuation | None = None
        self._rows: list[_Writing] = []
        """Those that the continuation holds."""

    def add(self, name: _K, run: "Execution") -> None:
        """Read the prompt and write the first token. An answer that is whole then never joins."""
        row, aside = _Writing(run, uses_drafts=self._uses_drafts), run.context.untimed()
        if run.context.holds(run.answer_key):
            return
        with replace(aside, clock=row.clock).step("decode"):
            row.extend(row.prefilled.first_logits)
        row.publish()
        if row.tokens_left:
            self._writing[name] = row

    def __len__(self) -> int:
        return len(self._writing)

    def __iter__(self) -> Iterator[_K]:
        """The names of the runs whose answers are not yet whole."""
        return iter(list(self._writing))

    @property
    def has_room(self) -> bool:
        """Whether another run could be written at once, if need be in place of a long answer."""
        rows = self._writing.values()
        if len(rows) < self._size:
            return True
        held = sum(row.size for row in rows)
        young = sum(len(row.ids) < _TURN for row in rows)
        return young < self._size and held < limits.CACHE_BYTES.value

    def remove(self, name: _K) -> None:
        self._writing.pop(name, None)
        if not self._writing:
            self._continuation, self._rows = None, []

    def step(self) -> list[_K]:
        """Write more of the shortest answers, or of one with a draft. Name those that end."""
        every = list(self._writing.values())
        # The one that has the continuation goes first, as a change of rows copies their caches.
        ahead = (row for row in (*self._rows, *every) if row in every and row.runs_ahead)
        shortest = sorted(every, key=lambda row: len(row.ids) // _TURN)[: self._size]
        rows = [*islice(ahead, 1)] or [row for row in every if row in shortest]
        shared = replace(rows[0].run.context.untimed(), monitor=Monitor())
        with shared.step("decode"):
            if len(rows) == 1 and rows[0].drafts:
                rows[0].follow_drafts(self._holding(rows))
            else:
                self._write_one_token(rows)
        for row in rows:
            row.batched |= len(rows) > 1
            row.clock.add("decode", shared.clock.milliseconds["decode"])
            row.publish()
        whole = [name for name, row in self._writing.items() if not row.tokens_left]
        for name in whole:
            self.remove(name)
        return whole

    def _write_one_token(self, rows: list[_Writing]) -> None:
        logits = self._holding(rows).feed([row.ids[-1:] for row in rows])
        finite = all_finite(logits)  # once for the batch; a row is asked only to find the cause
        for row, own in zip(rows, logits[:, 0], strict=True):
            row.extend(own if finite else row.run.vision.finite(own))

    def _holding(self, rows: list[_Writing]) -> Continuation:
        """A continuation of just these."""
        if self._continuation is None or rows != self._rows:
            for item, row in enumerate(self._rows):
                if self._continuation and row in self._writing.values():
                    row.past = self._continuation.past(item, copied=row not in rows)
                    row.size = row.past.size
            pasts = [row.past for row in rows if row.past]
            self._continuation, self._rows = Continuation(rows[0].run.family, pasts), rows
            for row in rows:
                row.past = None
        return self._continuation


def batch_size(runs: Sequence["Execution"]) -> int:
    """How many such runs to answer together. A step reads the weights once for all of them."""
    longest = max((len(run.whole.ids) for run in runs), default=1)
    return min(max(LARGEST_BATCH, _BATCH_TOKENS // longest), _MOST_SHORT_PROMPTS)


def answer_together(runs: Sequence["Execution"], *, uses_drafts: bool = False) -> None:
    """Write those answers of one engine's runs that are not cached, in batches.

    A batch or a draft changes no answer but by rounding. Records mark both, as neither's time is
    a latency.
    """
    missing: dict[AnswerKey, Execution] = {}
    for run in runs:
        run.prefilled()
        if (key := run.answer_key) not in missing and not run.context.holds(key):
            missing[key] = run
    waiting = list(missing.values())
    size = batch_size(runs)
    for start in range(0, len(waiting), size):
        group, batch = waiting[start : start + size], Batch[int](size, uses_drafts=uses_drafts)
        group[0].context.monitor.report(Progress("Writing the answer" + "s" * (len(group) > 1)))
        for number, run in enumerate(group):
            batch.add(number, run)
        while batch:
            for number in batch:
                group[number].context.monitor.check()
            batch.step()
