"""The families that show a picture as tiles and a thumbnail."""

from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import (
    CHATML,
    CHATML_ROLES,
    SIZES,
    TinyParts,
    byte_tokenizer,
    decoder,
    encoder,
    hf,
    named_tokenizer,
)
from scripts.tiny.qwen import THINKING, hybrid_decoder


def llava(edge: int = 32) -> TinyParts:
    """llava-1.5-7b-hf, whose 576 tokens a picture are made by an ``edge`` of 96."""
    text = decoder(4096, model_type="llama", rms_norm_eps=1e-5)
    return _on_clip("Llava", hf.CLIPImageProcessor, chat_templates.LLAVA, edge, text)


def llava_next(window: int | None = None) -> TinyParts:
    """llava-v1.6-mistral-7b-hf. An earlier Mistral has a ``window`` in every layer."""
    text = decoder(32768, 1e6, model_type="mistral", rms_norm_eps=1e-5, sliding_window=window)
    grids = [[32, 64], [64, 32], [64, 64], [96, 32], [32, 96]]
    pictures, template = hf.LlavaNextImageProcessor, chat_templates.LLAVA_NEXT
    return _on_clip("LlavaNext", pictures, template, 32, text, image_grid_pinpoints=grids)


def _on_clip(
    name: str, pictures: Any, template: str, edge: int, text: dict[str, Any], **grids: Any
) -> TinyParts:
    """CLIP, with its CLS token and without its last block."""
    processor = getattr(hf, f"{name}Processor")(
        pictures(size={"shortest_edge": edge}, crop_size={"height": edge, "width": edge}, **grids),
        byte_tokenizer("<image>", bos_token="<s>", eos_token="</s>", pad_token="<pad>"),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template,
    )
    config = getattr(hf, f"{name}Config")(
        vision_config=encoder(edge) | {"model_type": "clip_vision_model"},
        text_config=text,
        image_token_index=256,
        **grids,
    )
    return TinyParts(processor, config, {})


def onevision(side: int = 3, most: int = 4) -> TinyParts:
    """llava-onevision-qwen2-7b-ov-hf, whose mosaic has up to 6 crops a ``side``, shrunk to 9.

    As there, the patches are odd in number and do not fill the crop.
    """
    size, limit = {"height": 37, "width": 37}, {"vision_aspect_ratio": f"anyres_max_{most}"}
    grids = [[37 * (down + 1), 37 * (across + 1)] for down in range(side) for across in range(side)]
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=grids),
        byte_tokenizer("<image>", "<video>", *CHATML, **CHATML_ROLES),
        hf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=81,
        vision_feature_select_strategy="full",
        chat_template=chat_templates.LLAVA_ONEVISION,
        **limit,
    )
    config = hf.LlavaOnevisionConfig(
        vision_config=encoder(37) | {"model_type": "siglip_vision_model", "vision_use_head": False},
        text_config=decoder(32768, 1e6, model_type="qwen2"),
        image_token_index=256,
        video_token_index=257,
        image_grid_pinpoints=grids,
        **limit,
    )
    return TinyParts(processor, config, {})


def smolvlm() -> TinyParts:
    """8 x 8 tokens a tile, as in the real models, which are small enough to be tested too."""
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    markers = "<image>", "<fake_token_around_image>", "<global-img>", *places, "<s>"
    edge = {"longest_edge": 64}
    processor = hf.SmolVLMProcessor(
        hf.SmolVLMImageProcessor(size={"longest_edge": 256}, max_image_size=edge),
        byte_tokenizer(*markers, eos_token="<end_of_utterance>"),
        hf.SmolVLMVideoProcessor(size=edge, max_image_size=edge),
        image_seq_len=64,
        chat_template=chat_templates.SMOLVLM,
    )
    text = decoder(2048, model_type="llama")
    config = hf.SmolVLMConfig(
        vision_config=encoder(64), text_config=text, scale_factor=2, image_token_id=256
    )
    return TinyParts(processor, config, {})


