"""Masks that are a grid of values: a label map, or channels that are one-hot or Slicer's layers."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from prunescope.media.base import Media
from prunescope.media.masks.labels import (
    BY_POSITION,
    MOST_LABELS,
    Labels,
    NotLabelsError,
    as_whole,
    gathered,
    grid_of,
    joined,
    left_out,
    no_overlap,
)
from prunescope.media.masks.regions import VoxelSet, corners, shifted
from prunescope.media.stored import Stack, StoredScan, first_of_several, reorient
from prunescope.media.volume import Volume, labels_on

Layers = dict[tuple[int, int], VoxelSet]
"""By channel and value."""

_PROBABLE = "The mask holds probabilities, and marks where they are over one half."
_CORNERS = np.s_[[0, 0, -1, -1], [0, -1, 0, -1]]


def read_stack(stack: Stack, media: Media) -> Labels:
    notes = notes_of(stack, media)
    if stack.channels > 1:
        return joined(_channel_regions(stack, notes), stack.name, media, notes)
    values = gathered(stack.first_planes(), stack.shape, stack.name, notes, stack.slope)
    names = {one.value or int(values.max()): one.name for one in stack.segments if one.name}
    if not isinstance(media, Volume):
        return Labels(values, names, notes)
    mask = Volume(StoredScan(stack.name, values.T, stack.affine), labels=True)
    return on_scan(mask, mask.voxels, media, Labels(values, names, notes))


def on_scan(mask: Volume, values: NDArray[Any], scan: Volume, found: Labels) -> Labels:
    """Move ``values`` from the grid of ``mask`` to that of the scan."""
    values, affine = reorient(values, mask.affine, scan.plane)
    moved = labels_on(grid_of(scan), values, affine)
    notes = found.notes + [f"Mask: {note}" for note in mask.notes if note not in scan.notes]
    if moved is not values and (before := _present(values)):
        if not (after := _present(moved)):
            box = [np.flatnonzero(values.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))]
            start = shifted(affine, tuple(side[0] for side in box))
            raise no_overlap(
                corners(tuple(int(np.ptp(s)) + 1 for s in box), start), mask.name, scan
            )
        lost = [found.names.get(label, f"label {label}") for label in sorted(before - after)]
        notes += [BY_POSITION, *left_out("off the scan's voxels", lost)]
    return Labels(moved, found.names, notes)


def notes_of(stack: Stack, media: Media) -> list[str]:
    own = [note for note in stack.notes if note not in media.notes]
    return [f"Mask: {note}" for note in own] if stack.placed else own


def layers_of(stack: Stack, notes: list[str], most: int = MOST_LABELS) -> tuple[Layers, int | None]:
    """A region for each value of each channel, and the channel that is the background, if any."""
    affine, layers = stack.affine[:, [2, 1, 0, 3]], defaultdict[tuple[int, int], VoxelSet](VoxelSet)
    at_corners = Counter[int]()
    for channel, index, stored in stack.planes:
        if not stored.any():
            continue
        if (plane := as_whole(stored, notes, stack.slope)) is None:
            if stack.channels == 1 or not -0.01 <= np.nanmin(stored) <= np.nanmax(stored) <= 1.01:
                raise NotLabelsError(stack.name)
            notes += [_PROBABLE] * (_PROBABLE not in notes)
            plane = (stored > 0.5).view(np.uint8)
        at_corners[channel] += int(np.count_nonzero(plane[_CORNERS]))
        for value, box in enumerate(scipy.ndimage.find_objects(plane), start=1):
            if box:
                start = shifted(affine, (index, box[0].start, box[1].start))
                layers[channel, value].add(plane[box] == value, start)
        if len(layers) > most:
            raise NotLabelsError(stack.name)
    # The background is the first or last channel, if that has the corners and fills what is left.
    filled = sum(region.count for region in layers.values()) >= 0.9 * np.prod(stack.shape)
    ends = (end for end in (0, stack.channels - 1) if at_corners[end] >= 2 * stack.shape[0])
    return dict(layers), next(ends, None) if filled else None


def _channel_regions(stack: Stack, notes: list[str]) -> list[VoxelSet]:
    layers, background = layers_of(stack, notes)
    if stack.segments:
        values = dict(list(layers))  # for a segment that has its channel to itself
        return [
            replace(
                layers.get((channel, value or values.get(channel, 0)), VoxelSet()),
                name=name,
                number=value,
            )
            for name, channel, value in stack.segments
        ]
    contents = {tuple((p.bits, p.affine.tobytes()) for p in one.patches) for one in layers.values()}
    copies = len(layers) == stack.channels and len(contents) == 1
    if copies or len(layers) > len({channel for channel, _ in layers}):  # each is a label map
        notes += [f"Mask: {note}" for note in first_of_several(stack.channels)]
        return [replace(one, number=value) for (at, value), one in layers.items() if at == 0]
    which = "none" if background is None else "the last" if background else "the first"
    notes.append(
        f"The mask's {stack.channels} channels are taken as labels, {which} as background."
    )
    return [
        replace(region, number=channel + (background != 0))
        for (channel, _), region in sorted(layers.items())
        if channel != background
    ]


def _present(values: NDArray[Any]) -> set[int]:
    counts = (np.bincount(plane.ravel()) for plane in values)
    return {int(label) for found in counts for label in np.flatnonzero(found)} - {0}
