"""A scan as its file stores it, which every reader hands over, and the planes it is turned to."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from prunescope.core import limits
from prunescope.core.errors import InputError

Plane = Literal["axial", "coronal", "sagittal"]

DIRECTIONS: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
"""Where a plane's slices, rows and columns run to, in nibabel's letters for the patient's sides."""
OPPOSITE = dict(zip("LRAPSI", "RLPAIS", strict=True))

_ACROSS_RAS: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
_THICK = 1.5  # times a pixel's longer side. Scans of a whole block reach about 1.3

Floats = NDArray[np.float64]
Affine = Floats
"""4 x 4: voxel index to millimetres toward the patient's right, front and head (RAS)."""

AIR = -1000  # HU
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
NO_ORIENTATION = "The file states no orientation, so left and right may be swapped."
NO_SPACING = "The file states no voxel size, so 1 mm is assumed."


@dataclass(frozen=True, repr=False)
class Identity:
    """The DICOM UIDs by which a SEG or RTSTRUCT names its scan. They are never shown or stored."""

    spaces: frozenset[str] = frozenset()
    """Frames of reference."""
    series: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()
    """Also as UID/NUMBER, for each frame of a file that holds several."""
    phases: Mapping[int, frozenset[str]] = field(default_factory=dict)
    """The instances of the series' other phases, by the numbers that `load` takes."""


@dataclass(frozen=True, eq=False)
class Space:
    """What a header says of the patient's space, beside the affine."""

    oriented: bool = True
    """False if the patient's sides are only the format's default."""
    unit: float = 1
    """The millimetres that the header's own lengths were multiplied by."""
    qform: Affine | None = None
    """Where some tools put a NIfTI, if its sform says otherwise."""


UNORIENTED = Space(oriented=False)


@dataclass(frozen=True)
class StoredScan:
    name: str
    voxels: NDArray[Any]
    """In any axis order, which ``affine`` describes."""
    affine: Affine
    notes: list[str] = field(default_factory=list)
    origins: Floats | None = None
    """Where each plane along the third axis really starts, if the file says so plane by plane."""
    plane_numbers: Sequence[int] | None = None
    """The file's own numbers for those planes."""
    hounsfield: bool | None = None
    """Whether the values are HU, if the file says."""
    inverted: bool = False
    """Whether low values are to be shown white."""
    placed: bool = True
    """False for arrays and pictures, which have no place in the patient."""
    space: Space = Space()
    slice_axis: int | None = None
    """The axis along which the slices were taken, if the format says."""

    def __post_init__(self) -> None:
        finite = np.isfinite(self.affine).all() and (
            self.origins is None or np.isfinite(self.origins).all()
        )
        if not finite or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise InputError(f"{self.name!r} has an impossible voxel size or orientation.")


class StoredGrid(NamedTuple):
    """A `StoredScan` without its voxels: what a mask has to be matched against."""

    shape: tuple[int, ...]
    affine: Affine
    origins: Floats | None
    plane_numbers: Sequence[int] | None
    placed: bool
    space: Space


class Segment(NamedTuple):
    """A segment, as 3D Slicer lists it in a header."""

    name: str
    channel: int
    value: int | None
    """None if it has its channel to itself."""


@dataclass(frozen=True)
class Stack:
    """A file that is being read, one plane at a time."""

    name: str
    shape: tuple[int, ...]
    """Planes, rows and columns."""
    affine: Affine
    """Of columns, rows and planes."""
    planes: Iterator[tuple[int, int, NDArray[Any]]]
    """Each with its channel and its index. Those of one channel come in order."""
    channels: int = 1
    notes: list[str] = field(default_factory=list)
    placed: bool = True
    slope: float = 0
    """The step between the values that the file can hold, if it scales them."""
    segments: Sequence[Segment] = ()
    space: Space = Space()

    def first_planes(self) -> Iterator[NDArray[Any]]:
        return islice((plane for channel, _, plane in self.planes if not channel), self.shape[0])

    def first_channel(self) -> StoredScan:
        voxels = stack_planes(self.first_planes(), self.shape, self.name)
        notes = self.notes + first_of_several(self.channels)
        return StoredScan(
            self.name, voxels.T, self.affine, notes, placed=self.placed, space=self.space
        )


def first_of_several(count: int) -> list[str]:
    note = f"The file holds {count} time points or channels; the first is shown."
    return [note] if count > 1 else []


def check_shape(shape: Sequence[int], name: str) -> None:
    """Refuse an empty or oversized shape of planes, rows and columns."""
    if min(shape) < 1:
        raise InputError(f"{name!r} is damaged: its header gives it no voxels.")
    limits.VOXELS.check(math.prod(shape), f"{name!r} has")
    limits.PIXELS.check(math.prod(shape[1:]), f"A slice of {name!r} has")


def rescaled(plane: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    if (slope, intercept) == (1, 0):
        return plane
    with np.errstate(all="ignore"):
        return np.asarray(plane * np.float64(slope) + intercept)


def stack_planes(planes: Iterable[NDArray[Any]], shape: Sequence[int], name: str) -> NDArray[Any]:
    """Gather planes as int16 while that loses nothing, and otherwise as float32.

    Planes of bytes, which masks are, stay bytes.
    """
    voxels: NDArray[Any] = np.empty((0, *shape[1:]))
    for index, plane in enumerate(planes):
        with np.errstate(all="ignore"):
            if index == 0:
                voxels = allocate(shape, np.uint8 if plane.dtype == np.uint8 else np.int16, name)
            voxels[index] = plane
            if voxels.dtype != np.float32 and not np.array_equal(voxels[index], plane):
                earlier, voxels = voxels[:index], allocate(shape, np.float32, name)
                voxels[:index], voxels[index] = earlier, plane
                del earlier
    return voxels


def allocate(shape: Sequence[int], dtype: type, name: str) -> NDArray[Any]:
    limits.require_memory(math.prod(shape) * np.dtype(dtype).itemsize, name)
    return np.zeros(shape, dtype)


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


def turn_to(plane: Plane, affine: Affine) -> Floats:
    """3 x 2: for each axis of ``affine``, which of the plane's it becomes, and 1 or -1."""
    wanted = orientations.axcodes2ornt(DIRECTIONS[plane])
    return np.asarray(orientations.ornt_transform(orientations.io_orientation(affine), wanted))


def reorient(voxels: NDArray[Any], affine: Affine, plane: Plane) -> tuple[NDArray[Any], Affine]:
    """A view of ``voxels`` as the slices, rows and columns of ``plane``, and its affine."""
    turn = turn_to(plane, affine)
    turned = orientations.apply_orientation(voxels, turn)
    return turned, affine @ orientations.inv_ornt_aff(turn, voxels.shape)
