from dataclasses import astuple

import numpy as np
import pytest

import prunescope as ps
from prunescope.core.layout import Tile, TokenLayout
from prunescope.core.selection import Pruning, Selection
from prunescope.media.masks import load_mask
from prunescope.media.masks.coverage import coverage
from tests.samples import AFFINE, CHEST, CHEST_LABELS, write_nifti, write_picture


@pytest.fixture
def scan(tmp_path):
    return ps.load(write_nifti(tmp_path / "scan.nii"))


def labels():
    values = np.zeros((10, 24, 32), np.uint8)
    values[2:5, 0:2, 14:19] = 3
    values[4, 20:22, 0:3] = 7
    return values


@pytest.mark.parametrize("axes", ["RAS", "PIL"])
def test_coverage_splits_each_label_by_fate(scan, tmp_path, axes):
    (tmp_path / "mask.json").write_text('{"3": "lesion"}')
    mask = load_mask(write_nifti(tmp_path / "mask.nii.gz", labels(), axes), scan)
    layout = TokenLayout("volume", (Tile(4, (0, 0, 32, 24), 2, 2),))
    found = coverage(mask, scan, Pruning(layout, Selection([0], [0, 0, -1, -1])))
    # Kept, merged, dropped and never sampled.
    assert [astuple(one)[:6] for one in found] == [
        (3, "lesion", 4, 6, 0, 20),
        (7, "label 7", 0, 0, 6, 0),
    ]


def test_a_mask_on_another_grid_is_matched_by_position(scan, tmp_path):
    finer = labels()[1:, :, 10:].repeat(3, axis=2)
    to_scan = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1 / 3, 10 - 1 / 3], [0, 0, 0, 1]])
    mask = load_mask(write_nifti(tmp_path / "mask.nii", finer, "LAI", AFFINE @ to_scan), scan)
    assert np.array_equal(mask.labels, np.where(labels() == 3, 3, 0))


def test_a_pixel_under_two_tiles_takes_the_better_fate(tmp_path):
    picture = ps.load(write_picture(tmp_path / "p.png", np.zeros((4, 8, 3), np.uint8)))
    mask = load_mask(write_picture(tmp_path / "m.png", np.full((4, 8), 255, np.uint8)), picture)
    layout = TokenLayout("image", (Tile(0, (0, 0, 8, 4), 1, 4), Tile(0, (0, 0, 8, 4), 1, 2, True)))
    [found] = coverage(mask, picture, Pruning(layout, Selection.keeping([0, 5], 6)))
    assert found.label == 255
    assert found.kept == 24
    assert found.dropped == 8


@pytest.mark.parametrize("names", [b'{"lesion": 3}', b'\xef\xbb\xbf{\r\n"3": "lesion"}'])
def test_names_can_be_given_beside_the_mask(scan, tmp_path, names):
    (tmp_path / "names.JSON").write_bytes(names)
    files = [tmp_path / "names.JSON", write_nifti(tmp_path / "mask.nii", labels())]
    assert load_mask(files, scan).names[3] == "lesion"


def test_wrong_masks_are_explained(scan, examples, tmp_path):
    cases = [
        (CHEST_LABELS, examples["image"], "must be a 600 × 400 picture"),
        (CHEST_LABELS, examples["video"], "not to clips"),
        (tmp_path / "scan.nii", scan, "not a mask"),
        (write_nifti(tmp_path / "odds.nii", labels() / 10), scan, "not a mask"),
        (write_nifti(tmp_path / "none.nii", labels() * 0), scan, "marks nothing"),
    ]
    for path, media, cause in cases:
        with pytest.raises(ps.InputError, match=cause):
            load_mask(path, media)


def test_a_label_with_an_empty_name_keeps_its_number(tmp_path):
    (names := tmp_path / "names.json").write_text('{"1": null, "2": "", "3": "kidney"}')
    found = load_mask([CHEST_LABELS, names], ps.load(CHEST)).names
    assert [found[label] for label in (1, 2, 3)] == ["label 1", "label 2", "kidney"]
