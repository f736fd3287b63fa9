"""DICOM series. Slices are ordered by their position, never by name or instance number."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK
from numpy.typing import NDArray
from pydicom import Dataset

from prunescope.errors import InputError
from prunescope.media.volume import LPS_TO_RAS, Volume


@dataclass(frozen=True)
class _Slice:
    path: Path
    header: Dataset

    @property
    def axes(self) -> NDArray[np.float64]:
        """The directions along a row and down a column, in patient coordinates."""
        return np.array(self.header.ImageOrientationPatient, dtype=float).reshape(2, 3)

    @property
    def position(self) -> NDArray[np.float64]:
        return np.array(self.header.ImagePositionPatient, dtype=float)

    @property
    def stack(self) -> tuple[object, ...]:
        """Equal for slices of one scan. A scout can share a series with the scan, so use more."""
        header = self.header
        return (
            header.get("SeriesInstanceUID"),
            header.Rows,
            header.Columns,
            *self.axes.round(2).flat,
        )


def read_dicom(paths: list[Path], name: str) -> Volume:
    stacks: dict[object, list[_Slice]] = defaultdict(list)
    for path in paths:
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if all(header.get(tag) for tag in ("Rows", "ImagePositionPatient", "PixelSpacing")):
            found = _Slice(path, header)
            stacks[found.stack].append(found)
    if not stacks:
        raise InputError(f"{name!r} holds no DICOM slices that state their position and spacing.")

    longest = max(stacks.values(), key=len)
    notes = [f"Of {len(stacks)} series, the longest is shown."] if len(stacks) > 1 else []
    along_row, down_column = longest[0].axes
    normal = np.cross(along_row, down_column)
    by_depth = {round(float(found.position @ normal), 3): found for found in longest}
    slices = [by_depth[depth] for depth in sorted(by_depth)]

    first = slices[0]
    step = normal * float(first.header.get("SliceThickness") or 1)
    if len(slices) > 1:
        step = (slices[-1].position - first.position) / (len(slices) - 1)
        gaps = np.diff(sorted(by_depth))
        if np.ptp(gaps) > 0.05 * gaps.mean():
            notes.append(
                f"Slice gaps run from {gaps.min():.1f} to {gaps.max():.1f} mm; their mean is used."
            )
    row_mm, column_mm = map(float, first.header.PixelSpacing)
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [along_row * column_mm, down_column * row_mm, step, first.position]
    )

    voxels = np.empty((len(slices), first.header.Rows, first.header.Columns), np.float32)
    for plane, found in zip(voxels, slices, strict=True):
        plane[:] = _read_values(found)
    numbers = [int(found.header.get("InstanceNumber") or 0) for found in slices]
    return Volume(voxels.T, LPS_TO_RAS @ affine, name, notes, numbers if any(numbers) else None)


def _read_values(found: _Slice) -> NDArray[Any]:
    """A slice's values with its own slope and intercept applied."""
    try:
        image = SimpleITK.ReadImage(str(found.path), SimpleITK.sitkFloat32, "GDCMImageIO")
    except RuntimeError as error:
        raise InputError(f"The DICOM slice {found.path.name!r} is damaged or cut off.") from error
    return SimpleITK.GetArrayFromImage(image)
