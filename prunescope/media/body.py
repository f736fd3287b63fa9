"""Where the patient lies in a scan, apart from the air around and the table beneath."""

import math
import threading
from dataclasses import dataclass

import numpy as np
import scipy  # its parts load on first use, which the page does not wait for
import skimage
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from prunescope.core.layout import Box, PixelBox
from prunescope.media.volume import Volume

Flags = NDArray[np.bool_]

_SKIN_HU, _LUNG_HU = -500, -930
_CELL_MM, _MARGIN_MM = 2.5, 5
_SHELL_MM, _PLATE_MM = 7, 20  # of a table
_MOST_SLICES, _LEAST_CELLS = 128, 64
_IN_PLANE = np.pad(np.ones((1, 3, 3), bool), [(1, 1), (0, 0), (0, 0)])


@dataclass(frozen=True)
class Body:
    inside: Flags
    """For every ``steps``-th slice, row and column. The lungs are inside."""
    steps: tuple[int, ...]
    box: PixelBox
    """Around it on all slices."""

    def share(self, frame: int, box: Box) -> float:
        """How much of ``box`` it fills."""
        plane = self.inside[min(round(frame / self.steps[0]), len(self.inside) - 1)]
        left, right = (max(0, math.ceil(edge / self.steps[2])) for edge in box[::2])
        top, bottom = (max(0, math.ceil(edge / self.steps[1])) for edge in box[1::2])
        cells = plane[top : max(bottom, top + 1), left : max(right, left + 1)]
        return float(cells.mean()) if cells.size else 0.0


@cached(
    LRUCache(8), lambda scan: (scan.fingerprint, scan.plane, scan.in_hounsfield), threading.Lock()
)
def body_of(scan: Volume) -> Body:
    """All of the scan, if it shows no patient or nothing around one."""
    in_plane = (
        max(1, min(round(_CELL_MM / mm), length // _LEAST_CELLS))
        for mm, length in zip(scan.spacing[1:], scan.size[::-1], strict=True)
    )
    steps = math.ceil(len(scan) / _MOST_SLICES), *in_plane
    values = np.ascontiguousarray(scan.voxels[:: steps[0], :: steps[1], :: steps[2]])
    slice_mm, row_mm, column_mm = np.multiply(steps, scan.spacing).tolist()
    tissue = values > (
        _SKIN_HU if scan.in_hounsfield else skimage.filters.threshold_triangle(values.ravel())
    )
    if scan.plane == "axial":
        inside = _enclosed(_without_table(tissue, [row_mm, column_mm]))
    else:  # only in axial sections is a table thin, and a lung not cut open by the scan's ends
        axial = _enclosed(_without_table(tissue.swapaxes(0, 1), [slice_mm, column_mm]))
        inside = _enclosed(axial.swapaxes(0, 1))
    if not inside.any() or (scan.in_hounsfield and _ends_in_lung(values)):
        return Body(np.ones_like(inside), steps, (0, 0, *scan.size))

    def ends(axis: int) -> tuple[int, int]:
        found = np.flatnonzero(inside.any(axis=(0, 3 - axis))) * steps[axis]
        margin = math.ceil(_MARGIN_MM / scan.spacing[axis]) + steps[axis] - 1
        last = scan.voxels.shape[axis]
        return max(0, int(found[0]) - margin), min(last, int(found[-1]) + margin + 1)

    (top, bottom), (left, right) = ends(1), ends(2)
    return Body(inside, steps, (left, top, right, bottom))


def _without_table(tissue: Flags, cells_mm: list[float]) -> Flags:
    """Parts that are somewhere thicker than a table."""
    ndimage = scipy.ndimage
    shell, plate = (
        (1, *(2 * max(1, round(thickness / mm / 2)) + 1 for mm in cells_mm))
        for thickness in (_SHELL_MM, _PLATE_MM)
    )
    parts, _ = ndimage.label(ndimage.grey_opening(tissue, shell))
    thick = np.isin(parts, parts[ndimage.grey_erosion(parts > 0, plate)])
    # A thin chest wall went with the table's shell, and has to come back to enclose the lung.
    return np.asarray(ndimage.grey_dilation(thick, shell) & tissue)


def _enclosed(walls: Flags) -> Flags:
    """The walls, and all that they enclose within each plane along the first axis."""
    outside = np.pad(~walls, [(0, 0), (1, 1), (1, 1)], constant_values=1)
    air, _ = scipy.ndimage.label(outside, _IN_PLANE)
    return np.asarray(air != air[:, :1, :1])[:, 1:-1, 1:-1]


def _ends_in_lung(values: NDArray[np.number]) -> bool:
    """Whether lung reaches the edge of the field of view, as in a scan of the heart or a nodule."""
    _, height, width = values.shape
    rows, columns = np.ogrid[:height, :width]
    reach = np.hypot((2 * rows + 1) / height - 1, (2 * columns + 1) / width - 1)
    rim = np.pad(np.zeros_like(reach, bool)[1:-1, 1:-1], 1, constant_values=True)[:height, :width]
    corners = values[:, reach > 1.05]
    if corners.size and corners.min() == corners.max():  # a round field, with padding outside it
        rim = (reach > 0.9) & (reach < 0.95)
    dark = (edge := values[:, rim])[edge < _SKIN_HU]
    return bool(dark.size and np.median(dark) > _LUNG_HU)
