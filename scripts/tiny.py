"""Checkpoints with random weights, for tests: each family's real classes, and a byte tokenizer."""

import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

_END = "<end_of_utterance>"
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
_hf: Any = transformers

Parts = tuple[Any, Any]
"""A processor and a config."""


def save_tiny(family: str, folder: Path) -> Path:
    processor, config = FAMILIES[family]()
    tokenizer = processor.tokenizer
    config.tie_word_embeddings = False
    config.text_config.update({"vocab_size": len(tokenizer), "tie_word_embeddings": False})
    torch.manual_seed(0)
    model = _hf.AutoModelForImageTextToText.from_config(config).requires_grad_(False)
    in_decoder = set(model.get_decoder().parameters())
    for name, weight in model.named_parameters():
        # The usual small start would leave attention flat, and answers blind to the picture.
        if weight.ndim == 2:
            weight.normal_(
                std=0.25 if weight in in_decoder or "proje" in name or "merger" in name else 0.06
            )
        elif "norm" in name and name.endswith("weight") and weight in in_decoder:
            weight.uniform_(0.5, 1.5)
    letters = tokenizer.convert_tokens_to_ids([*string.ascii_lowercase, "Ġ"])
    model.lm_head.weight.zero_()[letters] = torch.randn(len(letters), 32)  # so answers can be read
    model.generation_config.update(eos_token_id=tokenizer.eos_token_id, pad_token_id=0)
    processor.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def _smolvlm() -> Parts:
    """8 x 8 tokens a tile, as in the real models, from 16 x 16 patches."""
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = _tokenizer("<image>", "<fake_token_around_image>", "<global-img>", *places)
    edge = {"longest_edge": 64}
    processor = _hf.SmolVLMProcessor(
        _hf.SmolVLMImageProcessor(size={"longest_edge": 256}, max_image_size=edge),
        tokenizer,
        _hf.SmolVLMVideoProcessor(size=edge, max_image_size=edge),
        image_seq_len=64,
        chat_template=_template("<image>", "<image>"),
    )
    return processor, _hf.SmolVLMConfig(
        vision_config=_vision(64), text_config=_text("llama"), scale_factor=2, image_token_id=256
    )


def _llava(*, mosaic: bool) -> Parts:
    """CLIP, with its CLS token and without its last block."""
    name = "LlavaNext" if mosaic else "Llava"
    grids = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64], [32, 96]]} if mosaic else {}
    pictures = _hf.LlavaNextImageProcessor if mosaic else _hf.CLIPImageProcessor
    processor = getattr(_hf, f"{name}Processor")(
        pictures(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}, **grids),
        _tokenizer("<image>", opening=True),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>\n", ""),
    )
    return processor, getattr(_hf, f"{name}Config")(
        vision_config=_vision(32) | {"model_type": "clip_vision_model"},
        text_config=_text("mistral", sliding_window=300) if mosaic else _text("llama"),
        image_token_index=256,
        **grids,
    )


def _onevision() -> Parts:
    """As in the real models, the patches are odd in number and do not fill the crop."""
    size, limit = {"height": 37, "width": 37}, {"vision_aspect_ratio": "anyres_max_4"}
    grids = [[37 * down, 37 * across] for down in (1, 2, 3) for across in (1, 2, 3)]
    processor = _hf.LlavaOnevisionProcessor(
        _hf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=grids),
        _tokenizer("<image>", "<video>"),
        _hf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=81,
        vision_feature_select_strategy="full",
        chat_template=_template("<image>", "<video>"),
        **limit,
    )
    return processor, _hf.LlavaOnevisionConfig(
        vision_config=_vision(37) | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=_text("qwen2"),
        image_token_index=256,
        video_token_index=257,
        image_grid_pinpoints=grids,
        **limit,
    )


