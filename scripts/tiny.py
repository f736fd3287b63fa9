"""A SmolVLM checkpoint with random weights, the real processor class and a byte tokenizer."""

import string
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TILE = 64
CONTEXT = 2048
TEMPLATE = (
    "{% for message in messages %}User:{% for part in message['content'] %}"
    "{{ part['text'] if part['type'] == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>{% endfor %}Assistant:"
)


def save_tiny_smolvlm(folder: Path) -> Path:
    """8 x 8 tokens a tile, as in the real models, from 16 x 16 patches."""
    tokenizer = _tokenizer()
    edge = {"longest_edge": TILE}
    transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(size={"longest_edge": 4 * TILE}, max_image_size=edge),
        tokenizer,
        transformers.SmolVLMVideoProcessor(size=edge, max_image_size=edge),
        image_seq_len=64,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)

    shared = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    config = transformers.SmolVLMConfig(
        vision_config={**shared, "num_hidden_layers": 6, "image_size": TILE, "patch_size": 4},
        text_config={
            **shared,
            "model_type": "llama",
            "num_hidden_layers": 4,
            "num_key_value_heads": 2,
            "vocab_size": len(tokenizer),
            "max_position_embeddings": CONTEXT,
        },
        scale_factor=2,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        tie_word_embeddings=False,
    )
    config.pad_token_id = 0
    torch.manual_seed(0)
    model = transformers.SmolVLMForConditionalGeneration(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        # The usual small start would leave attention flat, and answers blind to the picture.
        if weight.ndim == 2 and "text_model" in name:
            weight.normal_(std=0.25)
        elif weight.ndim == 2:
            weight.normal_(std=0.06)
    model.model.text_model.norm.weight.uniform_(0.5, 1.5)
    letters = tokenizer.convert_tokens_to_ids([*string.ascii_lowercase, "Ġ"])
    model.lm_head.weight.zero_()[letters] = torch.randn(len(letters), 32)  # so answers can be read
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.save_pretrained(folder)
    return folder


def _tokenizer() -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    backend.add_special_tokens(["<image>", "<fake_token_around_image>", "<global-img>", *places])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end_of_utterance>"
    )
