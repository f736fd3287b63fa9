"""Finds a small set of cut tokens whose return makes the model write the unpruned answer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor, Progress
from prunescope.core.selection import DROPPED, Selection, Term
from prunescope.core.words import changed_words, split_words
from prunescope.engine import Answer, Engine, Execution, Request
from prunescope.engine.cache import Cached, Key, PrefillKey, StageCache
from prunescope.engine.prompt import Prompt
from prunescope.explain.gradients import Gradients
from prunescope.explain.why import answered_pair, evidence_of
from prunescope.records.explanations import RepairRecord

MOST_RUNS, MOST_RUNS_WITH_ENCODING = 40, 20
_GENERATIONS = 2
"""Runs that the search leaves for real generations."""


def repair(engine: Engine, request: Request, unpruned: Request, monitor: Monitor) -> RepairRecord:
    own, reference = answered_pair(engine, request, unpruned, monitor)
    said, wanted, selection = own.answer(), reference.answer(), own.select().selection
    if said.text == wanted.text:
        raise InputError("The answer is the unpruned one, so there is nothing to repair.")
    cut = sorted(set(range(len(own.layout))).difference(selection.kept))
    # The stages of each run would report too, and hide how far the search has come.
    trials = Reruns(engine.start(request, Monitor(stop=monitor.stop)))
    most_runs, runs = MOST_RUNS_WITH_ENCODING if selection.never_encoded else MOST_RUNS, 0

    def count_run() -> None:
        nonlocal runs
        monitor.report(Progress("Repairing", runs, most_runs, "runs at most"))
        runs += 1

    def misses(tokens: list[int]) -> list[int]:
        count_run()
        return trials.misses(tokens, wanted.ids)

    search = RepairSearch(misses, most_runs - _GENERATIONS)
    encoder = own.recipe.encoder.inside
    if not cut or (encoder != reference.recipe.encoder and search.missed(cut)):
        cause = f"the encoder reduction {encoder.spec}" if encoder else "the encoder or rounding"
        raise InputError(
            f"The answer differs even with every token, so {cause} changed it, "
            "and no returned token can undo that."
        )
    gradients, everywhere = Gradients(reference), range(len(wanted.ids))
    search.grow(cut, lambda places: evidence_of(gradients.of(places or everywhere)).tolist())
    minimal, target = search.shrink(), _changed_span(wanted.text, said.text)
    # Returning everything is no finding, unless it is known that every token is needed.
    useful = [tokens for tokens in reversed(search.passed) if minimal or len(tokens) < len(cut)]
    # A teacher-forced pass rounds differently, so only a real generation settles it.
    for attempt, tokens in enumerate(useful[:_GENERATIONS]):
        count_run()
        if (text := trials.answer(tokens).text) == wanted.text:
            found = RepairRecord(True, sorted(tokens), target, text, runs, most_runs)
            return replace(found, minimal=minimal and not attempt)
    return RepairRecord(False, [], target, said.text, runs, most_runs)


@dataclass
class RepairSearch:
    """Doubles a set until no place of the answer is missed, and then thins it out."""

    misses: Callable[[list[int]], list[int]]
    """Runs the model with these tokens returned."""
    most_runs: int
    passed: list[list[int]] = field(default_factory=list)
    """Ever smaller sets that missed nothing, each with its likeliest tokens first."""
    _known: dict[frozenset[int], list[int]] = field(default_factory=dict)

    def missed(self, tokens: list[int]) -> list[int]:
        if (key := frozenset(tokens)) not in self._known:
            self._known[key] = self.misses(tokens)
        return self._known[key]

    def grow(self, candidates: list[int], evidence_for: Callable[[list[int]], list[float]]) -> None:
        """Add, in rounds, the tokens with most evidence for the places that are still missed."""
        tokens: list[int] = []
        # With no token the real answer is known to differ, even if a forced pass misses nothing.
        while len(tokens) < len(candidates) and self._has_runs():
            evidence = evidence_for(self.missed(tokens))
            left = sorted(set(candidates).difference(tokens), key=lambda token: -evidence[token])
            tokens = tokens + left[: max(2, len(tokens))]
            if not self.missed(tokens):
                self.passed.append(tokens)
                return

    def shrink(self) -> bool:
        """Leave out ever smaller parts. Returns whether no single token can be left out now."""
        if not self.passed:
            return False
        size = len(self.passed[-1])
        while True:
            size, before = max(1, min(size, len(self.passed[-1])) // 2), len(self.passed)
            for part in _parts(self.passed[-1], size):
                if not (rest := [token for token in self.passed[-1] if token not in part]):
                    continue
                if not (frozenset(rest) in self._known or self._has_runs()):
                    return False
                if not self.missed(rest):
                    self.passed.append(rest)
            if size == 1 and len(self.passed) == before:
                return True

    def _has_runs(self) -> bool:
        return len(self._known) < self.most_runs


def _parts(tokens: list[int], size: int) -> Iterator[set[int]]:
    """From the end, where the least likely tokens are."""
    return (set(tokens[max(0, end - size) : end]) for end in range(len(tokens), 0, -size))


def _changed_span(text: str, other: str) -> str:
    changed = [at for at, differs in enumerate(changed_words(text, other)) if differs]
    return "".join(split_words(text)[changed[0] : changed[-1] + 1]).strip() if changed else text


class Reruns:
    """Runs of a recipe with its choices frozen, and some of the tokens that it cut given back.

    They read the engine's cache, but keep their own results apart. Ids are the full input's.
    """

    def __init__(self, run: Execution) -> None:
        assert not run.recipe.shrinks
        self._base, self._cache = run, _ScratchCache(run.context.cache)

    def misses(self, returned: Iterable[int], ids: list[int]) -> list[int]:
        """The places in ``ids`` where the model, fed those before, would write another token."""
        best = self._with(returned).log_probs(ids).argmax(dim=1).tolist()
        return [place for place, token in enumerate(ids) if best[place] != token]

    def answer(self, returned: Iterable[int]) -> Answer:
        """The answer with these tokens back. In low precision a draft could round its way to it."""
        return self._with(returned).answer(
            uses_drafts=self._base.family.model.dtype == torch.float32
        )

    def _with(self, returned: Iterable[int]) -> Execution:
        base = self._base
        vision = replace(base.full, context=replace(base.context.untimed(), cache=self._cache))
        parts = base.recipe, vision, replace(base.whole, vision=vision), base.scorer
        return _Trial(*parts, base.request, base.model, base, frozenset(returned))


class _ScratchCache(StageCache):
    """Reads through to another cache. What is put here cannot push anything out of that one."""

    def __init__(self, shared: StageCache) -> None:
        super().__init__(limits.CACHE_BYTES.value // 4)
        self._shared = shared

    def get(self, key: Key, use_disk: bool = False) -> Cached | None:
        return super().get(key) or self._shared.get(key, use_disk)


@dataclass(frozen=True, eq=False)
class _Trial(Execution):
    base: Execution
    returned: frozenset[int]

    @cached_property
    def prompt(self) -> Prompt:
        """A crop that gains a block is encoded again, as each of its tokens depends on the rest."""
        if (subset := self.base.vision.subset) is None:
            return self.whole
        kept, encoded = (sorted(self.returned.union(ids)) for ids in (subset.kept, subset.encoded))
        return self.whole.only(kept, encoded, subset.positions)

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        """The layers that cut: none, if the method would keep all that it is given."""
        subset, kept = self.vision.subset, self.returned.union(self.base.selection().kept)
        return () if len(kept) == len(subset.kept if subset else self.layout) else self.base.cuts

    @property
    def key(self) -> PrefillKey:
        pruning = self.base.key.pruning if self.cuts else None
        return PrefillKey(self.prompt.key, pruning and replace(pruning, returned=self.returned))

    def selection_at(self, cut: int) -> Selection:
        subset = self.base.vision.subset
        given: Sequence[int] = subset.kept if subset else range(len(self.layout))
        for earlier in range(cut):
            given = [given[at] for at in self.base.selection_at(earlier).kept]
        return with_returned(self.base.selection_at(cut), given, self.returned)


def with_returned(
    selection: Selection, given: Sequence[int], returned: Collection[int]
) -> Selection:
    """A selection among ``given`` -> one among those and ``returned``, which keeps the latter.

    A returned token leaves any token that it was merged into, whose other weights grow to the same
    sum. With nothing merged into it any more, that token is itself again.
    """
    row = {token: at for at, token in enumerate(sorted({*given, *returned}))}
    kept = {given[at] for at in selection.kept}
    added = {row[token] for token in returned if token not in kept}
    if selection.weights is None:
        return Selection.keeping(added.union(row[token] for token in kept), len(row))
    sums: dict[int, dict[int, float]] = defaultdict(dict)
    owned = zip(selection.owner, range(len(given)), selection.weights, strict=True)
    for into, token, weight in (*owned, *selection.further_terms):
        if into != DROPPED:
            sums[row[given[into]]][row[given[token]]] = weight
    terms = [Term(token, token, 1.0) for token in added]
    for into, before in sums.items():
        left = {token: weight for token, weight in before.items() if token not in added}
        remaining = sum(left.values())
        if len(left) == len(before):
            scale = 1.0
        elif len(left) > 1 and remaining:
            scale = sum(before.values()) / remaining
        else:
            left, scale = {into: 1.0}, 1.0
        terms += [Term(into, token, weight * scale) for token, weight in left.items()]
    return Selection.blending(terms, len(row))
