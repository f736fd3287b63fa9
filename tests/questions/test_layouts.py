import base64
import json
import pickle
import tracemalloc

import pytest
from openpyxl import Workbook
from pydantic import TypeAdapter

from prunescope import InputError, load
from prunescope.core.local_paths import Aliases
from prunescope.questions import Reading, read_questions
from prunescope.questions.prompts import open_input
from prunescope.records.questions import Question
from tests.forms.benchmarks import write_all
from tests.forms.benchmarks_writing import encoded, jsonl_bytes, parquet_bytes, tsv_bytes

CAT, COFFEE = encoded("cat", ".jpg"), encoded("coffee", ".jpg")
CAT_TEXT = base64.b64encode(CAT).decode()


@pytest.fixture
def read(tmp_path):
    def read(content, name="questions", **keywords):
        (tmp_path / name).write_bytes(content)
        return read_questions(tmp_path / name, **keywords)

    return read


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return (folder := tmp_path_factory.mktemp("layouts")), write_all(folder)


def test_every_layout_opens_as_it_comes(written):
    (folder, forms), stored = written, TypeAdapter(list[Question])
    assert len(forms) == 17
    for form in forms:
        reading = Reading(media_root=form["media_root"] and folder / form["media_root"])
        questions = read_questions(folder / form["path"], reading=reading)
        content = stored.dump_json(questions, context=(aliases := Aliases()))
        questions = stored.validate_json(content, context=aliases.originals())
        questions = pickle.loads(pickle.dumps(questions))
        assert len({question.id for question in questions}) == 4, form["path"]
        for question, answer, picture in zip(
            questions, form["answers"], form["pictures"], strict=True
        ):
            assert {label.lower() for label in question.answers} == {answer.lower()}, form["path"]
            assert (question.metric or "accuracy") == form["metric"], form["path"]
            assert open_input(question).fingerprint == load(folder / picture).fingerprint


def test_one_filter_fits_both_files_of_vqa_rad(written):
    reading = Reading(where=["phrase_type=test_p*", "answer_type=closed"])
    files = (written[0] / "vqa_rad" / f"VQA_RAD Dataset Public.{end}" for end in ("json", "xlsx"))
    from_json, from_workbook = (read_questions(file, reading=reading) for file in files)
    assert from_json == from_workbook
    assert [question.id for question in from_json] == ["1", "3"]


def test_a_sweep_asks_with_the_options_and_says_so_first(written, prunescope, tmp_path):
    sweep = ["eval", written[0] / "vlmevalkit" / "MMBench_DEV_EN.tsv", "--out", tmp_path]
    sweep += ["--methods=random", "--budgets=50%", "--tiles=1", "--timed=0", "--short-tokens=1"]
    status, _, said = prunescope(*sweep, f"--model={tmp_path / 'absent'}")
    assert status != 0
    assert "First prompt: Which animal is this?\n  A. dog\n" in said
    assert "Expected answer: B\nMetric: accuracy of the option's letter" in said

    assert prunescope(*sweep)[0] == 0
    results = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert "\nD. bird\nAnswer with the option's letter" in results[0]["question_text"]
    unpruned = [result for result in results if result["setting"] == "none"]
    assert [result["expected"] for result in unpruned] == [["B"], ["A"], ["D"], ["C"]]
    row = json.loads((tmp_path / "summary.json").read_text())["rows"][0]
    assert row["cut_off"] == sum(not result["finished"] for result in unpruned) > 0


@pytest.mark.parametrize(
    ("cells", "letter"),
    [
        ({"choices": ["dog", "cat"], "answer": 0}, "A"),
        ({"choices": ["dog", "cat"], "answer": 2}, "B"),
        ({"options": ["A. dog", "B. cat"], "answer": "B"}, "B"),
        ({"options": "['dog', 'cat']", "answer": "Cat"}, "B"),
        ({"options": {"B": "cat", "A": "dog"}, "answer": "(b)"}, "B"),
        ({"option_1": "dog", "option_2": "cat", "answer": "B. cat"}, "B"),
        ({"A": "dog", "B": "cat", "C": "", "answer": "a"}, "A"),
    ],
)
def test_options_in_lists_or_columns(read, cells, letter):
    [question] = read(jsonl_bytes([{"image": None, "question": "Which?", **cells}]))
    assert question.options == ("dog", "cat")
    assert question.answers == (letter,)


@pytest.mark.parametrize(("answer", "letter"), [(1, "B"), ("1", "A"), (3, "C")])
def test_options_that_are_numbers(read, answer, letter):
    row = {"image": None, "question": "How many?", "choices": [1, 2, 3], "answer": answer}
    assert read(jsonl_bytes([row]))[0].answers == (letter,)


