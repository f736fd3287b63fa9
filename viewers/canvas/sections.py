"""Frames and sections through a scan for the browser: as images, as values, and their outlines."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.stored import DIRECTIONS, OPPOSITE, Plane
from prunescope.media.volume import Volume
from prunescope.viewers.shapes.frames import frame_outlines, outlines, picture_of

_LARGEST_SIDE = 1600


class Section(NamedTuple):
    """How a plane cuts a scan: the axes of its voxels that run into, down and across the view."""

    into: int
    down: int
    across: int
    flipped: bool
    """Whether ``down`` runs against its axis, as the head is at the top and axial slices rise."""
    letters: str
    """The patient's sides at the top, bottom, left and right, if they are known."""


def frame_plane(media: Media) -> Plane:
    """The plane under whose name an input's own frames are served."""
    return media.plane if isinstance(media, Volume) else "axial"


def section_of(scan: Volume, plane: Plane) -> Section:
    own = DIRECTIONS[scan.plane]
    _, down, across = list(DIRECTIONS[plane])
    first, second, third = (
        own.index(to if to in own else OPPOSITE[to]) for to in DIRECTIONS[plane]
    )
    letters = OPPOSITE[down] + down + OPPOSITE[across] + across
    return Section(first, second, third, down not in own, letters if scan.oriented else "")


def count_of(media: Media, plane: Plane) -> int:
    """How many sections there are in a plane."""
    if isinstance(media, Volume):
        return int(media.voxels.shape[section_of(media, plane).into])
    return len(media) if plane == frame_plane(media) else 0


def scan_values(scan: Volume, plane: Plane, index: int) -> NDArray[Any]:
    return scan.values(index) if plane == scan.plane else _cut(scan.voxels, scan, plane, index)


def _cut(values: NDArray[Any], scan: Volume, plane: Plane, index: int) -> NDArray[Any]:
    """A section through an array that is shaped like the scan."""
    into, down, across, flipped, _ = section_of(scan, plane)
    cut = values.transpose(into, down, across)[index]
    return np.asarray(cut[::-1] if flipped else cut)


def frame_file(media: Media, plane: Plane, index: int) -> tuple[bytes, str]:
    """The file and its media type. Scans are lossless, as compression can hide a small lesion."""
    buffer = io.BytesIO()
    if isinstance(media, Volume):
        image = Image.fromarray(media.shaded(scan_values(media, plane, index)))
        image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue(), "image/png"
    image = picture_of(media, index)
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    image.save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue(), "image/jpeg"


def outline_paths(mask: Mask, media: Media, plane: Plane, index: int) -> dict[int, str]:
    """An SVG path for each label that is there."""
    if isinstance(media, Volume) and plane != media.plane:
        found = outlines(_cut(mask.labels, media, plane, index)[None])
    else:
        found = frame_outlines(mask, media, index)
    return {
        label: "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in line.tolist()) for line in lines)
        for label, lines in found.items()
    }
