"""Inputs and masks that are already in memory give what their files give."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import prunescope as ps
from tests.samples import CHEST, CHEST_LABELS, CLIP, COFFEE, SPACING, phantom, write_nifti

PIXELS = np.asarray(Image.open(COFFEE).convert("RGB"))
PICTURES = {
    "PIL": lambda: Image.open(COFFEE),
    "PIL with alpha": lambda: Image.open(COFFEE).convert("RGBA"),
    "array": lambda: PIXELS,
    "floats to 1": lambda: PIXELS / 255,
    "floats to 255": lambda: PIXELS.astype(np.float32),
    "channels first": lambda: PIXELS.transpose(2, 0, 1),
    "tensor": lambda: torch.tensor(PIXELS).permute(2, 0, 1),
    "batch of one": lambda: (torch.tensor(PIXELS).permute(2, 0, 1)[None] / 255).requires_grad_(),
    "bytes": COFFEE.read_bytes,
    "BytesIO": lambda: io.BytesIO(COFFEE.read_bytes()),
}


@pytest.mark.parametrize("form", PICTURES)
def test_a_picture_in_memory_equals_its_file(examples, form):
    media = ps.load(PICTURES[form]())
    assert media.kind == "image"
    assert media.fingerprint == examples["image"].fingerprint


def test_a_photo_is_turned_upright_and_the_callers_image_is_left_alone():
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "JPEG", exif=exif)
    image = Image.open(file)
    assert ps.load(image).size == ps.load(file).size == (400, 600)
    assert image.size == (600, 400)


def test_a_later_edit_of_the_array_does_not_reach_the_media():
    pixels, voxels = PIXELS.copy(), phantom()
    picture, scan = ps.load(pixels), ps.load(voxels, spacing=SPACING)
    pixels[:], voxels[:] = 0, 0
    assert np.array_equal(picture.frame(0), PIXELS)
    assert np.array_equal(scan.voxels, phantom())


@pytest.mark.parametrize(("kind", "path"), [("video", CLIP), ("volume", CHEST)])
def test_the_bytes_of_a_clip_or_scan_equal_its_file(examples, kind, path):
    media = ps.load(path.read_bytes())
    assert media.kind == kind
    assert media.fingerprint == examples[kind].fingerprint
    assert np.array_equal(media.frame(5), examples[kind].frame(5))


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, np.float32])
def test_an_array_with_a_spacing_is_a_scan(tmp_path, convert):
    scan, stored = (
        ps.load(convert(phantom()), spacing=SPACING),
        ps.load(write_nifti(tmp_path / "s.nii")),
    )
    assert scan.kind == "volume"
    assert scan.spacing == SPACING
    assert np.array_equal(scan.voxels, stored.voxels)
    assert np.array_equal(scan.frame(7), stored.frame(7))


def test_a_stack_of_pictures_is_a_clip():
    clip = ps.load(np.stack([PIXELS, PIXELS[::-1]] * 2), fps=2)
    assert clip.kind == "video"
    assert len(clip) == 4
    assert clip.duration == 2
    assert clip.notes == []
    assert np.array_equal(clip.frame(3), PIXELS[::-1])


@pytest.mark.parametrize(
    ("source", "keywords", "cause"),
    [
        *[(odd, {}, "give a path.*PIL image") for odd in (None, 3, {"a": 1}, [PIXELS], object())],
        (b"", {}, "is empty"),
        (b"<html>", {}, "is not a picture"),
        (phantom(), {}, "spacing="),
        (np.zeros((0, 4, 3)), {}, "shape"),
        ((PIXELS - 128.0) / 50, {}, "normalised"),
        (phantom(), {"spacing": (1, 1)}, "three lengths"),
        (phantom(), {"spacing": (1, 0, 1)}, "three lengths"),
        (phantom()[0], {"spacing": SPACING}, "slices × H × W"),
        (COFFEE, {"spacing": SPACING}, "Only an array"),
    ],
)
def test_anything_else_is_told_what_is_accepted(source, keywords, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.load(source, **keywords)


def test_a_mask_in_memory_equals_its_file(examples):
    stored = ps.load_mask(CHEST_LABELS, examples["volume"])
    assert "liver" in stored.names.values()
    for source in (stored.labels, torch.tensor(stored.labels.copy()), CHEST_LABELS.read_bytes()):
        assert np.array_equal(ps.load_mask(source, examples["volume"]).labels, stored.labels)
    bright = PIXELS[..., 0] > 200
    for source in (bright, Image.fromarray(bright)):
        assert np.array_equal(ps.load_mask(source, examples["image"]).labels[0] > 0, bright)
    with pytest.raises(ps.InputError, match=r"shape \(600, 400\).*has \(400, 600\)"):
        ps.load_mask(bright.T, examples["image"])
