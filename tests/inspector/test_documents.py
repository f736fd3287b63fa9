"""A document from end to end: the model's own defaults, its records, and its pages as questions."""

import json
import re
import shutil

import pytest
import torch
from matplotlib.text import Text

import prunescope as ps
from prunescope.core.defaults import DOCLING_PROMPT, PAGE_QUESTION
from prunescope.core.words import edit_score, split_words
from prunescope.engine import Request
from prunescope.explain.why import answer_attention
from prunescope.questions import Reading, load_input, read_questions
from prunescope.records.run import THIN_TILES
from prunescope.viewers.reports.answers import answer_html
from tests.forms.documents import line, page_pixels, write_pdf
from tests.samples import CLIP, COFFEE, GUIDE, write_picture


def test_a_model_for_documents_gets_its_own_prompt_tiles_and_length(docling):
    run = docling.run(GUIDE)
    assert run.question == DOCLING_PROMPT
    assert run.tokens.total == 10 * 36
    assert run.max_new_tokens == 850 - run.tokens.total - run.tokens.text > 48
    assert "<text>" in run.answer


def test_only_the_tokens_that_end_a_turn_are_left_out(docling):
    family, text = docling._engine.family, "<doctag>a<text>b<|end_of_text|>"
    assert family.decoded(family.processor.tokenizer(text).input_ids) == "<doctag>a<text>b"


def test_any_other_model_is_asked_for_a_transcription_or_what_is_shown(tiny):
    assert tiny.run(GUIDE, max_new_tokens=1).question == PAGE_QUESTION
    assert tiny.run(COFFEE, max_new_tokens=1).question == "What is shown?"
    lengths = [
        tiny._engine.start(Request(ps.load(GUIDE), question, ps.Recipe())).recipe.max_new_tokens
        for question in (PAGE_QUESTION, "Who wrote it?")
    ]
    assert lengths[0] > 1000
    assert lengths[1] == 48


def test_a_cut_inside_such_a_models_tiles_is_noted(docling, tiny):
    def notes(inspector, **knobs):
        return inspector.run(GUIDE, method="ink", set=knobs, max_new_tokens=1).input.notes

    assert THIN_TILES in notes(docling)
    assert THIN_TILES not in notes(docling, whole_tiles=True) + notes(tiny)


def test_its_fast_preset_leaves_out_only_blank_tiles(docling):
    run = docling.run(GUIDE, fast=True, max_new_tokens=1)
    assert run.recipe.method == "ink"
    assert run.recipe.knobs["whole_tiles"] is True
    assert run.tokens.kept == 7 * 36


def test_several_pages_share_a_budget_and_replay(prunescope, tiny, tmp_path):
    flags = "--pages=2-3", "--budget=40", "--max-new-tokens=2"
    status, _, err = prunescope("run", GUIDE, *flags, "--out", tmp_path)
    assert status == 0, err
    assert "The model sees pages 2-3 of 4." in err
    assert (tmp_path / "overlay-page-0003.png").exists()
    run = ps.Run.load(tmp_path / "run.json")
    assert run.input.pages == [2, 3]
    assert run.tokens.kept == 40
    assert run.tokens.total == 640
    assert "page 3" in [text.get_text() for text in run.figure().findobj(Text)]
    assert "The replay matches" in prunescope("run", "--replay", tmp_path / "run.json")[2]
    content = [{"type": "image", "image": ps.load(GUIDE, pages="2-3")}, PAGE_QUESTION]
    chat = tiny.chat([{"role": "user", "content": content}], recipe=run.to_recipe())
    assert chat.selection.kept == run.selection.kept


def test_a_long_answer_is_compared_by_its_edit_score(docling):
    both = docling.compare(GUIDE, methods="ink")
    [run], full = both.runs, both.unpruned
    score = edit_score(run.answer, full.answer)
    assert 0 < both.to_frame()["edit_score"][0] == score < 1
    assert f"{score:.1%} (cut off)" in str(both)


def test_a_diff_holds_both_answers_and_names_each_lost_word(docling):
    [run], full = (both := docling.compare(GUIDE, methods="ink")).runs, both.unpruned
    html, words = answer_html(run.answer, full), split_words(full.answer)
    lost = re.findall(r'<del data-word="(\d+)"[^>]*>(.*?)</del>', html)
    assert lost
    assert [words[int(at)].strip() for at, _ in lost] == [word for _, word in lost]

    def without(element):
        left = re.sub(rf"<({element}|small).*?</\1>|</?(mark|del)[^>]*>", "", html)
        return "".join(left.split())

    assert without("del") == re.sub(r"<.*?>|\s", "", run.answer)
    assert without("mark") == re.sub(r"<.*?>|\s", "", full.answer)


