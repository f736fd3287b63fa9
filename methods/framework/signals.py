"""What a method can ask to be given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.layout import Tile, TokenLayout, TokenPlace

Signal = Literal[
    "tokens",
    "normed_tokens",
    "normed_prompt",
    "input_tokens",
    "input_prompt",
    "input_text",
    "question",
    "features",
    "pooled_features",
    "encoder_attention",
    "saliency",
    "encoder_keys",
    "last_attention",
    "prompt_attention",
    "next_attention",
    "last_attention_by_head",
    "prompt_attention_by_head",
    "next_attention_by_head",
    "token_keys",
    "prompt_keys",
    "token_values",
    "prompt_values",
    "trained_saliency",
    "pixels",
    "smaller_input",
    "block_pixels",
    "overview_attention",
    "body",
    "voxels",
]
"""docs/plugins.md gives the shape and meaning of each."""

FROM_THE_LAYER_BEFORE: frozenset[Signal] = frozenset(
    {
        "last_attention",
        "last_attention_by_head",
        "prompt_attention",
        "prompt_attention_by_head",
        "token_keys",
        "prompt_keys",
        "token_values",
        "prompt_values",
    }
)
OF_ATTENTION = FROM_THE_LAYER_BEFORE | {"next_attention", "next_attention_by_head"}
OF_THE_ENCODERS_ATTENTION: frozenset[Signal] = frozenset(
    {"saliency", "encoder_attention", "encoder_keys"}
)
BEFORE_THE_ENCODER: tuple[Signal, ...] = (
    "block_pixels",
    "overview_attention",
    "question",
    "pixels",
    "body",
    "voxels",
)


class Seen(NamedTuple):
    """What a glance at one region showed."""

    tile: Tile
    rows: Tensor
    """2 x n: the attention from the prompt's last token under the question, and a generic one."""


@dataclass(frozen=True)
class Signals:
    """The layout and the tensors that a method declared in ``reads``, in float32."""

    layout: TokenLayout
    tensors: Mapping[Signal, Tensor]
    cut: int = 0
    """Which of a method's cuts this is. After the first, only the surviving tokens are here."""
    survivors: Sequence[int] | None = None
    closer: Sequence[Seen] = ()
    """The glances that the method has asked for with `next_glance`."""

    @property
    def ids(self) -> list[int]:
        """The id in ``layout`` of each token that is here."""
        return list(range(len(self.layout)) if self.survivors is None else self.survivors)

    @property
    def places(self) -> list[TokenPlace]:
        """The frame, tile and box of each token that is here."""
        return [self.layout.places[token] for token in self.ids]

    def __getitem__(self, signal: Signal) -> Tensor:
        if signal not in self.tensors:
            raise InputError(f"The method uses the signal {signal!r}, which is not in its `reads`.")
        return self.tensors[signal]


def working_precision(values: Tensor) -> Tensor:
    """Methods compute in float32, unless they are given float64."""
    values = torch.as_tensor(values)
    return values if values.dtype == torch.float64 else values.float()
