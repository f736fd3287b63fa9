"""Masks as segmentation tools and data sets store them."""

import gzip
import json

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from nibabel.affines import from_matvec
from PIL import Image, ImageFilter

import prunescope as ps
from tests.forms.dicom_files import ct_slice, series_files
from tests.forms.labels import NODULE, label_map, organs, region, slicer_bytes
from tests.forms.pictures import image_bytes, picture
from tests.forms.scans import AFFINE, itk_bytes, nifti_bytes, phantom
from tests.forms.writing import every_way, saved, write
from tests.media.checks import assert_marks, said

ORGANS = organs()
LABELS = label_map(ORGANS)
ONE_HOT = np.eye(4, dtype="u1")[LABELS]
NESTED = ORGANS | {"nodule": region(NODULE)}


def test_slicers_segments_keep_their_names_and_layers(opened, ct):
    odd = dict(zip(["Lunge: ü := 1", "# 2", "a\\\\b"], ORGANS.values(), strict=True))
    mask = opened(slicer_bytes([odd]), ct)
    assert_marks(mask, ORGANS, named=False)
    assert list(mask.names.values()) == ["Lunge: ü := 1", "# 2", "a\\b"]
    layers = [ORGANS, {"nodule": NESTED["nodule"]}]
    assert_marks(opened(slicer_bytes(layers, np.s_[5:55, 4:35, 0:]), ct), NESTED)
    assert_marks(opened(slicer_bytes([{n: m} for n, m in NESTED.items()], old=True), ct), NESTED)


def test_a_file_for_each_organ_is_one_mask(tmp_path, ct):
    files = {
        f"organs/{name}.nii": nifti_bytes(inside.astype("u1") * 255, axes="RAS")
        for name, inside in (NESTED | {"absent": region()}).items()
    }
    strays = {"ct.nii": nifti_bytes(phantom()), "all.nii": nifti_bytes(LABELS), "a.json": b"[]"}
    strays["preview.png"] = image_bytes(picture(8, 8), "PNG")
    for source in every_way(tmp_path, files | strays):
        mask = ps.load_mask(source, ct)
        assert_marks(mask, {name: NESTED[name] for name in ("lung", "marker", "nodule", "spine")})
        assert "2 held several values" in said(mask)
        assert "empty: absent" in said(mask)


def test_of_a_scan_and_its_label_map_the_map_is_taken(opened, ct):
    files = {"ct.nii": nifti_bytes(phantom()), "seg.nii": nifti_bytes(LABELS)}
    assert_marks(opened(files, ct), ORGANS, named=False)
    with pytest.raises(ps.InputError, match="several separate masks"):
        opened(files | {"other.nii": files["seg.nii"]}, ct)


def as_vectors():
    image = SimpleITK.GetImageFromArray(ONE_HOT.transpose(2, 1, 0, 3), isVector=True)
    image.SetSpacing((3, 4, 7.5))
    return itk_bytes(image, ".mha")


def with_slope(dtype):
    """Floats under an integer header: the slope that nibabel chooses leaves them nearly whole."""
    image = nibabel.Nifti1Image(np.array([0.0, 1, 2, 47])[LABELS], AFFINE)
    image.set_data_dtype(dtype)
    return image.to_bytes()


