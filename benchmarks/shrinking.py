"""Shrinks a family's defaults in transformers into a small checkpoint with random weights.

Unlike those of ``scripts.tiny``, these follow no real checkpoint: the classes are the family's,
but the tokenizer and the chat template are made up, and the settings need only fit each other.
"""

import inspect
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.modeling_layers import GradientCheckpointingLayer

Settings = Mapping[str, Any]

_hf: Any = transformers
_auto: Any = _hf.models.auto
_MOST_PARAMETERS = 30_000_000
_LAYERS, _HEADS = 4, 4
_TEXT_WIDTH, _VISION_WIDTH = 64, 32
_DEPTHS = "num_hidden_layers", "depth", "n_layers", "encoder_layers"
_SIZES = {
    r"\w*(intermediate_size|intermediate_size_mlp|ffn_dim|mlp_dim|expert_dim|lora_rank)": 48,
    r"(out|text|projector|moe)_hidden_size|(projection|output|adapter_out)_dim": _TEXT_WIDTH,
    r"(output|base|latent)_channels|d_model|adapter_(in_dim|input_size)": _VISION_WIDTH,
    r"\w*(attention|key_value)_heads|num_heads|linear_num_\w*heads|index\w*_n_heads": _HEADS,
    r"\w+_head_dim": 16,
    r"(moe_)?num_(local_)?experts|n_routed_experts": 8,
    r"num_experts_per_tok|moe_k|top_k_experts": 2,
    r"n_group|topk_group|first_k_dense_replace|num_res_blocks": 1,
}
"""The small value of each size, by the names that families give it."""
_TOKEN_SETTING = re.compile(r"(?!\w*layer)(?P<role>\w+?)(_token_id|_token_index|_id)")
_TEXT_ROLES = {"bos": "<s>", "eos": "</s>", "pad": "<pad>"}
_TEMPLATE = string.Template(
    "{% for message in messages %}{{ message.role }}: "
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{% if part.type == 'image' %}$picture"
    "{% elif part.type == 'video' %}$clip"
    "{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


@dataclass(frozen=True)
class Needs:
    """What a family needs beside its shrunk defaults."""

    like: str | None = None
    """The type whose processors it borrows, where transformers lists none of its own."""
    config: Settings = field(default_factory=dict)
    text: Settings = field(default_factory=dict)
    vision: Settings = field(default_factory=dict)
    processor: Settings = field(default_factory=dict)
    pixels: Settings = field(default_factory=dict)
    """For the image processor, and the video processor too unless ``frames`` differs."""
    frames: Settings = field(default_factory=dict)
    tokens: Mapping[str, str] = field(default_factory=dict)
    """By role. A role that only the config names is spelt ``<|role|>``."""
    markers: Sequence[str] = ()
    """Special tokens with no role, numbered from 256."""
    unlisted_ids: Sequence[str] = ()
    """Roles whose ids the model reads, though its default config has no place for them."""
    picture: str = "{{ image_token }}"
    clip: str = "{{ video_token }}"


def save_shrunk(kind: str, folder: Path) -> None:
    family = _FAMILIES.get(kind, Needs())
    defaults = _hf.AutoConfig.for_model(kind).to_dict()
    named = (_TOKEN_SETTING.fullmatch(name) for name in defaults)
    roles = {"image", *(match["role"] for match in named if match)}
    tokens = {role: f"<|{role}|>" for role in sorted(roles)} | _TEXT_ROLES | dict(family.tokens)
    processor = _processor(kind, family, _tokenizer(tokens, family.markers))
    # Only now is the vocabulary whole, as a processor may add to it.
    tokenizer = processor.tokenizer
    ids = {role: tokenizer.convert_tokens_to_ids(token) for role, token in tokens.items()}
    # A model may read an id that its default config lacks.
    unset = {f"{role}_token_id": None for role in family.unlisted_ids}
    settings = _shrunk(unset | defaults, _TEXT_WIDTH, ids, len(tokenizer))
    parts = {"text_config": family.text, "vision_config": family.vision}
    settings = _merged(settings, {name: part for name, part in parts.items() if part})
    config = _hf.CONFIG_MAPPING[kind].from_dict(_merged(settings, family.config))
    model = _random_model(config, tokenizer)
    processor.save_pretrained(folder)
    model.save_pretrained(folder)


def _tokenizer(tokens: Mapping[str, str], markers: Sequence[str]) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*markers, *tokens.values()])
    named = {f"{role}_token": token for role, token in tokens.items()}
    usual = {f"{role}_token": named.pop(f"{role}_token") for role in _TEXT_ROLES}
    return _hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, extra_special_tokens=named, **usual
    )


