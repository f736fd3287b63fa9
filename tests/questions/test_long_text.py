"""Long labels and long answers, which are marked by degrees."""

import json

import pytest
from rouge_score.rouge_scorer import RougeScorer

from prunescope.questions import Reading, marking, read_questions
from prunescope.questions.marking.metrics import similarity
from prunescope.questions.prompts import answer_length, prompt_of, prompt_options
from prunescope.records.questions import Question
from tests.samples import COFFEE
from tests.studies.test_sweep import lines_of, rows_of

REPORT = "The lungs are clear, and there is no pleural effusion."
OTHER = "The lungs are clear; there is a small effusion."


@pytest.mark.parametrize(
    ("metric", "reply", "label", "mark"),
    [
        ("edit", "kitten", "sitting", 4 / 7),
        ("edit", "a  b\nc ", "a b c", 1),
        ("rouge-l", OTHER, REPORT, 2 * 7 / (9 + 10)),
        ("rouge-l", "肺部清晰", "肺部不清晰", 2 * 4 / (4 + 5)),
        ("rouge-l", "Лёгкие чистые", "лёгкие не чистые", 2 * 2 / (2 + 3)),
        ("bleu", "a b c d e", "a b c d f", (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25),
        *((metric, "", REPORT, 0) for metric in ("edit", "rouge-l", "bleu")),
        *((metric, "", "", 1) for metric in ("edit", "rouge-l", "bleu")),
    ],
)
def test_marks_by_their_definitions(metric, reply, label, mark):
    assert similarity(metric, reply, [label]) == pytest.approx(mark)


def test_english_is_parted_as_rouge_score_parts_it():
    reply, label = "X-ray: 3.5 cm, it's left_lower!", "An x ray of 3,5 cm (left lower)."
    expected = RougeScorer(["rougeL"]).score(label, reply)["rougeL"].fmeasure
    assert similarity("rouge-l", reply, [label]) == expected


@pytest.mark.parametrize(
    ("named", "metric"), [(None, "rouge-l"), ("bleu", "bleu"), ("accuracy", ""), ("vqa", "vqa")]
)
def test_a_long_label_is_never_asked_for_in_one_word(tmp_path, named, metric):
    rows = ({"image": str(COFFEE), "question": "Say.", "answer": one} for one in (REPORT, "no"))
    (file := tmp_path / "q.json").write_text(json.dumps(list(rows)))
    long, short = read_questions(file, reading=Reading(metric=named))
    options = prompt_options(1)
    assert long.metric == metric
    assert prompt_of(long, options) == "Say."
    assert answer_length(long, options) >= 32
    assert ("word" in prompt_of(short, options)) == (named != "bleu")


@pytest.mark.parametrize(
    ("keywords", "unpruned", "degree"),
    [
        ({}, REPORT, similarity("edit", OTHER, [REPORT])),
        ({"metric": "bleu"}, REPORT, similarity("bleu", OTHER, [REPORT])),
        ({}, "No, it is not.", None),
        ({"answers": ("yes",)}, REPORT, None),
    ],
)
def test_only_long_answers_agree_by_degrees(keywords, unpruned, degree):
    assert marking.likeness(OTHER, unpruned, Question("1", 1, "", "?", **keywords)) == degree


def test_a_sweep_and_the_tuner_hold_a_long_metric_against_the_unpruned_answer(
    tiny, labelled, tmp_path
):
    rows = [{"image": labelled.parent / f"{n}.png", "question": "Describe."} for n in range(5)]
    asking = {"metric": "edit", "tiles": 1, "long_tokens": 8}
    tiny.evaluate(rows, "random", 48, timed=0, no_controls=True, out=tmp_path, **asking)
    said = {
        (r["question"], r["setting"]): r["answer"] for r in lines_of(tmp_path / "results.jsonl")
    }
    marks = [similarity("edit", said[n, "random at 48"], [said[n, "none"]]) for n in "12345"]
    assert any(0 < mark < 1 for mark in marks)
    assert rows_of(tmp_path)["random at 48"]["agreement"] == pytest.approx(sum(marks) / 5)

    tuning = tiny.tune(rows, 99, trials=1, timed=1, minimise="end-to-end", **asking)._tuning
    [fast] = (one for one in tuning.finalists if one.role == "Fast preset")
    assert tuning.measure == "agreement"
    assert tuning.minimised == "end_to_end"
    assert fast.loss.points * fast.loss.inputs % 100
