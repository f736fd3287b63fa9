import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pydantic import TypeAdapter

import prunescope as ps
from prunescope import InputError, assets
from prunescope.questions import Reading, by_input, draw, load_input, read_questions
from prunescope.questions.prompts import open_input
from prunescope.records.questions import Question
from prunescope.studies.sweep import Sweep
from tests.samples import COFFEE
from tests.studies.arms import arm_named


@pytest.fixture
def read(tmp_path):
    (tmp_path / "Photos").mkdir()
    shutil.copy(COFFEE, tmp_path / "Photos" / "café.png")

    def read(text, encoding="utf-8", **keywords):
        (tmp_path / "q.txt").write_bytes(text.encode(encoding))
        return read_questions(tmp_path / "q.txt", **keywords)

    return read


ROW = {"media": "Photos/café.png", "question": "Hot, or not?", "answers": ["yes", "2"]}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('media,question,answers\nPhotos/café.png,"Hot, or not?",yes|2\n', "utf-8"),
        (
            "sep=;\r\nImage;QUESTION ; Answer;;\r\n;;;\r\n"
            'photos\\CAFÉ.png;Hot, or not?;"yes | 2";;\r\n',
            "utf-8-sig",
        ),
        (
            "My questions\r\rmedia\tquestion\tanswers\r"
            "C:\\me\\Photos\\café.png\tHot, or not?\t['yes', 2]",
            "utf-16",
        ),
        (
            ',media,question,answers\n0,.\\Photos\\café.png, "Hot, or not?","[""yes"", ""2""]"',
            "cp1252",
        ),
        ('```csv\nmedia,question,answers\nPhotos/café.png,"Hot, or not?","yes|2"\n```', "utf-8"),
        ('Unnamed: 0,media,question,answers\n0,Photos/café.png,"Hot, or not?","[yes, 2]"', "utf-8"),
        ('media,question,answers,box\nPhotos/cafe\u0301.png,"Hot, or not?",yes|2,NA', "utf-8"),
        (f"# a note\n\n{json.dumps(ROW)}\r\n\n", "utf-8-sig"),
        (json.dumps([{key.upper(): value for key, value in ROW.items()}], indent=2), "utf-8"),
    ],
)
def test_files_are_read_as_people_save_them(read, tmp_path, text, encoding):
    [question] = read(text, encoding)
    assert question.media == str(tmp_path / "Photos" / "café.png")
    assert question.text == "Hot, or not?"
    assert question.answers == ("yes", "2")


