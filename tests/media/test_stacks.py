"""Scans and clips that come as tar archives, arrays, TIFF pages or numbered pictures."""

import tarfile

import numpy as np
import pytest
import tifffile
from PIL import Image

import prunescope as ps
from tests.forms.clips import clip
from tests.forms.dicom_files import series_files
from tests.forms.labels import ct_series
from tests.forms.pictures import image_bytes, picture
from tests.forms.scans import AFFINE, phantom
from tests.forms.writing import every_way, patched, saved, tar_bytes, write
from tests.media.checks import said

HU = phantom().T
DEEP = (HU + 1024).astype("u2")
SERIES = series_files(ct_series(zs=range(4)))
PNG = image_bytes(picture(8, 12), "PNG")


@pytest.fixture
def load(tmp_path):
    paths = (tmp_path / f"input{number}" for number in range(100))
    return lambda content: ps.load(write(next(paths), content))


@pytest.mark.parametrize("packing", ["", "gz", "bz2", "xz"])
def test_a_tar_opens_unless_it_is_cut_off_or_over_a_limit(load, monkeypatch, packing):
    whole = tar_bytes(SERIES, packing)
    assert np.array_equal(load(whole).voxels, HU[:4])
    for length in (len(whole) * 2 // 3, 512 + -(-len(SERIES["ct/0.dcm"]) // 512) * 512):
        if length < len(whole):
            with pytest.raises(ps.InputError, match="cut off"):
                load(whole[:length])
    for variable in ("PRUNESCOPE_MAX_UNPACKED_BYTES", "PRUNESCOPE_MAX_FILES"):
        with monkeypatch.context() as changed:
            changed.setenv(variable, "3")
            with pytest.raises(ps.InputError, match=f"the limit is 3, set by {variable}"):
                load(whole)


def test_a_tar_cannot_write_or_link_outside_itself(load, tmp_path):
    with pytest.raises(ps.InputError, match="outside itself"):
        load(tar_bytes({"a/../../up.png": PNG}))
    assert load(tar_bytes({str(tmp_path / "root.png"): PNG})).size == (12, 8)
    assert not (tmp_path / "root.png").exists()
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
            link = tarfile.TarInfo(f"{kind.decode()}.png")
            link.type, link.linkname = kind, str(write(tmp_path / "outside.png", PNG))
            archive.addfile(link)
    with pytest.raises(ps.InputError, match="Nothing in"):
        ps.load(tmp_path / "links.tar")
    with pytest.raises(ps.InputError, match="header is too long"):
        load(tar_bytes({"n" * 2**21: PNG}, "gz"))
    with pytest.raises(ps.InputError, match="another archive"):
        load(tar_bytes({"inner.tar": tar_bytes(SERIES)}))


SQUARE = HU[:, :, :40]
SCANS = {
    "array": (lambda: saved(np.save, HU), HU, "slices × rows × columns"),
    "Fortran order": (lambda: saved(np.save, np.asfortranarray(HU.astype(">i4"))), HU, "1 mm"),
    "normalised": (lambda: saved(np.save, (DEEP / 4096)[None, None]), DEEP / 4096, "stretched"),
    "channels": (lambda: saved(np.save, np.stack([HU, HU + 1], -1)), HU, "2 time points or"),
    "three slices": (lambda: saved(np.save, HU[:3]), HU[:3], "any side may be swapped"),
    "slices last": (lambda: saved(np.save, np.moveaxis(SQUARE, 0, 2)), SQUARE, "columns × slices"),
    "keys": (
        lambda: saved(np.savez_compressed, label=HU * 0.0, image=HU, about={"pickled": 1}),
        HU,
        "Of 2 arrays, 'image' is shown",
    ),
    "no keys": (lambda: saved(np.savez, (HU > 500).astype("i8"), HU), HU, "'arr_1' is shown"),
    "own keys": (lambda: saved(np.savez, hu=HU, soft_mask=DEEP / 4096), HU, "'hu' is shown"),
    "one-hot": (lambda: saved(np.savez, a=np.stack([HU > 0, HU <= 0]), b=HU), HU, "'b' is shown"),
    "pages": (lambda: saved(tifffile.imwrite, HU), HU, "20 pictures are taken as slices"),
    "packed pages": (
        lambda: image_bytes(
            DEEP[0],
            "TIFF",
            save_all=True,
            append_images=map(Image.fromarray, DEEP[1:]),
            compression="tiff_lzw",
        ),
        DEEP,
        "1 mm",
    ),
}


@pytest.mark.parametrize("form", SCANS)
def test_an_array_or_a_stack_holds_its_slices_in_order(load, form):
    content, voxels, note = SCANS[form]
    assert np.array_equal((scan := load(content())).voxels, voxels)
    assert note in said(scan)


def test_stated_spacing_is_used(load):
    both = np.stack([DEEP, DEEP + 1], axis=1)
    imagej = {"axes": "ZCYX", "spacing": 7.5, "unit": "mm", "cf": 0, "c0": -1024, "c1": 1}
    sizes = {"axes": "ZYX", "PhysicalSizeX": 3000, "PhysicalSizeY": 4000, "PhysicalSizeZ": 7500}
    for content in (
        saved(tifffile.imwrite, both, imagej=True, resolution=(1 / 3, 1 / 4), metadata=imagej),
        saved(tifffile.imwrite, HU, ome=True, metadata=sizes),
        saved(np.savez, HU, spacing=[7.5, 4, 3]),
        saved(np.savez, HU.T, affine=AFFINE),
    ):
        assert np.array_equal((scan := load(content)).voxels, HU)
        assert scan.spacing == pytest.approx((7.5, 4, 3))


def test_pictures_and_clips_may_be_arrays_or_pages(load):
    rgb, frames = picture(8, 12), clip()[:5]
    for stored in (rgb, rgb.transpose(2, 0, 1)[None] / 255):
        assert np.array_equal((media := load(saved(np.save, stored))).frame(0), rgb)
        assert media.kind == "image"
    for save in (np.save, np.savez, tifffile.imwrite):
        media = load(saved(save, frames))
        assert media.kind == "video"
        assert len(media) == 5
        assert np.array_equal([media.frame(index) for index in (4, 1)], frames[[4, 1]])


def test_an_array_is_checked_from_its_header_and_never_unpickled(load):
    for save in (np.save, np.savez):
        with pytest.raises(ps.InputError, match="never unpickled"):
            load(saved(save, np.array([[{}, {}]])))
    whole = saved(np.save, HU)
    with pytest.raises(ps.InputError, match="the limit is"):
        load(patched(whole, whole.index(b"(20,"), "24s", b"(9000, 9000, 9000), }   "))
    with pytest.raises(ps.InputError, match="cut off"):
        load(whole[:-9])


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_numbered_slices_are_a_scan(tmp_path, suffix):
    def stored(plane):
        return image_bytes(plane, "PNG") if suffix == "png" else saved(np.save, plane)

    files = {f"case7/slice_{z}.{suffix}": stored(plane) for z, plane in enumerate(DEEP)}
    for source in every_way(tmp_path, files | {"README": b"A scan."}):
        assert np.array_equal(ps.load(source).voxels, DEEP)


GREY = (DEEP[8:14] // 12).astype("u1") + np.arange(6, dtype="u1")[:, None, None]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_grey_slices_are_a_scan_in_any_mode(load, mode):
    images = [Image.fromarray(plane).convert(mode) for plane in GREY]
    files = {f"{z}.png": saved(image.save, "PNG") for z, image in enumerate(images)}
    assert np.array_equal(load(files).voxels, GREY)
    assert load(files | {"6.png": image_bytes(picture(40, 64), "PNG")}).kind == "video"


@pytest.mark.parametrize(
    "name",
    [
        lambda z: f"z{2.25 * z - 6.5}",
        lambda z: f"z{z - 20.5}",
        lambda z: f"ct_{z * 0.25:g}mm",
        lambda z: f"slice{5 * z - 5}",
        lambda z: f"slice-{z + 7}",
        lambda z: f"z-{z + 7}",
        lambda z: f"1.2.840.{z + 7}",
        lambda z: f"scan-1.{z + 7}",
    ],
)
def test_slices_may_be_named_by_position(load, name):
    scan = load({f"{name(z)}.png": image_bytes(plane, "PNG") for z, plane in enumerate(GREY)})
    assert np.array_equal(scan.voxels, GREY)
    assert "missing" not in said(scan)


def test_numbered_frames_are_a_clip(tmp_path):
    frames = clip()[:12]
    files = {f"f{n}.jpg": image_bytes(rgb, "JPEG", quality=95) for n, rgb in enumerate(frames)}
    clips = [ps.load(source) for source in every_way(tmp_path, files)]
    assert len({media.fingerprint for media in clips}) == 1
    for media in clips:
        shown = np.array([media.frame(index) for index in range(len(media))], int)
        assert np.abs(shown - frames).mean(axis=(1, 2, 3)).max() < 8


def test_gaps_and_strays_are_noted_and_unrelated_pictures_are_refused(load):
    media = load({f"{n}.png": PNG for n in (1, 2, 4)} | {"cover.png": PNG})
    assert len(media) == 3
    assert "may be missing. Of 4 files, 1 did not fit" in said(media)
    for files in (
        {"1.png": PNG, "2.png": PNG, "3.png": image_bytes(picture(9, 9), "PNG")},
        {f"{folder}/{n}.png": PNG for folder in ("images", "masks") for n in range(3)},
    ):
        with pytest.raises(ps.InputError, match="separate inputs"):
            load(files)
