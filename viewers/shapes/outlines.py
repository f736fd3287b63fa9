"""The outline of each label in a plane of a mask."""

import math

import numpy as np
import scipy  # the parts of these two load on first use
import skimage
from numpy.typing import NDArray

from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.masks.events import Events
from prunescope.media.volume import Volume
from prunescope.viewers.canvas.palette import PALETTE

Line = NDArray[np.float64]
"""Corners x 2: x and y in pixels."""

_LARGEST_SIDE = 1024


def label_colour(label: int) -> str:
    return str(PALETTE["labels"][(label - 1) % len(PALETTE["labels"])])


def frame_outlines(mask: Mask, media: Media, frame: int) -> dict[int, list[Line]]:
    """For a slab, around all that each label takes up at any depth in it."""
    if isinstance(mask, Events):
        border = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], float) * media.size
        return {label: [border] for label, frames in mask.frames.items() if frame in frames}
    slab = media.slabs.get(frame) if isinstance(media, Volume) else None
    return outlines(mask.labels[slab.start : slab.stop] if slab else mask.labels[frame, None])


def outlines(planes: NDArray[np.unsignedinteger]) -> dict[int, list[Line]]:
    """Of a stack of planes, as seen through all of them."""
    step = math.ceil(max(planes.shape[1:]) / _LARGEST_SIDE)
    planes, found = planes[:, ::step, ::step], {}
    for label, box in enumerate(scipy.ndimage.find_objects(planes), 1):
        if box:
            inside, corner = (planes[box] == label).any(axis=0), [box[2].start, box[1].start]
            lines = skimage.measure.find_contours(np.pad(inside, 1), 0.5)
            found[label] = [(line[:, ::-1] + corner - 0.5) * step for line in lines]
    return found
