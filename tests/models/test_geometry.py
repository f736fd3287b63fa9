"""Where tokens lie, as measured with no knowledge of the family, against what is known of it."""

from dataclasses import replace

import pytest
import torch

from prunescope.engine.preparation import visuals_of
from prunescope.models.family import Family
from tests.engine.stock import only_families, started
from tests.samples import KINDS

WHOLE = (0, 0, 600, 400)


def measuring(known):
    """The plain class, given the processor's options and the encoder's call of the known one."""
    plain = Family(known.model, known.processor)
    plain.arguments, plain.split, plain.encode = known.arguments, known.split, known.encode
    return plain


@only_families("smolvlm", "llava", "gemma3", "qwen2_5_vl")
@pytest.mark.parametrize("kind", KINDS)
def test_measuring_agrees_with_the_formulas(family, examples, kind):
    run = started(family, examples[kind])
    plain, visuals = measuring(run.family), visuals_of(run.family, run.sample)
    measured = plain.prepared(visuals, plain.process(visuals))
    # A ramp has 255 steps of grey along a side.
    step = max(visuals.frames[0].shape) / 255
    for found, known in zip(measured.crops, run.vision.raw_crops, strict=True):
        assert found.tile.box == pytest.approx(known.tile.box, abs=step)
        assert replace(found.tile, box=known.tile.box) == known.tile
        assert found.token_rows.equal(known.token_rows)
        pixels = plain.block_pixels(found, kind), run.family.block_pixels(known, kind)
        torch.testing.assert_close(*pixels, atol=0, rtol=0)


def mosaic(rows, columns):
    width, height = 600 / columns, 400 / rows
    return [
        (x * width, y * height, (x + 1) * width, (y + 1) * height)
        for y in range(rows)
        for x in range(columns)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "boxes"),
    [
        ("internvl", [*mosaic(2, 3), WHOLE]),
        ("lfm2_vl", [*mosaic(2, 3), WHOLE]),
        ("minicpmv4_6", [WHOLE, *mosaic(2, 3)]),
    ],
)
def test_measured_tiles_divide_the_picture_exactly(families, examples, name, boxes):
    tiles = started(families(name), examples["image"]).layout.tiles
    assert [tile.box for tile in tiles] == boxes
    assert [tile.overview for tile in tiles] == [box == WHOLE for box in boxes]
