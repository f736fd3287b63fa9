"""Gemma 3 and 4."""

from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import SIZES, Parts, decoder, encoder, hf, named_tokenizer


def gemma3(window: int = 1024) -> Parts:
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
    return Parts(processor, config, {"eos_token_id": number(["<eos>", "<end_of_turn>"])})


def gemma4(window: int = 512, bidirectional: bool = False) -> Parts:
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
    return Parts(processor, config, {"eos_token_id": number(stops), **sampling})
