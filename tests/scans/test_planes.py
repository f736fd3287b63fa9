"""A scan is shown, and given to the model, in the plane in which it was taken."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from pydicom import uid

import prunescope as ps
from prunescope.app.cli import main
from prunescope.media.body import body_of
from prunescope.media.masks import with_points
from prunescope.viewers.canvas import sections
from prunescope.viewers.figures.scans import token_centres
from tests.forms import labels
from tests.forms.dicom_files import dataset, dicom, dicom_bytes, series_files, slices_in
from tests.forms.scans import AFFINE, DX, DY, DZ, PLANES, itk_bytes, nifti_bytes, phantom
from tests.forms.writing import saved, write
from tests.media.checks import said

HU = phantom()
LABELS = labels.label_map(labels.organs())
MARKER = 46 * DX, 12 * DY, 16 * DZ
THICK = {"sagittal": (4, 1, 1), "coronal": (1, 4, 1), "axial": (1, 1, 4)}


def seen(plane, values):
    return PLANES[plane][0](values)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """The phantom, as a series in each plane."""
    return {
        plane: ps.load(write(tmp_path_factory.mktemp(plane), series_files(slices_in(plane, HU))))
        for plane in PLANES
    }


@pytest.fixture(params=["sagittal", "coronal"])
def scan(scans, request):
    return scans[request.param]


@pytest.mark.parametrize("plane", PLANES)
def test_a_series_is_shown_as_it_was_taken(scans, plane):
    assert scans[plane].plane == plane
    assert np.array_equal(scans[plane].voxels, seen(plane, HU))
    assert scans[plane].source_numbers == list(range(1, len(scans[plane]) + 1))


def test_an_enhanced_file_and_a_lone_slice_are_too(scan, tmp_path):
    slices = slices_in(scan.plane, HU)
    shared = dataset(
        PixelMeasuresSequence=[dataset(PixelSpacing=slices[0].PixelSpacing)],
        PlaneOrientationSequence=[
            dataset(ImageOrientationPatient=slices[0].ImageOrientationPatient)
        ],
    )
    enhanced = dicom(
        scan.voxels,
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            dataset(PlanePositionSequence=[dataset(ImagePositionPatient=one.ImagePositionPatient)])
            for one in slices
        ],
    )
    assert ps.load(dicom_bytes(enhanced)).fingerprint == scan.fingerprint
    assert np.array_equal(ps.load(dicom_bytes(slices[12])).voxels, scan.voxels[12:13])


@pytest.mark.parametrize("axes", ["RAS", "PIL", "SAR"])
@pytest.mark.parametrize("plane", PLANES)
def test_thick_slices_tell_the_plane_of_a_nifti(plane, axes):
    scan = ps.load(nifti_bytes(HU, np.diag([-1, -1, 1, 1]) * [*THICK[plane], 1], axes))
    assert scan.plane == plane
    assert np.array_equal(scan.voxels, seen(plane, HU))
    assert (plane in said(scan)) == (plane != "axial")


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_thick_slices_tell_the_plane_of_itks_files(suffix):
    image = SimpleITK.GetImageFromArray(HU.T)
    image.SetSpacing(THICK["sagittal"])
    assert np.array_equal(ps.load(itk_bytes(image, suffix)).voxels, seen("sagittal", HU))


def test_a_nifti_of_one_slice_is_that_slice():
    assert np.array_equal(ps.load(nifti_bytes(HU[46:47])).voxels, seen("sagittal", HU[46:47]))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1.2, 1, 1), (1, 1, 0.3), (3, 3, 1)])
def test_a_volume_that_does_not_tell_stays_axial(spacing):
    scan = ps.load(nifti_bytes(HU, np.diag([-1, -1, 1, 1]) * [*spacing, 1], "PIL"))
    assert np.array_equal(scan.voxels, HU.T)


def test_an_array_keeps_its_axes_whatever_its_spacing():
    assert np.array_equal(ps.load(HU.T, spacing=(1, 1, 5)).voxels, HU.T)
    assert np.array_equal(ps.load(saved(np.savez, HU.T, spacing=[1, 1, 5])).voxels, HU.T)


MASKS = {
    "NIfTI": lambda plane: nifti_bytes(LABELS, axes="RAS"),
    "axial SEG": lambda plane: labels.segmentation(labels.organs()),
    "own SEG": lambda plane: labels.segmentation(
        {name: seen(plane, inside).T for name, inside in labels.organs().items()},
        grid=PLANES[plane][1],
    ),
    "axial series": lambda plane: series_files(slices_in("axial", LABELS, series=5)),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_is_matched_by_position(scan, tmp_path, form):
    mask = ps.load_mask(write(tmp_path / "mask", MASKS[form](scan.plane)), scan)
    assert np.array_equal(mask.labels, seen(scan.plane, LABELS))
    assert mask.notes == []


def test_a_mask_is_matched_by_index(scan):
    shown = seen(scan.plane, LABELS)
    # SimpleITK stacks a series along its normal, which for these sagittal slices points right.
    stored = shown[::-1] if scan.plane == "sagittal" else shown
    assert np.array_equal(ps.load_mask(saved(np.save, stored), scan).labels, shown)
    assert np.array_equal(ps.load_mask(shown, scan).labels, shown)


def test_outlines_may_lie_in_the_scans_plane_or_across_it(scan):
    expected = seen(scan.plane, labels.region(labels.NODULE))
    box = tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(expected.T))
    for content in (
        labels.structure_set({"nodule": labels.outlines(labels.NODULE)}),
        labels.structure_set({"nodule": labels.outlines(box)}, PLANES[scan.plane][1]),
    ):
        assert np.array_equal(ps.load_mask(content, scan).labels, expected)


def test_a_point_marks_the_same_tissue(scan):
    mask = with_points(None, (*MARKER, 8), scan)
    assert set(scan.voxels[mask.labels == 1].tolist()) == {2000}


def test_the_body_holds_a_lung_that_is_cut_open_and_not_the_table(scan, tmp_path):
    hu = np.full((100, 80, 20), -1000)
    hu[20:80, 20:60] = 40
    hu[30:45, 30:50, 8:] = -800
    patient = hu > -1000
    hu[10:90, 70] = 200
    cut = ps.load(write(tmp_path, series_files(slices_in(scan.plane, hu))))
    body = body_of(cut)
    assert np.array_equal(body.inside, seen(scan.plane, patient))
    assert body.box == {"sagittal": (18, 0, 62, 20), "coronal": (18, 0, 82, 20)}[scan.plane]


@pytest.mark.parametrize(
    ("plane", "letters"), [("axial", "APRL"), ("coronal", "SIRL"), ("sagittal", "SIAP")]
)
def test_each_of_the_three_planes_looks_the_same_however_the_scan_was_taken(scans, plane, letters):
    for scan in scans.values():
        count = sections.count_of(scan, plane)
        cuts = [sections.scan_values(scan, plane, index) for index in range(count)]
        step = -1 if plane == "axial" != scan.plane else 1  # rows run from the head down
        assert np.array_equal(cuts[::step], seen(plane, HU))
        assert sections.section_of(scan, plane).letters == letters


UNORIENTED = {
    "NIfTI": lambda: nifti_bytes(HU, sform=0, qform=0),
    "array": lambda: saved(np.save, HU.T),
    "DICOM": lambda: dicom_bytes(dicom(HU.T[0])),
}


@pytest.mark.parametrize("form", UNORIENTED)
def test_sides_that_are_not_known_get_no_letters(form):
    assert sections.section_of(ps.load(UNORIENTED[form]()), "axial").letters == ""


def test_the_roles_and_the_tokens_lie_where_the_model_looked(tiny, scan, tmp_path):
    keywords = {"frames": 1, "sampling": "mask", "point": (*MARKER, 2), "crop": "none"}
    run = tiny.run(scan, "?", method="none", max_new_tokens=1, out=tmp_path, **keywords)
    axis = ["sagittal", "coronal"].index(scan.plane)
    roles = nibabel.load(tmp_path / "roles.nii.gz")
    places = nibabel.affines.apply_affine(roles.affine, np.argwhere(roles.get_fdata()))
    assert len(places) == scan.voxels[0].size
    assert places[:, axis] == pytest.approx(-MARKER[axis])
    assert token_centres(scan, run)[:, axis] == pytest.approx(-MARKER[axis])
    assert f"frames/{scan.plane}/{run.input.frames[0]}" in (tmp_path / "view.html").read_text()


def test_a_record_made_on_axial_cuts_is_drawn_and_replayed_on_them(tiny, scans, tmp_path, capsys):
    run = tiny.run(scans["axial"], "?", method="random", frames=2, max_new_tokens=1)
    older = replace(run, input=replace(run.input, paths=list(scans["sagittal"].paths)))
    older.save(tmp_path / "run.json")
    drawn, _ = ps.Run.load(tmp_path / "run.json")._inputs(None)
    assert np.array_equal(drawn.voxels, HU.T)
    assert drawn.affine == pytest.approx(AFFINE[:, [2, 1, 0, 3]])
    main(["run", "--replay", str(tmp_path / "run.json")])
    assert "The replay matches the record." in capsys.readouterr().err
