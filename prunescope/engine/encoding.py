"""One crop through the vision encoder, with any merging or skipping of its blocks."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from prunescope.engine.meter import Meter
from prunescope.methods.encoder import BetweenBlocks, EncoderPlan, InsideBlocks
from prunescope.models.adapter import Adapter, Projected
from prunescope.models.inputs import Crop
from prunescope.models.towers import Patches, Tower


@dataclass(frozen=True)
class EncodedCrop:
    projected: Projected
    last_input: Patches
    """That of the last block run, so that its attention can be worked out with no block run."""
    merge_stages: list[Tensor]
    rows_per_block: list[int]


def running_blocks(tower: Tower, plan: EncoderPlan) -> list[int]:
    return [block for block in range(len(tower.blocks)) if block not in plan.skipped]


def merging_blocks(tower: Tower, plan: EncoderPlan) -> list[int]:
    inside = isinstance(plan.merging, InsideBlocks)
    return running_blocks(tower, plan) if inside else list(plan.merges_before)


def encode_crop(adapter: Adapter, crop: Crop, plan: EncoderPlan, meter: Meter) -> EncodedCrop:
    tower, merging = adapter.tower, plan.merging
    with meter.step("encode"):
        patches = last_input = tower.embed(crop)
    taps, stages, lengths = {}, [], []
    for block in range(len(tower.blocks)):
        with meter.step("encode"):
            if isinstance(merging, BetweenBlocks) and block in merging.blocks:
                patches = _merged(tower, patches, *merging.merge(patches.values[tower.has_cls :]))
            if block not in plan.skipped:
                last_input = patches
                lengths.append(len(patches.values))
                patches = _run_block(tower, block, patches, plan)
            if block in merging_blocks(tower, plan):
                stages.append(patches.owners)
            if block in tower.taps:  # the projector needs the whole grid back
                taps[block] = patches.grid
    with meter.step("encode"):
        projected = adapter.project([taps[block] for block in tower.taps], crop)
    return EncodedCrop(projected, last_input, stages, lengths)


def patch_attention(
    tower: Tower, crop: EncodedCrop, plan: EncoderPlan, *, from_cls: bool
) -> Tensor:
    """P x 1: what each patch gets in the last block run. Merged patches share theirs equally."""
    patches, block = crop.last_input, running_blocks(tower, plan)[-1]
    measure = tower.cls_attention if from_cls else tower.received_attention
    bias = patches.sizes.log() * isinstance(plan.merging, InsideBlocks)
    return (measure(block, patches, bias) / patches.sizes)[patches.row_of, None]


def patch_keys(tower: Tower, crop: EncodedCrop, plan: EncoderPlan) -> Tensor:
    """P x d: the keys of the last block run, as a mean over heads."""
    keys = tower.keys(running_blocks(tower, plan)[-1], crop.last_input)
    return keys.float().mean(dim=1)[crop.last_input.row_of]


def _run_block(tower: Tower, block: int, patches: Patches, plan: EncoderPlan) -> Patches:
    if not isinstance(plan.merging, InsideBlocks):
        return replace(patches, values=tower.run_block(block, patches))
    keys, sizes = tower.keys(block, patches).mean(dim=1), patches.sizes
    patches = replace(patches, values=tower.attend(block, patches, sizes.log()))
    given = (rows[tower.has_cls :] for rows in (patches.values, keys, sizes))
    patches = _merged(tower, patches, *plan.merging.merge(*given, after_cls=tower.has_cls))
    return replace(patches, values=tower.feed_forward(block, patches.values))


def _merged(tower: Tower, patches: Patches, values: Tensor, index: Tensor) -> Patches:
    """``values`` and ``index`` leave any CLS token out."""
    if tower.has_cls:
        values = torch.cat([patches.values[:1], values])
        index = torch.cat([index.new_zeros(1), index + 1])
    return patches.merged(values, index)
