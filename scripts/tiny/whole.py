"""The other families that show a picture whole, in its own shape."""

from typing import Any

from scripts import chat_templates
from scripts.tiny.parts import Parts, byte_tokenizer, decoder, encoder, hf, named_tokenizer


def paddleocr() -> Parts:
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
    return Parts(processor, config, {})


def mistral3() -> Parts:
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
    return Parts(processor, config, {})
