"""The hooks that skip, thin out and merge inside a stock vision encoder.

As in the language model, a block is given only the rows that are left, and its output is spread
back over all of them, since the projector needs the whole grid.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.hardware import require_finite
from prunescope.engine.cache import EncodingKey, PartlyEncodedKey
from prunescope.engine.context import Context
from prunescope.methods.framework.encoder import BetweenBlocks, EncoderPlan, InsideBlocks
from prunescope.models.encoder import AttentionReader, halves_of, tokens_in
from prunescope.models.family import Family
from prunescope.models.hooks import Arguments, attending_with, hooked, replaced
from prunescope.models.inputs import Crop, EncodedCrop


def encode(
    family: Family, crops: Sequence[Crop], key: EncodingKey, context: Context
) -> list[EncodedCrop]:
    """Encode crops in one batch. Several must be alike and whole, with no merging."""
    plan, encoder = key.encoder, family.encoder
    # Before the step, as no run is charged for rounding the weights.
    int8 = encoder.int8_blocks if plan.precision == "int8" else []
    blocks = _Blocks(family, crops[0], key, context, int8)
    inputs = {name: torch.cat([crop.inputs[name] for crop in crops]) for name in crops[0].inputs}
    hooks = {block: partial(blocks.run, at) for at, block in enumerate(encoder.all_blocks)}
    with context.step("encode"), hooked(hooks):
        output = family.encode(inputs)
        encoded = [blocks.result(output, item, len(crops)) for item in range(len(crops))]
        for one in encoded:  # before any cache takes it
            values = one.tokens, one.features, *one.injections, *one.attention
            require_finite(*values, dtype=family.model.dtype, precision=plan.precision)
    return encoded


def merging_blocks(depth: int, plan: EncoderPlan) -> list[int]:
    if isinstance(plan.merging, InsideBlocks):
        return [block for block in range(depth) if block not in plan.skipped]
    return list(plan.merges_before)


@dataclass(frozen=True)
class _Patches:
    """Crops between two blocks of the encoder."""

    values: Tensor
    """B x r x E, with any CLS token first."""
    row_of: Tensor
    """For each of the stock model's rows: the row of ``values`` that stands for it, or -1."""
    origins: Tensor
    """For each row of ``values``: the stock row whose position it has."""
    attention: tuple[Tensor, ...] = ()
    merge_stages: tuple[Tensor, ...] = ()
    rows_per_block: tuple[int, ...] = ()

    @classmethod
    def of(cls, values: Tensor, stays: Tensor) -> "_Patches":
        origins = stays.nonzero()[:, 0]
        row_of = torch.where(stays, stays.cumsum(dim=0) - 1, -1)
        return cls(values if stays.all() else values[:, origins], row_of, origins)

    @property
    def is_whole(self) -> bool:
        return len(self.origins) == len(self.row_of)

    @property
    def sizes(self) -> Tensor:
        """How many patches each row stands for."""
        return self.row_of[self.row_of >= 0].bincount().to(self.values.device)

    def merged(self, lead: int, values: Tensor, index: Tensor) -> "_Patches":
        """Past the ``lead`` rows, row ``r`` has gone into ``values[index[r]]``."""
        index = torch.cat([torch.arange(lead), index.cpu() + lead])
        return replace(
            self,
            values=torch.cat([self.values[0, :lead], values])[None],
            row_of=index[self.row_of].where(self.row_of >= 0, -1),
            origins=self.origins[_first_of_each(index)],
        )

    def owners(self, patch_rows: Tensor) -> Tensor:
        """The first patch of each patch's group, or -1 if it is not encoded."""
        groups = self.row_of[patch_rows] + 1
        return _first_of_each(groups)[groups].where(groups > 0, -1)


