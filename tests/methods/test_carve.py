import statistics

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.selection import DepthWindows, Quadtree, Roles
from prunescope.media.body import body_of
from prunescope.media.stored import StoredScan
from prunescope.media.volume import Volume
from prunescope.methods.carve import Carve
from prunescope.methods.framework.selection import apply_selection
from tests.methods.plain_carve import plain_carve
from tests.methods.synthetic import layout_of, signals_of
from tests.samples import CHEST, NODULE

stacks = st.builds(
    layout_of,
    st.sampled_from(["volume", "video"]),
    tiles=st.integers(2, 7),
    rows=st.integers(2, 5),
    columns=st.integers(2, 5),
    gap=st.integers(1, 6),
)


@given(
    stacks, st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([0.5, 1]), st.data()
)
def test_it_equals_a_plain_transcription(layout, seed, pooled, nearer, radius, data):
    signals, tile = signals_of(layout, seed=seed), layout.tiles[1]
    keep = data.draw(st.integers(1, len(layout)))
    width, height = 40 / tile.columns, 30 / tile.rows
    spacing = (4 * tile.frame, 1.5 * height, width) if layout.spacing else (width, height, width)
    features = signals["features"].numpy().reshape(len(layout.tiles), tile.rows, tile.columns, -1)
    anchors, retrieved, owner, tokens = plain_carve(
        features,
        signals["pooled_features"].numpy().reshape(*features.shape[:3], -1) if pooled else features,
        min if nearer else statistics.mean,
        signals["encoder_attention"].numpy(),
        keep,
        spacing,
        radius,
    )

    carve = Carve(pool_residual=pooled, nearer_neighbour=nearer, suppression_radius=radius)
    selection = carve.select(signals, keep)
    assert selection.annotation(Roles) == Roles(anchors, retrieved)
    assert selection.owner == owner
    assert apply_selection(selection, signals["features"]).numpy() == pytest.approx(
        tokens, abs=1e-5
    )


@given(stacks, st.integers(0, 999), st.floats(0, 0.9), st.floats(0.05, 1), st.floats(0.05, 0.9))
def test_invariants_hold_at_any_knobs(layout, seed, retrieval_share, slice_share, share):
    signals, keep = signals_of(layout, seed=seed), max(1, round(share * len(layout)))
    carve = Carve(retrieval_share=retrieval_share, slice_share=slice_share, fold_threshold=0.1)
    selection = carve.select(signals, keep)
    roles, windows = selection.annotation(Roles), selection.annotation(DepthWindows).windows

    def window_of(token):
        return next(w for w in windows if w.first <= layout.places[token].tile <= w.last)

    assert len(selection.kept) == keep
    for token in selection.merged:
        assert selection.owner[token] in roles.anchors
        assert window_of(token) == window_of(selection.owner[token])
    for window in windows:
        assert window.budget == sum(window_of(anchor) == window for anchor in roles.anchors)
    assert all(layout.places[a].tile in window_of(a).representatives for a in roles.anchors)
    tokens = signals["tokens"].float()
    delivered = dict(zip(selection.kept, apply_selection(selection, tokens), strict=True))
    assert all(delivered[token].equal(tokens[token]) for token in roles.retrieved)


def test_a_picture_gets_anchors_and_folding_tile_by_tile():
    layout = layout_of("image")
    selection = Carve(fold_threshold=0).select(signals_of(layout), 12)
    assert selection.annotation(Roles).retrieved == []
    assert [layout.places[token].tile for token in selection.kept] == [0] * 4 + [1] * 4 + [2] * 4
    assert selection.merged
    assert all(token // 16 == selection.owner[token] // 16 for token in selection.merged)
    cells = selection.annotation(Quadtree).cells
    assert sum((cell.bottom - cell.top) * (cell.right - cell.left) for cell in cells) == 48


def test_a_window_ends_where_the_content_changes():
    signals = signals_of(layout_of("video", tiles=6), "identical slices")
    signals["features"][64:] += torch.arange(12)
    windows = Carve().select(signals, 20).annotation(DepthWindows).windows
    assert [(window.first, window.last) for window in windows] == [(0, 3), (4, 5)]


def test_without_backfill_suppression_can_leave_the_budget_short():
    signals = signals_of(layout_of("volume"))
    selection = Carve(suppression_radius=8, backfill=False).select(signals, 20)
    assert len(selection.annotation(Roles).retrieved) == 1
    assert len(selection.kept) == 16


def test_each_ablation_leaves_out_its_part_and_no_other():
    signals = signals_of(layout_of("video", tiles=6), "identical slices")
    signals["features"][80:] += torch.arange(12)

    def parts(ablation):
        selection = Carve(ablation=ablation, fold_threshold=0).select(signals, 20)
        roles, windows = selection.annotation(Roles), selection.annotation(DepthWindows).windows
        return len(roles.anchors), len(roles.retrieved), bool(selection.merged), windows[0].last

    assert parts("none") == (15, 5, True, 4)
    assert parts("anchors_only") == (20, 0, True, 4)
    assert parts("retrieval_only")[:3] == (0, 20, False)
    assert parts("no_folding") == (15, 5, False, 4)
    assert parts("even_windows") == (15, 5, True, 2)


@pytest.mark.real_weights
def test_a_nodule_planted_on_one_slice_is_retrieved(real):
    scan = ps.load(CHEST)
    slice_index, row, column = 38, 144, 80
    rows, columns = np.ogrid[:256, :256]
    nodule = np.hypot(rows - row, columns - column) * scan.spacing[1] <= 6  # 12 mm across
    assert np.median(scan.voxels[slice_index][nodule]) < -700, "it should lie in the lung"
    voxels = scan.voxels.copy()
    voxels[slice_index][nodule] = 40

    def retrieves_that_token(volume):
        keywords = {"method": "carve", "frames": 4, "frame_range": (36, 39), "max_new_tokens": 1}
        run = real.run(volume, "Is there a nodule?", budget=0.2, **keywords)
        token = 64 * (slice_index - 36) + 8 * (row // 32) + column // 32
        return token in run.selection.annotation(Roles).retrieved

    assert retrieves_that_token(Volume(StoredScan("with a nodule", voxels, scan.affine)))
    assert not retrieves_that_token(scan)


@given(stacks, st.integers(0, 999), st.floats(0.05, 0.3))
def test_at_most_a_tenth_is_kept_on_air_while_there_is_tissue(layout, seed, share):
    signals, keep = signals_of(layout, seed=seed), max(1, round(share * len(layout)))
    before = Carve().select(signals, keep)
    in_air = torch.tensor([place.box[0] == 0 for place in layout.places])
    signals.tensors["body"] = (~in_air).float()
    selection = Carve(slice_share=0.25).select(signals, keep)
    assert len(selection.kept) == keep
    assert in_air[selection.kept].sum() <= keep / 10
    assert Carve(air_share=1).select(signals, keep) == before


@pytest.mark.parametrize("path", [CHEST, NODULE.path], ids=["chest", "lidc"])
def test_on_the_examples_it_keeps_little_air_unless_nothing_is_cropped(tiny, path):
    scan = ps.load(path)

    def on_air(**keywords):
        run = tiny.run(scan, "?", method="carve", frames=4, max_new_tokens=1, **keywords)
        places = (run.layout[token] for token in run.selection.kept)
        return np.mean([body_of(scan).share(at.frame, at.box) < 0.5 for at in places])

    assert on_air() <= 0.1 < on_air(crop="none")
