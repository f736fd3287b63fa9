from dataclasses import replace

import pytest

from prunescope.inspector.options import ReadQuestions
from prunescope.questions import marking
from prunescope.questions.marking.metrics import benchmark_scores
from prunescope.questions.prompts import answer_length, prompt_of, prompt_options
from prunescope.records.questions import Question

NOW = prompt_options(1)
ANIMALS = ("dog", "cat", "black cat", "bird")


def labelled(*answers, **fields):
    return Question("1", 1, "", fields.pop("text", "Why?"), answers, **fields)


@pytest.mark.parametrize(
    ("answer", "label", "right"),
    [
        ("7", "-7", 0),
        ("-7", "7", 0),
        ("\u22127.", "-7", 1),
        (".5", "5", 0),
        (".5", "0.5", 1),
        ("-.50", "-0.5", 1),
        ("2.50", "2.5", 1),
        ("10", "1", 0),
        ("0.25", "0,25", 1),
        ("1,2,3", "1.2", 0),
        ("1200", "1.20E+03", 1),
        ("1,200", "1\xa0200", 1),
        ("<42", "42", 0),
        ("≥ 42", "42", 0),
        ("< 42", "<42", 1),
        ("1/2", "1", 0),
        ("½", "1/2", 1),
        ("3:30", "3", 0),
        ("1-2", "1", 0),
        ("1 or 2", "1", 0),
        ("Two hundred", "2", 0),
        ("5cm", "5 cm", 1),
        ("A, C", "C", 0),
        ("A, C", "A", 0),
        ("B and C", "B", 0),
        ("The answer is A.", "A", 1),
        ("Hepatitis B", "hepatitis A", 0),
        ("O+", "O-", 0),
        ("O-", "O", 0),
        ("O-.", "O-", 1),
        ("C#", "C++", 0),
        ("दाल", "दिल", 0),
        ("दिल।", "दिल", 1),
        ("ข้าว", "ข่าว", 0),
        ("是的。", "是", 1),
        ("不是", "是", 0),
        ("3个", "3", 1),
        ("Left lung", "left lung, lower lobe", 0),
        ("Left lung, lower lobe.", "left lung, lower lobe", 1),
    ],
)
def test_marks(answer, label, right):
    for match in ("first-word", "contains"):
        assert marking.score(answer, labelled(label), replace(NOW, match=match)) == right
    assert marking.agree(answer, label, labelled(label), NOW) == right


@pytest.mark.parametrize(
    ("answer", "expected", "match", "right"),
    [
        ("Yes, it is.", "yes", "first-word", True),
        ("Yesterday", "yes", "first-word", False),
        ("Two.", "2", "first-word", True),
        ("2.5", "2", "first-word", False),
        ("1,000", "1000", "exact", True),
        ("The wine glass is", "Wine-glass", "first-word", True),
        ("Wine", "wine glass", "first-word", False),
        ("It is red.", "red", "first-word", False),
        ("It is red.", "red", "contains", True),
        ("It is not red.", "red", "contains", False),
        ("Red car", "red", "exact", False),
        ("A. a cat", "A", "first-word", True),
        ("A cat", "A", "first-word", False),
        ("", "?", "first-word", False),
    ],
)
def test_matching(answer, expected, match, right):
    assert marking.matches(answer, expected, match) == right


@pytest.mark.parametrize("metric", ["", "vqa"])
def test_vqa_accuracy(metric):
    for votes, accuracy in enumerate([0, 0.3, 0.6, 0.9, 1]):
        question = labelled(*["red"] * votes, *["blue"] * (10 - votes), voted=True, metric=metric)
        assert marking.score("Red.", question, NOW) == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("metric", "answer", "label", "mark"),
    [
        ("vqa", "The two dogs!", "2 dogs", 1),
        ("vqa", "dont", "don't", 1),
        ("vqa", "red car", "red", 0),
        ("vqa", "t-shirt", "t shirt", 1),
        ("vqa", "a-b - c", "ab c", 1),
        ("vqa", "None.", "0", 1),
        ("vqa", "1.5", "15", 0),
        ("exact", "Left.", "left", 1),
        ("exact", "left side", "left", 0),
        ("anls", "Hallo", "hello", 0.8),
        ("anls", "abxy", "abcd", 0.5),
        ("anls", "axyz", "abcd", 0),
        ("relaxed", "105.", "100", 1),
        ("relaxed", "1.05", "1", 0),  # as the official scorer rounds
        ("relaxed", "50%%", "0.5", 1),
        ("vqa", "dog's", "dog 's", 1),
        ("vqav2", "dog's", "dog 's", 0),
        ("vqa", "red,blue", "red blue", 0),
        ("vqav2", "red,blue", "red blue", 1),
        ("vqav2", "1,000-2", "10002", 1),
        ("vqav2", "Two?", "2", 1),
        ("pope", "NO", "yes", 1),
        ("pope", "No!", "yes", 1),
        ("pope", "No, it is a cat.", "no", 1),
        ("relaxed", "105.1", "100", 0),
        ("relaxed", "50%", "0.5", 1),
        ("relaxed", "0.01", "0", 0),
        ("relaxed", "Yes.", "yes", 1),
        ("pope", "There is not one. Yes", "no", 1),
        ("pope", "There is a nose.", "Yes", 1),
        ("mme", "Y", "Yes", 1),
        ("mme", "I think yes", "Yes", 0),
        ("medical", "Normal", "no", 0),
        ("medical", "No, it is.", "no", 1),
        ("medical", "It is on the left.", "Left", 1),
        ("medical", "Left or right", "Left", 0),
        ("medical", "Abnormal", "normal", 0),
    ],
)
def test_metrics(metric, answer, label, mark):
    assert marking.score(answer, labelled(label, metric=metric), NOW) == pytest.approx(mark)


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("b", "B"),
        ("**(C)**", "C"),
        ("Answer: D", "D"),
        ("The answer is A.", "A"),
        ("The answer is a cat.", "B"),
        ("I think B, not because of A. So the answer is B", "B"),
        ("B. It is unlike A", "B"),
        ("A black cat", "C"),
        ("It shows a black cat", "C"),
        ("A, C", None),
        ("The answer is A or C", None),
        ("A. dog B. cat", None),
        ("Not B", None),
        ("A dog and a bird", None),
        ("E", None),
        ("", None),
    ],
)
def test_the_option_that_a_reply_picks(answer, letter):
    marks = {x: marking.score(answer, labelled(x, options=ANIMALS), NOW) for x in "ABCD"}
    assert marks == {x: x == letter for x in "ABCD"}


