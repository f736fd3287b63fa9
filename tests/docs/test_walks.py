"""The walks, followed as they are written, with the tiny model and only the bundled examples."""

import ast
import base64
import json
import re
import shlex
import shutil
import socket
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest
from starlette.testclient import TestClient

import prunescope as ps
from prunescope import assets
from prunescope.app.cli import api
from prunescope.methods.framework import registry

WALKS = Path(__file__).parents[2] / "docs" / "walks"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clone(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_plugins", {})
    monkeypatch.setenv("PRUNESCOPE_MODEL", tiny_model)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(assets.FOLDER, "assets/examples")


@pytest.fixture
def follow(prunescope):
    """Saves each file that a walk says to save, and returns what each of its commands prints."""

    def walk(name):
        text, printed = (WALKS / name).read_text(encoding="utf-8"), []
        for file, content in re.findall(r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
            Path(file).write_text(content)
        script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
        for line in script.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line)
            status, out, err = prunescope(*words)
            assert program == "prunescope", err
            assert status == 0, err
            printed.append(out + err)
        return printed

    return walk


def stored(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def test_a_method_is_tested_against_dive(follow):
    _, table = follow("method.md")
    assert len([line for line in Path("mine.py").read_text().splitlines() if line]) <= 15
    run = ps.Run.load("result/run.json")
    assert run.recipe.knobs == {"layer": 2}
    assert list(run.tokens.per_layer) == [320, 320, 64, 64]
    by_score = sorted(range(320), key=lambda token: -run.selection.scores[token])
    assert list(run.selection.order) == by_score[:64]
    assert Path("result/view.html").exists()
    assert Path("sweep/report.html").exists()

    rows = {row["setting"]: row for row in stored("sweep/summary.json")["rows"]}
    assert {
        f"{name} at 64 on average" for name in ("random", "outlier reversed", "downscale")
    } < set(rows)
    mine, dive = rows["outlier at 64 on average"], rows["dive at 64 on average"]
    assert mine["kept"] == mine["layer_average"] == 64
    assert dive["kept"] < 64
    for column in ("Points over dive", "KL", "Layer mean"):
        assert f"| {column} " in table
    assert "outlier & 64 & 64 & " in Path("sweep/table.tex").read_text()
    *_, program = re.findall(r"```python\n(.*?)```", (WALKS / "method.md").read_text(), re.DOTALL)
    exec(program, {})
    assert b"/Type3" not in Path("figure.pdf").read_bytes()


def test_a_recipe_is_tuned_and_served(follow, monkeypatch):
    picture, replies = base64.b64encode((assets.FOLDER / "cat.png").read_bytes()).decode(), []
    content = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}},
        {"type": "text", "text": "What animal is this?"},
    ]

    def answering_once(app, on_stop):
        """In place of a server that holds port 8000 until Ctrl-C."""
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 48}
        replies.append(TestClient(app).post("/v1/chat/completions", json=body).json())
        return SimpleNamespace(run=lambda listeners: None)

    monkeypatch.setattr(api, "listen", lambda host, port: (socket.socket(), ""))
    monkeypatch.setattr(api, "make_server", answering_once)
    report, *_ = follow("deploy.md")
    assert "The Pareto front" in report
    assert "On the confirmation part" in report
    assert "So the recipe is the unpruned model." in report
    before, after = (ps.Run.load(f"{name}/run.json") for name in ("before", "after"))
    assert before.tokens.encoded == 320
    assert before.tokens.kept == 320
    assert after.tokens.encoded == 96
    [reply] = replies
    assert reply["choices"][0]["message"]["content"] == before.answer


def test_a_pdf_is_tuned_and_served_with_its_tags(follow, docling_model, monkeypatch):
    [program] = re.findall(r"```python\n(.*?)```", (WALKS / "document.md").read_text(), re.DOTALL)

    def answering_once(app, on_stop):
        monkeypatch.setattr(openai, "OpenAI", partial(openai.OpenAI, http_client=TestClient(app)))
        exec(program, {})
        return SimpleNamespace(run=lambda listeners: None)

    monkeypatch.setenv("PRUNESCOPE_MODEL", docling_model)
    # Or each of the tuner's forty answers would fill the context.
    monkeypatch.setattr("prunescope.questions.prompts.PAGE_TOKENS", 8)
    monkeypatch.setattr(api, "listen", lambda host, port: (socket.socket(), ""))
    monkeypatch.setattr(api, "make_server", answering_once)
    table, report, served = follow("document.md")
    assert "Edit score" in table
    assert "<del" in Path("page/view.html").read_text()
    assert "So the recipe is the unpruned model." in report
    assert "<text>" in served


def test_a_lesion_is_followed(follow):
    verdict, table = follow("lesion.md")
    assert re.search(r"point 1 was .* that was sampled, .*chance would keep 20%", verdict)
    assert Path("carve/view.html").exists()
    assert Path("carve/roles.nii.gz").exists()
    rows = {row["setting"]: row for row in stored("cohort/cohort.json")["rows"]}
    assert set(rows) == {f"{name} at 20%" for name in ("blobs", "carve", "dive", "random")}
    blobs = rows["blobs at 20%"]  # which finds spots in the voxels, whatever the weights
    assert blobs["sampled"] == 1
    assert blobs["recall"] > 0.9 > 3 * blobs["chance"]
    for column in ("Recall, %", "Chance", "KL"):
        assert f"| {column} " in table


def test_the_notebook_runs_and_shows_its_results():
    cells = [cell for cell in stored(WALKS / "notebook.ipynb")["cells"] if "outputs" in cell]
    assert not any(cell["outputs"] for cell in cells)  # which would go stale
    names, shown = {"__name__": __name__}, []
    for source in ("".join(cell["source"]) for cell in cells):
        exec(source, names)
        if isinstance(last := ast.parse(source).body[-1], ast.Expr):
            shown.append(eval(ast.unparse(last), names))
    both, evidence, own = shown
    assert all("<img" in comparison._repr_html_() for comparison in (both, own))
    assert evidence._repr_png_().startswith(b"\x89PNG")
    mine = own.runs[0]
    assert mine.recipe.method == "similar"
    assert mine.tokens.kept == 64
    assert "encode" in mine.reused