class _Blocks:
    """The hooks for one pass of the encoder."""

    def __init__(
        self, family: Family, crop: Crop, key: EncodingKey, context: Context, int8: Sequence[Any]
    ) -> None:
        self._family, self._crop, self._key, self._context = family, crop, key, context
        self._plan, self._int8, self._depth = key.encoder, int8, len(family.encoder.blocks)
        self._last = max(set(range(self._depth)).difference(self._plan.skipped))
        self._lead = int(crop.token_rows.min())
        self._patches: _Patches
        self._outputs: dict[int, Tensor] = {}

    def run(
        self, index: int, forward: Callable[..., Tensor], hidden: Tensor, arguments: Arguments
    ) -> Tensor:
        if index >= self._depth:
            return hidden
        values = hidden.reshape(-1, *hidden.shape[-2:])
        if index == 0:
            self._patches = _Patches.of(values, self._staying(values.shape[1], arguments))
        elif self._patches.is_whole and not self._plan.merging:  # the model may have worked on them
            rows = torch.arange(values.shape[1])
            self._patches = replace(self._patches, values=values, row_of=rows, origins=rows)
        advance = partial(self._advance, index, forward, hidden.ndim, arguments)
        if self._context.cache.keeps_blocks:  # plans that agree so far can share the work
            encoding = replace(self._key, encoder=self._plan.up_to(index + 1))
            key = PartlyEncodedKey(encoding, index + 1, index >= self._last)
            advance = partial(self._context.cached, key, advance)
        self._patches = patches = advance()
        self._context.pause()
        output = patches.values
        if self._plan.merging or not patches.is_whole:
            output = output[:, patches.row_of]
        if index in self._family.encoder.taps or index == self._depth - 1:
            self._outputs[index] = output
        return output.view(hidden.shape)

    def result(self, output: Any, item: int, count: int) -> EncodedCrop:
        patches, rows, last = self._patches, self._crop.token_rows, self._outputs[self._depth - 1]
        taps = [self._outputs[tap] for tap in self._family.encoder.taps]
        taps = taps or [output.last_hidden_state if self._family.has_uniform_crops else last]
        features = torch.cat([tap[item] for tap in taps], dim=-1)[rows]
        injected = getattr(output, "deepstack_features", None) or ()
        pooled = self._family.pools_patches or self._key.pooled
        return EncodedCrop(
            tokens_in(output).chunk(count)[item],
            tuple(torch.cat(list(parts)) for parts in injected),
            features.mean(dim=1) if pooled else features.flatten(1),
            tuple(part[item, rows].mean(dim=1) for part in patches.attention),
            patches.merge_stages,
            patches.rows_per_block,
        )

    def _staying(self, count: int, arguments: Arguments) -> Tensor:
        """Any CLS token, and the patches of the tokens that are wanted. Padding leaves too."""
        rows, wanted = self._crop.token_rows, self._key.tokens
        # The projector may skip a last row of patches, which the others still attend to.
        if self._family.survey.subset_obstacle or (wanted is None and not _is_padded(arguments)):
            return torch.ones(count, dtype=torch.bool)
        stays = torch.arange(count) < self._lead
        stays[rows if wanted is None else rows[list(wanted)]] = True
        return stays

    def _advance(
        self, index: int, forward: Callable[..., Tensor], ndim: int, arguments: Arguments
    ) -> _Patches:
        patches, merging, lead = self._patches, self._plan.merging, self._lead
        if isinstance(merging, BetweenBlocks) and index in merging.blocks:
            patches = patches.merged(lead, *merging.merge(patches.values[0, lead:]))
        if index not in self._plan.skipped:
            patches = self._through_block(index, forward, ndim, arguments, patches)
        if index in merging_blocks(self._depth, self._plan):
            owners = patches.owners(self._crop.patch_rows)
            patches = replace(patches, merge_stages=(*patches.merge_stages, owners))
        return patches

    def _through_block(
        self,
        index: int,
        forward: Callable[..., Tensor],
        ndim: int,
        arguments: Arguments,
        patches: _Patches,
    ) -> _Patches:
        block, merging = self._family.encoder.blocks[index], self._plan.merging
        precision = self._plan.precision_of(index)
        if precision == "int8":
            forward = (block := self._int8[index]).forward
        attention, feed_forward = halves_of(block)
        inside, sizes = isinstance(merging, InsideBlocks), patches.sizes
        if inside and not (attention and feed_forward):
            raise InputError(f"Cannot apply {self._plan.spec}: this encoder's blocks have no MLP.")
        reads = index == self._last and self._context.reads_encoder_attention
        reader = AttentionReader(sizes.log() if inside else None, reads_weights=reads)

        def through(given: _Patches, silenced: Any = None, silence: Any = None) -> _Patches:
            with ExitStack() as stack:
                if attention and (inside or reads):
                    stack.enter_context(attending_with(attention, reader))
                    # A checkpoint would run the block again later, without any of this.
                    stack.enter_context(replaced(block, "gradient_checkpointing", False))
                if silenced:
                    stack.enter_context(replaced(silenced, "forward", silence))
                # Only matrix multiplications lose precision, not the residual stream.
                if precision == "bf16" and given.values.dtype == torch.float32:
                    stack.enter_context(torch.autocast(given.values.device.type, torch.bfloat16))
                untouched = given.is_whole and not merging
                own = arguments if untouched else _cut(arguments, given.origins)
                output = forward(given.values if ndim == 3 else given.values[0], **own)
            return replace(given, values=output.view(given.values.shape))

        if isinstance(merging, InsideBlocks):
            # Each half of the stock block runs with the other one adding nothing.
            paired, lead = [], self._lead
            with attention.register_forward_hook(
                lambda *call: paired.append(isinstance(call[2], tuple))
            ):
                done = through(patches, feed_forward, torch.zeros_like)
            rows = done.values[0, lead:], reader.keys[0, lead:], sizes[lead:]
            done = done.merged(lead, *merging.merge(*rows, after_cls=bool(lead)))
            done = through(done, attention, partial(_no_attention, paired[0]))
        else:
            done = through(patches)
        if found := reader.result():  # merged patches share their attention equally
            by_row = found[0] / sizes[:, None], found[1] / sizes[:, None], found[2]
            done = replace(done, attention=tuple(part[:, patches.row_of] for part in by_row))
        return replace(done, rows_per_block=(*done.rows_per_block, len(sizes)))


def _is_padded(arguments: Arguments) -> bool:
    if not isinstance(mask := arguments.get("attention_mask"), Tensor):
        return mask is not None
    return bool(mask.any() if mask.is_floating_point() else not mask.all())


def _cut(arguments: Arguments, origins: Tensor) -> Arguments:
    """A block's arguments for only these rows, none of which is padding."""
    own = dict(arguments)
    if own.get("attention_mask") is not None:
        own["attention_mask"] = None
    for name in ("position_embeddings", "position_ids"):
        if isinstance(value := own.get(name), tuple):
            own[name] = tuple(part[..., origins, :] for part in value)
        elif value is not None:
            own[name] = value[..., origins, :]
    if (edges := own.get("cu_seqlens")) is not None:
        left = torch.searchsorted(origins.sort().values, edges.cpu())
        own["cu_seqlens"] = left.unique().to(edges)
    return own


def _no_attention(paired: bool, *given: Any, **named: Any) -> Any:
    """Zeros, alone or in a pair as the stock module returns them."""
    zeros = torch.zeros_like(given[0] if given else named["hidden_states"])
    return (zeros, None) if paired else zeros


def _first_of_each(group: Tensor) -> Tensor:
    ids = torch.arange(len(group))
    first = ids.new_zeros(int(group.max()) + 1)
    return first.scatter_reduce(0, group, ids, "amin", include_self=False)
