"""Lesions that are given as points, or as the parts of a mask's labels."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import prunescope as ps
from prunescope.media.masks import with_points
from prunescope.media.masks.lesions import likeliest_lesion, locate, split_lesions
from prunescope.media.masks.marks import parse_points, place_of, position_of
from tests.samples import NODULE, SPACING, phantom, write_dicom, write_nifti

MARKER = 6, -12, 25  # in LPS, on the phantom's voxel 7, 6, 23


def test_luna16s_point_lies_on_the_nodule():
    scan = ps.load(NODULE.path)
    mask = with_points(None, NODULE.point, scan)
    assert np.argwhere(mask.labels).mean(axis=0) == pytest.approx((7, 367, 316), abs=0.6)
    assert np.median(scan.voxels[mask.labels > 0]) > -100
    assert mask.sizes[1] * np.prod(scan.spacing) == pytest.approx(np.pi / 6 * 23.4**3, rel=0.02)


@pytest.mark.parametrize("axes", ["RAS", "PIL", "DICOM"])
def test_a_point_is_in_patient_coordinates_whatever_the_file(tmp_path, axes):
    path = write_dicom(tmp_path) if axes == "DICOM" else write_nifti(tmp_path / "a.nii", axes=axes)
    mask = with_points(None, (*MARKER, 0.1), ps.load(path))
    assert np.argwhere(mask.labels).tolist() == [[7, 6, 23]]


@pytest.mark.parametrize(
    "given",
    [
        "-5.5,2,3",
        " (-5.5, 2, 3) mm",
        "\N{MINUS SIGN}5.5 2 3",
        "-5,5; 2; 3",
        "RAS:5.5,-2,3",
        "ras (5.5, -2, 3)",
        "LPS: -5.5 2 3",
        [-5.5, 2, 3, 10],
        np.array([[-5.5, 2, 3]]),
    ],
)
def test_a_point_as_people_write_it(given):
    assert parse_points(given) == [(-5.5, 2, 3, 10)]


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ("1,2", "Bad point"),
        ("1,2,nan", "Bad point"),
        ("1,2,3,0", "diameter must be above 0"),
        (
            (0, 0, 99),
            r"outside 'scan', which spans x -41 to 23, y -32 to 40, z -12 to 38 mm\. Give",
        ),
        ((30, 0, 0), "If it is in RAS, .* give RAS:30,0,0"),
    ],
)
def test_a_bad_point_is_refused_with_its_cause(tmp_path, point, cause):
    with pytest.raises(ps.InputError, match=cause):
        with_points(None, point, ps.load(write_dicom(tmp_path / "scan")))


def test_points_join_a_mask_and_the_smaller_keeps_a_voxel(tmp_path):
    scan = ps.load(write_dicom(tmp_path))
    organ = ps.load_mask((phantom() > -500) * 255, scan)
    mask = with_points(organ, [(*MARKER, 1), (*MARKER, 12), (*MARKER, 1)], scan)
    assert mask.names == {255: "label 255", 256: "point 1", 257: "point 2"}
    assert mask.sizes.tolist() == np.bincount(mask.labels.ravel()).tolist()
    assert mask.labels[7, 6, 23] == 256
    assert likeliest_lesion(mask) == 257
    assert organ.labels.max() == 255


def test_a_ball_shows_behind_a_smaller_label_and_is_counted_whole(tmp_path):
    scan, labels = ps.load(write_dicom(tmp_path)), np.zeros(phantom().shape, "u1")
    labels[7, 6, 22:25] = 1
    points = [(*MARKER, 12), (*MARKER, 12.01)]
    ball = with_points(None, points[0], scan).sizes[1]
    first = with_points(ps.load_mask(labels, scan), points[0], scan)
    assert first.sizes[1:].tolist() == [3, ball - 3]
    both = with_points(first, points[1], scan)
    assert (
        list(map(both.size_of, both.names))
        == both.areas.sum(axis=0)[1:].tolist()
        == [3, ball, ball]
    )
    assert both.fingerprint == with_points(ps.load_mask(labels, scan), points, scan).fingerprint
    assert locate(both, 3, []).frame == 7


def test_a_point_is_placed_in_words_so_that_the_wrong_convention_shows():
    scan = ps.load(NODULE.path)
    right, wrong = (
        place_of(with_points(None, point, scan), 1, scan)
        for point in ("RAS:-56.2,-86.3,-115.9", "-56.2,-86.3,-115.9")
    )
    assert re.fullmatch(
        r"It lies at LPS 56.2, 86.3, -115.9, on -?\d\d? HU: .* left .* behind it.", right
    )
    assert re.search(r"patient's right .* in front of it", wrong)


def test_splitting_and_marking_a_body_sized_label_take_little_memory():
    scan = ps.load(np.zeros((64, 192, 192), "i2"), spacing=SPACING)
    mask, point = ps.load_mask(np.ones(scan.voxels.shape, "u1"), scan), position_of(scan, (9, 9, 9))
    for work, most in [
        (lambda: split_lesions(mask), 1.3),
        (lambda: with_points(mask, point, scan), 0.6),
        (lambda: with_points(None, point, scan), 0.6),
    ]:
        work()  # imports take memory too
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most * scan.voxels.nbytes


def test_noise_has_too_many_parts():
    scan, labels = ps.load(np.zeros((2, 520, 520)), spacing=SPACING), np.zeros((2, 520, 520), "u1")
    labels[0, ::2, ::2] = 1
    with pytest.raises(ps.InputError, match="over 1,000 separate parts"):
        split_lesions(ps.load_mask(labels, scan))


def test_parts_of_a_label_are_lesions_and_one_that_was_seen_is_shown_first():
    scan, labels = ps.load(phantom(), spacing=SPACING), np.zeros(phantom().shape, "u1")
    labels[0], labels[2:4, 4:10, 4:10], labels[7, 12:14, 20:22] = 1, 2, 2
    mask = replace(ps.load_mask(labels, scan), names={1: "liver", 2: "Tumour"})
    assert likeliest_lesion(mask) == 2
    assert [*vars(locate(mask, 2, [range(5, 9)])).values()][:3] == [7, 21, 13]
    assert locate(mask, 2, [range(5, 6)]).frame == 2
    parts = split_lesions(mask, ["tum*"])
    assert parts.names == {1: "Tumour, part 1", 2: "Tumour, part 2"}
    assert parts.sizes.tolist() == np.bincount(parts.labels.ravel()).tolist()
    with pytest.raises(ps.InputError, match=r"No label matches cyst\. The mask has 'liver'"):
        split_lesions(mask, ["cyst"])
