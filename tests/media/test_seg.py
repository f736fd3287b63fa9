"""DICOM SEG and RTSTRUCT mark the voxels that they were drawn on."""

import io
from operator import or_, xor

import nibabel
import numpy as np
import pytest
from pydicom import dcmread, uid
from scipy.spatial.transform import Rotation

import prunescope as ps
from tests.forms.dicom_files import ct_slice, dataset, dicom, dicom_bytes, series_files
from tests.forms.labels import (
    GRID,
    NODULE,
    ct_series,
    label_map,
    organs,
    outlines,
    region,
    segmentation,
    structure_set,
)
from tests.forms.scans import AFFINE, DZ, nifti_bytes, phantom
from tests.forms.writing import write
from tests.media.checks import assert_marks, said

ORGANS = organs()
APART = np.s_[16:20, 18:22, 4:6], np.s_[18:22, 16:20, 13:16]
TWO = {"nodules": region(*APART)}


def moved(x=0, y=0, z=0, scale=(1, 1, 1)):
    return GRID @ nibabel.affines.from_matvec(np.diag(scale).astype(float), [x, y, z])


def each(change):
    return {name: change(inside) for name, inside in ORGANS.items()}


def recoded(content, syntax):
    item = dcmread(io.BytesIO(content))
    if syntax.is_compressed:
        item.compress(syntax)
    item.file_meta.TransferSyntaxUID = syntax
    return dicom_bytes(item)


SEGS = {
    "plain": lambda: segmentation(ORGANS),
    "head first, with empty frames": lambda: segmentation(ORGANS, zs=range(19, -1, -1)),
    "label map": lambda: segmentation(ORGANS, "LABELMAP"),
    "fractional": lambda: segmentation(
        each(lambda m: np.where(m, 60, 40)), "FRACTIONAL", MaximumFractionalValue=100
    ),
    "cropped, to frames that end inside a byte": lambda: segmentation(
        each(lambda m: m[3:54, 5:36, :]), grid=moved(3, 5)
    ),
    "flipped": lambda: segmentation(each(lambda m: m[:, ::-1]), grid=moved(y=39, scale=(1, -1, 1))),
    "finer": lambda: segmentation(
        each(lambda m: m.repeat(2, 0).repeat(3, 2)), grid=moved(-1 / 4, 0, -1 / 3, (0.5, 1, 1 / 3))
    ),
    "sagittal": lambda: segmentation(
        each(lambda m: m.transpose(1, 2, 0)), grid=GRID[:, [1, 2, 0, 3]]
    ),
    "thicker than its gap": lambda: segmentation(ORGANS, measures={"SliceThickness": 3 * DZ}),
    "deflated": lambda: recoded(segmentation(ORGANS), uid.DeflatedExplicitVRLittleEndian),
    "implicit": lambda: recoded(segmentation(ORGANS), uid.ImplicitVRLittleEndian),
    "run lengths": lambda: recoded(segmentation(ORGANS, "LABELMAP"), uid.RLELossless),
    "no thickness": lambda: segmentation(ORGANS, measures={}),
}


@pytest.mark.parametrize("form", SEGS)
def test_every_form_of_a_seg_marks_the_same_voxels(opened, ct, converted, form):
    for scan in (ct, converted):
        assert_marks(mask := opened(SEGS[form](), scan), ORGANS)
    assert "by position" in said(mask)


@pytest.mark.parametrize("regions", [TWO, {"Läsion": region(np.s_[5:9, 5:9, 19:20])}])
def test_slices_with_no_frame_stay_empty(opened, ct, regions):
    mask = opened(segmentation(regions, measures={"SliceThickness": 3 * DZ}), ct)
    assert_marks(mask, regions)
    assert mask.notes == []


def test_a_coarser_seg_fills_the_slices_between_its_frames(opened, ct):
    coarse = np.zeros((32, 20, 7), bool)
    coarse[4:6, 3:5, 2:4] = True
    mask = opened(segmentation({"mass": coarse}, grid=moved(0.5, 0.5, 1, (2, 2, 3))), ct)
    assert_marks(mask, {"mass": region(np.s_[8:12, 6:10, 6:12])})
    assert "another grid" in said(mask)


