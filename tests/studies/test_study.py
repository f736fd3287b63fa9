"""What every kind of study shares: it survives a kill, and runs on a cluster."""

import json
import multiprocessing
import os
import shutil
import signal

import pytest

from prunescope.app.cli import main
from prunescope.records.journal import Journal
from tests.samples import CHEST, CHEST_LABELS
from tests.studies.test_sweep import lines_of

pytestmark = pytest.mark.slow

ASKING = "--limit=8", "--tiles=1", "--short-tokens=1", "--timed=1"
STUDIES = {
    "sweep": ("summary.json", "eval", "--methods=dive", "--budgets=50%", "--no-controls"),
    "tuning": ("tuning.json", "tune", "--max-loss=95", "--trials=3", "--methods=dive"),
    "skips": ("routes.json", "routes", "--skip=1"),
    "speed-up": ("routes.json", "routes", "--speedup=1.2", "--population=2", "--generations=2"),
    "cohort": ("cohort.json", "lesions", "--methods=carve,random,dive", "--frames=2"),
    "planted": ("lesions.json", "lesions", "--trials=1", "--sizes=12", "--frames=2"),
}


def words_of(name, labelled, out):
    _, command, *flags = STUDIES[name]
    given = [labelled, *ASKING]
    if command == "lesions":
        given = [CHEST] + ["--masks", CHEST_LABELS, "--label=*liver*"] * (name == "cohort")
    return [command, *map(str, given), *flags, f"--out={out}"]


def results_in(folder):
    [file] = folder.glob("results*.jsonl")
    return sorted((line["question"], line["key"]) for line in lines_of(file))


def rounded(text):
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=1e-3))


def run_until_killed(words, lines):
    append, left = Journal._append, [lines]

    def dying(journal, line):
        left[0] -= bool(line) and journal._path.name.startswith("results")
        append(journal, line if left[0] else line[:20])
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)

    Journal._append = dying
    main(words)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a new interpreter would lack the test's clock")
@pytest.mark.parametrize("name", STUDIES)
def test_after_kill_9_it_gives_the_same_result(prunescope, labelled, tmp_path, block_clock, name):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert prunescope(*words_of(name, labelled, whole))[0] == 0
    work = words_of(name, labelled, killed), len(results_in(whole)) // 2 + 1
    child = multiprocessing.get_context("fork").Process(target=run_until_killed, args=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == -signal.SIGKILL
    [file] = killed.glob("results*.jsonl")
    finished = file.read_text().rpartition("\n")[0]
    assert finished.count("\n") == work[1] - 2

    assert prunescope(*work[0])[0] == 0
    assert file.read_text().startswith(finished)
    assert results_in(killed) == results_in(whole)
    result = STUDIES[name][0]
    assert json.loads((killed / result).read_text()) == rounded((whole / result).read_text())


def test_each_runs_on_ray(prunescope, labelled, tmp_path, monkeypatch):
    import ray

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    with ray.init("local", num_cpus=1, include_dashboard=False, log_to_driver=False):
        monkeypatch.setattr("prunescope.engine.Engine.open", None)  # so that none runs here
        for name, (result, *_) in STUDIES.items():
            status, _, error = prunescope(*words_of(name, labelled, tmp_path / name), "--ray=local")
            assert status == 0, error
            assert json.loads((tmp_path / name / result).read_text())["model"] == "a local model"


@pytest.mark.parametrize("name", ["sweep", "tuning", "skips"])
def test_one_rule_says_what_may_change_on_resuming(prunescope, labelled, tmp_path, name):
    words = words_of(name, labelled, tmp_path)
    assert prunescope(*words)[0] == 0
    assert prunescope(*words, "--seed=1", "--dtype=float32")[0] == 0
    assert "other settings (dtype)" in prunescope(*words, "--dtype=bfloat16")[2]
    assert "other settings (short_tokens)" in prunescope(*words, "--short-tokens=2")[2]


def test_answers_that_format_2_filed_by_name_are_reused(prunescope, labelled, tmp_path):
    words = [*words_of("sweep", labelled, tmp_path)[:-2], f"--out={tmp_path}"]  # with the controls
    assert prunescope(*words)[0] == 0
    before = (tmp_path / "summary.json").read_text()
    for file in tmp_path.glob("*.jsonl"):
        file.write_text("".join(json.dumps(line | {"key": None}) + "\n" for line in lines_of(file)))
    shutil.copy(tmp_path / "results.jsonl", tmp_path / "before")
    assert prunescope(*words)[0] == 0
    assert (tmp_path / "results.jsonl").read_text() == (tmp_path / "before").read_text()
    assert (tmp_path / "summary.json").read_text() == before
