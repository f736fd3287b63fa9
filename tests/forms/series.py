"""The CT phantom as DICOM series in many forms."""

import gzip
import io

import numpy as np
from pydicom import Dataset, uid

from tests.forms.dicom_files import (
    compressed,
    ct_slice,
    dataset,
    dicom,
    dicom_bytes,
    series_files,
    slices_in,
)
from tests.forms.scans import AIR, DX, DY, DZ, phantom
from tests.forms.writing import zip_bytes


def add_dicom_series(forms):
    def add(name, files, why, expect="same"):
        forms.add(f"dicom_{name}.zip", zip_bytes(files), why, expect)

    hu = phantom()
    zs = range(hu.shape[2])
    plain = series_files([ct_slice(hu, z) for z in zs])
    add("plain", plain, "unsigned pixels, intercept -1024, names not zero-padded")
    shuffled = [ct_slice(hu, z * 7 % len(zs), number=len(zs) - z) for z in zs]
    add("shuffled", series_files(shuffled), "names and InstanceNumber disagree with position")
    disc = series_files([ct_slice(hu, z) for z in zs], "DICOM/ST0/SE0/IM{:04}")
    forms.add("dicom_disc", disc | {"README.TXT": b"Viewer"}, "nested folder, no extensions")
    forks = {f"__MACOSX/ct/._{z}.dcm": b"\0\5\26\7" + bytes(200) for z in zs}
    add("macos", forks | {"ct/.DS_Store": bytes(64)} | plain, "Finder's extra files")
    add("duplicate", plain | {"ct/3 copy.dcm": plain["ct/3.dcm"]}, "one slice twice")
    scout = ct_slice(
        hu,
        0,
        number=99,
        ImageOrientationPatient=[1, 0, 0, 0, 0, -1],
        ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
    )
    add("localizer", {"ct/00.dcm": dicom_bytes(scout)} | plain, "a scout shares the series UID")
    other = series_files([ct_slice(hu[::2, ::2], z, series=1) for z in range(3)], "ct/0{}.dcm")
    add("two_series", other | plain, "a short series comes first; the longest is wanted")
    add(
        "slice_rescale",
        series_files([ct_slice(hu, z, -1024 - 50 * z) for z in zs]),
        "each slice has its own intercept",
    )
    padded = np.where(hu == AIR, -32768 - 1024, hu.astype(int))
    add(
        "padding",
        series_files([ct_slice(padded, z, dtype="i2") for z in zs]),
        "padding of -32768 wraps round if rescaled in int16",
    )
    add("coronal", series_files(slices_in("coronal", hu)), "coronal slices", "opens")
    for name, codec in {"rle": "RLE", "jpeg_lossless": "JPEG", "jpeg2000": "JPEG2000"}.items():
        add(name, series_files([compressed(ct_slice(hu, z), codec) for z in zs]), "compressed")
    bare = {}
    for z in zs:
        Dataset(ct_slice(hu, z)).save_as(buffer := io.BytesIO(), implicit_vr=True)
        bare[f"{z}.ima"] = buffer.getvalue()
    add("no_preamble", bare, "old style: implicit VR, no DICM mark and no file meta")
    shared = dataset(
        PixelMeasuresSequence=[dataset(PixelSpacing=[DY, DX], SliceThickness=10)],
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[dataset(RescaleIntercept=-1024, RescaleSlope=1)],
    )
    places = [
        dataset(PlanePositionSequence=[dataset(ImagePositionPatient=[0, 0, z * DZ])])
        for z in reversed(zs)
    ]
    enhanced = dicom(
        (hu.T[::-1] + 1024).astype("u2"),
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=places,
    )
    forms.add("enhanced_multiframe.dcm", dicom_bytes(enhanced), "functional groups, head first")
    enhanced.Rows = enhanced.Columns = 65_000
    forms.add("absurd_size.dcm", dicom_bytes(enhanced), "claims 169 GB", "refuse")
    packed = {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in plain.items()}
    add("gzipped", packed, "each file is gzipped")
    add("gap", {k: v for k, v in plain.items() if k != "ct/9.dcm"}, "a slice is missing", "opens")
    add("none", {"report.txt": b"No images here."}, "no scan inside", "refuse")
    whole = zip_bytes(plain)
    forms.add("truncated.zip", whole[: len(whole) // 2], "interrupted download", "refuse")