def test_a_seg_at_a_slant_equals_its_nifti(opened, ct):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("xy", [25, -15], True).as_matrix())
    as_seg = opened(segmentation(ORGANS, grid=turn @ GRID), ct)
    as_nifti = opened(nifti_bytes(label_map(ORGANS), np.diag([-1, -1, 1, 1]) @ turn @ GRID), ct)
    assert np.count_nonzero(as_seg.labels != as_nifti.labels) < 0.005 * as_nifti.sizes[1:].sum()


@pytest.mark.parametrize("order", [1, -1])
def test_the_smaller_of_two_segments_keeps_their_voxels(opened, ct, order):
    nested = [("lung", ORGANS["lung"]), ("nodule", region(NODULE))]
    mask = opened(segmentation(dict(nested[::order])), ct)
    sizes = {name: mask.sizes[label] for label, name in mask.names.items()}
    assert sizes == {"nodule": 48, "lung": ORGANS["lung"].sum() - 48}
    assert max(map(mask.size_of, mask.names)) == ORGANS["lung"].sum()
    assert mask.notes == ["Where labels overlap, the smaller is drawn. Each is measured whole."]


def test_several_files_are_put_together_and_none_is_lost_in_silence(opened, ct):
    files = {
        f"{9 - n}.dcm": segmentation({"Nodule": region(box)}, InstanceNumber=n)
        for n, box in enumerate([APART[0], APART[1], APART[1]])
    }
    mask = opened(files | {"other.dcm": segmentation(ORGANS, of="2.25.3")}, ct)
    assert_marks(mask, {"Nodule": region(APART[0]), "Nodule (3)": region(APART[1])})
    assert "covered by other labels: Nodule (2)" in said(mask)
    assert "1 of other series" in said(mask)


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_outlines_make_holes_and_islands(opened, ct, converted, kind):
    wall, hole, core = np.s_[30:50, 8:30, 3:6], np.s_[34:46, 12:26, 3:5], np.s_[38:41, 15:19, 4:5]
    structures = {
        "ring": outlines(wall) + outlines(hole) + outlines(core),
        "isocentre": [[(5, 5, 5)]],
        "wire": [[(5, 5, 5), (9, 9, 5)]],
        "unused": [],
        "nodules": outlines(APART[0]) + outlines(APART[1]) + outlines(APART[1])[:1],
    }
    content = structure_set(structures, moved(z=0.1), first_number=7, kind=kind)
    for scan in (ct, converted):
        mask = opened(content, scan)
        assert_marks(mask, {"ring": region(wall) ^ region(hole) ^ region(core)} | TWO)
    assert list(mask.names) == [7, 11]
    assert "points or open lines: isocentre, wire. Left out as empty: unused." in said(mask)


def test_a_round_outline_holds_the_centres_within_it(opened, ct):
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    circle = np.column_stack([2 + 9.3 * np.cos(angles), 20 + 9.3 * np.sin(angles), [6] * 400])
    x, y, z = np.indices(phantom().shape)
    disc = (np.hypot(x - 2, y - 20) < 9.3) & (z == 6)
    assert_marks(opened(structure_set({"disc": [circle]}), ct), {"disc": disc})


def test_outlines_fill_the_slices_of_a_scan_that_was_resampled(opened, tmp_path):
    affine = AFFINE @ nibabel.affines.from_matvec(np.diag([1, 1, 1 / 3]), [0, 0, -1 / 3])
    finer = ps.load(write(tmp_path / "s.nii", nifti_bytes(phantom().repeat(3, 2), affine)))
    mask = opened(structure_set({"nodule": outlines(NODULE)}), finer)
    assert_marks(mask, {"nodule": region(NODULE).repeat(3, 2)})
    assert "another grid" in said(mask)


def test_outlines_far_apart_are_not_joined(opened, converted):
    mask = opened(structure_set({"seeds": outlines(np.s_[5:9, 5:9, 2:15])[::4]}), converted)
    assert_marks(mask, {"seeds": region(np.s_[5:9, 5:9, 2:15:4])})


