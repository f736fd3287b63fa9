"""No stored file names a folder, and nothing of a user's input lies outside their own folders."""

import json
import shutil

import numpy as np
import pytest

import prunescope as ps
from prunescope import assets
from prunescope.core.local_paths import as_shared
from prunescope.media.masks.marks import position_of
from prunescope.records.cohort import Cohort
from prunescope.records.skip import Match
from prunescope.records.study import Failure
from prunescope.skip.index import index_file
from prunescope.studies.sweep import Sweep
from tests.samples import COFFEE, STORED, phantom, write_dicom, write_nifti, write_picture

SECRET = b"Jane_Doe"
ASKING = ["--tiles=1", "--long-tokens=1"]
COMMANDS = {
    "eval": ["eval", "q.csv", *ASKING, "--methods=random", "--no-controls", "--timed=1"],
    "tune": ["tune", "q.csv", *ASKING, "--max-loss=50", "--trials=1", "--timed=1"],
    "routes": ["routes", "good.csv", *ASKING, "--skip=1", "--timed=0"],
    "skip train": ["skip", "train", "good.csv", *ASKING, "--steps=1"],
    "run": ["run", "Jane_Doe_0/x.png", "-q?", "--tiles=1", "--max-new-tokens=1"],
    "run on a folder": ["run", "Jane_Doe_scan", "-q?", "--frames=1", "--max-new-tokens=1"],
    "masks": ["lesions", "Jane_Doe_scan", "--masks=masks", "--methods=none", "--frames=1"],
    "planted": ["lesions", "Jane_Doe_chest", "--methods=none", "--frames=1", "--trials=1"],
    "lesions": ["lesions", "--points=points.csv", "--methods=random", "--frames=1"],
}


@pytest.fixture(scope="module")
def home(tiny_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("Jane_Doe")
    shutil.copytree(tiny_model, home / "Jane_Doe_model")
    rows = "media,question\n"
    for number in range(4):
        (home / f"Jane_Doe_{number}").mkdir()
        write_picture(home / f"Jane_Doe_{number}/x.png", np.full((8, 8, 3), number, "u1"))
        rows += f"Jane_Doe_{number}/x.png,What?\n"
    (home / "good.csv").write_text(rows)
    (home / "q.csv").write_text(f"{rows}Jane_Doe_9/x.png,Gone?\nJane_Doe_empty,Empty?\n")
    (home / "Jane_Doe_empty").mkdir()
    middle = position_of(scan := ps.load(write_dicom(home / "Jane_Doe_scan")), np.array([1, 5, 5]))
    point = ",".join(map(str, middle))
    (home / "points.csv").write_text(f"scan,x,y,z\n{scan.name},{point}\nJane_Doe_empty,0,0,0\n")
    (home / "masks").mkdir()
    write_nifti(home / "masks" / "Jane_Doe_scan.nii", (phantom() > 0).astype("u1"))
    shutil.copytree(assets.FOLDER / "lidc_0001", home / "Jane_Doe_chest")
    return home


@pytest.fixture
def stored(prunescope, home, tmp_path, monkeypatch):
    """Runs a command in the patient's folder, and gives the folder of its results."""
    monkeypatch.setenv("PRUNESCOPE_CACHE_DIR", str(tmp_path / "cache"))

    def run(name):
        with monkeypatch.context() as patch:
            patch.chdir(home)
            words = *COMMANDS[name], "--model=Jane_Doe_model", "--out", tmp_path / "out"
            status, _, error = prunescope(*words)
        assert status == 0, error
        return tmp_path / "out"

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_only_the_local_files_name_a_folder(stored, command, tmp_path):
    files = [file for file in stored(command).rglob("*") if file.is_file()]
    assert {file.suffix for file in files if SECRET in file.read_bytes()} == {".local"}
    assert list((tmp_path / "cache").rglob("*.pt")) == []


def test_a_sweep_finds_its_inputs_and_holds_their_encodings(stored, home):
    sweep = Sweep.open(folder := stored("eval"))
    assert [one.media for one in sweep.plan.questions] == [
        str(home / f"Jane_Doe_{number}" / "x.png") for number in range(4)
    ]
    assert "Jane_Doe_9/x.png" in sweep.failures[0].cause
    assert len(list(folder.glob("encodings/*.pt"))) == 4


def test_a_record_is_replayed_and_drawn_from_elsewhere(stored, prunescope):
    record = stored("run on a folder") / "run.json"
    assert "The replay matches" in prunescope("run", "--replay", record)[2]
    assert ps.Run.load(record).figure().axes


def test_a_cohort_names_its_scans_only_where_it_was_made(stored, tmp_path):
    file = stored("lesions") / "cohort.json"
    assert Cohort.load(file).cases[0].case.name == "Jane_Doe_scan"
    assert Cohort.load(shutil.copy(file, tmp_path)).cases[0].case.name == "folder"


def test_a_recipe_names_its_route_file_alone(tmp_path):
    (tmp_path / "Jane_Doe").mkdir()
    route = shutil.copy(STORED / "routes-1.json", tmp_path / "Jane_Doe")
    (recipe := ps.Recipe(encoder=f"mpm+{route}")).save(file := tmp_path / "recipe.json")
    assert json.loads(file.read_text())["encoder"] == "mpm+routes-1.json"
    assert ps.Recipe.load(file) == recipe
    assert ps.Recipe.load(shutil.copy(file, tmp_path / "Jane_Doe")) == recipe


@pytest.mark.parametrize("command", [["run", "-q?"], ["bench", "--repeats=1"]])
def test_printed_json_names_no_folder(prunescope, home, command):
    flags = "--json", "--tiles=1", "--max-new-tokens=2", "--model", home / "Jane_Doe_model"
    status, out, _ = prunescope(*command, shutil.copy(COFFEE, home), *flags)
    assert status == 0
    assert SECRET not in out.encode()


def test_an_index_lies_with_its_passages_unless_they_are_the_examples(tmp_path):
    assert index_file(tmp_path, "embedder").parent == tmp_path
    assert index_file(tmp_path / "notes.md", "embedder").parent == tmp_path
    assert index_file(assets.PASSAGES, "embedder").parent != assets.FOLDER


@pytest.mark.parametrize(
    ("cause", "shared"),
    [
        ("no prior in /data/Jane Doe at line 3", "no prior in …"),
        (r"no prior in C:\Jane_Doe", "no prior in …"),
        ("'Jane_Doe' holds no 'Jane/x.png', and/or 1/2", "'…' holds no 'x.png', and/or 1/2"),
    ],
)
def test_a_cause_is_shared_without_its_paths(cause, shared):
    assert as_shared(Failure(1, cause)).cause == shared


def test_a_passage_is_shared_without_its_folder():
    assert as_shared(Match("Jane_Doe/notes.md#2", 1, 1)).passage == "notes.md#2"