def _qwen(name: str, **vision: Any) -> Parts:
    markers = "<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"
    third = name == "Qwen3VL"

    def pixels(most: int) -> dict[str, Any]:
        return {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": most}}

    processor = getattr(_hf, f"{name}Processor")(
        _hf.Qwen2VLImageProcessor(**pixels(6400)),
        _tokenizer(*markers),
        _hf.Qwen3VLVideoProcessor(**pixels(25600))
        if third
        else _hf.Qwen2VLVideoProcessor(**pixels(6400)),
        chat_template=_template(*(f"<|vision_start|>{pad}<|vision_end|>" for pad in markers[:2])),
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    text = _text("", rope_parameters=rope, **{"head_dim": 8} if third else {})
    del text["model_type"]
    names = "image", "video", "vision_start", "vision_end"
    return processor, getattr(_hf, f"{name}Config")(
        vision_config={"depth": 6, "num_heads": 4, "patch_size": 4, "hidden_size": 32, **vision},
        text_config=text,
        **{f"{part}_token_id": 256 + index for index, part in enumerate(names)},
    )


def _gemma() -> Parts:
    """A picture's prompt fits in the sliding window, and several frames do not."""
    named = {"image": "<image_soft_token>", "boi": "<start_of_image>", "eoi": "<end_of_image>"}
    extra = {f"{name}_token": token for name, token in named.items()}
    processor = _hf.Gemma3Processor(
        _hf.Gemma3ImageProcessor(size={"height": 64, "width": 64}),
        _tokenizer(*named.values(), opening=True, extra_special_tokens=extra),
        chat_template="{{ bos_token }}" + _template("<start_of_image>", ""),
        image_seq_length=64,
    )
    kinds = ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"]
    return processor, _hf.Gemma3Config(
        vision_config=_vision(64) | {"vision_use_head": False},
        text_config=_text("gemma3_text", head_dim=8, sliding_window=128, layer_types=kinds),
        mm_tokens_per_image=64,
        **{f"{name}_token_index": 256 + index for index, name in enumerate(named)},
    )


_QWEN_LATER = {"intermediate_size": 64, "out_hidden_size": 32}
FAMILIES: dict[str, Callable[[], Parts]] = {
    "smolvlm": _smolvlm,
    "llava": partial(_llava, mosaic=False),
    "llava_next": partial(_llava, mosaic=True),
    "llava_onevision": _onevision,
    "qwen2_vl": partial(_qwen, "Qwen2VL", embed_dim=32, mlp_ratio=2),
    "qwen2_5_vl": partial(
        _qwen, "Qwen2_5_VL", window_size=24, fullatt_block_indexes=[2, 5], **_QWEN_LATER
    ),
    "qwen3_vl": partial(
        _qwen,
        "Qwen3VL",
        deepstack_visual_indexes=[1, 3, 4],
        num_position_embeddings=64,
        **_QWEN_LATER,
    ),
    "gemma3": _gemma,
}


def _vision(image_size: int) -> dict[str, Any]:
    return _SIZES | {"num_hidden_layers": 6, "image_size": image_size, "patch_size": 4}


def _text(model_type: str, **more: Any) -> dict[str, Any]:
    shape = {"num_hidden_layers": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048}
    return _SIZES | shape | {"model_type": model_type, "pad_token_id": 0, **more}


def _template(image: str, video: str) -> str:
    return (
        "{% for message in messages %}User:{% for part in message['content'] %}"
        f"{{{{ {{'image': {image!r}, 'video': {video!r}}}.get(part['type'], part['text']) }}}}"
        f"{{% endfor %}}{_END}{{% endfor %}}Assistant:"
    )


def _tokenizer(*markers: str, opening: bool = False, **options: Any) -> Any:
    """The markers are numbered from 256. With ``opening``, every text starts with a token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*markers, "<s>"])
    if opening:
        start = [("<s>", backend.token_to_id("<s>"))]
        backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
        options["bos_token"] = "<s>"
    return _hf.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=_END, **options)
