"""Boxes must say where tokens really look: painting a region should change those tokens most."""

import numpy as np
import pytest
import torch

import prunescope as ps
from prunescope.media.base import Picture
from prunescope.media.stored import StoredScan
from prunescope.media.volume import Volume
from tests.engine.stock import started
from tests.samples import write_clip

PAINT = (255, 0, 255)


def painted_picture(picture, _):
    pixels = picture.frame(0)  # 600 x 400: two by two tiles, and the overview
    pixels[50:150, 225:450] = PAINT
    return picture, Picture(pixels, "painted"), 0, (225, 50, 450, 150)


def painted_clip(clip, folder):
    frames = np.stack([clip.frame(index) for index in range(0, 100, 20)])
    before = ps.load(write_clip(folder / "before.mkv", frames, "ffv1"))
    frames[2, 135:315, 80:320] = PAINT
    return (
        before,
        ps.load(write_clip(folder / "after.mkv", frames, "ffv1")),
        2,
        (80, 135, 320, 315),
    )


def painted_scan(scan, _):
    voxels = scan.voxels.copy()
    voxels[33, 128:192, 32:128] = 400 * (np.indices((64, 96)).sum(axis=0) // 8 % 2) * 4 - 1000
    return scan, Volume(StoredScan("painted", voxels, scan.affine)), 33, (32, 128, 128, 192)


PAINTERS = {"image": painted_picture, "video": painted_clip, "volume": painted_scan}


def tiles_that_find_the_paint(inspector, media, folder, **sampling):
    plain, painted, frame, (x0, y0, x1, y1) = PAINTERS[media.kind](media, folder)
    before, after = (started(inspector, one, **sampling) for one in (plain, painted))
    old, new = (run.signal("features") for run in (before, after))
    # By angle: a few tokens are so long that they would lead any list by distance.
    change, checked = 1 - torch.cosine_similarity(new, old), 0
    for tile, tokens in zip(after.layout.tiles, after.layout.token_ranges, strict=True):
        boxes = list(enumerate(tile.boxes())) if frame in (tile.frame, *tile.later_frames) else []
        covered = {at for at, (a, b, c, d) in boxes if x0 <= a < c <= x1 and y0 <= b < d <= y1}
        touched = {at for at, (a, b, c, d) in boxes if a < x1 and x0 < c and b < y1 and y0 < d}
        if covered:
            # Where the paint is aligned to the grid, as on SmolVLM, the two sets are one.
            most = change[tokens].argsort(descending=True)[: len(covered) + len(touched)].tolist()
            assert covered <= set(most)
            checked += 1
    return checked


@pytest.mark.parametrize(("kind", "showing"), [("image", 3), ("video", 1), ("volume", 1)])
def test_painted_tokens_change_most(tiny, examples, tmp_path, kind, showing):
    assert tiles_that_find_the_paint(tiny, examples[kind], tmp_path) == showing


@pytest.mark.real_weights
@pytest.mark.parametrize(("kind", "showing"), [("image", 3), ("volume", 1)])
def test_painted_tokens_change_most_with_real_weights(real, few_crops, tmp_path, kind, showing):
    """A clip's paint is left to the test of ``check``."""
    assert tiles_that_find_the_paint(real, few_crops[kind], tmp_path, frames=1) == showing


@pytest.mark.parametrize("kind", PAINTERS)
def test_painted_tokens_change_most_in_every_family(family, examples, tmp_path, kind):
    assert tiles_that_find_the_paint(family, examples[kind], tmp_path) >= 1


@pytest.mark.parametrize(
    ("height", "width", "tiles", "grid"),
    [
        (400, 600, 2, (2, 2)),
        (600, 200, 2, (2, 1)),
        (300, 900, 4, (2, 4)),
        (1, 1, 2, (2, 2)),
        (3, 3000, 3, (1, 3)),
        (400, 600, 1, (0, 0)),
    ],
)
def test_tiles_divide_any_picture(tiny, height, width, tiles, grid):
    picture = Picture(np.zeros((height, width, 3), np.uint8), "blank")
    run = tiny.run(picture, "?", tiles=tiles, max_new_tokens=1)
    *details, whole = run.tiles
    assert whole.box == (0, 0, width, height)
    assert whole.overview == bool(details)
    assert (len({tile.box[1] for tile in details}), len({tile.box[0] for tile in details})) == grid
    assert run.tokens.per_layer[0] == len(run.layout) == 64 * len(run.tiles)
