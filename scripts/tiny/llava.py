"""LLaVA, up to OneVision."""

from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import CHATML, CHATML_ROLES, Parts, byte_tokenizer, decoder, encoder, hf


def llava(edge: int = 32) -> Parts:
    """llava-1.5-7b-hf, whose 576 tokens a picture are made by an ``edge`` of 96."""
    text = decoder(4096, model_type="llama", rms_norm_eps=1e-5)
    return _on_clip("Llava", hf.CLIPImageProcessor, chat_templates.LLAVA, edge, text)


def llava_next(window: int | None = None) -> Parts:
    """llava-v1.6-mistral-7b-hf. An earlier Mistral has a ``window`` in every layer."""
    text = decoder(32768, 1e6, model_type="mistral", rms_norm_eps=1e-5, sliding_window=window)
    grids = [[32, 64], [64, 32], [64, 64], [96, 32], [32, 96]]
    pictures, template = hf.LlavaNextImageProcessor, chat_templates.LLAVA_NEXT
    return _on_clip("LlavaNext", pictures, template, 32, text, image_grid_pinpoints=grids)


def _on_clip(
    name: str, pictures: Any, template: str, edge: int, text: dict[str, Any], **grids: Any
) -> Parts:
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
    return Parts(processor, config, {})


def onevision(side: int = 3, most: int = 4) -> Parts:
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
    return Parts(processor, config, {})
