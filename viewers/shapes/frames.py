"""A frame as it is drawn, and the outlines of the labels on it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # the parts of these two load on first use
import skimage
from numpy.typing import NDArray
from PIL import Image

from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.masks.lesions import likeliest_lesion
from prunescope.media.masks.marks import Events
from prunescope.media.volume import Volume
from prunescope.viewers.canvas import PALETTE

_THUMBNAIL_HEIGHT = 144

Line = NDArray[np.float64]
"""Corners x 2: x and y in pixels."""

Outline = Literal["all", "chosen", "none"]
_LARGEST_SIDE = 1024
_FEW_LABELS = 12
_SMALL = 0.1  # a lesion's radius, as a share of the frame's width. lesions.js has the same


def picture_of(media: Media, frame: int) -> Image.Image:
    width, height = media.size_of(frame)
    return Image.fromarray(media.frame(frame)[:height, :width])


def aspect_of(media: Media, frame: int) -> float:
    """Its true width over its true height."""
    width, height = media.size_of(frame)
    return width / height if media.kind == "album" else media.aspect


def thumbnail_of(media: Media) -> Image.Image:
    """A small picture that stands for an input: its middle frame, or an album's first."""
    frame = 0 if media.kind == "album" else len(media) // 2
    shape = round(_THUMBNAIL_HEIGHT * min(4, max(0.25, aspect_of(media, frame)))), _THUMBNAIL_HEIGHT
    return picture_of(media, frame).resize(shape, Image.Resampling.LANCZOS)


@dataclass(frozen=True)
class Outlined:
    """Which of a mask's labels are outlined. By default: all of a few, or the likeliest lesion."""

    lesion: int | None = None
    outline: Outline | None = None

    def chosen(self, mask: Mask) -> int:
        return self.lesion if self.lesion in mask.names else likeliest_lesion(mask)

    def mode(self, mask: Mask) -> Outline:
        return self.outline or ("all" if len(mask.names) <= _FEW_LABELS else "chosen")

    def labels(self, mask: Mask) -> Collection[int]:
        return {"all": list(mask.names), "chosen": [self.chosen(mask)], "none": []}[self.mode(mask)]


def is_small(lines: list[Line], width: int) -> bool:
    """Whether an overlay's marks could hide what these lines enclose."""
    return bool(np.ptp(np.concatenate(lines), axis=0).max() <= 2 * _SMALL * width)


def label_colour(label: int) -> str:
    return str(PALETTE["labels"][(label - 1) % len(PALETTE["labels"])])


def frame_outlines(mask: Mask, media: Media, frame: int) -> dict[int, list[Line]]:
    """Each label's outlines on a frame, or around all that it takes up in a slab."""
    if isinstance(mask, Events):
        border = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], float) * media.size
        return {label: [border] for label, frames in mask.frames.items() if frame in frames}
    slab = media.slabs.get(frame) if isinstance(media, Volume) else None
    return outlines(mask.labels[slab.start : slab.stop] if slab else mask.labels[frame, None])


def outlines(planes: NDArray[np.unsignedinteger]) -> dict[int, list[Line]]:
    """Each label's outlines in a stack of planes, as seen through all of them."""
    step = math.ceil(max(planes.shape[1:]) / _LARGEST_SIDE)
    planes, found = planes[:, ::step, ::step], {}
    for label, box in enumerate(scipy.ndimage.find_objects(planes), 1):
        if box:
            inside, corner = (planes[box] == label).any(axis=0), [box[2].start, box[1].start]
            lines = skimage.measure.find_contours(np.pad(inside, 1), 0.5)
            found[label] = [(line[:, ::-1] + corner - 0.5) * step for line in lines]
    return found
