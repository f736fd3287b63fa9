"""Pairs of files, discs, several series, and values that are not HU."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from pydicom import uid
from pydicom.fileset import FileSet

import prunescope as ps
from prunescope.media.stored import stack_planes
from tests.forms import all_forms
from tests.forms.dicom_files import compressed, ct_slice, dicom_bytes, series_files
from tests.forms.scans import phantom as stored_phantom
from tests.forms.writing import write, zip_bytes
from tests.samples import AFFINE, phantom, write_dicom, write_nifti

HU = stored_phantom()


@pytest.mark.parametrize(("header", "data"), [("s.hdr", "s.img"), ("s.mhd", "s.raw")])
def test_a_pair_opens_from_either_file_or_both(tmp_path, header, data):
    (pair := tmp_path / "pair").mkdir()
    SimpleITK.WriteImage(SimpleITK.ReadImage(write_nifti(tmp_path / "s.nii")), pair / header)
    zipped = zip_bytes({f"case/{path.name}": path.read_bytes() for path in pair.iterdir()})
    both = [pair / data, pair / header]
    for source in (*both, both, pair, write(tmp_path / "pair.zip", zipped)):
        assert np.array_equal(ps.load(source).voxels, phantom())
    (pair / data).unlink()
    with pytest.raises(ps.InputError, match=f"give its data file '{data}'"):
        ps.load(pair / header)


def test_analyze_and_big_endian_files_open(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(HU, np.diag([-3, 4, 7.5, 1])), tmp_path / "old.img")
    write(tmp_path / "old.img.gz", gzip.compress((tmp_path / "old.img").read_bytes()))
    (tmp_path / "old.img").unlink()
    old = ps.load(tmp_path / "old.hdr")
    assert (old.spacing, old.voxels.max()) == ((7.5, 4, 3), 2000)
    assert "no orientation" in old.notes[0]
    header = nibabel.Nifti1Header(endianness=">")
    nibabel.save(nibabel.Nifti1Image(phantom(), AFFINE, header), tmp_path / "big.nii")
    assert np.array_equal(ps.load(tmp_path / "big.nii").voxels, phantom())


def test_a_disc_opens_from_its_folder_or_its_dicomdir(tmp_path):
    disc, tags = (
        FileSet(),
        {"PatientID": "1", "StudyID": "1", "StudyDate": "20200101", "StudyTime": "12"},
    )
    for z in range(4):
        disc.add(ct_slice(HU, z, **tags))
    disc.write(tmp_path)
    write(tmp_path / "viewer" / "logo.png", all_forms()["reference.png"].content)
    for source in (tmp_path, tmp_path / "DICOMDIR"):
        scan = ps.load(source)
        assert np.array_equal(scan.voxels, HU.T[:4])
        assert scan.notes == []


def test_another_series_can_be_picked_and_is_recorded(tiny, tmp_path):
    write_dicom(tmp_path, phantom()[:3], SeriesNumber=4, SeriesDescription="Jo Doe")
    write_dicom(tmp_path, SeriesNumber=9, SeriesInstanceUID="2.25.8")
    longest = ps.load(tmp_path)
    assert (len(longest), longest.series) == (10, 2)
    assert longest.all_series == {
        1: "CT, Jo Doe, 3 slices of 32 × 24",
        2: "CT, 10 slices of 32 × 24",
    }
    run = tiny.run(longest, "?", series=1, max_new_tokens=1)
    assert (run.input.series, run.input.frames) == (1, [0, 1, 2])
    assert "Series 1 of 2 is shown" in run.input.notes[0]
    assert "Doe" not in run.to_json()
    with pytest.raises(ps.InputError, match=r"no series 3\. It has 1: 3 slices"):
        ps.load(tmp_path, series=3)
    with pytest.raises(ps.InputError, match="single input"):
        ps.load(write_nifti(tmp_path / "s.nii"), series=2)


def test_of_several_time_points_the_first_is_shown(tmp_path):
    late = [ct_slice(HU + 100, z, number=z + 11) for z in range(4)]
    scan = ps.load(write(tmp_path, series_files(late + [ct_slice(HU, z) for z in range(4)])))
    assert np.array_equal(scan.voxels, HU.T[:4])
    assert scan.notes == ["The series holds 2 time points or echoes; the first is shown."]


def test_slices_with_no_position_follow_their_numbers(tmp_path):
    slices = [ct_slice(HU, z, ImagePositionPatient=None) for z in (2, 0, 3, 1)]
    scan = ps.load(write(tmp_path, series_files(slices)))
    assert np.array_equal(scan.voxels, HU.T[:4])
    assert "no position" in scan.notes[0]


@pytest.mark.parametrize("codec", ["JPEG", "JPEGLS", "deflate"])
def test_signed_values_survive_compression(tmp_path, codec):
    item = ct_slice(HU, 16, intercept=0, dtype="i2")
    if codec == "deflate":
        item.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    else:
        item = compressed(item, codec)
    assert np.array_equal(ps.load(write(tmp_path / "s", dicom_bytes(item))).voxels[0], HU.T[16])


def test_the_modality_says_whether_values_are_hu(tmp_path):
    tissue = phantom().clip(0, 80)
    assert ps.load(write_dicom(tmp_path / "ct", tissue)).window == (-1000, 400)
    mri = ps.load(write_dicom(tmp_path / "mr", Modality="MR"))
    assert not mri.in_hounsfield
    assert "are not HU" in mri.notes[0]


def test_one_bright_voxel_does_not_darken_an_mri(tmp_path):
    voxels = (phantom().clip(max=200) + 1000).astype("u2")
    voxels[0, 0, 0] = 60_000
    mri = ps.load(write_nifti(tmp_path / "s.nii", voxels))
    assert np.array_equal(mri.voxels, voxels)
    assert mri.frame(3)[12, 16, 0] > 180


def test_further_dimensions_of_an_nrrd_are_noted(tmp_path):
    image = SimpleITK.ReadImage(write_nifti(tmp_path / "s.nii"))
    for several in (SimpleITK.JoinSeries(image, image + 1), SimpleITK.Compose(image, image + 1)):
        SimpleITK.WriteImage(several, tmp_path / "s.nrrd")
        scan = ps.load(tmp_path / "s.nrrd")
        assert np.array_equal(scan.voxels, phantom())
        assert "2 time points or channels" in scan.notes[-1]


@pytest.mark.parametrize(
    ("last", "dtype"), [(7.0, "i2"), (0.5, "f4"), (40_000, "f4"), (np.nan, "f4")]
)
def test_planes_are_held_in_the_smallest_type_that_is_exact(last, dtype):
    planes = [np.full((2, 2), value, float) for value in (-1000, 3, last)]
    voxels = stack_planes(planes, (3, 2, 2), "s")
    assert voxels.dtype == dtype
    assert np.array_equal(voxels, planes, equal_nan=True)
