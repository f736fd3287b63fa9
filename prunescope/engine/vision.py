"""The stages that do not depend on the question: preparing an input, and encoding it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import torch
from torch import Tensor

from prunescope.core.hardware import crops_at_once, require_finite
from prunescope.core.layout import Tile, TokenLayout, layout_kind
from prunescope.core.progress import Progress
from prunescope.core.selection import DROPPED, PatchMerges
from prunescope.engine.cache import EncodingKey, PreparedKey, Subset
from prunescope.engine.context import Context
from prunescope.engine.encoding import encode, merging_blocks
from prunescope.engine.preparation import SEGMENT, Segments, estimated_tokens, prepare
from prunescope.media.album import Album
from prunescope.media.sampling import Sample
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.methods.framework.selection import spread
from prunescope.models.family import Family
from prunescope.models.inputs import Crop, EncodedCrop, Placeholder, Prepared

_MOST_TILES = 8


@dataclass(frozen=True)
class Vision:
    """The pictures and clips of one prompt."""

    family: Family
    parts: Sequence[Prepared]
    layout: TokenLayout
    plan: EncoderPlan
    context: Context
    sample: Sample | None = None
    """None for a caller's own inputs."""
    subset: Subset | None = None
    segments: Segments | None = None
    """If ``parts`` are those of one long clip or scan."""
    pooled: bool = False
    window: Sample | None = None
    """A region of the picture, which follows it as a second one."""
    _batched: dict[EncodingKey, tuple[EncodedCrop, float]] = field(init=False, default_factory=dict)

    @classmethod
    def of(
        cls,
        family: Family,
        sample: Sample,
        plan: EncoderPlan,
        context: Context,
        check_length: Callable[[int, int], None] = lambda visual, text: None,
    ) -> "Vision":
        """Prepare a sample. ``check_length`` gets a long one's estimated tokens beforehand."""
        long = [one for one in sample.parts if len(one.frames) > max(4, family.most_frames)]
        overflows = False
        for one in long:
            visual, text = estimated_tokens(family, one, context)
            check_length(visual, text)
            # Where segments change the prompt, only for what is sure not to fit.
            overflows = visual + (text if family.joins_exactly else 0) > family.context_length
        is_long = family.joins_exactly and len(sample.frames) > 2 * SEGMENT
        if (overflows or is_long) and not isinstance(sample.media, Album):
            segments = Segments(family, sample, context, overflows=overflows)
            tiles = [tile for part in segments.parts for tile in part.layout.tiles]
            layout = replace(segments.parts[0].layout, tiles=tuple(tiles), slabs=sample.slabs)
            return cls(family, segments.parts, layout, plan, context, sample, None, segments)
        pictures = sum(part.kind == "image" for part in sample.media.parts)
        crowded = family.tiles_only_a_lone_picture and pictures > 1
        keys = [PreparedKey(one.key, crowded and one.media.kind == "image") for one in sample.parts]
        if not all(map(context.has, keys)):
            context.monitor.report(Progress("Preparing the input"))
        # Each part is cached as it would be alone, so it serves any conversation that holds it.
        parts = [
            prepare(family, one, context, key) for one, key in zip(sample.parts, keys, strict=True)
        ]
        if not isinstance(sample.media, Album):
            return cls(family, parts, parts[0].layout, plan, context, sample)
        tiles = _in_source_frames(sample, [part.layout.tiles for part in parts])
        layout = TokenLayout(layout_kind("album"), tuple(tiles), crop=sample.crop)
        return cls(family, parts, layout, plan, context, sample)

    @property
    def placeholders(self) -> list[Sequence[Placeholder]]:
        """The placeholders of each picture or clip of the prompt."""
        if self.window:
            return [[one for part in self.parts for one in part.placeholders]]
        return [one.placeholders for one in ([self.segments] if self.segments else self.parts)]

    def with_window(self, window: Sample) -> "Vision":
        assert self.sample
        crowded = self.family.tiles_only_a_lone_picture
        parts = [
            prepare(self.family, one, self.context, PreparedKey(one.key, crowded))
            for one in (self.sample, window)
        ]
        tiles = tuple(tile for part in parts for tile in part.layout.tiles)
        return replace(self, parts=parts, layout=replace(self.layout, tiles=tiles), window=window)

    def with_pixels(self, index: int) -> Crop:
        return self.segments.with_pixels(index) if self.segments else self.raw_crops[index]

    def smaller(self, keep: int) -> dict[Sample, int]:
        """The samples around ``keep`` tokens that have fewer than this one, each with its count."""
        sample, total, sizes = self.sample, len(self.layout), {}
        assert sample

        def size_of(option: Sample) -> int:
            size = len(Vision.of(self.family, option, self.plan, self.context.untimed()).layout)
            if size < total:
                sizes[option] = size
            return size

        if self.layout.kind == "image":
            for tiles in range(1, _MOST_TILES + 1):
                if size_of(replace(sample, tiles=tiles)) >= keep:
                    break
            return sizes
        frames = len(sample.frames)
        nearest = max(1, min(round(frames * keep / total), frames - 1))
        # LLaVA-OneVision tiles a lone slice, which then has more tokens than two.
        for count in range(nearest, min(nearest + 2, frames)):
            fewer = tuple(sample.frames[at] for at in spread(count, frames))
            if size_of(replace(sample, frames=fewer)) <= (count + 1) * total / frames:
                break
        return sizes

    @cached_property
    def raw_crops(self) -> list[Crop]:
        return [crop for part in self.parts for crop in part.crops]

    @cached_property
    def kept_layout(self) -> TokenLayout:
        """The layout of the tokens that go on to the language model."""
        return self.layout.only(self.subset.kept) if self.subset else self.layout

    @cached_property
    def keys(self) -> dict[int, EncodingKey]:
        """The cache key of each crop that has anything to encode, by its index."""
        whole = (EncodingKey(crop.key, self.plan, pooled=self.pooled) for crop in self.raw_crops)
        keys = dict(enumerate(whole))
        if self.subset is None:
            return keys
        wanted, used = map(self._crop_tokens, (self.subset.encoded, range(len(self.layout))))
        # A crop that loses none of its tokens keeps its padding too, as in the stock model.
        return {
            at: key if own.equal(used[at]) else replace(key, tokens=_indices(own))
            for (at, key), own in zip(keys.items(), wanted, strict=True)
            if own.any()
        }

    def _crop_tokens(self, tokens: Sequence[int]) -> list[Tensor]:
        """For each crop: which of its own tokens these of the layout are made from."""
        # `assemble` is linear, but may unpad and interpolate. Its gradient traces a token back.
        with torch.inference_mode(False), torch.enable_grad():
            sources = [
                torch.zeros(len(crop.tile), 1, requires_grad=True) for crop in self.raw_crops
            ]
            gradients = torch.autograd.grad(self.assemble(sources)[list(tokens)].sum(), sources)
        return [gradient[:, 0] > 0 for gradient in gradients]

    def crops(self) -> dict[int, EncodedCrop]:
        return {index: self.crop(index) for index in self.keys}

    def crop(self, index: int, *, alone: bool = False) -> EncodedCrop:
        """One encoded crop. Unless it is ``alone``, an accelerator encodes the next ones too."""
        return self.context.cached(self.keys[index], partial(self._encode, index, alone))

    def missing(self) -> dict[EncodingKey, int]:
        """What is still to be encoded, with its count of patches."""
        return {
            key: self.raw_crops[at].token_rows[list(key.tokens) if key.tokens else ...].numel()
            for at, key in self.keys.items()
            if not self.context.has(key)
        }

    def _encode(self, index: int, alone: bool) -> EncodedCrop:
        crops, key, sample = self.raw_crops, self.keys[index], self.sample
        unit = "tiles"
        if sample and sample.media.kind != "image" and len(crops) == len(sample.frames):
            unit = f"{sample.media.frame_noun}s"
        counted = Progress("Encoding", list(self.keys).index(index) + 1, len(self.keys), unit)
        self.context.monitor.report(Progress("Encoding a glance") if alone else counted)
        # Merging leaves each crop with a length of its own.
        alike = self.family.has_uniform_crops and not (self.plan.merging or key.tokens)
        size = 1 if alone else crops_at_once(self.family.device)
        if size == 1 or not alike or self.context.cache.keeps_blocks:
            return encode(self.family, [self.with_pixels(index)], key, self.context)[0]
        if key not in self._batched:
            self._encode_from(index, size)
        encoded, milliseconds = self._batched.pop(key)
        self.context.clock.add("encode", milliseconds)
        return encoded

    def _encode_from(self, first: int, size: int) -> None:
        """The next ``size`` whole crops that are missing. Each bears an equal part of the time."""
        aside, missing = self.context.untimed(), self.missing()
        whole = (at for at, key in self.keys.items() if key in missing and not key.tokens)
        later = islice((at for at in whole if at > first), size - 1)
        batch = {self.keys[at]: self.with_pixels(at) for at in (first, *later)}
        encoded = encode(self.family, list(batch.values()), self.keys[first], aside)
        for key, crop in zip(batch, encoded, strict=True):
            self._batched[key] = crop, aside.clock.timings.encode / len(batch)

    def assembled(self, part: Callable[[EncodedCrop], Tensor]) -> Tensor:
        """``part`` of every crop, as N rows. Call `crops` before the step that this is timed in."""
        found = {index: part(crop) for index, crop in self.crops().items()}
        some = next(iter(found.values()))
        sizes = enumerate(len(crop.tile) for crop in self.raw_crops)
        return self.assemble(
            [found[at] if at in found else some.new_zeros(n, *some.shape[1:]) for at, n in sizes]
        )

    def assemble(self, by_crop: Sequence[Tensor]) -> Tensor:
        """Join any values for each crop's tokens, n x C -> N x C, in the order of the layout."""
        left = iter(by_crop)
        rows = [self.family.assemble(one, [*islice(left, len(one.crops))]) for one in self.parts]
        return rows[0] if len(rows) == 1 else torch.cat(rows)

    def finite(self, values: Tensor) -> Tensor:
        """``values``, unless they overflowed."""
        require_finite(values, dtype=self.family.model.dtype, precision=self.plan.precision)
        return values

    def kept_rows(self, rows: Tensor) -> Tensor:
        return rows[list(self.subset.kept)] if self.subset else rows

    def tokens(self) -> Tensor:
        return self.kept_rows(self.assembled(lambda crop: crop.tokens))

    def injections(self) -> tuple[Tensor, ...]:
        """The features that are added to later layers, each with N rows."""

        def into(layer: int) -> Tensor:
            return self.assembled(lambda crop: crop.injections[layer])

        layers = len(self.crop(min(self.keys)).injections)
        return tuple(map(into, range(layers)))

    def patch_merges(self) -> PatchMerges | None:
        if not (self.plan.merging and self.sample):
            return None
        blocks, encoded = merging_blocks(len(self.family.encoder.blocks), self.plan), self.crops()
        by_part = [[crop.patches for crop in part.crops] for part in self.parts]
        grids = _in_source_frames(self.sample, by_part)
        owners = [
            [stage.tolist() for stage in encoded[at].merge_stages]
            if at in encoded
            else [[DROPPED] * len(grid) for _ in blocks]
            for at, grid in enumerate(grids)
        ]
        return PatchMerges(grids, blocks, owners)


def _in_source_frames(sample: Sample, by_part: Sequence[Sequence[Tile]]) -> list[Tile]:
    starts = sample.media.starts if isinstance(sample.media, Album) else [0] * len(by_part)
    return [
        tile.shifted(start) for tiles, start in zip(by_part, starts, strict=False) for tile in tiles
    ]


def _indices(flags: Tensor) -> tuple[int, ...]:
    return tuple(flags.nonzero()[:, 0].tolist())
