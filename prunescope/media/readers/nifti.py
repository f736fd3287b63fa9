"""NIfTI, Analyze, MGH, MINC 1, PAR/REC and AFNI, through nibabel.

Unlike ITK, it accepts skewed axes. The files may have any name.
"""

import gzip
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from numpy.typing import NDArray

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.files import data_beside, open_unpacked
from prunescope.media.readers.arrays import as_stack
from prunescope.media.sniff import is_gzipped, read_head, sniff
from prunescope.media.stored import (
    NO_ORIENTATION,
    NO_SPACING,
    Affine,
    Space,
    Stack,
    check_shape,
    rescaled,
)

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and microns

_NEUROIMAGE_FORMATS: dict[str | None, tuple[Any, str | None]] = {
    "mgh": (nibabel.MGHImage, None),
    "minc": (nibabel.Minc1Image, None),
    "parrec": (nibabel.parrec.PARRECImage, "REC"),
    "afni": (nibabel.brikhead.AFNIImage, "BRIK"),
}
"""The class that reads each, and the ending of its data file if it has one."""


@contextmanager
def open_nifti(path: Path) -> Iterator[Stack]:
    header, single_file = _read_header(path)
    stated = header.get_data_shape()
    if stated[:4] == (1, 1, 1, 1) and len(stated) > 4:
        raise InputError(f"{path.name!r} is a CIFTI matrix, and not a scan.")
    if len(stated) < 2 or header.get_data_dtype().kind not in "iuf":
        raise InputError(f"{path.name!r} does not hold a scan of plain numbers.")
    shape = (*stated, 1)[:3][::-1]
    check_shape(shape, path.name)
    affine, space, notes = _geometry(header)
    channels, slope = math.prod(stated[3:]), header.get_slope_inter()[0] or 0
    offset = max(header.get_data_offset(), header.single_vox_offset if single_file else 0)
    limits.UNPACKED_BYTES.check(offset, f"The header of {path.name!r} has")

    data = path if single_file else data_beside(path, "img")
    with gzip.GzipFile(data) if is_gzipped(data) else data.open("rb") as stream:
        stream.seek(offset)
        planes = _planes(stream, header, (channels, *shape), data.name)
        yield Stack(path.name, shape, affine, planes, channels, notes, slope=slope, space=space)
        stream.read(1)  # at its end, gzip tests its checksum


def _read_header(path: Path) -> tuple[Any, bool]:
    """Extensions are left unread: they can be any size, and say nothing of the geometry."""
    head = read_head(path)
    kind: Any = nibabel.Spm99AnalyzeHeader
    if head[4:8] in (b"n+2\0", b"ni2\0"):
        kind = nibabel.Nifti2Header
    elif head[344:348] in (b"n+1\0", b"ni1\0"):
        kind = nibabel.Nifti1Header
    header = kind(head[: kind.sizeof_hdr], check=False)
    return header, kind is not nibabel.Spm99AnalyzeHeader and b"+" in header["magic"].item()


def _geometry(header: Any) -> tuple[Affine, Space, list[str]]:
    notes = []
    nifti = isinstance(header, nibabel.Nifti1Header)
    sform, qform = (nifti and header[code] > 0 for code in ("sform_code", "qform_code"))
    sizes = header["pixdim"]
    if not sform and not sizes[1 : 1 + min(3, header["dim"][0])].all():
        notes.append(NO_SPACING)
    sizes[1:4] = np.where(sizes[1:4] == 0, 1, np.abs(sizes[1:4]))
    sizes[0] = -1 if sizes[0] < 0 else 1
    unit = _MILLIMETRES.get(header["xyzt_units"] % 8, 1.0) if nifti else 1.0
    to_mm = np.diag([unit, unit, unit, 1])
    if not (sform or qform):
        return to_mm @ header.get_base_affine(), Space(False, unit), [*notes, NO_ORIENTATION]
    affine, other = to_mm @ (header.get_sform() if sform else header.get_qform()), None
    if sform and qform:
        with suppress(ValueError):  # a qform that is no rotation places the scan nowhere
            other = to_mm @ header.get_qform()
    if other is None or not (conflict := _conflict(affine, other, header["dim"][1:4])):
        return affine, Space(unit=unit), notes
    note = f"The sform and the qform {conflict}; the sform is used."
    return affine, Space(unit=unit, qform=other), [*notes, note]


def _conflict(sform: Affine, qform: Affine, shape: NDArray[Any]) -> str | None:
    """How the two differ, if they put any voxel in another's place."""
    if np.linalg.det(sform) * np.linalg.det(qform) < 0:
        return "are mirror images"
    corners = list(product(*((0, length - 1) for length in shape)))
    apart = np.linalg.norm(apply_affine(sform - qform, corners), axis=1).max()
    return f"lie up to {apart:.3g} mm apart" if apart > voxel_sizes(sform).min() / 2 else None


def _planes(
    stream: io.BufferedIOBase, header: Any, shape: tuple[int, ...], name: str
) -> Iterator[tuple[int, int, NDArray[Any]]]:
    dtype, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
    length = math.prod(shape[2:]) * dtype.itemsize
    for number in range(shape[0] * shape[1]):
        if len(content := stream.read(length)) < length:
            raise InputError(f"{name!r} is cut off: it holds fewer voxels than the header says.")
        plane = np.frombuffer(content, dtype).reshape(shape[2:])
        yield *divmod(number, shape[1]), rescaled(plane, slope or 1, intercept or 0)


@contextmanager
def open_neuroimage(path: Path) -> Iterator[Stack]:
    kind, ending = _NEUROIMAGE_FORMATS[sniff(path)]
    with open_unpacked(data_beside(path, ending) if ending else path) as data:
        try:
            image = kind.from_file_map(kind.make_file_map({"header": str(path), "image": data}))
            values = _values(image, path.name)
        except InputError:
            raise
        except Exception as error:  # whose message may quote the header, or name the folder
            raise InputError(f"{path.name!r} is damaged or cut off.") from error
        stack = as_stack(values.reshape(*values.shape[:3], -1).T, path.name)
        yield replace(stack, affine=image.affine, placed=True, space=Space())


def _values(image: Any, name: str) -> NDArray[Any]:
    """With the axes of the affine first."""
    shape = [int(length) for length in image.shape]
    if sum(length > 1 for length in shape[:3]) < 2:
        raise InputError(f"{name!r} holds values on a surface, and not a scan.")
    limits.VOXELS.check(math.prod(shape), f"{name!r} has")
    limits.require_memory(8 * math.prod(shape), name)
    values = np.asarray(image.dataobj)
    time_first = isinstance(image, nibabel.Minc1Image) and values.ndim == 4
    return np.moveaxis(values, 0, 3) if time_first else values
