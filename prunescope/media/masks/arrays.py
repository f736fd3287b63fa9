"""Masks with no place in the patient, such as arrays. They take their scan's, index by index."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.masks.labels import grid_of
from prunescope.media.masks.pictures import picture_stack
from prunescope.media.masks.regions import corners
from prunescope.media.readers.arrays import as_stack
from prunescope.media.stored import Affine, Stack, StoredGrid
from prunescope.media.volume import Volume

_SAVE_IT = "Save it with the scan's geometry, as NIfTI or NRRD."
_BY_QFORM = "The mask and the scan agree by a qform, so they were matched index by index."


def matched(
    stack: Stack, scan: Volume, *, any_order: bool = False, numbered: bool = False
) -> Stack:
    """Lay a mask with no geometry on the scan by index. With ``any_order``, its axes may be turned.

    ``numbered`` marks a file for each slice, which may follow the slices' numbers or their places.
    """
    stored = scan.stored
    if stack.channels > 1 and (*stack.shape[1::-1], stack.channels) == stored.shape:
        stack = stack if stack.shape[::-1] == stored.shape else _with_channels_from_z(stack)
    same, turned = stack.shape[::-1] == stored.shape, stack.shape == stored.shape
    if stack.placed and same and _shares_a_qform(stack, stored):
        return replace(stack, affine=stored.affine, notes=[_BY_QFORM], placed=False)
    if stack.placed and not ((same or turned) and _needs_matching(stack, scan)):
        return _in_the_scans_unit(stack, stored)
    if not (same or turned):
        raise InputError(
            f"The mask {stack.name!r} states no geometry, and has the shape {stack.shape}, "
            f"where {scan.name!r} is stored as {stored.shape[::-1]}."
        )
    if doubt := _doubt(stored, turned and any_order, same, numbered):
        raise InputError(
            f"The mask {stack.name!r} states no geometry, and cannot be matched to {scan.name!r} "
            f"index by index, as {doubt}. {_SAVE_IT}"
        )
    how = "with its axes in reverse order to" if not same else "to"
    note = (
        f"The {'mask' if stored.placed else 'scan'} states no geometry, so the mask was matched "
        f"index by index {how} the scan as it is stored. Check that it is not flipped."
    )
    if _out_of_order(stored):
        note += (
            " Its slices are taken in the order of their positions, as SimpleITK reads a series, "
            "and not of their instance numbers."
        )
    affine = stored.affine if same else stored.affine[:, [2, 1, 0, 3]]
    notes = [note] if stack.placed else [*stack.notes, note]
    return replace(stack, affine=affine, notes=notes, placed=False)


def _shares_a_qform(stack: Stack, stored: StoredGrid) -> bool:
    """nibabel goes by the sform and SimpleITK often by the qform, and each writes what it read."""

    def agree(own: Affine | None, scans: Affine | None) -> bool:
        return own is not None and scans is not None and np.allclose(own, scans, atol=0.01)

    by_qform = agree(stack.affine, stored.space.qform) or agree(stack.space.qform, stored.affine)
    return by_qform and not agree(stack.affine, stored.affine)


def _in_the_scans_unit(stack: Stack, stored: StoredGrid) -> Stack:
    """Tools copy a header's numbers without its unit. That shows in the size of the voxels."""
    factor = stored.space.unit / stack.space.unit
    ratio = np.cbrt(abs(np.linalg.det(stack.affine) / np.linalg.det(stored.affine)))
    if factor == 1 or abs(np.log(ratio * factor)) >= abs(np.log(ratio)):
        return stack
    affine = np.diag([factor, factor, factor, 1]) @ stack.affine
    return replace(stack, affine=affine, notes=[*stack.notes, "It is taken in the scan's unit."])


def _needs_matching(stack: Stack, scan: Volume) -> bool:
    """Tools write 1 mm voxels at the origin when they are told nothing, or only the spacing."""
    if not scan.stored.placed:
        return True
    default = not stack.space.oriented or np.allclose(np.abs(stack.affine), np.eye(4))
    default = default or _has_spacing_alone(stack.affine, scan.stored.affine)
    own, theirs = corners(stack.shape[::-1], stack.affine), corners(*grid_of(scan))
    return default and not np.allclose(np.sort(own, axis=0), np.sort(theirs, axis=0), atol=0.01)


