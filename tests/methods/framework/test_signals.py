"""What a plug-in is given: inside the language model, at later cuts, and by `Inspector.signals`."""

from typing import get_args

import pytest
import torch

import prunescope as ps
from prunescope.core.selection import Cuts
from prunescope.methods import Method, ScoringMethod, Selection, register
from prunescope.methods.framework.signals import Signal
from tests.engine.stock import QUESTION, started, stock_inputs
from tests.models.test_families import CLOSE, HYBRIDS, attention_layers, eager_copy, name_of
from tests.samples import COFFEE

pytestmark = pytest.mark.usefixtures("plugin")

COUNTS = 160, 80, 40


class Halving:
    def cuts(self, depth):
        return 1, 2, 3

    def count_after(self, cut, keep, total):
        return keep * 2 ** (2 - cut)


def longest(values, count):
    return sorted(values.norm(dim=1).topk(count).indices.tolist())


def run_of(inspector, method):
    return inspector.run(
        COFFEE, QUESTION, method=register(method).name, budget=40, max_new_tokens=1
    )


@pytest.fixture
def by_values(tiny, plugin):
    """The run of a scoring method with three cuts, and the signals that it got at each."""
    given = []

    class ByValues(Halving, ScoringMethod):
        name, reads = "values", ("token_values",)

        def score(self, signals):
            given.append(signals)
            return signals["token_values"].norm(dim=1)

    return run_of(tiny, ByValues), given


@torch.inference_mode()
def test_values_and_heads_are_the_stock_models(family, examples):
    first = HYBRIDS.get(name_of(family), 1)
    inputs, layers = stock_inputs(family, examples["image"]), attention_layers(family)
    stock = eager_copy(family)(**inputs, use_cache=True, output_attentions=True)
    visual = started(family, examples["image"]).prompt.visual
    weights = stock.attentions[layers.index(first)][0][:, visual[-1] + 1 :, visual]
    values = torch.cat(list(stock.past_key_values.layers[first].values[0]), dim=1)

    def check(layer, expected, **tolerance):
        found = family.signals(examples["image"], QUESTION, expected, layer=layer)
        torch.testing.assert_close(found, expected, **tolerance)

    cached = {"token_values": values[visual], "prompt_values": values[visual[-1] + 1 :]}
    check(first + 1, cached, **CLOSE)
    before = {"prompt_attention_by_head": weights, "last_attention_by_head": weights[:, -1]}
    check(first + 1, before, atol=1e-6, rtol=1e-3)
    check(first, {"next_attention_by_head": weights[:, -1]}, atol=1e-6, rtol=1e-3)


def test_a_scoring_method_keeps_the_best_at_each_of_its_cuts(by_values):
    (run, given), present, stages = by_values, list(range(320)), []
    for signals, count in zip(given, COUNTS, strict=True):
        present = [present[at] for at in longest(signals["token_values"], count)]
        stages.append([token if token in present else -1 for token in range(320)])
    assert run.selection.annotation(Cuts) == Cuts([1, 2, 3], stages)
    assert run.selection.kept == present
    assert run.tokens.per_layer == [320, *COUNTS]


def test_ids_and_places_are_those_of_the_tokens_that_reach_a_cut(tiny, by_values):
    (run, given), present = by_values, list(range(320))
    assert [signals.cut for signals in given] == [0, 1, 2]
    for signals, count in zip(given, COUNTS, strict=True):
        assert signals.ids == present
        assert signals.places == [run.layout[token] for token in present]
        present = [present[at] for at in longest(signals["token_values"], count)]


def test_values_at_later_cuts_are_the_survivors_in_the_cache(tiny, examples, by_values):
    run = started(tiny, examples["image"], "values", 40)
    for cut, signals in enumerate(by_values[1]):
        survivors = run.state_at(cut).survivors
        cached = torch.cat(list(run.prefilled().past.layers[cut].values[0]), dim=1)
        expected = cached[torch.isin(survivors.rows, survivors.visual)]
        torch.testing.assert_close(signals["token_values"], expected)


def test_select_may_use_its_count_or_work_it_out_from_the_budget(tiny, by_values):
    class Direct(Halving, Method):
        name, reads = "direct", ("token_values",)

        def select(self, signals, keep):
            values = signals["token_values"]
            return Selection.keeping(longest(values, min(keep, len(values))), len(values))

    class FromTheBudget(Direct):
        name = "budget"

        def select(self, signals, keep):
            return super().select(signals, self.count_after(signals.cut, keep, len(signals.layout)))

    expected = by_values[0].selection.annotation(Cuts)
    assert run_of(tiny, Direct).selection.annotation(Cuts) == expected
    assert run_of(tiny, FromTheBudget).selection.annotation(Cuts) == expected


@pytest.mark.parametrize("keywords", [{}, {"tiles": 1, "encoder": "skip:1"}])
def test_the_inspector_gives_the_signals_that_a_method_gets(tiny, keywords):
    names = tuple(name for name in get_args(Signal) if name not in ("smaller_input", "voxels"))
    names, given = tuple(n for n in names if n != "overview_attention" or not keywords), {}

    @register
    class Listener(ScoringMethod):
        name, reads, layer = "listener", names, 2

        def score(self, signals):
            given.update(signals.tensors)
            return signals["saliency"]

    tiny.run(COFFEE, "Why?", method="listener", max_new_tokens=1, **keywords)
    tiny._engine.clear_cache()
    found = tiny.signals(COFFEE, "Why?", names, layer=2, **keywords)
    torch.testing.assert_close(found, given, atol=0, rtol=0)


def test_a_scorer_can_be_trained_on_them(tiny):
    tokens, scorer = tiny.signals(COFFEE, "?", "tokens", layer=1)["tokens"], torch.nn.Linear(32, 1)
    scorer(tokens).sum().backward()
    torch.testing.assert_close(scorer.weight.grad[0], tokens.sum(dim=0), atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "layer", "cause"),
    [
        ("atention", 1, "signal 'atention'"),
        ("smaller_input", 0, "signal 'smaller_input'"),
        ("voxels", 0, "is for scans"),
        ("tokens", 4, "has layers 0 to 3"),
        ("tokens", -1, "has layers 0 to 3"),
        ("tokens", 1.5, "layer must be"),
        ("token_values", 0, "reads a layer's attention.*layer 0"),
    ],
)
def test_a_bad_name_or_layer_is_refused_with_the_cause(tiny, name, layer, cause):
    with pytest.raises(ps.InputError, match=cause):
        tiny.signals(COFFEE, "?", name, layer=layer)
