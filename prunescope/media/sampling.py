"""Which part of an input the model is shown."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prunescope.core.errors import InputError
from prunescope.core.layout import FrameRange, PixelBox
from prunescope.core.recipe import Recipe, Sampling
from prunescope.core.times import TimeRange
from prunescope.core.windows import Windowing, parse_window
from prunescope.media.album import Album
from prunescope.media.base import Media
from prunescope.media.body import body_of
from prunescope.media.clip import Clip
from prunescope.media.masks import Mask
from prunescope.media.volume import Volume
from prunescope.records.run import InputRecord

_FAIR_SHARE = 0.5  # of a label's largest cross-section
_SPARSE_SECONDS = 2


class SampleKey(NamedTuple):
    """Equal for samples that give the model, and any method, the same."""

    fingerprint: str
    frames: tuple[int, ...]
    tiles: int | None
    window: Windowing | None
    crop: PixelBox | None
    crop_is_body: bool
    slabs: tuple[FrameRange, ...]


@dataclass(frozen=True)
class Sample:
    """The chosen frames of an input. A scan is already in its window, and its slabs projected."""

    media: Media
    frames: tuple[int, ...]
    tiles: int | None
    """Tiles along a picture's longer side. None leaves that to the model."""
    crop: PixelBox | None = None
    crop_is_body: bool = False
    sampling: Sampling = "even"
    frame_range: FrameRange | None = None
    """What was sampled from, if the first and last of ``frames`` need not be its ends."""
    notes: tuple[str, ...] = ()
    time_range: TimeRange | None = None

    @property
    def seconds(self) -> list[float] | None:
        """When each frame of a clip starts."""
        clip = self.media
        return [clip.timestamps[at] for at in self.frames] if isinstance(clip, Clip) else None

    @property
    def window(self) -> Windowing | None:
        return self.media.window if isinstance(self.media, Volume) else None

    @property
    def spacing(self) -> tuple[float, float, float] | None:
        return self.media.spacing if isinstance(self.media, Volume) else None

    @property
    def slabs(self) -> tuple[FrameRange, ...]:
        """The first and last slice behind each frame, if the frames are projections."""
        slabs = self.media.slabs if isinstance(self.media, Volume) else {}
        return tuple((slabs[at][0], slabs[at][-1]) for at in self.frames if at in slabs)

    @property
    def box(self) -> PixelBox:
        """The part of each frame that the model is given."""
        return self.crop or (0, 0, *self.media.size)

    @property
    def parts(self) -> list["Sample"]:
        """A sample of each of the input's parts, in that part's own frames."""
        if not isinstance(album := self.media, Album):
            return [self]
        return [
            Sample(
                part,
                tuple(frame - start for frame in self.frames if start <= frame < stop),
                self.tiles if part.kind == "image" else None,
                self.crop,
            )
            for part, (start, stop) in zip(album.parts, pairwise(album.starts), strict=True)
        ]

    @property
    def key(self) -> SampleKey:
        shown = self.frames, self.tiles, self.window, self.crop, self.crop_is_body, self.slabs
        return SampleKey(self.media.fingerprint, *shown)


