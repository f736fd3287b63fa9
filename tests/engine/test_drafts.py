"""Earlier answers as drafts: the same answers, in fewer passes."""

import threading
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.decoding import GREEDY, DecodingOptions
from prunescope.core.progress import CancelledError, Monitor
from prunescope.engine import Request, answer_together
from prunescope.engine.decoding import Continuation, guess
from prunescope.viewers.markup import ANSWERS
from prunescope.viewers.reports.wording import stage_times
from tests.samples import COFFEE

LENGTH = 48
EDITS = st.lists(
    st.tuples(st.integers(0, LENGTH), st.integers(0, 3), st.integers(0, 3)), max_size=4
)


@pytest.fixture
def passes(monkeypatch):
    """The shape of each pass that decodes."""
    found, feed = [], Continuation.feed

    def counted(self, ids, *more):
        found.append((len(ids), len(ids[0])))
        return feed(self, ids, *more)

    monkeypatch.setattr(Continuation, "feed", counted)
    return found


def request_for(media, budget=16, decoding=GREEDY, length=LENGTH):
    recipe = ps.Recipe(method="dive", budget=budget, tiles=1, max_new_tokens=length)
    return Request(media, "What?", recipe, ignore_eos=True, decoding=decoding)


def with_draft(inspector, request, ids, monitor=None):
    engine = inspector._engine.with_empty_cache()
    engine.start(request.unpruned()).keep_as_draft(ids)
    return engine.start(request, monitor)


def plain(inspector, request):
    return inspector._engine.start(request).answer()


def edited(ids, edits):
    ids = list(ids)
    for at, removed, added in edits:
        ids[at : at + removed] = [7] * added
    return ids


TOKENS = st.lists(st.integers(0, 2), min_size=1, max_size=9)


@given(TOKENS, st.lists(TOKENS, max_size=3))
def test_a_guess_follows_the_longest_end_that_a_draft_holds(written, drafts):
    found = [
        (size, draft[end:])
        for draft in drafts
        for end in range(len(draft))
        for size in range(1, min(end, len(written)) + 1)
        if draft[end - size : end] == written[-size:]
    ]
    longest = max((size for size, _ in found), default=0)
    assert guess(written, drafts) in [*(one for one in found if one[0] == longest), (longest, [])]
    assert bool(guess(written, drafts)[1]) == bool(found)


@given(EDITS, st.sampled_from([GREEDY, DecodingOptions(0.8, repetition_penalty=1.3, seed=1)]))
def test_no_draft_changes_an_answer(tiny, examples, edits, decoding):
    request = request_for(examples["image"], decoding=decoding)
    expected = plain(tiny, request)
    found = with_draft(tiny, request, edited(expected.ids, edits)).answer(uses_drafts=True)
    assert found.ids == expected.ids
    assert found.probability == pytest.approx(expected.probability, rel=1e-2)


def test_a_right_draft_takes_one_pass_which_serves_the_kl_too(tiny, examples, passes):
    ids = plain(tiny, request := request_for(examples["image"])).ids
    expected = tiny._engine.start(request).log_probs(ids)
    passes.clear()
    (run := with_draft(tiny, request, ids)).answer(uses_drafts=True)
    assert run.log_probs(ids).equal(expected)
    assert passes == [(1, LENGTH - 1)]


def test_a_draft_is_taken_up_again_after_a_difference(tiny, examples, passes):
    request = request_for(examples["image"], decoding=DecodingOptions(5.0))  # so no token repeats
    ids = plain(tiny, request).ids
    passes.clear()
    with_draft(tiny, request, edited(ids, [(30, 1, 2), (10, 2, 0)])).answer(uses_drafts=True)
    assert len(passes) <= 12


def test_an_answer_ends_at_its_end_token_and_its_limit_whatever_the_draft_holds(
    tiny, examples, monkeypatch
):
    ids = plain(tiny, request := request_for(examples["image"], decoding=DecodingOptions(5.0))).ids
    short = replace(request, recipe=request.recipe.override(max_new_tokens=5))
    assert with_draft(tiny, short, ids).answer(uses_drafts=True).ids == ids[:5]
    monkeypatch.setattr(tiny._engine.family, "stop_tokens", {ids[9]})
    ended = with_draft(tiny, replace(request, ignore_eos=False), ids).answer(uses_drafts=True)
    assert ended.ids == ids[: ids.index(ids[9]) + 1]
    assert ended.finished


def test_runs_leave_and_join_their_batch_for_their_drafts(tiny, examples, passes):
    sampled = DecodingOptions(5.0)
    requests = [request_for(examples["image"], budget, sampled) for budget in (2, 16, 60)]
    expected = [plain(tiny, request).ids for request in requests]
    engine = tiny._engine.with_empty_cache()
    engine.start(requests[0].unpruned()).keep_as_draft(edited(expected[1], [(2, 9, 3)]))
    passes.clear()
    answer_together(runs := [*map(engine.start, requests)], uses_drafts=True)
    assert [run.answer().ids for run in runs] == expected
    assert max(rows for rows, _ in passes) > 1
    assert max(tokens for _, tokens in passes[3:]) > 1


def test_a_stopped_draft_leaves_no_answer_behind(tiny, examples):
    ids, stop = plain(tiny, request := request_for(examples["image"])).ids, threading.Event()
    texts = count(1)
    monitor = Monitor(on_text=lambda _: next(texts) == 2 and stop.set(), stop=stop)
    run = with_draft(tiny, request, edited(ids, [(20, 9, 1)]), monitor)
    with pytest.raises(CancelledError):
        run.answer(uses_drafts=True)
    stop.clear()
    assert run.answer().ids == ids


def test_every_family_takes_a_draft_or_decodes_plainly(family, examples):
    ids = plain(family, request := request_for(examples["image"], length=10)).ids
    run = with_draft(family, request, edited(ids, [(5, 1, 1)]))
    assert run.answer(uses_drafts=True).ids == ids
    assert run.answer().drafted == run.prefilled().past.can_roll_back


def test_drafted_time_is_marked_and_a_plain_run_takes_no_draft(fresh):
    keywords = {"max_new_tokens": 12, "tiles": 1}
    fresh.run(COFFEE, "?", **keywords)
    assert not fresh.run(COFFEE, "?", method="random", budget=62, **keywords).drafted
    both = fresh.compare(COFFEE, "?", "random", budget=63, **keywords)
    assert both.runs[0].drafted
    assert stage_times(both.runs[0]).endswith("(drafted)")
    assert both.to_frame()["end_to_end_ms"].isna().tolist() == [True, False]
    assert "end to end" not in ANSWERS.verdict(both.runs[0], both.unpruned, None, False)
    assert "end to end" in ANSWERS.verdict(both.unpruned, both.unpruned, None, False)
