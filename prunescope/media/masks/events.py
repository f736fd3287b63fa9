"""Stretches of a clip's time that a user marks. Each is a label that covers whole frames."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from prunescope.core.errors import InputError, is_unset
from prunescope.core.times import TimeRange, parse_time_range, time_range_text
from prunescope.media.base import Media
from prunescope.media.clip import Clip
from prunescope.media.masks.mask import Mask

Stretches = str | Sequence[float] | Sequence[str | Sequence[float]]


@dataclass(frozen=True, eq=False)
class Events(Mask):
    """Its ``labels`` are blank and take no memory, as a clip can have a hundred thousand frames."""

    frames: Mapping[int, range] = field(default_factory=dict)
    """By label."""
    timestamps: Sequence[float] = ()

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self.frames).encode()).hexdigest()

    @cached_property
    def areas(self) -> NDArray[np.int64]:
        areas = np.zeros((len(self.labels), len(self.sizes)), np.int64)
        for label, frames in self.frames.items():
            areas[frames.start : frames.stop, label] = self.labels[0].size
        return areas

    def place_of(self, label: int, sampled: Sequence[int]) -> str:
        """How many of the ``sampled`` frames show it, or how near the nearest comes."""
        if count := sum(frame in self.frames[label] for frame in sampled):
            return f"It is on {count} of the {len(sampled)} sampled frames."
        start, end = self.events[label - 1]
        gap = min(max(start - self.timestamps[at], self.timestamps[at] - end) for at in sampled)
        return f"The nearest is {gap:.{int(gap < 10)}f} s away."


def parse_events(given: object) -> list[TimeRange]:
    """One stretch or several, each as text such as ``4:10-4:18`` or as a pair of seconds."""
    if is_unset(given):
        return []
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    is_pair = all(isinstance(item, Real) for item in items)
    return [parse_time_range(item) for item in ([items] if is_pair else items)]


def with_events(mask: Mask | None, given: object, media: Media) -> Mask | None:
    """``mask`` with a new label for each stretch."""
    if not (added := parse_events(given)):
        return mask
    if not isinstance(media, Clip):
        raise InputError(f"An event marks a stretch of a clip, and {media.name!r} is not one.")
    events = list(dict.fromkeys([*(mask.events if mask else []), *added]))
    frames = {label: media.frames_in(times) for label, times in enumerate(events, 1)}
    blank = np.broadcast_to(np.uint8(0), (len(media), *media.size[::-1]))
    names = {label: time_range_text(times) for label, times in enumerate(events, 1)}
    sizes = np.array([0, *map(len, frames.values())]) * blank[0].size
    return Events(
        blank, names, sizes, [], [], events=events, frames=frames, timestamps=media.timestamps
    )
