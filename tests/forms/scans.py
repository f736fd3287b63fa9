"""One CT phantom in many single-file forms."""

import gzip
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK
from nibabel.affines import from_matvec

from tests.forms.writing import patched, zip_bytes

AIR = -1000
DX, DY, DZ = 3.0, 4.0, 7.5  # mm; all different, so that swapped axes show
AFFINE = np.diag([-DX, -DY, DZ, 1.0])  # phantom index (left, posterior, superior) to RAS


def phantom():
    """HU indexed (left, posterior, superior); the 2000 HU marker is left-anterior-superior."""
    x, y, z = np.ogrid[-1:1:64j, -1:1:40j, -1:1:20j]
    hu = np.where((x / 0.9) ** 2 + (y / 0.8) ** 2 < 1, 40 + 30 * z, AIR).astype(np.int16)
    hu[((x + 0.4) / 0.25) ** 2 + (y / 0.4) ** 2 + (z / 0.7) ** 2 < 1] = -800  # right lung
    hu[28:36, 28:33, :] = 700  # spine
    hu[44:50, 10:15, 15:18] = 2000
    return hu


# For each plane, a phantom's array as the slices that radiologists see, and their grid: from a
# column, row and slice to LPS. The head is at the top, and in a sagittal slice the front at left.
_TOP = [0, 0, 19 * DZ]
PLANES = {
    "axial": (lambda values: values.T, from_matvec(np.diag([DX, DY, DZ]))),
    "coronal": (
        lambda values: values.transpose(1, 2, 0)[:, ::-1],
        from_matvec(np.array([[DX, 0, 0], [0, 0, DY], [0, -DZ, 0]]), _TOP),
    ),
    "sagittal": (
        lambda values: values.transpose(0, 2, 1)[:, ::-1],
        from_matvec(np.array([[0, 0, DX], [DY, 0, 0], [0, -DZ, 0]]), _TOP),
    ),
}


def nifti_bytes(data, affine=AFFINE, axes="", sform=1, qform=1):
    image = nibabel.Nifti1Image(data, affine)
    if axes:
        start, end = nibabel.io_orientation(affine), nibabel.orientations.axcodes2ornt(axes)
        image = image.as_reoriented(nibabel.orientations.ornt_transform(start, end))
    header = image.header
    header.set_sform(image.affine if sform else None, sform)
    header.set_qform(image.affine if qform else None, qform)
    header.set_xyzt_units("mm")
    return nibabel.Nifti1Image(image.dataobj, None, header).to_bytes()


def itk_bytes(image, suffix, compressor=""):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"image{suffix}"
        SimpleITK.WriteImage(image, str(path), useCompression=True, compressor=compressor)
        return path.read_bytes()


def add_volume_files(forms):
    def add(name, data, why, expect="same"):
        forms.add(name, gzip.compress(data, mtime=0), why, expect, tolerance=0.5)

    hu = phantom()
    nii = nifti_bytes(hu, axes="RAS")
    add("reference.nii.gz", nii, "CT phantom with a left-anterior-superior marker")
    add("UPPER CASE.NII.GZ", nii, "upper case and a space in the name")
    add("copy.nii (1).gz", nii, "a browser's second download splits the double extension")
    for axes in ("LPS", "LAS", "RPI", "PIL", "SAR"):
        add(f"axes_{axes}.nii.gz", nifti_bytes(hu, axes=axes), f"stored in {axes} order")
    add("qform_only.nii.gz", nifti_bytes(hu, axes="LPI", sform=0), "sform code 0")
    skewed = AFFINE.copy()
    skewed[0, 2] = 0.02
    add("skewed_sform.nii.gz", nifti_bytes(hu, skewed, qform=0), "axes not quite orthogonal")
    add("singleton_4d.nii.gz", nifti_bytes(hu[..., None]), "shape (x, y, z, 1)")
    scaled = nifti_bytes(((hu + 1024) * 2).astype(np.uint16))
    add("scaled_uint16.nii.gz", patched(scaled, 112, "=2f", 0.5, -1024), "scl_slope, scl_inter")
    add("nan_background.nii.gz", nifti_bytes(np.where(hu == AIR, np.nan, hu)), "NaN for air")
    metres = nifti_bytes(hu, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    add("metres.nii.gz", patched(metres, 123, "B", 1), "spacing declared in metres")
    add("nifti2.nii.gz", nibabel.Nifti2Image(hu, AFFINE).to_bytes(), "NIfTI-2 header")
    forms.add("plain.nii", nii, "uncompressed")
    forms.add("not_gzipped.nii.gz", nii, "named .gz but uncompressed")
    forms.add("slope_zero.nii", patched(nii, 112, "=2f", 0, 0), "slope 0 means no scaling")
    forms.add("zipped_nifti.zip", zip_bytes({"case/ct.nii": nii}), "one NIfTI in a zip")
    image = SimpleITK.GetImageFromArray(hu.T)
    image.SetSpacing((DX, DY, DZ))
    for suffix in (".nrrd", ".mha"):
        forms.add(f"itk{suffix}", itk_bytes(image, suffix), "LPS world coordinates")
    mgh = nibabel.MGHImage(hu, AFFINE).to_bytes()
    add("freesurfer.mgz", mgh, "FreeSurfer's format")
    forms.add("truncated.mgh", mgh[: len(mgh) // 2], "interrupted download", "refuse")
    add("no_orientation.nii.gz", nifti_bytes(hu, sform=0, qform=0), "both codes 0", "opens")
    add("one_slice.nii.gz", nifti_bytes(hu[:, :, :1]), "a single slice", "opens")
    add("constant.nii.gz", nifti_bytes(hu * 0), "no intensity range", "opens")
    add("not_hu.nii.gz", nifti_bytes((hu - AIR) / 3000), "already scaled to 0..1", "opens")
    add("time_series.nii.gz", nifti_bytes(np.stack([hu] * 3, -1)), "three time points", "opens")
    add("absurd_size.nii.gz", patched(nii, 42, "=3h", *[30_000] * 3), "claims 54 TB", "refuse")
    add("all_nan.nii.gz", nifti_bytes(hu * np.nan), "nothing to show", "refuse")
    add("table.nii.gz", b"id,label\n1,2\n" * 50, "wrong content", "refuse")
    whole = gzip.compress(nii, mtime=0)
    forms.add("truncated.nii.gz", whole[: len(whole) // 2], "interrupted download", "refuse")
    forms.add("empty.nii", b"", "no bytes", "refuse")
