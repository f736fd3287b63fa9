"""What holds for every registered method. A new method is covered with no change here."""

import math

import pytest

from prunescope.engine.applying import apply_selection
from prunescope.methods.base import Signals
from prunescope.methods.registry import token_methods
from tests.methods.synthetic import layout_of, signals_of

BUDGETED = [method() for method in token_methods().values() if method().fixed_count(9) is None]
CASES = [pytest.param(m, kind, id=f"{m.name}-{kind}") for m in BUDGETED for kind in m.suits]


def declared(method, signals):
    return Signals(signals.layout, {name: signals[name] for name in method.reads})


@pytest.mark.parametrize("content", ["random", "identical slices", "blank", "zero"])
@pytest.mark.parametrize(("method", "kind"), CASES)
def test_every_budget_is_met_with_a_sound_selection(method, kind, content):
    signals = signals_of(layout_of(kind, tiles=3, rows=3, columns=5), content)
    total = len(signals.layout)
    for keep in range(1, total + 1):
        selection = method.select(declared(method, signals), keep)
        assert len(selection.kept) == keep
        assert selection.kept == [t for t, owner in enumerate(selection.owner) if owner == t]
        assert len(selection.owner) == total
        assert set(selection.owner) <= {*selection.kept, -1}
        assert selection.order is None or sorted(selection.order) == selection.kept
        assert all(map(math.isfinite, selection.scores or []))
        assert apply_selection(selection, signals["tokens"]).isfinite().all()


@pytest.mark.parametrize(("method", "kind"), CASES)
def test_the_result_repeats_and_the_input_is_left_alone(method, kind):
    signals = signals_of(layout_of(kind))
    before = {name: tensor.clone() for name, tensor in signals.tensors.items()}
    assert method.select(signals, 11) == method.select(signals, 11)
    assert all(signals[name].equal(tensor) for name, tensor in before.items())


@pytest.mark.parametrize("method", [m for m in BUDGETED if m.nested], ids=lambda m: m.name)
def test_a_nested_method_picks_a_prefix_of_its_ranking(method):
    signals = signals_of(layout_of(method.suits[0]))
    ranking = method.ranking(signals)
    assert sorted(ranking.order) == list(range(48))
    for keep in (1, 2, 17, 47):
        selection = method.select(signals, keep)
        assert selection.order == ranking.order[:keep]
        assert selection.scores == ranking.scores