def test_a_long_answer_is_traced_by_the_attention_of_the_stock_model(docling, docling_model):
    found = docling.why(run := docling.run(GUIDE, method="ink"))
    start = docling._engine.start(Request(ps.load(GUIDE), run.question, run.to_recipe().unpruned()))
    ids, prompt = start.answer().ids, start.prompt
    eager = ps.Inspector(docling_model, device="cpu")._engine.family
    eager.model.set_attn_implementation("eager")
    with torch.inference_mode():
        layers = eager.forward(prompt.inputs.followed_by(ids), output_attentions=True).attentions
    total = torch.cat(layers[1:]).mean(dim=(0, 1))[len(prompt.ids) - 1 : -1, prompt.visual]
    expected = (total - total.mean(dim=0)).relu()
    assert torch.allclose(answer_attention(start), expected, atol=3e-5)
    last = found.words[-1]
    kept = sum(last.evidence[token] for token in run.selection.kept)
    assert last.dropped_share == pytest.approx(1 - kept)


def results(folder, setting):
    rows = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {row["question"]: row for row in rows if row["setting"] == setting}


def test_each_page_is_a_question_scored_against_the_unpruned_transcription(docling, tmp_path):
    keywords = {"pages": "2-3", "timed": 0, "long_tokens": 30, "no_controls": True}
    frame = docling.evaluate(GUIDE, "ink", out=tmp_path, **keywords).to_frame().set_index("setting")
    own, full = results(tmp_path, "ink"), results(tmp_path, "none")
    assert list(own) == ["guide/2", "guide/3"]
    assert own["guide/2"]["question_text"] == DOCLING_PROMPT
    scores = [edit_score(own[id]["answer"], full[id]["answer"]) for id in own]
    assert frame["agreement"]["ink"] == pytest.approx(sum(scores) / 2)


def test_or_against_the_text_layer(prunescope, tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_pdf(folder / "a.pdf", line("a b|c"), "")
    (folder / "b.pdf").write_bytes(b"%PDF-1.7 and no more")
    flags = "--text-layer", "--methods=ink", "--timed=0", "--long-tokens=5"
    status, _, err = prunescope("eval", folder, *flags, "--out", tmp_path / "out")
    assert status == 0, err
    assert "page 2 of 'a.pdf' has no text layer" in err
    assert "'b.pdf' is a PDF that is damaged" in err
    [row] = results(tmp_path / "out", "ink").values()
    assert row["expected"] == ["a b|c"]
    assert row["score"] == edit_score(row["answer"], "a b|c")


def test_a_row_names_its_pages(tmp_path):
    for path in (GUIDE, COFFEE):
        shutil.copy(path, tmp_path)
    rows = ['guide.pdf,"2-3"', "guide.pdf,4", "guide,", "coffee.png,xiv", "guide.pdf,5"]
    (file := tmp_path / "q.csv").write_text(
        "\n".join(["question,file,Page", *(f"Q,{r}" for r in rows)])
    )
    notes, faults = [], []
    questions = read_questions(file, note=notes.append, failed=lambda *fault: faults.append(fault))
    assert [load_input(question).pages for question in questions] == [(2, 3), (4,), (1,), ()]
    assert faults == [(6, "'guide.pdf' has no page 5: it has pages 1 to 4")]
    assert notes == ["With no column of pages, 1 of the questions see only a first page."]
    with pytest.raises(ps.InputError, match="are for a document"):
        read_questions(file, reading=Reading(pages="2"))


def test_no_result_names_a_folder_of_pages_or_subtitles(tiny, tmp_path):
    (folder := tmp_path / "Okafor").mkdir()
    for number in (1, 2):
        write_picture(folder / f"page-{number}.png", page_pixels(number))
    (tmp_path / "Lindqvist").mkdir()
    (tmp_path / "Lindqvist" / "cockatoo.srt").write_text("1\n00:00:00,000 --> 00:00:09,000\nSquawk")
    quick = {"timed": 0, "long_tokens": 1, "no_controls": True, "tiles": 1, "frames": 1}
    benchmarks = [folder, [{"video": CLIP, "question": "?"}]]
    tiny.evaluate(
        benchmarks, "none", out=tmp_path / "out", subtitles=tmp_path / "Lindqvist", **quick
    )
    shared = "".join(file.read_text() for file in (tmp_path / "out").glob("[!.]*.*"))
    assert "Squawk" in shared
    assert "folder/2" in shared
    assert not re.search("Okafor|Lindqvist", shared)
