"""A mask's labels as lesions: where each lies, how large it is, and its separate parts."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import scipy
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from prunescope.core.errors import InputError
from prunescope.media.masks.labels import SMALLER_KEEPS, left_out
from prunescope.media.masks.mask import Mask
from prunescope.media.masks.painting import Outlines, joint_name, painted
from prunescope.media.masks.regions import Box, VoxelSet, shifted
from prunescope.media.stored import Affine, allocate

_FEW_LABELS = 5
_PARTED = "Each connected part of a label is a lesion of its own."
_JOINED = "Outlines that mostly coincide are one lesion, their union."
_LESION = re.compile(r"lesion|tumou?r|nodule|mass\b|metasta|cyst|cancer|carcinoma|gtv", re.I)
MOST_PARTS = 1000


@dataclass(frozen=True)
class Location:
    """The largest cross-section of a label, in pixels of one frame."""

    frame: int
    x: float
    y: float
    radius: float
    """Of a circle around it."""


def locate(mask: Mask, label: int, shown: Sequence[range]) -> Location:
    """Where to show a label, if possible on one of the source frames in ``shown``."""
    areas = mask.areas[:, label]
    seen = [frame for slab in shown for frame in slab if areas[frame]]
    frame = max(seen, key=lambda at: areas[at]) if seen else int(areas.argmax())
    marked = mask.pixels_on(frame)
    ys, xs = marked[1:, marked[0] == label]
    inside = np.zeros((np.ptp(ys) + 1, np.ptp(xs) + 1), bool)
    inside[ys - ys.min(), xs - xs.min()] = True
    parts = scipy.ndimage.label(inside, np.ones((3, 3)))[0][inside]
    largest = parts == np.bincount(parts).argmax()
    ys, xs = ys[largest] + 0.5, xs[largest] + 0.5
    x, y = float(xs.mean()), float(ys.mean())
    return Location(frame, x, y, float(np.hypot(xs - x, ys - y).max()) + 0.5)


def likeliest_lesion(mask: Mask) -> int:
    """The newest point or event, a label named like a lesion, or the smallest of a few.

    Among many organs, the smallest is a sliver at the edge of the scan, so it is the largest.
    """
    if mask.points or mask.events:
        return max(mask.names)
    named = [label for label, name in mask.names.items() if _LESION.search(name)]
    pick = min if len(mask.names) <= _FEW_LABELS else max
    return named[0] if named else pick(mask.names, key=mask.size_of)


def diameter_of(mask: Mask, label: int, spacing: Sequence[float]) -> float:
    """A lesion's diameter in mm: a point's own, or that of a ball with the label's volume."""
    if label in mask.point_labels:
        return mask.point_labels[label][3]
    return math.cbrt(6 * mask.size_of(label) * math.prod(spacing) / math.pi)


def split_lesions(mask: Mask, patterns: Sequence[str] = ()) -> Mask:
    """A label for each connected part of the labels whose name or number matches a pattern.

    Labels are taken as they were drawn, whatever others took from them.
    """
    shape, drawn = mask.labels.shape, mask.outlines
    wanted = _matching(
        dict(sorted({**mask.names, **(drawn.names if drawn else {})}.items())), patterns
    )
    affine = drawn.affine if drawn else np.eye(4)
    notes = [note for note in mask.notes if not (drawn and note in drawn.notes)]
    if drawn:
        groups = _coinciding(drawn, wanted, shape, notes)
    else:
        groups = ((wanted[label], [one]) for label, one in regions_in(mask.labels, wanted))
    parts, titles = dict[int, VoxelSet](), dict[int, str]()
    for name, regions in groups:
        own = parts_of(regions, shape, affine, MOST_PARTS - len(parts))
        notes += [_PARTED] * (len(own) > 1)
        for at, part in enumerate(own, start=1):
            parts[number := len(parts) + 1] = part
            titles[number] = f"{name}, part {at}" if len(own) > 1 else name
    # Two readers may agree on one nodule, and each have others.
    found = painted(parts, shape, affine, "mask")
    names = {n: joint_name([titles[m] for m in found.members[n]]) for n in sorted(found.members)}
    notes += [_JOINED] * (len(names) + len(found.hidden) < len(parts))
    notes += [SMALLER_KEEPS] * found.overlap
    notes += left_out("covered by other labels", [titles[n] for n in found.hidden])
    sizes = np.array([found.sizes[label] for label in range(max(names) + 1)])
    sizes[0], found.values.flags.writeable = found.values.size - sizes.sum(), False
    return Mask(
        found.values, names, sizes, mask.paths, list(dict.fromkeys(notes)), covered=found.covered
    )


def _matching(names: dict[int, str], patterns: Sequence[str]) -> dict[int, str]:
    wanted = {
        label: name
        for label, name in names.items()
        for pattern in patterns or ["*"]
        if pattern == str(label) or fnmatchcase(name.casefold(), pattern.casefold())
    }
    if not wanted:
        listed = ", ".join(map(repr, names.values()))
        raise InputError(f"No label matches {' or '.join(patterns)}. The mask has {listed:.200}.")
    return wanted


def _coinciding(
    drawn: Outlines, wanted: dict[int, str], shape: tuple[int, ...], notes: list[str]
) -> Iterator[tuple[str, list[VoxelSet]]]:
    """Joined before they are split, or one reader's stray voxel would be a lesion in another's."""
    found = painted({label: drawn.regions[label] for label in wanted}, shape, drawn.affine, "mask")
    groups = sorted(map(sorted, found.members.values()))
    notes += [_JOINED] * any(len(group) > 1 for group in groups)
    notes += left_out("covered by other labels", [wanted[label] for label in found.hidden])
    return (
        (joint_name([wanted[label] for label in group]), [drawn.regions[label] for label in group])
        for group in groups
    )


def region_of(values: NDArray[Any], label: int, box: Box, affine: Affine) -> VoxelSet:
    """The voxels of ``label``, which all lie in ``box``. ``affine`` describes ``values``."""
    region, start = VoxelSet(), shifted(affine, tuple(side.start for side in box))
    for index, plane in enumerate(values[box]):
        region.add(plane == label, start, index)
    return region


def parts_of(
    regions: Sequence[VoxelSet], shape: tuple[int, ...], affine: Affine, room: int
) -> list[VoxelSet]:
    """The connected parts of all that ``regions`` mark on a grid. Over ``room`` are refused."""
    ends = apply_affine(np.linalg.inv(affine), np.concatenate([one.corners() for one in regions]))
    low = np.floor(ends.min(axis=0)).clip(0, shape).astype(int)
    size = tuple((np.ceil(ends.max(axis=0) + 1).clip(0, shape).astype(int) - low).tolist())
    start, parts = shifted(affine, tuple(low)), allocate(size, np.uint16, "mask")
    for region in regions:
        for box, inside in region.on_grid(size, start):
            parts[box][inside] = 1
    try:
        count = scipy.ndimage.label(parts, np.ones((3, 3, 3)), output=parts)
    except RuntimeError:  # more than 16 bits can count
        count = room + 1
    if count > room:
        raise InputError(f"The mask has over {MOST_PARTS:,} separate parts. Use --label.")
    boxes = enumerate(scipy.ndimage.find_objects(parts), start=1)
    return [region_of(parts, part, box, start) for part, box in boxes]


def regions_in(values: NDArray[Any], labels: Iterable[int]) -> Iterator[tuple[int, VoxelSet]]:
    """Placed by their indices."""
    boxes = scipy.ndimage.find_objects(values)
    return ((label, region_of(values, label, boxes[label - 1], np.eye(4))) for label in labels)
