"""What the engine needs from a model family: its prompt, and its vision encoder in stages."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prunescope.layout import MediaKind, TokenLayout
from prunescope.models.decoder import Decoder, PromptState
from prunescope.models.flops import BlockShape
from prunescope.record import Positions


@dataclass(frozen=True)
class Visuals:
    """The sampled frames of an input, as an adapter is given them."""

    kind: MediaKind
    frames: Sequence[NDArray[np.uint8]]
    indices: Sequence[int]
    """Where each frame lies in its source."""
    tiles: int
    spacing: tuple[float, float, float] | None = None
    seconds: Sequence[float] = ()
    duration: float = 0


@dataclass(frozen=True)
class Prepared:
    """The processor's work on an input. It serves every question."""

    layout: TokenLayout
    pixels: Tensor
    """One entry for each tile."""
    text_around_question: tuple[str, str]


class Adapter(ABC):
    """Calls the stock modules of one model family. Tensors have no batch axis."""

    default_positions: ClassVar[Positions] = "keep"

    decoder: Decoder
    encoder_depth: int
    block_shape: BlockShape
    patch_grid: tuple[int, int]
    tokens_per_tile: int
    context_length: int
    image_token: int

    def __init__(self, model: Any, processor: Any) -> None:
        self.model = model
        self.processor = processor
        end = model.generation_config.eos_token_id
        self.stop_tokens = set(end if isinstance(end, list) else [end])

    @abstractmethod
    def prepare(self, visuals: Visuals) -> Prepared: ...

    @abstractmethod
    def embed_patches(self, pixels: Tensor) -> Tensor:
        """One tile's pixels -> P x E patches."""

    @abstractmethod
    def encoder_block(self, index: int, patches: Tensor) -> Tensor: ...

    @abstractmethod
    def received_attention(self, patches: Tensor) -> Tensor:
        """From the last block's input: the mean attention that each patch gets in that block."""

    @abstractmethod
    def token_features(self, patches: Tensor) -> Tensor:
        """The last block's output on the full grid -> n x F, one row for each token."""

    @abstractmethod
    def pool_to_tokens(self, values: Tensor) -> Tensor:
        """One value for each patch -> the mean of those behind each token."""

    @abstractmethod
    def project(self, features: Tensor) -> Tensor:
        """n x F -> n x D, the width of the language model."""

    def prompt_ids(self, prepared: Prepared, question: str) -> Tensor:
        before, after = prepared.text_around_question
        text = before + self._as_plain_text(question) + after
        ids = self.processor.tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        return torch.tensor(ids, device=self.model.device)

    def start(self, ids: Tensor, tokens: Tensor) -> PromptState:
        """The input of the first layer: the embedded prompt, with ``tokens`` in their places."""
        visual = (ids == self.image_token).nonzero()[:, 0]
        hidden = self.decoder.embed(ids).index_copy(0, visual, tokens)
        return PromptState(hidden, torch.arange(len(ids), device=ids.device), visual)

    def text_of(self, ids: Sequence[int]) -> str:
        return str(self.processor.tokenizer.decode(ids, skip_special_tokens=True)).strip()

    def _as_plain_text(self, question: str) -> str:
        """Break up the likes of ``<image>`` with a zero-width space, so that they stay text."""
        markers = "|".join(map(re.escape, self.processor.tokenizer.get_added_vocab()))
        return re.sub(markers, lambda found: f"{found[0][0]}\u200b{found[0][1:]}", question)
