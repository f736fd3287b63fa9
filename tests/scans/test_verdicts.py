"""What a selection makes of a label, and the sentence that says so."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.layout import Tile, TokenLayout
from prunescope.core.selection import NeverEncoded, Pruning, Role, Selection, role_maps
from prunescope.media.masks.coverage import coverage
from prunescope.media.masks.marks import position_of
from prunescope.records.run import Coverage
from prunescope.viewers.reports.comparison import coverage_table
from prunescope.viewers.reports.wording import fate_of, verdict
from tests.samples import SPACING, phantom, write_dicom


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_coverage_equals_a_count_over_every_voxel(seed, overview, projected):
    random, scan = np.random.default_rng(seed), ps.load(phantom(), spacing=SPACING)
    mask = ps.load_mask(random.integers(0, 4, scan.voxels.shape), scan)
    tiles = [Tile(at, (2.5, -3.0, 27.2, 20.0), 3, 4) for at in (1, 6)]
    tiles += [replace(tile, rows=2, columns=3, overview=True) for tile in tiles * overview]
    slabs = ((0, 2), (5, 8)) * projected
    layout = TokenLayout("volume", tuple(tiles), SPACING, (2, 1, 28, 20), slabs)
    owner = [random.choice([token, 0, -1]) if token else 0 for token in range(len(layout))]
    pruning = Pruning(layout, Selection.averaging(owner))
    roles = np.zeros(scan.voxels.shape, int)
    for frame, plane in role_maps(pruning, scan.size).items():
        roles[frame] = plane
    assert not roles[:, :1].any(), "the padding overhangs the crop"
    for found in coverage(mask, scan, pruning):
        counts = np.bincount(roles[mask.labels == found.label], minlength=Role.KEPT + 1).tolist()
        assert [found.never_sampled, found.dropped, found.merged, found.kept] == counts
        shown = mask.labels[roles.any(axis=(1, 2))] == found.label
        assert found.cropped == shown.sum() - found.sampled
        assert (found.hidden > 0) == projected


def test_in_a_slab_a_dark_lesion_is_hidden_and_a_bright_one_is_not(tiny):
    labels = np.zeros(phantom().shape, "u1")
    labels[7:9, 5:8, 22:26], labels[6, 5:8, 24:28] = 1, 2
    voxels = phantom()
    voxels[6, 5:8, 26:28] = 900
    scan = ps.load(voxels, spacing=SPACING)
    run = tiny.run(scan, "?", mask=labels, sampling="mip", frames=2, max_new_tokens=1)
    assert [(c.never_sampled, c.hidden) for c in run.mask.coverage] == [(0, 0), (0, 6)]


def test_never_encoded_is_told_from_dropped():
    scan = ps.load(phantom(), spacing=SPACING)
    layout = TokenLayout("volume", (Tile(0, (0.0, 0.0, 32.0, 24.0), 1, 4),), SPACING)
    selection = replace(Selection.keeping([0], 4), annotations=(NeverEncoded([2, 3]),))
    [found] = coverage(ps.load_mask(np.ones((10, 24, 32)), scan), scan, Pruning(layout, selection))
    assert verdict(found) == (
        "label 1 was mostly never sampled: of the 10% that was sampled, 25% kept, 25% dropped, "
        "50% never encoded; chance would keep 25%."
    )


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ((0, 0, 0, 9), "never sampled: it lies on no sampled slice."),
        ((0, 0, 0, 9, 0, 0, 4), "never sampled: it lies outside the crop."),
        ((9, 0, 0, 0), "kept: 100% kept."),
        ((1, 999, 0, 0, 1), "mostly merged: under 1% kept, over 99% merged."),
        ((3, 0, 0, 97), "mostly never sampled: of the 3% that was sampled, 100% kept."),
        ((9, 0, 0, 0, 9, 0, 0, 9), "hidden: 100% kept; brighter tissue in the slab hides 100%."),
        ((44, 44, 12, 0), "partly kept: 44% kept, 44% merged, 12% dropped."),
        ((5, 0, 5, 0), "partly kept: 50% kept, 50% dropped."),
        ((9, 0, 0, 1, 0), "mostly kept: of the 90% that was sampled, 100% kept (0% unmerged)."),
        (
            (6, 0, 4, 0, 3, 0, 0, 5, 0.2),
            "partly hidden: 60% kept (30% unmerged), 40% dropped; chance would keep 20%; "
            "brighter tissue in the slab hides 50%.",
        ),
    ],
)
def test_the_sentence(counts, sentence):
    assert verdict(Coverage(1, "It", *counts)) == f"It was {sentence}"


def test_the_command_marks_a_point_gives_a_verdict_and_replays(prunescope, tmp_path):
    scan = write_dicom(tmp_path / "scan", PatientName="Secret^Name", PatientID="ID4711")
    flags = ["-q?", "--point", "-6,-12,25,4", "--frames=3", "--max-new-tokens=1", "--method=carve"]
    _, _, said = prunescope("run", scan, *flags, "--sampling=even")
    assert "point 1 was never sampled: it lies on no sampled slice." in said
    _, _, said = prunescope("run", scan, *flags, "--out", tmp_path / "out")
    assert "chosen with the labels" in said
    assert "chance would keep 20%" in said
    assert "The replay matches" in prunescope("run", "--replay", tmp_path / "out" / "run.json")[2]
    exported = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert b"Secret" not in exported
    assert b"ID4711" not in exported


@given(st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any), st.integers(0, 9))
def test_the_headline_is_true_of_the_whole_label(counts, hidden):
    found = Coverage(1, "It", *counts, hidden=min(hidden, sum(counts[:3])))
    extent, _, fate = re.fullmatch(r"((mostly|partly) )?(.*)", fate_of(found)).groups()
    least = found.kept - found.hidden if fate == "kept" else getattr(found, fate.replace(" ", "_"))
    assert least > {None: found.size - 1, "mostly ": found.size / 2, "partly ": 0}[extent]


def test_the_table_of_labels_has_the_verdicts_own_figures():
    found = Coverage(1, "It", 20, 6, 4, 970, 10, chance=0.2)
    cells = re.findall(r"<td[^>]*>(.*?)</td>", coverage_table({"A": [found]}))
    assert cells == ["3%", "mostly never sampled", "67%", "33%", "20%", "13%", "20%"]
    assert re.findall(r"\d+%", verdict(found)) == [cell for cell in cells if "%" in cell]


@pytest.mark.parametrize("sampling", ["even", "mip"])
def test_a_point_inside_a_tumour_changes_the_figures_of_neither(tiny, sampling):
    labels = np.zeros(phantom().shape, "u1")
    labels[3:9, 2:12, 16:30] = 1
    scan = ps.load(phantom(), spacing=SPACING)
    point = (*position_of(scan, (7, 6, 23)), 12)

    def found(**marks):
        short = {"frames": 5, "max_new_tokens": 1, "sampling": sampling, "budget": 0.3}
        coverage = tiny.run(scan, "?", **marks, **short).mask.coverage
        return [replace(one, label=0, chance=round(one.chance, 9)) for one in coverage]

    assert found(mask=labels, point=point) == [*found(mask=labels), *found(point=point)]


def test_a_structure_round_another_is_measured_whole(tmp_path):
    scan = ps.load(phantom(), spacing=SPACING)
    outer, inner = np.zeros((2, *phantom().shape), "u1")
    outer[2:8, 4:20, 4:28], inner[4:6, 8:12, 8:12] = 1, 1
    np.savez(tmp_path / "both.npz", ptv=outer, gtv=inner)
    np.savez(tmp_path / "outer.npz", ptv=outer)
    layout = TokenLayout("volume", (Tile(4, (0.0, 0.0, 32.0, 24.0), 2, 2),), SPACING)
    pruning = Pruning(layout, Selection.keeping([0], 4))
    both, [alone] = (
        coverage(ps.load_mask(tmp_path / name, scan), scan, pruning)
        for name in ("both.npz", "outer.npz")
    )
    [ptv] = (one for one in both if one.name == "ptv")
    assert (ptv.size, ptv.kept) == (alone.size, alone.kept) == (outer.sum(), 8 * 12)


def test_by_default_no_slice_is_added_and_the_lesion_comes_first(tiny):
    labels = np.zeros(phantom().shape, "u1")
    labels[1, :9], labels[4, :9], labels[8, 5, 5] = 1, 2, 3
    run = tiny.run(
        ps.load(phantom(), spacing=SPACING), "?", mask=labels, frames=1, max_new_tokens=1
    )
    assert run.input.frames == [8]
    assert "but for 2 that would need more slices" in run.input.notes[-1]
    assert tiny.why(run).words