def _processor(kind: str, family: Needs, tokenizer: Any) -> Any:
    def listed(names: Mapping[str, Any]) -> Any:
        name = names.get(kind) or names[family.like or kind]
        if isinstance(name, dict):
            name = name.get("torchvision") or name["pil"]
        return getattr(_hf, name)

    processor_class = listed(_auto.processing_auto.PROCESSOR_MAPPING_NAMES)
    wanted = inspect.signature(processor_class).parameters
    parts = {"tokenizer": tokenizer}
    if "image_processor" in wanted:
        pictures = listed(_auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES)
        parts["image_processor"] = pictures(**family.pixels)
    if "video_processor" in wanted:
        clips = listed(_auto.video_processing_auto.VIDEO_PROCESSOR_MAPPING_NAMES)
        parts["video_processor"] = clips(**{**family.pixels, **family.frames})
    if "feature_extractor" in wanted:
        sounds = listed(_auto.feature_extraction_auto.FEATURE_EXTRACTOR_MAPPING_NAMES)
        parts["feature_extractor"] = sounds()
    processor = processor_class(**parts, **family.processor)
    processor.chat_template = _TEMPLATE.substitute(picture=family.picture, clip=family.clip)
    return processor


def _shrunk(config: Settings, width: int, ids: Mapping[str, int], vocabulary: int) -> Settings:
    """``config`` and those within it, with few narrow layers and our tokenizer's numbers."""
    depth = next((config[name] for name in _DEPTHS if name in config), 0)
    grouped = config.get("num_key_value_heads") != config.get("num_attention_heads")
    fixed = {
        "hidden_size": width,
        "head_dim": width // _HEADS,
        "num_key_value_heads": _HEADS // 2 if grouped else _HEADS,
        "vocab_size": vocabulary,
        "unpadded_vocab_size": vocabulary,
        "tie_word_embeddings": False,
    }
    small: dict[str, Any] = {}
    for name, value in config.items():
        if name == "per_layer_config":
            continue  # it holds full sizes, for layers that are gone
        if isinstance(value, dict) and "model_type" in value:
            inner_width = _TEXT_WIDTH if name == "text_config" else _VISION_WIDTH
            small[name] = _shrunk(value, inner_width, ids, vocabulary)
        elif token := _TOKEN_SETTING.fullmatch(name):
            small[name] = ids.get(token["role"], ids["pad"])
        elif name in fixed:
            small[name] = fixed[name]
        elif name in _DEPTHS:
            small[name] = min(value, _LAYERS)
        elif isinstance(value, list):
            small[name] = _of_each_kind(value) if len(value) == depth > _LAYERS else value
        else:
            small[name] = _small_size(name, value)
    return small


def _small_size(name: str, value: Any) -> Any:
    """Zero turns a part off, and stays. None is filled in, as defaults leave some sizes open."""
    sizes = (size for names, size in _SIZES.items() if re.fullmatch(names, name))
    return value if value == 0 else next(sizes, value)


def _of_each_kind(by_layer: list[Any]) -> list[Any]:
    """The first layers' entries, the last giving way to a kind of layer that they lack."""
    first = by_layer[:_LAYERS]
    lacking = [kind for kind in by_layer if isinstance(kind, str) and kind not in first]
    return [*first[:-1], lacking[0]] if lacking else first


def _merged(settings: Settings, changes: Settings) -> dict[str, Any]:
    merged = dict(settings)
    for name, change in changes.items():
        nested = name.endswith("_config") and merged.get(name)
        merged[name] = _merged(merged[name], change) if nested else change
    return merged


