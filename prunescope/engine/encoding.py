"""One tile through the vision encoder, with any merging between its blocks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from prunescope.engine.meter import Meter
from prunescope.methods.base import EncoderReduction
from prunescope.models.adapter import Adapter


@dataclass(frozen=True)
class EncodedTile:
    tokens: Tensor
    features: Tensor
    last_block_input: Tensor
    """Kept so that attention can be worked out later, without running any block again."""
    group: Tensor
    """For each patch of the full grid, the row of ``last_block_input`` that stands for it."""
    merge_stages: list[list[int]]
    patches_per_block: list[int]


def encode_tile(
    adapter: Adapter, pixels: Tensor, reduction: EncoderReduction | None, meter: Meter
) -> EncodedTile:
    with meter.step("encode"):
        patches = adapter.embed_patches(pixels)
        group = torch.arange(len(patches), device=patches.device)
    stages, lengths = [], []
    for block in range(adapter.encoder_depth):
        with meter.step("encode"):
            if reduction and block in reduction.merge_blocks:
                patches, index = reduction.merge(patches)
                group = index[group]
                stages.append(_first_of_group(group).tolist())
            lengths.append(len(patches))
            block_input, patches = patches, adapter.encoder_block(block, patches)
    with meter.step("encode"):
        # The projector needs the whole grid back, so each patch takes its group's value.
        features = adapter.token_features(patches[group] if stages else patches)
        return EncodedTile(adapter.project(features), features, block_input, group, stages, lengths)


def token_attention(adapter: Adapter, tile: EncodedTile) -> Tensor:
    """Attention received in the last block, by token. Merged patches share theirs equally."""
    received = adapter.received_attention(tile.last_block_input)
    return adapter.pool_to_tokens((received / tile.group.bincount())[tile.group])


def _first_of_group(group: Tensor) -> Tensor:
    ids = torch.arange(len(group), device=group.device)
    return ids.scatter_reduce(0, group, ids, "amin", include_self=False)[group]
