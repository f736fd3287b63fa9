"""Each rival against a plain transcription of its definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope.core.selection import Cuts, Selection
from prunescope.methods.framework.registry import make_method
from prunescope.methods.framework.selection import apply_selection, compose_cuts, interleave
from prunescope.methods.tome import ToMe
from tests.methods import plain_rivals as plain
from tests.methods.synthetic import layout_of, signals_of

seeds, budgets = st.integers(0, 999), st.integers(1, 23)
PICTURE = layout_of("image", tiles=2, rows=3, columns=4)


def drawn(seed, layout=PICTURE, **options):
    signals = signals_of(layout, seed=seed, **options)
    return signals, {name: tensor.numpy() for name, tensor in signals.tensors.items()}


def tile_by_tile(keep, pick):
    """The two tiles take turns."""
    first, second = pick(slice(0, 12), (keep + 1) // 2), pick(slice(12, 24), keep // 2)
    return [12 + second[step // 2] if step % 2 else first[step // 2] for step in range(keep)]


def assert_delivers(selection, signals, expected):
    assert selection.kept == sorted(expected)
    tokens = apply_selection(selection, signals["tokens"]).numpy()
    assert tokens == pytest.approx(np.array([expected[i] for i in selection.kept]), abs=1e-5)


@pytest.mark.parametrize(("name", "signal"), [("fastv", "last_attention"), ("topk", "saliency")])
def test_scoring_methods_keep_the_highest_with_ties_to_the_first(name, signal):
    signals, _ = drawn(0)
    signals[signal][:] = torch.tensor([0, 2, 1] * 8)
    assert make_method(name).select(signals, 10).order == [*range(1, 24, 3), 2, 5]


@given(seeds, budgets)
def test_divprune(seed, keep):
    signals, s = drawn(seed)
    assert make_method("divprune").select(signals, keep).order == plain.divprune(s["tokens"], keep)


@given(seeds, budgets, st.booleans(), st.sampled_from([8, 30]))
def test_cdpruner_also_past_the_rank_of_its_kernel(seed, keep, negate, width):
    signals, s = drawn(seed, width=width)
    match = (
        np.array([plain.cos(v, s["question"].mean(axis=0)) for v in s["tokens"]]) * (-1) ** negate
    )
    relevance = (match - match.min() + 1e-6) / np.ptp(match)
    expected = tile_by_tile(keep, lambda at, k: plain.cdpruner(s["tokens"][at], relevance[at], k))
    assert (
        make_method("cdpruner", {"negate_relevance": negate}).select(signals, keep).order
        == expected
    )


@given(seeds, budgets, st.sampled_from([0.5, 1, 2]))
def test_scope(seed, keep, power):
    signals, s = drawn(seed)
    expected = tile_by_tile(
        keep, lambda at, k: plain.scope(s["pooled_features"][at], s["saliency"][at], k, power)
    )
    assert make_method("scope", {"saliency_power": power}).select(signals, keep).order == expected


@given(seeds, st.integers(1, 10))
def test_mmtok(seed, keep):
    signals, s = drawn(seed)
    expected = plain.mmtok(s["tokens"], s["pooled_features"], s["question"], keep)
    assert make_method("mmtok").select(signals, keep).order == expected


@given(seeds, st.integers(1, 71))
def test_visionzip(seed, keep):
    signals, s = drawn(seed, layout_of("image", tiles=2, rows=6, columns=6))
    expected = {}
    for ids, share in zip(signals.layout.token_ranges, [(keep + 1) // 2, keep // 2], strict=True):
        expected |= plain.visionzip(s["tokens"], s["saliency"], s["encoder_keys"], ids, share)
    assert_delivers(make_method("visionzip").select(signals, keep), signals, expected)


@given(seeds, st.integers(1, 99), st.integers(0, 2))
def test_sparsevlm(seed, keep, cut):
    signals, s = drawn(seed, layout_of("image", tiles=1, rows=10, columns=10))
    given = (s[name] for name in ("tokens", "input_tokens", "input_prompt", "prompt_attention"))
    expected = plain.sparsevlm_stage(*given, max(1, round(keep * (1.56, 1.04, 0.57)[cut])))
    assert_delivers(
        make_method("sparsevlm").select(replace(signals, cut=cut), keep), signals, expected
    )


def test_sparsevlm_cuts_after_the_authors_layers():
    assert make_method("sparsevlm").cuts(32) == (3, 7, 16)


def test_cuts_compose_into_the_fate_of_the_first_tokens():
    first, second = Selection.averaging([0, 0, -1, 3, 4]), Selection.averaging([2, -1, 2])
    whole = compose_cuts([first, second], (1, 3))
    assert whole.kept == [4]
    assert whole.weights == [0.25, 0.25, 0, 0, 0.5]
    assert whole.annotation(Cuts) == Cuts([1, 3], [[0, 0, -1, 3, 4], [4, 4, -1, -1, 4]])


@given(seeds, st.integers(1, 47))
def test_prunesid(seed, keep):
    signals, s = drawn(seed, layout_of("image"), width=20)
    assert_delivers(
        make_method("prunesid").select(signals, keep), signals, plain.prunesid(s["tokens"], keep)
    )


@given(seeds, st.integers(1, 111), st.integers(1, 8), st.sampled_from([0, 0.9]), st.integers(1, 4))
def test_fastvid(seed, keep, segments, threshold, interval):
    signals, s = drawn(seed, layout_of("video", tiles=7))
    frames = signals.layout.frame_ranges
    expected = plain.fastvid(
        s["tokens"], s["encoder_attention"], frames, keep, segments, threshold, interval
    )
    knobs = {"segments": segments, "segment_threshold": threshold, "anchor_interval": interval}
    assert_delivers(make_method("fastvid", knobs).select(signals, keep), signals, expected)


@given(seeds, st.floats(0.01, 0.99), st.booleans())
def test_medpruner_and_its_search_for_the_budget(seed, mass, merge_dropped):
    signals, s = drawn(seed, layout_of("volume", tiles=4, rows=7, columns=6))
    given = (s[name] for name in ("tokens", "encoder_attention", "encoder_keys", "pixels"))
    expected = plain.medpruner(*given, signals.layout.frame_ranges, mass, merge_dropped)
    method = make_method("medpruner", {"merge_dropped": merge_dropped})
    assert_delivers(replace(method, mass=mass).select(signals, 1), signals, expected)
    searched = method.select(signals, len(expected))
    assert searched.kept == sorted(expected)
    if not merge_dropped:  # or other masses that keep these ids may merge a dropped slice otherwise
        assert_delivers(searched, signals, expected)


@given(seeds, st.integers(2, 20), st.integers(1, 12), st.integers(0, 1))
def test_tome_with_and_without_a_cls_token(seed, total, count, cls):
    chance = np.random.default_rng(seed)
    x, keys, sizes = (
        chance.normal(size=(total, 6)),
        chance.normal(size=(total, 4)),
        chance.integers(1, 5, total),
    )
    groups, expected = plain.tome(x, keys, sizes, count, cls)
    given = (torch.tensor(rows[cls:]) for rows in (x, keys, sizes))
    merged, index = ToMe(count).merge(*given, after_cls=bool(cls))
    assert merged.numpy() == pytest.approx(expected[cls:])
    assert all(index[i - cls] == row for row, group in enumerate(groups[cls:]) for i in group)


@pytest.mark.parametrize(("keep", "frames"), [(1, [3]), (30, [1, 4]), (50, [1, 3, 5])])
def test_slices_keeps_whole_frames_evenly(keep, frames):
    signals, _ = drawn(0, layout_of("volume", tiles=6))
    kept = make_method("slices").select(signals, keep).kept
    assert kept == [16 * frame + token for frame in frames for token in range(16)]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=4), st.floats(0, 1))
def test_unequal_tiles_fill_at_one_rate(sizes, share):
    turns = interleave(sizes)[: round(share * sum(sizes))]
    for group, size in enumerate(sizes):
        assert abs(turns.count(group) - size * len(turns) / sum(sizes)) <= len(sizes) / 2
