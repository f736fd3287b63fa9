"""Paints regions into one label map. Where they overlap, the smaller keeps the voxel."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prunescope.media.masks.regions import Bools, VoxelSet
from prunescope.media.stored import Affine, allocate

_COINCIDE = 0.5  # Dice. Readers of one nodule reach about 0.8, and a nodule and its lung 0.01


@dataclass(frozen=True)
class Outlines:
    """Labels that overlap, as they were drawn."""

    regions: Mapping[int, VoxelSet]
    affine: Affine
    """Of the scan's grid."""
    names: Mapping[int, str]
    """Of those that the label map lacks, or calls otherwise."""
    notes: list[str]
    """Those of the mask's notes that are only true of the label map."""


@dataclass
class Painting:
    values: NDArray[Any]
    sizes: Counter[int] = field(default_factory=Counter)
    members: dict[int, list[int]] = field(default_factory=dict)
    """For each value, the regions that it stands for."""
    rims: dict[int, int] = field(default_factory=dict)
    """The regions that mostly coincide with a smaller one, and were kept apart from it."""
    outside: list[int] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)
    overlap: bool = False
    covered: dict[int, VoxelSet] = field(default_factory=dict)
    """For each value but a rim's: its regions' voxels that a smaller one keeps."""


def painted(
    regions: Mapping[int, VoxelSet],
    shape: tuple[int, ...],
    affine: Affine,
    name: str,
    may_join: Callable[[int, int], bool] = lambda *_: True,
) -> Painting:
    """Regions that mostly coincide become one, under the number of the smallest."""
    found = Painting(allocate(shape, np.uint8 if max([0, *regions]) < 256 else np.uint16, name))
    sizes, overlapped = found.sizes, set[int]()
    # The smallest first, and of two alike the later.
    for number in sorted(regions, key=lambda n: round(regions[n].volume, 3), reverse=True)[::-1]:
        own, shared = _paint(regions[number], number, found.values, affine)
        found.overlap = found.overlap or bool(shared)
        if not own:
            (found.hidden if shared else found.outside).append(number)
            continue
        dice = {n: 2 * count / (sizes[n] + own + shared.total()) for n, count in shared.items()}
        twin = max(dice, key=dice.__getitem__, default=0)
        coincide, value = dice.get(twin, 0) >= _COINCIDE, number
        if coincide and may_join(twin, number):
            value = twin
            for box, _ in regions[number].on_grid(shape, affine):
                found.values[box][found.values[box] == number] = twin
        elif coincide:
            found.rims[number] = twin
        found.members.setdefault(value, []).append(number)
        sizes[value] += own
        if shared.keys() - {value}:
            overlapped.add(value)
    for value in overlapped - found.rims.keys():
        members = [regions[number] for number in found.members[value]]
        found.covered[value] = _covered_part(members, value, found.values, affine)
    return found


def joint_name(names: list[str]) -> str:
    return " + ".join(names) if len(names) < 3 else f"{names[0]} + {len(names) - 1} more"


def _paint(
    region: VoxelSet, number: int, values: NDArray[Any], affine: Affine
) -> tuple[int, Counter[int]]:
    """How many voxels were free, and how many each other label had."""
    own, shared = 0, Counter[int]()
    for box, inside in region.on_grid(values.shape, affine):
        view = values[box]
        free = inside & (view == 0)
        counts = np.bincount(view[inside & ~free])
        shared.update({n: int(counts[n]) for n in np.flatnonzero(counts).tolist() if n != number})
        view[free] = number
        own += int(np.count_nonzero(free))
    return own, shared


def _covered_part(
    members: list[VoxelSet], value: int, values: NDArray[Any], affine: Affine
) -> VoxelSet:
    planes = defaultdict[int, Bools](lambda: np.zeros(values.shape[1:], bool))
    for region in members:
        for box, inside in region.on_grid(values.shape, affine):
            lost = inside & (values[box] != value)
            for at in np.flatnonzero(lost.any(axis=(1, 2))).tolist():
                planes[box[0].start + at][box[1:]] |= lost[at]
    covered = VoxelSet()
    for index, plane in planes.items():
        covered.add(plane, np.eye(4), index)
    return covered
