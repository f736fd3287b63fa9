import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope import Recipe, assets
from prunescope.core.defaults import DEFAULT_EMBEDDER
from prunescope.core.progress import Monitor
from prunescope.engine import AttentionMask, Engine, Request
from prunescope.records.skip import DENSE, Parts
from prunescope.skip.controller import FittedParts
from prunescope.skip.index import PassageIndex
from prunescope.skip.passages import read_passages
from prunescope.skip.pipeline import (
    Retrieval,
    SkipRun,
    answer_from_subsets,
    ask,
    cluster,
    edge_scores,
    merged,
    with_passages,
)
from prunescope.skip.weights import WeightSource
from prunescope.viewers.reports import skip as skip_report
from tests.methods.synthetic import layout_of
from tests.samples import COFFEE, KINDS


@pytest.fixture(scope="module")
def engine(tiny_model, trained):
    return Engine.open(tiny_model, "cpu", scorers=WeightSource.at(trained))


@pytest.fixture(scope="module")
def index():
    return PassageIndex(read_passages([assets.PASSAGES]), DEFAULT_EMBEDDER)


@pytest.fixture
def answer(engine, index, examples):
    """With the given thresholds, and with regions."""

    def answer(kind="image", draft=None, edge=0.0, match=None, **parts):
        fitted = FittedParts.beside(engine.trained_scorer())
        thresholds = {"draft_threshold": draft, "edge_threshold": edge, "match_threshold": match}
        calibration = replace(fitted.calibration, **thresholds)
        request = Request(
            examples[kind], "Which <b>coffee</b>?", Recipe(frames=2, max_new_tokens=3)
        )
        run = SkipRun(engine, index, request, Parts(**{"regions": True} | parts), Monitor())
        return run.answer(replace(fitted, calibration=calibration))

    return answer


def test_regions_follow_place_and_feature():
    layout = layout_of("image")
    tokens, kept = torch.eye(3).repeat_interleave(16, dim=0), [0, 5, 17, 18, 22, 47]
    assert cluster(tokens[kept], layout, kept, 3) == [[17, 18, 22], [0, 5], [47]]


@given(st.sets(st.integers(0, 47), min_size=1), st.integers(1, 5), st.sampled_from(KINDS))
def test_regions_are_a_partition_of_the_kept_tokens(kept, count, kind):
    regions = cluster(torch.zeros(len(kept), 4), layout_of(kind), sorted(kept), count)
    assert 1 <= len(regions) <= count
    assert sorted(token for region in regions for token in region) == sorted(kept)


def test_regions_alternate_and_no_passage_comes_twice():
    assert merged([[1, 2, 3], [1, 4, 2], [5, 0, 6]], 5) == [1, 5, 2, 4, 0]


def test_a_passage_that_suits_the_whole_picture_has_an_edge_to_every_region():
    cosines = torch.tensor([[0.8, 0.2, 0.4], [0.2, 0.6, -0.1]])
    torch.testing.assert_close(edge_scores(cosines), torch.tensor([[1, 1], [0.75, 0.25]]))
    torch.testing.assert_close(edge_scores(cosines[:, :1]), torch.tensor([[1], [0.25]]))


def test_regions_keep_the_query_of_the_whole_picture_and_its_best_passage(answer):
    split, whole = answer(controller=False), answer(controller=False, regions=False)
    assert whole.regions == [split.whole_picture]
    assert whole.whole_picture is None
    assert split.passages[0].id == whole.passages[0].id


@pytest.mark.parametrize("kind", KINDS)
def test_answers_from_subsets_equal_runs_that_keep_those_tokens(engine, examples, kind):
    recipe, subsets = Recipe(method="none", frames=2, max_new_tokens=4), [[0, 7, 30], [5, 6]]
    other = Request(examples[kind], "What else?", recipe, None, (AttentionMask(0, 4, (7,)),))
    written = answer_from_subsets(
        engine.start(Request(examples[kind], "Which?", recipe)), other, subsets
    )
    for kept, own in zip(subsets, written.answers, strict=True):
        manual = recipe.override(method="manual", set={"tokens": str(kept)})
        alone = engine.start(replace(other, recipe=manual)).answer()
        assert own.ids == alone.ids
        assert own.prompt_tokens == alone.prompt_tokens
        assert own.probability == pytest.approx(alone.probability, rel=1e-3)


def test_behind_focus_every_pass_reads_what_was_encoded_for_the_question(engine, index, examples):
    engine = engine.with_empty_cache()
    request = Request(examples["image"], "Which?", Recipe(max_new_tokens=2))
    focus = engine.start(replace(request, recipe=Recipe(method="focus", budget=0.3)))
    encoded = focus.select().selection.kept
    focus.signal("input_tokens")
    steps, parts = [], Parts(fast_path=False, controller=False, focus=True)
    found = ask(engine, index, request, parts, Monitor(steps.append))
    assert [step for step in steps if step.task.startswith("Encoding")] == []
    assert set(found.regions[0].tokens) < set(encoded)
    assert found.tokens.visual == 64
    assert found.tokens.total_visual == 320
    plain = ask(engine, index, request, replace(parts, focus=False))
    glance = (found.tokens.all_passes - found.tokens.prompt) - (
        plain.tokens.all_passes - plain.tokens.prompt
    )
    assert glance == focus.glimpses[0].passes[0][0] > 64
    assert ask(engine, index, request, replace(DENSE, focus=True)).regions[0].tokens == encoded


