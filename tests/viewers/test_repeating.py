import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

import prunescope as ps
from prunescope.app.cli.arguments import make_parser
from prunescope.app.cli.options import recipe_of
from prunescope.core.recipe import KEYWORDS
from prunescope.viewers.reports.commands import Repeatable, command_for, python_for
from tests.methods.framework.test_plugins import SCORING
from tests.samples import CLIP, COFFEE, GUIDE, phantom, write_dicom, write_nifti

SHORT = {"tiles": 1, "max_new_tokens": 2}
EVERY_KEYWORD = {
    "method": "dive",
    "budget": 1 / 3,
    "budget_counts": "layer-average",
    "encoder": "skip:1",
    "fast": True,
    "set": {"layer": 1},
    "positions": "compact",
    "frames": 2,
    "frame_range": (1, 6),
    "tiles": 1,
    "window": (-160.5, 240),
    "crop": (1, 2, 30, 22),
    "sampling": "mask",
    "max_new_tokens": 2,
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words_of(one):
    """What a real shell hands to the command."""
    script = f"prunescope() {{ printf '%s\\0' \"$@\"; }}; {command_for(one)}"
    return os.fsdecode(subprocess.check_output(["sh", "-c", script])).split("\0")[:-1]


def runs_of(sides):
    exec(python_for(sides), found := {})
    return [found[f"run_{number + 1}"].to_dict() for number in range(len(sides))]


def outcome(run):
    return {name: value for name, value in run.items() if name not in ("timings_ms", "reused")}


@pytest.fixture
def repeat(prunescope, monkeypatch):
    """The record that both the command and the script make."""
    monkeypatch.setenv("PRUNESCOPE_MODEL", os.devnull)  # so that they must name their own

    def repeat(one):
        [scripted] = runs_of([one])
        status, out, err = prunescope(*words_of(one), "--json")
        assert status == 0, err
        assert outcome(json.loads(out)) == outcome(scripted)
        return scripted

    return repeat


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("-it's $5 *.png", '-5 or "five"? It\'s $HOME, `this` \\ that!'),
        ("猫 (1).png", "这是什么？\n100% {sure}"),  # noqa: RUF001
        ("~root", "--json"),
    ],
)
def test_awkward_names_and_questions_arrive_whole(repeat, tiny_model, name, question):
    shutil.copy(COFFEE, name)
    run = repeat(Repeatable(tiny_model, [name], question, ps.Recipe(**SHORT)))
    assert run["input"]["name"] == name
    assert run["question"] == question


@pytest.mark.parametrize("budget", [1, 1.0])
def test_one_token_is_not_all_of_them(repeat, tiny_model, budget):
    recipe = ps.Recipe(budget=budget, **SHORT)
    tokens = repeat(Repeatable(tiny_model, [str(COFFEE)], "What?", recipe))["tokens"]
    assert tokens["kept"] == (1 if isinstance(budget, int) else tokens["total"])


def test_every_keyword_with_a_series_a_mask_and_a_dtype(repeat, tiny_model, tmp_path):
    assert {*EVERY_KEYWORD, "time_range"} == set(KEYWORDS)
    write_dicom(tmp_path)
    write_dicom(tmp_path, phantom()[:8], SeriesInstanceUID="2.25.8")
    files = sorted(path.name for path in tmp_path.iterdir())
    write_nifti("-mask.nii", (phantom() > 1000).astype("u1"))
    (tmp_path / "my names.json").write_text('{"1": "marker"}')
    recipe, mask = ps.Recipe(**EVERY_KEYWORD), ["-mask.nii", "my names.json"]
    labels = {"mask": mask, "points": [(-6, -12, 5, 4)]}
    one = Repeatable(tiny_model, files, "Where?", recipe, series=2, dtype="bfloat16", **labels)
    as_text = recipe.override(set={"layer": "1"}, window="-160.5,240.0")
    assert recipe_of(make_parser().parse_args(words_of(one))) == as_text
    run = repeat(one)
    assert run["input"]["series"] == 2
    assert run["hardware"]["dtype"] == "bfloat16"
    assert run["mask"]["coverage"][0]["name"] == "marker"
    assert run["mask"]["points"] == [[-6, -12, 5, 4]]


def test_a_plugin_is_loaded(repeat, plugin, tiny_model):
    recipe, plugins = ps.Recipe(method="outlier", **SHORT), [str(plugin(SCORING))]
    one = Repeatable(tiny_model, [str(COFFEE)], "What?", recipe, plugins=plugins)
    assert make_parser().parse_args(words_of(one)).plugin == plugins
    assert repeat(one)["recipe"]["method"] == "outlier"


def test_sides_share_the_model_and_keep_what_is_their_own(tiny_model):
    a = Repeatable(tiny_model, [str(COFFEE)], "What?", ps.Recipe(budget=3, **SHORT))
    b = replace(a, question="Why?", recipe=ps.Recipe(method="random", budget=4, **SHORT))
    runs = runs_of([a, b, a])
    found = [(run["question"], run["tokens"]["kept"]) for run in runs]
    assert found == [("What?", 3), ("Why?", 4), ("What?", 3)]
    assert python_for([a, b]).count("ps.Inspector(") == 1


def test_a_clips_times_and_a_documents_pages(repeat, tiny_model):
    recipe = ps.Recipe(time_range=(1.25, 3), frames=2, max_new_tokens=1)
    clip = Repeatable(tiny_model, [str(CLIP)], "?", recipe, events=[(2, 2.5)])
    assert "--event 0:02-0:02.5 --frames 2 --time-range 0:01.25-0:03" in command_for(clip)
    assert repeat(clip)["input"]["seconds"] == [1.25, 2.95]
    pages = Repeatable(tiny_model, [str(GUIDE)], "?", ps.Recipe(max_new_tokens=1), pages="2,4")
    assert repeat(pages)["input"]["pages"] == [2, 4]
