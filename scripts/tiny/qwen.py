"""Qwen-VL, and the families that are built on its processors."""

from collections.abc import Sequence
from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import CHATML, CHATML_ROLES, TinyParts, byte_tokenizer, decoder, hf

THINKING = "<think>", "</think>"
_LATER = {"intermediate_size": 64, "out_hidden_size": 32}


def qwen2() -> TinyParts:
    """Qwen2-VL-2B-Instruct."""
    return _qwen2("Qwen2VL", 32768, {}, embed_dim=32, mlp_ratio=2)


def qwen2_5() -> TinyParts:
    """Qwen2.5-VL-7B-Instruct."""
    windows = {"window_size": 24, "fullatt_block_indexes": [2, 5], "tokens_per_second": 2}
    return _qwen2("Qwen2_5_VL", 128000, {"repetition_penalty": 1.05}, **_LATER, **windows)


def _qwen2(name: str, context: int, generation: dict[str, Any], **vision: Any) -> TinyParts:
    """Both real configs name an unused window."""
    text = decoder(context, 1e6, rms_norm_eps=1e-6, sliding_window=32768, use_sliding_window=False)
    text["rope_parameters"]["mrope_section"] = [1, 1, 2]
    clips = hf.Qwen2VLVideoProcessor(**_pixels(6400))
    return _qwen(name, clips, chat_templates.QWEN2_VL, text, vision, generation)


def qwen3() -> TinyParts:
    """Qwen3-VL-8B-Instruct."""
    text = decoder(262144, 5e6, head_dim=8)
    text["rope_parameters"] |= {"mrope_section": [2, 1, 1], "mrope_interleaved": True}
    vision = _LATER | {"deepstack_visual_indexes": [1, 3, 4], "num_position_embeddings": 64}
    clips = hf.Qwen3VLVideoProcessor(**_pixels(25600))
    sampling = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8}
    return _qwen("Qwen3VL", clips, chat_templates.QWEN3_VL, text, vision, sampling)


def qwen3_5() -> TinyParts:
    """Qwen3.5-0.8B, by report. Its stop tokens are assumed to be Qwen3-VL's."""
    return _qwen3_5("Qwen3_5", hybrid_decoder())


def qwen3_5_moe() -> TinyParts:
    """The same, with routed experts and a shared one in every layer, as in Qwen3.5-35B-A3B."""
    text = hybrid_decoder(num_experts=4, num_experts_per_tok=2)
    text["moe_intermediate_size"] = text["shared_expert_intermediate_size"] = 32
    del text["intermediate_size"]
    return _qwen3_5("Qwen3_5Moe", text)


def _qwen3_5(name: str, text: dict[str, Any]) -> TinyParts:
    text["rope_parameters"] |= {"mrope_section": [3, 3, 2], "mrope_interleaved": True}
    vision = _LATER | {"num_position_embeddings": 64}
    clips = hf.Qwen3VLVideoProcessor(**_pixels(19200))
    template = chat_templates.QWEN3_5
    return _qwen(name, clips, template, text, vision, {}, hf.Qwen3VLProcessor, THINKING)


def hybrid_decoder(**more: Any) -> dict[str, Any]:
    """Qwen3.5's. Only a quarter of a head turns, so it is wide, for three axes to have a share."""
    kinds = (["linear_attention"] * 3 + ["full_attention"]) * 2
    text = decoder(262144, 1e7, num_hidden_layers=8, layer_types=kinds, head_dim=64, **more)
    text["rope_parameters"]["partial_rotary_factor"] = 0.25
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    return text | heads | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}


def onevision1_5() -> TinyParts:
    """LLaVA-OneVision-1.5-4B-Instruct-hf in its classes. The rest is assumed to be Qwen2-VL's.

    It does not pair frames, and its positions have one axis.
    """
    text = decoder(32768, 1e6, model_type="qwen3", head_dim=8)
    clips = hf.Qwen2VLVideoProcessor(temporal_patch_size=1, **_pixels(6400))
    template = chat_templates.QWEN2_VL
    return _qwen("LlavaOnevision15", clips, template, text, _LATER, {}, hf.Exaone4_5_Processor)


def _qwen(
    name: str,
    clips: Any,
    template: str,
    text: dict[str, Any],
    vision: dict[str, Any],
    generation: dict[str, Any],
    processor_class: Any = None,
    more_markers: Sequence[str] = (),
) -> TinyParts:
    markers = "<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"
    tokenizer = byte_tokenizer(*markers, *CHATML, *more_markers, **CHATML_ROLES)
    pictures = hf.Qwen2VLImageProcessor(
        image_mean=clips.image_mean,
        image_std=clips.image_std,
        temporal_patch_size=clips.temporal_patch_size,
        **_pixels(6400),
    )
    processor_class = processor_class or getattr(hf, f"{name}Processor")
    processor = processor_class(pictures, tokenizer, clips, chat_template=template)
    names = "image", "video", "vision_start", "vision_end"
    config = getattr(hf, f"{name}Config")(
        vision_config={"depth": 6, "num_heads": 4, "patch_size": 4, "hidden_size": 32, **vision},
        text_config=text,
        **{f"{part}_token_id": 256 + index for index, part in enumerate(names)},
    )
    stops = {"eos_token_id": [tokenizer.eos_token_id, tokenizer.pad_token_id]}
    return TinyParts(processor, config, stops | generation)


def _pixels(most: int) -> dict[str, Any]:
    return {"patch_size": 4, "size": {"shortest_edge": 64, "longest_edge": most}}
