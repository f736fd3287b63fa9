import json
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

import prunescope as ps
from prunescope.core.files import read_versioned
from prunescope.records.bench import Bench
from prunescope.records.cohort import Cohort
from prunescope.records.journal import Journal
from prunescope.records.lesions import LesionReport
from prunescope.records.page_sweep import PageSweep
from prunescope.records.routes import Routes
from prunescope.records.run import RunRecord
from prunescope.records.skip import SkipAnswer
from prunescope.records.study import Plan
from prunescope.records.sweep import Failures, Summary
from prunescope.records.timed_routes import TimedResult, TimedRoutes
from prunescope.records.training import FittingPlan, TrainingPlan
from prunescope.records.tuning import Tuning
from prunescope.studies.sweep import Sweep
from tests.samples import CHEST_LABELS, STORED

UNCROPPED = {"crop": None, "crop_is_body": False, "sampling": "even"}


@pytest.mark.parametrize("method", ["dive", "carve", "mpm", "none", "pixelprune"])
def test_a_record_survives_saving(tiny, examples, tmp_path, method):
    keywords = {"encoder": "mpm", "frames": 2, "mask": CHEST_LABELS, "max_new_tokens": 3}
    run = tiny.run(examples["volume"], "Où?", method=method, budget=20, **keywords)
    run.save(tmp_path / "run.json")
    assert ps.Run.load(tmp_path / "run.json") == run


def test_a_record_of_the_first_release_opens_whole():
    path = STORED / "run-1.json"
    stored, opened = json.loads(path.read_text()), ps.Run.load(path).to_dict()
    stored["tokens"]["encoded"] = stored["tokens"]["total"]
    stored["input"] |= UNCROPPED
    stored["mask"]["coverage"][0] |= {"never_encoded": 0, "cropped": 0, "hidden": 0, "chance": None}
    assert opened == stored | {"batched": []}


def test_a_released_record_of_a_smaller_input_counts_only_that_as_encoded(tmp_path):
    stored = json.loads((STORED / "run-1.json").read_text())
    stored["recipe"]["method"] = "downscale"
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert ps.Run.load(tmp_path / "run.json").tokens.encoded == stored["tokens"]["kept"]


def test_a_record_of_a_cut_before_the_encoder_opens_whole():
    path = STORED / "run-1-focus.json"
    stored = json.loads(path.read_text())
    assert ps.Run.load(path).to_dict() == stored | {"input": stored["input"] | UNCROPPED}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Cannot read"),
        ("[]", "not a run record"),
        ('{"format_version": 99}', "Upgrade"),
        ('{"format_version": 1}', "damaged at question"),
    ],
)
def test_a_bad_record_is_explained(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ps.InputError, match=cause):
        ps.Run.load(tmp_path / "run.json")


def with_todays_recipes(stored, key=None):
    """Format 3 spells a recipe as its own file does, and a control apart from it."""
    if isinstance(stored, list):
        return [with_todays_recipes(item, key) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "reverse" not in stored:
        added = {"minimised": "first_token"} if "max_loss" in stored and "search" in stored else {}
        return added | {name: with_todays_recipes(value, name) for name, value in stored.items()}
    *like, method = stored["method"].split(" like ")
    recipe = stored | {"method": method, "set": stored["knobs"], "knobs": None, "reverse": None}
    recipe = {name: value for name, value in recipe.items() if value}
    controls = like + ["reversed"] * stored["reverse"] + ["no visual tokens"] * (method == "manual")
    arm = {"recipe": recipe} | dict(zip(["control"], controls, strict=False))
    return arm if key == "settings" else recipe


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("routes-1.json", Routes),
        ("routes-timed-1.json", TimedRoutes),
        ("search-1.json", Plan),
        ("bench-1.json", Bench),
        ("skip-answer-1.json", SkipAnswer),
        ("lesions-1.json", LesionReport),
        ("cohort-1.json", Cohort),
        ("page-sweep-1.json", PageSweep),
        ("tuning-plan-1.json", Plan),
        ("failures-1.json", Failures),
        ("run-1-slabs.json", RunRecord),
        ("sweep-1/sweep.json", Plan),
        ("sweep-1/summary.json", Summary),
        ("sweep-1-rules-2/sweep.json", Plan),
        ("run-2.json", RunRecord),
        ("cohort-2.json", Cohort),
        ("routes-2.json", Routes),
        ("search-2.json", Plan),
        ("tuning-2.json", Tuning),
        ("tuning-plan-2.json", Plan),
        ("training-2.json", TrainingPlan),
        ("fitting-2.json", FittingPlan),
        ("sweep-2/sweep.json", Plan),
        ("sweep-2/summary.json", Summary),
        ("sweep-2/failures.json", Failures),
        ("sweep-3/sweep.json", Plan),
        ("sweep-3/summary.json", Summary),
        ("tuning-3.json", Tuning),
        ("cohort-3.json", Cohort),
        ("routes-timed-2.json", TimedRoutes),
    ],
)
def test_every_other_stored_format_opens_whole(name, kind):
    opened = read_versioned(STORED / name, kind, "file", kind.format_version)
    stored = json.loads((STORED / name).read_text())
    stored = with_todays_recipes(stored)
    if kind is Plan:
        stored["asking"] = stored.pop("prompt_options", None) or stored["asking"]
        stored = {
            "weights": None,
            "settings": [],
            "dtype": stored.get("hardware", {}).get("dtype"),
        } | stored
    if "asking" in stored:
        stored["asking"] = {"crop": "none", "sampling": "even", "rules": 1} | stored["asking"]
    if kind is SkipAnswer:
        stored |= {"declined": None, "whole_picture": None}
        stored["parts"]["focus"] = False
    if kind is LesionReport:
        stored |= {"shared": {"crop": "none"}, "whole_scan": False}
        stored["rows"] = [row | {"in_view": None} for row in stored["rows"]]
    unchanged = SimpleNamespace(of=lambda kind, original, alias: original)
    dumped = TypeAdapter(kind).dump_python(opened, mode="json", by_alias=True, context=unchanged)
    assert dumped == stored


def test_the_trials_of_a_timed_search_open_whole():
    path = STORED / "results-timed-1.jsonl"
    opened = list(Journal(path, TimedResult, id).entries.values())
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    assert TypeAdapter(list[TimedResult]).dump_python(opened, mode="json") == stored


@pytest.mark.parametrize("name", ["sweep-1-rules-2", "sweep-2", "sweep-3"])
def test_a_stored_sweep_gives_its_summary_again(name):
    summary = read_versioned(STORED / name / "summary.json", Summary, "summary", 3)
    assert Sweep.open(STORED / name).summary("random").rows[1].kl == pytest.approx(
        summary.rows[1].kl
    )
    assert (
        Sweep.open(STORED / name).summary().rows[1].first_token_ms == summary.rows[1].first_token_ms
    )
