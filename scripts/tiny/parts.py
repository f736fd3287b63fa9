"""What the families' tiny checkpoints are made of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
CHATML = "<|im_start|>", "<|im_end|>", "<|endoftext|>"
CHATML_ROLES: dict[str, Any] = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
hf: Any = transformers


class TinyParts(NamedTuple):
    processor: Any
    config: Any
    generation: dict[str, Any]
    """Any settings beside the tokenizer's end of text."""


def encoder(image_size: int) -> dict[str, Any]:
    return SIZES | {"num_hidden_layers": 6, "image_size": image_size, "patch_size": 4}


def decoder(context: int, rope_theta: float = 1e4, **more: Any) -> dict[str, Any]:
    shape = {"num_hidden_layers": 4, "num_key_value_heads": 2, "max_position_embeddings": context}
    rope = {"rope_type": "default", "rope_theta": rope_theta}
    return SIZES | shape | {"rope_parameters": rope, "pad_token_id": 0, **more}


def byte_tokenizer(
    *markers: str, merges: Sequence[tuple[str, str]] = (), opens: bool = True, **roles: Any
) -> Any:
    """Bytes, merges and markers, numbered in that order. Any ``bos_token`` ``opens`` every text."""
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    backend = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, list(merges)))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(markers))
    if opens and (opening := roles.get("bos_token")):
        backend.add_special_tokens([opening])
        start = [(opening, backend.token_to_id(opening))]
        backend.post_processor = processors.TemplateProcessing(f"{opening} $A", None, start)
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


def named_tokenizer(named: dict[str, str], *markers: str, **more: Any) -> Any:
    """A tokenizer for a processor that asks for its markers by name. These are numbered first."""
    extra = {f"{name}_token": token for name, token in named.items()}
    return byte_tokenizer(*named.values(), *markers, extra_special_tokens=extra, **more)
