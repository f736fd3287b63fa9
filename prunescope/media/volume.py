"""Scans, turned to one orientation whatever the file's own."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray
from skimage.exposure import rescale_intensity

from prunescope.errors import InputError
from prunescope.media.base import Media, Pixels, hash_array
from prunescope.media.windows import PRESETS, Window

Affine = NDArray[np.float64]
"""4 x 4: voxel index to millimetres toward the patient's right, front and head (RAS)."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_AXES = orientations.axcodes2ornt(("S", "P", "L"))
_AIR = -1000
_FAT = -50  # every CT of a body holds something darker than this; MRI and PET do not


class Volume(Media):
    """A scan whose frames are axial slices, seen from the feet: the patient's left is at right."""

    kind = "volume"
    frame_noun = "slice"

    voxels: NDArray[Any]
    """HU, indexed toward the head, toward the back, and toward the patient's left."""
    spacing: tuple[float, float, float]
    """Millimetres along those three axes."""
    affine: Affine
    window: Window
    source_numbers: list[int]
    """What the file calls each slice: its DICOM instance number, or else its stored index."""

    def __init__(
        self,
        stored: NDArray[Any],
        affine: Affine,
        name: str,
        notes: list[str] | None = None,
        plane_numbers: Sequence[int] | None = None,
    ) -> None:
        """``stored`` is in any axis order, which ``affine`` describes.

        ``plane_numbers`` are the file's own numbers along its third axis, if it has any.
        """
        self.name = name
        self.notes = notes or []
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise InputError(f"{name!r} has an impossible voxel size or orientation.")
        turn = orientations.ornt_transform(orientations.io_orientation(affine), _AXES)
        self.stored_affine = affine
        self.affine = affine @ orientations.inv_ornt_aff(turn, stored.shape)
        slice_mm, row_mm, column_mm = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        self.spacing = slice_mm, row_mm, column_mm
        self.voxels = orientations.apply_orientation(stored, turn)
        axial = int(turn[:, 0].argmin())
        numbers = plane_numbers if plane_numbers and axial == 2 else range(len(self.voxels))
        self.source_numbers = list(numbers)[:: int(turn[axial, 1])]

        low, high = self._fill_missing_values()
        self.in_hounsfield = low < _FAT
        self.window = PRESETS["wide"] if self.in_hounsfield else (low, high + (high == low))
        if not self.in_hounsfield:
            self.notes.append(
                f"The values do not look like HU, so {low:g} to {high:g} is shown black to white."
            )
        self.voxels.flags.writeable = False  # cached results are keyed by their hash

    def _fill_missing_values(self) -> tuple[float, float]:
        """Turn NaN and infinity into background, and return the range of the real values."""
        if self.voxels.dtype.kind != "f" or (finite := np.isfinite(self.voxels)).all():
            return float(self.voxels.min()), float(self.voxels.max())
        if not finite.any():
            raise InputError(f"{self.name!r} holds no numbers: every voxel is NaN or infinite.")
        low = float(self.voxels.min(where=finite, initial=np.inf))
        high = float(self.voxels.max(where=finite, initial=-np.inf))
        self.voxels = np.where(finite, self.voxels, _AIR if low < _FAT else low)
        self.notes.append("Voxels with no value are shown as background.")
        return low, high

    def __len__(self) -> int:
        return len(self.voxels)

    @property
    def size(self) -> tuple[int, int]:
        return self.voxels.shape[2], self.voxels.shape[1]

    @property
    def aspect(self) -> float:
        return super().aspect * self.spacing[2] / self.spacing[1]

    @cached_property
    def fingerprint(self) -> str:
        return hash_array(self.voxels, np.round(self.spacing, 4).tolist())

    def as_stored(self, values: NDArray[Any]) -> NDArray[Any]:
        """An array shaped like `voxels`, turned back to the grid that `stored_affine` describes."""
        turn = orientations.ornt_transform(_AXES, orientations.io_orientation(self.stored_affine))
        return np.asarray(orientations.apply_orientation(values, turn))

    def windowed(self, window: Window) -> Self:
        """The same scan, with frames that show another range of values."""
        _ = self.fingerprint  # hashed once, before the copies are made
        other = copy.copy(self)
        other.window = window
        return other

    def grey(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Any section through the voxels, as grey levels in the current window."""
        levels = rescale_intensity(values.astype(np.float32), self.window, (0.0, 255.0))
        return np.asarray(levels.round(), dtype=np.uint8)

    def _frame(self, index: int) -> Pixels:
        return np.dstack([self.grey(self.voxels[index])] * 3)
