import csv
import json
import shutil

import numpy as np
import pytest
from filelock import FileLock
from pydantic import TypeAdapter

from prunescope.engine import vision
from prunescope.records.sweep import cheapest
from prunescope.records.tables import as_csv
from prunescope.studies import answers
from prunescope.studies.sweep import Sweep
from tests.samples import CHEST, CHEST_LABELS, COFFEE, STORED
from tests.studies.arms import arm_named, result_of

QUICK = ["--tiles", 1, "--short-tokens", 1, "--timed", 0]


@pytest.fixture
def sweep(prunescope, labelled, tmp_path):
    def sweep(*more, out="out"):
        grid = ["--methods", "dive,random", "--budgets", "50%"]
        return prunescope("eval", labelled, *grid, *QUICK, "--out", tmp_path / out, *more)

    return sweep


@pytest.fixture
def encodings(monkeypatch):
    calls, encode = [], vision.encode
    monkeypatch.setattr(vision, "encode", lambda *given: calls.append(1) or encode(*given))
    return calls


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(folder):
    return {
        row["setting"]: row for row in json.loads((folder / "summary.json").read_text())["rows"]
    }


def test_every_figure_follows_from_plain_runs(sweep, tiny, labelled, tmp_path):
    assert sweep("--timed", 2, "--set", "dive.layer=2,1")[0] == 0
    rows = rows_of(tmp_path / "out")
    assert list(rows) == [
        *("none", "dive at 50%", "dive layer=1 at 50%", "random at 50%"),
        *("dive reversed at 50%", "no visual tokens"),  # one tile cannot be made smaller
    ]

    def runs(**keywords):
        for row in lines_of(labelled):
            asked = labelled.parent / row["media"], f"{row['question']} Answer with one word."
            run = tiny.run(*asked, tiles=1, max_new_tokens=1, **keywords)
            boxed = [t for t in run.selection.kept if t // 8 < 2 and t % 8 < 4]
            yield run.answer == row["answers"][0], len(boxed) / 8

    unpruned = np.mean([right for right, _ in runs()])
    accuracy, recall = np.mean(list(runs(method="dive", budget=0.5, set={"layer": 1})), axis=0)
    row = rows["dive layer=1 at 50%"]
    assert 0 < accuracy < unpruned < 1
    assert [row[name] for name in ("method", "budget", "kept", "layer_average")] == [
        "dive",
        0.5,
        32,
        40,
    ]
    assert [row["accuracy"], row["relative"], row["evidence_recall"], row["evidence_chance"]] == (
        pytest.approx([accuracy, accuracy / unpruned, recall, 0.5])
    )
    assert row["interval"][0] < row["relative"] < row["interval"][1]
    assert row["lead"] == pytest.approx(100 * (accuracy - rows["random at 50%"]["accuracy"]))
    assert rows["none"]["interval"] is None
    assert rows["none"]["kl"] == 0
    assert rows["no visual tokens"]["kept"] == 0
    assert rows["dive reversed at 50%"]["evidence_recall"] == pytest.approx(
        1 - rows["dive at 50%"]["evidence_recall"]
    )
    assert 0 < row["first_token_ms"] < row["end_to_end_ms"]

    report = (tmp_path / "out" / "report.html").read_text()
    assert "=&lt;b&gt;x (10)" in report
    assert "<script src" not in report.rpartition("<h1>")[2]
    with (tmp_path / "out" / "summary.csv").open(encoding="utf-8-sig") as file:
        assert [line["setting"] for line in csv.DictReader(file)] == list(rows)


def test_a_spreadsheet_gets_no_formula():
    assert as_csv(["=1+1", "ok"], [[" @x", -1]]).decode("utf-8-sig").split("\r\n")[:2] == [
        "'=1+1,ok",
        "' @x,-1",
    ]


@pytest.mark.slow
def test_inputs_are_encoded_once_and_timed_with_no_cache(sweep, encodings, tmp_path, monkeypatch):
    sweep()
    assert len(encodings) == 1 + 10  # the warm-up, and each picture
    encodings.clear()
    shutil.copytree(tmp_path / "out" / "encodings", tmp_path / "again" / "encodings")
    sweep("--timed", 1, "--no-controls", out="again")
    assert len(encodings) == 1 + 3  # the pictures come from disk, but not for the three timed runs
    assert (
        rows_of(tmp_path / "again")["dive at 50%"]["kl"]
        == rows_of(tmp_path / "out")["dive at 50%"]["kl"]
    )

    files = list((tmp_path / "out").rglob("*.pt"))
    monkeypatch.setenv("PRUNESCOPE_DISK_CACHE_BYTES", str(3.5 * files[0].stat().st_size))
    for file in files:
        file.write_bytes(b"damaged")
    assert sweep("--no-controls", "--budgets=30%")[0] == 0
    assert len(list((tmp_path / "out").rglob("*.pt"))) == 3


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_with_nothing_lost_or_doubled(sweep, tmp_path, monkeypatch):
    sweep(out="whole")
    calls, result = [], answers._result

    def dying(*given):
        calls.append(1)
        if len(calls) == 38:
            raise KeyboardInterrupt
        return result(*given)

    monkeypatch.setattr(answers, "_result", dying)
    assert sweep()[0] == 130
    with (journal := tmp_path / "out" / "results.jsonl").open("a") as file:
        file.write('{"question": "8", "sett')
    assert sweep()[0] == 0
    assert len(calls) == 101
    assert journal.read_text() == (tmp_path / "whole" / "results.jsonl").read_text()

    status, _, error = sweep("--tiles", 2)
    assert status == 2
    assert "other settings (tiles)" in error
    with FileLock(tmp_path / "out" / ".lock"):
        assert "Another process" in sweep()[2]
    assert len(lines_of(journal)) == 100


def test_one_token_and_all_tokens_are_different_budgets_to_a_sweep(sweep, tmp_path):
    few = ["--methods=random", "--limit=1", "--no-controls"]
    assert sweep(*few, "--budgets=1,1.0")[0] == 0
    assert [row["kept"] for row in rows_of(tmp_path / "out").values()] == [64, 1, 64]
    assert sweep(*few, "--budgets=1", out="one")[0] == 0
    assert sweep(*few, "--budgets=1.0", out="one")[0] == 0
    assert [row["kept"] for row in rows_of(tmp_path / "one").values()] == [64, 64]


def test_without_labels_clips_and_scans_are_compared_with_the_unpruned_model(
    prunescope, tiny, tmp_path
):
    (questions := tmp_path / "q.csv").write_text(
        f"media,question,mask\n{CHEST},What?,{CHEST_LABELS}\n{COFFEE},What?,"
    )
    grid = ["--methods", "slices,none", "--budgets", "50%", "--frames", "2,4", "--long-tokens", 3]
    assert prunescope("eval", questions, *grid, *QUICK, "--out", tmp_path)[0] == 0
    rows = rows_of(tmp_path)
    row = rows["slices at 50%"]
    assert row["questions"] == 1
    assert row["accuracy"] is None
    assert row["relative"] is None
    assert row["kl_interval"] is None
    assert rows["none on 2 frames"]["kl"] > 0
    labels = tiny.run(
        CHEST, "What?", method="slices", budget=0.5, frames=4, mask=CHEST_LABELS, sampling="even"
    ).mask.coverage
    kept, dropped, unseen = (
        sum(getattr(c, fate) for c in labels) for fate in ("kept", "dropped", "never_sampled")
    )
    assert row["evidence_recall"] == pytest.approx(kept / (kept + dropped))
    assert row["evidence_sampled"] == pytest.approx(1 - unseen / (kept + dropped + unseen))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--methods", "dvie"], "Did you mean 'dive'"),
        (["--methods", "fastvid"], "not pictures"),
        (["--budgets", "0"], "Bad budget"),
        (["--set", "sead=1"], "Did you mean 'seed'"),
        (["--set", "carve.backfill=no"], "not in --methods"),
        (["--match", "fuzzy"], "Unknown way to match"),
        (["--limit", "0"], "at least 1"),
        (["--sampling", "mask"], "no question has a mask"),
        (["--encoder", "skip:9"], "blocks 0 to 5"),
        (["--model", "./absent/model/"], "Cannot load"),
    ],
)
def test_a_slip_is_named_and_leaves_the_folder_usable(sweep, more, cause):
    status, _, error = sweep(*more)
    assert status == 2
    assert cause in error.splitlines()[-1]
    assert sweep("--limit", 1, "--no-controls")[0] == 0


