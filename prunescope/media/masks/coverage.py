"""Which tokens lie over each label of a mask, and so what a selection makes of the label."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from prunescope.core.layout import TokenLayout
from prunescope.core.selection import Pruning, Role, token_roles, unmerged
from prunescope.media.base import Media
from prunescope.media.masks.marks import Events, place_of
from prunescope.media.masks.mask import Mask
from prunescope.media.volume import Volume
from prunescope.records.run import Coverage, MaskRecord

Ints = NDArray[np.int64]


@dataclass
class Footprint:
    """Where one label lies among the tokens, whatever is then kept."""

    size: int
    under: Counter[tuple[int, ...]] = field(default_factory=Counter)
    """The voxels under each token, or pair of tokens where an overview tile overlaps another."""
    cropped: int = 0
    """Voxels on sampled frames, but under no token."""
    hidden: int = 0
    """Voxels under tokens, where a slab's highest value is not the label's own."""
    place: str | None = None
    """A sentence on where a point or an event lies."""


def mask_record(mask: Mask, media: Media, pruning: Pruning) -> MaskRecord:
    found = coverage(mask, media, pruning)
    return MaskRecord(
        list(mask.paths),
        found,
        list(mask.notes),
        mask.fingerprint,
        mask.points or None,
        mask.events or None,
    )


def coverage(mask: Mask, media: Media, pruning: Pruning) -> list[Coverage]:
    """A voxel under two tokens takes the better fate. viewers/canvas/verdict.js mirrors this."""
    selection = pruning.selection
    roles, whole = token_roles(selection).tolist(), unmerged(selection).tolist()
    unencoded, lost = set(selection.never_encoded), 1 - len(selection.kept) / len(roles)

    def of(label: int, footprint: Footprint) -> Coverage:
        fates, chance, seen = Counter[str](), 0.0, footprint.under.total()
        for tokens, count in footprint.under.items():
            role = Role(min(Role.KEPT, max(roles[token] for token in tokens)))
            fates[role.name.lower()] += count
            fates["unmerged"] += count * any(whole[token] for token in tokens)
            fates["never_encoded"] += count * unencoded.issuperset(tokens)
            chance += count * (1 - lost ** len(tokens)) / seen
        return Coverage(
            label,
            mask.names[label],
            fates["kept"],
            fates["merged"],
            fates["dropped"],
            never_sampled=footprint.size - seen,
            unmerged=fates["unmerged"],
            never_encoded=fates["never_encoded"],
            cropped=footprint.cropped,
            hidden=footprint.hidden,
            chance=chance if seen else None,
            place=footprint.place,
            event=mask.events[label - 1] if mask.events else None,
        )

    return [of(*pair) for pair in footprints(mask, media, pruning.layout).items()]


@cached(
    LRUCache(8),
    lambda mask, media, layout: (
        mask.fingerprint,
        *map(mask.size_of, mask.names),
        *mask.points,
        *mask.events,
        media.fingerprint,
        layout,
    ),
    threading.Lock(),
)
def footprints(mask: Mask, media: Media, layout: TokenLayout) -> Mapping[int, Footprint]:
    found = {
        label: Footprint(mask.size_of(label), place=place_of(mask, label, media))
        for label in mask.names
    }
    by_frame = defaultdict[int, list[int]](list)
    for tile, tokens in zip(layout.tiles, layout.token_ranges, strict=True):
        for frame in (tile.frame, *tile.later_frames):
            by_frame[frame] += tokens
    if isinstance(mask, Events):
        return {label: _of_event(mask, label, by_frame) for label in mask.names}
    for frame, ids in by_frame.items():
        rows, columns, over = _cells(layout, ids, media.size)
        slab = layout.slab_of(frame)
        marked = [mask.pixels_on(at) for at in slab]
        counts = Counter[int]()
        for (own, ys, xs), hidden in zip(marked, _hidden(marked, media, slab), strict=True):
            keys = (own * len(over) + rows[ys] + columns[xs]) * 2 + hidden
            keys, sizes = np.unique(keys, return_counts=True)
            counts.update(dict(zip(keys.tolist(), sizes.tolist(), strict=True)))
        for key, count in counts.items():
            label, cell = divmod(key // 2, len(over))
            if over[cell]:
                found[label].under[over[cell]] += count
                found[label].hidden += count * (key % 2)
            else:
                found[label].cropped += count
    return found


def _of_event(events: Events, label: int, by_frame: Mapping[int, list[int]]) -> Footprint:
    """In the tokens of its sampled frames. The frames between those are not counted as missed."""
    shown = (ids for frame, ids in by_frame.items() if frame in events.frames[label])
    under = Counter[tuple[int, ...]]({(token,): 1 for ids in shown for token in ids})
    return Footprint(max(1, len(under)), under, place=events.place_of(label, list(by_frame)))


def _cells(
    layout: TokenLayout, ids: list[int], size: tuple[int, int]
) -> tuple[Ints, Ints, list[tuple[int, ...]]]:
    """The frame cut at every token's edges: pixel y, x is in the cell ``rows[y] + columns[x]``.

    The third part has the tokens over each cell.
    """
    boxes = np.array([layout.pixels_of(token, size) for token in ids])
    xs, ys = (np.union1d(boxes[:, axis::2], [0]) for axis in (0, 1))
    over: list[tuple[int, ...]] = [()] * (len(ys) * len(xs))
    for token, box in zip(ids, boxes, strict=True):
        for row in range(*ys.searchsorted(box[1::2])):
            for column in range(*xs.searchsorted(box[::2])):
                over[row * len(xs) + column] += (token,)
    rows = ys.searchsorted(np.arange(size[1]), "right") - 1
    return rows * len(xs), xs.searchsorted(np.arange(size[0]), "right") - 1, over


def _hidden(marked: list[Ints], media: Media, slab: range) -> Iterator[NDArray[np.bool_] | bool]:
    """For the marked pixels of each slice: whether the projection shows none of their label."""
    if len(slab) == 1 or not isinstance(media, Volume):
        yield from [False] * len(slab)
        return
    brightest = media.voxels[slab.start : slab.stop].argmax(axis=0)

    def columns(pixels: Ints) -> Ints:
        return np.asarray((pixels[0] * len(brightest) + pixels[1]) * brightest.shape[1] + pixels[2])

    on_top = (one[:, brightest[one[1], one[2]] == at] for at, one in enumerate(marked))
    shown = np.concatenate(list(map(columns, on_top)))
    for pixels in marked:
        yield ~np.isin(columns(pixels), shown)
