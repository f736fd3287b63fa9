"""A mask or label map on an input's grid."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prunescope.media.masks.painting import Outlines
from prunescope.records.run import Point


@dataclass(frozen=True, eq=False)
class Mask:
    labels: NDArray[np.unsignedinteger]
    """Frames x H x W; 0 is background."""
    names: dict[int, str]
    """For each label that is present."""
    sizes: NDArray[np.int64]
    """How many voxels carry each value."""
    paths: list[str]
    notes: list[str]
    """What had to be assumed."""
    point_labels: Mapping[int, Point] = field(default_factory=dict)
    """The labels that were added as points to what ``paths`` hold."""
    outlines: Outlines | None = None
    """Only where labels overlap, which ``labels`` cannot show."""
    phase: int | None = None
    """The number of the series that it was drawn on, if that is another phase of the input's."""

    @property
    def points(self) -> list[Point]:
        return list(self.point_labels.values())

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for plane in self.labels:
            digest.update(plane.astype("<u2").tobytes())
        return digest.hexdigest()

    @cached_property
    def areas(self) -> NDArray[np.int64]:
        """Frames x values: ``sizes``, frame by frame. The background is not counted."""
        counts = [np.bincount(at[at > 0], minlength=len(self.sizes)) for at in self.labels]
        return np.array(counts)

    def __repr__(self) -> str:
        return f"<Mask of {len(self.names)} labels: {' × '.join(map(str, self.labels.shape))}>"
