import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageFilter

import prunescope as ps
from prunescope.core.layout import Tile, TokenLayout
from prunescope.methods.framework.signals import Signals
from prunescope.methods.ink import Ink
from tests.samples import COFFEE, GUIDE

SIDE = 64
MARKS = arrays(bool, (4, 8))


def kept_of(*pages, **knobs):
    """For each page, on its grid. A page is two tiles side by side, with no overview."""
    tiles, regions = [], []
    for frame, page in enumerate(pages):
        rows, columns = len(page) // SIDE, page.shape[1] // SIDE // 2
        for at, half in enumerate(np.hsplit(page, 2)):
            tiles.append(Tile(frame, (at * columns, 0, (at + 1) * columns, rows), rows, columns))
            by_region = half.reshape(rows, SIDE, columns, SIDE, 3).transpose(0, 2, 4, 1, 3)
            regions.append(torch.tensor(by_region.reshape(rows * columns, -1)) / 255)
    layout = TokenLayout("image", tuple(tiles))
    selection = Ink(**knobs).select(Signals(layout, {"block_pixels": torch.cat(regions)}), 0)
    kept = np.zeros((len(pages), rows, 2 * columns), bool)
    for place in (layout.places[token] for token in selection.kept):
        kept[place.frame, int(place.box[1]), int(place.box[0])] = True
    return kept


def drawn(marks, paper=255, ink=0):
    dot = np.zeros((SIDE, SIDE), bool)
    dot[30:34, 30:34] = True
    return np.where(np.kron(marks, dot)[..., None], ink, paper) * np.ones(3)


@given(MARKS.filter(lambda marks: 0 < marks.mean() < 0.8), st.integers(0, 3))
def test_it_keeps_each_marked_region_and_its_margin_across_tiles(marks, margin):
    expected = np.zeros_like(marks)
    for row, column in np.argwhere(marks):
        expected[row, max(0, column - margin) : column + margin + 1] = True
    assert np.array_equal(kept_of(drawn(marks), margin=margin)[0], expected)


def test_whole_tiles_are_kept_or_left_out():
    marks = np.zeros((4, 8), bool)
    marks[1, 3] = True
    assert kept_of(drawn(marks), whole_tiles=True)[0].tolist() == [[True] * 4 + [False] * 4] * 4


def test_each_page_has_its_own_paper_and_a_blank_one_keeps_a_token():
    marks = np.eye(4, 8, dtype=bool)
    light, dark, blank = kept_of(drawn(marks), drawn(marks, 20, 200), drawn(marks, 9, 9), margin=0)
    assert np.array_equal(light, marks)
    assert np.array_equal(dark, marks)
    assert blank.sum() == 1


def test_the_inside_of_a_solid_shape_is_no_background():
    page = drawn(np.zeros((4, 8), bool))
    page[SIDE : 2 * SIDE, SIDE : 3 * SIDE] = 30, 90, 200
    assert np.argwhere(kept_of(page, margin=0)[0]).tolist() == [[1, 1], [1, 2]]


def scanned(page):
    """Blurred, grainy, and darker toward one edge."""
    soft = np.asarray(Image.fromarray(page).filter(ImageFilter.GaussianBlur(1)))
    light = np.linspace(0.72, 0.95, page.shape[1])[:, None]
    return (soft * light + np.random.default_rng(0).normal(0, 8, page.shape)).clip(0, 255)


FORMS = {
    "tinted": lambda page: 40 + page * np.array([0.8, 0.72, 0.5]),
    "dark": lambda page: 220 - page * 0.75,
    "faint": lambda page: 205 + page * 0.19,
    "scanned": scanned,
    "specked": lambda page: page * (np.random.default_rng(0).random((*page.shape[:2], 1)) > 0.002),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_page_keeps_the_same_regions_in_any_form(form):
    page = ps.load(GUIDE).frame(0)[:, : 22 * SIDE]
    share = (page[..., 0] < 128).reshape(32, SIDE, 22, SIDE).mean(axis=(1, 3))
    [kept] = kept_of(FORMS[form](page), margin=0)
    assert kept[share > 0.01].all()
    assert kept[share == 0].mean() < 0.02


def test_the_overview_stays_whole_and_the_rest_is_never_encoded(tiny):
    run = tiny.run(GUIDE, "?", method="ink", tiles=4, max_new_tokens=1)
    overview = [at for at, place in enumerate(run.layout) if run.tiles[place.tile].overview]
    assert set(overview) < set(run.selection.kept)
    assert run.tokens.encoded == run.tokens.kept < run.tokens.total / 2
    photo = tiny.run(COFFEE, "?", method="ink", tiles=2, max_new_tokens=1).tokens
    assert photo.kept > 0.8 * photo.total
