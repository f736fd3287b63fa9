"""The three planes in which radiologists view a scan, and turning voxels to one of them."""

from typing import Any, Literal

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from prunescope.media.stored import Affine, StoredScan

Plane = Literal["axial", "coronal", "sagittal"]

DIRECTIONS: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
"""Where a plane's slices, rows and columns run to, in nibabel's letters for the patient's sides."""
OPPOSITE = dict(zip("LRAPSI", "RLPAIS", strict=True))

_ACROSS_RAS: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
_THICK = 1.5  # times a pixel's longer side. Scans of a whole block reach about 1.3


def acquired_plane(scan: StoredScan) -> Plane:
    """The plane in which a scan was taken, or axial if its file does not make that clear."""
    spacing = np.linalg.norm(scan.affine[:3, :3], axis=0)
    _, middle, longest = spacing.argsort().tolist()
    if scan.slice_axis is not None:
        axis = scan.slice_axis
    elif not (scan.placed or scan.space.oriented):  # pages and arrays are slices as they come
        return "axial"
    elif scan.voxels.shape.count(1) == 1:
        axis = scan.voxels.shape.index(1)
    elif spacing[longest] >= _THICK * spacing[middle]:
        axis = longest
    else:
        return "axial"
    return _ACROSS_RAS[int(orientations.io_orientation(scan.affine)[axis, 0])]


def turn_to(plane: Plane, affine: Affine) -> NDArray[np.float64]:
    """3 x 2: for each axis of ``affine``, which of the plane's it becomes, and 1 or -1."""
    wanted = orientations.axcodes2ornt(DIRECTIONS[plane])
    return np.asarray(orientations.ornt_transform(orientations.io_orientation(affine), wanted))


def reorient(voxels: NDArray[Any], affine: Affine, plane: Plane) -> tuple[NDArray[Any], Affine]:
    """A view of ``voxels`` as the slices, rows and columns of ``plane``, and its affine."""
    turn = turn_to(plane, affine)
    turned = orientations.apply_orientation(voxels, turn)
    return turned, affine @ orientations.inv_ornt_aff(turn, voxels.shape)
