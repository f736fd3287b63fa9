"""The stages that know no question: preparing a sample, and encoding it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import Tensor

from prunescope.engine.checks import check_sample
from prunescope.engine.encoding import EncodedCrop, encode_crop, merging_blocks
from prunescope.engine.meter import Meter
from prunescope.media.clip import Clip
from prunescope.media.sampling import Sample
from prunescope.methods.encoder import EncoderPlan
from prunescope.models.adapter import Adapter
from prunescope.models.inputs import Prepared, Visuals
from prunescope.progress import Progress
from prunescope.selection import PatchMerges

PREPARING = "Preparing the input"


class Vision:
    def __init__(self, adapter: Adapter, sample: Sample, plan: EncoderPlan, meter: Meter) -> None:
        self.adapter, self.sample, self.plan, self.meter = adapter, sample, plan, meter
        check_sample(adapter, sample)
        self.prepared = meter.cached(("prepare", sample.key), self._prepare)
        self.layout = self.prepared.layout
        self.key = sample.key, plan

    def _prepare(self) -> Prepared:
        self.meter.watcher.report(Progress(PREPARING))
        with self.meter.step("prepare"):
            return self.adapter.prepare(visuals_of(self.sample))

    def crops(self) -> list[EncodedCrop]:
        return [
            self.meter.cached(
                ("crop", crop.key, self.plan), partial(self._encode, index), lasting=True
            )
            for index, crop in enumerate(self.prepared.crops)
        ]

    def _encode(self, index: int) -> EncodedCrop:
        media, crops = self.sample.media, self.prepared.crops
        by_frame = media.kind != "image" and len(crops) == len(self.sample.frames)
        unit = f"{media.frame_noun}s" if by_frame else "tiles"
        self.meter.watcher.report(Progress("Encoding", index + 1, len(crops), unit))
        return encode_crop(self.adapter, crops[index], self.plan, self.meter)

    def assembled(self, part: Callable[[EncodedCrop], Tensor]) -> Tensor:
        """``part`` of every crop, as N rows. Call `crops` before the step that this is timed in."""
        return self.adapter.assemble(self.prepared, [part(crop) for crop in self.crops()])

    def tokens(self) -> Tensor:
        return self.assembled(lambda crop: crop.projected.tokens)

    def injections(self) -> tuple[Tensor, ...]:
        by_layer = zip(*(crop.projected.injections for crop in self.crops()), strict=True)
        return tuple(self.adapter.assemble(self.prepared, list(parts)) for parts in by_layer)

    def patch_merges(self) -> PatchMerges | None:
        if not self.plan.merging:
            return None
        return PatchMerges(
            [crop.patches for crop in self.prepared.crops],
            merging_blocks(self.adapter.tower, self.plan),
            [[stage.tolist() for stage in crop.merge_stages] for crop in self.crops()],
        )


def visuals_of(sample: Sample) -> Visuals:
    media = sample.media
    frames = [media.frame(index) for index in sample.frames]
    box = 0.0, 0.0, float(media.size[0]), float(media.size[1])
    visuals = Visuals(media.kind, frames, sample.frames, box, sample.tiles, sample.spacing)
    if not isinstance(media, Clip):
        return visuals
    times = [*media.timestamps, media.duration]
    seconds = [times[index] for index in (*sample.frames, sample.frames[-1] + 1)]
    return replace(visuals, seconds=seconds, duration=media.duration)
