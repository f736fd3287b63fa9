"""The Python interface, as a notebook uses it."""

import csv
import json
import pickle
import re
import shutil
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import prunescope as ps
from prunescope.inspector import inspector
from prunescope.viewers.figures.overlays import rendered
from tests.samples import CHEST, CHEST_LABELS, COFFEE, KINDS

SHORT = {"tiles": 1, "frames": 2, "max_new_tokens": 3}
QUICK_SWEEP = {"tiles": 1, "max_new_tokens": 1, "timed": 0, "limit": 4}


def texts_of(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


def test_a_recipe_equals_its_keywords_its_file_and_its_flags(tiny, prunescope, tmp_path):
    keywords = {"method": "dive", "budget": 0.5, "budget_counts": "layer-average", **SHORT}
    keywords |= {"encoder": "mpm:1", "set": {"layer": 1}}
    (recipe := ps.Recipe(**keywords)).save(file := tmp_path / "recipe.json")
    flags = "--budget 50% --budget-counts layer-average --encoder mpm:1 --set layer=1 --tiles 1"
    runs = [
        tiny.run(COFFEE, "?", **given).to_dict()
        for given in (keywords, {"recipe": recipe}, {"recipe": file})
    ]
    for words in (["--recipe", file], [*flags.split(), "--max-new-tokens=3"]):
        runs.append(json.loads(prunescope("run", COFFEE, "-q?", "--json", *words)[1]))
    assert runs[0]["tokens"]["per_layer"] == [64, 21, 21, 21]
    assert len({json.dumps([run["recipe"], run["tokens"], run["answer"]]) for run in runs}) == 1

    assert tiny.run(COFFEE, "?", recipe=recipe, budget=9, budget_counts="kept").tokens.kept == 9
    words = ["--recipe", file, "--method=carve", "--json"]
    other = json.loads(prunescope("run", COFFEE, "-q?", *words)[1])
    assert other["recipe"]["encoder"] == "mpm:1"
    assert other["tokens"]["kept"] == 32


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_draws_itself_and_its_text_stays_text(tiny, examples, kind):
    run = tiny.run(examples[kind], "Is <b>it</b> $x{$?", method="carve", **SHORT)
    assert "Is <b>it</b>" in texts_of(run.figure())
    assert run.figure()._repr_png_().startswith(b"\x89PNG")
    assert "data:image/" in (html := run._repr_html_())
    assert "Is &lt;b&gt;it&lt;/b&gt;" in html
    assert len(repr(run)) < 100


def test_a_loaded_record_finds_its_input_or_asks_for_it(tiny, tmp_path):
    run = tiny.run(picture := shutil.copy(COFFEE, tmp_path / "mine.png"), "?", budget=9, **SHORT)
    run.save(tmp_path / "run.json")
    for again in (ps.Run.load(tmp_path / "run.json"), pickle.loads(pickle.dumps(run))):
        assert rendered(again.figure()) == rendered(run.figure())
    picture.unlink()
    with pytest.raises(ps.InputError, match=r"Cannot find 'mine\.png'"):
        again.figure()
    with pytest.raises(ps.InputError, match="not the input"):
        again.figure(COFFEE.with_name("cat.png"))
    assert "<img" not in again._repr_html_()
    assert rendered(again.figure(COFFEE)) == rendered(run.figure())


def test_out_writes_what_the_command_writes(tiny, prunescope, tmp_path):
    run = tiny.run(CHEST, "?", budget=9, mask=CHEST_LABELS, out=tmp_path / "python", **SHORT)
    flags = ["--budget=9", "--frames=2", "--max-new-tokens=3", "--mask", CHEST_LABELS]
    prunescope("run", CHEST, "-q?", *flags, "--out", tmp_path / "command")
    own, other = (
        {file.name: file.read_bytes() for file in (tmp_path / name).glob("*.png")}
        for name in ("python", "command")
    )
    assert len(own) == 2
    assert own == other
    assert ps.Run.load(tmp_path / "python" / "run.json") == run


def test_a_comparison_holds_the_plain_runs(tiny, tmp_path):
    merged = ps.Recipe(method="random", encoder="mpm")
    keywords = {"budget": 0.2, **SHORT}
    both = tiny.compare(
        Image.open(COFFEE),
        "?",
        ["dive", "carve", merged],
        set={"dive.layer": 1},
        out=tmp_path,
        **keywords,
    )
    plain = [
        tiny.run(COFFEE, "?", method="dive", set={"layer": 1}, **keywords),
        tiny.run(COFFEE, "?", method="carve", **keywords),
        tiny.run(COFFEE, "?", recipe=merged, **keywords),
        tiny.run(COFFEE, "?", **SHORT),
    ]
    assert [(run.selection, run.answer) for run in [*both.runs, both.unpruned]] == [
        (run.selection, run.answer) for run in plain
    ]
    frame = both.to_frame()
    assert frame["method"].tolist() == ["dive", "carve", "random", "none"]
    assert frame["kept"].tolist() == [13, 13, 13, 64]
    assert (frame["kl"] > 0).tolist() == [1, 1, 1, 0]
    with (tmp_path / "comparison.csv").open(encoding="utf-8-sig") as file:
        assert [row["answer"] for row in csv.DictReader(file)] == frame["answer"].tolist()
    assert ps.Run.load(tmp_path / "run-2-carve.json") == both.runs[1]
    assert all(title in texts_of(both.figure()) for title in ("DIVE", "CARVE", "Random"))
    assert all(tag in both._repr_html_() for tag in ("<img", "<table"))
    assert repr(both) == "<Comparison of dive, carve, random on 'coffee.png'>"


def test_evaluate_gives_the_commands_sweep_and_resumes_it(
    tiny_model, prunescope, labelled, tmp_path
):
    flags = ["--tiles=1", "--short-tokens=1", "--long-tokens=1", "--timed=0", "--limit=4"]
    prunescope(
        "eval", labelled, "--methods=dive", "--budgets=1,1.0", *flags, "--out", tmp_path / "a"
    )
    inspector, progress = ps.Inspector(tiny_model), []
    for name in "ab":
        progress.append([])
        found = inspector.evaluate(
            labelled,
            ["dive"],
            [1, 1.0],
            out=tmp_path / name,
            on_progress=progress[-1].append,
            **QUICK_SWEEP,
        )
    assert ["Answering" in str(seen) for seen in progress] == [False, True]
    assert len({(tmp_path / name / "summary.csv").read_bytes() for name in "ab"}) == 1
    frame = found.to_frame()
    assert frame["kept"].tolist()[:3] == [64, 1, 64]
    assert [type(budget) for budget in frame["budget"][1:3]] == [int, float]
    assert "<table" in found._repr_html_()
    assert repr(found) == "<Evaluation of 5 recipes on 4 questions>"


def test_long_work_shows_a_bar_unless_the_caller_listens(fresh, labelled, capsys, monkeypatch):
    monkeypatch.setattr(inspector, "_QUIET_SECONDS", 999)
    fresh.run(COFFEE, "?", **SHORT)
    fresh.evaluate(labelled, on_progress=lambda _: None, **QUICK_SWEEP)
    assert capsys.readouterr() == ("", "")
    fresh.evaluate(labelled, **QUICK_SWEEP)
    out, err = capsys.readouterr()
    assert out == ""
    assert "|" in err


def test_stop_ends_a_sweep_within_a_step(tiny, labelled):
    stop, layers = threading.Event(), []

    def stopping(index, *_):
        stop.set()
        layers.append(index)

    with ExitStack() as hooks:
        for index, layer in enumerate(tiny._engine.family.language.layers):
            hooks.enter_context(layer.mlp.register_forward_pre_hook(partial(stopping, index)))
        with pytest.raises(ps.CancelledError):
            tiny.evaluate(labelled, "random", 0.5, limit=1, tiles=1, stop=stop)
    assert layers == [0]


def test_none_and_torchs_own_types_are_accepted(tiny_model):
    inspector = ps.Inspector(Path(tiny_model), device=torch.device("cpu"), dtype=torch.float32)
    absent = dict.fromkeys(["on_text", "on_progress", "stop", "set", "mask", "recipe", "out"])
    run = inspector.run(COFFEE, "?", budget=np.float32(0.25), fast=np.False_, **SHORT, **absent)
    assert run.hardware.dtype == "float32"
    assert run.tokens.kept == 16
    assert run.recipe.encoder is None
    unset = inspector.run(COFFEE, "?", budget=0.25, encoder=False, set=[], stop=False, **SHORT)
    assert unset.selection == run.selection


ODD = [True, -1, 2.5, float("nan"), "", "no", b"x", [], [[]], {"a": []}, object(), np.zeros(2)]
ARGUMENTS = {
    "run": "media question recipe series mask on_progress on_text stop method budget "
    "budget_counts encoder fast set positions frames frame_range tiles window max_new_tokens",
    "compare": "methods set recipe method",
    "evaluate": "questions methods budgets encoder frames set limit seed timed against "
    "no_controls suffix match short_tokens long_tokens window recipe tiles media_root column "
    "where metric",
    "routes": "questions skip speedup population generations beside timed capability frames",
    "lesions": "scans methods budgets encoder sizes frames question masks points label set",
    "bench": "media question repeats recipe",
}


@pytest.mark.parametrize("function", ARGUMENTS)
@pytest.mark.slow
def test_any_odd_value_works_or_gets_one_line(tiny, examples, labelled, function):
    usual = {"media": examples["image"], "question": "?", "tiles": 1, "max_new_tokens": 1}
    if function == "evaluate":
        usual = QUICK_SWEEP | {"questions": labelled, "limit": 1, "no_controls": True}
    if function == "routes":
        usual = {"questions": labelled, "skip": 1, "limit": 8, "tiles": 1, "short_tokens": 1}
    if function == "lesions":
        usual = {"scans": CHEST, "methods": "random", "frames": 1, "trials": 1, "sizes": 12}
    if function == "bench":
        usual |= {"repeats": 1, "max_new_tokens": 2}
    for name in ARGUMENTS[function].split():
        refused = []
        for value in ODD:
            try:
                getattr(tiny, function)(**usual | {name: value})
            except ps.InputError as error:
                refused.append(str(error))
        assert refused, name
        assert "\n" not in "".join(refused)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"set": "layer=2"}, "set must be a dict such as"),
        ({"stop": True}, "threading.Event"),
        ({"frame_range": 5}, "first and last"),
        ({"fast": "no"}, "True or False"),
        ({"on_text": "x"}, "a function"),
        ({"buget": 0.2}, "Did you mean 'budget'"),
        ({"budget_counts": "mean"}, "kept, layer-average"),
        ({"recipe": {"method": "dive"}}, "must be a Recipe"),
        ({"out": 3}, "must be a path"),
    ],
)
def test_a_mistake_is_named(tiny, keywords, cause):
    with pytest.raises(ps.InputError, match=cause):
        tiny.run(COFFEE, "?", **keywords)


@pytest.mark.slow
def test_the_programs_in_the_manual_run(tiny_model, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copy(COFFEE, "photo.jpg")
    shutil.copy(COFFEE.with_name("cat.png"), "other.png")
    shutil.copy(CHEST, "scan.nii.gz")
    shutil.copy(CHEST_LABELS, "labels.nii.gz")
    Path("questions.csv").write_text("media,question,answer\nphoto.jpg,What?,coffee\n")
    program = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    exec(re.sub(r"HuggingFaceTB/[\w-]+", lambda _: Path(tiny_model).as_posix(), program), {})
    assert {"recipe.json", "result", "sweep"} <= {path.name for path in tmp_path.iterdir()}
