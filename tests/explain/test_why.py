import threading

import numpy as np
import pytest
import torch

import prunescope as ps
from prunescope.core.progress import Monitor
from prunescope.core.words import changed_words
from prunescope.engine import Request
from prunescope.explain.repair import repair
from prunescope.explain.why import evidence_of, explain, places_of_words
from tests.engine.stock import each_family_with_one_kind, merging_method


def request_for(media, **keywords):
    return Request(media, "What?", ps.Recipe(**{"frames": 2, "max_new_tokens": 4} | keywords))


@pytest.mark.parametrize(
    ("so_far", "places"),
    [
        (["A", "A re", "A red", "A red.", "A red."], [[0], [1, 2], [3]]),
        (["", "It", "It's", "It's", "It's 4"], [[1], [2], [2], [3, 4]]),
        (["\ufffd", "红", "红\ufffd", "红\ufffd", "红色"], [[0, 1], [2, 3, 4]]),
        ([""], []),
    ],
)
def test_each_word_gets_the_tokens_that_spell_it(so_far, places):
    assert places_of_words(so_far) == places


def test_evidence_is_the_size_of_the_gradient_or_else_flat():
    assert evidence_of(torch.tensor([1.0, -3, 0])).tolist() == [0.25, 0.75, 0]
    assert evidence_of(torch.zeros(4)).tolist() == [0.25] * 4


@each_family_with_one_kind()
def test_shares_count_merged_tokens_as_not_kept(family, examples, kind):
    method = merging_method(family, examples[kind])
    engine, request = family._engine, request_for(examples[kind], method=method, budget=12)
    run, unpruned = engine.run(request), engine.run(request.unpruned())
    found = explain(engine, request, request.unpruned(), Monitor())
    assert run.selection.merged
    assert "".join(word.text for word in found.words) == unpruned.answer
    assert [word.changed for word in found.words] == changed_words(unpruned.answer, run.answer)
    assert found.chance_share == pytest.approx(1 - run.tokens.kept / run.tokens.total)
    for part in (found, *found.words):
        evidence = np.array(part.evidence)
        assert len(evidence) == run.tokens.total
        assert evidence.sum() == pytest.approx(1)
        assert evidence.min() >= 0
        assert part.dropped_share == pytest.approx(1 - evidence[run.selection.kept].sum())


def test_the_map_is_of_the_changed_words_alone(tiny, examples, monkeypatch):
    request = request_for(examples["image"], budget=9)
    monkeypatch.setattr("prunescope.explain.why.split_words", list)  # a word for each letter

    def explained(changed):
        def marks(text, _):
            return [at in changed for at in range(len(text))]

        monkeypatch.setattr("prunescope.explain.why.changed_words", marks)
        return explain(tiny._engine, request, request.unpruned(), Monitor())

    one, none, every = explained({1}), explained(()), explained(range(4))
    assert one.evidence == one.words[1].evidence != one.words[0].evidence
    assert none.evidence == every.evidence != one.evidence


@pytest.mark.parametrize("tool", [explain, repair])
def test_what_cannot_be_compared_is_refused(tiny, examples, tool):
    photo, engine = examples["image"], tiny._engine
    request = request_for(photo, method="downscale", budget=64)
    with pytest.raises(ps.InputError, match="smaller input"):
        tool(engine, request, request.unpruned(), Monitor())
    for wrong in ({"tiles": 1}, {"budget": 20}, {"max_new_tokens": 2}):
        with pytest.raises(ps.InputError, match="The unpruned run must"):
            tool(engine, request_for(photo, budget=9), request_for(photo, **wrong), Monitor())


@pytest.mark.parametrize(("tool", "task"), [(explain, "Tracing"), (repair, "Repairing")])
def test_it_encodes_nothing_again_and_can_be_stopped(fresh, examples, tool, task):
    request, stop, tasks = request_for(examples["image"], budget=2), threading.Event(), []
    fresh._engine.run(request)

    def watch(progress):
        tasks.append(progress.task)
        if progress.task.startswith(task):
            stop.set()

    with pytest.raises(ps.CancelledError):
        tool(fresh._engine, request, request.unpruned(), Monitor(watch, stop=stop))
    assert not any(task.startswith("Encoding") for task in tasks)
