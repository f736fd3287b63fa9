"""The vision encoder of any family: its blocks, and their attention."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from prunescope.models.hooks import Arguments, hooked
from prunescope.models.inputs import Inputs
from prunescope.models.linears import flops_of, in_int8

# Attention weights held at once: on a CPU, what its cache takes; elsewhere, to save launches.
_CPU_WEIGHTS, _ACCELERATOR_WEIGHTS = 2**20, 2**26

_CUTTABLE = {"position_embeddings", "position_ids", "attention_mask", "cu_seqlens"}


@dataclass(frozen=True)
class EncoderProbe:
    """What one pass shows of an encoder."""

    width: int
    output_type: Any
    lists_tokens: bool
    """Whether the model takes its tokens as a list, and not as one tensor."""
    subset_obstacle: str | None
    """Why it cannot take only some of a crop's patches, if it cannot."""
    merge_obstacle: str | None


class Encoder:
    def __init__(self, model: Any) -> None:
        text = set(model.get_decoder().modules())
        found = (one for one in model.get_encoder("image").modules() if one not in text)
        if not (stacks := [list(one) for one in found if isinstance(one, nn.ModuleList)]):
            raise ValueError("it has no vision encoder")
        self.all_blocks: list[Any] = max(stacks, key=len)
        layers = getattr(model.config, "vision_feature_layer", ())
        # Feature layers count hidden states, of which the first is the embedding.
        states = range(-1, len(self.all_blocks))
        self.taps = [states[at] for at in ([layers] if isinstance(layers, int) else layers)]
        """The blocks whose output the projector reads, if it does not read the encoder's."""
        if -1 in self.taps:
            raise ValueError("it reads features from before the encoder's first block")
        self.blocks = self.all_blocks[: max(self.taps, default=len(states)) + 1]
        """No later one needs to run."""

    @cached_property
    def int8_blocks(self) -> list[Any]:
        return [in_int8(block) for block in self.blocks]

    def bypassed(
        self, encode: Callable[[Inputs], Any], crop: Inputs
    ) -> tuple[Any, list[tuple[Tensor, Arguments]]]:
        """The output for ``crop`` with no block run, and what each of `blocks` was given."""
        calls = []

        def bypass(_: object, hidden: Tensor, arguments: Arguments) -> Tensor:
            calls.append((hidden, arguments))
            return hidden

        with hooked(dict.fromkeys(self.all_blocks, bypass)):
            return encode(crop), calls[: len(self.blocks)]

    @torch.no_grad()
    def survey(self, encode: Callable[[Inputs], Any], crop: Inputs) -> EncoderProbe:
        output, calls = self.bypassed(encode, crop)
        given = [item for _, arguments in calls for item in arguments.items()]
        tensors = {name for name, value in given if isinstance(value, Tensor | tuple)}
        subsets = merges = None
        if any(before is not after for (before, _), (after, _) in pairwise(calls)):
            subsets = "it works on the whole grid between its blocks"
        elif unknown := tensors - _CUTTABLE:
            subsets = f"its blocks take {min(unknown)}, which cannot be cut"
        elif any(name == "cu_seqlens" and len(value) > 2 for name, value in given):
            merges = "its blocks attend within fixed windows, which merged patches would straddle"
        listed = not isinstance(output.pooler_output, Tensor)
        return EncoderProbe(calls[0][0].shape[-1], type(output), listed, subsets, subsets or merges)

    def flops(self, lengths: list[int], width: int) -> int:
        return sum(flops_of(self.blocks[0], length, width) for length in lengths)


def tokens_in(output: Any) -> Tensor:
    """The n x D tokens in the output of ``get_image_features``."""
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in output.pooler_output])


def halves_of(block: nn.Module) -> tuple[Any, Any]:
    """A block's attention and its feed-forward network. None for one that cannot be found."""

    def child(test: Callable[[str, nn.Module], bool]) -> Any:
        return next((one for name, one in block.named_children() if test(name, one)), None)

    attention = child(lambda name, one: "att" in name and hasattr(one, "config"))
    return attention, child(lambda name, _: name in ("mlp", "feed_forward"))


class AttentionReader:
    """An attention function that sums up its weights, so that no method needs a second pass."""

    def __init__(self, key_bias: Tensor | None = None, *, reads_weights: bool = True) -> None:
        self._key_bias, self._reads_weights = key_bias, reads_weights
        self._keys: list[Tensor] = []
        self._weights: list[Tensor] = []

    @property
    def keys(self) -> Tensor:
        """B x R x d, as a mean over heads. An encoder with windows attends once for each."""
        return torch.cat(self._keys, dim=1)

    def result(self) -> tuple[Tensor, ...]:
        """The B x R x 1 attention from all queries and from the first, and the keys, if it ran."""
        if not self._weights:
            return ()
        received, from_first = torch.cat(self._weights, dim=2)[..., None]
        return received / received.shape[1], from_first, self.keys

    def __call__(
        self,
        _: object,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Any = None,
        scaling: float | None = None,
        **__: object,
    ) -> tuple[Tensor, None]:
        """Each is B x heads x R x d. In an encoder, any mask is one that all queries share."""
        self._keys.append(key.detach().float().mean(dim=1))
        if (groups := query.shape[1] // key.shape[1]) > 1:
            key, value = (part.repeat_interleave(groups, dim=1) for part in (key, value))
        bias = None if self._key_bias is None else self._key_bias.to(query).view(1, 1, 1, -1)
        if isinstance(attention_mask, Tensor) and attention_mask.ndim == 4:
            bias = attention_mask[:, :, :1]
            bias = bias.to(query).log() if bias.dtype == torch.bool else bias
        scale = scaling or query.shape[-1] ** -0.5
        output = self._in_the_open(query * scale, key, value, bias) if self._reads_weights else None
        if output is None or query.requires_grad:
            output = scaled_dot_product_attention(query, key, value, bias, scale=scale)
        return output.transpose(1, 2).contiguous(), None

    @torch.no_grad()
    def _in_the_open(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None
    ) -> Tensor:
        batch, heads, length, _ = query.shape
        room = (_CPU_WEIGHTS if query.is_cpu else _ACCELERATOR_WEIGHTS) // (batch * length)
        output = torch.empty_like(query)
        sums = query.new_zeros(2, batch, length, dtype=torch.float32)
        for some in _slices(heads, room // length):
            for rows in _slices(length, room):
                logits = query[:, some, rows] @ key[:, some].mT
                if bias is not None:
                    logits += bias
                weights = logits.softmax(dim=-1, dtype=torch.float32)
                output[:, some, rows] = weights.to(value.dtype) @ value[:, some]
                sums[0] += weights.flatten(1, 2).sum(dim=1)
                if rows.start == 0:
                    sums[1] += weights[:, :, 0].sum(dim=1)
        self._weights.append(sums / heads)
        return output


def _slices(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, count, size)]