def _random_model(config: Any, tokenizer: Any) -> Any:
    with torch.device("meta"):
        size = _hf.AutoModelForImageTextToText.from_config(config).num_parameters()
    if size > _MOST_PARAMETERS:
        raise ValueError(f"{size:,} parameters are left")
    torch.manual_seed(0)
    model = _hf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    _liven(model.requires_grad_(False))
    # An answer of letters can be read, and never holds a visual token.
    letters = tokenizer.convert_tokens_to_ids(list(string.ascii_lowercase))
    head = (model.get_output_embeddings() or model.language_model.lm_head).weight
    head.zero_()[letters] = torch.randn(len(letters), head.shape[1])
    model.generation_config = _hf.GenerationConfig(
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return model


def _liven(model: Any) -> None:
    """The usual small start would leave attention flat, and answers blind to the picture."""
    in_decoder = set(model.get_decoder().parameters())
    blocks = (one for one in model.modules() if isinstance(one, GradientCheckpointingLayer))
    in_blocks = {weight for block in blocks for weight in block.parameters()}
    for name, weight in model.named_parameters():
        if weight.ndim >= 2:
            # The encoder stays gentle, so that each token is mostly about its own patch.
            gentle = weight not in in_decoder and (weight in in_blocks or "pos" in name)
            fan_in = weight.shape[-1] if "experts" in name else weight[0].numel()
            weight.normal_(std=(0.3 if gentle else 1.4) / fan_in**0.5)
        elif name.endswith("_gate"):
            weight.fill_(1)  # those of cross-attention start shut


def _square(edge: int) -> dict[str, int]:
    return {"height": edge, "width": edge}


def _area(most: int) -> dict[str, int]:
    return {"shortest_edge": 64**2, "longest_edge": most}


def _cropped(edge: int) -> dict[str, Any]:
    return {"size": {"shortest_edge": edge}, "crop_size": _square(edge)}


def _grids(edge: int) -> dict[str, Any]:
    return {"image_grid_pinpoints": [[edge, 2 * edge], [2 * edge, edge]]}


def _rope(*sections: int, **more: Any) -> dict[str, Any]:
    """``sections`` share a head's rotated pairs among the position axes."""
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections)}
    return {"rope_parameters": rope | more}


def _roles(*roles: str) -> dict[str, str]:
    return {role: f"<|{role}|>" for role in roles}


def _between(start: str, role: str, end: str) -> str:
    return "".join(f"{{{{ {name}_token }}}}" for name in (start, role, end))