def test_every_edge_on_equals_dense_attention_and_one_off_does_not(engine, answer, examples):
    found = answer(controller=False)
    request = Request(examples["image"], "Which?", Recipe(method="qvs", budget=0.4))
    dense = with_passages(request, Retrieval(found.regions, found.passages))
    first, *others = found.passages
    cut = [replace(first, edges=[True, False, True]), *others]
    sparse = with_passages(request, Retrieval(found.regions, cut))
    [mask] = sparse.attention_masks
    assert sparse.question[mask.start : mask.stop].strip() == first.text
    assert list(mask.tokens) == found.regions[1].tokens

    def logits(request):
        return engine.start(request).prefilled().first_logits

    masked = replace(dense, attention_masks=(AttentionMask(mask.start, mask.stop, ()),))
    torch.testing.assert_close(logits(masked), logits(replace(dense, attention_masks=())))
    assert (logits(sparse) - logits(dense)).abs().max() > 1e-3
    assert answer(controller=False, sparse_attention=False, edge=1).answer == found.answer


def test_a_passage_with_no_edge_is_left_out_of_the_prompt(answer):
    everything, best = answer(), answer(edge=1)
    assert len(best.passages) == 1
    assert len(best.left_out) == len(everything.passages) - 1
    saved = sum(len(passage.text) + 1 for passage in best.left_out)  # a token for each byte
    assert everything.tokens.prompt - best.tokens.prompt == saved


def test_the_draft_answers_only_when_it_is_confident(answer):
    confidence = answer(draft=0).draft.confidence
    quick, slow = answer(draft=confidence), answer(draft=confidence * 1.01)
    assert quick.fast_path is True
    assert quick.answer == quick.draft.answer
    assert quick.passages == []
    assert quick.regions == []
    assert quick.timings_ms["retrieve"] == 0
    assert quick.tokens.all_passes == quick.tokens.prompt
    assert slow.fast_path is False
    assert len(slow.regions) == 3
    forced = answer(draft=0, fast_path=False)
    assert forced.draft is None
    assert forced.answer == slow.answer
    assert slow.tokens.all_passes == forced.tokens.all_passes + quick.tokens.prompt


def test_no_draft_is_written_when_a_passage_matches_the_question(answer, index):
    declined = answer(draft=0, match=0.01)
    [query] = index.embedder.queries([declined.question])
    cosines = index.embedder.passages([passage.text for passage in index.passages]) @ query
    assert declined.declined.passage == index.passages[cosines.argmax()].id
    assert declined.declined.cosine == pytest.approx(float(cosines.max()), abs=1e-4)
    assert declined.draft is None
    assert declined.fast_path is False
    assert declined.timings_ms["draft"] == 0
    assert "declined" in skip_report.as_lines(declined)[0]
    assert answer(draft=0, match=declined.declined.cosine + 0.01).fast_path
    assert answer(draft=0, match=0.01, retrieval=False).fast_path


def test_the_dense_control_is_the_plain_model_on_the_passages(engine, index, examples):
    request = Request(examples["image"], "Which?", Recipe(max_new_tokens=4))
    dense = ask(engine, index, request, DENSE)
    assert len(dense.regions) == 1
    assert len(dense.passages) == 4
    assert dense.tokens.visual == 320
    text = with_passages(request, Retrieval(dense.regions, dense.passages)).question
    plain = engine.start(replace(request, question=text))
    assert dense.answer == plain.answer().text
    assert dense.tokens.prompt == len(plain.prompt.ids)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input_is_answered_and_drawn_with_text_left_as_text(answer, examples, kind):
    found = answer(kind)
    found = replace(found, passages=[replace(found.passages[0], id="<i>", text="<img>")])
    drawn = skip_report.regions_view(found, examples[kind], (0,))
    assert {f">{number}</text>" in drawn for number in (1, 2, 3)} == {True}
    drawn += skip_report.answer_cards(found, found) + skip_report.edges_table(found)
    assert [text for text in ("<b>coffee", "<img>", "<b><i>") if text in drawn] == []


def test_the_command_prints_its_record_and_each_part_switches_off(prunescope, trained):
    def asked(*flags):
        words = ["skip", "ask", COFFEE, "-q", "What?", "--passages", assets.PASSAGES, "--json"]
        status, out, message = prunescope(*words, "--max-new-tokens=1", "--tiles=1", *flags)
        return json.loads(out) if status == 0 else message

    found = asked("--weights", trained, "--no-fast-path", "--regions")
    assert found["fast_path"] is False
    assert found["budgets"]["by_controller"] is True
    assert len(found["regions"]) == 3
    assert {p["id"] for p in found["passages"]} <= {
        i for r in (found["whole_picture"], *found["regions"]) for i in r["passages"]
    }
    assert min(found["timings_ms"][stage] for stage in ("encode", "retrieve", "answer")) > 0
    few = asked("--weights", trained, "--no-fast-path", "--no-regions", "--no-controller")
    assert len(few["regions"]) == 1
    assert few["tokens"]["visual"] == 13
    assert "prunescope skip train" in asked()
    assert "focus needs one picture in detail tiles" in asked("--dense", "--focus")
    untrained = asked("--no-qvs", "--no-retrieval")
    assert untrained["tokens"]["visual"] == 64
    assert untrained["passages"] == []
    assert "not fitted" in untrained["notes"][0]
