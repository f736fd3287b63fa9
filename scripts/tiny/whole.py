"""The families that show a picture whole, apart from Qwen-VL."""

from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import (
    SIZES,
    TinyParts,
    byte_tokenizer,
    decoder,
    encoder,
    hf,
    named_tokenizer,
)


def gemma3(window: int = 1024) -> TinyParts:
    """gemma-3-4b-it. A turn ends with a token that is not its tokenizer's end of text."""
    named = {"image": "<image_soft_token>", "boi": "<start_of_image>", "eoi": "<end_of_image>"}
    tokenizer = named_tokenizer(
        named,
        *("<start_of_turn>", "<end_of_turn>"),
        # The processor's line breaks around a picture join those of the template.
        merges=[("Ċ", "Ċ"), ("ĊĊ", "Ċ"), ("ĊĊ", "ĊĊ")],
        **{f"{role}_token": f"<{role}>" for role in ("bos", "eos", "pad")},
    )
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size={"height": 64, "width": 64}),
        tokenizer,
        chat_template=chat_templates.GEMMA3,
        image_seq_length=64,
    )
    kinds = ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"]
    text = decoder(131072, model_type="gemma3_text", head_dim=8, sliding_window=window)
    text["rope_parameters"] = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    }
    number = tokenizer.convert_tokens_to_ids
    config = hf.Gemma3Config(
        vision_config=encoder(64) | {"vision_use_head": False},
        text_config=text | {"layer_types": kinds},
        mm_tokens_per_image=64,
        **{f"{name}_token_index": number(token) for name, token in named.items()},
    )
    return TinyParts(processor, config, {"eos_token_id": number(["<eos>", "<end_of_turn>"])})


def gemma4(window: int = 512, bidirectional: bool = False) -> TinyParts:
    """gemma-4-E2B-it as transformers converts it, without its audio tower.

    The last five layers read the keys of layers 8 and 9. In the larger models a picture's tokens
    are ``bidirectional``.
    """
    named = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>"}
    named |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
    stops = ["<eos>", "<turn|>", "<|tool_response>"]
    roles: dict[str, Any] = {f"{role}_token": f"<{role}>" for role in ("bos", "eos", "pad")}
    tokenizer = named_tokenizer(
        named, "<|video|>", "<|turn>", *stops, opens=False, padding_side="left", **roles
    )
    processor = hf.Gemma4Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(patch_size=4, max_soft_tokens=140),
        tokenizer,
        hf.Gemma4VideoProcessor(patch_size=4),
        chat_template=chat_templates.GEMMA4,
        image_seq_length=140,
    )
    text = decoder(
        131072,
        num_hidden_layers=15,
        layer_types=(["sliding_attention"] * 4 + ["full_attention"]) * 3,
        num_kv_shared_layers=5,
        num_key_value_heads=1,
        head_dim=8,
        global_head_dim=16,
        hidden_size_per_layer_input=8,
        vocab_size_per_layer_input=len(tokenizer),
        use_double_wide_mlp=True,
        final_logit_softcapping=30.0,
        sliding_window=window,
        use_bidirectional_attention="vision" if bidirectional else None,
        rope_parameters=None,  # the default is the real one
    )
    vision = SIZES | {"num_hidden_layers": 6, "num_key_value_heads": 4, "head_dim": 8}
    # The table of positions must reach along a picture that is one token high.
    vision |= {"patch_size": 4, "position_embedding_size": 3 * 280, "use_clipped_linears": True}
    number = tokenizer.convert_tokens_to_ids
    ids = {f"{name}_token_id": number(token) for name, token in named.items()}
    ids |= {"eoa_token_index": ids.pop("eoa_token_id"), "video_token_id": number("<|video|>")}
    config = hf.Gemma4Config(vision_config=vision, text_config=text, **ids)
    sampling = {"do_sample": True, "top_k": 64, "top_p": 0.95}
    return TinyParts(processor, config, {"eos_token_id": number(stops), **sampling})


def paddleocr() -> TinyParts:
    """PaddleOCR-VL: its config's defaults and, by report, its template and pixels.

    Its config numbers a video token, but it takes no clips.
    """
    markers = "<|video_pad|>", "<|IMAGE_START|>", "<|IMAGE_END|>", "<|begin_of_sentence|>"
    named = {"image": "<|IMAGE_PLACEHOLDER|>"}
    processor = hf.PaddleOCRVLProcessor(
        hf.PaddleOCRVLImageProcessor(
            patch_size=4,
            size={"shortest_edge": 2304, "longest_edge": 6400},
            image_mean=[0.5] * 3,
            image_std=[0.5] * 3,
        ),
        named_tokenizer(named, *markers, eos_token="</s>", pad_token="<unk>"),
        chat_template=chat_templates.PADDLEOCR_VL,
    )
    text = decoder(131072, 5e5, head_dim=16)
    text["rope_parameters"]["mrope_section"] = [2, 3, 3]
    names = "image", "video", "vision_start", "vision_end"
    config = hf.PaddleOCRVLConfig(
        vision_config=encoder(32),
        text_config=text,
        **{f"{part}_token_id": 256 + index for index, part in enumerate(names)},
    )
    return TinyParts(processor, config, {})


def mistral3() -> TinyParts:
    """Mistral-Small-3.1-24B-Instruct-2503: its config's defaults and, by report, its template."""
    markers = "[IMG]", "[IMG_BREAK]", "[IMG_END]", "[INST]", "[/INST]"
    markers_of_system = "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"
    roles: dict[str, Any] = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    processor = hf.PixtralProcessor(
        hf.PixtralImageProcessor(size={"longest_edge": 88}, patch_size=4),
        byte_tokenizer(*markers, *markers_of_system, **roles),
        patch_size=4,
        spatial_merge_size=2,
        chat_template=chat_templates.MISTRAL3,
    )
    text = decoder(131072, 1e9, model_type="mistral", rms_norm_eps=1e-5, sliding_window=None)
    config = hf.Mistral3Config(
        vision_config=encoder(88) | {"model_type": "pixtral", "head_dim": 8},
        text_config=text | {"head_dim": 16},  # as there, not the width over the heads
        image_token_index=256,
    )
    return TinyParts(processor, config, {})
