"""An estimate of a transformer block's arithmetic. docs/terms.md gives the formula."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from torch import nn


@dataclass(frozen=True)
class BlockShape:
    weights: int
    """Entries in the block's matrices."""
    width: int

    @classmethod
    def of(cls, block: nn.Module, width: int) -> Self:
        """By the shapes of its linear layers, since quantised weights are stored packed."""
        return cls(_weights_in(block), width)

    def flops(self, lengths: Iterable[int]) -> int:
        """For one pass of the block over a sequence of each of these lengths."""
        return sum(2 * length * self.weights + 4 * length**2 * self.width for length in lengths)


def _weights_in(module: Any) -> int:
    # An adapter such as LoRA states the shape of the layer that it wraps, so look inside first.
    inner = sum(map(_weights_in, module.children()))
    return inner or getattr(module, "in_features", 0) * getattr(module, "out_features", 0)
