"""Checkpoints with random weights, for tests: each family's real classes, and a byte tokenizer.

What does not set their size is as in the real checkpoint that each one names. Those that say
"by report" follow other projects' copies of its files.
"""

import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from scripts.tiny import qwen, tiled, whole
from scripts.tiny.parts import TinyParts, hf

FAMILIES: dict[str, Callable[..., TinyParts]] = {
    "smolvlm": tiled.smolvlm,
    "llava": tiled.llava,
    "llava_next": tiled.llava_next,
    "llava_onevision": tiled.onevision,
    "qwen2_vl": qwen.qwen2,
    "qwen2_5_vl": qwen.qwen2_5,
    "qwen3_vl": qwen.qwen3,
    "gemma3": whole.gemma3,
    "idefics3": tiled.idefics3,
    "internvl": tiled.internvl,
    "qwen3_5": qwen.qwen3_5,
    "qwen3_5_moe": qwen.qwen3_5_moe,
    "gemma4": whole.gemma4,
    "lfm2_vl": tiled.lfm2,
    "llava_onevision1_5": qwen.onevision1_5,
    "paddleocr_vl": whole.paddleocr,
    "mistral3": whole.mistral3,
    "minicpmv4_6": tiled.minicpm,
}


def save_tiny(family: str, folder: Path, **changes: Any) -> Path:
    """Save a tiny checkpoint. ``changes`` are arguments of the family's function."""
    processor, config, generation = FAMILIES[family](**changes)
    tokenizer = processor.tokenizer
    config.tie_word_embeddings = False
    config.text_config.update({"vocab_size": len(tokenizer), "tie_word_embeddings": False})
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config).requires_grad_(False)
    in_decoder = set(model.get_decoder().parameters())
    for name, weight in model.named_parameters():
        # The usual small start would leave attention flat, and answers blind to the picture.
        if weight.ndim in (2, 3):  # 3: experts, short convolutions and tables of positions
            weight.normal_(
                std=0.25 if weight in in_decoder or "proje" in name or "merger" in name else 0.06
            )
        elif "norm" in name and name.endswith("weight") and weight in in_decoder:
            # Qwen3.5 adds one to it. At twice the gain, its layers would swell rounding errors.
            added = "qwen3_5" in config.text_config.model_type and not weight.any()
            weight.uniform_(0.5, 1.5).sub_(float(added))
        elif name.endswith("A_log"):  # or linear attention would forget a token by the next
            weight.uniform_(-7, -3)
    letters = tokenizer.convert_tokens_to_ids(
        [*string.ascii_lowercase, "Ġ", *changes.get("tags", ())]
    )
    model.lm_head.weight.zero_()[letters] = torch.randn(len(letters), 32)  # so answers can be read
    roles = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id or 0}
    model.generation_config = hf.GenerationConfig(**roles | generation)
    processor.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder
