"""Sampling, stop strings, and runs that join and leave a batch."""

import pytest
import torch

from prunescope import Recipe
from prunescope.engine import Batch, Request
from prunescope.models import caches
from tests.engine.stock import QUESTION, only_families, with_short_window
from tests.engine.test_chat import CONVERSATIONS, started_chat, stock_inputs


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 3.0, "top_k": 0},
        {"temperature": 5.0, "top_k": 4, "top_p": 0.7, "repetition_penalty": 1.5},
        {"repetition_penalty": 3.0},
    ],
)
def test_sampling_equals_stock_generate_with_the_same_seed(tiny, options):
    messages = CONVERSATIONS["text first"]
    inputs, length = stock_inputs(tiny, messages), {"max_new_tokens": 12}
    torch.manual_seed(7)
    stock = tiny._engine.family.stock.generate(
        **inputs, **options, **length, do_sample="temperature" in options
    )
    run = tiny.chat(messages, seed=7, **options, **length)
    assert run.answer_ids == stock[0, inputs["input_ids"].shape[1] :].tolist()
    assert run.answer_ids != tiny.chat(messages, **length).answer_ids


def test_sampling_with_no_seed_draws_one_and_records_it(tiny):
    messages, keywords = CONVERSATIONS["no picture"], {"temperature": 9, "max_new_tokens": 12}
    one, two = (tiny.chat(messages, **keywords) for _ in range(2))
    assert one.answer_ids != two.answer_ids
    assert tiny.chat(messages, seed=one.decoding.seed, **keywords).answer_ids == one.answer_ids


def test_an_answer_ends_before_a_stop_string_of_which_nothing_is_streamed(tiny):
    messages, texts = CONVERSATIONS["text first"], []
    whole = tiny.chat(messages, max_new_tokens=20).answer
    stop = whole[6:9]
    run = tiny.chat(messages, max_new_tokens=20, stop_strings=["§", stop], on_text=texts.append)
    assert run.answer == whole[: whole.index(stop)].strip()
    assert run.finished is True
    assert all(run.answer.startswith(text) for text in texts)
    assert run.tokens.generated < 20


@only_families("smolvlm", "llava_onevision", "qwen3_vl", "gemma3", "qwen3_5", "lfm2_vl", "gemma4")
def test_runs_that_join_and_leave_a_batch_write_what_they_write_alone(family, monkeypatch):
    def runs():
        family._engine.clear_cache()
        keywords = {"method": "fastv", "budget": 9, "max_new_tokens": 8}
        return [started_chat(family, one, **keywords) for one in CONVERSATIONS.values()]

    alone = [run.answer().ids for run in runs()]
    monkeypatch.setattr(caches, "_ROOM", 2)
    batch, joining, finished = Batch(), runs(), []
    for number, run in enumerate(joining):
        batch.add(number, run)
        finished += batch.step()
    batch.remove(1)
    while batch:
        finished += batch.step()
    answers = [run.answer() for run in joining]
    assert [answer.ids for answer in answers] == alone
    assert finished == [0, 2, 3]
    assert [answer.batched for answer in answers] == [1, 0, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3_5", "lfm2_vl", "gemma4"])
def test_long_answers_keep_their_recurrent_states_and_windows_as_runs_come_and_go(
    families, examples, tmp_path, name
):
    engine = (with_short_window(name, tmp_path) if name == "gemma4" else families(name))._engine
    # By the step at which each joins. Between the last two, the cache outgrows its room.
    recipes = {
        0: Recipe(method="fastv", budget=9, tiles=1, max_new_tokens=75),
        2: Recipe(method="random", budget=20, tiles=1, max_new_tokens=4),
        3: Recipe(method="none", tiles=1, max_new_tokens=68),
        68: Recipe(method="random", budget=5, tiles=1, max_new_tokens=12),
    }
    runs = {
        step: engine.start(Request(examples["image"], QUESTION, recipe, ignore_eos=True))
        for step, recipe in recipes.items()
    }
    batch = Batch()
    for step in range(79):
        if step in runs:
            batch.add(step, runs[step])
        batch.step()
    assert not batch
    for run in runs.values():
        answer = run.answer()
        assert answer.batched
        assert answer.ids == run.log_probs(answer.ids).argmax(dim=1).tolist()  # alone, in one pass
