"""Pairs of files, discs, several series, and values that are not HU."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from pydicom import uid
from pydicom.fileset import FileSet

import prunescope as ps
from prunescope.media.masks import with_points
from prunescope.media.stored import stack_planes
from tests.forms import all_forms
from tests.forms.dicom_files import compressed, ct_slice, dataset, dicom, dicom_bytes, series_files
from tests.forms.scans import DX, DY, DZ
from tests.forms.scans import phantom as stored_phantom
from tests.forms.writing import write, zip_bytes
from tests.media.checks import said
from tests.samples import AFFINE, phantom, write_dicom, write_nifti

HU = stored_phantom()
NIBABELS = Path(nibabel.__file__).parent / "tests" / "data"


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
    assert old.spacing == (7.5, 4, 3)
    assert old.voxels.max() == 2000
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
    assert len(longest) == 10
    assert longest.series == 2
    assert longest.all_series == {
        1: "CT, Jo Doe, 3 slices of 32 × 24",
        2: "CT, 10 slices of 32 × 24",
    }
    run = tiny.run(longest, "?", series=1, max_new_tokens=1)
    assert run.input.series == 1
    assert run.input.frames == [0, 1, 2]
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


@pytest.mark.parametrize(("unit", "in_hounsfield"), [("Z_EFF", False), ("HU", True), ("US", True)])
def test_a_cts_rescale_type_says_whether_values_are_hu(tmp_path, unit, in_hounsfield):
    scan = ps.load(write_dicom(tmp_path, RescaleType=unit))
    assert scan.in_hounsfield == in_hounsfield
    assert ("are not HU" in said(scan)) != in_hounsfield


def padded(values, value, **tags):
    stored = values.astype("i2")
    stored[:8, :8] = value
    item = dicom(stored.T, **tags)
    item.add_new("PixelPaddingValue", "SS", value)
    return ps.load(dicom_bytes(item))


def test_an_mris_padding_is_background():
    mri = padded(HU[:, :, 9] + 1100, -32768, Modality="MR")
    assert mri.window == (100, 1800)
    assert not mri.frame(0)[:8, :8].any()


def test_a_cts_bright_padding_is_air_and_metal_of_that_value_is_not():
    hu = np.where(HU[:, :, 16] == 2000, 3071, HU[:, :, 16])
    ct = padded(hu + 1024, 4095, RescaleIntercept=-1024, RescaleSlope=1)
    hu[:8, :8] = -1000
    assert np.array_equal(ct.voxels[0], hu.T)


@pytest.mark.parametrize(("modality", "value"), [("CT", -2000), ("MR", 0)])
def test_padding_that_is_already_dark_keeps_its_value(modality, value):
    scan = padded(HU[:, :, 9] + 1100, value, Modality=modality)
    assert scan.voxels.dtype == np.int16
    assert scan.voxels[0, 0, 0] == value


def test_a_modality_look_up_table_is_applied():
    table = dataset(LUTDescriptor=[3, 1, 16])
    table.add_new("LUTData", "US", [10, 40, 900])
    item = dicom(np.array([[0, 1], [2, 3]], "u2"), ModalityLUTSequence=[table])
    assert ps.load(dicom_bytes(item)).voxels.tolist() == [[[10, 10], [40, 900]]]


@pytest.mark.parametrize(("step", "gates"), [(DZ, 1), (-DZ, 1), (DZ, 2)])
def test_a_spect_lies_where_its_detector_says(step, gates):
    place = {"ImagePositionPatient": [5, 6, 70], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    spect = dicom(
        np.concatenate([HU.T + gate for gate in range(gates)]),
        Modality="NM",
        ImageType=["ORIGINAL", "PRIMARY", "RECON GATED TOMO" if gates > 1 else "RECON TOMO"],
        PixelSpacing=[DY, DX],
        SpacingBetweenSlices=step,
        SliceVector=list(range(1, 21)) * gates,
        TimeSlotVector=np.repeat(range(1, gates + 1), 20).tolist(),
        DetectorInformationSequence=[dataset(**place)],
    )
    scan = ps.load(dicom_bytes(spect))
    marker = with_points(None, (5 + 46 * DX, 6 + 12 * DY, 70 + 16 * step, 2), scan)
    assert len(scan) == 20
    assert scan.voxels[marker.labels == 1].tolist() == [2000]


@pytest.mark.parametrize("tag", ["FrameReferenceTime", "ImageIndex"])
def test_of_a_dynamic_pet_the_earliest_is_shown_however_it_is_numbered(tmp_path, tag):
    slices = [
        ct_slice(HU + time, z, number=20 - 5 * time + z, Modality="PT", **{tag: 5 * time + z + 1})
        for time, z in np.ndindex(3, 5)
    ]
    assert np.array_equal(ps.load(write(tmp_path, series_files(slices))).voxels, HU.T[:5])


def test_gzipped_dicom_opens_unless_it_holds_too_much(monkeypatch):
    packed = gzip.compress(dicom_bytes(ct_slice(HU, 16)))
    assert np.array_equal(ps.load(packed).voxels[0], HU.T[16])
    monkeypatch.setattr("prunescope.media.files.MOST_INFLATED", 1000)
    with pytest.raises(ps.InputError, match="unpack it first"):
        ps.load(packed)


@pytest.mark.parametrize(
    "names",
    [
        ["tiny.mnc"],
        ["minc1_4d.mnc"],
        ["test.mgz"],
        ["phantom_EPI_asc_CLEAR_2_1.PAR", "phantom_EPI_asc_CLEAR_2_1.REC"],
        ["example4d+orig.HEAD", "example4d+orig.BRIK.gz"],
    ],
)
def test_what_nibabel_reads_opens_as_its_nifti_does(tmp_path, names):
    image = nibabel.load(NIBABELS / names[0])
    values = image.get_fdata()
    if values.ndim == 4:
        values = values[0] if names[0].endswith(".mnc") else values[..., 0]
    expected = ps.load(nibabel.Nifti1Image(values, image.affine).to_bytes())
    zipped = zip_bytes({name: (NIBABELS / name).read_bytes() for name in names})
    for source in (NIBABELS / names[0], NIBABELS / names[-1], zipped):
        assert np.array_equal((scan := ps.load(source)).voxels, expected.voxels)
        assert scan.affine == pytest.approx(expected.affine, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "called"),
    [("tinypet.v", "ECAT"), ("small.mnc", "MINC 2"), ("row_major.dconn.nii", "CIFTI")],
)
def test_a_format_that_is_not_read_is_named(ct, tmp_path, name, called):
    folder = write(tmp_path, {"upload": (NIBABELS / name).read_bytes()})
    for source in (folder, folder / "upload"):
        with pytest.raises(ps.InputError, match=called):
            ps.load(source)
        with pytest.raises(ps.InputError, match=called):
            ps.load_mask(source, ct)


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
