"""Returned tokens, and the keep-gate gradient, against plain versions of their definitions."""

import pytest
import torch

from prunescope import Recipe
from prunescope.core.selection import Selection, Term
from prunescope.engine import Request
from prunescope.explain.gradients import Gradients
from prunescope.explain.repair import Reruns, with_returned
from prunescope.methods.framework.selection import apply_selection
from tests.engine.stock import (
    QUESTION,
    as_bias,
    each_family_with_one_kind,
    only_families,
    started,
    stock_inputs,
    with_short_window,
)

IDS = [70, 71, 72]


def returning(run, tokens):
    return Reruns(run)._with(tokens)


def cut_by(run):
    return sorted(set(range(len(run.layout))) - set(run.selection().kept))


def assert_same_model(one, other):
    torch.testing.assert_close(*(run.log_probs(IDS) for run in (one, other)), atol=2e-3, rtol=0)


class Biased(torch.overrides.TorchFunctionMode):
    """Adds an L x L bias to the logits of every attention over the whole sequence."""

    def __init__(self, bias):
        super().__init__()
        self.bias = bias

    def __torch_function__(self, function, types, args=(), kwargs=None):
        attends = function is torch.nn.functional.scaled_dot_product_attention
        if attends and args[1].shape[2] == len(self.bias):
            causal = torch.ones_like(self.bias, dtype=torch.bool).tril()
            mask = causal if kwargs["is_causal"] else kwargs["attn_mask"]
            kwargs = kwargs | {"attn_mask": self.bias + as_bias(mask), "is_causal": False}
        return function(*args, **kwargs or {})


def assert_gradients_are_those_of_one_stock_pass(inspector, media):
    run = started(inspector, media, frames=2, max_new_tokens=3)
    ids, visual = run.answer().ids, run.prompt.visual
    inputs = stock_inputs(inspector, media, frames=2)
    later = {"input_ids": ids[:-1], "attention_mask": [1, 1]}
    later |= {"token_type_ids": [0, 0], "mm_token_type_ids": [0, 0]}
    for name in later.keys() & inputs.keys():
        inputs[name] = torch.cat([inputs[name], torch.tensor([later[name]])], dim=1)
    length = inputs["input_ids"].shape[1]
    bias = torch.zeros(length, length, requires_grad=True)
    with Biased(bias):
        logits = run.family.stock(**inputs).logits[0, -len(ids) :]
    chosen = logits.double().log_softmax(dim=1)[range(len(ids)), ids]
    text = int(run.family.placeholder_rows(run.prompt.ids)[-1]) + 1  # after any last newline
    gradients = Gradients(run)
    for places in ([0], [1, 2]):
        [expected] = torch.autograd.grad(chosen[places].sum(), bias, retain_graph=True)
        expected, found = expected[text:, visual].sum(dim=0), gradients.of(places)
        assert (found / found.norm() - expected / expected.norm()).norm() < 0.01


@each_family_with_one_kind()
def test_gradients_are_those_of_gates_on_the_text_rows_of_the_whole_sequence(
    family, examples, kind
):
    assert_gradients_are_those_of_one_stock_pass(family, examples[kind])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "gemma4"])
def test_gradients_stay_within_a_sliding_window(examples, tmp_path, name):
    inspector = with_short_window(name, tmp_path)
    assert_gradients_are_those_of_one_stock_pass(inspector, examples["image"])


@only_families("smolvlm", "llava_next", "qwen3_vl", "gemma3", "lfm2_vl", "gemma4")
@pytest.mark.parametrize("positions", ["keep", "compact"])
@pytest.mark.parametrize(("method", "layer"), [("random", 0), ("fastv", 2)])
def test_returning_tokens_is_keeping_them_by_hand(family, examples, method, layer, positions):
    # FastV reads the attention of the layer before, and a hybrid's first layers have none.
    layer += layer and min(family._engine.family.language.attentions)
    photo, knobs = examples["image"], {"layer": layer}
    base = started(family, photo, method, 9, set=knobs, positions=positions)
    returned = cut_by(base)[::7]
    knobs["tokens"] = ",".join(map(str, [*base.selection().kept, *returned]))
    by_hand = started(family, photo, "manual", set=knobs, positions=positions)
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
    base = started(tiny, examples[kind], **keywords)
    cut, unpruned = cut_by(base), started(tiny, examples[kind])
    trials, kept = Reruns(base), len(base.selection().kept)
    # A kept token is returned to no effect, but gives the trial a cache key of its own.
    assert_same_model(trials._with(base.selection().kept[:1]), base)
    assert_same_model(trials._with(cut), unpruned)
    for returned in (cut[::5], cut[1:]):
        counts = trials._with(returned).prefilled().visual_counts
        assert counts[-1] == kept + len(returned) == min(counts)


def test_a_block_returned_before_the_encoder_is_encoded_with_its_neighbours(tiny, examples):
    small, large = (started(tiny, examples["image"], "focus", n) for n in (100, 130))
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
    Reruns(execution).answer(dropped[:3])
    assert [set(part) for part in engine._cache._partitions.values()] == before
