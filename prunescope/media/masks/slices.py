"""How far each plane of a SEG or RTSTRUCT reaches. Neither lists the planes that are empty."""

import numpy as np
import scipy
from numpy.typing import NDArray

from prunescope.media.stored import Affine
from prunescope.media.volume import Volume

Floats = NDArray[np.float64]

SAME_PLANE_MM = 0.05
_ON_SLICE = 0.25  # of the gap between slices
_HOLE = 3.5  # times the gaps around it


def nearest_axis(scan: Volume, normal: Floats) -> int:
    return int(np.abs(normal @ scan.affine[:3, :3] / scan.spacing).argmax())


def gaps_between(depths: Floats) -> Floats:
    gaps = np.diff(np.sort(depths))
    return np.asarray(gaps[gaps > SAME_PLANE_MM])


def reaches(depths: Floats, normal: Floats, stated: float | None, scan: Volume) -> Floats:
    """N x 2: where each plane starts and ends along ``normal``, which is in RAS, in millimetres.

    Planes that lie on the scan's slices fill just those, whatever thickness is ``stated``: that
    is often the slices' own, which can be more or less than the gap between them.
    """
    axis = nearest_axis(scan, normal)
    step = abs(float(normal @ scan.affine[:3, axis]))
    closest = float(gaps_between(depths).min(initial=np.inf))
    if (slices := _slice_depths(scan, normal, axis)) is not None:
        gaps = np.diff(slices) if len(slices) > 1 else np.array([step])
        # The slices beside a hole in the series are no thicker than their neighbours.
        usual = scipy.ndimage.median_filter(gaps, 5, mode="constant", cval=gaps.min())
        gaps = np.where(gaps > _HOLE * usual, usual, gaps)
        halves = np.pad(gaps, 1, "edge")[: len(slices) + 1] / 2
        starts, ends = slices - halves[:-1], slices + halves[1:]
        nearest = np.searchsorted((slices[1:] + slices[:-1]) / 2, depths)
        within = (starts[0] < depths) & (depths < ends[-1])
        on_slices = (np.abs(depths - slices[nearest])[within] <= _ON_SLICE * gaps.min()).all()
        coarser = stated and abs(closest - stated) < 0.1 * stated and stated > 1.1 * gaps.max()
        if on_slices and not coarser:
            own = np.column_stack([starts[nearest], ends[nearest]])
            return np.where(within[:, None], own, np.add.outer(depths, [-step / 2, step / 2]))
    thickness = min(stated or step, closest)
    return np.add.outer(depths, [-thickness / 2, thickness / 2])


def slab(origin: Floats, down: Floats, across: Floats, normal: Floats, reach: Floats) -> Affine:
    """The affine of a plane through ``origin``, moved along ``normal`` to fill ``reach``."""
    affine = np.eye(4)
    centre = origin + (reach.mean() - origin @ normal) * normal
    affine[:3] = np.column_stack([normal * (reach[1] - reach[0]), down, across, centre])
    return affine


def _slice_depths(scan: Volume, normal: Floats, axis: int) -> Floats | None:
    """Of the slices as they were before any resampling. None if they lie at a slant."""
    if abs(normal @ scan.affine[:3, axis]) < 0.9999 * scan.spacing[axis]:
        return None
    origins, stored = scan.stored.origins, scan.stored.affine[:3, :2]
    if origins is None or np.abs(normal @ stored / np.linalg.norm(stored, axis=0)).max() > 0.1:
        steps = np.outer(range(scan.voxels.shape[axis]), scan.affine[:3, axis])
        origins = scan.affine[:3, 3] + steps
    return np.sort(origins @ normal)
