"""PyramidDrop against its definition, on the attention that the stock layers compute."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope.core.selection import Cuts
from prunescope.methods.pyramiddrop import PyramidDrop
from tests.engine.stock import started, stock_inputs
from tests.methods import plain_rivals as plain
from tests.models.test_families import call_of, eager_copy, refusal, stock_attention, text_config


def test_it_has_the_authors_layers_and_counts_on_llava():
    method = PyramidDrop()
    assert method.cuts(32) == (8, 16, 24)
    assert method.cuts(30) == (7, 15, 22)
    assert [method.count_after(cut, 72, 576) for cut in range(3)] == [288, 144, 72]
    assert method.layer_average(72, 576, 32) == 270


@given(st.integers(1, 20_000), st.integers(0, 20_000))
def test_its_counts_fall_to_the_budget(keep, others):
    first, second, last = (PyramidDrop().count_after(cut, keep, keep + others) for cut in range(3))
    assert keep + others >= first >= second >= last == keep


@torch.inference_mode()
def test_the_first_cut_reads_the_stock_attention_of_the_layer_that_follows(family, examples):
    with refusal(family, "pyramiddrop"):
        run = started(family, examples["image"], "pyramiddrop", 0.2)
        layer = text_config(family).num_hidden_layers // 4
        expected = stock_attention(family, examples["image"])[layer][:, -1, run.prompt.visual]
        found = run.signal("next_attention")
        torch.testing.assert_close(found, expected.mean(dim=0), atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("positions", ["keep", "compact"])
@torch.inference_mode()
def test_each_cut_keeps_what_the_next_layer_would_attend_to(tiny, examples, positions):
    run = started(tiny, examples["image"], "pyramiddrop", 40, positions=positions)
    model, inputs = eager_copy(tiny), stock_inputs(tiny, examples["image"])
    decoder, visual = model.get_decoder(), inputs["input_ids"][0] == model.config.image_token_id
    (hidden,), _ = call_of(decoder.layers[1], lambda: model(**inputs))
    places, present, stages = torch.arange(len(visual)), list(range(320)), []

    def arguments():
        causal = torch.full((len(places), len(places)), -torch.inf).triu(1)[None, None]
        rotary = decoder.rotary_emb(hidden, places[None])
        return {"attention_mask": causal, "position_embeddings": rotary}

    for layer, count in zip(decoder.layers[1:], (160, 80, 40), strict=True):
        _, weights = layer.self_attn(layer.input_layernorm(hidden), **arguments())
        attention = weights[0, :, -1, visual].mean(dim=0).tolist()
        kept = sorted(plain.top(range(len(present)), attention, count))
        stays = ~visual
        stays[visual.nonzero()[kept]] = True
        hidden, visual = hidden[:, stays], visual[stays]
        places = places[stays] if positions == "keep" else torch.arange(len(visual))
        hidden = layer(hidden, **arguments())
        present = [present[at] for at in kept]
        stages.append([token if token in present else -1 for token in range(320)])
    assert run.selection().annotation(Cuts) == Cuts([1, 2, 3], stages)
    text = int((~visual).sum())
    cached = [layer.keys.shape[2] - text for layer in run.prefilled().past.layers]
    assert cached == [320, 160, 80, 40]
