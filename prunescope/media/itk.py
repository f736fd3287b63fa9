"""NRRD and MetaImage, through SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK

from prunescope.errors import InputError
from prunescope.media.volume import LPS_TO_RAS, Volume


def read_nrrd(path: Path) -> Volume:
    return _read(path, "NrrdImageIO")


def read_metaimage(path: Path) -> Volume:
    return _read(path, "MetaImageIO")


def _read(path: Path, reader: str) -> Volume:
    try:
        image = SimpleITK.ReadImage(str(path), imageIO=reader)
    except RuntimeError as error:  # ITK's own text is a C++ trace
        raise InputError(
            f"{path.name!r} is damaged or cut off, or the data file that it names is missing."
        ) from error
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{path.name!r} is not a 3D scan with one value for each voxel.")
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return Volume(SimpleITK.GetArrayFromImage(image).T, LPS_TO_RAS @ affine, path.name)
