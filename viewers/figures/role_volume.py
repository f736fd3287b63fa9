"""A scan's token roles as a NIfTI label map, to lay over the scan in any other viewer."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from prunescope.core.roles import Role, role_maps
from prunescope.core.selection import Pruning, Selection
from prunescope.media.volume import Volume

RESAMPLED_FILE = "resampled-scan.nii.gz"
ABOUT_RESAMPLED = (
    "The series is tilted or has gaps, so the roles have the shape of the resampled scan, "
    f"{RESAMPLED_FILE}"
)

_LEGEND = "0 unsampled 1 dropped 2 merged 3 kept 4 anchor 5 retrieved 6 unencoded"
_NEVER_ENCODED = 6


def save_role_volume(volume: Volume, pruning: Pruning, path: Path) -> None:
    roles = np.zeros(volume.voxels.shape, np.uint8)
    for frame, plane in role_maps(pruning, volume.size).items():
        roles[frame] = plane
    if unencoded := set(pruning.selection.never_encoded):
        total = len(pruning.layout)
        encoded = Selection.keeping(set(range(total)) - unencoded, total)
        for frame, plane in role_maps(Pruning(pruning.layout, encoded), volume.size).items():
            roles[frame][plane == Role.DROPPED] = _NEVER_ENCODED
    image = _as_nifti(volume, roles)
    image.header.set_intent("label")
    image.header["descrip"] = _LEGEND
    nibabel.save(image, path)


def save_resampled_scan(volume: Volume, path: Path) -> None:
    """The voxels that the roles of a `resampled` scan lie on."""
    nibabel.save(_as_nifti(volume, volume.voxels), path)


def _as_nifti(volume: Volume, values: NDArray[Any]) -> nibabel.Nifti1Image:
    """The header is made afresh, so that no text from the source file's header gets out."""
    image = nibabel.Nifti1Image(volume.as_stored(values), volume.stored_affine)
    image.set_sform(volume.stored_affine, "scanner")
    image.header.set_xyzt_units("mm")
    return image
