"""Time and peak memory to open a scan of 2,000 slices with 100 labels, and a study of 1,500 files.

Each is measured in a process of its own, on synthetic files. One label is the whole body.
"""

import gzip
import struct
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from benchmarks.growth import write_series
from benchmarks.measuring import measured
from prunescope.media import load
from prunescope.media.masks import load_mask

_SLICES, _SIDE, _LABELS = 2000, 512, 100


def _slices(label: int) -> range:
    return range(_SLICES) if label == 1 else range(18 * label, 18 * label + 200)


def _outline(label: int) -> NDArray[np.uint8]:
    plane = np.zeros((_SIDE, _SIDE), np.uint8)
    top, left = 40 + 100 * (label % 4), 40 + 100 * (label // 4 % 4)
    plane[np.s_[8:-8, 8:-8] if label == 1 else np.s_[top : top + 90, left : left + 90]] = 1
    return plane


def _write_nifti(path: Path, planes: Iterable[bytes], dtype: str) -> None:
    """``planes`` are packed one by one, as gzip allows, so that a repeated one costs nothing."""
    header = nibabel.Nifti1Header()
    header.set_data_shape((_SIDE, _SIDE, _SLICES))
    header.set_data_dtype(dtype)
    header.set_sform(np.diag([-1, -1, 1, 1]))
    path.write_bytes(b"".join([gzip.compress(header.binaryblock + bytes(4)), *planes]))


def _label_map(path: Path) -> None:
    outlines = {label: _outline(label) > 0 for label in range(1, _LABELS + 1)}

    def plane(z: int) -> bytes:
        values = np.zeros((_SIDE, _SIDE), np.int16)
        for label, inside in outlines.items():
            if z in _slices(label):
                values[inside] = label
        return gzip.compress(values.tobytes(), 1)

    _write_nifti(path, map(plane, range(_SLICES)), "i2")


def _file_for_each(path: Path) -> None:
    path.mkdir()
    empty = gzip.compress(bytes(_SIDE**2))
    for label in range(1, _LABELS + 1):
        marked = gzip.compress(_outline(label).tobytes())
        planes = (marked if z in _slices(label) else empty for z in range(_SLICES))
        _write_nifti(path / f"organ_{label}.nii.gz", planes, "u1")


def _item(**tags: Any) -> Dataset:
    item = Dataset()
    for tag, value in tags.items():
        setattr(item, tag, value)
    return item


def _seg(path: Path) -> None:
    frames = [(label, z) for label in range(1, _LABELS + 1) for z in _slices(label)]
    seg = _item(SOPClassUID=uid.SegmentationStorage, SOPInstanceUID="2.25.1", BitsAllocated=1)
    seg.Rows, seg.Columns, seg.NumberOfFrames = _SIDE, _SIDE, len(frames)
    seg.ImageOrientationPatient, seg.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
    seg.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=[0, 0, z])],
            SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=label)],
        )
        for label, z in frames
    ]
    seg.save_as(path, implicit_vr=True, enforce_file_format=True)
    with path.open("ab") as file:
        file.write(struct.pack("<HHI", 0x7FE0, 0x10, len(frames) * _SIDE**2 // 8))
        for label, _ in frames:
            file.write(np.packbits(_outline(label), bitorder="little").tobytes())


def _open(scan: Path, mask: Path | None) -> str:
    media, opened = load(scan), time.perf_counter()
    if mask is None:
        return f"{len(media)} slices"
    return f"{len(load_mask(mask, media).names)} labels in {time.perf_counter() - opened:.1f} s"


def _report(title: str, scan: Path, mask: Path | None = None) -> None:
    found, seconds, peak = measured(_open, scan, mask)
    print(f"{title}: {found}; in all {seconds:.1f} s and {peak / 1e6:.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_series(study := Path(folder, "study"), 1500)
        _report("Study", study)
    with tempfile.TemporaryDirectory() as folder:
        write_series(scan := Path(folder, "scan"), _SLICES)
        writers = {"Label map": _label_map, "SEG": _seg, "A file for each": _file_for_each}
        for title, write in writers.items():
            write(mask := Path(folder, title))
            _report(title, scan, mask)


if __name__ == "__main__":
    main()
