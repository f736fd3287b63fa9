"""SmolVLM: a SigLIP encoder on square tiles, a pixel shuffle, a linear projector and Llama."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.video_utils import VideoMetadata

from prunescope.errors import InputError
from prunescope.layout import Tile, TokenLayout
from prunescope.models.adapter import Adapter, Prepared, Visuals
from prunescope.models.decoder import Decoder
from prunescope.models.flops import BlockShape

_QUESTION = "QUESTION"
_LONGEST_EDGE = 4096  # the processor silently shrinks anything larger
_TICKS_PER_SECOND = 1000


class SmolVlm(Adapter):
    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self._vision = model.model.vision_model
        self._connector = model.model.connector
        self._tile_pixels = processor.image_processor.max_image_size["longest_edge"]
        patches = self._tile_pixels // self._vision.patch_size
        self._shuffle = model.config.scale_factor
        self._side = patches // self._shuffle

        self.decoder = Decoder(model.model.text_model, model.lm_head)
        self.encoder_depth = len(self._vision.encoder.layers)
        self.block_shape = BlockShape.of(
            self._vision.encoder.layers[0], self._vision.config.hidden_size
        )
        self.patch_grid = patches, patches
        self.tokens_per_tile = self._side**2
        self.context_length = model.config.text_config.max_position_embeddings
        self.image_token = model.config.image_token_id

    def prepare(self, visuals: Visuals) -> Prepared:
        part = "video" if visuals.kind == "video" else "image"
        content = [{"type": part}] * (len(visuals.frames) if visuals.kind == "volume" else 1)
        chat = [{"role": "user", "content": [*content, {"type": "text", "text": _QUESTION}]}]
        text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = self.processor(text=[text], return_tensors="pt", **self._arguments(visuals))
        expanded = self.processor.tokenizer.decode(
            inputs["input_ids"][0], clean_up_tokenization_spaces=False
        )
        before, _, after = expanded.rpartition(_QUESTION)
        return Prepared(self._layout(visuals), inputs["pixel_values"][0], (before, after))

    def _arguments(self, visuals: Visuals) -> dict[str, Any]:
        # Left to guess, the processor takes a frame that is 1 or 3 pixels high for channels-first.
        common = {"input_data_format": "channels_last"}
        if visuals.kind == "image":
            return {"images": [list(visuals.frames)], "size": self._size(visuals), **common}
        if visuals.kind == "volume":
            return {"images": [list(visuals.frames)], "do_image_splitting": False, **common}
        # The processor derives times from index / fps. Ticks keep them true at a variable rate.
        metadata = VideoMetadata(
            total_num_frames=round(visuals.duration * _TICKS_PER_SECOND),
            fps=_TICKS_PER_SECOND,
            duration=visuals.duration,
            frames_indices=[round(second * _TICKS_PER_SECOND) for second in visuals.seconds],
        )
        clip = {"videos": [np.stack(visuals.frames)], "video_metadata": [metadata]}
        return {**clip, "do_sample_frames": False, **common}

    def _size(self, visuals: Visuals) -> dict[str, int]:
        if visuals.tiles > (most := _LONGEST_EDGE // self._tile_pixels):
            raise InputError(f"This model takes at most {most} tiles a side, not {visuals.tiles}.")
        return {"longest_edge": visuals.tiles * self._tile_pixels}

    def _layout(self, visuals: Visuals) -> TokenLayout:
        height, width = visuals.frames[0].shape[:2]
        rows = columns = 0
        if visuals.kind == "image":
            _, rows, columns = self.processor.image_processor.get_number_of_image_patches(
                height, width, {"size": self._size(visuals)}
            )
        # Tiles are stretched to squares and never padded, so they divide the picture evenly.
        whole = (0.0, 0.0, float(width), float(height))
        details = Tile(0, whole, rows, columns).boxes()
        tiles = [Tile(0, box, self._side, self._side) for box in details]
        tiles += [Tile(at, whole, self._side, self._side, bool(details)) for at in visuals.indices]
        return TokenLayout(visuals.kind, tuple(tiles), visuals.spacing)

    def embed_patches(self, pixels: Tensor) -> Tensor:
        pixels = pixels.to(self.model.device, self.model.dtype)
        unpadded = pixels.new_ones(1, *self.patch_grid, dtype=torch.bool)
        patches: Tensor = self._vision.embeddings(pixels[None], unpadded)
        return patches[0]

    def encoder_block(self, index: int, patches: Tensor) -> Tensor:
        output: Tensor = self._vision.encoder.layers[index](patches[None], None)
        return output[0]

    def received_attention(self, patches: Tensor) -> Tensor:
        block = self._vision.encoder.layers[-1]
        attention, normed = block.self_attn, block.layer_norm1(patches)
        queries, keys = (
            projection(normed).float().view(len(patches), attention.num_heads, -1).unbind(dim=1)
            for projection in (attention.q_proj, attention.k_proj)
        )
        by_head = [
            (query * attention.scale @ key.T).softmax(dim=1).mean(dim=0)
            for query, key in zip(queries, keys, strict=True)
        ]
        return torch.stack(by_head).mean(dim=0)

    def token_features(self, patches: Tensor) -> Tensor:
        normed = self._vision.post_layernorm(patches[None])
        features: Tensor = self._connector.pixel_shuffle(normed, self._shuffle)
        return features[0]

    def pool_to_tokens(self, values: Tensor) -> Tensor:
        blocks = values.view(self._side, self._shuffle, self._side, self._shuffle)
        return blocks.mean(dim=(1, 3)).flatten()

    def project(self, features: Tensor) -> Tensor:
        tokens: Tensor = self._connector.modality_projection(features)
        return tokens
