"""Whatever shapes a result makes a sweep redo the work or refuse, and no finished work is lost."""

import errno
import json
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from prunescope import assets
from prunescope.methods import load_plugin
from prunescope.methods.dive import Dive
from prunescope.studies import answers
from prunescope.studies.sweep import Sweep
from prunescope.studies.tuning.search import Search
from tests.samples import CHEST, COFFEE, STORED, write_picture
from tests.studies.test_sweep import lines_of, rows_of

PLUGIN = """
from prunescope.methods import ScoringMethod

class Mine(ScoringMethod):
    name = "mine"

    def score(self, signals):
        return {}signals["tokens"].norm(dim=1)
"""
READING = """
from dataclasses import dataclass
from pathlib import Path

import helper
from prunescope.methods import ScoringMethod, knob

@dataclass(frozen=True)
class Mine(ScoringMethod):
    name = "mine"
    file: str = knob("", "The weights.")

    def score(self, signals):
        from lazy_helper import sign

        weight = int(Path(self.file).read_text())
        return weight * helper.sign() * sign() * signals["tokens"].norm(dim=1)
"""
TRAINED = """
import torch
from prunescope.methods import ScoringMethod

NETWORK = torch.nn.Linear(32, 1)

class Mine(ScoringMethod):
    name = "mine"

    def score(self, signals):
        return NETWORK(signals["tokens"])[:, 0]
"""


@pytest.fixture
def write(tmp_path):
    """Writes a question file. Each row is a question, or what differs from the usual row."""
    noise = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype="u1")
    for number, pixels in enumerate(noise):
        write_picture(tmp_path / f"{number}.png", pixels)

    def write(*rows):
        usual = ({"media": f"{at % 3}.png", "question": "Q?"} for at in range(len(rows)))
        own = ({"question": row} if isinstance(row, str) else row for row in rows)
        lines = (json.dumps(a | b) + "\n" for a, b in zip(usual, own, strict=True))
        (tmp_path / "q.jsonl").write_text("".join(lines))

    write("A?")
    return write


@pytest.fixture
def sweep(prunescope, write, tmp_path):
    flags = "--methods=random --budgets=50% --tiles=1 --long-tokens=1 --timed=0 --no-controls"
    return lambda *more: prunescope(
        "eval", tmp_path / "q.jsonl", *flags.split(), "--out", tmp_path / "out", *more
    )


@pytest.fixture
def answered(monkeypatch):
    """Each question and method that the model was asked."""
    calls, result = [], answers._result

    def noting(side, question, options):
        calls.append((question.text, side.record.recipe.method))
        return result(side, question, options)

    monkeypatch.setattr(answers, "_result", noting)
    return calls


def test_an_edited_plug_in_is_run_again(sweep, plugin, answered, tmp_path):
    def kl(sign):
        answered.clear()
        assert sweep("--plugin", plugin(PLUGIN.format(sign)), "--methods=mine")[0] == 0
        opened = Sweep.open(tmp_path / "out").summary().rows[-1].kl
        assert opened == rows_of(tmp_path / "out")["mine at 50%"]["kl"]
        return opened

    first = kl("")
    assert kl("-") != first
    assert answered == [("A?", "mine")]
    assert kl("") == first
    assert answered == []


