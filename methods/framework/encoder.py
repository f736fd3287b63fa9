"""Ways to give the vision encoder less work, which stack with any token method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.recipe import Budget, budget_text
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import changed_knobs

LOW_PRECISIONS = ("bf16", "int8")


@dataclass(frozen=True)
class PatchMerging(ABC):
    """A way to merge patches inside the encoder. It is never given a CLS token."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    source: ClassVar[str]
    paper: ClassVar[str]

    @classmethod
    @abstractmethod
    def parse(cls, argument: str | None) -> Self:
        """Build from what follows the colon in ``name:argument``, if there is one."""

    @property
    @abstractmethod
    def spec(self) -> str:
        """The text that `parse` would turn back into this merging, name included."""


@dataclass(frozen=True)
class BetweenBlocks(PatchMerging):
    blocks: tuple[int, ...]
    """Those before which `merge` runs, in ascending order."""

    @abstractmethod
    def merge(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """P x E patches -> the fewer that go on, and P indices into those."""


@dataclass(frozen=True)
class InsideBlocks(PatchMerging):
    """Merges in every block, after its attention. That attention weighs patches by their size."""

    @abstractmethod
    def merge(
        self, patches: Tensor, keys: Tensor, sizes: Tensor, *, after_cls: bool
    ) -> tuple[Tensor, Tensor]:
        """Merge as `BetweenBlocks` does, given the block's keys and each row's patch count."""


@dataclass(frozen=True)
class BlockChoice:
    """A method that cuts before the encoder, with a budget of its own, ahead of a token method."""

    method: Method
    budget: Budget | None

    @property
    def spec(self) -> str:
        parts = [] if self.budget is None else [budget_text(self.budget)]
        parts += [f"{knob}={value}" for knob, value in changed_knobs(self.method).items()]
        return f"{self.method.name}:{','.join(parts)}".removesuffix(":")


@dataclass(frozen=True)
class EncoderPlan:
    """False if it leaves the encoder as it is."""

    merging: PatchMerging | None = None
    skipped: tuple[int, ...] = ()
    precision: str | None = None
    """One of `LOW_PRECISIONS`, if the encoder's blocks multiply in a dtype other than their own."""
    found_for: tuple[str, str] | None = field(default=None, compare=False, repr=False)
    """For a searched route: the name and fingerprint of the only model that it is for."""
    before: BlockChoice | None = None
    low_blocks: tuple[int, ...] = ()
    """The blocks that take ``precision``, if not all do."""

    def __bool__(self) -> bool:
        return self.spec is not None

    @property
    def spec(self) -> str | None:
        parts = [part.spec for part in (self.before, self.merging) if part]
        if self.skipped:
            parts.append(blocks_spec("skip", self.skipped))
        if self.precision:
            some = self.low_blocks
            parts.append(blocks_spec(self.precision, some) if some else self.precision)
        return "+".join(parts) or None

    @property
    def inside(self) -> "EncoderPlan":
        """What happens to the blocks that are encoded."""
        return replace(self, before=None)

    @property
    def merges_before(self) -> tuple[int, ...]:
        return self.merging.blocks if isinstance(self.merging, BetweenBlocks) else ()

    def precision_of(self, block: int) -> str | None:
        return self.precision if block in (self.low_blocks or [block]) else None

    def up_to(self, count: int) -> "EncoderPlan":
        """What it does in the first ``count`` blocks. Equal for plans that agree on those."""
        merging, first = self.merging, range(count)
        if isinstance(merging, BetweenBlocks):
            early = tuple(block for block in merging.blocks if block in first)
            merging = replace(merging, blocks=early) if early else None
        skipped = tuple(block for block in self.skipped if block in first)
        low = tuple(block for block in first if self.precision_of(block) and block not in skipped)
        precision = self.precision if low else None
        return replace(self, merging=merging, skipped=skipped, precision=precision, low_blocks=low)


def parse_blocks(argument: str, example: str) -> tuple[int, ...]:
    numbers = [part.strip() for part in argument.split(",")]
    if not all(number.isdecimal() for number in numbers):
        raise InputError(f"Bad encoder blocks {argument!r}: list them, as in {example}.")
    return tuple(sorted({int(number) for number in numbers}))


def blocks_spec(name: str, blocks: tuple[int, ...]) -> str:
    return f"{name}:{','.join(map(str, blocks))}"
