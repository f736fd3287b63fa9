"""Pictures, clips and scans that are already in memory, as arrays or tensors."""

import math
import sys
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.base import Media, Pixels, hash_array
from prunescope.media.clip import Clip
from prunescope.media.picture import Picture
from prunescope.media.readers.picture import about_stretching, grey_picture, in_srgb, own_range
from prunescope.media.stored import StoredScan, check_shape, stack_planes
from prunescope.media.volume import Volume

NAME = "array"
_CHANNELS = (1, 3, 4)
_ASSUMED_FPS = 1.0


class Frames(Clip):
    def __init__(self, frames: NDArray[np.uint8], fps: float, notes: list[str]) -> None:
        count, height, width, _ = frames.shape
        seconds = [index / fps for index in range(count)]
        super().__init__(
            NAME, (width, height), seconds, count / fps, hash_array(frames, fps), notes
        )
        self._frames = frames

    def _frame(self, index: int) -> Pixels:
        return np.array(self._frames[index])


def as_array(source: Any) -> NDArray[Any] | None:
    """None unless ``source`` is an array or a tensor of numbers."""
    # A caller with a tensor has imported it already. Another thread may be only halfway there.
    torch = sys.modules.get("torch")
    if torch and hasattr(torch, "Tensor") and isinstance(source, torch.Tensor):
        tensor = source.detach().cpu()
        source = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if isinstance(source, np.ndarray) and source.dtype.kind in "buif":
        return np.asarray(source)
    return None


def read_scan(voxels: NDArray[Any], spacing: Any) -> Volume:
    """``voxels`` are HU, indexed as those of an axial `Volume` are."""
    millimetres = list(spacing) if np.iterable(spacing) else []
    if len(millimetres) != 3 or not all(map(_is_positive, millimetres)):
        raise InputError(f"spacing must be three lengths in mm, as (z, y, x), not {spacing!r:.60}.")
    if voxels.ndim != 3:
        raise InputError(f"A scan must have the shape slices × H × W, not {voxels.shape}.")
    check_shape(voxels.shape, NAME)
    z, y, x = map(float, millimetres)
    affine = np.array([[0, 0, -x, 0], [0, -y, 0, 0], [z, 0, 0, 0], [0, 0, 0, 1]])
    note = "The array is taken as HU, indexed toward the head, the back and the patient's left."
    copied = stack_planes(voxels, voxels.shape, NAME)
    return Volume(StoredScan(NAME, copied, affine, [note], hounsfield=True, slice_axis=0))


def read_frames(values: NDArray[Any], fps: Any, *, channels_first: bool) -> Media:
    """A picture, or a clip if there are several. ``channels_first`` settles only a tie."""
    if fps is not None and not _is_positive(fps):
        raise InputError(f"fps must be a number above 0, not {fps!r:.60}.")
    frames = _channels_last(values, channels_first, clip=fps is not None)
    limits.PIXELS.check(frames.shape[1] * frames.shape[2], "The array has")
    limits.VOXELS.check(math.prod(frames.shape[:3]), "The array's frames have")
    notes: list[str] = []
    pixels = _as_rgb(frames, notes)
    if len(pixels) == 1 and fps is None:
        return Picture(pixels[0], NAME, notes)
    if fps is None:
        notes.append(f"{_ASSUMED_FPS:g} frame a second is assumed. Give fps= for the true times.")
    return Frames(pixels, float(fps or _ASSUMED_FPS), notes)


def _is_positive(value: Any) -> bool:
    number = value.item() if getattr(value, "shape", None) == () else value
    return isinstance(number, Real) and 0 < float(number) < math.inf


def _channels_last(values: NDArray[Any], prefer_first: bool, *, clip: bool) -> NDArray[Any]:
    """frames x H x W x C."""
    if values.size and values.ndim == 2 + clip:
        return values.reshape(-1, *values.shape[-2:], 1)
    if values.size and values.ndim in (3, 4):
        frames = values.reshape(-1, *values.shape[-3:])
        first, last = frames.shape[1] in _CHANNELS, frames.shape[3] in _CHANNELS
        if first or last:
            return np.moveaxis(frames, 1, 3) if first and (prefer_first or not last) else frames
    raise InputError(
        f"An array of the shape {values.shape} is not a picture (H × W, H × W × 3 or 3 × H × W) "
        "or a stack of those. For a scan, give slices × H × W with spacing=(z, y, x) in mm."
    )


def _as_rgb(frames: NDArray[Any], notes: list[str]) -> NDArray[np.uint8]:
    if frames.dtype != np.uint8:
        low, high = float(frames.min()), float(frames.max())
        grey, deep = frames.shape[3] == 1, frames.dtype == np.uint16
        # Resizing a picture of floats can overshoot its range a little.
        if frames.dtype.kind in "bf" and low >= -0.1 and high <= 1.1:
            frames = (255 * frames.astype(np.float32).clip(0, 1)).round()
        elif low >= 0 and high <= 255 and not (grey and deep):
            frames = frames.round()
        elif grey:  # as for a 16-bit file
            notes.append(about_stretching(window := own_range(frames)))
            return np.stack([grey_picture(frame[..., 0], window) for frame in frames])
        elif deep:
            frames = frames >> 8
        else:
            raise InputError(
                f"The array's values run from {low:g} to {high:g}, and colours must be from 0 to 1 "
                "or 0 to 255. If it is normalised for a model, give the picture as it was before."
            )
    channels = (frame[..., 0] if frame.shape[2] == 1 else frame for frame in frames)
    return np.stack([in_srgb(Image.fromarray(c.astype(np.uint8)), notes) for c in channels])