GOOD = 'title\nmedia,question,boxes,id\nPhotos/café.png,"Two\nlines?",,a\n\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GOOD + "absent.png,Why?", "line 6: there is no file"),
        (GOOD + "q.txt,Why?", "line 6: .*not a picture"),
        (GOOD + "Photos/café.png,", "line 6: it has no question"),
        (GOOD + "Photos/café.png,Why?,1 2 3", "line 6: a box must be"),
        (GOOD + "Photos/café.png,Why?,900 0 990 9", "line 6: a box lies outside"),
        (GOOD + "Photos/café.png,a,b,c,d", "line 6: it has more cells"),
        (GOOD + 'Photos/café.png,"Why?\nPhotos/café.png,How?\n', "line 6: a quotation mark"),
        (f"{json.dumps(ROW)}\n\n{{'media': 1}}", "line 3: it is not JSON"),
        ("name,text\na,b", "columns 'media' and 'question'"),
        ("media,question,answer\nPhotos/café.png,Why?,#NAME?", "line 2: .*spreadsheet's error"),
        ("media,question\n", "no rows"),
        ("\n", "is empty"),
        ("PK\x03\x04", "Save it as CSV"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_bundled_questions_open():
    assert len(by_input(read_questions(assets.QUESTIONS))) == 5


def test_a_draw_takes_whole_inputs_and_balances_capabilities():
    kinds = ["common"] * 80 + ["rare"] * 12 + ["other"] * 28
    questions = [
        Question(str(at), at, f"{at // 2}.png", "?", capability=c) for at, c in enumerate(kinds)
    ]
    drawn = draw(questions, 30, seed=0)
    assert set(Counter(question.capability for question in drawn).values()) == {10}
    assert {len(group) for group in by_input(drawn)} == {2}
    assert drawn == draw(questions, 30, seed=0) != draw(questions, 30, seed=1)
    assert draw(questions, 999, seed=0) == questions


def plain_draw(questions, limit, seed):
    """The rule of `draw`, written without regard for speed."""
    left, drawn = by_input(questions), []
    random.Random(seed).shuffle(left)
    while left and len(drawn) < limit:
        counts = Counter(question.capability for question in drawn)
        wanted = min((q.capability for group in left for q in group), key=counts.__getitem__)
        full = {name for name in counts if counts[name] >= limit / len(counts)} - {wanted}
        group = min(
            (group for group in left if any(q.capability == wanted for q in group)),
            key=lambda g: (len(drawn) + len(g) > limit, any(q.capability in full for q in g)),
        )
        left.remove(group)
        drawn += sorted(group, key=lambda q: q.capability != wanted)[: limit - len(drawn)]
    return sorted(drawn, key=lambda question: question.line)


def scattered(count, inputs, kinds, seed=0):
    pick = random.Random(seed).randrange
    return [
        Question(str(at), at, f"{pick(inputs)}.png", "?", capability=str(pick(1 + pick(kinds))))
        for at in range(count)
    ]


def test_a_seed_draws_what_the_plain_rule_draws():
    for seed in range(60):
        questions = scattered(80, 5 + seed, 1 + seed % 9, seed)
        assert draw(questions, 1 + seed, seed) == plain_draw(questions, 1 + seed, seed)


def test_a_draw_parts_no_pair_or_circle():
    pairs = [Question(str(at), at, f"{at // 2}.png", "?", metric="mme") for at in range(12)]
    assert [len(group) for group in by_input(draw(pairs, 5, seed=0))] == [2, 2]
    circles = [Question(str(at), at, "", "?", group=str(at % 4)) for at in range(12)]
    assert list(Counter(one.group for one in draw(circles, 7, seed=0)).values()) == [3, 3]
    assert len(draw(circles, 1, seed=0)) == 3


def test_rows_that_fail_are_listed_and_the_others_go_on(read):
    rows = ["absent.png,Why?", "q.txt,Why?", "Photos/café.png,Why?,1 2 3", "q.txt,a,b,c,d"]
    rows += [f"Photos/café.png,{'x' * 20_001}", "Photos/café.png,Why?,900 0 990 9"]
    failed = {}
    found = read(GOOD + "\n".join([*rows, "Photos/café.png,How?"]), failed=failed.__setitem__)
    assert [(question.id, question.line) for question in found] == [("a", 3), ("8", 12)]
    causes = "no file", "not a picture", "a box must", "more cells", "characters", "lies outside"
    assert list(failed) == [6, 7, 8, 9, 10, 11]
    assert all(cause in said for cause, said in zip(causes, failed.values(), strict=True))


def test_a_broken_line_of_json_lines_is_passed_over(read):
    failed, row = {}, json.dumps(ROW)
    found = read(f"{row}\n{row[:-9]}\n{row}\n", failed=failed.__setitem__)
    assert [question.line for question in found] == [1, 3]
    assert list(failed) == [2]


def test_a_file_with_no_usable_row_is_refused(read):
    failed = {}
    with pytest.raises(InputError, match=r"line 2: there is no file .*--media-root"):
        read("media,question\na.png,Why?\nb.png,How?", failed=failed.__setitem__)
    assert not failed


def test_shared_ids_are_made_unique_whatever_is_filtered(read):
    rows = (f"{name},Photos/café.png,Q{at}" for at, name in enumerate(["a", "a", "a#2", "a"]))
    text = "\n".join(["id,media,question", *rows])
    assert [question.id for question in read(text)] == ["a", "a#3", "a#2", "a#4"]
    assert read(text, reading=Reading(where=["question=q3"]))[0].id == "a#4"


@pytest.mark.parametrize(
    ("label", "answers", "noted"),
    [
        ('"left lung, lower lobe"', ("left lung, lower lobe",), True),
        ("cat; kitten", ("cat; kitten",), True),
        ('"1,000"', ("1,000",), False),
        ("O-", ("O-",), False),
        ('"a, b|c"', ("a, b", "c"), False),
        ("['red' 'dark red']", ("red", "dark red"), False),
    ],
)
def test_a_label_is_one_answer(read, label, answers, noted):
    notes = []
    [question] = read(f"media,question,answer\nPhotos/café.png,Why?,{label}", note=notes.append)
    assert question.answers == answers
    assert bool(notes) == noted


def test_text_has_one_spelling_whichever_program_wrote_it(read):
    row = {"id": "7.0", "media": None, "question": "Cafe\u0301?", "answer": "the\u0301\ud800"}
    [question] = read(json.dumps(row), reading=Reading(where="question=CAFÉ*"))
    assert question.id == "7"
    assert question.text == "Café?"
    assert question.answers == ("thé?",)


def test_answer_wins_over_label(read):
    found = read("media,question,label,answer\nPhotos/café.png,Why?,3,yes\nPhotos/café.png,How?,3,")
    assert [question.answers for question in found] == [("yes",), ()]


TABLE = "pic;ask;answer;truth;split\ncafé;A?;1;x;Test \ncafé;B?;2;y;train\ncafé;C?;3;z;val"
NAMED = {"media": "pic", "question": "ask"}


def test_columns_are_named_and_rows_filtered(read, tmp_path):
    column, where = ["media=pic", "question=ASK", "answer=truth"], ["split=te*T", "split=val"]
    found = read(TABLE, reading=Reading(tmp_path / "Photos", column, where, "anls"))
    assert [(q.id, q.text, q.answers) for q in found] == [("1", "A?", ("x",)), ("3", "C?", ("z",))]
    assert {question.metric for question in found} == {"anls"}


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (Reading(), "--column media=NAME"),
        (Reading(column=["media"]), "takes ROLE=NAME"),
        (Reading(column=["colour=pic"]), "Unknown role"),
        (Reading(column=NAMED | {"id": "nr"}), "Unknown column .*'nr'"),
        (Reading(column=NAMED, where=["splt=a"]), "Did you mean 'split'"),
        (Reading(column=NAMED, where={"split": "dev"}), "split has 'test', 'train', 'val'"),
        (Reading(column=NAMED, where=["split=val", "ask=A*"]), "every --where at once"),
        (Reading(column=NAMED, metric="meteor"), "Unknown metric"),
        (Reading(column=NAMED, metric="pope"), "line 2: the metric pope needs yes or no"),
        (Reading("absent", NAMED), "--media-root: there is no file"),
    ],
)
def test_a_bad_flag_names_its_cause(read, reading, cause):
    with pytest.raises(InputError, match=cause):
        read(TABLE, reading=reading)


