import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope import InputError
from prunescope.methods.dive import Dive, evidence_order
from prunescope.methods.framework.selection import apply_selection
from tests.methods.synthetic import layout_of, signals_of


def plain_dive(visual, prompt, keep, weight=1.5, rate=0.8, matches=3, stale=1):
    """The definition, on explicit residual vectors. Returns the picks and the last energies."""
    xs, qs = [x / x.norm() for x in visual], [q / q.norm() for q in prompt]
    picks = []
    for step in range(keep):
        free = [i for i in range(len(xs)) if i not in picks]
        match = {}
        for i in free:
            best = sorted(max(float(q @ xs[i]), 0) for q in qs)[::-1][:matches]
            match[i] = sum(best) / max(1, len(best)) / max(float(xs[i].norm()), 1e-8)
        low, high = min(match.values()), max(match.values())
        if step % stale == 0:
            phi = {i: 1 if high - low < 1e-8 else (match[i] - low) / (high - low) for i in free}
        gain = {i: math.exp(weight * phi[i]) * float(xs[i] @ xs[i]) for i in free}
        # All residuals start at length 1, so an exact tie is left to the lowest index.
        picks.append(next(i for i in free if gain[i] >= max(gain.values()) * (1 - 1e-12)))
        u = xs[picks[-1]] / xs[picks[-1]].norm()
        xs, qs = ([v - rate * max(float(v @ u), 0) * u for v in rows] for rows in (xs, qs))
    return picks, torch.stack([x @ x for x in xs])


def rows(seed, count, width=16):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, width, dtype=torch.float64, generator=generator) + 0.5


@given(st.integers(0, 999), st.integers(1, 30), st.integers(0, 6), st.data())
def test_the_gram_form_equals_the_plain_loop(seed, total, text, data):
    visual, prompt = rows(seed, total), rows(seed + 1000, text)
    keep = data.draw(st.integers(1, total))
    assert evidence_order(visual, prompt, keep).tolist() == plain_dive(visual, prompt, keep)[0]


@given(st.integers(0, 999), st.floats(0.1, 4), st.floats(0.1, 0.95), st.integers(1, 6))
def test_knobs_and_residual_energies_follow_the_definition(seed, weight, rate, matches):
    visual, prompt = rows(seed, 20), rows(seed + 1000, 4)
    steps = list(Dive(weight, rate, matches).steps(visual, prompt, 8))
    picks, energy = plain_dive(visual, prompt, 8, weight, rate, matches)
    assert [int(step.pick) for step in steps] == picks
    torch.testing.assert_close(steps[-1].energy, energy)


def test_without_text_the_first_pick_is_token_0():
    assert evidence_order(rows(3, 20).float(), torch.empty(0, 16), 1).tolist() == [0]


def test_a_pick_explains_its_duplicates_away():
    visual = torch.eye(4).repeat_interleave(5, dim=0)
    assert {pick // 5 for pick in evidence_order(visual, torch.ones(1, 4), 4).tolist()} == {
        0,
        1,
        2,
        3,
    }


def test_the_ranking_holds_the_evidence_left_after_each_pick():
    signals = signals_of(layout_of("image"))
    residuals = Dive().ranking(signals).residuals
    _, energy = plain_dive(signals["normed_tokens"], signals["normed_prompt"], 5)
    assert (residuals[0] == 1).all()
    assert residuals[5] == pytest.approx(energy.numpy())


@pytest.mark.parametrize("k", [0, 6])
def test_an_impossible_count_is_refused(k):
    with pytest.raises(InputError, match="k must be from 1"):
        evidence_order(rows(0, 5), rows(1, 2), k)


def first_match(signals):
    cosine = torch.cosine_similarity(
        signals["normed_tokens"][:, None], signals["normed_prompt"], dim=2
    )
    return cosine.relu().sort(dim=1).values[:, -3:].mean(dim=1)


@given(st.integers(0, 999), st.integers(1, 47))
def test_the_ablations_follow_their_definitions(seed, keep):
    signals = signals_of(layout_of("image"), seed=seed)
    signals.tensors["tokens"] = signals["tokens"] * torch.linspace(1, 3, 48)[:, None]
    match = first_match(signals)
    weight = (1.5 * (match - match.min()) / (match.max() - match.min())).exp()
    static = weight * signals["tokens"].norm(dim=1) ** 2
    expected = {
        "no_update": sorted(range(48), key=lambda i: -match[i])[:keep],
        "static": sorted(range(48), key=lambda i: -static[i])[:keep],
        "no_prompt": plain_dive(signals["normed_tokens"], [], keep)[0],
    }
    assert {name: Dive(ablation=name).select(signals, keep).order for name in expected} == expected


@pytest.mark.parametrize(
    ("tiles", "keep", "repaired"), [(1, 24, True), (1, 8, False), (4, 24, False)]
)
def test_the_released_preset_has_stale_weights_a_halo_and_merging(tiles, keep, repaired):
    side = 6 if tiles == 1 else 3
    signals = signals_of(layout_of("image", tiles, side, side), seed=3)
    visual, match = signals["normed_tokens"], first_match(signals)
    picks, _ = plain_dive(visual, signals["normed_prompt"], keep, stale=math.ceil(keep**0.5 / 2))
    support, centre, halo = float(match.sum() ** 2 / (match @ match)), int(match.argmax()), []
    if tiles == 1 and side < support < keep:
        beside = [i for i in range(36) if abs(i // 6 - centre // 6) + abs(i % 6 - centre % 6) == 1]
        halo = sorted(set(beside) - set(picks), key=lambda i: -match[i])
        halo = halo[: min(int(support / side), keep // 4)]
    assert bool(halo) == repaired
    kept = sorted(picks[: keep - len(halo)] + halo)

    selection = Dive(preset="released").select(signals, keep)
    assert selection.kept == kept
    cosine = torch.cosine_similarity(visual[:, None], visual[kept], dim=2)
    for row, token in enumerate(apply_selection(selection, visual)):
        given = [i for i in range(36) if i not in kept and cosine[i].argmax() == row]
        expected = visual[kept[row]] + 0.2 * visual[given].sum(dim=0) / (len(given) + 1e-6)
        torch.testing.assert_close(token, expected, atol=1e-5, rtol=0)
