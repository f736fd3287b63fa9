"""Runs that share their encoding, their first layers and their decoding."""

import threading

import pytest
import torch

import prunescope as ps
from prunescope.core.progress import Monitor
from prunescope.engine import Request, answer_together
from prunescope.engine.decoding import Continuation
from prunescope.engine.parity import decoded_logits
from prunescope.studies.comparison import compare
from tests.engine.stock import QUESTION, families_and_kinds, merging_method, started
from tests.models.test_families import CLOSE


def unlike(merging):
    return [
        {"method": "none", "max_new_tokens": 4},
        {"method": "dive", "budget": 9, "max_new_tokens": 7},
        {"method": merging, "budget": 0.4, "positions": "compact", "max_new_tokens": 2},
        {"method": "random", "budget": 0.5, "max_new_tokens": 1},
        {"method": "pixelprune", "max_new_tokens": 7},
    ]


def watched_run(inspector, media, monitor=None, **keywords):
    return inspector._engine.start(Request(media, QUESTION, ps.Recipe(**keywords)), monitor)


@families_and_kinds(
    ("smolvlm", "image"),
    ("smolvlm", "volume"),
    ("llava_next", "image"),
    ("qwen2_5_vl", "image"),
    ("qwen3_vl", "volume"),
    ("gemma3", "volume"),
    ("qwen3_5", "image"),
    ("lfm2_vl", "volume"),
    ("gemma4", "image"),
)
@torch.inference_mode()
def test_a_batch_writes_what_each_run_writes_alone(family, examples, kind):
    recipes = unlike(merging_method(family, examples[kind]))

    def runs():
        family._engine.clear_cache()
        return [started(family, examples[kind], **keywords) for keywords in recipes]

    alone = [run.answer() for run in runs()]
    answer_together(batch := runs())
    together = [run.answer() for run in batch]
    assert [answer.ids for answer in together] == [answer.ids for answer in alone]
    assert [a.probability for a in together] == pytest.approx([a.probability for a in alone], 1e-2)
    assert [answer.batched for answer in together] == [len(a.ids) > 1 for a in alone]
    assert not any(answer.batched for answer in alone)

    continuation = Continuation(batch[0].family, [run.prefilled().past for run in batch])
    logits = continuation.feed([[5, 6]] * len(batch))
    for run, own in zip(batch, logits, strict=True):
        torch.testing.assert_close(own, decoded_logits(run, [5, 6, 0])[1:], **CLOSE)


def test_a_comparison_runs_each_shared_layer_once(fresh, examples):
    family, lengths, crops = fresh._engine.family, [], []
    layer, block = family.language.layers[1].mlp, family.encoder.blocks[0].mlp
    with (
        layer.register_forward_pre_hook(lambda _, given: lengths.append(given[0].shape[:2])),
        block.register_forward_pre_hook(lambda *_: crops.append(1)),
    ):
        keywords = {"budget": 0.2, "max_new_tokens": 5, "set": {"layer": 2}}
        executions = [
            watched_run(fresh, examples["image"], method="dive", **keywords),
            watched_run(fresh, examples["image"], max_new_tokens=5),
            watched_run(fresh, examples["image"], method="fastv", **keywords),
        ]
        answer_together(executions)
    assert len(crops) == 5
    assert [tuple(shape) for shape in lengths[1:]] == [(3, 1)] * 4


def test_batched_time_is_marked_and_is_no_latency(fresh, examples):
    both = fresh.compare(examples["image"], QUESTION, ["dive", "random"], max_new_tokens=3)
    assert [run.batched for run in (*both.runs, both.unpruned)] == [["decode"]] * 3
    assert both.to_frame()["end_to_end_ms"].isna().all()
    assert "(batched)" in both.runs[0]._repr_html_()
    again = fresh.run(examples["image"], QUESTION, method="dive", max_new_tokens=3)
    assert again.batched == ["decode"]
    assert fresh.run(examples["image"], QUESTION, method="dive", max_new_tokens=4).batched == []


def test_stopping_a_batch_keeps_only_whole_answers(fresh, examples):
    recipes = [{"budget": 9, "max_new_tokens": 2}, {"max_new_tokens": 8}, {"budget": 30}]
    expected = [watched_run(fresh, examples["image"], **one).answer().ids for one in recipes]
    fresh._engine.clear_cache()
    texts, stop = [], threading.Event()
    monitor = Monitor(
        on_text=lambda text: texts.append(text) or (len(texts) > 3 and stop.set()), stop=stop
    )
    monitors = [None, None, monitor]
    with pytest.raises(ps.CancelledError):
        answer_together(
            [
                watched_run(fresh, examples["image"], m, **r)
                for m, r in zip(monitors, recipes, strict=True)
            ]
        )
    runs = [watched_run(fresh, examples["image"], **one).record() for one in recipes]
    assert [run.answer_ids for run in runs] == expected
    assert ["decode" in run.reused for run in runs] == [True, False, False]


@pytest.mark.parametrize(
    ("a", "b", "groups"),
    [
        ({"method": "dive"}, {"method": "mpm"}, ["abu"]),
        ({"method": "dive"}, {"method": "focus", "budget": 0.3}, ["b", "au"]),
        ({"method": "downscale"}, {"encoder": "mpm"}, ["a", "b", "u"]),
    ],
)
def test_the_run_with_least_to_encode_goes_first(fresh, examples, a, b, groups):
    recipes, found = {"a": a, "b": b, "u": {}}, []
    runs = {
        n: watched_run(fresh, examples["image"], max_new_tokens=2, **r) for n, r in recipes.items()
    }
    names, batch = {run: name for name, run in runs.items()}, []

    def note_batch(*_):
        found.extend(["".join(sorted(batch))] * bool(batch))
        batch.clear()

    pairs = [(name, runs[name], runs["u"]) for name in "ab"]
    sides = compare(pairs, soonest=True, before=lambda r: batch.append(names[r]), after=note_batch)
    assert sorted(dict(sides)) == ["a", "b"]
    assert found == groups
