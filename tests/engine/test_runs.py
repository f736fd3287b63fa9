import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import prunescope as ps
from prunescope.engine import Request
from prunescope.engine.cache import Cached, LayersKey, PreparedKey, StageCache
from prunescope.media.base import Picture
from prunescope.media.stored import StoredScan
from prunescope.media.volume import Volume
from tests.methods.bounds import assert_count_within_bounds
from tests.methods.test_matrix import BUDGETED
from tests.samples import AFFINE, KINDS, phantom

SHORT = {"max_new_tokens": 4, "frames": 3}


@contextmanager
def encoder_calls(inspector):
    calls = []
    blocks = inspector._engine.family.encoder.blocks
    hooks = [block.mlp.register_forward_hook(lambda *_: calls.append(1)) for block in blocks]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()


@pytest.mark.parametrize("encoder", [None, "mpm"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_new_budget_method_or_question_runs_no_encoder_block(fresh, examples, kind, encoder):
    with encoder_calls(fresh) as calls:
        first = fresh.run(examples[kind], "What?", encoder=encoder, **SHORT)
        assert len(calls) == 6 * len(first.tiles)
        calls.clear()
        for method in (method.name for method in BUDGETED if kind in method.suits):
            if (kind, method) == ("image", "downscale"):  # whose point is to encode other pixels
                continue
            for budget, question in [(0.2, "What?"), (17, "Why?")]:
                keywords = {"method": method, "budget": budget, "encoder": encoder, **SHORT}
                assert fresh.run(examples[kind], question, **keywords).tokens.kept < 100
    assert not calls


@pytest.mark.parametrize(
    "change",
    [{"window": "lung"}, {"frame_range": (5, 40)}, {"encoder": "skip:1"}, {"encoder": "mpm"}],
)
def test_other_pixels_or_another_encoder_are_not_taken_from_the_cache(fresh, examples, change):
    fresh.run(examples["volume"], "What?", **SHORT)
    assert "encode" not in fresh.run(examples["volume"], "What?", **SHORT | change).reused


def test_a_reused_stage_shows_the_time_that_it_first_took(fresh, examples):
    def run(budget):
        return fresh.run(examples["volume"], "What?", method="carve", budget=budget, **SHORT)

    first, other, again = run(0.2), run(0.4), run(0.2)
    assert first.reused == []
    assert other.reused == ["prepare", "encode"]
    assert again.reused == ["prepare", "encode", "select", "prefill", "decode"]
    assert first.timings_ms.encode == other.timings_ms.encode > 0
    for stage in ("select", "decode"):
        spent = getattr(first.timings_ms, stage)
        assert getattr(again.timings_ms, stage) == pytest.approx(spent, abs=0.01) != 0


def test_a_shared_prefix_is_not_changed_by_the_runs_that_use_it(fresh, examples):
    def answer(budget):
        return fresh.run(examples["image"], "What?", method="dive", budget=budget).answer_ids

    alone = answer(30)
    fresh._engine.clear_cache()
    answer(200)
    assert answer(30) == alone


def test_editing_a_record_does_not_reach_the_cache(tiny, examples):
    tiny.run(examples["image"], "What?", method="random", budget=9, **SHORT).selection.kept.clear()
    again = tiny.run(examples["image"], "What?", method="random", budget=9, **SHORT)
    assert len(again.selection.kept) == 9


@pytest.mark.parametrize("method", BUDGETED, ids=lambda method: method.name)
def test_blank_pictures_and_identical_slices_get_their_budget(tiny, method):
    blank = Picture(np.full((40, 60, 3), 128, np.uint8), "blank")
    same_slices = Volume(StoredScan("same", np.repeat(phantom()[:1], 3, axis=0), AFFINE))
    for media, total in [(blank, 320), (same_slices, 192)]:
        for budget in (1, 2, 5, 63, total - 1, total) if media.kind in method.suits else ():
            run = tiny.run(media, "What?", method=method.name, budget=budget, max_new_tokens=1)
            assert run.tokens.kept == len(run.selection.kept)
            assert run.tokens.asked == budget
            assert_count_within_bounds(method, run, tiny, media)


@pytest.mark.parametrize(
    ("budget", "asked", "kept"),
    [(0.2, 64, 64), ("12.5%", 40, 40), (1, 1, 1), (1.0, 320, 320), (1e-9, 1, 1), ("999", 999, 320)],
)
def test_a_float_budget_is_a_share_and_an_int_a_count(tiny, examples, budget, asked, kept):
    tokens = tiny.run(examples["image"], "What?", method="random", budget=budget, **SHORT).tokens
    assert tokens.asked == asked
    assert tokens.kept == kept


def test_counts_and_costs_follow_the_cut(tiny, examples):
    run = tiny.run(examples["image"], "What?", method="dive", budget=64, **SHORT)
    assert run.tokens.per_layer == [320, 320, 64, 64]
    assert run.tokens.layer_average == 192
    lengths = [visual + run.tokens.text for visual in run.tokens.per_layer]
    assert run.cost.kv_cache_bytes == sum(lengths) * 2 * 16 * 4  # keys and values, 16 wide
    weights = 2 * 32 * 32 + 2 * 32 * 16 + 3 * 32 * 64
    assert run.cost.estimated_prefill_flops == sum(
        2 * n * weights + 4 * n * n * 32 for n in lengths
    )


@pytest.mark.parametrize("method", ["dive", "sparsevlm"])
def test_a_count_can_be_found_for_a_layer_average(tiny, examples, method):
    budget = {"budget": 0.6, "budget_counts": "layer-average"}
    run = tiny.run(examples["image"], "What?", method=method, **budget, **SHORT)
    assert run.tokens.layer_average == pytest.approx(192, abs=0.5)


def test_no_tokens_at_all_makes_the_picture_irrelevant(tiny, examples):
    dark = Picture(np.zeros((400, 600, 3), np.uint8), "dark")
    blind = [tiny.run(media, "What?", method="manual") for media in (dark, examples["image"])]
    assert blind[0].tokens.kept == 0
    assert blind[0].answer == blind[1].answer


def test_the_answer_streams_and_progress_names_each_slice(fresh, examples):
    texts, progress = [], []
    run = fresh.run(
        examples["volume"], "What?", on_text=texts.append, on_progress=progress.append, **SHORT
    )
    assert len(texts) == 4
    assert all(run.answer.startswith(text) for text in texts)
    encoding = [str(found) for found in progress if found.task == "Encoding"]
    assert encoding == [f"Encoding: {count} of 3 slices" for count in (1, 2, 3)]


def test_a_stopped_run_ends_at_once_and_keeps_its_encoding(fresh, examples):
    stop, texts = threading.Event(), []

    def hear(text):
        texts.append(text)
        stop.set()

    with pytest.raises(ps.CancelledError):
        fresh.run(examples["image"], "What?", on_text=hear, stop=stop)
    assert len(texts) == 1
    resumed = fresh.run(examples["image"], "What?")
    assert "encode" in resumed.reused
    assert "decode" not in resumed.reused


def test_special_tokens_in_a_question_stay_text(tiny, examples):
    run = tiny.run(examples["image"], "Is <image> or <end_of_utterance> here? QUESTION", **SHORT)
    assert run.tokens.per_layer[0] == 320


@pytest.mark.parametrize(
    ("kind", "keywords", "cause"),
    [
        ("volume", {"frames": 60}, "too long.*Use fewer slices"),
        ("video", {"frames": 30}, "too long.*Use fewer frames"),
        ("image", {"question": "why " * 600}, "too long.*Shorten the question"),
        ("image", {"max_new_tokens": 5000}, "too long.*fewer answer tokens"),
        ("image", {"tiles": 99}, "at most 64 tiles"),
        ("image", {"question": " "}, "question is empty"),
        ("image", {"method": "dive", "set": {"layer": 4}}, "layers 0 to 3"),
        ("image", {"encoder": "mpm:6"}, "blocks 0 to 5"),
        ("image", {"encoder": "skip:0,1,2,3,4,5"}, "at least one block"),
        ("image", {"method": "dive", "set": {"preset": "mine"}}, "one of paper, released"),
        ("image", {"positions": "shuffle"}, "Unknown position policy"),
        ("image", {"max_new_tokens": 0}, "at least 1"),
        *[("image", {"budget": bad}, "Bad budget") for bad in (0, -3, 1.5, True, "0%", "nan", "x")],
    ],
)
def test_a_bad_recipe_is_refused_before_any_encoding(fresh, examples, kind, keywords, cause):
    with encoder_calls(fresh) as calls, pytest.raises(ps.InputError, match=cause):
        fresh.run(examples[kind], **{"question": "What?"} | keywords)
    assert not calls


def test_the_cache_is_bounded_in_bytes_and_encodings_have_room_of_their_own():
    cache, tile = StageCache(40_000), PreparedKey("tile")
    *prefills, too_large = (LayersKey("prompt", layer) for layer in range(4))
    for key in (tile, *prefills):
        cache.put(key, Cached(torch.zeros(1000), {}))
    cache.put(too_large, Cached(torch.zeros(3000)[:1], {}))
    assert [key for key in (tile, *prefills, too_large) if cache.get(key)] == [tile, *prefills[1:]]


def test_selecting_ahead_of_the_queue_never_encodes(fresh, examples):
    request = Request(examples["image"], "What?", ps.Recipe(method="carve", budget=9))
    with encoder_calls(fresh) as calls:
        assert fresh._engine.select_if_encoded(request) is None
    assert not calls
    run = fresh.run(examples["image"], "What?", recipe=request.recipe, max_new_tokens=1)
    assert fresh._engine.select_if_encoded(request) == run.selection
