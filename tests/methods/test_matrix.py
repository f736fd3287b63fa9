"""What holds for every registered method. A new method is covered with no change here."""

from pathlib import Path

import pytest

from prunescope import InputError
from prunescope.methods.fastvid import FastVid
from prunescope.methods.framework.contract import checked_ranking, checked_selection
from prunescope.methods.framework.knobs import knobs_of
from prunescope.methods.framework.registry import built_in_methods
from prunescope.methods.framework.selection import apply_selection
from prunescope.methods.framework.signals import Signals
from prunescope.methods.medpruner import MedPruner
from tests.methods.bounds import count_bounds
from tests.methods.synthetic import layout_of, signals_of
from tests.samples import KINDS

BUDGETED = [method() for method in built_in_methods().values() if method().fixed_count(9) is None]
VARIANTS = [
    type(method)(**{knob.name: choice})
    for method in BUDGETED
    for knob in knobs_of(type(method))
    for choice in knob.choices[1:]
]
CASES = [
    *(pytest.param(m, kind, id=f"{m.name}-{kind}") for m in BUDGETED for kind in m.suits),
    *(pytest.param(m, m.suits[-1], id=f"{m.name}-variant") for m in VARIANTS),
]


def layout_for(method, kind, **sizes):
    return layout_of(kind, overview=method.name == "focus", **sizes)


def declared(method, signals):
    return Signals(signals.layout, {name: signals[name] for name in method.reads})


@pytest.mark.parametrize("content", ["random", "identical slices", "blank", "zero"])
@pytest.mark.parametrize(("method", "kind"), CASES)
def test_every_budget_is_met_with_a_sound_selection(method, kind, content):
    signals = signals_of(layout_for(method, kind, tiles=3, rows=2, columns=3), content)
    total = len(signals.layout)
    for keep in range(1, total + 1):
        # The contract's own tests show that it notices NaN, duplicates and stray owners.
        selection = checked_selection(method, declared(method, signals), total, keep)
        if method.name == "downscale":  # which is handed the input that was nearest to the budget
            least = most = len(signals["smaller_input"])
        else:
            least, most = count_bounds(method, signals.layout, keep, selection.kept)
        assert least <= len(selection.kept) <= most
        assert apply_selection(selection, signals["tokens"]).isfinite().all()


@pytest.mark.parametrize("content", ["random", "identical slices"])
@pytest.mark.parametrize("method", [FastVid(segments=2), MedPruner()], ids=lambda m: m.name)
def test_an_inexact_count_is_within_its_bounds_on_many_frames(method, content):
    signals = signals_of(layout_of("volume", tiles=12, rows=2, columns=3), content)
    for keep in range(1, 73):
        kept = method.select(signals, keep).kept
        least, most = count_bounds(method, signals.layout, keep, kept)
        assert least <= len(kept) <= most


@pytest.mark.parametrize(
    ("method", "kind"), [(m.name, kind) for m in BUDGETED for kind in KINDS if kind not in m.suits]
)
def test_an_unsuited_input_is_refused(tiny, examples, method, kind):
    suited = "clips and scans, not pictures" if kind == "image" else "pictures, not"
    suited = "scans, not" if method == "blobs" else suited
    with pytest.raises(InputError, match=f"^{method} is for {suited}"):
        tiny.run(examples[kind], "?", method=method)


@pytest.mark.parametrize(("method", "kind"), CASES)
def test_the_result_repeats_and_the_input_is_left_alone(method, kind):
    signals = signals_of(layout_for(method, kind))
    before = {name: tensor.clone() for name, tensor in signals.tensors.items()}
    assert method.select(signals, 11) == method.select(signals, 11)
    assert all(signals[name].equal(tensor) for name, tensor in before.items())


@pytest.mark.parametrize(
    "method", [m for m in BUDGETED + VARIANTS if m.nested], ids=lambda m: m.name
)
def test_a_nested_method_picks_a_prefix_of_its_ranking(method):
    signals = signals_of(layout_for(method, method.suits[0]))
    ranking = checked_ranking(method, signals)
    assert sorted(ranking.order) == list(range(48))
    for keep in (1, 2, 17, 47):
        selection = method.select(signals, keep)
        assert selection.order == ranking.order[:keep]
        assert selection.scores == ranking.scores


@pytest.mark.parametrize("method", BUDGETED, ids=lambda method: method.name)
def test_a_method_whose_picks_change_has_a_new_revision(method):
    """Or a resumed sweep would mix its old answers with new ones. Never edit a stored line."""
    signals = signals_of(layout_for(method, method.suits[-1], tiles=3, rows=2, columns=3))
    owner = checked_selection(method, declared(method, signals), len(signals.layout), 8).owner
    stored = Path(__file__).with_name("revisions.txt").read_text().splitlines()
    assert f"{method.name} {method.revision}: {list(owner)}" in stored
