"""The question files that the page offers or is given, and what they may name."""

import io
import json
import tarfile
from itertools import permutations
from pathlib import Path
from tempfile import mkdtemp

import pytest

from prunescope import InputError
from prunescope.app.page.evaluate.form import SweepDraft, preview_of
from prunescope.app.page.evaluate.sweeps import offered
from prunescope.app.page.server.bridge import private_storage
from prunescope.app.page.server.store import ResultStore
from prunescope.records.page_sweep import UPLOAD_FOLDER, PageSweep
from tests.forms.benchmarks_writing import encoded, jsonl_bytes, parquet_bytes
from tests.forms.writing import write, zip_bytes
from tests.samples import COFFEE, STORED

CAT, CUP = encoded("cat", ".jpg"), encoded("coffee", ".jpg")


@pytest.fixture
def upload(tmp_path, monkeypatch):
    """Uploads files by name, and returns a function that reads the first question file."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "storage"))

    draft, store = SweepDraft(), ResultStore(None)

    def upload(*files):
        served = next(tmp_path.glob("storage/*/served"))
        paths = [write(Path(mkdtemp(dir=served), "x"), content) for _, content in files]
        names = [name for name, _ in files]
        draft.take([{"path": p, "orig_name": n} for p, n in zip(paths, names, strict=True)])
        origin, name = next(iter(offered(store, draft.upload)))
        chosen = {"command": "eval", "origin": origin, "questions": name, "model": ""}
        return lambda **flags: draft.read(PageSweep(**chosen, **flags), store)

    with private_storage():
        yield upload


def table(*media):
    return jsonl_bytes([{"media": name, "question": "What?"} for name in media])


def tarred(files, links=None):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, member in files.items():
            (info := tarfile.TarInfo(name)).size = len(member)
            archive.addfile(info, io.BytesIO(member))
        for name, target in (links or {}).items():
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(info)
    return content.getvalue()


PICTURES = {"set/img/cat.jpg": CAT, "set/img/cup.jpg": CUP}
LOOSE = [("cat.jpg", CAT), ("cup.jpg", CUP)]
CSV = b"image,question\nimg/cat.jpg,What?\nimg/cup.jpg,What?\n"
PARTS = [
    (f"test-0000{at}-of-00002.parquet", parquet_bytes([{"image": cell, "question": "What?"}]))
    for at, cell in enumerate([{"bytes": CAT}, {"bytes": CUP}])
]
FORMS = {
    "parts with embedded pictures": PARTS,
    "loose files": [*LOOSE, ("q.jsonl", table("cat.jpg", "cup.jpg"))],
    "files that lost their folders": [("q.csv", CSV), *LOOSE],
    "paths of the visitor's machine": [("q.jsonl", table("/jo/cat.jpg", "C:\\cup.jpg")), *LOOSE],
    "a zip": [("x.zip", zip_bytes({"set/q.csv": CSV, "set/a.json": b"{}", **PICTURES}))],
    "a tar": [("x.tgz", tarred({"set/q/q.csv": CSV.replace(b"img", b"../img"), **PICTURES}))],
    "a zip beside its table": [
        ("q.csv", CSV.replace(b"img", b"set/img")),
        ("x", zip_bytes(PICTURES)),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_an_upload_opens_as_it_comes(upload, form):
    content = upload(*FORMS[form])()
    assert len({one.fingerprint for one in content.questions}) == 2
    assert content.unusable == []


def test_an_upload_can_name_nothing_outside_itself(upload, tmp_path):
    outside = write(tmp_path / "outside.png", COFFEE.read_bytes())
    named = [outside, f"file://{outside}", "../../../../outside.png", "..", "link.png", "up/x.png"]
    rows = table("cat.jpg", *map(str, named))
    rows += json.dumps({"media": "cat.jpg", "question": "?", "mask": str(outside)}).encode()
    links = {"link.png": outside, "up": tmp_path}
    content = upload(("x.tar", tarred({"q.jsonl": rows, "cat.jpg": CAT}, links)))()
    assert [one.line for one in content.questions] == [1]
    assert [one.cause[:26] for one in content.unusable] == ["there is no file or folder"] * 7


def test_a_loose_file_does_not_stand_in_for_two_of_its_name(upload):
    rows = table("a/cat.jpg", "b/cat.jpg", "c/cup.jpg")
    assert [one.line for one in upload(("q.jsonl", rows), *LOOSE)().unusable] == [1, 2]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([("q.csv", CSV)], "together with its inputs"),
        ([("q.csv", CSV), ("cat.jpg", CAT), ("cat.jpg", CUP)], "Two files are named 'cat.jpg'"),
        ([("x.zip", zip_bytes({"../q.csv": CSV}))], "a member outside itself"),
        ([("x.zip", zip_bytes(PICTURES)[:-30])], "damaged or cut off"),
        ([("x.zip", zip_bytes({"q.csv": CSV * 10**4}))], "PRUNESCOPE_MAX_UNPACKED_BYTES"),
    ],
)
def test_a_bad_upload_is_explained(upload, monkeypatch, files, cause):
    monkeypatch.setenv("PRUNESCOPE_MAX_UNPACKED_BYTES", "3e5")
    with pytest.raises(InputError, match=cause):
        upload(*files)()


def test_columns_rows_and_metric_can_be_chosen_and_show_as_text(upload):
    rows = b"pic,ask,answer,part\ncat.jpg,<b>A?,<i>x,dev\ncup.jpg,<b>B?,<i>y,test\n<u>,C?,z,test\n"
    read = upload(("q.csv", rows), *LOOSE)
    with pytest.raises(InputError, match="--column"):
        read()
    shown = preview_of(
        read(column=("media=pic", "question=ask"), where=("part=t*",), metric="anls")
    )
    assert "1 question on 1 input. 1 row cannot be used." in shown
    for text in ("&lt;b&gt;B?", "&lt;i&gt;y", "ANLS", "line 4", "&lt;u&gt;"):
        assert text in shown


def test_only_question_files_are_offered_and_never_an_earlier_upload(tmp_path):
    files = {
        "a.csv": CSV,
        "b/utf16.tsv": "A title\r\nPhoto\tPrompt\r\n".encode("utf-16"),
        "b/c/nested.json": json.dumps({"data": [{"image": "x", "question": "?"}]}).encode(),
        **{f"hub/{name}": content for name, content in PARTS},
        "long.csv": CSV.decode().encode("utf-8-sig") + "猫".encode() * 2**19,
        "words.csv": b"word\nimage\nquestion\n",
        "accounts.csv": b"name,password\njo,secret\n",
        "package.json": b'{"name": "image", "text": "question"}',
        "damaged.parquet": b"PAR1",
        "sweep/sweep.json": (STORED / "sweep-1" / "sweep.json").read_bytes(),
        f"sweep/{UPLOAD_FOLDER}/q.csv": CSV,
        f"sweep/{UPLOAD_FOLDER}/sweep.json": b"{}",
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    store = ResultStore(tmp_path)
    names = [name for origin, name in offered(store, None) if origin == "results"]
    assert names == ["a.csv", "b/c/nested.json", "b/utf16.tsv", "hub/test-*.parquet", "long.csv"]
    assert list(store.sweeps()) == ["sweep"]
    for name in ("accounts.csv", f"sweep/{UPLOAD_FOLDER}/q.csv", str(tmp_path / "a.csv")):
        with pytest.raises(InputError, match="no longer there"):
            SweepDraft().read(
                PageSweep(command="eval", origin="results", questions=name, model=""), store
            )


def test_each_of_a_rows_pictures_gets_its_folder_back(upload):
    rows = b"image,question\nleft/cat.jpg | right/cup.jpg,Alike?\n"
    [question] = upload(("q.csv", rows), *LOOSE)().questions
    assert [Path(one.media).parent.name for one in question.sources] == ["left", "right"]


@pytest.mark.parametrize("order", permutations([("q.csv", CSV), *LOOSE]))
def test_a_table_and_its_pictures_can_come_one_after_the_other(upload, order):
    for file in order:
        read = upload(file)
    assert len({one.fingerprint for one in read().questions}) == 2


def test_a_later_file_takes_the_place_of_its_namesake(upload):
    upload(("q.csv", CSV), *LOOSE)()
    questions = upload(("cat.jpg", CUP))().questions
    assert [one.fingerprint for one in questions] == [questions[1].fingerprint] * 2
    assert [one.text for one in upload(("q.csv", CSV.replace(b"What", b"Who")))().questions] == [
        "Who?"
    ] * 2


def test_another_question_file_never_gets_the_last_ones_pictures(upload):
    upload(("q.csv", CSV), *LOOSE)()
    with pytest.raises(InputError, match="together with its inputs"):
        upload(("other.csv", CSV))()
