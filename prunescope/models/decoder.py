"""The language model, run one stock layer at a time so that tokens can leave between layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache

from prunescope.models.flops import BlockShape
from prunescope.record import Positions


@dataclass(frozen=True)
class LayerPast:
    """What one layer remembers of the prompt. After a cut, layers differ in all of this."""

    keys: Tensor
    values: Tensor
    visual_tokens: int
    next_position: int


@dataclass(frozen=True)
class PromptState:
    """A prompt on its way through the layers. Never changed in place, so it can be shared."""

    hidden: Tensor
    """L x D: the input of layer ``len(past)``."""
    positions: Tensor
    visual: Tensor
    """The rows of ``hidden`` that are visual tokens. Markers lie between them."""
    past: tuple[LayerPast, ...] = ()

    @property
    def tokens(self) -> Tensor:
        return self.hidden[self.visual]

    @property
    def prompt(self) -> Tensor:
        """The text after the last visual token."""
        return self.hidden[int(self.visual[-1]) + 1 :]

    def reduced(self, kept: list[int], tokens: Tensor, positions: Positions) -> "PromptState":
        """With only the ``kept`` visual tokens left, and ``tokens`` as their values."""
        stays = torch.ones_like(self.positions, dtype=torch.bool).index_fill(0, self.visual, 0)
        stays[self.visual[kept]] = True
        visual = (stays.cumsum(dim=0) - 1)[self.visual[kept]]
        hidden = self.hidden[stays].index_copy(0, visual, tokens.to(self.hidden))
        numbering = self.positions[stays] if positions == "keep" else self.positions[: len(hidden)]
        return PromptState(hidden, numbering, visual, self.past)


class Decoder:
    def __init__(self, text_model: Any, head: torch.nn.Module) -> None:
        self._model = text_model
        self._head = head

    @property
    def depth(self) -> int:
        return len(self._model.layers)

    @property
    def layer_shape(self) -> BlockShape:
        return BlockShape.of(self._model.layers[0], self._model.config.hidden_size)

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self._model.get_input_embeddings()(ids)
        return embedded

    def final_norm(self, hidden: Tensor) -> Tensor:
        normed: Tensor = self._model.norm(hidden)
        return normed

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._head(self.final_norm(hidden))
        return logits.float()

    def advance(self, state: PromptState) -> PromptState:
        """Run the prompt through its next layer."""
        index, cache = len(state.past), DynamicCache()
        rotary = self.rotary(state.hidden, state.positions)
        hidden = self.run_layer(index, state.hidden, rotary, cache)
        stored: Any = cache.layers[index]
        past = LayerPast(
            stored.keys, stored.values, len(state.visual), int(state.positions[-1]) + 1
        )
        return replace(state, hidden=hidden, past=(*state.past, past))

    def rotary(self, hidden: Tensor, positions: Tensor) -> Any:
        return self._model.rotary_emb(hidden[None], position_ids=positions[None])

    def run_layer(self, index: int, hidden: Tensor, rotary: Any, cache: DynamicCache) -> Tensor:
        # The mask is ours to make: transformers would take gaps in the positions for the borders
        # of packed sequences. With none, attention is causal only if nothing is cached yet.
        new, cached, mask = len(hidden), cache.get_seq_length(index), None
        if new > 1 and cached:
            mask = hidden.new_ones(1, 1, new, cached + new, dtype=torch.bool).tril(cached)
        output: Tensor = self._model.layers[index](
            hidden[None], attention_mask=mask, position_embeddings=rotary, cache=cache
        )
        return output[0]


class Continuation:
    """Text being added to a prompt. It grows its own copy of the prompt's keys and values."""

    def __init__(self, decoder: Decoder, past: tuple[LayerPast, ...]) -> None:
        self._decoder = decoder
        self._starts = [layer.next_position for layer in past]
        self._device = past[0].keys.device
        self._cache = DynamicCache([(layer.keys, layer.values) for layer in past])
        self._written = 0

    def feed(self, ids: Sequence[int]) -> Tensor:
        """Append ``ids``, and return the logits that follow each of them."""
        decoder = self._decoder
        hidden = decoder.embed(torch.tensor(ids, device=self._device))
        offsets = torch.arange(len(ids), device=self._device) + self._written
        rotary = {start: decoder.rotary(hidden, start + offsets) for start in set(self._starts)}
        for index, start in enumerate(self._starts):
            hidden = decoder.run_layer(index, hidden, rotary[start], self._cache)
        self._written += len(ids)
        return decoder.logits(hidden)
