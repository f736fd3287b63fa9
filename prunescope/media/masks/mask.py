"""A mask or label map on an input's grid."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prunescope.core.times import TimeRange
from prunescope.media.masks.painting import Outlines
from prunescope.media.masks.regions import Patch, VoxelSet
from prunescope.records.run import Point


@dataclass(frozen=True, eq=False)
class Mask:
    labels: NDArray[np.unsignedinteger]
    """Frames x H x W; 0 is background."""
    names: dict[int, str]
    """For each label that is present."""
    sizes: NDArray[np.int64]
    """How many voxels of ``labels`` carry each value."""
    paths: list[str]
    notes: list[str]
    """What had to be assumed."""
    point_labels: Mapping[int, Point] = field(default_factory=dict)
    """The labels that were added as points to what ``paths`` hold."""
    under_points: "Mask | None" = None
    """The mask that the points were added to."""
    outlines: Outlines | None = None
    """Only where labels overlap, which ``labels`` cannot show."""
    covered: Mapping[int, VoxelSet] = field(default_factory=dict)
    """The voxels of a label where ``labels`` shows a smaller one, by slice, row and column."""
    phase: int | None = None
    """The number of the series that it was drawn on, if that is another phase of the input's."""
    events: list[TimeRange] = field(default_factory=list)
    """On a clip, the stretches of time that its labels are."""

    @property
    def points(self) -> list[Point]:
        return list(self.point_labels.values())

    @property
    def without_points(self) -> "Mask | None":
        return self.under_points if self.point_labels else self

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for plane in self.labels:
            digest.update(plane.astype("<u2").tobytes())
        return digest.hexdigest()

    def size_of(self, label: int) -> int:
        """The voxels of the whole label."""
        return int(self.sizes[label]) + self.covered.get(label, VoxelSet()).count

    def pixels_on(self, frame: int) -> NDArray[np.int64]:
        """3 x N: the label, row and column of what is marked. Labels may share a pixel."""
        places = np.nonzero(plane := self.labels[frame])
        found = [np.array([plane[places], *places], np.int64)]
        for label, patch in self._covered_on.get(frame, ()):
            rows, columns = np.nonzero(patch.inside) + patch.affine[1:3, 3:].astype(np.int64)
            found.append(np.array([np.full_like(rows, label), rows, columns]))
        return np.concatenate(found, axis=1)

    @cached_property
    def areas(self) -> NDArray[np.int64]:
        """Frames x values: the pixels of each whole label. The background is not counted."""
        areas = np.array([np.bincount(at[at > 0], minlength=len(self.sizes)) for at in self.labels])
        for frame, patches in self._covered_on.items():
            for label, patch in patches:
                areas[frame, label] += np.count_nonzero(patch.inside)
        return areas

    @cached_property
    def _covered_on(self) -> dict[int, list[tuple[int, Patch]]]:
        found = defaultdict(list)
        for label, region in self.covered.items():
            for patch in region.patches:
                found[int(patch.affine[0, 3])].append((label, patch))
        return found

    def __repr__(self) -> str:
        return f"<Mask of {len(self.names)} labels: {' × '.join(map(str, self.labels.shape))}>"
