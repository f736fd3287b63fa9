"""Small inputs, in memory and as files."""

from fractions import Fraction
from pathlib import Path

import av
import nibabel
import numpy as np
import pydicom
from PIL import Image

from prunescope import assets

COFFEE = assets.FOLDER / "coffee.png"
CLIP = assets.FOLDER / "cockatoo.mp4"
GUIDE = assets.FOLDER / "guide.pdf"
CHEST = assets.FOLDER / "chest_ct.nii.gz"
CHEST_LABELS = assets.FOLDER / "chest_ct_labels.nii.gz"
NODULE = assets.EXAMPLES[-1]
EXAMPLE = {"image": COFFEE, "video": CLIP, "volume": CHEST}
KINDS = list(EXAMPLE)
STORED = Path(__file__).parent / "records" / "stored"
"""A file of every format and version, as a release wrote it."""

SPACING = (5.0, 3.0, 2.0)
# Voxel (toward head, toward back, toward left) -> RAS millimetres.
AFFINE = np.array([[0, 0, -2, 40], [0, -3, 0, 30], [5, 0, 0, -10], [0, 0, 0, 1]], dtype=float)


def phantom():
    """HU with no symmetry: a body, and a marker toward the head, the front and the left."""
    voxels = np.full((10, 24, 32), -1000, np.int16)
    voxels[:, 3:21, 4:28] = np.random.default_rng(0).integers(-100, 100, (10, 18, 24))
    voxels[7:9, 5:8, 22:26] = 1500
    return voxels


def write_nifti(path, voxels=None, axes="RAS", affine=AFFINE):
    image = nibabel.Nifti1Image(phantom() if voxels is None else voxels, affine)
    turn = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(affine), nibabel.orientations.axcodes2ornt(axes)
    )
    nibabel.save(image.as_reoriented(turn), path)
    return path


def write_dicom(folder, voxels=None, **tags):
    """Axial slices whose names and instance numbers both run against their positions."""
    folder.mkdir(parents=True, exist_ok=True)
    voxels = phantom() if voxels is None else voxels
    for z, plane in enumerate(voxels):
        number = len(voxels) - z
        item = pydicom.Dataset()
        item.update(
            {
                "SOPClassUID": pydicom.uid.CTImageStorage,
                "Modality": "CT",
                "SeriesInstanceUID": "2.25.7",
                "InstanceNumber": number,
                "ImagePositionPatient": [-40, -30, 5 * z - 10],
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": [3, 2],
                "RescaleIntercept": -1024,
                "RescaleSlope": 1,
                **tags,
            }
        )
        item.set_pixel_data((plane + 1024).astype(np.uint16), "MONOCHROME2", 16)
        item.save_as(folder / f"{item.SeriesInstanceUID}-{number}", enforce_file_format=True)
    return folder


def write_picture(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def write_clip(path, frames, codec="libx264", ticks=None, muxer=None, **options):
    """Ten ticks a second. The codec ``ffv1`` is lossless."""
    with av.open(path, "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=10, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "bgr0" if codec == "ffv1" else "yuv420p"
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
