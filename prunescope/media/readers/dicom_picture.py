"""DICOM that is not a scan: a radiograph, photograph or slide, or a cine loop as of ultrasound."""

import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.windows import Window, grey_levels
from prunescope.media.base import Media, Pixels
from prunescope.media.clip import Clip, hash_file
from prunescope.media.picture import Picture, with_square_pixels
from prunescope.media.readers.dicom_file import PixelReader, padding_in, read_dataset
from prunescope.media.readers.picture import about_stretching, grey_picture, own_range

_UNTIMED_MILLISECONDS = 100


class Cine(Clip):
    def __init__(
        self, frames: list[Pixels], lengths: list[float], path: Path, notes: list[str]
    ) -> None:
        self._frames = frames
        *timestamps, duration = accumulate(lengths, initial=0.0)
        height, width, _ = frames[0].shape
        super().__init__(path.name, (width, height), timestamps, duration, hash_file(path), notes)

    def _frame(self, index: int) -> Pixels:
        return self._frames[index].copy()


def read_projection(path: Path, count: int) -> Media:
    dataset, notes = read_dataset(path, pixels=True), list[str]()
    limits.require_memory(16 * count * dataset.Rows * dataset.Columns, path.name)
    with PixelReader() as reader:
        stored = np.stack(list(reader.frames(dataset, path, range(count))))
    frames, pixel_aspect = _as_shown(stored, dataset, notes), _pixel_aspect(dataset)
    if count > 1 and "TotalPixelMatrixRows" in dataset:
        frames = [_stitched(frames, dataset, path.name)]
        notes.append(f"The {count} frames are tiles of a slide, and are shown as one picture.")
    if len(frames) == 1:
        return Picture(frames[0], path.name, notes, pixel_aspect)
    frames = with_square_pixels(frames, pixel_aspect, path.name, notes)
    return Cine(frames, _frame_seconds(dataset, count, notes), path, notes)


def _as_shown(stored: NDArray[Any], dataset: Dataset, notes: list[str]) -> list[Pixels]:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return [grey_levels(frame, (0, np.iinfo(colours.dtype).max)) for frame in colours]
    if stored.ndim == 4:
        return [grey_levels(frame, (0, 2**dataset.BitsStored - 1)) for frame in stored]

    def shown(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(apply_voi_lut(apply_modality_lut(values, dataset), dataset))

    padding = np.array([padding_in(frame, dataset) for frame in stored])
    if (window := _stated_range(dataset)) is not None:
        notes.append("The picture is shown in the first window that the file states.")
    elif dataset.BitsStored == 8 and "RescaleSlope" not in dataset and stored.dtype == np.uint8:
        window = 0, 255
    else:
        notes.append(about_stretching(window := own_range(shown(np.unique(stored[~padding])))))
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    frames = [grey_picture(shown(frame), window[::-1] if inverted else window) for frame in stored]
    for frame, blank in zip(frames, padding, strict=True):
        frame[blank] = 0
    return frames


def _stated_range(dataset: Dataset) -> Window | None:
    """What the file's own window or look-up table gives for black and for white."""
    if tables := dataset.get("VOILUTSequence"):
        entries, first, _ = tables[0].LUTDescriptor
        return own_range(apply_voi_lut(first + np.arange(entries or 2**16), dataset))
    if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        black, white = apply_voi_lut(np.array([-np.inf, np.inf]), dataset).tolist()
        return black, white
    return None


def _pixel_aspect(dataset: Dataset) -> float:
    tags = ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio")
    tall, wide = next((found for tag in tags if (found := dataset.get(tag))), (1, 1))
    return abs(float(wide / tall)) if tall and wide else 1


def _stitched(tiles: list[Pixels], dataset: Dataset, name: str) -> Pixels:
    """The first focal plane and optical path of a slide, whose tiles come row by row."""
    if dataset.get("DimensionOrganizationType") != "TILED_FULL":
        raise InputError(f"{name!r} is a slide of scattered tiles: export a region as a picture.")
    height, width = dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns
    limits.PIXELS.check(height * width, f"The slide {name!r} has")
    down, across = math.ceil(height / dataset.Rows), math.ceil(width / dataset.Columns)
    rows = [np.hstack(tiles[row * across : (row + 1) * across]) for row in range(down)]
    return np.vstack(rows)[:height, :width]


def _frame_seconds(dataset: Dataset, count: int, notes: list[str]) -> list[float]:
    if len(steps := list(dataset.get("FrameTimeVector") or [])) == count:
        return [float(step) / 1000 for step in [*steps[1:], steps[-1]]]
    if not (milliseconds := dataset.get("FrameTime")):
        milliseconds = _UNTIMED_MILLISECONDS
        notes.append(f"The file states no frame time, so {milliseconds} ms is assumed.")
    return [float(milliseconds) / 1000] * count