@pytest.mark.parametrize(("answers", "letters", "first"), [("12", "BC", 0), ("13", "AC", 1)])
def test_numbered_answers_say_where_they_count_from(read, answers, letters, first):
    notes, rows = [], "".join(f"\n,Which?,dog|cat|bird,{answer}" for answer in answers)
    questions = read(f"image,question,options,answer{rows}".encode(), note=notes.append)
    assert "".join(question.answers[0] for question in questions) == letters
    assert f"with option A as {first}" in notes[0]


def test_an_answer_must_be_an_option(read):
    with pytest.raises(InputError, match="line 2: the answer 'C' is not one of the options"):
        read(b"image,question,A,B,answer\n,Which?,dog,cat,C")


def test_circular_copies_share_a_group(read):
    rows = [
        {"index": index, "image": image, "question": "Which?", "A": 0, "B": 1, "answer": "A"}
        for index, image in ((1_000_007, 7), (7, f"['{CAT_TEXT}']"), (8, 7))
    ]
    questions = read(tsv_bytes([*rows, rows[2] | {"index": 1_000_008, "question": "And now?"}]))
    assert [question.group for question in questions] == ["7", "7", "", ""]
    assert {question.fingerprint for question in questions} == {load(CAT).fingerprint}


def test_base64_in_json(read):
    row = {"image": f"data:image/jpeg;base64,{CAT_TEXT}", "question": "Why?"}
    [question] = read(json.dumps({"a": {"rows": [row]}}).replace("/", "\\/").encode())
    assert open_input(question).fingerprint == load(CAT).fingerprint


def test_video_mme_names_its_file_in_video_id(read, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "fFj-v9.JPG").write_bytes(CAT)
    [question] = read(parquet_bytes([{"video_id": "001", "videoID": "fFj-v9", "question": "Why?"}]))
    assert question.media.endswith("fFj-v9.JPG")


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = Workbook()
    sheet = book.create_sheet()
    for row in (["My title"], [], ["image", "question", "answer"], [None, "How much?", 0.05]):
        sheet.append(row)
    sheet["C4"].number_format = "0%"
    book.save(tmp_path / "q.xlsx")
    [question] = read_questions(tmp_path / "q.xlsx")
    assert question.line == 4
    assert question.answers == ("5%",)


def pictured(*pictures):
    cells = (picture and {"bytes": picture, "path": None} for picture in pictures)
    return parquet_bytes([{"image": cell, "question": "Why?"} for cell in cells])


def test_parquet_pictures_open_in_any_order_and_a_change_is_seen(read, tmp_path):
    failed = {}
    questions = read(pictured(CAT, None, CAT[:300], COFFEE, CAT), failed=failed.__setitem__)
    assert list(failed) == [3]
    by_line = {question.line: question for question in questions}
    assert by_line[2].media == ""
    for line, picture in ((5, CAT), (1, CAT), (4, COFFEE), (4, COFFEE)):
        assert open_input(by_line[line]).fingerprint == load(picture).fingerprint
    (tmp_path / "questions").write_bytes(pictured(COFFEE))
    with pytest.raises(InputError, match="has changed"):
        open_input(by_line[1])
    with pytest.raises(InputError, match="Cannot read"):
        read(pictured(CAT)[:-20])


def test_the_parts_of_a_split_are_read_together(read, tmp_path):
    notes = []
    read(pictured(CAT), "test-00000-of-00002.parquet")
    read(pictured(COFFEE), "test-00001-of-00002.parquet", note=notes.append)
    assert "one of 2 parts" in notes[0]
    assert read_questions(tmp_path) == read_questions(tmp_path / "test-*.parquet")
    assert [question.id for question in read_questions(tmp_path)] == ["1", "2"]
    read(pictured(CAT), "train-00000-of-00001.parquet")
    with pytest.raises(InputError, match="several splits"):
        read_questions(tmp_path)


@pytest.mark.parametrize("write", [parquet_bytes, tsv_bytes])
def test_pictures_are_not_held_in_memory(tmp_path, write):
    padded = CAT + bytes(100_000)
    cell = base64.b64encode(padded).decode() if write is tsv_bytes else {"bytes": padded}
    (tmp_path / "q").write_bytes(write([{"image": cell, "question": "Why?"}] * 150))
    tracemalloc.start()
    count = len(read_questions(tmp_path / "q"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 150
    assert peak < 7_000_000