def _has_spacing_alone(own: Affine, scans: Affine) -> bool:
    """The scan's voxel size, and perhaps its directions, but an origin of zero."""
    if own[:3, 3].any() or np.allclose(own, scans, atol=0.01):
        return False
    axes, theirs = own[:3, :3], scans[:3, :3]
    sizes = np.sort(np.abs(axes.diagonal())), np.sort(np.linalg.norm(theirs, axis=0))
    upright = np.count_nonzero(axes) == 3 and np.allclose(sizes[0], sizes[1], rtol=0.02)
    return bool(upright or np.allclose(axes, theirs, atol=0.01))


def _out_of_order(stored: StoredGrid) -> bool:
    numbers = list(stored.plane_numbers or ())
    return numbers != sorted(numbers)


def _doubt(stored: StoredGrid, turned_array: bool, same: bool, numbered: bool) -> str | None:
    dicom = stored.origins is not None
    square = stored.shape[0] == stored.shape[1]
    if turned_array and stored.placed and (same or (dicom and square)):
        return "its shape fits with its axes in more than one order"
    if stored.origins is not None:
        gaps = np.linalg.norm(np.diff(stored.origins, axis=0), axis=1)
        if gaps.size and np.ptp(gaps) > 0.1 * gaps.mean():
            return "the scan's slices are unevenly spaced"
    if numbered and _out_of_order(stored):
        return "the scan's slices are numbered in another order than they lie"
    return None


def _with_channels_from_z(stack: Stack) -> Stack:
    """A channels x X x Y x Z array saved as it was: the file takes Z for its channels."""
    rows, columns, channels = stack.shape

    def planes() -> Iterator[tuple[int, int, NDArray[Any]]]:
        for index in range(stack.channels):
            block = np.stack([plane for *_, plane in islice(stack.planes, rows)])
            yield from ((channel, index, block[..., channel]) for channel in range(channels))

    shape = stack.channels, rows, columns
    return replace(stack, shape=shape, planes=planes(), channels=channels, placed=False)


def shown_stack(values: NDArray[Any], name: str, media: Media) -> Stack:
    """A mask from ``values`` indexed as ``media`` is shown, with any channels first or last."""
    shape, affine = grid_of(media)
    wanted = shape[1:] if media.kind == "image" else shape
    colours = values.shape in ((*wanted, 3), (*wanted, 4)) and values.dtype == np.uint8
    if media.kind == "image" and colours and values.max() > 1:
        return picture_stack(Image.fromarray(values), name, media)
    if (channels := _channels_first(values, [wanted])) is None:
        raise InputError(f"The mask has the shape {values.shape}, and {media.name!r} has {wanted}.")
    stack = as_stack(channels.reshape(len(channels), *shape), name)
    return replace(stack, affine=affine[:, [2, 1, 0, 3]])


def stored_stack(values: NDArray[Any], name: str, scan: Volume) -> Stack:
    """A mask from ``values`` that are indexed as the file of ``scan`` is."""
    shape = scan.stored.shape
    if values.ndim == 2 and 1 in shape:
        values = values[None]
    if (channels := _channels_first(values, [shape[::-1], shape])) is None:
        raise InputError(
            f"The mask {name!r} states no geometry, and has the shape {values.shape}, "
            f"where {scan.name!r} is stored as {shape[::-1]}."
        )
    return matched(as_stack(channels, name), scan, any_order=True)


def _channels_first(values: NDArray[Any], grids: list[tuple[int, ...]]) -> NDArray[Any] | None:
    axes = len(grids[0])
    while values.ndim > axes + 1 and values.shape[0] == 1:  # a batch of one
        values = values[0]
    if values.shape in grids:
        return values[None]
    if values.shape[1:] in grids:
        return values
    return np.moveaxis(values, -1, 0) if values.shape[:-1] in grids else None
