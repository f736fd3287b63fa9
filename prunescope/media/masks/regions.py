"""Labels that may overlap, such as segments, structures and channels, before they are joined.

Each is kept as bits, cut to what it marks on each plane, so that a hundred take little memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike, NDArray

from prunescope.media.stored import Affine

Box = tuple[slice, ...]
Bools = NDArray[np.bool_]

_NUDGE = 1e-3  # of a voxel: a centre that lies between two voxels goes to the same one every time


@dataclass(frozen=True)
class Patch:
    """What a region marks on one plane."""

    bits: bytes
    size: tuple[int, ...]
    affine: Affine
    """Of planes, rows and columns. The patch is plane 0, and as thick as the step to the next."""

    @property
    def inside(self) -> Bools:
        flat = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.size[0] * self.size[1])
        return flat.reshape(self.size).view(bool)


@dataclass
class VoxelSet:
    name: str = ""
    number: int | None = None
    """The label that its file gives it."""
    patches: list[Patch] = field(default_factory=list)
    count: int = 0
    """Voxels, on its own grid."""
    volume: float = 0

    def add(self, inside: Bools, affine: Affine, index: int = 0) -> None:
        """Add the voxels ``inside`` plane ``index`` of the grid that ``affine`` describes."""
        if not (rows := np.flatnonzero(inside.any(axis=1))).size:
            return
        inside = inside[rows[0] : rows[-1] + 1]
        columns = np.flatnonzero(inside.any(axis=0))
        inside = inside[:, columns[0] : columns[-1] + 1]
        start = shifted(affine, (index, rows[0], columns[0]))
        self.patches.append(Patch(np.packbits(inside).tobytes(), inside.shape, start))
        self.count += (count := int(np.count_nonzero(inside)))
        self.volume += count * abs(float(np.linalg.det(affine)))

    def on_grid(self, shape: tuple[int, ...], affine: Affine) -> Iterator[tuple[Box, Bools]]:
        """Boxes of another grid, and which of their voxels have their centre in the region."""
        to_index = np.linalg.inv(affine).astype(float)
        for patch in self.patches:
            yield from _sampled(patch.inside, to_index @ patch.affine, shape)

    def lies_on(self, affine: Affine) -> bool:
        """Whether its voxels are those of that grid, in any order."""
        to_grid = np.linalg.solve(affine, self.patches[0].affine)[:3]
        whole = np.allclose(to_grid, to_grid.round(), atol=0.02)
        return whole and np.abs(to_grid[:, :3].round()).sum() == 3

    def leaves(self, shape: tuple[int, ...], affine: Affine) -> bool:
        """Whether the centre of one of its voxels lies outside that grid."""

        def any_outside(patch: Patch, places: ArrayLike) -> bool:
            to_grid = np.linalg.solve(affine, patch.affine)
            indices = apply_affine(to_grid[:, [1, 2, 0, 3]], np.pad(places, [(0, 0), (0, 1)]))
            return bool((np.abs(2 * indices + 1 - shape) > np.add(shape, _NUDGE)).any())

        # The corners spare most patches from being unpacked.
        return any(
            any_outside(patch, list(product(*((0, length - 1) for length in patch.size))))
            and any_outside(patch, np.argwhere(patch.inside))
            for patch in self.patches
        )

    def corners(self) -> NDArray[np.float64]:
        return np.concatenate([corners((1, *patch.size), patch.affine) for patch in self.patches])


def shifted(affine: Affine, start: tuple[Any, ...]) -> Affine:
    moved = affine.astype(float)
    moved[:, 3] = affine @ [*start, 1]
    return moved


def corners(shape: tuple[int, ...], affine: Affine) -> NDArray[np.float64]:
    """8 x 3: the outer corners of a grid."""
    ends = np.array(list(product(*((-0.5, length - 0.5) for length in shape))))
    return np.asarray(ends @ affine[:3, :3].T + affine[:3, 3])


def _sampled(inside: Bools, to_grid: Affine, shape: tuple[int, ...]) -> Iterator[tuple[Box, Bools]]:
    ends = corners((1, *inside.shape), to_grid)
    low = np.ceil(ends.min(axis=0) - 0.01).clip(0, shape).astype(int)
    high = (np.floor(ends.max(axis=0) + 0.01) + 1).clip(0, shape).astype(int)
    if (high <= low).any():
        return
    if np.prod(high - low) > 2**20 and inside.size > 1:  # as round a plane that lies at a slant
        axis = int(np.argmax(inside.shape))
        first, second = np.array_split(inside, 2, axis)
        start = (0, 0, first.shape[1]) if axis else (0, first.shape[0], 0)
        yield from _sampled(first, to_grid, shape)
        yield from _sampled(second, shifted(to_grid, start), shape)
        return
    box = tuple(map(slice, low, high))
    steps = np.ix_(*map(np.arange, high - low))
    indices = []
    for *factors, start in np.linalg.inv(to_grid)[:3] @ shifted(np.eye(4), tuple(low)):
        # Without the terms that are 0, an index stays a vector where the grids' axes agree.
        terms = (f * step for f, step in zip(factors, steps, strict=True) if abs(f) > 1e-7)
        indices.append(np.floor(sum(terms, start + 0.5 + _NUDGE)).astype(int))
    plane, row, column = indices
    padded, (height, width) = np.pad(inside, (0, 1)), inside.shape
    found = padded[row.clip(-1, height), column.clip(-1, width)] & (plane == 0)
    yield box, np.broadcast_to(found, tuple(high - low))