FORMS = {
    "one-hot": (lambda: nifti_bytes(ONE_HOT), "the first as background"),
    "no background": (lambda: nifti_bytes(ONE_HOT[..., 1:] * 255), "none as background"),
    "background last": (lambda: nifti_bytes(np.roll(ONE_HOT, -1, 3)), "the last as background"),
    "five axes": (lambda: nifti_bytes(ONE_HOT[:, :, :, None]), "4 channels"),
    "channels first": (lambda: nifti_bytes(np.moveaxis(ONE_HOT, 3, 0)), "4 channels"),
    "vectors": (as_vectors, "4 channels"),
    "probabilities": (lambda: nifti_bytes(0.1 + 0.6 * ONE_HOT), "over one half"),
    "time points": (lambda: nifti_bytes(np.stack([LABELS, LABELS[::-1]], 3)), "the first is"),
    "slope on int16": (lambda: with_slope("i2"), "rounded"),
    "slope on uint8": (lambda: with_slope("u1"), "rounded"),
    "nearly whole": (lambda: nifti_bytes(LABELS - np.float32(1e-4)), "rounded"),
    "-1 outside": (
        lambda: nifti_bytes(np.where(phantom() == -1000, -1, LABELS.astype("i1"))),
        "negative values",
    ),
    "default geometry": (lambda: nifti_bytes(LABELS, np.eye(4)), "index by index"),
    "no geometry": (lambda: nifti_bytes(LABELS, sform=0, qform=0), "index by index"),
    "array": (lambda: saved(np.save, LABELS.T.astype(int)), "index by index"),
    "array as nibabel's": (lambda: saved(np.save, ONE_HOT), "axes in reverse order"),
    "keys": (lambda: saved(np.savez, image=phantom().T, seg=LABELS.T), "index by index"),
    "pages": (lambda: saved(tifffile.imwrite, LABELS.T), "index by index"),
    "coloured slices": (
        lambda: {
            f"{z}.png": image_bytes(
                np.array([0, 9, 90, 200], "u1")[np.dstack([p, p, p * 0])], "PNG"
            )
            for z, p in enumerate(LABELS.T)
        },
        "index by index",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_label_map_marks_the_same_voxels(opened, ct, form):
    content, note = FORMS[form]
    assert_marks(mask := opened(content(), ct), ORGANS, named=False)
    assert note in said(mask)
    assert mask.labels.dtype == np.uint8


def test_channels_may_be_an_array_in_memory(ct):
    for values in (ONE_HOT.T[None] * 0.9, np.moveaxis(ONE_HOT.T[1:], 0, 3) > 0):
        assert np.array_equal(ps.load_mask(values, ct).labels, LABELS.T)


def test_a_mask_with_no_geometry_follows_the_scan_as_it_is_stored(opened, converted, tmp_path):
    stored = LABELS[::-1, ::-1]
    for content in (
        nifti_bytes(stored, np.eye(4)),
        saved(np.save, stored),
        saved(np.save, stored.T),
    ):
        assert_marks(opened(content, converted), ORGANS, named=False)
    array = ps.load(write(tmp_path / "s.npy", saved(np.save, phantom().T)))
    assert_marks(opened(nifti_bytes(LABELS), array), ORGANS, named=False)


@pytest.mark.parametrize(
    ("slices", "values", "cause"),
    [
        ({z: z for z in (1, 2, 5)}, np.ones((3, 8, 8)), "unevenly spaced"),
        ({z: z for z in (1, 2, 3)}, np.ones((8, 8, 3)), "more than one order"),
        ({z: z for z in (1, 2, 3)}, np.ones((4, 8, 8)), r"\(4, 8, 8\).*stored as \(3, 8, 8\)"),
    ],
)
def test_a_mask_that_could_lie_either_way_is_refused(opened, tmp_path, slices, values, cause):
    items = [ct_slice(phantom()[:8, :8], z, number=number) for z, number in slices.items()]
    with pytest.raises(ps.InputError, match=cause):
        opened(saved(np.save, values), ps.load(write(tmp_path / "s", series_files(items))))


def test_a_mask_may_follow_the_qform_of_a_scan_whose_sform_differs(opened, tmp_path):
    image = nibabel.Nifti1Image(phantom(), AFFINE)
    image.set_qform(from_matvec(AFFINE[:3, :3], [8, 0, 0]), "scanner")
    image.set_sform(AFFINE, "aligned")
    scan = ps.load(path := write(tmp_path / "s.nii", image.to_bytes()))
    assert scan.notes == ["The sform and the qform lie up to 8 mm apart; the sform is used."]
    drawn = SimpleITK.GetImageFromArray(LABELS.T)
    drawn.CopyInformation(SimpleITK.ReadImage(path))
    for suffix in (".nii.gz", ".nrrd"):
        assert_marks(mask := opened(itk_bytes(drawn, suffix), scan), ORGANS, named=False)
        assert "agree by a qform" in said(mask)
    assert_marks(opened(nifti_bytes(LABELS), scan), ORGANS, named=False)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_mask_with_no_unit_fits_a_scan_in_microns(opened, scale):
    """nibabel copies the header's numbers, and SimpleITK turns them into millimetres."""
    image = nibabel.Nifti1Image(phantom(), affine := from_matvec(AFFINE[:3, :3], [90, 70, 50]))
    image.header.set_xyzt_units("micron")
    mask = nibabel.Nifti1Image(LABELS, np.diag([scale, scale, scale, 1]) @ affine)
    assert_marks(opened(mask.to_bytes(), ps.load(image.to_bytes())), ORGANS, named=False)


def test_a_mask_that_lies_elsewhere_says_where(opened, ct):
    away = AFFINE.copy()
    away[0, 3] = -1000
    with pytest.raises(ps.InputError, match=r"not overlap.*x 1034 to 1148.*scan at x -2 to 190"):
        opened(nifti_bytes(LABELS, away), ct)


@pytest.mark.parametrize(
    "labels",
    [
        {"0": "background", "1": "lung", "2": "spine", "3": "marker"},
        {"background": 0, "lung": 1, "spine": 2, "marker": 3},
        {"background": 0, "marker": [3], "lung": [1, 2, 3], "spine": [2, 3]},
    ],
)
def test_a_data_sets_file_names_the_labels(tmp_path, ct, labels):
    names = json.dumps({"channel_names": {"0": "CT"}, "labels": labels, "numTraining": 1}).encode()
    files = {"labelsTr/case.nii": nifti_bytes(LABELS), "dataset.json": names}
    for source in (*every_way(tmp_path, files), tmp_path / "folder/labelsTr/case.nii"):
        assert_marks(ps.load_mask(source, ct), ORGANS)


@pytest.mark.parametrize("name", ["mask.nii.gz", "MASK.NII.GZ"])
def test_names_are_found_beside_a_mask_whatever_the_case_of_its_suffix(tmp_path, ct, name):
    mask = write(tmp_path / name, gzip.compress(nifti_bytes(LABELS)))
    write(tmp_path / f"{name[:4]}.json", b'{"1": "lung"}')
    assert ps.load_mask(mask, ct).names[1] == "lung"


def test_names_are_put_on_one_line_and_a_stray_entry_is_named(tmp_path, ct):
    mask = write(tmp_path / "m.nii", nifti_bytes(LABELS))
    names = write(tmp_path / "n.json", b'{"1": " left\\nlung\\u0000"}')
    assert ps.load_mask([mask, names], ct).names[1] == "left lung"
    with pytest.raises(ps.InputError, match="neither 'by' nor 'me' is a label's number"):
        ps.load_mask([mask, write(names, b'{"1": "lung", "by": "me"}')], ct)


Y, X = np.ogrid[:96, :144]
PETS = (np.hypot(Y - 30, X - 40) < 20) + 2 * (np.hypot(Y - 60, X - 100) < 28)
PHOTO = ps.load(picture(96, 144))


@pytest.mark.parametrize(
    "shades", [[0, 255, 255], [0, 128, 255], [(0, 0, 0), (0, 0, 255), (255, 0, 0)]]
)
def test_jpeg_noise_is_not_more_labels(opened, shades):
    mask = opened(image_bytes(np.array(shades, "u1")[PETS], "JPEG"), PHOTO)
    expected = PETS.clip(max=len(set(shades)) - 1)
    ranks = np.searchsorted([0, *mask.names], mask.labels[0])
    assert np.count_nonzero(ranks != expected) <= 0.02 * np.count_nonzero(PETS)
    assert "JPEG" in said(mask)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_paint_on_a_transparent_layer_is_a_label(opened, mode):
    layer = Image.fromarray(np.array([(9, 9, 9, 0), (0, 0, 0, 255)], "u1")[PETS.clip(max=1)])
    if mode == "P":
        layer = Image.fromarray((PETS == 0).astype("u1"))
        layer.putpalette([0, 0, 0, 255, 9, 9, 9, 0], "RGBA")
    mask = opened(image_bytes(layer.convert(mode), "PNG"), PHOTO)
    assert np.array_equal(mask.labels[0], PETS > 0)


@pytest.mark.parametrize("blur", [0.6, 3])
@pytest.mark.parametrize(
    "shades",
    [
        [0, 255, 255],
        [(0, 0, 0), (0, 0, 255), (255, 0, 0)],
        [(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)],
    ],
)
def test_a_smoothed_edge_is_not_more_labels(opened, shades, blur):
    soft = Image.fromarray(np.array(shades, "u1")[PETS]).filter(ImageFilter.GaussianBlur(blur))
    mask = opened(image_bytes(soft, "PNG"), PHOTO)
    expected = PETS.clip(max=len(set(shades)) - 1)
    ranks = np.searchsorted([0, *mask.names], mask.labels[0])
    assert len(mask.names) == expected.max()
    assert np.count_nonzero(ranks != expected) <= 0.04 * np.count_nonzero(PETS)
    assert "smoothed edges" in said(mask)


def test_many_small_labels_are_not_taken_for_a_smoothed_edge(opened):
    labels = (255 * (PETS == 2)).astype("u1")
    labels[2, 2:122:3] = np.arange(5, 205, 5)
    assert np.array_equal(opened(image_bytes(labels, "PNG"), PHOTO).labels[0], labels)


def test_a_jpeg_of_class_numbers_or_a_photograph_is_refused(opened, examples):
    for pixels in (PETS.astype("u1"), examples["image"].frame(0)[100:196, 200:344]):
        with pytest.raises(ps.InputError, match="save it as a PNG"):
            opened(image_bytes(pixels, "JPEG"), PHOTO)


@pytest.mark.parametrize(
    ("channels", "classes", "expected"),
    [
        ([1, 1, 1], [0, 2, 3], [0, 2, 3]),
        ([1, 1, 1, 80], [0, 2, 3], [0, 2, 3]),
        ([1, 0, 0], [0, 2, 3], [0, 2, 3]),
        ([1, 1, 1], [0, 7, 255], [0, 7, 255]),
        ([1, 1, 1], [0, 255, 255], [0, 1, 1]),
    ],
)
def test_class_numbers_in_colour_channels_are_kept(opened, channels, classes, expected):
    pixels = np.outer(classes, channels).astype("u1")[PETS]
    for mask in (
        opened(image_bytes(pixels, "PNG"), PHOTO),
        ps.load_mask(Image.fromarray(pixels), PHOTO),
        ps.load_mask(pixels, PHOTO),
    ):
        assert np.array_equal(mask.labels[0], np.array(expected)[PETS])


def test_a_picture_may_have_a_file_for_each_label(opened, examples):
    files = {"cat.png": image_bytes(PETS == 1, "PNG"), "dog": saved(np.save, PETS > 1)}
    files["photo.png"] = image_bytes(examples["image"].frame(0)[100:196, 200:344], "PNG")
    mask = opened(files, PHOTO)
    assert mask.names == {1: "cat", 2: "dog"}
    assert np.array_equal(mask.labels[0], PETS)
