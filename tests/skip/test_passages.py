import json
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prunescope import InputError, assets
from prunescope.core.defaults import DEFAULT_EMBEDDER
from prunescope.skip.embedder import Embedder
from prunescope.skip.index import PassageIndex
from prunescope.skip.passages import Passage, _pieces, read_passages
from tests.samples import STORED

TWO = [Passage("a", "Cat: It purrs, softly."), Passage("b", "Dogs bark.")]


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_passages([tmp_path / name], **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "p.jsonl",
            '{"id":"a","title":"Cat","text":"It purrs,\\n softly."}\n'
            '{"id":"b","text":"Dogs bark."}',
        ),
        ("p.json", json.dumps([{"_id": p.id, "contents": p.text} for p in TWO], indent=1)),
        (
            "p.csv",
            'ID,Title,Text\r\na,Cat,"It purrs, softly."\r\nb,dog,Dogs bark.',
        ),
        ("p.csv", "id;passage\na;Cat: It purrs, softly.\nb;Dogs bark.".encode("utf-16")),
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path, name, content) == TWO


def test_a_folder_gives_its_paragraphs_under_their_headings(tmp_path):
    (tmp_path / "pets").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git" / "x.txt").write_text("Hidden.")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    (tmp_path / "a.txt").write_text("One\nline.\n \n\nTwo.")
    markdown = "---\ntags: x\n---\n# Cat\nIt purrs.\n\n---\n\nDog\n===\n\nIt barks.\n## Empty\n"
    (tmp_path / "pets" / "b.MD").write_text(markdown)
    notes = []
    assert read_passages([tmp_path], notes.append) == [
        Passage("a.txt#1", "One line."),
        Passage("a.txt#2", "Two."),
        Passage("pets/b.MD#1", "Cat: It purrs."),
        Passage("pets/b.MD#2", "Dog: It barks."),
    ]
    assert "photo.png" in notes[0]


@given(st.lists(st.sampled_from(["A cat sat.", "word", "猫" * 900, "x" * 300, "。"]), min_size=1))
def test_long_text_is_cut_into_short_pieces_and_none_is_lost(parts):
    pieces = _pieces("", " ".join(parts))
    assert max(map(len, pieces)) <= 700
    assert "".join(pieces).replace(" ", "") == "".join(parts).replace(" ", "")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.jsonl", '{"text": "a"}\n{"title": "b"}', "line 2: it has no text"),
        ("p.jsonl", '{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "'1' is on line 1 too"),
        ("p.jsonl", '{"text": {"a": 1}}', "its text must be text"),
        ("p.csv", "a,b\n1,2", "columns 'text'"),
        ("p.md", "# Only a heading\n", "no passages"),
        ("p.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not text"),
        ("p.pdf", b"%PDF-1.7\n\0\1", "is not text"),
    ],
)
def test_bad_passages_are_explained(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


def test_search_equals_sorting_every_cosine(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)  # beside torch, it can abort on a Mac
    index = PassageIndex(read_passages([assets.PASSAGES]), DEFAULT_EMBEDDER)
    queries = index.embedder.queries(["foam on an espresso", "what a rocket burns"])
    cosines = index.embedder.passages([passage.text for passage in index.passages]) @ queries.T
    found = index.nearest(queries, 99)
    assert found == cosines.T.argsort(descending=True).tolist()
    assert [index.passages[row[0]].id for row in found] == ["coffee-crema", "rocket-fuel"]
    torch.testing.assert_close(index.cosines(queries, [5, 2]), cosines[[5, 2]])


def test_the_index_is_built_once_and_follows_its_passages(tmp_path, monkeypatch):
    embedded, embed, file = [], Embedder.passages, tmp_path / "index.safetensors"
    monkeypatch.setattr(Embedder, "passages", lambda *a: embedded.extend(a[1]) or embed(*a))

    def build(passages):
        embedded.clear()
        index = PassageIndex(passages, DEFAULT_EMBEDDER, file)
        return len(embedded), passages[index.nearest(index.embedder.queries(["puppy"]), 1)[0][0]].id

    assert build(TWO) == (2, "b")
    assert build(TWO[::-1]) == (0, "b")
    assert build([*TWO, Passage("c", "A puppy.")]) == (1, "c")
    file.write_bytes(file.read_bytes()[:200])
    assert build(TWO) == (2, "b")
    file.write_bytes((STORED / "index-1.safetensors").read_bytes())
    assert build(TWO) == (2, "b")  # it names no fingerprint


def test_the_index_follows_its_embedder(tmp_path, monkeypatch):
    built, old = tmp_path / "built.safetensors", tmp_path / "old.safetensors"
    old.write_bytes((STORED / "index-1.safetensors").read_bytes())
    PassageIndex(TWO, DEFAULT_EMBEDDER, built)
    retrained = Embedder(DEFAULT_EMBEDDER)
    next(retrained._model.parameters()).data[1000:].neg_()
    monkeypatch.setattr("prunescope.skip.index.open_embedder", lambda _: retrained)
    vectors = retrained.passages([passage.text for passage in TWO])
    for file in (built, old):
        cosines = PassageIndex(TWO, DEFAULT_EMBEDDER, file).cosines(vectors, [0, 1])
        torch.testing.assert_close(cosines.diagonal(), torch.ones(2))


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("p.jsonl", "", '{{"text": "A {}"}}\n'),
        ("p.csv", "text\n", '"A\n{}"\n'),
        ("p.md", "# T\n\n", "A {}\n\n"),
    ],
)
def test_too_many_passages_are_refused_before_any_is_read(tmp_path, monkeypatch, name, head, row):
    (file := tmp_path / name).write_text(head + "".join(map(row.format, range(4))))
    monkeypatch.setenv("PRUNESCOPE_MAX_PASSAGES", "4")
    assert len(read_passages([file])) == 4
    monkeypatch.setenv("PRUNESCOPE_MAX_PASSAGES", "3")
    monkeypatch.delattr("prunescope.skip.passages._pieces")
    with pytest.raises(InputError, match="There are 4 passages"):
        read_passages([file])