@pytest.mark.parametrize("changed", ["weights", "helper", "lazy_helper"])
def test_what_a_plug_in_reads_or_imports_is_watched(
    sweep, plugin, answered, tmp_path, monkeypatch, changed
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def asked(**signs):
        answered.clear()
        (tmp_path / "weights").write_text(str(signs.get("weights", 1)))
        for name in ("helper", "lazy_helper"):
            (tmp_path / f"{name}.py").write_text(f"def sign(): return {signs.get(name, 1)}")
            monkeypatch.delitem(sys.modules, name, raising=False)  # as in a new process
        flags = "--plugin", plugin(READING), "--methods=mine", f"--set=file={tmp_path}/weights"
        assert sweep(*flags)[0] == 0
        return list(answered)

    asked()
    assert asked() == []
    assert asked(**{changed: -1}) == [("A?", "mine")]


def test_a_plug_in_that_is_trained_between_two_calls_selects_anew(
    tiny, plugin, write, answered, tmp_path
):
    load_plugin(plugin(TRAINED))
    network = sys.modules["prunescope_plugin_mine"].NETWORK

    def kept():
        short = {"tiles": 1, "max_new_tokens": 1}
        own = {"timed": 0, "no_controls": True, "out": tmp_path / "out"}
        answered.clear()
        tiny.evaluate(tmp_path / "q.jsonl", "mine", 0.5, **own, **short)
        return set(tiny.run(COFFEE, "?", method="mine", budget=0.5, **short).selection.kept)

    before = kept()
    assert kept() == before
    assert answered == []
    network.weight.data.neg_()
    assert kept().isdisjoint(before)
    assert answered == [("A?", "mine")]


def test_a_built_in_method_is_run_again_once_it_is_revised(sweep, answered, monkeypatch):
    sweep("--methods=dive,random")
    answered.clear()
    monkeypatch.setattr(Dive, "revision", 2)
    sweep("--methods=dive,random")
    assert answered == [("A?", "dive")]


def test_a_rerun_on_less_or_on_other_things_deletes_no_answer(sweep, write, answered, tmp_path):
    def first():
        write("A?", "B?", "C?", "D?")
        assert sweep("--timed=1")[0] == 0
        return (tmp_path / "out" / "summary.json").read_text()

    summary = first()
    assert sweep("--limit=1")[0] == 0
    assert rows_of(tmp_path / "out")["none"]["questions"] == 1
    assert sweep("--methods=uniform")[0] == 0
    moved = (tmp_path / "0.png").rename(tmp_path / "away.png")
    assert "Left out lines 1, 4" in sweep()[1]
    moved.rename(tmp_path / "0.png")
    write("E?", "F?")
    assert sweep()[0] == 0
    answered.clear()
    timings = (tmp_path / "out" / "timings.jsonl").read_text()
    assert first() == summary
    assert answered == []
    assert (tmp_path / "out" / "timings.jsonl").read_text() == timings


def test_times_from_another_machine_are_kept_but_not_reported(sweep, tmp_path):
    sweep("--timed=1")
    lines = lines_of(file := tmp_path / "out" / "timings.jsonl")
    other = [one | {"hardware": one["hardware"] | {"name": "Other"}} for one in lines]
    file.write_text("".join(json.dumps(one) + "\n" for one in other))
    assert "Other" not in sweep("--timed=1")[1]
    assert lines_of(file)[:2] == other


def test_a_tuning_on_fewer_questions_loses_neither_answers_nor_the_recipe(
    prunescope, labelled, answered, tmp_path, monkeypatch
):
    def tune(limit):
        flags = "--max-loss=50 --trials=1 --timed=1 --tiles=1 --short-tokens=1"
        return prunescope("tune", labelled, *flags.split(), "--limit", limit, "--out", tmp_path)[0]

    assert tune(8) == 0
    first = {name: (tmp_path / name).read_text() for name in ("tuning.json", "recipe.json")}
    with monkeypatch.context() as patch:
        patch.setattr(Search, "trials", Mock(side_effect=KeyboardInterrupt))
        assert tune(4) == 130
    assert (tmp_path / "recipe.json").read_text() == first["recipe.json"]
    assert tune(4) == 0
    [earlier] = (tmp_path / "earlier").iterdir()
    assert {name: (earlier / name).read_text() for name in first} == first
    answered.clear()
    assert tune(8) == 0
    assert answered == []


def test_a_method_is_run_again_if_the_bundled_scorer_is_replaced(
    sweep, answered, trained, monkeypatch
):
    flags = "--methods=qvs,dive", "--weights", trained
    assert sweep(*flags)[0] == 0
    answered.clear()
    monkeypatch.setattr(assets, "weight_folders", lambda: [trained])
    assert sweep(*flags)[0] == 0
    assert answered == [("A?", "qvs")]


def test_a_mask_that_is_added_or_redrawn_is_measured_again(sweep, write, tmp_path):
    def recall(rows):
        mask = np.zeros((64, 64), "u1")
        mask[rows] = 255
        write_picture(tmp_path / "mask.png", mask)
        write({"question": "A?", "mask": "mask.png"})
        assert sweep()[0] == 0
        return rows_of(tmp_path / "out")["random at 50%"]["evidence_recall"]

    sweep()
    assert rows_of(tmp_path / "out")["random at 50%"]["evidence_recall"] is None
    top, rest = recall(np.s_[:8]), recall(np.s_[8:])
    assert top != rest
    assert (top + 7 * rest) / 8 == pytest.approx(0.5)


def test_other_weights_in_the_same_folder_are_refused(
    sweep, prunescope, labelled, tiny_model, tmp_path
):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    search = "routes", labelled, "--skip=1", "--tiles=1", "--short-tokens=1", "--timed=0"
    commands = [sweep, lambda *more: prunescope(*search, "--out", tmp_path / "routes", *more)]
    assert [command("--model", model)[0] for command in commands] == [0, 0]
    weights = {k: v.clone() for k, v in load_file(model / "model.safetensors").items()}
    max(weights.values(), key=lambda tensor: tensor.numel()).view(-1)[-1] += 1
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    for command in commands:
        status, _, error = command("--model", model)
        assert status == 2
        assert "weights or configuration have changed" in error


def test_old_timings_are_not_reported_for_other_tiles(sweep, tmp_path):
    sweep("--timed=1")
    (tmp_path / "out" / "results.jsonl").unlink()
    status, _, error = sweep("--timed=1", "--tiles=2")
    assert status == 2
    assert "other settings (tiles)" in error


def test_two_inputs_give_no_interval_and_no_advice(sweep, write):
    write("A?", "B?")
    out = sweep()[1]
    assert "With 2 inputs there are too few to name a recipe" in out
    assert "(" not in out.partition("\n\n")[0]


def test_a_model_that_is_never_right_gives_no_advice(sweep, labelled, write):
    write(*({"media": str(labelled.with_name(f"{n}.png")), "answer": "never"} for n in range(5)))
    assert "gets no question right" in sweep("--short-tokens=1")[1]


def test_a_method_for_scans_is_timed_and_shown_with_the_scans_alone(sweep, write, tmp_path):
    write("A?", "B?", {"media": str(CHEST)})
    out = sweep("--methods=slices,random", "--frames=2", "--timed=1")[1]
    whole, pictures, scans = out.split("\n\n")[:3]
    assert ["slices at 50%" in table for table in (whole, pictures, scans)] == [False, False, True]
    assert rows_of(tmp_path / "out")["slices at 50%"]["first_token_ms"] > 0


def test_rows_that_fail_are_listed_and_finished_rows_are_kept(sweep, write, answered, tmp_path):
    write("A?", "word " * 3990, {"media": "absent.png"}, "D?")
    status, out, _ = sweep()
    assert status == 0
    assert "Left out line 2:" in out
    assert "Left out line 3:" in out
    answered.clear()
    write("A?", "B?", "C?", "D?", "E?")
    assert "Left out" not in sweep()[1]
    assert {text for text, _ in answered} == {"B?", "C?", "E?"}
    assert len(lines_of(tmp_path / "out" / "results.jsonl")) == 10
    assert not (tmp_path / "out" / "failures.json").exists()


def test_a_sweep_under_earlier_marking_rules_says_how_to_go_on(sweep, tmp_path):
    folder = shutil.copytree(STORED / "sweep-1", tmp_path / "out")
    status, _, error = sweep()
    assert status == 2
    assert "earlier marking rules. It still opens" in error
    for file in (STORED / "sweep-1").iterdir():
        assert (folder / file.name).read_bytes() == file.read_bytes()


def test_an_impossible_knob_is_refused_before_any_answer(sweep, answered):
    status, _, error = sweep("--methods=dive", "--set=layer=2,99")
    assert status == 2
    assert "layer" in error.splitlines()[-1]
    assert answered == []


def test_a_full_disk_loses_nothing(sweep, write, answered, tmp_path, monkeypatch):
    sweep()
    before = (tmp_path / "out" / "results.jsonl").read_text()
    write("A?", "B?")
    with monkeypatch.context() as patch:
        opened = Path.open

        def filling(path, mode="r", *more, **keywords):
            if "r" not in mode and path.name == "results.jsonl" and ("B?", "none") in answered:
                raise OSError(errno.ENOSPC, "No space left on device")
            return opened(path, mode, *more, **keywords)

        patch.setattr(Path, "open", filling)
        status, _, error = sweep()
    assert status == 2
    assert "No space left" in error.splitlines()[-1]
    assert (tmp_path / "out" / "results.jsonl").read_text() == before
    assert list((tmp_path / "out").glob("*.part")) == []
    assert sweep()[0] == 0
    assert len(lines_of(tmp_path / "out" / "results.jsonl")) == 4


def test_random_selection_keeps_other_places_in_each_input(sweep, write, tmp_path):
    write(*[{"box": [0, 0, 32, 32]}] * 3)
    sweep()
    results = lines_of(tmp_path / "out" / "results.jsonl")
    assert len({one["evidence_recall"] for one in results if one["setting"] != "none"}) > 1


def test_fewer_tiles_are_controls_and_give_the_hard_subset(prunescope, labelled, tmp_path):
    flags = "--methods=random --budgets=20% --tiles=1,2 --short-tokens=1 --timed=0 --limit=12"
    # With the labels of two tiles, one tile gets some wrong.
    assert prunescope("eval", labelled, *flags.split(), "--out", tmp_path / "first")[0] == 0
    said = {
        one["question"]: one["answer"]
        for one in lines_of(tmp_path / "first" / "results.jsonl")
        if one["setting"] == "none"
    }
    rows = [
        row | {"media": str(labelled.with_name(row["media"])), "answers": [said[str(at)] or "?"]}
        for at, row in enumerate(lines_of(labelled), 1)
        if str(at) in said
    ]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    assert prunescope("eval", tmp_path / "q.json", *flags.split(), "--out", tmp_path)[0] == 0
    right = {name: set() for name in rows_of(tmp_path)}
    for one in lines_of(tmp_path / "results.jsonl"):
        right[one["setting"]] |= {one["question"]} if one["score"] else set()
    assert {"none on 1 tile", "random on 1 tile at 20%"} < set(right)
    hard = right["none"] - right["downscale at 20%"]
    row = rows_of(tmp_path)["random at 20%"]["hard"]
    assert row["questions"] == len(hard) > 0
    assert row["accuracy"] == pytest.approx(len(hard & right["random at 20%"]) / len(hard))
