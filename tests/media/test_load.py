import json
import shutil
import sys
from types import ModuleType

import numpy as np
import pytest
import SimpleITK
from PIL import Image

import prunescope as ps
from prunescope.core.windows import parse_window
from prunescope.media.sampling import take_sample
from tests.samples import (
    AFFINE,
    CHEST_LABELS,
    COFFEE,
    EXAMPLE,
    KINDS,
    SPACING,
    phantom,
    write_dicom,
    write_nifti,
    write_picture,
)


def through_itk(path):
    image = SimpleITK.ReadImage(write_nifti(path.with_suffix(".nii"), axes="LIP"))
    SimpleITK.WriteImage(image, path, useCompression=True)
    return path


SCAN_FORMS = {
    **{
        axes: lambda at, a=axes: write_nifti(at / "s.nii.gz", axes=a)
        for axes in ("RAS", "LPI", "PIL")
    },
    "nrrd": lambda at: through_itk(at / "s.nrrd"),
    "mha": lambda at: through_itk(at / "s.mha"),
    "mhd": lambda at: through_itk(at / "s.mhd"),
    "dicom folder": write_dicom,
    "dicom files": lambda at: list(write_dicom(at).iterdir()),
    "dicom zip": lambda at: shutil.make_archive(at / "s", "zip", write_dicom(at / "series")),
}


@pytest.mark.parametrize("form", SCAN_FORMS)
def test_every_form_of_a_scan_loads_alike(tmp_path, form):
    scan = ps.load(SCAN_FORMS[form](tmp_path))
    assert scan.kind == "volume"
    assert len(scan) == 10
    assert scan.notes == []
    assert np.array_equal(scan.voxels, phantom())
    assert scan.spacing == pytest.approx(SPACING)
    assert scan.affine == pytest.approx(AFFINE)
    assert scan.aspect == pytest.approx(32 * 2 / (24 * 3))


def test_slices_are_shown_the_radiological_way():
    labels = ps.load(CHEST_LABELS).voxels
    names = json.loads(CHEST_LABELS.with_name("chest_ct_labels.json").read_text())
    centre = {
        name: np.argwhere(labels == int(value)).mean(axis=0)
        for value, name in names.items()
        if name in ("liver", "spleen", "lung_upper_lobe_left", "vertebrae_T8")
    }
    assert centre["liver"][0] < centre["lung_upper_lobe_left"][0]  # slices run toward the head
    assert centre["liver"][1] < centre["vertebrae_T8"][1]  # the back is at the bottom
    assert centre["liver"][2] < centre["spleen"][2]  # the patient's right is on the left


def test_a_window_maps_its_ends_to_black_and_white(tmp_path):
    voxels = np.tile(np.array([-1000, -160, 40, 240, 900], np.int16), (2, 2, 1))
    scan = ps.load(write_nifti(tmp_path / "s.nii", voxels))
    soft = take_sample(scan, ps.Recipe(window="soft tissue")).media
    assert soft.frame(0)[0, :, 0].tolist() == [0, 0, 128, 255, 255]
    assert scan.frame(0)[0, :, 0].tolist() == [0, 153, 189, 226, 255]


def test_source_numbers_follow_the_file(tmp_path):
    assert ps.load(write_nifti(tmp_path / "s.nii", axes="RAI")).source_numbers[:2] == [9, 8]
    assert ps.load(write_dicom(tmp_path / "series")).source_numbers[:2] == [10, 9]


def test_a_photo_is_upright_and_on_white(tmp_path):
    pixels = np.zeros((4, 6, 4), np.uint8)
    pixels[0, 0] = (200, 0, 0, 255)
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "named.jpg", "PNG", exif=exif)
    frame = ps.load(tmp_path / "named.jpg").frame(0)
    assert frame.shape == (6, 4, 3)
    assert frame.dtype == np.uint8
    assert frame[0, -1].tolist() == [200, 0, 0]
    assert frame[0, 0].tolist() == [255, 255, 255]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("share", "cause"), [(0, "is empty"), (0.5, "cut off")])
def test_an_empty_or_cut_off_file_gives_one_line(tmp_path, kind, share, cause):
    whole = EXAMPLE[kind].read_bytes()
    (path := tmp_path / EXAMPLE[kind].name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ps.InputError, match=f"^'{path.name}'.*{cause}.*$"):
        ps.load(path)


def test_wrong_files_are_explained(tmp_path):
    def refusal(source):
        with pytest.raises(ps.InputError) as raised:
            ps.load(source)
        return str(raised.value)

    assert "no file or folder" in refusal(tmp_path / "absent.png")
    assert "No file" in refusal([])
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    assert "is not a picture" in refusal(tmp_path / "page.jpg")
    assert "Nothing in" in refusal(tmp_path)
    pictures = [write_picture(tmp_path / f"{n}.png", np.zeros((2, 2), np.uint8)) for n in "ab"]
    assert "2 separate inputs" in refusal(pictures)


@pytest.mark.parametrize(
    ("count", "frame_range", "expected"),
    [
        (4, None, (0, 22, 43, 65)),
        (3, (10, 20), (10, 15, 20)),
        (9, "4-6", (4, 5, 6)),
        (1, None, (33,)),
    ],
)
def test_frames_are_sampled_evenly(examples, count, frame_range, expected):
    recipe = ps.Recipe(frames=count, frame_range=frame_range)
    assert take_sample(examples["volume"], recipe).frames == expected


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"frames": 0}, "frames must be"),
        ({"frame_range": (9, 3)}, "within 0-65"),
        ({"frame_range": "0-66"}, "within 0-65"),
        ({"frame_range": (-1, 3)}, "counted from 0"),
        ({"window": "lungs"}, "Did you mean 'lung'"),
        ({"window": "400,-100"}, "Bad window"),
    ],
)
def test_bad_sampling_is_explained(examples, keywords, cause):
    with pytest.raises(ps.InputError, match=cause):
        take_sample(examples["volume"], ps.Recipe(**{"frames": 3} | keywords))


def test_a_file_opens_while_another_thread_is_importing_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    assert ps.load(COFFEE).size == (600, 400)


@pytest.mark.parametrize("text", ["W400 L40", "ww 400, wl 40", "W:400/C:40", "-160,240"])
def test_a_window_can_be_given_by_width_and_level(text):
    assert parse_window(ps.Recipe(window=text).window) == (-160, 240)
