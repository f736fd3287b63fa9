"""A study as an archive exports it: phases in one series, and much that is not the scan."""

import io

import numpy as np
import pytest
from pydicom import uid

import prunescope as ps
from tests.forms.dicom_files import ct_slice, dataset, dicom, dicom_bytes, series_files
from tests.forms.labels import (
    NODULE,
    ct_series,
    derived,
    organs,
    outlines,
    region,
    segmentation,
    structure_set,
    study_files,
)
from tests.forms.scans import DZ, nifti_bytes, phantom
from tests.forms.writing import every_way, write
from tests.media.checks import assert_marks, said

HU = phantom()[::4, ::4]
ZS = range(20)
PLAIN = series_files(ct_series(HU))


def load(folder, slices, **keywords):
    return ps.load(write(folder, series_files(slices)), **keywords)


def later(shift=0.0, zs=ZS, **tags):
    return [
        ct_slice(HU + 150, z, number=21 + z, ImagePositionPatient=[0, 0, (z + shift) * DZ], **tags)
        for z in zs
    ]


def weighted(z, b):
    """Instance numbers do not follow the b-value, which Siemens keeps in a private tag."""
    item = ct_slice(HU + b, z, number=2 * z + 1 + (z + bool(b)) % 2, Modality="MR")
    item.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0C, "IS", b)
    return item


PHASES = {
    "half a slice apart": lambda: (
        ct_series(HU, AcquisitionNumber=1) + later(0.5, AcquisitionNumber=2)
    ),
    "in the same places": lambda: later(AcquisitionNumber=2) + ct_series(HU, AcquisitionNumber=1),
    "longer": lambda: ct_series(HU) + later(-4, AcquisitionNumber=2),
    "partly over it": lambda: ct_series(HU) + later(14.3, AcquisitionNumber=2),
    "told by the clock": lambda: (
        ct_series(HU, AcquisitionTime="095950") + later(0.4, AcquisitionTime="100030")
    ),
    "each in two acquisitions": lambda: (
        [ct_slice(HU, z, AcquisitionNumber=z // 10) for z in ZS]
        + later(0.5, ZS[:10], AcquisitionNumber=2)
        + later(0.5, ZS[10:], AcquisitionNumber=3)
    ),
    "b-values": lambda: later(DiffusionBValue=50) + ct_series(HU, DiffusionBValue=0),
    "private b-values": lambda: [weighted(z, b) for z in ZS for b in (150, 0)],
    "echoes": lambda: later(EchoTime=90) + [ct_slice(HU, z, number=50 + z, EchoTime=9) for z in ZS],
    "untold": lambda: later() + ct_series(HU),
    "untold, half a slice apart": lambda: later(0.5) + ct_series(HU),
    "untold, there and back": lambda: (
        ct_series(HU) + [later(0.5, [z], InstanceNumber=40 - z)[0] for z in ZS]
    ),
    "untold, a hair apart and numbered in turn": lambda: (
        [ct_slice(HU, z, number=100 + 2 * z) for z in ZS]
        + [later(0.02 / DZ, [z], InstanceNumber=101 + 2 * z)[0] for z in ZS]
    ),
}


@pytest.mark.parametrize("form", PHASES)
def test_phases_are_never_woven_and_the_second_can_be_picked(tmp_path, form):
    first = load(tmp_path, PHASES[form]())
    assert np.array_equal(first.voxels, HU.T)
    assert first.spacing[0] == DZ
    [note] = [note for note in first.notes if "not HU" not in note]
    assert note.startswith("The series holds 2 ")
    assert list(first.all_series) == [1, 2]
    assert np.array_equal(ps.load(first, series=2).voxels, HU.T + 150)


def test_a_slice_that_one_phase_lacks_is_not_taken_from_the_other(tmp_path):
    scan = load(tmp_path, ct_series(HU, [*ZS[:9], *ZS[10:]]) + later(AcquisitionNumber=2))
    assert scan.voxels[9, 0, 0] == HU[0, 0, 9]
    assert "1 slice is missing" in said(scan)


def test_the_b_values_of_an_enhanced_file_are_parted(tmp_path):
    order = [(z, b) for z in range(4) for b in ((0, 800), (800, 0))[z % 2]]
    groups = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=[0, 0, z])],
            MRDiffusionSequence=[dataset(DiffusionBValue=b)],
        )
        for z, b in order
    ]
    tags = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "Modality": "MR"}
    planes = np.array([np.full((2, 2), z + b, "u2") for z, b in order])
    scan = load(tmp_path, [dicom(planes, PerFrameFunctionalGroupsSequence=groups, **tags)])
    assert scan.voxels[:, 0, 0].tolist() == [0, 1, 2, 3]
    assert "2 b-values" in said(scan)


