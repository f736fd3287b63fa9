"""NumPy's .npy files, and the several that an .npz unpacks to. Nothing is ever unpickled."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.readers.arrays import read_frames
from prunescope.media.stored import LPS_TO_RAS, NO_SPACING, UNORIENTED, Space, Stack, check_shape
from prunescope.media.volume import Volume

MASK_KEYS = ("mask", "masks", "label", "labels", "seg", "segmentation", "gt", "gts", "target", "y")
_IMAGE_KEYS = ("image", "images", "img", "imgs", "ct", "scan", "volume", "vol", "data", "x")
_GEOMETRY_KEYS = ("spacing", "affine", "origin", "direction")
_COLOURS = (3, 4)
_FEW_VALUES, _PROBE = 32, 100_000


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
    """Without those that hold text, objects or a few numbers about the others."""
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
    """``channels`` is channels x planes x rows x columns."""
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