@pytest.mark.parametrize("shape", ["oblique", "tilted", "uneven"])
def test_labels_follow_a_scan_that_is_not_a_plain_grid(opened, tmp_path, shape):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("x", 20, True).as_matrix())
    grid = GRID.copy() if shape == "uneven" else turn @ GRID
    if shape == "tilted":
        grid[:, 2] = GRID[:, 2]
    box, zs = np.s_[44:50, 10:15, 15:18], range(20)
    if shape == "uneven":
        box, zs = np.s_[44:50, 10:15, 16:17], [*range(12), 13, 16, 19]
    axes = (grid[:3, :2] / [3, 4]).T.round(6).ravel().tolist()
    slices = [
        ct_slice(
            np.where(region(box), 1000, 0),
            z,
            ImagePositionPatient=(z * grid[:3, 2]).round(4).tolist(),
            ImageOrientationPatient=axes,
        )
        for z in zs
    ]
    scan = ps.load(write(tmp_path / "scan", series_files(slices)))
    for content in (
        segmentation({"marker": region(box)}, grid=grid),
        structure_set({"marker": outlines(box)}, grid),
    ):
        assert np.array_equal(opened(content, scan).labels > 0, scan.voxels > 500)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"of": "2.25.3", "FrameOfReferenceUID": None}, r"but on another series\. Open"),
        ({"FrameOfReferenceUID": "2.25.78"}, "another frame of reference"),
        ({"grid": moved(z=100)}, r"does not overlap.* z 776 to 866 mm.*scan at.* z -4 to 146 mm"),
    ],
)
def test_labels_of_another_scan_are_refused_with_the_cause(opened, ct, keywords, cause):
    drawn = {"nodules": outlines(APART[0]) + outlines(APART[1])}
    for content in (segmentation(TWO, **keywords), structure_set(drawn, **keywords)):
        with pytest.raises(ps.InputError, match=cause):
            opened(content, ct)


def test_labels_of_another_series_in_the_same_frame_of_reference_are_taken(opened, ct):
    drawn = {"nodules": outlines(APART[0]) + outlines(APART[1])}
    for content in (segmentation(TWO, of="2.25.3"), structure_set(drawn, of="2.25.3")):
        assert_marks(mask := opened(content, ct), TWO)
        assert "drawn on another series, and were matched by position" in said(mask)


def changed(content, change):
    change(item := dcmread(io.BytesIO(content)))
    return dicom_bytes(item)


def references(slices):
    return [dataset(ReferencedSOPInstanceUID=one.SOPInstanceUID) for one in slices]


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_labels_open_the_phase_that_they_were_drawn_on(tiny, tmp_path, kind):
    early, late = (
        [ct_slice(phantom() + 50 * n, z, number=z + 20 * n, AcquisitionNumber=n) for z in range(12)]
        for n in (1, 2)
    )

    def name_the_late_slices(item):
        if kind == "RTSTRUCT":
            item.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = references(late)
            return
        item.ReferencedSeriesSequence[0].ReferencedInstanceSequence = references(early + late)
        derivation = [dataset(SourceImageSequence=references(late[9:10]))]
        item.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence = derivation

    drawn = {
        "SEG": segmentation({"nodule": region(NODULE)}, of="2.25.2"),
        "RTSTRUCT": structure_set({"nodule": outlines(NODULE)}, of="2.25.2"),
    }
    labels = write(tmp_path / "labels.dcm", changed(drawn[kind], name_the_late_slices))
    series = write(tmp_path / "series", series_files(early + late))
    study = ps.load(tmp_path)
    assert np.array_equal(study.voxels, phantom().T[:12] + 100)
    assert study.has_own_labels
    run = tiny.run(series, "?", mask=labels, frames=1, max_new_tokens=1)
    assert run.input.fingerprint == study.fingerprint
    assert run.mask.notes == []
    assert "which opens as series 2" in said(ps.load_mask(labels, ps.load(series)))


def test_a_frame_does_not_spread_over_a_hole_in_the_series(opened, tmp_path):
    scan = ps.load(write(tmp_path / "scan", series_files(ct_series(zs=[0, 1, 2, 16, 17, 18, 19]))))
    beside = {"a": region(np.s_[5:9, 5:9, 2:3]), "b": region(np.s_[5:9, 5:9, 16:18])}
    assert_marks(opened(segmentation(beside), scan), beside)


@pytest.mark.parametrize("padding", [0, 255])
def test_a_label_maps_background_is_no_label(opened, ct, padding):
    def describe_the_background(item):
        item.SegmentSequence.insert(0, dataset(SegmentNumber=0, SegmentLabel="Background"))
        item.add_new("PixelPaddingValue", "US", padding)

    mask = opened(changed(segmentation(ORGANS, "LABELMAP"), describe_the_background), ct)
    assert_marks(mask, ORGANS)


