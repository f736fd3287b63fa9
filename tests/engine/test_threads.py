"""Stopping a run, and sharing one model between threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
import torch

import prunescope as ps
from prunescope.engine import context, exclusive
from tests.engine.stock import only_families, started

STAGES = pytest.mark.parametrize(("stage", "depth"), [("encode", 6), ("prefill", 4)])
ONE_PASS = {"method": "none", "tiles": 1, "max_new_tokens": 1}


@contextmanager
def inside_each(inspector, stage, hear):
    """``hear`` gets the number of each encoder block, or each layer, while it runs."""
    family = inspector._engine.family
    with ExitStack() as stack:
        for at, module in enumerate(
            family.encoder.blocks if stage == "encode" else family.language.layers
        ):
            stack.enter_context(module.mlp.register_forward_pre_hook(lambda *_, at=at: hear(at)))
        yield


@pytest.mark.parametrize("stage", ["encode", "prefill"])
def test_a_run_stops_before_its_next_block_or_layer(fresh, examples, stage):
    stop, ran = threading.Event(), []

    def hear(number):
        ran.append(number)
        if number == 1:
            stop.set()

    with inside_each(fresh, stage, hear), pytest.raises(ps.CancelledError):
        fresh.run(examples["image"], "?", stop=stop, **ONE_PASS)
    assert ran == [0, 1]


@STAGES
def test_a_waiting_thread_goes_next_and_the_run_is_not_charged_for_it(
    fresh, examples, monkeypatch, stage, depth
):
    """On a clock that each block or layer moves by a second, and the other thread by an hour."""
    now, order = [0.0], []
    monkeypatch.setattr(context, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def interrupt():
        with exclusive():
            order.append("other")
            now[0] += 3600

    def hear(number):
        order.append(number)
        now[0] += 1
        if number == 1:
            other.start()
            while other.is_alive() and not context._scheduler._next_in_line.locked():
                time.sleep(0.001)

    other = threading.Thread(target=interrupt)
    with inside_each(fresh, stage, hear):
        run = fresh.run(examples["image"], "?", **ONE_PASS)
    other.join()
    assert order == [0, 1, "other", *range(2, depth)]
    assert getattr(run.timings_ms, stage) == 1000 * depth


@only_families("smolvlm", "qwen3_vl", "qwen3_5", "gemma4")
def test_threads_that_share_an_engine_get_what_they_get_alone(family, examples):
    jobs = [
        ("image", {"method": "fastv", "budget": 9, "encoder": "tome:4", "positions": "compact"}),
        ("video", {"method": "visionzip", "budget": 20}),
        ("volume", {"method": "none", "encoder": "mpm"}),
    ]

    def result(job, ready=lambda: None):
        run = started(family, examples[job[0]], frames=2, max_new_tokens=3, **job[1])
        ready()
        ids = run.answer().ids
        return run.selection().kept, ids, run.log_probs(ids)

    family._engine.clear_cache()
    alone = [result(job) for job in jobs]
    family._engine.clear_cache()
    barrier = threading.Barrier(len(jobs), timeout=60)
    with ThreadPoolExecutor(len(jobs)) as pool:
        together = list(pool.map(lambda job: result(job, barrier.wait), jobs))
    torch.testing.assert_close(together, alone, atol=0, rtol=0)
