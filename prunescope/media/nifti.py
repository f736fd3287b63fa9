"""NIfTI-1 and NIfTI-2, through nibabel, which accepts the skewed axes that ITK refuses."""

import gzip
from pathlib import Path

import nibabel
import numpy as np

from prunescope.errors import InputError
from prunescope.media.sniff import is_gzipped, read_head
from prunescope.media.volume import Volume

_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def read_nifti(path: Path) -> Volume:
    second_version = read_head(path)[4:7] == b"n+2"
    reader = nibabel.Nifti2Image if second_version else nibabel.Nifti1Image
    with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
        image = reader.from_stream(stream)
        header, notes = image.header, []
        if len(image.shape) < 2 or image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path.name!r} does not hold a scan of plain numbers.")
        if (count := int(np.prod(image.shape[3:]))) > 1:
            notes.append(f"The file holds {count} time points or channels; the first is shown.")
        first = (slice(None),) * min(3, len(image.shape)) + (0,) * len(image.shape[3:])
        voxels = np.atleast_3d(image.dataobj[first])

    if not (header["sform_code"] or header["qform_code"]):
        notes.append("The file states no orientation, so left and right may be swapped.")
    scale = _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
    affine = np.diag([scale, scale, scale, 1]) @ header.get_best_affine()
    if voxels.dtype == np.float64:
        voxels = voxels.astype(np.float32)
    return Volume(voxels, affine, path.name, notes)