_PAGE = _area(448 * 448)
_TILES = {"crop_to_patches": True, "max_patches": 2}
_CLIP = {
    "patch_size": 14,
    "vision_feature_select_strategy": "default",
    "num_additional_image_tokens": 1,
}
_SAM = {"global_attn_indexes": [1, 3]}
_WINDOWS = {"fullatt_block_indexes": [1, 3]}
_QWEN = Needs(
    pixels={"patch_size": 16, "size": _PAGE},
    text=_rope(4, 2, 2),
    picture=_between("vision_start", "image", "vision_end"),
    clip=_between("vision_start", "video", "vision_end"),
)
_QWEN3 = replace(_QWEN, like="qwen3_vl", vision={"deepstack_visual_indexes": [0, 1, 2]})
_QWEN4 = replace(_QWEN, text=_rope(2, 1, 1, partial_rotary_factor=0.5))
_OMNI = replace(
    _QWEN,
    unlisted_ids=["vision_start"],
    tokens={
        **_roles("vision_start", "vision_end", "audio_bos", "audio_eos"),
        "vision_bos": "<|vision_start|>",
        "vision_eos": "<|vision_end|>",
    },
)
_GLM = Needs(
    pixels={"size": _PAGE},
    text=_rope(2, 1, 1, partial_rotary_factor=0.5),
    tokens={
        "video_start": "<|begin_of_video|>",
        "video_end": "<|end_of_video|>",
        "image_start": "<|begin_of_image|>",
        "image_end": "<|end_of_image|>",
    },
    picture=_between("image_start", "image", "image_end"),
    clip=_between("video_start", "video", "video_end"),
)
_DEEPSEEK = Needs(
    vision={"image_size": 128}, pixels={"size": _square(128)}, processor={"num_image_tokens": 64}
)
_MINICPM = Needs(
    config={"insert_layer_id": 1, "patch_size": 14},
    vision={"insert_layer_id": 1, "patch_size": 14},
    pixels={"max_slice_nums": 2},
    tokens=_roles(
        "image_start", "image_end", "slice_start", "slice_end", "image_id_start", "image_id_end"
    ),
)
_MOLMO = Needs(
    config={"adapter_config": {"vision_feature_layer": [3, 1]}},
    vision={"image_size": [224, 224], "num_position_embeddings": 256},
    pixels={"size": _square(224), "max_crops": 2},
    tokens={
        "video": "<|video|>",
        "image_start": "<im_start>",
        "image_end": "<im_end>",
        "low_res_image_start": "<low_res_im_start>",
        "frame_start": "<frame_start>",
        "frame_end": "<frame_end>",
        "image_patch": "<im_patch>",
        "image_col": "<im_col>",
        "image_low_res": "<im_low>",
    },
)
_MUSE = Needs(
    config={"out_hidden_size": 4 * _VISION_WIDTH},
    pixels={"max_image_tokens": 256},
    tokens={"image": "<|patch|>"},
    markers=[
        "<|image_start|>",
        "<|image_end|>",
        "<|vid_start|>",
        "<|vid_end|>",
        "<|vid_frame_separator|>",
    ],
)
_INKLING = Needs(tokens={"image": "<|unused_200054|>"})
_PIXTRAL = Needs(
    pixels={"size": {"longest_edge": 336}, "patch_size": 14},
    processor={"patch_size": 14, "spatial_merge_size": 2},
    tokens={"image": "[IMG]", "image_break": "[IMG_BREAK]", "image_end": "[IMG_END]"},
)
_GOT = Needs(
    vision=_SAM,
    pixels={"size": _square(1024)},
    tokens={"image": "<imgpad>"},
    markers=["<img>", "</img>"],
    picture="<img><imgpad></img>",
)
# Some of these never come to run. Their entries bring out the real obstacle.
_FAMILIES = {
    "aria": Needs(vision={"image_size": 490, "patch_size": 14}, pixels={"max_image_size": 490}),
    "aya_vision": Needs(
        vision={"image_size": 168},
        pixels={"size": _square(168), **_TILES},
        processor={"img_size": 168},
        tokens={"image": "<|IMG_PATCH|>"},
        markers=["<image>", "<|START_OF_IMG|>", "<|END_OF_IMG|>"],
        picture="<image>",
    ),
    "cohere2_vision": Needs(
        vision={"image_size": 192},
        pixels={"size": _square(192), "patch_size": 6, **_TILES},
        tokens=_roles("boi", "eoi", "img_line_break"),
    ),
    "cohere_compass": replace(
        _QWEN,
        tokens={
            "image": "<|IMAGE_PAD|>",
            "video": "<|VIDEO_PAD|>",
            "vision_start": "<|VISION_START|>",
            "vision_end": "<|VISION_END|>",
        },
        text={"rope_parameters": {"full_attention": _rope(4, 2, 2)["rope_parameters"]}},
    ),
    "cosmos3_edge": _QWEN,
    "cosmos3_omni": _QWEN3,
    "deepseek_ocr2": Needs(
        vision={"sam_config": _SAM | {"downsample_channels": [32, 32]}},
        text={"mlp_layer_types": ["dense", "sparse", "sparse", "sparse"]},
        pixels={"max_patches": 2},
    ),
    "deepseek_vl": _DEEPSEEK,
    "deepseek_vl_hybrid": replace(
        _DEEPSEEK,
        config={"high_res_vision_config": _SAM | {"image_size": 512}},
        pixels={"size": _square(128), "high_res_size": _square(512)},
    ),
    "dots3_note": Needs(
        config={"audio_config": {"downsample_hidden_size": 8}},
        text={"per_layer_config": {}, "head_dim": 32},
        pixels={"size": _PAGE, "temporal_patch_size": 1, "patch_size": 14},
        tokens={"image": "<|imgpad|>", "video": "<|video_pad|>", "audio": "<|audio_comp_pad|>"},
    ),
    "ernie4_5_vl_moe": replace(
        _GLM,
        text=_rope(3, 3, 2) | {"moe_intermediate_size": [48, 32]},
        frames={"draw_on_frames": False},
    ),
    "exaone4_5": Needs(vision=_WINDOWS, pixels={"size": _PAGE}),
    "fast_vlm": Needs(
        like="llava",
        vision={
            "architecture": "fastvit_mci3",
            "hidden_size": 256,
            "model_args": {
                "inference_mode": True,
                "layers": [1, 1, 1, 1, 1],
                "embed_dims": [16, 32, 32, 64, 128],
            },
        },
        pixels=_cropped(512),
        processor={"patch_size": 64},
    ),
    "fuyu": Needs(markers=["|SPEAKER|", "|NEWLINE|"]),
    "gemma3n": Needs(
        text={
            "layer_types": 2 * ["sliding_attention", "full_attention"],
            "num_kv_shared_layers": 2,
            "intermediate_size": 48,
            "vocab_size_per_layer_input": 512,
            "hidden_size_per_layer_input": 8,
        },
        vision={"hidden_size": 2048, "model_args": {"channel_multiplier": 0.05}},
        pixels={"size": _square(256)},
    ),
    "gemma4_unified": Needs(
        vision={"mm_embed_dim": _TEXT_WIDTH, "output_proj_dims": _TEXT_WIDTH},
        text={"global_head_dim": 32},
        pixels={"max_soft_tokens": 140},
    ),
    "glm46v": _GLM,
    "glm4v": _GLM,
    "glm4v_moe": replace(_GLM, like="glm4v"),
    "glm5_next": replace(_GLM, text={}, pixels={"max_image_tokens": 256}),
    "glm_ocr": replace(_GLM, like="glm46v", text=_rope(4, 2, 2)),
    "glmga": replace(_GLM, like="glm46v"),
    "got_ocr2": _GOT,
    "granite4_vision": Needs(
        config={
            **_grids(224),
            "downsample_rate": "4/8",
            "deepstack_layer_map": [[-1, 0], [-2, 1]],
            "spatial_target_layers": [0, 1, 2, 3],
        },
        vision={"patch_size": 14, "hidden_size": 64},  # its projector has a head for every 64
        pixels=_grids(224),
        processor=_CLIP | {"downsample_rate": "4/8"},
    ),
    "granite_docling": Needs(pixels=_TILES, markers=["<fake_token_around_image>", "<global-img>"]),
    "hunyuan_vl": replace(
        _GLM,
        text=_rope(2, 2, 2, 2),
        tokens={"image_start": "<|im_start|>", "image_end": "<|im_end|>"},
    ),
    "hy_v4_vl": replace(_GLM, text=_rope(4, 2, 2)),
    "hyperclovax_vision_v2": Needs(vision=_WINDOWS, pixels={"size": _PAGE}),
    "idefics2": Needs(
        config={"perceiver_config": {"hidden_size": _TEXT_WIDTH}},
        tokens={"image_boundary": "<fake_token_around_image>", "image": "<image>"},
    ),
    "inkling2": _INKLING,
    "inkling2_loop": replace(
        _INKLING,
        text={
            "loop_layer_index_start": 1,
            "loop_layer_index_end": 3,
            "n_layers_per_attn_res_block": 1,
        },
    ),
    "inkling_mm_model": replace(_INKLING, config={"audio_config": {"mel_vocab_size": 16}}),
    "janus": replace(_DEEPSEEK, tokens=_roles("boi", "eoi")),
    "kimi_k25": replace(
        _QWEN, text={}, pixels={}, config={"projection_hidden_size": _VISION_WIDTH}
    ),
    "lfm3_vl": replace(_QWEN, text={}),
    "lighton_ocr": _PIXTRAL,
    "llama4": Needs(
        vision={
            "image_size": 168,
            "intermediate_size": 4 * _VISION_WIDTH,
            "vision_output_dim": 48,
            "projector_input_dim": 48,
            "projector_output_dim": 48,
        },
        pixels={"size": _square(168), "max_patches": 2},
        tokens={"image": "<|patch|>", "boi": "<|image_start|>", "eoi": "<|image_end|>"},
        markers=["<|image|>", "<|tile_x_separator|>", "<|tile_y_separator|>"],
        picture="<|image|>",
    ),
    "llava_next_video": Needs(
        config=_grids(168),
        vision={"image_size": 168},
        pixels=_cropped(168) | _grids(168),
        processor=_CLIP,
    ),
    "minicpm_ocr": replace(_MINICPM, pixels={"max_slice_nums": 2, "scale_resolution": 224}),
    "minicpmv4_7": replace(_MINICPM, tokens={**_MINICPM.tokens, "newline": "\n"}),
    "minimax_m3_vl": Needs(
        config={"merged_hidden_size": 4 * _TEXT_WIDTH},
        text={"rotary_dim": 8},
        pixels={"size": _PAGE},
        tokens={"image": "]<]image[>[", "video": "]<]video[>["},
        markers=["]<]start of image[>[", "]<]end of image[>["],
    ),
    "mistral_large4": _PIXTRAL,
    "mllama": Needs(
        text={"cross_attention_layers": [2]},
        vision={
            "image_size": 112,
            "intermediate_layers_indices": [1],
            "vision_output_dim": 2 * _VISION_WIDTH,
        },
        pixels={"size": _square(112)},
    ),
    "molmo2": _MOLMO,
    "molmo3": replace(
        _MOLMO,
        tokens={
            **_MOLMO.tokens,
            **_roles(
                "center_patch",
                "point_location",
                "point_patch",
                "point_subpatch",
                "segmentation_mask",
            ),
        },
    ),
    "muse_glimmer": _MUSE,
    "muse_spark": replace(
        _MUSE, config={**_MUSE.config, "audio_config": {"hidden_sizes": [8, 8, 8, 8]}}
    ),
    "nemotron_h_omni": Needs(
        like="parakeet_ctc",  # for its sound
        config={"vision_hidden_size": _VISION_WIDTH},
        text={"mamba_num_heads": 8, "ssm_state_size": 16},
        pixels={"min_num_patches": 256, "max_num_patches": 1024},
        frames={"norm_mean": [0.5] * 3, "norm_std": [0.5] * 3},
        markers=["<img>", "</img>"],
    ),
    "ovis2": Needs(
        config={"visual_indicator_token_ids": [256, 257, 258, 259, 260]},
        vision={"hidden_stride": 2},
        pixels={"size": _square(224), **_TILES},
        processor={"image_seq_length": 64},
        tokens={"image": "<IMG_ATOM>"},
        markers=["<IMG_START>", "<IMG_GRID>", "<IMG_COL>", "<IMG_ROW>", "<IMG_END>", "<image>"],
        picture="<image>",
    ),
    "ovis2_5": Needs(pixels={"size": _PAGE}),
    "paligemma": Needs(pixels={"image_seq_length": 256}, tokens={"image": "<image>"}),
    "perception_lm": Needs(
        config={"projector_pooling_ratio": 2},
        vision={
            "architecture": "vit_pe_core_large_patch14_336",
            "model_args": {
                "embed_dim": 64,
                "depth": 4,
                "num_heads": 4,
                "img_size": [168, 168],
                "ref_feat_shape": [12, 12],
                "global_pool": "",
                "use_post_transformer_norm": False,
            },
        },
        pixels={"tile_size": 168, "max_num_tiles": 2},
        frames={"size": _square(168)},
        processor={"patch_size": 14},
    ),
    "pp_chart2table": replace(_GOT, picture="<img>" + "<imgpad>" * 256 + "</img>"),
    "qianfan_ocr": Needs(
        vision={"image_size": [224, 224]},
        pixels={"size": _square(224), **_TILES},
        processor={"image_seq_length": 64},
        tokens=_roles("start_image", "end_image") | {"context_image": "<|image|>"},
        picture="<image>",
    ),
    "qwen2_5_omni_thinker": replace(
        _OMNI, like="qwen2_5_omni", vision=_WINDOWS, pixels={"size": _PAGE}
    ),
    "qwen3_omni_moe_thinker": replace(_OMNI, like="qwen3_omni_moe", vision=_QWEN3.vision),
    "qwen3_vl_moe": _QWEN3,
    "qwen4": _QWEN4,
    "qwen4_exp": replace(
        _QWEN4,
        text={
            **_QWEN4.text,
            "indexer_kv_heads": 1,
            "indexer_budget": 2048,
            "indexer_compress_ratio": 4,
        },
    ),
    "qwen4_moe": _QWEN4,
    "step3p7": Needs(
        text={"sliding_window": 512},
        tokens={"image": "<im_patch>"},
        markers=["<im_start>", "<im_end>", "<patch_start>", "<patch_end>", "<patch_newline>"],
    ),
    "unlimited_ocr": Needs(
        vision={"sam_config": _SAM | {"downsample_channels": [32, 32], "image_size": 512}},
        pixels={"size": _square(512), "tile_size": 384, "max_patches": 2},
    ),
    "video_llama_3": Needs(pixels={"size": _area(256 * 256), "patch_size": 16}),
    "vipllava": Needs(
        config={"vision_feature_layer": [-2, -3, 1]}, vision={"image_size": 224}, processor=_CLIP
    ),
}
