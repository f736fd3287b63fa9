"""The language model of any family: its layers, their masks, and what their attention reads."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.cache_utils import DynamicCache, get_layer_types_and_kwargs

from prunescope.core.decoding import DecodingOptions
from prunescope.models.hooks import Arguments, attending_with, hooked
from prunescope.models.linears import flops_of

_ATTENDING = ("full_attention", "sliding_attention", "chunked_attention")
_RECURRENT = ("linear_attention", "conv")


@dataclass(frozen=True)
class Attention:
    """What one layer's attention is given for one prompt of L rows. Each is heads x L x d."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    mask: Any
    options: Arguments

    def weights(self, rows: Tensor) -> Tensor:
        """Heads x len(rows) x L: the attention from these rows."""
        keys, queries = self.keys.float(), self.queries[:, rows].float()
        # Each key head serves a run of query heads.
        logits = (queries.unflatten(0, (len(keys), -1)) @ keys[:, None].mT).flatten(0, 1)
        logits *= self.options.get("scaling") or keys.shape[-1] ** -0.5
        if cap := self.options.get("softcap"):
            logits = (logits / cap).tanh() * cap
        return torch.softmax(logits + self._bias(rows.to(keys.device)), dim=-1)

    def _bias(self, rows: Tensor) -> Tensor:
        if isinstance(self.mask, Tensor) and self.mask.ndim == 4:
            mask = self.mask[0, :, rows]
            return mask.float().log() if mask.dtype == torch.bool else mask
        # The other implementations leave causality and the window to their kernel.
        back = rows[:, None] - torch.arange(self.keys.shape[1], device=rows.device)
        window = self.options.get("sliding_window") or torch.inf
        return ((back >= 0) & (back < window)).float().log()


class _Read(Exception):  # noqa: N818
    """Ends a layer's call once its attention has been given its inputs."""


class LanguageModel:
    def __init__(self, model: Any) -> None:
        # Here, as importing it takes seconds, which the page should not wait for.
        from transformers.masking_utils import LAYER_PATTERN_TO_MASK_FUNCTION_MAPPING as MASKS

        self.module = getattr(model.get_decoder(), "model", model.get_decoder())  # without a head
        self.layers: list[Any] = list(self.module.layers)
        self.depth = len(self.layers)
        config = self.module.config
        kinds = getattr(config, "layer_types", None) or get_layer_types_and_kwargs(config)[0]
        self.kinds: list[str] = list(kinds)
        self._masks: dict[str, Any] = {kind: MASKS.get(kind) for kind in self.kinds}
        self.attentions: dict[int, Any] = {}
        """By layer. A hybrid has layers with none."""
        for index, (layer, kind) in enumerate(zip(self.layers, self.kinds, strict=False)):
            if kind in _ATTENDING and hasattr(layer, "self_attn"):
                self.attentions[index] = layer.self_attn
            elif kind not in _RECURRENT:
                which = f"{type(layer).__name__}, {kind}"
                raise ValueError(f"it has layers from which we cannot remove tokens ({which})")
        self.parameter_names = [
            set(inspect.signature(one.forward).parameters) for one in self.layers
        ]

    @property
    def last_cut(self) -> int:
        """The last layer before which tokens can leave: no layer may reuse keys from before it."""
        if not getattr(self.module.config, "num_kv_shared_layers", 0):
            return self.depth - 1
        return min(at for at, module in self.attentions.items() if module.store_full_length_kv)

    @property
    def can_renumber(self) -> bool:
        return hasattr(self.module, "rotary_emb")

    @property
    def uses_flash(self) -> bool:
        return "flash" in self.module.config._attn_implementation

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.module.get_input_embeddings()(ids)
        return embedded

    def final_norm(self, hidden: Tensor) -> Tensor:
        normed: Tensor = (getattr(self.module, "embedding_norm", None) or self.module.norm)(hidden)
        return normed

    def new_cache(self) -> Any:
        return DynamicCache(config=self.module.config)

    def rotary(self, index: int, hidden: Tensor, positions: Tensor) -> Any:
        """The position embeddings that layer ``index`` takes for B x L ``positions``."""
        kind = [self.kinds[index]] * self._rotates_by_kind
        return self.module.rotary_emb(hidden, positions.to(hidden.device), *kind)

    @cached_property
    def _rotates_by_kind(self) -> bool:
        return "layer_type" in inspect.signature(self.module.rotary_emb.forward).parameters

    def mask(self, index: int, hidden: Tensor, real: Tensor, cache: Any = None) -> Any:
        """The stock mask of layer ``index``. ``real`` is B x L, and false for padding."""
        create = self._masks[self.kinds[index]]
        return create(self.module.config, hidden, real.to(hidden.device), cache, layer_idx=index)

    def dense_mask(self, index: int, hidden: Tensor, real: Tensor, cache: Any = None) -> Tensor:
        """`mask` as B x 1 x queries x keys of booleans, whatever the implementation."""
        create = self._masks[self.kinds[index]]
        config = copy.copy(self.module.config)
        config._attn_implementation = "sdpa"
        options = {"layer_idx": index, "allow_is_causal_skip": False}
        mask: Tensor = create(config, hidden, real.to(hidden.device), cache, **options)
        return mask

    def taking_any_mask(self, index: int) -> AbstractContextManager[None]:
        """Flash attention takes no mask but padding, so SDPA stands in for it."""
        if not (self.uses_flash and index in self.attentions):
            return nullcontext()
        return attending_with(self.attentions[index], transformers.AttentionInterface()["sdpa"])

    def read_attention(self, index: int, hidden: Tensor, arguments: Arguments) -> Attention:
        """Run layer ``index`` on one prompt, only as far as its attention."""
        found = []

        def read(
            _: object, q: Tensor, k: Tensor, v: Tensor, attention_mask: Any, **more: Any
        ) -> None:
            found.append(Attention(q[0], k[0], v[0], attention_mask, more))
            raise _Read

        with attending_with(self.attentions[index], read), hooked({}), suppress(_Read):
            self.layers[index].forward(hidden, **arguments)
        return found[0]

    def flops(self, lengths: Sequence[int]) -> int:
        """The estimated FLOPs of the first layers, on sequences of these lengths."""
        width = self.module.config.hidden_size
        active = getattr(self.module.config, "num_experts_per_tok", None)
        return sum(
            flops_of(self.layers[at], length, width * (at in self.attentions), active)
            for at, length in enumerate(lengths)
        )


def logits_steps(options: DecodingOptions) -> Any:
    """The stock logits processors for these options."""
    steps = transformers.LogitsProcessorList()
    if options.repetition_penalty != 1:
        steps.append(transformers.RepetitionPenaltyLogitsProcessor(options.repetition_penalty))
    if options.temperature:
        steps.append(transformers.TemperatureLogitsWarper(options.temperature))
        if options.top_k:
            steps.append(transformers.TopKLogitsWarper(options.top_k))
        if options.top_p < 1:
            steps.append(transformers.TopPLogitsWarper(options.top_p))
    return steps
