"""Pictures, clips and scans as arrays: in memory, or in NumPy's files. Nothing is unpickled."""

import math
import re
import sys
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.base import Media, Picture, Pixels, hash_array
from prunescope.media.clip import Clip
from prunescope.media.readers.picture import about_stretching, grey_picture, in_srgb, own_range
from prunescope.media.stored import (
    LPS_TO_RAS,
    NO_SPACING,
    UNORIENTED,
    Space,
    Stack,
    StoredScan,
    check_shape,
    stack_planes,
)
from prunescope.media.volume import Volume

MASK_KEYS = ("mask", "masks", "label", "labels", "seg", "segmentation", "gt", "gts", "target", "y")
_IMAGE_KEYS = ("image", "images", "img", "imgs", "ct", "scan", "volume", "vol", "data", "x")
_GEOMETRY_KEYS = ("spacing", "affine", "origin", "direction")
_COLOURS = (3, 4)
_FEW_VALUES, _PROBE = 32, 100_000

NAME = "array"
_CHANNELS = (1, 3, 4)
_ASSUMED_FPS = 1.0


def open_array(path: Path) -> NDArray[Any]:
    """Mapped, not read, and without its axes of length 1 beyond two."""
    shape, dtype = _header(path)
    if dtype.kind not in "buif":
        raise InputError(f"{path.name!r} does not hold plain numbers, and is never unpickled.")
    limits.VOXELS.check(math.prod(shape), f"{path.name!r} has")
    if len(shape) < 2 or not all(shape):
        raise InputError(f"{path.name!r} has the shape {shape}, which is no picture or scan.")
    values: NDArray[Any] = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    single = [axis for axis, length in enumerate(shape) if length == 1]
    return values.squeeze(tuple(single[: len(shape) - 2]))


def with_pixels(paths: list[Path]) -> list[Path]:
    """The arrays that hold pixels, and not text, objects or a few numbers about the others."""
    headers = {path: _header(path) for path in paths if path.stem.lower() not in _GEOMETRY_KEYS}
    return [p for p, (shape, dtype) in headers.items() if len(shape) > 1 and dtype.kind in "buif"]


def read_arrays(paths: list[Path], name: str) -> Media:
    """The picture, clip or scan among ``paths``, told from the others by its key."""
    found = with_pixels(paths) or paths[:1]
    named = [path for key in _IMAGE_KEYS for path in found if path.stem.lower() == key]
    path = named[0] if named else _likeliest_image(found)
    values = open_array(path)
    if _is_picture(values):
        media = read_frames(values, None, channels_first=False)
        media.name = name
    else:
        media = Volume(_scan_stack(values, name, paths).first_channel())
    if len(found) > 1:
        media.notes.insert(0, f"Of {len(found)} arrays, {path.stem!r} is shown.")
    return media


def as_stack(channels: NDArray[Any], name: str) -> Stack:
    """A stack from an array of channels x planes x rows x columns."""
    count, *shape = channels.shape
    check_shape(shape, name)
    planes = ((c, k, channels[c, k]) for c, k in np.ndindex(count, shape[0]))
    return Stack(name, tuple(shape), LPS_TO_RAS, planes, count, placed=False, space=UNORIENTED)


def _likeliest_image(paths: list[Path]) -> Path:
    """The largest that is no mask by its name or values. Not by bytes, as masks may be int64."""
    if len(paths) == 1:
        return paths[0]
    sizes = {path: math.prod(_header(path)[0]) for path in paths}

    def rank(path: Path) -> tuple[int, ...]:
        words = set(re.findall(r"[a-z]+", path.stem.lower()))
        # A letter names a mask only where it is the whole key.
        named = path.stem.lower() in MASK_KEYS or any(len(w) > 1 for w in words & {*MASK_KEYS})
        flat = np.load(path, mmap_mode="r", allow_pickle=False).ravel("K")
        seen = np.unique(flat[:: flat.size // _PROBE | 1]).astype(float)
        labels = len(seen) <= _FEW_VALUES and bool(((seen >= -1) & (seen == seen.round())).all())
        return not named, not labels, sizes[path], len(seen)

    # A table of a few numbers is no picture, however varied.
    return max((path for path in paths if 256 * sizes[path] >= max(sizes.values())), key=rank)


def _header(path: Path) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with path.open("rb") as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype


def _is_picture(values: NDArray[Any]) -> bool:
    """Or a clip. Three planes of HU are a scan, whatever their shape suggests."""
    if values.ndim not in (3, 4):
        return values.ndim == 2
    if values.shape[-1] not in _COLOURS and values.shape[-3] != 3:
        return False
    if values.ndim == 3 and values.shape[-1] in _COLOURS and values.dtype == np.uint16:
        return True
    return bool(values.min() >= -0.1 and values.max() <= 255)


def _scan_stack(values: NDArray[Any], name: str, beside: list[Path]) -> Stack:
    if values.ndim > 4:
        raise InputError(f"{name!r} has the shape {values.shape}, which is no picture or scan.")
    if values.ndim == 4 and values.shape[3] < values.shape[0]:
        values = np.moveaxis(values, 3, 0)
    stack = as_stack(values if values.ndim == 4 else values[None], name)
    stated = {path.stem.lower(): path for path in beside}
    if (affine := _numbers(stated.get("affine"), (4, 4))) is not None:
        note = "The array is placed by the 'affine' stored with it, read as a NIfTI's."
        return replace(stack, affine=affine[:, [2, 1, 0, 3]], notes=[note], space=Space())
    # Slices are nearly always square.
    slices_last = stack.shape[0] == stack.shape[1] != stack.shape[2]
    order = "rows × columns × slices" if slices_last else "slices × rows × columns"
    notes = [f"The array is taken as {order}. It states no orientation: any side may be swapped."]
    if (spacing := _numbers(stated.get("spacing"), (3,))) is None:
        spacing, note = np.ones(3), NO_SPACING
    else:
        note = "The 'spacing' stored with it is taken as millimetres along those axes."
    axes = LPS_TO_RAS[:, [2, 0, 1, 3]] if slices_last else LPS_TO_RAS
    return replace(stack, affine=axes * [*spacing[::-1], 1], notes=[*notes, note])


def _numbers(path: Path | None, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    if path is None or (header := _header(path))[0] != shape or header[1].kind not in "uif":
        return None
    return np.array(np.load(path, allow_pickle=False), dtype=float)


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
    """``source`` as an array, if it is an array or a tensor of numbers."""
    # A caller with a tensor has imported it already. Another thread may be only halfway there.
    torch = sys.modules.get("torch")
    if torch and hasattr(torch, "Tensor") and isinstance(source, torch.Tensor):
        tensor = source.detach().cpu()
        source = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if isinstance(source, np.ndarray) and source.dtype.kind in "buif":
        return np.asarray(source)
    return None


def read_scan(voxels: NDArray[Any], spacing: Any) -> Volume:
    """A scan from ``voxels`` in HU, indexed as those of an axial `Volume` are."""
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