def without_intervals(row):
    """The first release gave them on however few inputs, and lacked three of today's fields."""
    return {
        name: without_intervals(value) if isinstance(value, dict) else value
        for name, value in row.items()
        if not name.endswith("interval") and name not in ("control", "budget_counts", "speedup")
    }


def test_a_version_1_sweep_opens_whole():
    sweep = Sweep.open(STORED / "sweep-1")
    summary = sweep.summary("random")
    rows = TypeAdapter(type(summary)).dump_python(summary, mode="json")["rows"]
    stored = list(rows_of(STORED / "sweep-1").values())
    assert list(map(without_intervals, rows)) == list(map(without_intervals, stored))
    assert summary.inputs == 4
    assert {row.loss_interval for row in summary.rows} == {None}
    assert "rules 1" in summary.marking
    assert cheapest(summary, 0, "gflop").setting == "dive at 50%"  # random is cheaper, but loses
    assert cheapest(summary, 100, "layer_average").setting == "no visual tokens"
    assert (broken := sweep.broken_by(arm_named(sweep, "random at 50%")))
    assert all(own.score < full.score for _, own, full in broken)


CRASHING = """
import os
from pathlib import Path
from prunescope.methods import ScoringMethod

class Crashing(ScoringMethod):
    name = "crashing"
    calls = []

    def score(self, signals):
        self.calls.append(1)
        if len(self.calls) == 3 and (order := Path(__file__).with_name("crash")).exists():
            order.unlink()
            os._exit(1)
        return signals["tokens"].norm(dim=1)
"""


