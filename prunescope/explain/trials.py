"""Runs a recipe again with some of the tokens that it cut given back, and its choices frozen."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from prunescope.core import limits
from prunescope.core.selection import DROPPED, Selection, Term
from prunescope.engine import Answer, Execution
from prunescope.engine.cache import Cached, Key, PrefillKey, StageCache
from prunescope.engine.prompt import Prompt


class Trials:
    """They read the engine's cache, but keep their own results apart. Ids are the full input's."""

    def __init__(self, run: Execution) -> None:
        assert not run.recipe.shrinks
        self._base, self._cache = run, _ScratchCache(run.context.cache)

    def misses(self, returned: Iterable[int], ids: list[int]) -> list[int]:
        """The places in ``ids`` where the model, fed those before, would write another token."""
        best = self._with(returned).log_probs(ids).argmax(dim=1).tolist()
        return [place for place, token in enumerate(ids) if best[place] != token]

    def answer(self, returned: Iterable[int]) -> Answer:
        return self._with(returned).answer()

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
        """As in any run, the method is bypassed if it would keep all that it is given."""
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
