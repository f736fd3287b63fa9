"""A series of DICOM slices as a scan. They are ordered by position, never by name or number."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from prunescope.media.readers.dicom_file import PixelReader, padding_in, read_dataset
from prunescope.media.readers.dicom_frames import Frame
from prunescope.media.readers.dicom_series import Series
from prunescope.media.stored import (
    AIR,
    LPS_TO_RAS,
    NO_SPACING,
    Identity,
    Space,
    StoredScan,
    check_shape,
    rescaled,
    stack_planes,
)

_AXIAL = np.eye(3)[:2]
_UNSPECIFIED = "US"


def read_scan(series: Series, name: str) -> StoredScan:
    """Read a series of one phase, which is in order if its frames state their places."""
    frames, first, notes = list(series.frames), series.frames[0], list(series.notes)
    along_row, down_column = _AXIAL if first.axes is None else first.axes
    normal = np.cross(along_row, down_column)
    if first.placed:
        origins = np.array([frame.position for frame in frames])
    else:
        frames.sort(key=lambda frame: frame.moment)
        origins = np.outer(range(len(frames)), normal * (first.thickness or 1))
        notes.append(
            "The slices state no position or orientation, so any side may be swapped. "
            f"They are taken in the order of their numbers, {abs(first.thickness or 1):g} mm apart."
        )
    if first.spacing is None:
        notes.append(NO_SPACING)
    row_mm, column_mm = (1, 1) if first.spacing is None else first.spacing
    step = normal * (first.thickness or 1)
    if len(frames) > 1:
        step = (origins[-1] - origins[0]) / (len(frames) - 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([along_row * column_mm, down_column * row_mm, step, origins[0]])

    shape = len(frames), *series.size
    check_shape(shape, name)
    numbers = [frame.number for frame in frames]
    hounsfield = _in_hounsfield(series)
    return StoredScan(
        name,
        stack_planes(_planes(frames, hounsfield), shape, name).T,
        LPS_TO_RAS @ affine,
        notes,
        origins @ LPS_TO_RAS[:3, :3],
        numbers if any(numbers) else None,
        hounsfield,
        series.inverted,
        space=Space(oriented=first.placed),
        slice_axis=2,
    )


def identity_of(series: Series) -> Identity:
    instances = {frame.instance for frame in series.frames}
    instances |= {f"{frame.instance}/{frame.index + 1}" for frame in series.frames}
    return replace(series.identity, instances=frozenset(instances))


def without_copies(series: Series) -> Series:
    # Some anonymisers give every file one UID, so a copy must also match in all else.
    single = {
        (f.instance, f.moment, f.contrast, f.position is None or f.position.tobytes()): f
        for f in reversed(series.frames)
    }
    if not (copies := len(series.frames) - len(single)):
        return series
    note = f"{copies} repeated {'slice was' if copies == 1 else 'slices were'} left out."
    return replace(series, frames=list(single.values())[::-1], notes=(*series.notes, note))


def _in_hounsfield(series: Series) -> bool | None:
    """None if the file leaves that open. A CT's values are HU unless it names another unit."""
    unit = series.frames[0].unit.upper()
    if series.modality in ("", "OT") or (series.modality, unit) == ("CT", _UNSPECIFIED):
        return None
    return series.modality == "CT" and (not unit or unit.startswith(("HU", "HOUNSFIELD")))


def _planes(frames: list[Frame], hounsfield: bool | None) -> Iterator[NDArray[Any]]:
    with PixelReader() as reader:
        for path, group in groupby(frames, key=lambda frame: frame.path):
            in_file, dataset = list(group), read_dataset(path, pixels=True)
            planes = reader.frames(dataset, path, [frame.index for frame in in_file])
            for frame, plane in zip(in_file, planes, strict=True):
                yield _values(plane, frame, dataset, hounsfield)


def _values(
    stored: NDArray[Any], frame: Frame, dataset: Dataset, hounsfield: bool | None
) -> NDArray[Any]:
    """Padding is NaN, unless it already looks like the background: air, or no signal."""
    if dataset.get("ModalityLUTSequence"):
        values = np.asarray(apply_modality_lut(stored, dataset))
    else:
        values = rescaled(stored, frame.slope, frame.intercept)
    like_ct = dataset.get("Modality") == "CT" and hounsfield is not False
    padding = padding_in(stored, dataset, values > AIR if like_ct else values != 0)
    return np.where(padding, np.nan, values) if padding.any() else values
