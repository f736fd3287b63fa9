"""Python does what the commands do, and `compare` is one comparison for both."""

import csv
import json

import pytest

import prunescope as ps
from tests.samples import CHEST, CHEST_LABELS, COFFEE


def test_the_command_compares_as_python_does(prunescope, tiny, tmp_path):
    flags = "--methods=dive,focus", "--budget=40%", "--set=dive.layer=1", "--max-new-tokens=3"
    status, out, _ = prunescope("compare", COFFEE, "-q", "What?", *flags, "--out", tmp_path)
    keywords = {"budget": 0.4, "set": {"dive.layer": 1}, "max_new_tokens": 3}
    both = tiny.compare(COFFEE, "What?", ["dive", "focus"], **keywords)
    assert status == 0
    assert ps.Run.load(tmp_path / "run-1-dive.json").selection == both.runs[0].selection
    with (tmp_path / "comparison.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["kl"]) for row in rows] == pytest.approx(both.to_frame()["kl"], abs=1e-4)
    assert both.rivals[0] is None
    assert both.rivals[1].answer == tiny.run(COFFEE, "What?", tiles=1, max_new_tokens=3).answer
    assert out.count("A smaller input instead") == 1


def test_a_shared_precision_is_the_unpruned_runs_too(tiny):
    recipes = ["dive", ps.Recipe(method="random", encoder="mpm:1+bf16")]
    both = tiny.compare(COFFEE, "?", recipes, precision="int8", tiles=1, max_new_tokens=1)
    encoders = [run.recipe.encoder for run in (both.unpruned, *both.runs)]
    assert encoders == ["int8", "int8", "mpm:1+bf16"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--methods=dvie", "Did you mean 'dive'"),
        ("--methods=fastvid", "not pictures"),
        ("--precision=int4", "Unknown precision"),
    ],
)
def test_a_slip_in_compare_is_refused_before_the_model_loads(prunescope, flag, cause):
    assert cause in prunescope("compare", COFFEE, "-q?", "--model=/nowhere", flag)[2]


def test_routes(prunescope, tiny, labelled, tmp_path):
    found = tiny.routes(labelled, skip=1, limit=8, tiles=1, short_tokens=1, timed=0, out=tmp_path)
    flags = "--skip=1", "--limit=8", "--tiles=1", "--short-tokens=1", "--timed=0"
    assert prunescope("routes", labelled, *flags, "--out", tmp_path / "again")[1].strip() == str(
        found
    )
    run = tiny.run(COFFEE, "?", encoder=tmp_path / "routes.json", max_new_tokens=1)
    assert run.recipe.encoder == found.record.searched.encoder
    with pytest.raises(ps.InputError, match="either --skip or --speedup"):
        tiny.routes(labelled)


@pytest.mark.parametrize("marked", [True, False], ids=["real", "planted"])
def test_lesions(prunescope, tiny, marked):
    own = {"masks": CHEST_LABELS, "label": "*liver*"} if marked else {"trials": 2, "sizes": 12}
    found = tiny.lesions(CHEST, methods=["random"], frames=2, set={"seed": 3}, **own)
    flags = [f"--{name}={value}" for name, value in own.items()]
    out = prunescope("lesions", CHEST, "--methods=random", "--frames=2", "--set=seed=3", *flags)[1]
    assert out.strip() == str(found)
    assert found.record.rows[0].setting == "random seed=3 at 20%"


def test_bench(prunescope, tiny):
    found = tiny.bench(repeats=1, tiles=1, max_new_tokens=2)
    out = prunescope("bench", "--repeats=1", "--tiles=1", "--max-new-tokens=2", "--json")[1]
    assert [row.name for row in found.record.ours] == [
        row["name"] for row in json.loads(out)["ours"]
    ]
    assert "Stock generate" in str(found)


def test_check(tiny):
    found = tiny.check()
    assert found.record.passed
    assert str(found).count("pass  ") == len(found.record.findings) == 8