def test_rows_without_a_picture_are_separate_inputs(read):
    found = read("media,question\n,Why?\n,How?")
    assert [question.media for question in found] == ["", ""]
    assert len(by_input(found)) == 2
    assert open_input(found[0]).frame(0).min() == 255


def test_a_redrawn_mask_makes_another_question(read, tmp_path):
    def with_mask(box):
        mask = Image.new("L", Image.open(COFFEE).size)
        mask.paste(255, box)
        mask.save(tmp_path / "mask.png")
        return read("media,question,mask\nPhotos/café.png,Why?,mask.png")

    assert with_mask((0, 0, 9, 9)) == with_mask((0, 0, 9, 9)) != with_mask((0, 0, 9, 20))


def test_a_plain_question_is_stored_as_the_first_release_stored_it(read):
    stored = TypeAdapter(Question).dump_python(read(json.dumps(ROW))[0])
    assert " ".join(stored) == (
        "id line media text answers voted capability source boxes mask kind fingerprint"
    )


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("图片里有什么动物", "gbk"),
        ("これは何の動物ですか", "shift_jis"),
        ("Что изображено?", "cp1251"),
        ("Jakie zwierzę jest na zdjęciu?", "cp1250"),
        ("Où est le café?", "cp1252"),
        ("Où est 猫?", "utf-8"),
    ],
)
def test_text_is_read_in_its_own_encoding_which_is_noted_unless_it_is_unicode(
    read, question, encoding
):
    notes = []
    [found] = read(f"media,question\n{COFFEE},{question}\n", encoding, note=notes.append)
    assert found.text == question
    assert ["is not in Unicode" in note for note in notes] == [True] * (encoding != "utf-8")


@pytest.mark.parametrize("clips", [1, 2])
@pytest.mark.parametrize("column", [None, "media=videoID"])
def test_nested_questions_take_their_input_from_their_parent(read, clips, column):
    inner = [{"question_id": "a", "question": "Why?"}, {"question_id": "b", "question": "Who?"}]
    rows = [{"id": at, "videoID": str(COFFEE), "questions": inner} for at in range(clips)]
    found = read(json.dumps(rows), reading=Reading(column=column))
    assert [(one.media, one.text) for one in found] == [
        (str(COFFEE), "Why?"),
        (str(COFFEE), "Who?"),
    ] * clips
    assert [one.id for one in found[:2]] == ["a", "b"]


@pytest.mark.parametrize("text", ["<image>\nWhy?", "Why?\n<image>", "<image> Why?"])
def test_llavas_marker_is_no_part_of_the_question(read, text):
    assert read(json.dumps({"image": str(COFFEE), "question": text}))[0].text == "Why?"


def test_labels_that_are_all_options_are_not_taken_for_letters(read):
    sets = [(["k", "m", "n"], "m"), (["p", "r", "a"], "a"), (["b", "s", "c"], "b")]
    rows = [{"image": str(COFFEE), "question": "?", "options": o, "answer": a} for o, a in sets]
    assert [one.answers for one in read(json.dumps(rows))] == [("B",), ("C",), ("A",)]


