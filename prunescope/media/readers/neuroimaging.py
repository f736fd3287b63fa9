"""MGH, MINC 1, PAR/REC and AFNI, through nibabel. Their files may have any name."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.files import open_unpacked
from prunescope.media.pairs import data_beside
from prunescope.media.readers.numpy_file import as_stack
from prunescope.media.sniff import sniff
from prunescope.media.stored import Space, Stack

_FORMATS: dict[str | None, tuple[Any, str | None]] = {
    "mgh": (nibabel.MGHImage, None),
    "minc": (nibabel.Minc1Image, None),
    "parrec": (nibabel.parrec.PARRECImage, "REC"),
    "afni": (nibabel.brikhead.AFNIImage, "BRIK"),
}
"""The class that reads each, and the ending of its data file if it has one."""


@contextmanager
def open_neuroimage(path: Path) -> Iterator[Stack]:
    kind, ending = _FORMATS[sniff(path)]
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
