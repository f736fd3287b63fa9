"""Several benchmarks in one table, fair budgets, and what Python can give as a benchmark."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import prunescope as ps
from prunescope.viewers.reports.paper_table import PaperTable
from tests.samples import COFFEE
from tests.studies.test_sweep import lines_of, rows_of

QUICK = {"tiles": 1, "short_tokens": 1, "long_tokens": 2, "timed": 0, "no_controls": True}
ODD_NAME = r"[a_b] 50% & {$x^2$} ~#1 \input <|> --"


@pytest.fixture
def rows(labelled):
    return [
        {"image": str(labelled.parent / row["media"]), "question": row["question"]}
        | {"answer": row["answers"][0]}
        for row in lines_of(labelled)[:8]
    ]


@pytest.fixture(scope="module")
def two(tiny, labelled, tmp_path_factory):
    """A labelled file, and rows with no label under a name that LaTeX would run."""
    folder = tmp_path_factory.mktemp("two")
    benchmarks = {"noise": labelled, ODD_NAME: [{"image": COFFEE, "question": "What?"}]}
    options = QUICK | {"timed": 1, "out": folder}
    return tiny.evaluate(benchmarks, ["fastv", "random"], [32, 48], **options), folder


def test_the_table_follows_from_the_answers(two, tiny):
    evaluation, folder = two
    table, results = evaluation.table(), pd.DataFrame(lines_of(folder / "results.jsonl"))
    assert table["method"].tolist() == ["unpruned", "fastv", "random", "fastv", "random"]
    assert table["budget"].tolist() == [None, 48, 48, 32, 32]
    noise = results[results["question"].str.startswith("noise/")].groupby("setting")["score"].mean()
    agrees = results.set_index(["question", "setting"])["agrees"][f"{ODD_NAME}/1", "fastv at 32"]
    row = table.iloc[3]
    assert row["noise (score)"] == pytest.approx(100 * noise["fastv at 32"])
    assert row[f"{ODD_NAME} (agreement)"] == 100 * agrees
    assert row["relative_average"] == pytest.approx(
        50 * (noise["fastv at 32"] / noise["none"] + agrees)
    )

    plan = json.loads((folder / "sweep.json").read_text())["questions"]
    asked = results[results["setting"] == "fastv at 32"]["question_text"]
    assert len(asked) == len(plan) == 21
    costs = [tiny.run(COFFEE, text, method="fastv", budget=32, tiles=1).cost for text in asked]
    assert row["language_gflop"] == pytest.approx(
        np.mean([c.estimated_prefill_flops for c in costs]) / 1e9
    )
    assert row["encoder_gflop"] == pytest.approx(costs[0].estimated_encoder_flops / 1e9)
    assert row["kv_cache_mb"] == pytest.approx(np.mean([c.kv_cache_bytes for c in costs]) / 1e6)
    assert 0 < row["first_token_ms"] <= row["end_to_end_ms"]
    with (folder / "table.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.reader(file)) == table.columns.tolist()


def test_rows_that_are_not_matched_are_named_until_the_budget_is_a_layer_average(two, tiny, rows):
    evaluation, folder = two
    assert evaluation.table()["matched"].tolist() == [True, False, True, False, True]
    assert "not matched in tokens over the layers: fastv at 48 has 56" in str(evaluation)
    assert "fastv at 32 has 48" in (folder / "report.html").read_text()

    fair = tiny.evaluate(rows, ["fastv", "random"], [48], budget_counts="layer-average", **QUICK)
    assert fair.table()["layer_average"].tolist() == [64, 48, 48]
    assert fair.to_frame()["kept"].tolist() == [64, 32, 48]
    assert "not matched" not in str(fair)


def test_names_stay_text_in_latex(two):
    evaluation, folder = two
    latex = (folder / "table.tex").read_text()
    assert latex == evaluation.to_latex()
    assert r"{[}a\_b{]} 50\% \& \{\$x\textasciicircum{}2\$\} " in latex
    assert "\\input" not in latex
    broken = replace(evaluation._summary, model="a\n\\input{b}")
    assert "\n\\input" not in PaperTable(broken, "").as_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_table_compiles(two, tmp_path):
    shutil.copy(two[1] / "table.tex", tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout


def test_a_benchmark_that_cannot_be_read_is_named_first_and_costs_no_work(
    prunescope, labelled, tmp_path
):
    flags = "--methods=random", "--budgets=8", "--tiles=1", "--limit=2", "--timed=0"
    flags += "--no-controls", "--short-tokens=1", "--long-tokens=1", "--out", tmp_path / "out"
    assert prunescope("eval", labelled, *flags)[0] == 0
    before = (tmp_path / "out" / "results.jsonl").read_text()
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    status, _, error = prunescope("eval", labelled, other, *flags, "--model=/nowhere")
    assert status == 2
    assert "'other.csv'" in error.splitlines()[-1]

    other.write_text(f"media,question\n{COFFEE},What?\nabsent.png,What?\n")
    status, out, _ = prunescope("eval", labelled, other, *flags)
    assert "questions (score) | other (agreement)" in out
    assert "Left out line 3 of other" in out
    after = (tmp_path / "out" / "results.jsonl").read_text()
    assert after.removeprefix(before).count("\n") == 2


class Dataset(list):
    """As much of a Hugging Face dataset as is read: its rows, and its classes by number."""

    column_names = ("image", "question", "answer")

    def __init__(self, rows):
        names = sorted({row["answer"] for row in rows})
        super().__init__(row | {"answer": names.index(row["answer"])} for row in rows)
        self.features = {"answer": SimpleNamespace(names=names, int2str=None), "image": None}


@pytest.mark.parametrize("form", ["paths", "pictures", "arrays", "bytes", "frame", "dataset"])
def test_rows_in_memory_give_what_their_file_gives(tiny, rows, tmp_path, form):
    (file := tmp_path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    opened = {
        "paths": Path,
        "arrays": lambda path: np.asarray(Image.open(path)),
        "bytes": lambda path: {"bytes": Path(path).read_bytes(), "path": None},
    }.get(form, Image.open)
    given = [row | {"image": opened(row["image"]), "hint": np.nan} for row in rows]
    given = {"frame": pd.DataFrame, "dataset": Dataset}.get(form, list)(given)
    expected = tiny.evaluate(file, "dive", 16, out=tmp_path / "out", **QUICK).to_frame()
    before = (tmp_path / "out" / "results.jsonl").read_text()
    found = tiny.evaluate(given, "dive", 16, out=tmp_path / "out", **QUICK).to_frame()
    pd.testing.assert_frame_equal(found, expected)
    assert (tmp_path / "out" / "results.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "has no rows"),
        ({}, "at least one benchmark"),
        (7, "row 1 of 'rows' is 7"),
        ([{"image": COFFEE, "question": "?"}, "x"], "row 2 of 'rows'"),
        ([{"image": np.zeros((2, 2, 2, 2, 2)), "question": "?"}], "In row 1 of 'rows'"),
    ],
)
def test_what_is_no_benchmark_is_named(tiny, given, cause):
    with pytest.raises(ps.InputError, match=cause):
        tiny.evaluate(given, **QUICK)


def test_a_function_marks_the_stored_answers(tiny, rows, tmp_path):
    def order(answer, expected):
        return np.float32(answer < expected[0]) / 2

    tiny.evaluate(rows, "random", 8, out=tmp_path, **QUICK)
    results = lines_of(tmp_path / "results.jsonl")
    found = tiny.evaluate(rows, "random", 8, metric=order, out=tmp_path, **QUICK)
    assert lines_of(tmp_path / "results.jsonl") == results
    marks = [order(r["answer"], r["expected"]) for r in results if r["setting"] == "random at 8"]
    assert 0 < rows_of(tmp_path)["random at 8"]["accuracy"] == pytest.approx(np.mean(marks))
    assert "Marked by the function order." in str(found)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "returned None"),
        (lambda: "1", "returned '1'"),
        (lambda: np.nan, "returned nan"),
        (lambda: 50, "returned 50, and must return a number from 0 to 1"),
    ],
)
def test_a_faulty_function_names_the_row(tiny, rows, fault, cause):
    rows[2]["answer"] = "odd"
    with pytest.raises(ps.InputError, match=f"line 3: the metric {cause}"):
        tiny.evaluate(rows[:3], "none", metric=lambda _, want: want != ["odd"] or fault(), **QUICK)
