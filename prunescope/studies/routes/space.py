"""The routes that a timed search chooses among. It knows no model."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations

from prunescope.methods.framework.encoder import EncoderPlan, PatchMerging, blocks_spec
from prunescope.methods.framework.encoder_spec import make_encoder

_MAY_SKIP = 0.4  # of drawn routes, as a skipped block tends to do far more damage than a merge


@dataclass(frozen=True)
class Space:
    depth: int
    max_merges: int
    max_skips: int
    """Less than ``depth``."""
    precisions: Sequence[str]

    @property
    def size(self) -> int:
        """The stock encoder is no route."""
        mergings = sum(math.comb(self.depth, count) for count in range(self.max_merges + 1))
        others = sum(
            math.comb(self.depth, count)
            * (1 + len(self.precisions) * (2 ** (self.depth - count) - 1))
            for count in range(self.max_skips + 1)
        )
        return int(mergings * others - 1)

    def __iter__(self) -> Iterator[EncoderPlan]:
        blocks = range(self.depth)
        for merges in _subsets(blocks, self.max_merges):
            for skipped in _subsets(blocks, self.max_skips):
                if merges or skipped:
                    yield self.route(merges, skipped)
                running = [block for block in blocks if block not in skipped]
                for precision in self.precisions:
                    for low in filter(None, _subsets(running, len(running))):
                        yield self.route(merges, skipped, precision, low)

    def route(
        self,
        merges: Sequence[int] = (),
        skipped: Sequence[int] = (),
        precision: str | None = None,
        low: Sequence[int] = (),
    ) -> EncoderPlan:
        """In one spelling, so that no route is scored under two names."""
        running = set(range(self.depth)) - set(skipped)
        lowered = running.intersection(low if precision else ())
        return EncoderPlan(
            merging=_merging(tuple(sorted(set(merges)))) if merges else None,
            skipped=tuple(sorted(set(skipped))),
            precision=precision if lowered else None,
            low_blocks=() if lowered == running else tuple(sorted(lowered)),
        )

    def holds(self, route: EncoderPlan) -> bool:
        return (
            bool(route)
            and route == self._changed(route)
            and len(route.merges_before) <= self.max_merges
            and len(route.skipped) <= self.max_skips
            and route.precision in (None, *self.precisions)
        )

    def drawn(self, chance: random.Random) -> EncoderPlan:
        """It may be the stock encoder."""
        blocks = range(self.depth)
        merges = chance.sample(blocks, chance.randint(0, min(self.max_merges, self.depth)))
        skips = chance.randint(0, self.max_skips) * (chance.random() < _MAY_SKIP)
        precision = chance.choice([None, *self.precisions])
        low = chance.choice([blocks, self._run(chance)])
        return self.route(merges, chance.sample(blocks, skips), precision, low)

    def mutated(self, route: EncoderPlan, chance: random.Random) -> EncoderPlan:
        """With one change. It may leave the space."""
        part = chance.choices(["merges", "low", "skipped"], [6, 3 * bool(self.precisions), 1])[0]
        if part == "low":
            precision = chance.choice(self.precisions)
            low, run = set(self.lowered(route)), set(self._run(chance))
            low = chance.choice([low | run, low - run])
            return self.route(route.merges_before, route.skipped, precision, sorted(low))
        blocks = list(route.merges_before if part == "merges" else route.skipped)
        change = chance.choice(["add", "drop", "move", "move"]) if blocks else "add"
        if change == "add":
            blocks.append(chance.randrange(self.depth))
        else:
            taken = blocks.pop(chance.randrange(len(blocks)))
            moved = taken + chance.choice([-2, -1, 1, 2])
            blocks += [min(max(moved, 0), self.depth - 1)] * (change == "move")
        return self._changed(route, **{part: blocks})

    def lowered(self, route: EncoderPlan) -> list[int]:
        return [block for block in range(self.depth) if route.precision_of(block)]

    def _changed(self, route: EncoderPlan, **blocks: Sequence[int]) -> EncoderPlan:
        merges = blocks.get("merges", route.merges_before)
        skipped = blocks.get("skipped", route.skipped)
        return self.route(merges, skipped, route.precision, self.lowered(route))

    def _run(self, chance: random.Random) -> range:
        """Of neighbouring blocks."""
        return range(*sorted(chance.sample(range(self.depth + 1), 2)))


@cache
def _merging(blocks: tuple[int, ...]) -> PatchMerging | None:
    return make_encoder(blocks_spec("mpm", blocks)).merging


def _subsets(blocks: Sequence[int], largest: int) -> Iterator[tuple[int, ...]]:
    return chain.from_iterable(combinations(blocks, size) for size in range(largest + 1))
