"""DART against a plain transcription of its definition, and its signals against the stock model."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope.core.selection import Roles
from prunescope.methods.dart import Dart
from tests.engine.stock import started, stock_inputs
from tests.methods import plain_rivals as plain
from tests.methods.test_rivals import budgets, drawn, seeds
from tests.models.test_families import HYBRIDS, name_of

pivots = st.tuples(st.integers(1, 5), st.integers(0, 6))


@given(seeds, budgets, pivots)
def test_the_paper_preset_selects_over_all_tiles(seed, keep, counts):
    signals, s = drawn(seed)
    given = (s[name] for name in ("normed_tokens", "token_keys", "normed_prompt", "prompt_keys"))
    first, others = plain.dart(*given, range(24), keep, *counts)
    selection = Dart("paper", 2, *counts).select(signals, keep)
    assert selection.kept == sorted(first + others)
    assert selection.annotation(Roles) == Roles(sorted(first), sorted(others))


@given(seeds, budgets, pivots)
def test_the_edge_llm_preset_selects_in_each_tile_by_the_embeddings(seed, keep, counts):
    signals, s = drawn(seed)
    tokens, text, expected = s["input_tokens"], s["input_text"], []
    for ids, share in zip(signals.layout.token_ranges, [(keep + 1) // 2, keep // 2], strict=True):
        first, others = plain.dart(tokens, tokens, text, text, ids, share, *counts)
        expected += first + others
    assert Dart("edge_llm", 2, *counts).select(signals, keep).kept == sorted(expected)


def test_copies_of_a_pivot_are_the_last_to_be_kept():
    signals, _ = drawn(0)
    signals["token_keys"][3] *= 100
    signals["normed_tokens"][10:14] = signals["normed_tokens"][3]
    kept = Dart(visual_pivots=1, text_pivots=0).select(signals, 20).kept
    assert kept == [*range(10), *range(14, 24)]


@pytest.mark.parametrize(("preset", "counts"), [("paper", [320, 320, 9, 9]), ("edge_llm", [9] * 4)])
def test_each_preset_cuts_at_its_own_layer(tiny, examples, preset, counts):
    keywords = {"budget": 9, "set": {"preset": preset}, "max_new_tokens": 1}
    assert tiny.run(examples["image"], "?", method="dart", **keywords).tokens.per_layer == counts


@torch.inference_mode()
def test_its_keys_and_text_are_the_stock_models(family, examples):
    run = started(family, examples["image"], "dart", 0.2)
    inputs = stock_inputs(family, examples["image"])
    output = run.family.stock(**inputs, use_cache=True, output_hidden_states=True)
    heads = output.past_key_values.layers[HYBRIDS.get(name_of(family), 1)].keys[0]
    keys, visual = torch.cat(list(heads), dim=1), run.prompt.visual.tolist()
    text = sorted(set(range(len(keys))) - set(visual))
    expected = {
        "token_keys": keys[visual],
        "prompt_keys": keys[visual[-1] + 1 :],
        "input_text": output.hidden_states[0][0, text],
    }
    found = {name: run.signal(name) for name in expected}
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
