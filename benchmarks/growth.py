"""Time and peak memory to open an input and take its sample: at a usual size, and at ten times it.

Each is measured in a process of its own, on synthetic files.
"""

import math
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import av
import nibabel
import numpy as np
import pydicom
import pypdfium2 as pdfium
from PIL import Image

from benchmarks.measuring import measured
from prunescope import assets
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.media import load
from prunescope.media.sampling import take_sample

_PLANE = np.add.outer(np.arange(512), np.arange(512)).astype(np.int16) - 1000


def _photo(path: Path, megapixels: int) -> int:
    side = math.isqrt(megapixels * 10**6)
    Image.radial_gradient("L").resize((side, side)).convert("RGB").save(path, "JPEG")
    return 3 * side * side


def write_clip(path: Path, minutes: int) -> int:
    """1080p at 30 frames a second. Two seconds are encoded once, and their packets repeated."""
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast"})
        stream.width, stream.height = 1920, 1080
        packets = []
        for shade in range(60):
            pixels = np.full((1080, 1920, 3), 4 * shade, np.uint8)
            packets += stream.encode(av.VideoFrame.from_ndarray(pixels))
        packets += stream.encode()
        for tick in range(1800 * minutes):
            original = packets[tick % 60]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, original.time_base
            packet.pts = packet.dts = tick
            packet.is_keyframe = original.is_keyframe
            container.mux(packet)
    return 0


def _pdf(path: Path, pages: int) -> int:
    with closing(pdfium.PdfDocument.new()) as pdf:
        for _ in range(pages):
            pdf.import_pages(pdfium.PdfDocument(assets.FOLDER / "guide.pdf"), [0])
        pdf.save(path)
    return 0


def _nifti(path: Path, slices: int) -> int:
    voxels = np.broadcast_to(_PLANE[..., None], (512, 512, slices))
    path.write_bytes(nibabel.Nifti1Image(voxels, np.eye(4)).to_bytes())
    return voxels.nbytes


def write_series(path: Path, slices: int) -> int:
    path.mkdir()
    item = pydicom.Dataset()
    item.SOPClassUID, item.Modality = pydicom.uid.CTImageStorage, "CT"
    item.ImageOrientationPatient, item.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
    for z in range(slices):
        item.ImagePositionPatient = [0, 0, z]
        item.set_pixel_data(_PLANE, "MONOCHROME2", 16)
        item.save_as(path / str(z), enforce_file_format=True)
    return _PLANE.nbytes * slices


def _vast_png(path: Path, side: int) -> int:
    Image.new("1", (1, 1)).save(path, "PNG")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return 0


def _vast_nifti(path: Path, side: int) -> int:
    header = nibabel.Nifti1Header()
    header.set_data_shape((side,) * 3)
    path.write_bytes(header.binaryblock + bytes(100))
    return 0


def _crowded_zip(path: Path, files: int) -> int:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(files):
            archive.writestr(str(number), "")
    return 0


_CASES: list[tuple[str, Callable[[Path, int], int], tuple[int, ...]]] = [
    ("JPEG of {} megapixels", _photo, (10, 100)),
    ("{} minutes of 1080p", write_clip, (6, 60)),
    ("PDF of {} pages", _pdf, (10, 2000)),
    ("NIfTI, 512 × 512 × {}", _nifti, (200, 2000)),
    ("DICOM, 512 × 512 × {}", write_series, (200, 2000)),
    ("PNG of {} pixels a side", _vast_png, (20_000,)),
    ("NIfTI of {} voxels a side", _vast_nifti, (2000,)),
    ("Zip of {} files", _crowded_zip, (100_000,)),
]


def _open(path: Path) -> str:
    with suppress(InputError):
        sample = take_sample(load(path), Recipe(), 12)
        _ = sample.key, [sample.media.frame(index) for index in sample.frames]
        return "opened"
    return "refused"


def main() -> None:
    for title, write, sizes in _CASES:
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                stored = write(path := Path(folder) / "input", size)
                outcome, seconds, peak = measured(_open, path)
            ratio = f", {peak / stored:.2f} times its pixels" if stored else ""
            print(f"{title.format(size)}: {outcome} in {seconds:.2f} s, {peak / 1e6:.0f} MB{ratio}")


if __name__ == "__main__":
    main()