def idefics3(tags: tuple[str, ...] = ()) -> TinyParts:
    """granite-docling-258M, which has up to 4 tiles a side. Its configs turn the cache off.

    With ``tags`` that include <doctag>, it is taken for a model that converts documents.
    """
    places = [f"<row_{row}_col_{column}>" for row in range(1, 5) for column in range(1, 5)]
    tokenizer = byte_tokenizer(
        *(
            "<image>",
            "<fake_token_around_image>",
            "<global-img>",
            *places,
            "<|end_of_role|>",
            *tags,
        ),
        merges=[("Ċ", "Ċ")],
        opens=False,
        bos_token="<|start_of_role|>",
        eos_token="<|end_of_text|>",
        pad_token="<|end_of_text|>",
        padding_side="left",
    )
    processor = hf.Idefics3Processor(
        hf.Idefics3ImageProcessor(size={"longest_edge": 144}, max_image_size={"longest_edge": 48}),
        tokenizer,
        image_seq_len=36,
        chat_template=chat_templates.GRANITE,
    )
    config = hf.Idefics3Config(
        vision_config=encoder(48),
        text_config=decoder(8192, 1e5, model_type="llama", rms_norm_eps=1e-5, use_cache=False),
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return TinyParts(processor, config, {"use_cache": False})


def internvl(tiles: int = 6) -> TinyParts:
    """InternVL3-1B-hf as transformers converts it, which has up to 12 ``tiles``.

    Its context and rotary settings are assumed to be InternVL2-1B's.
    """
    named = {"context_image": "<IMG_CONTEXT>", "video": "<video>"}
    named |= {"start_image": "<img>", "end_image": "</img>"}
    pixels = {
        "size": {"height": 48, "width": 48},
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
    }
    processor = hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(max_patches=tiles, **pixels),
        named_tokenizer(named, *CHATML, model_max_length=8192, **CHATML_ROLES),
        hf.InternVLVideoProcessor(**pixels),
        image_seq_length=36,
        chat_template=chat_templates.INTERNVL,
    )
    config = hf.InternVLConfig(
        vision_config=encoder(48) | {"attention_bias": True},
        text_config=decoder(32768, 1e6, model_type="qwen2"),
        image_token_id=256,
        image_seq_length=36,
    )
    return TinyParts(processor, config, {})


def lfm2(tiles: int = 6) -> TinyParts:
    """LFM2-VL-1.6B, by report, which has up to 10 ``tiles``. The template is LFM2.5-VL's.

    These are its first nine layers. The thumbnail keeps the picture's shape.
    """
    sides = range(1, 11)
    places = [f"<|img_row_{row}_col_{column}|>" for row in sides for column in sides]
    markers = "<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>", *places
    roles: dict[str, Any] = {"bos_token": "<|startoftext|>", "eos_token": "<|im_end|>"}
    processor = hf.Lfm2VlProcessor(
        hf.Lfm2VlImageProcessor(
            tile_size=48,
            encoder_patch_size=4,
            max_tiles=tiles,
            min_image_tokens=36,
            max_image_tokens=64,
        ),
        byte_tokenizer(*markers, "<|im_start|>", pad_token="<|pad|>", **roles),
        chat_template=chat_templates.LFM2_VL,
    )
    vision = SIZES | {"num_hidden_layers": 6, "patch_size": 4, "num_patches": 64}
    layers = {"num_hidden_layers": 9, "layer_types": ["conv", "conv", "full_attention"] * 3}
    config = hf.Lfm2VlConfig(
        vision_config=vision | {"model_type": "siglip2_vision_model", "vision_use_head": False},
        text_config=decoder(
            128000, 1e6, model_type="lfm2", block_auto_adjust_ff_dim=False, **layers
        ),
        image_token_id=256,
        projector_hidden_size=64,
    )
    return TinyParts(processor, config, {})


def minicpm(tiles: int = 6, frame_tiles: int = 1) -> TinyParts:
    """MiniCPM-V-4.6, by report. Its processors allow 9 ``tiles``, and 9 ``frame_tiles`` too.

    Its encoder merges 2 x 2 patches on the way, here after block 2, and again at the end.
    """
    named = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    for name in ("image", "slice", "image_id"):
        named |= {f"{name}_start": f"<{name}>", f"{name}_end": f"</{name}>"}
    tokenizer = named_tokenizer(named, *CHATML, *THINKING, **CHATML_ROLES)
    pixels = {"patch_size": 4, "scale_resolution": 112}
    processor = hf.MiniCPMV4_6Processor(
        hf.MiniCPMV4_6ImageProcessor(max_slice_nums=tiles, **pixels),
        hf.MiniCPMV4_6VideoProcessor(max_slice_nums=frame_tiles, **pixels),
        tokenizer,
        chat_template=chat_templates.MINICPM_V,
    )
    config = hf.MiniCPMV4_6Config(
        vision_config=encoder(64),
        text_config=hybrid_decoder(model_type="qwen3_5_text"),
        insert_layer_id=2,
        image_token_id=256,
        video_token_id=257,
    )
    stops = [tokenizer.pad_token_id, tokenizer.eos_token_id]
    return TinyParts(processor, config, {"eos_token_id": stops})