@pytest.mark.parametrize(
    ("boxes", "corners"),
    [
        ([[0.5, 0.25, 1, 0.5]], [(300, 100, 600, 200)]),
        ([[0.5, 0.25, 1.125, 0.5]], [(300, 100, 675, 200)]),
        ([[5, 5, 40, 30], [70, 50, 25, 20]], [(5, 5, 45, 35), (70, 50, 95, 70)]),
        ([[5, 5, 40, 30], [70, 50, 95, 70]], [(5, 5, 40, 30), (70, 50, 95, 70)]),
    ],
)
def test_boxes_as_fractions_or_with_their_sizes(read, boxes, corners):
    rows = [{"image": str(COFFEE), "question": "?", "bbox": box} for box in boxes]
    assert [box for one in read(json.dumps(rows)) for box in one.boxes] == corners


@pytest.mark.parametrize("layout", ["list", "bars", "numbered", "embedded", "embedded list"])
def test_a_row_may_have_several_pictures(layout, tmp_path):
    paths = [str(assets.FOLDER / name) for name in ("coffee.png", "cat.png")]
    held = [{"bytes": Path(path).read_bytes()} for path in paths]
    row = {"question": "Is <image 1> like <image 2>?", "options": "[]"} | {
        "list": {"images": paths},
        "bars": {"image": "|".join(paths)},
        "numbered": {"image_2": paths[1], "image_1": paths[0], "image_3": None},
        "embedded": {"image_1": held[0], "image_2": held[1]},
        "embedded list": {"images": held},
    }[layout]
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "q.parquet")
    [question] = read_questions(tmp_path / "q.parquet")
    assert question.text == row["question"]
    assert [part.fingerprint for part in load_input(question).parts] == [
        ps.load(path).fingerprint for path in paths
    ]


def test_a_sweep_and_a_tuning_ask_with_all_of_a_rows_pictures(tiny, tmp_path):
    rows = [{"image": [str(COFFEE)] * count, "question": "Alike?"} for count in (1, 2, 3)]
    (file := tmp_path / "q.json").write_text(json.dumps(rows))
    short = {"timed": 1, "long_tokens": 1}
    tiny.evaluate(file, ["dive", "focus"], 0.5, out=tmp_path / "out", **short)
    sweep = Sweep.open(tmp_path / "out")
    assert sweep.failures == []
    dive, focus = (
        sweep.study.results(sweep.plan.questions, arm_named(sweep, f"{name} at 50%"))
        for name in ("dive", "focus")
    )
    assert [one.kept for one in dive] == [160, 320, 480]
    assert [bool(one) for one in focus] == [True, False, False]
    assert tiny.tune(file, 50, trials=1, tiles=1, **short).recipe.method == "none"


@pytest.mark.parametrize(("label", "encoding"), [("红色", "gbk"), ("красный", "cp1251")])
def test_many_rows_of_english_do_not_hide_the_encoding(read, label, encoding):
    rows = f"{COFFEE},What colour is the cup on the left of the table?,red\n" * 500
    found = read(f"media,question,answers\n{rows}{COFFEE},Colour?,{label}\n", encoding)
    assert found[-1].answers == (label,)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("key", ["ocr", "sub_questions"])
def test_a_row_with_a_question_of_its_own_is_not_replaced_by_its_lists(read, rows, key):
    row = {"image": str(COFFEE), "question": "What?", key: [{"text": "STOP"}, {"question": "Go?"}]}
    assert [one.text for one in read(f"{json.dumps(row)}\n" * rows)] == ["What?"] * rows


@pytest.mark.parametrize("wrapped", [False, True])
def test_parents_may_be_listed_and_empty_and_give_no_label(read, wrapped):
    parents = [
        {"image": str(COFFEE), "label": "cup", "qas": [{"question": "Why?"}] * n} for n in (0, 2)
    ]
    found = read(json.dumps({"data": parents} if wrapped else parents))
    assert [(one.media, one.answers) for one in found] == [(str(COFFEE), ())] * 2


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("image,image_2", ["coffee.png", "cat.png"]),
        ("image_10,image_1", ["cat.png", "coffee.png"]),
        ("media,image1", ["coffee.png"]),
        ("image,image_1", ["coffee.png"]),
    ],
)
def test_numbered_columns_add_to_the_first_picture_and_never_replace_it(read, header, names):
    [found] = read(f"{header},question\n{COFFEE},{assets.FOLDER / 'cat.png'},Why?\n")
    assert [Path(one.media).name for one in found.sources] == names


def test_a_label_that_may_be_a_letter_stays_one_if_nothing_says_otherwise(read):
    assert read(f"media,question,A,B,C,answer\n{COFFEE},Which?,C,A,B,A\n")[0].answers == ("A",)
