"""However a scan is stored, each voxel must end up at its own place in the patient."""

import os
import tempfile
from itertools import permutations, product
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import prunescope as ps
from prunescope.media.masks import load_mask
from prunescope.media.stored import reorient
from tests.forms.dicom_files import dicom, series_files
from tests.forms.writing import write
from tests.samples import AFFINE, phantom, write_nifti

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
AXIS_ORDERS = ["".join(c) for order in permutations(["LR", "AP", "SI"]) for c in product(*order)]
ACROSS = dict(zip("LRAPSI", np.repeat(["sagittal", "coronal", "axial"], 2), strict=True))
# STS_019 of theibsi/data_sets in both its forms, and the tilted head of neurolabusc/dcm_qa_ct.
REAL_SCANS = Path(os.environ.get("DATA", "$DATA")) / "ct"
real_scans = pytest.mark.skipif(not REAL_SCANS.is_dir(), reason="$DATA/ct holds no real scans")


def write_slices(folder, planes, axes, positions, spacing, **tags):
    """``axes`` and ``positions`` are in LPS."""
    items = [
        dicom(
            plane.astype("i2"),
            number + 1,
            ImageOrientationPatient=np.round(axes, 8).ravel().tolist(),
            ImagePositionPatient=np.round(position, 5).tolist(),
            PixelSpacing=np.round(spacing, 6).tolist(),
            **tags,
        )
        for number, (plane, position) in enumerate(zip(planes, positions, strict=True))
    ]
    return write(folder, series_files(items))


def as_dicom(nifti):
    image = nibabel.load(nifti)
    across, down, step, start = (LPS @ image.affine)[:3].T
    sizes = np.linalg.norm([across, down], axis=1)
    positions = [start + index * step for index in range(image.shape[2])]
    axes = np.array([across, down]) / sizes[:, None]
    return write_slices(nifti.parent / "d", image.get_fdata().T, axes, positions, sizes[::-1])


def through_itk(suffix):
    def convert(nifti):
        SimpleITK.WriteImage(SimpleITK.ReadImage(nifti), nifti.with_suffix(suffix))
        return nifti.with_suffix(suffix)

    return convert


def check_round_trip(convert, axes, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    with tempfile.TemporaryDirectory() as folder:
        nifti = write_nifti(Path(folder) / "s.nii", axes=axes, affine=turn @ AFFINE)
        scan, stored = ps.load(convert(nifti)), nibabel.load(nifti)
        if convert is not as_dicom:  # whose slices have no stored order
            assert np.array_equal(scan.as_stored(scan.voxels), stored.dataobj)
    plane = ACROSS[axes[2]] if convert is as_dicom else "axial"
    voxels, affine = reorient(phantom(), turn @ AFFINE, plane)
    assert scan.plane == plane
    assert np.array_equal(scan.voxels, voxels)
    assert scan.spacing == pytest.approx(nibabel.affines.voxel_sizes(affine), rel=1e-4)
    assert scan.affine == pytest.approx(affine, abs=1e-3)
    notes = [note for note in scan.notes if plane not in note]
    assert ["oblique" in note for note in notes] == [True] * any(degrees)


tilts = st.tuples(*[st.sampled_from([0, 0, -20, 7, 15])] * 3)


@settings(max_examples=60)
@given(st.sampled_from([Path, as_dicom]), st.sampled_from(AXIS_ORDERS), tilts)
def test_nifti_and_dicom_load_alike_in_any_axis_order(convert, axes, degrees):
    check_round_trip(convert, axes, degrees)


@settings(max_examples=10)
@given(st.sampled_from([".nrrd", ".nhdr", ".mha", ".mhd"]), st.sampled_from(AXIS_ORDERS), tilts)
def test_nrrd_and_metaimage_load_alike_in_any_axis_order(suffix, axes, degrees):
    check_round_trip(through_itk(suffix), axes, degrees)


def field(points):
    """Linear in position, so that linear interpolation is exact."""
    return points @ [3, 5, 7]


def tilted_slices(folder, heights, degrees):
    down = [0, np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))]
    rows, columns = np.indices((40, 30))
    plane = 2 * columns[..., None] * [1, 0, 0] + 3 * rows[..., None] * down
    positions = [np.array([0, 0, height]) for height in heights]
    planes = [field(plane + position).round() for position in positions]
    return write_slices(folder, planes, [[1, 0, 0], down], positions, [3, 2])


@pytest.mark.parametrize(
    ("heights", "degrees", "notes"),
    [
        (range(0, 40, 4), 18, ["gantry tilt of 18.0°", "oblique"]),
        (range(36, -4, -4), -25, ["gantry tilt of 25.0°", "oblique"]),
        ([0, 4, 8, 12, 13, 20, 27, 34], 0, ["uneven, from 1.0 to 7.0 mm"]),
        ([0, 4, 8, 12, 13, 20, 27, 34], 18, ["uneven", "gantry tilt", "oblique"]),
        ([0, 4, 8, 20, 24, 28], 0, ["2 slices are missing"]),
    ],
)
def test_tilt_and_uneven_gaps_leave_every_value_in_its_place(tmp_path, heights, degrees, notes):
    scan = ps.load(tilted_slices(tmp_path, heights, degrees))
    axes = scan.affine[:3, :3]
    assert axes.T @ axes == pytest.approx(np.diag(np.square(scan.spacing)), abs=1e-4)
    depth = np.ptp(heights) * np.cos(np.radians(degrees))
    assert (len(scan) - 1) * scan.spacing[0] == pytest.approx(depth)
    inside = np.s_[:, 8:-8]
    indices = np.moveaxis(np.indices(scan.voxels.shape), 0, -1)
    places = nibabel.affines.apply_affine(LPS @ scan.affine, indices)
    assert np.abs(scan.voxels - field(places))[inside].max() < 1.5
    assert all(part in note for part, note in zip(notes, scan.notes, strict=True))


@pytest.mark.parametrize("axes", ["LPS", "SAR"])
def test_a_sheared_mask_keeps_its_labels_and_goes_back_to_its_grid(tmp_path, axes):
    sheared = AFFINE.copy()
    sheared[1, 0] = 1.7
    labels = np.where(phantom() > 1000, 9, 0).astype("u1")
    scan = ps.load(write_nifti(tmp_path / "s.nii", axes=axes, affine=sheared))
    mask = load_mask(write_nifti(tmp_path / "m.nii", labels, axes, sheared), scan)
    assert list(mask.names) == [9]
    assert mask.sizes[9] == np.count_nonzero(labels)
    assert mask.notes == []
    assert scan.voxels[mask.labels == 9].min() > 600
    stored = nibabel.load(tmp_path / "m.nii")
    assert np.array_equal(scan.as_stored(mask.labels), stored.dataobj)
    assert scan.stored_affine == pytest.approx(stored.affine)


@real_scans
def test_one_real_scan_loads_alike_from_dicom_and_nifti():
    series, nifti = (ps.load(REAL_SCANS / n) for n in ("dicom_sarcoma_019", "sarcoma_019.nii.gz"))
    assert np.array_equal(series.voxels, nifti.voxels)
    assert series.affine == pytest.approx(nifti.affine, abs=1e-2)
    assert series.notes == nifti.notes == []


@real_scans
def test_a_real_tilted_head_keeps_its_length():
    head = ps.load(REAL_SCANS / "dicom_head_tilt")
    assert (len(head) - 1) * head.spacing[0] == pytest.approx(144.1, abs=0.1)
    assert "gantry tilt of 18.5°" in " ".join(head.notes)