@pytest.mark.slow
def test_ray_loses_a_worker_and_gives_the_results_of_one_process(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr("prunescope.methods.framework.registry._plugins", {})
    (plugin := tmp_path / "crashing.py").write_text(CRASHING)
    more = ["--plugin", plugin, "--methods", "crashing,dive", "--no-controls"]
    sweep(*more, out="alone")
    (tmp_path / "crash").touch()
    assert sweep(*more, "--ray", "local")[0] == 0
    assert not (tmp_path / "crash").exists()
    alone, spread = (
        sorted(
            lines_of(tmp_path / out / "results.jsonl"), key=lambda r: (r["question"], r["setting"])
        )
        for out in ("alone", "out")
    )
    assert [one.pop("expected") for one in spread] == [one.pop("expected") for one in alone]
    assert spread == [pytest.approx(result, abs=1e-4) for result in alone]


def test_a_smaller_input_stands_beside_each_cut_before_the_encoder(
    prunescope, tiny, labelled, tmp_path
):
    grid = ["--methods=focus,pixelprune", "--budgets=40%", "--limit=2", "--timed=1"]
    status, out, _ = prunescope("eval", labelled, *grid, "--short-tokens=2", "--out", tmp_path)
    rows = rows_of(tmp_path)
    assert status == 0
    assert "Encoded" in out
    assert [(name, row["encoded"]) for name, row in rows.items()][1:3] == [
        ("focus at 40%", 128),
        ("smaller input like focus at 40%", 64),
    ]
    assert list(rows)[3:5] == ["pixelprune", "smaller input like pixelprune"]
    assert rows["smaller input like focus at 40%"]["first_token_ms"] > 0
    sweep = Sweep.open(tmp_path)
    for question in sweep.plan.questions:
        asked = question.media, f"{question.text} Answer with one word."
        result = result_of(sweep, question, "smaller input like focus at 40%")
        assert result.answer == tiny.run(*asked, tiles=1, max_new_tokens=2).answer


def test_a_sweep_of_the_fast_preset_has_the_parts_that_a_run_has(tiny, labelled):
    keywords = {"fast": True, "limit": 1, "timed": 0, "no_controls": True, "max_new_tokens": 1}
    row = tiny.evaluate(labelled, **keywords).to_frame().iloc[1]
    assert row["method"] == "focus"
    assert row["budget"] == 0.3
    assert row["encoded"] == 96


def test_a_sweep_crops_a_ct_unless_it_is_told_not_to(prunescope, tmp_path):
    row = {"media": str(CHEST), "question": "?", "mask": str(CHEST_LABELS)}
    (questions := tmp_path / "q.jsonl").write_text(json.dumps(row))
    flags = [questions, "--methods=random", "--frames=2", "--long-tokens=1", "--timed=0"]

    def results(out, *more):
        assert prunescope("eval", *flags, "--no-controls", "--out", tmp_path / out, *more)[0] == 0
        return lines_of(tmp_path / out / "results.jsonl")

    whole = results("old", "--crop=none")
    assert results("new")[1]["kl"] != pytest.approx(whole[1]["kl"], abs=1e-2)
    assert results("slabs", "--sampling=mip")[0]["evidence_sampled"] == pytest.approx(1, abs=1e-3)
    assert (
        "(crop)"
        in prunescope("eval", *flags, "--no-controls", "--out", tmp_path / "old", "--crop=body")[2]
    )