def test_a_seg_of_a_radiograph_marks_its_pixels(tmp_path):
    films = [dicom(np.ones((40, 64), "u2") * n, n, Modality="DX") for n in (1, 2)]

    def leave_only_the_source(item):
        del item.SharedFunctionalGroupsSequence
        [frame] = item.PerFrameFunctionalGroupsSequence
        del frame.PlanePositionSequence
        frame.DerivationImageSequence = [dataset(SourceImageSequence=references(films[1:]))]

    inside = region(np.s_[5:30, 8:12, 0:1])
    seg = changed(segmentation({"rib": inside}, of="2.25.2"), leave_only_the_source)
    film = ps.load(write(tmp_path, series_files(films) | {"seg": seg}))
    assert film.has_own_labels
    assert np.array_equal(ps.load_mask(film.paths, film).labels, inside.T[:1])
    with pytest.raises(ps.InputError, match="another picture"):
        ps.load_mask(seg, ps.load(dicom_bytes(films[0])))


@pytest.mark.parametrize(("kind", "join"), [("CLOSED_PLANAR", or_), ("CLOSEDPLANAR_XOR", xor)])
def test_outlines_that_cross_are_joined_as_their_kind_says(opened, ct, kind, join):
    first, second = np.s_[10:20, 10:20, 3:4], np.s_[15:25, 15:25, 3:4]
    mask = opened(structure_set({"mass": outlines(first) + outlines(second)}, kind=kind), ct)
    assert_marks(mask, {"mass": join(region(first), region(second))})


def test_an_outline_in_a_second_plane_is_drawn(opened, ct):
    upright = [(40, 4.5, 1.5), (40, 9.5, 1.5), (40, 9.5, 5.5), (40, 4.5, 5.5)]
    mask = opened(structure_set({"mass": [*outlines(NODULE), upright]}), ct)
    assert_marks(mask, {"mass": region(NODULE, np.s_[40:41, 5:10, 2:6])})


@pytest.mark.parametrize("box", [np.s_[5:9, 5:9, 18:23], np.s_[60:70, 5:9, 3:4]])
def test_outlines_beyond_the_scan_are_noted(opened, ct, box):
    mask = opened(structure_set({"whole": outlines(NODULE), "cut": outlines(box)}), ct)
    assert_marks(mask, {"whole": region(NODULE), "cut": region(box)})
    assert mask.notes == ["These reach beyond the scan, and are cut off there: cut."]


def test_a_structure_of_another_frame_of_reference_is_left_out(opened, ct):
    def move_the_second(item):
        item.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "2.25.78"

    content = structure_set({"own": outlines(APART[0]), "other": outlines(APART[1])})
    assert_marks(mask := opened(changed(content, move_the_second), ct), {"own": region(APART[0])})
    assert mask.notes == ["Left out as of another frame of reference: other."]


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_an_outline_too_long_for_explicit_vr_is_read(opened, ct):
    angles = np.linspace(0, 2 * np.pi, 3500, endpoint=False)
    circle = np.column_stack([40 + 9.3 * np.cos(angles), 28 + 9.3 * np.sin(angles), [16] * 3500])
    content = structure_set({"disc": [circle]})
    [contour] = dcmread(io.BytesIO(content)).ROIContourSequence[0].ContourSequence
    assert isinstance(contour.ContourData, bytes)
    x, y, z = np.indices(phantom().shape)
    assert_marks(opened(content, ct), {"disc": (np.hypot(x - 40, y - 28) < 9.3) & (z == 16)})


def test_labels_are_not_opened_as_a_scan(tmp_path):
    for kind, content in {"SEG": segmentation(TWO), "RTSTRUCT": structure_set({})}.items():
        with pytest.raises(ps.InputError, match=rf"is a mask \(DICOM {kind}\), not a scan"):
            ps.load(write(tmp_path / kind, content))


def test_a_cut_off_seg_is_refused(opened, ct):
    with pytest.raises(ps.InputError, match="cut off"):
        opened(segmentation(ORGANS)[:-500], ct)


def test_a_label_map_may_be_an_ordinary_series(opened, ct):
    files = series_files(ct_series(label_map(ORGANS), series=5))
    assert_marks(opened(files, ct), ORGANS, named=False)