def take_sample(
    media: Media,
    recipe: Recipe,
    default_frames: int = 1,
    mask: Mask | None = None,
    most_frames: int | None = None,
) -> Sample:
    """What does not apply to this kind of input is ignored, so one recipe serves mixed inputs.

    The model's ``most_frames`` limits the default, but never a count that the recipe names.
    """
    if isinstance(media, Album):
        samples = [
            take_sample(one, recipe, default_frames, None, most_frames) for one in media.parts
        ]
        starts = zip(samples, media.starts, strict=False)
        frames = tuple(start + frame for one, start in starts for frame in one.frames)
        crop = samples[0].crop if samples else None
        notes = tuple(dict.fromkeys(note for one in samples for note in one.notes))
        whole = Sample(media, frames, recipe.tiles, crop, notes=notes)
        return replace(whole, frame_range=recipe.frame_range, time_range=recipe.time_range)
    if recipe.window and isinstance(media, Volume):
        media = media.windowed(parse_window(recipe.window))
    sample = _cropped(Sample(media, (0,), recipe.tiles if media.kind == "image" else None), recipe)
    if media.kind == "image":
        return sample

    first, last = recipe.frame_range or (0, len(media) - 1)
    if not first <= last < len(media):
        raise InputError(
            f"Bad {media.frame_noun} range '{first}-{last}': give FIRST-LAST, in that order, "
            f"within 0-{len(media) - 1}."
        )
    span = range(first, last + 1)
    if recipe.time_range and isinstance(media, Clip):
        span = media.frames_in(recipe.time_range)
        sample = replace(sample, time_range=recipe.time_range)
    count = min(recipe.frames or default_frames, len(span))
    if not recipe.frames and most_frames and most_frames < count:
        note = fewer_frames_note(most_frames, count, f"{media.frame_noun}s")
        sample, count = replace(sample, notes=(note,)), most_frames
    sampling = recipe.sampling or ("mask" if mask else "even")
    if sampling == "even" or not isinstance(media, Volume):
        return _with_gap_noted(replace(sample, frames=_evenly(span, count)), span)
    sample = replace(sample, sampling=sampling, frame_range=(first, last))
    if sampling == "mask":
        return _through_labels(sample, span, count, mask, may_add=recipe.sampling is not None)
    edges = [first + len(span) * part // count for part in range(count + 1)]
    slabs = {slab[len(slab) // 2]: slab for slab in map(range, edges, edges[1:])}
    return replace(sample, media=media.projected(slabs), frames=tuple(slabs))


def _with_gap_noted(sample: Sample, span: range) -> Sample:
    """Say so if an event of a few seconds could fall between the frames that a clip shows."""
    if not isinstance(clip := sample.media, Clip) or len(sample.frames) == len(span):
        return sample
    times = [clip.timestamps[at] for at in (span[0], *sample.frames, span[-1])]
    if (gap := max(later - earlier for earlier, later in pairwise(times))) < _SPARSE_SECONDS:
        return sample
    note = f"The {len(sample.frames)} frames are up to {gap:.0f} s apart"
    if len(sample.frames) == 1:
        note = f"One frame stands for {times[-1] - times[0]:.0f} s"
    note += ", and the model never sees what happens in between."
    return replace(sample, notes=(*sample.notes, note))


def fewer_frames_note(count: int, usual: int, nouns: str) -> str:
    return f"{usual} {nouns} might not fit this model's context, so the default is {count}."


def recorded_sample(media: Media, seen: InputRecord) -> Sample:
    """The sample that a run was made on. It needs no mask, and finds no body again."""
    if isinstance(media, Volume):
        slabs = zip(seen.frames, seen.slabs or (), strict=False)
        media = media.windowed(seen.window or media.window)
        media = media.projected({frame: range(first, last + 1) for frame, (first, last) in slabs})
    chosen = seen.crop, seen.crop_is_body, seen.sampling, seen.frame_range
    notes = tuple(note for note in seen.notes if note not in media.notes)
    return Sample(media, tuple(seen.frames), seen.tiles, *chosen, notes, seen.time_range)


def _cropped(sample: Sample, recipe: Recipe) -> Sample:
    media, crop = sample.media, recipe.crop
    if isinstance(crop, tuple):
        width, height = media.size
        if crop[2] > width or crop[3] > height:
            raise InputError(
                "The crop {},{},{},{} reaches outside ".format(*crop)
                + f"{media.name!r}, which is {width} × {height} pixels."
            )
        return replace(sample, crop=crop)
    if isinstance(media, Volume) and (crop == "body" or (not crop and media.in_hounsfield)):
        return replace(sample, crop=body_of(media).box, crop_is_body=True)
    return sample


def _evenly(span: range, count: int) -> tuple[int, ...]:
    """Both ends are included."""
    first, last = span[0], span[-1]
    indices = np.linspace(first, last, count) if count > 1 else np.array([(first + last) / 2])
    return tuple(np.floor(indices + 0.5).astype(int).tolist())


def _through_labels(
    sample: Sample, span: range, asked: int, mask: Mask | None, *, may_add: bool
) -> Sample:
    """Even slices, of which some are moved onto labels. More are added only if they must be."""
    if mask is None:
        raise InputError("Sampling by mask needs a mask or a point. Give one, or sample evenly.")
    lesion = max(mask.names) if mask.points else min(mask.names, key=mask.size_of)
    areas = mask.areas[span.start : span.stop, sorted(mask.names, key=lambda n: n != lesion)]
    shares = (areas := areas[:, areas.any(axis=0)]) / areas.max(axis=0)
    touching, central = _covering(shares, 0), _covering(shares, _FAIR_SHARE)
    count = max(asked, min(len(touching), len(central))) if may_add else asked
    rows = central if len(central) <= count else touching
    if len(rows) > count:  # the newest point or the smallest label first, then most others
        first = int(shares[:, 0].argmax())
        rows = [first, *_covering(shares[:, shares[first] == 0], 0)][:count]
    needed, others = [span[at] for at in rows], list(_evenly(span, count))
    for frame in sorted(needed, key=lambda frame: frame not in others):
        others.remove(min(others, key=lambda other: abs(other - frame)))
    frames = sorted(needed + others)

    note = "The slices were chosen with the labels, so that each label is on one"
    if count > asked:
        note += f", which takes {count} slices and not {asked}"
    if outside := len(mask.names) - areas.shape[1]:
        note += f", but for {outside} outside the range"
    if missed := int((~areas[np.subtract(frames, span.start)].any(axis=0)).sum()):
        note += f", but for {missed} that would need more slices"
    note += ". A run without labels could miss them."
    return replace(sample, frames=tuple(frames), notes=(*sample.notes, note))


def _covering(shares: NDArray[np.float64], least: float) -> list[int]:
    """Few rows, picked greedily, such that every column is above ``least`` in one of them."""
    chosen = []
    while shares.shape[1]:
        hits = shares > least
        chosen.append(int(np.lexsort([(shares * hits).sum(axis=1), hits.sum(axis=1)])[-1]))
        shares = shares[:, ~hits[chosen[-1]]]
    return chosen
