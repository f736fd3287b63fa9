"""The processor's work on a sample. A long one is done in segments."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from prunescope.core.conversation import single_turn
from prunescope.core.hardware import trim_heap
from prunescope.core.progress import Progress
from prunescope.engine.cache import PreparedKey
from prunescope.engine.context import Context
from prunescope.media.clip import Clip
from prunescope.media.sampling import Sample
from prunescope.models.family import Family
from prunescope.models.inputs import Crop, Prepared, Visuals

SEGMENT = 16  # frames; even, as some encoders take them in pairs


def prepare(family: Family, sample: Sample, context: Context, key: PreparedKey) -> Prepared:
    def compute() -> Prepared:
        part = _processed(family, sample, context, among_others=key.among_others)
        crops = [crop.by_content() for crop in part.crops]
        crops = crops if key.has_pixels else [replace(crop, inputs={}) for crop in crops]
        layout = replace(part.layout, crop=sample.crop, slabs=sample.slabs)
        return replace(part, layout=layout, crops=crops)

    return context.cached(key, compute)


def _processed(
    family: Family, sample: Sample, context: Context, *, among_others: bool = False
) -> Prepared:
    with context.step("prepare"):
        visuals = replace(visuals_of(family, sample), among_others=among_others)
        inputs = family.process(visuals, return_text_replacement_offsets=True)
    # Finding where tokens lie is our work, not the model's.
    with context.untimed().step("prepare"):
        return family.prepared(visuals, inputs)


def estimated_tokens(family: Family, sample: Sample, context: Context) -> tuple[int, int]:
    """The visual tokens of a clip or scan and the text between them, from its first few frames."""
    sizes = []
    for count in (2, 4):
        few = replace(sample, frames=sample.frames[:count])
        part = prepare(family, few, context.untimed(), PreparedKey(few.key, has_pixels=False))
        rows = len(family.prompt_ids([part.placeholders], single_turn("?")))
        sizes.append((len(part.layout), rows - len(part.layout)))
    visual, text = (
        (more - less) * len(sample.frames) // 2 for less, more in zip(*sizes, strict=True)
    )
    return visual, text


class Segments:
    """A long clip or scan, prepared a few frames at a time.

    The processor needs ten times the memory of the pixels that it returns. Of an input that
    ``overflows`` the model's context, not even those are kept.
    """

    def __init__(
        self, family: Family, sample: Sample, context: Context, *, overflows: bool
    ) -> None:
        self.overflows = overflows
        # A last segment of one frame would be taken for a picture.
        edges = [*range(0, len(sample.frames) - 1, SEGMENT), len(sample.frames)]
        samples = [replace(sample, frames=sample.frames[a:b]) for a, b in pairwise(edges)]
        self.parts: list[Prepared] = []
        for start, one in zip(edges, samples, strict=False):
            unit = f"{sample.media.frame_noun}s"
            context.monitor.report(Progress("Preparing the input", start, edges[-1], unit))
            key = PreparedKey(one.key, has_pixels=not overflows)
            self.parts.append(prepare(family, one, context, key))
            trim_heap()
        self.placeholders = family.joined(self.parts, _without_pixels(sample))
        self._places = [(n, at) for n, one in enumerate(self.parts) for at in range(len(one.crops))]
        # Not timed, as the run was charged for preparing these frames the first time.
        self._load: Callable[[int], Prepared] = lru_cache(1)(
            lambda number: _processed(family, samples[number], context.untimed())
        )

    def with_pixels(self, index: int) -> Crop:
        """One of all the parts' crops."""
        number, at = self._places[index]
        crop = self.parts[number].crops[at]
        if not at:
            trim_heap()
        return crop if crop.inputs else replace(crop, inputs=self._load(number).crops[at].inputs)


def visuals_of(family: Family, sample: Sample) -> Visuals:
    media = sample.media
    longest = family.longest_side(media.kind, sample.tiles)
    frames = [media.region(at, sample.box, longest) for at in sample.frames]
    return replace(_without_pixels(sample), frames=frames)


def _without_pixels(sample: Sample) -> Visuals:
    media, (x0, y0, x1, y1) = sample.media, sample.box
    box = float(x0), float(y0), float(x1), float(y1)
    visuals = Visuals(media.kind, (), sample.frames, box, sample.tiles, sample.spacing)
    if not isinstance(media, Clip):
        return visuals
    times = [*media.timestamps, media.duration]
    seconds = [times[index] for index in (*sample.frames, sample.frames[-1] + 1)]
    return replace(visuals, seconds=seconds, duration=media.duration)
