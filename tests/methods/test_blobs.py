import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope.core.layout import Tile, TokenLayout
from prunescope.core.selection import Roles, unmerged
from prunescope.methods.blobs import Blobs, _least_contrast, mass_scores, nodule_scores
from tests.methods.synthetic import signals_of

Z, Y, X = np.ogrid[:24, :64, :64]


def slabs(count=3):
    """Over 24 x 64 x 64 voxels of 2 mm, so that a token is 32 mm across."""
    thickness = 24 // count
    ends = tuple((first, first + thickness - 1) for first in range(0, 24, thickness))
    tiles = tuple(Tile(first + thickness // 2, (0.0, 0.0, 64.0, 64.0), 4, 4) for first, _ in ends)
    return TokenLayout("volume", tiles, (2.0, 2.0, 2.0), None, ends)


def ball(centre, millimetres):
    z, y, x = centre
    return (Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2 <= (millimetres / 4) ** 2


def token_over(z, y, x):
    return z // 8 * 16 + y // 16 * 4 + x // 16


def lung_with(nodule):
    voxels = np.where(nodule, 40.0, -850.0)
    voxels[:, 6:10, 6:10] = voxels[11:14, 54:57] = 200  # two vessels
    voxels[..., 58:] = 40  # and a wall
    return torch.from_numpy(voxels).float()


@given(st.integers(0, 999), st.sampled_from([(2.0, 2.0, 2.0), (5.0, 1.5, 1.5)]))
def test_the_contrast_equals_a_plain_search_of_every_line(seed, cells):
    values = torch.rand(3, 4, 5, generator=torch.Generator().manual_seed(seed))
    found, last = _least_contrast(values, cells, 4), np.array(values.shape) - 1
    for at in [(0, 0, 0), (1, 2, 2), (2, 1, 4)]:
        sides = []
        for line in set(itertools.product((-1, 0, 1), repeat=3)) - {(0, 0, 0)}:
            step = line * np.maximum(1, np.round(4 / np.linalg.norm(line) / np.array(cells)))
            ends = (np.clip(at + way * step, 0, last).astype(int) for way in (1, -1))
            sides.append(sum(values[tuple(end)] for end in ends) / 2)
        assert found[at].item() == pytest.approx((values[at] - max(sides)).item(), abs=1e-6)


@pytest.mark.parametrize("millimetres", [6, 12, 24])
@pytest.mark.parametrize("centre", [(4, 24, 24), (15, 40, 8)])
def test_a_nodule_outranks_vessels_and_walls_at_any_depth_of_its_slab(centre, millimetres):
    scores = nodule_scores(lung_with(ball(centre, millimetres)), slabs())
    without = nodule_scores(lung_with(np.zeros((24, 64, 64), bool)), slabs())
    assert scores[token_over(*centre)] == scores.max() > 3 * without.max()


def test_a_mass_that_is_darker_than_muscle_outranks_fat_and_bone():
    voxels = np.random.default_rng(0).normal(55, 12, (24, 64, 64))
    for centre, hounsfield in {(12, 24, 24): 28, (12, 52, 12): -100, (12, 12, 52): 700}.items():
        voxels[ball(centre, 28)] += hounsfield - 55
    scores = mass_scores(torch.from_numpy(voxels).float(), slabs())
    assert scores[token_over(12, 24, 24)] == scores.max()
    assert scores[[token_over(12, 52, 12), token_over(12, 12, 52)]].max() < scores.max() / 2


@given(st.integers(4, 48), st.floats(0.3, 1), st.floats(0, 0.5))
def test_spots_get_their_share_and_stay_unmerged(keep, spot_share, mass_share):
    signals = signals_of(slabs())
    signals.tensors["voxels"] = lung_with(ball((12, 24, 24), 8))
    selection = Blobs(spot_share, mass_share).select(signals, keep)
    spots = selection.annotation(Roles).retrieved
    assert len(selection.kept) == keep
    assert len(spots) == int(spot_share * keep)
    assert unmerged(selection)[spots].all()
    assert token_over(12, 24, 24) in (spots if keep < 24 else selection.kept)


def test_a_spot_outside_the_patient_is_passed_over():
    signals, token = signals_of(slabs()), token_over(12, 24, 24)
    signals.tensors["voxels"] = lung_with(ball((12, 24, 24), 8))
    signals["body"][token] = 0
    assert token not in Blobs().select(signals, 10).annotation(Roles).retrieved