@pytest.mark.parametrize(
    "tags",
    [
        lambda z: {"AcquisitionNumber": z // 4, "SliceThickness": 3 * DZ},
        lambda z: {"AcquisitionNumber": z, "AcquisitionTime": f"10{z:02}00"},
        lambda z: {"AcquisitionNumber": z % 2, "Modality": "MR"},
        lambda z: {"TemporalPositionIdentifier": z, "TriggerTime": z * 7 % 20},
    ],
)
def test_one_scan_stays_whole_whatever_changes_along_it(tmp_path, tags):
    scan = load(tmp_path, [ct_slice(HU, z, **tags(z)) for z in ZS])
    assert np.array_equal(scan.voxels, HU.T)
    assert scan.series is None


def test_passes_that_make_one_even_scan_are_noted(tmp_path):
    scan = load(tmp_path, [ct_slice(HU, z, number=1 + z // 2 + z % 2 * 10) for z in ZS])
    assert np.array_equal(scan.voxels, HU.T)
    assert "not separate phases" in said(scan)


def test_two_table_positions_that_overlap_make_one_scan(tmp_path):
    scan = load(tmp_path, ct_series(HU, ZS[:12]) + ct_series(HU, ZS[8:], AcquisitionNumber=2))
    assert np.array_equal(scan.voxels, HU.T)


@pytest.mark.parametrize("own", [(), ("SeriesNumber", "FrameOfReferenceUID")])
def test_slices_with_a_series_uid_each_are_one_scan(tmp_path, own):
    def tags(z):
        made_up = {"SeriesNumber": z + 10, "FrameOfReferenceUID": f"2.25.6{z}"}
        return {"SeriesInstanceUID": f"2.25.5{z}"} | {tag: made_up[tag] for tag in own}

    scout = ct_slice(HU, 3, series=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    bolus = ct_slice(HU + 9, 4, series=3, SeriesDescription="Monitoring")
    scan = load(tmp_path, [scout, bolus, *(ct_slice(HU, z, **tags(z)) for z in ZS)])
    assert np.array_equal(scan.voxels, HU.T)
    assert len(scan.all_series) == 3
    assert "series UID of its own" in said(scan)


def test_separate_series_are_not_joined(tmp_path):
    lone = [ct_slice(HU, z, series=z + 1) for z in (0, 1, 7)]
    assert len(load(tmp_path / "lone", lone).all_series) == 3
    two = [
        ct_slice(HU + 9 * n, z, series=n, SeriesInstanceUID=f"2.25.{n}{z}")
        for n in (1, 2)
        for z in ZS
    ]
    assert np.array_equal(load(tmp_path / "two", two, series=2).voxels, HU.T + 18)


def test_a_study_shows_its_scan_and_offers_its_own_labels(tmp_path):
    private = {"PatientName": "Doe^Jo", "SeriesDescription": "Doe", "StudyDate": "19990203"}
    plane = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    many = np.ones((30, 4, 4), "u2")
    others = [
        dicom(many, series=5, Modality="RTDOSE", SOPClassUID=uid.RTDoseStorage, **plane),
        dicom(many, series=6, SOPClassUID=uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage),
        derived(uid.RTPlanStorage, "RTPLAN"),
        derived(uid.BasicTextSRStorage, "SR"),
        derived(uid.GrayscaleSoftcopyPresentationStateStorage, "PR"),
    ]
    files = study_files() | series_files(others, "other/{}.dcm")
    files["rt/1.dcm"] = structure_set({"nodule": outlines(NODULE)}, SeriesNumber=91, **private)
    files["seg/2.dcm"] = segmentation({"else": region(NODULE)}, of="2.25.3", **private)
    files["about.json"] = b'{"1": "not a name"}'
    for source in every_way(tmp_path, files):
        scan = ps.load(source)
        assert np.array_equal(scan.voxels, phantom().T)
        assert scan.has_own_labels is True
        assert list(scan.all_series) == [1, 3]
        assert "its own labels for this scan (RTSTRUCT and SEG)" in said(scan)
        mask = ps.load_mask(scan.paths, scan)
        assert_marks(mask, organs() | {"nodule": region(NODULE)})
        assert not any(secret in said(scan) + said(mask) for secret in ("Doe", "1999", "2.25"))


def test_a_seg_takes_up_the_number_that_records_counted_it_by(tmp_path):
    folder = write(tmp_path, PLAIN | {"seg": segmentation(organs(), SeriesNumber=1)})
    scan = ps.load(folder, series=2)
    assert scan.series == 2
    assert scan.all_series == {}
    assert len(scan) == 20
    with pytest.raises(ps.InputError, match=r"no series 1\. It has 2: 20 slices"):
        ps.load(folder, series=1)


def test_labels_of_a_shorter_series_are_pointed_to(tmp_path):
    seg = {"seg": segmentation(organs(), of="2.25.3")}
    short = series_files(ct_series(zs=ZS[2:], series=3), "short/{}")
    scan = ps.load(write(tmp_path, PLAIN | short | seg))
    assert not scan.has_own_labels
    assert "not of this scan, but of series 2" in said(scan)
    assert ps.load(scan, series=2).has_own_labels


def test_a_study_with_no_labels_is_not_its_own_mask(ct):
    assert not ct.has_own_labels
    with pytest.raises(ps.InputError, match="no SEG or RTSTRUCT"):
        ps.load_mask(ct.paths, ct)


def test_a_converted_scan_takes_the_seg_beside_it(tmp_path):
    scan = ps.load(write(tmp_path, {"ct.nii": nifti_bytes(phantom()), "s": segmentation(organs())}))
    assert scan.has_own_labels
    assert_marks(ps.load_mask(scan.paths, scan), organs())


def unreadable(fault):
    slices = ct_series(HU.repeat(2, 2), range(30), series=7)
    if fault == "mosaic":
        slices[0].ImageType = ["ORIGINAL", "PRIMARY", "MOSAIC"]
        del slices[1:]
    if fault == "encoding":
        slices[0].file_meta.TransferSyntaxUID = uid.UID("2.25.404")
        slices[0].save_as(odd := io.BytesIO(), implicit_vr=False, little_endian=True)
        whole = dicom_bytes(slices[1])
        return series_files(slices[1:], "bad/{}") | {"bad/odd": whole[:132] + odd.getvalue()}
    files = series_files(slices, "bad/{}")
    return files | {"bad/0": files["bad/0"][:-50]} if fault == "cut off" else files


@pytest.mark.parametrize("fault", ["mosaic", "encoding", "cut off"])
def test_a_series_that_cannot_be_read_does_not_block_another(tmp_path, fault):
    scan = ps.load(write(tmp_path / "both", PLAIN | unreadable(fault)))
    assert np.array_equal(scan.voxels, HU.T)
    assert ("unreadable" if fault == "mosaic" else "Series 2 cannot be read") in said(scan)
    scout = dicom_bytes(ct_slice(HU, 0, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    alone = write(tmp_path / "alone", unreadable(fault) | {"scout": scout})
    for source, series in ((scan, 2), (alone, None)):
        with pytest.raises(ps.InputError, match=fault):
            ps.load(source, series=series)
