"""What a method is: a frozen dataclass whose fields are its knobs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from prunescope.layout import MediaKind, TokenLayout
from prunescope.selection import Ranking, Selection

Signal = Literal["tokens", "normed_tokens", "normed_prompt", "features", "encoder_attention"]
"""
tokens             N x D  the visual tokens where the method cuts
normed_tokens      N x D  the same, through the language model's final norm
normed_prompt      M x D  the text after the last visual token, through that norm
features           N x F  the encoder's output for each token, before the projector
encoder_attention  N      the attention that each token receives in the encoder's last block
"""


@dataclass(frozen=True)
class Signals:
    """The layout and the tensors that a method declared in ``reads``, in float32."""

    layout: TokenLayout
    tensors: Mapping[Signal, Tensor]

    def __getitem__(self, signal: Signal) -> Tensor:
        return self.tensors[signal]


@dataclass(frozen=True)
class Method(ABC):
    """A way to cut the visual tokens that the language model reads down to a budget."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    source: ClassVar[str]
    """What the method follows, and where it departs from that."""
    paper: ClassVar[str | None] = None
    reads: ClassVar[tuple[Signal, ...]] = ()
    suits: ClassVar[tuple[MediaKind, ...]] = ("image", "video", "volume")
    nested: ClassVar[bool] = False
    """Whether the picks at one budget are the first picks at every larger one."""
    score_meaning: ClassVar[str] = "the method's score"

    @property
    def cut_layer(self) -> int:
        """The first layer of the language model that sees only the selection."""
        return 0

    def fixed_count(self, total: int) -> int | None:
        """How many of ``total`` tokens are kept, for a method that takes no budget."""
        return None

    @abstractmethod
    def select(self, signals: Signals, keep: int) -> Selection:
        """Reduce the N tokens to ``keep``."""

    def ranking(self, signals: Signals) -> Ranking:
        """For a nested method: its order over all N tokens, which serves every budget."""
        everything = self.select(signals, len(signals.layout))
        return Ranking(everything.order or [], everything.scores)


@dataclass(frozen=True)
class EncoderReduction(ABC):
    """A way to spend less inside the vision encoder. The language model sees every token."""

    name: ClassVar[str]
    title: ClassVar[str]

    @classmethod
    @abstractmethod
    def parse(cls, argument: str | None) -> "EncoderReduction":
        """Build from what follows the colon in ``name:argument``, if there is one."""

    @property
    @abstractmethod
    def spec(self) -> str:
        """The text that `parse` would turn back into this reduction, name included."""

    @property
    @abstractmethod
    def merge_blocks(self) -> tuple[int, ...]:
        """The blocks before which `merge` runs, in ascending order."""

    @abstractmethod
    def merge(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """P x D patches -> the fewer that go on, and P indices into those."""


def working_precision(values: Tensor) -> Tensor:
    """Methods compute in float32, unless they are given float64."""
    values = torch.as_tensor(values)
    return values if values.dtype == torch.float64 else values.float()
