"""Returned tokens, and the keep-gate gradient, against plain versions of their definitions."""

from dataclasses import replace

import pytest
import torch

from prunescope import Recipe
from prunescope.core.selection import Selection, Term
from prunescope.engine import Request
from prunescope.methods.framework.selection import apply_selection
from prunescope.engine.divergence import forced_log_probs
from prunescope.engine.trials import Trials, with_returned
from tests.engine.stock import QUESTION, pipeline_of
from tests.samples import KINDS

IDS = [70, 71, 72]


def returning(pipeline, tokens):
    return Trials(pipeline)._with(tokens)


def cut_by(pipeline):
    return sorted(set(range(len(pipeline.layout))) - set(pipeline.selection().kept))


def assert_same_model(one, other):
    torch.testing.assert_close(*(forced_log_probs(p, IDS) for p in (one, other)), atol=2e-3, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_those_of_gates_on_the_text_rows_of_the_whole_sequence(
    family, examples, kind
):
    pipeline = pipeline_of(family, examples[kind], frames=2, max_new_tokens=3)
    execution, adapter = family._engine.start(pipeline.request), pipeline.adapter
    ids, vision = execution.answer().ids, pipeline.vision
    whole = torch.cat([pipeline.prompt.ids, torch.tensor(ids[:-1])])
    state = adapter.start(vision.prepared, whole, vision.tokens().clone())
    bias = torch.zeros(len(whole), len(whole), requires_grad=True)
    state = replace(state, key_bias=bias, injections=tuple(x.clone() for x in vision.injections()))
    for _ in range(adapter.decoder.depth):
        state = adapter.decoder.advance(state)
    log_probs = adapter.decoder.logits(state.hidden).double().log_softmax(dim=1)
    chosen, text = log_probs[-len(ids) :][range(len(ids)), ids], int(state.visual[-1]) + 1
    gradients = execution.gradients()
    for places in ([0], [1, 2]):
        [expected] = torch.autograd.grad(chosen[places].sum(), bias, retain_graph=True)
        expected, found = expected[text:, state.visual].sum(dim=0), gradients.of(places)
        assert (found / found.norm() - expected / expected.norm()).norm() < 0.01


@pytest.mark.parametrize("positions", ["keep", "compact"])
@pytest.mark.parametrize(("method", "layer"), [("random", 0), ("fastv", 2)])
def test_returning_tokens_is_keeping_them_by_hand(family, examples, method, layer, positions):
    photo, knobs = examples["image"], {"layer": layer}
    base = pipeline_of(family, photo, method, 9, set=knobs, positions=positions)
    returned = cut_by(base)[::7]
    knobs["tokens"] = ",".join(map(str, [*base.selection().kept, *returned]))
    by_hand = pipeline_of(family, photo, "manual", set=knobs, positions=positions)
    assert_same_model(returning(base, returned), by_hand)


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("image", {"method": "sparsevlm", "budget": 20}),
        ("image", {"method": "visionzip", "budget": 20}),
        ("video", {"method": "fastvid", "budget": 20}),
        ("volume", {"method": "carve", "budget": 20}),
        ("volume", {"method": "pixelprune"}),
        ("image", {"method": "focus", "budget": 100}),
        ("image", {"method": "fastv", "budget": 20, "encoder": "focus:100"}),
    ],
)
def test_none_returned_is_the_run_and_each_returned_token_is_in_every_layer(
    tiny, examples, kind, keywords
):
    base = pipeline_of(tiny, examples[kind], **keywords)
    cut, unpruned = cut_by(base), pipeline_of(tiny, examples[kind])
    trials, kept = Trials(base), len(base.selection().kept)
    # A kept token is returned to no effect, but gives the trial a cache key of its own.
    assert_same_model(trials._with(base.selection().kept[:1]), base)
    assert_same_model(trials._with(cut), unpruned)
    for returned in (cut[::5], cut[1:]):
        counts = [layer.visual_tokens for layer in trials._with(returned).prefilled().past]
        assert counts[-1] == kept + len(returned) == min(counts)


def test_a_block_returned_before_the_encoder_is_encoded_with_its_neighbours(tiny, examples):
    small, large = (pipeline_of(tiny, examples["image"], "focus", n) for n in (100, 130))
    returned = set(large.selection().kept) - set(small.selection().kept)
    assert len(returned) == 30
    assert_same_model(returning(small, returned), large)


def test_a_returned_token_leaves_the_tokens_that_it_was_merged_into():
    terms = [(0, 0, 0.5), (0, 1, 0.25), (0, 2, 0.25), (3, 3, 0.8), (3, 2, 0.1)]
    selection = Selection.blending([Term(*term) for term in terms], 5)
    # Token 15 was cut earlier, so it is not among those that the selection was given.
    returned = with_returned(selection, [10, 20, 30, 40, 50], {15, 30})
    expected = [
        [2 / 3, 0, 1 / 3, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0, 1, 0, 0],
        [0, 0, 0, 0, 1, 0],
    ]
    torch.testing.assert_close(apply_selection(returned, torch.eye(6)), torch.tensor(expected))


def test_trials_add_nothing_to_the_engines_cache(fresh, examples):
    engine = fresh._engine
    execution = engine.start(Request(examples["image"], QUESTION, Recipe(method="focus")))
    dropped = execution.record().selection.never_encoded
    before = [set(part) for part in engine._cache._partitions.values()]
    execution.trials().answer(dropped[:3])
    assert [set(part) for part in engine._cache._partitions.values()] == before
