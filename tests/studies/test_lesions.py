import json
import math

import numpy as np
import pytest

from prunescope.core.selection import Selection, Term, unmerged
from prunescope.studies.lesions import planted as nodules
from tests.samples import CHEST, COFFEE


def test_a_nodule_is_a_ball_in_the_lung_and_changes_nothing_else(examples):
    scan = examples["volume"]
    slices = nodules.slab(scan, 12, 15, "lung")
    assert len(slices) == 12
    assert set(np.diff(slices)) == {3}
    for site in nodules.draw_sites(scan, slices, "lung", 5, seed=0):
        planted = nodules.plant(scan, site, 20, "lung")
        assert site[0] in slices
        assert scan.voxels[site] < -400
        assert planted.voxels[site] == 40
        reach = np.abs(np.argwhere(planted.voxels != scan.voxels) - site).max(axis=0) * scan.spacing
        assert reach == pytest.approx(10, abs=1.5)
        assert planted.fingerprint != scan.fingerprint
    air = scan.with_voxels(np.full_like(scan.voxels, -1000))
    filled = (nodules.plant(air, (30, 99, 99), 20, "lung").voxels + 1000) / 1040
    assert filled.sum() * math.prod(scan.spacing) == pytest.approx(math.pi / 6 * 20**3, rel=0.02)


@pytest.mark.parametrize("diameter", [6, 12, 20, 40])
def test_the_sampling_miss_rate_equals_a_count(examples, diameter):
    slices = np.array([0, 6, 12, 17])  # 5 mm thick
    centres = np.linspace(0, 85, 10_000)[:, None]
    missed = (np.abs(centres - 5 * slices).min(axis=1) > 2.5 + diameter / 2).mean()
    assert nodules.missed_by_sampling(examples["volume"], slices, diameter) == pytest.approx(
        missed, abs=1e-3
    )


def test_a_token_that_others_are_merged_into_is_not_unmerged():
    selection = Selection([0, 2, 4], [0, 0, 2, -1, 4], further_terms=(Term(4, 1, 0.1),))
    assert unmerged(selection).tolist() == [False, False, True, False, False]


def test_recall_is_that_of_the_token_over_each_site(prunescope, examples, tmp_path):
    keywords = ["--methods", "slices,none,random", "--budgets", "34%", "--frames", 3, "--sizes", 12]
    assert prunescope("lesions", CHEST, *keywords, "--trials", 12, "--out", tmp_path)[0] == 0
    report = json.loads((tmp_path / "lesions.json").read_text())
    slices = report["sampling"][0]["slices"]
    sites = nodules.draw_sites(examples["volume"], slices, "lung", 12, seed=0)
    middle, everything, _ = report["rows"]
    assert middle["recall"] == np.mean([z == slices[1] for z, _, _ in sites])
    assert middle["interval"][0] < middle["recall"] < middle["interval"][1]
    assert middle["chance"] == pytest.approx(1 / 3)
    assert everything["recall"] == 1
    assert "not a scan" in prunescope("lesions", COFFEE)[2]


@pytest.mark.parametrize("sampling", ["even", "mip"])
def test_at_any_depth_sampling_counts_too(prunescope, examples, tmp_path, sampling):
    flags = ["--methods=none", "--frames=3", "--sizes=20", "--trials=12", f"--sampling={sampling}"]
    assert prunescope("lesions", CHEST, "--whole-scan", *flags, "--out", tmp_path)[0] == 0
    [row] = json.loads((tmp_path / "lesions.json").read_text())["rows"]
    sites = nodules.draw_sites(examples["volume"], range(66), "lung", 12, seed=0)
    reached = np.mean([min(abs(z - at) for at in (0, 33, 65)) <= 2 for z, _, _ in sites])
    assert 0 < reached < 1
    if sampling == "even":
        assert row["recall"] == row["in_view"] == reached
    else:
        assert row["in_view"] < row["recall"] == 1, "a slab of 11 cm hides some behind bone"