def test_agreement_reads_answers_as_the_marks_do():
    assert marking.agree("The answer is B.", "cat", labelled("A", options=ANIMALS), NOW)
    assert not marking.agree("Answer: B", "Answer: C", labelled("A", options=ANIMALS), NOW)
    assert not marking.agree("left lung", "left kidney", labelled("right lung"), NOW)
    assert not marking.agree("It is 7", "It is -7", labelled(), NOW)


def totals(rows, metric):
    answered = [
        (replace(labelled(label, metric=metric, **fields), id=str(at)), answer)
        for at, (answer, label, fields) in enumerate(rows)
    ]
    return benchmark_scores([(q, marking.score(said, q, NOW)) for q, said in answered])


def test_pope_figures():
    rows = [("Yes.", "yes", {})] * 3 + [("Yes", "no", {})] + [("No", "yes", {})] * 2
    figures = totals(rows + [("No", "no", {})] * 2, "pope")
    expected = {"Precision": 75, "Recall": 60, "F1": 200 / 3, "Share of yes": 50}
    assert figures == pytest.approx(expected)


def test_mme_scores():
    rows = [
        (answer, "yes", {"capability": capability, "group": group})
        for capability, group, answers in (
            ("color", "a", ("yes", "yes")),
            ("color", "b", ("yes", "no")),
            ("code_reasoning", "c", ("no", "yes")),
        )
        for answer in answers
    ]
    assert totals(rows, "mme") == {"MME": 175, "MME perception": 125, "MME cognition": 50}


def test_circular_accuracy_and_medical_scores():
    rows = [(answer, "A", {"group": group}) for answer, group in ("A1", "B1", "A2", "A2")]
    assert totals(rows, "choice") == {"Circular accuracy": 50}
    assert totals([("A", "A", {})], "choice") == totals([("A", "A", {})], "") == {}
    rows = [("Yes", "yes", {}), ("The left lung", "left lung, lower lobe", {"open_ended": True})]
    assert totals(rows, "medical") == {"Closed accuracy": 100, "Open recall": 50}


CHOICE = labelled("B", options=("dog", "cat"), hint="Look.", metric="choice")
ASKED = "Context: Look.\nWhy?\nA. dog\nB. cat"
MME = labelled("yes", text="Is it? Please answer yes or no.", metric="mme")


@pytest.mark.parametrize(
    ("question", "options", "prompt"),
    [
        (labelled("x"), NOW, "Why? Answer with one word."),
        (labelled(), NOW, "Why?"),
        (labelled("x", text="Why? Use a single word."), NOW, "Why? Use a single word."),
        (MME, NOW, "Is it?\nAnswer the question using a single word or phrase."),
        (MME, prompt_options(1, suffix=NOW.suffix), "Is it? Answer with one word."),
        (CHOICE, NOW, f"{ASKED}\nAnswer with the option's letter from the given choices directly."),
        (CHOICE, prompt_options(1, suffix=""), ASKED),
    ],
)
def test_prompts(question, options, prompt):
    assert prompt_of(question, options) == prompt


def test_an_answer_has_room_unless_a_length_is_given():
    long = labelled("left lung, lower lobe")
    assert [answer_length(one, NOW) for one in (labelled("x"), MME, long)] == [6, 16, 32]
    assert answer_length(MME, prompt_options(1, short_tokens=6)) == 6


def test_the_preview_and_the_description_name_the_metric_and_the_rules():
    lines = ReadQuestions([MME], []).about(NOW)
    assert lines[0] == "First prompt: Is it?"
    assert lines[2] == "Expected answer: yes"
    assert lines[3] == "Metric: MME's accuracy and scores, under rules 2."
