from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.progress import Monitor
from prunescope.explain.repair import RepairSearch, Reruns, repair
from prunescope.records.explanations import RepairRecord
from tests.engine.stock import families_and_kinds
from tests.explain.test_why import request_for
from tests.samples import KINDS


def repaired(inspector, request, monitor=None):
    return repair(inspector._engine, request, request.unpruned(), monitor or Monitor())


@given(st.sets(st.integers(0, 39), min_size=1, max_size=4), st.integers(3, 200), st.randoms())
def test_the_search_finds_just_the_needed_tokens_or_stops_at_its_limit(needed, most, random):
    tried = []

    def misses(tokens):
        tried.append(frozenset(tokens))
        return [] if needed <= set(tokens) else [0]

    search = RepairSearch(misses, most)
    search.grow(list(range(40)), lambda _: [random.random() for _ in range(40)])
    minimal = search.shrink()
    assert len(set(tried)) == len(tried) <= most
    assert all(needed <= set(tokens) for tokens in search.passed)
    assert set(search.passed[-1]) == needed if minimal else len(tried) == most


def test_the_search_follows_the_evidence_of_the_place_that_is_missed():
    search = RepairSearch(lambda tokens: [] if 700 in tokens else [1], 4)
    search.grow(list(range(1000)), lambda at: [token == 700 * at[0] for token in range(1000)])
    assert search.shrink()
    assert search.passed[-1] == [700]


@families_and_kinds(
    *(("smolvlm", kind) for kind in KINDS),
    ("llava_next", "image"),
    ("llava_onevision", "video"),
    ("qwen3_vl", "video"),
    ("gemma3", "volume"),
    ("qwen3_5", "image"),
    ("lfm2_vl", "volume"),
    ("gemma4", "image"),
)
def test_keeping_the_set_by_hand_gives_the_unpruned_answer(family, examples, kind):
    engine, reports = family._engine, []
    request = request_for(examples[kind], method="random", budget=2, max_new_tokens=3)
    found = repaired(family, request, Monitor(reports.append))
    kept, wanted = engine.run(request).selection.kept, engine.run(request.unpruned()).answer

    def answer(tokens):
        knobs = {"tokens": ",".join(map(str, [*kept, *tokens]))}
        recipe = request.recipe.override(method="manual", set=knobs)
        return engine.run(replace(request, recipe=recipe)).answer

    assert found.found
    assert answer(found.tokens) == found.answer == wanted != answer([])
    assert not set(found.tokens) & set(kept)
    assert sum(report.task == "Repairing" for report in reports) == found.runs <= found.most_runs
    for left_out in found.tokens * found.minimal:
        assert answer(set(found.tokens) - {left_out}) != wanted


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("image", {"method": "focus", "budget": 70}),
        ("image", {"method": "sparsevlm", "budget": 12}),
        ("volume", {"method": "random", "budget": 2, "encoder": "pixelprune"}),
    ],
)
def test_merges_and_cuts_before_the_encoder_are_repaired(tiny, examples, kind, keywords):
    request = request_for(examples[kind], max_new_tokens=2, **keywords)
    found = repaired(tiny, request)
    assert found.found
    assert found.answer == tiny._engine.run(request.unpruned()).answer
    assert found.runs <= found.most_runs


def test_a_set_that_no_real_generation_confirms_is_not_reported(tiny, examples, monkeypatch):
    request = request_for(examples["image"], budget=2)
    monkeypatch.setattr(Reruns, "misses", lambda _, tokens, ids: [] if tokens else [0])
    found = repaired(tiny, request)
    assert found.found is False
    assert found.tokens == []
    assert found.summary == f"No set was found in {found.runs} runs of the model."


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"method": "none"}, "nothing to repair"),
        ({"method": "none", "encoder": "skip:0,1,2,3"}, "the encoder reduction skip:0,1,2,3"),
        ({"budget": 9, "encoder": "skip:0,1,2,3"}, "the encoder reduction skip:0,1,2,3"),
    ],
)
def test_what_no_token_can_repair_is_refused(tiny, examples, keywords, cause):
    with pytest.raises(ps.InputError, match=cause):
        repaired(tiny, request_for(examples["image"], **keywords))


def test_the_summary_quotes_only_a_short_target():
    found = RepairRecord(True, [1, 2], "red", "It is red.", 9, 40)
    assert found.summary == "These 2 tokens bring back 'red'."
    longer = replace(found, tokens=[1], target="red " * 20)
    assert longer.summary == "This token brings back the unpruned answer."
