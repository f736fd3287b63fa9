"""Sweeps and tunings that the page runs, beside its visitors, and the questions that they broke."""

import base64
import json
import shlex
import threading
from dataclasses import replace

import numpy as np
import pytest

from prunescope import InputError, Recipe, assets
from prunescope.app.page.evaluate import results, sweeps
from prunescope.app.page.evaluate.cohorts import open_lesion
from prunescope.app.page.evaluate.findings import comparable, open_broken, open_tuned
from prunescope.app.page.evaluate.form import SweepDraft
from prunescope.app.page.evaluate.results import open_sweep
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.inspect import exports, inputs
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.jobs import Job
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.store import ResultStore
from prunescope.engine import Engine
from prunescope.engine.context import Clock
from prunescope.records.cohort import Cohort
from prunescope.records.page_sweep import SETTINGS_FILE, UPLOAD_FOLDER, PageSweep
from prunescope.records.study import Arm
from prunescope.records.tuning import Tuning
from tests.app.page.test_sharing import asked, until
from tests.forms.benchmarks_writing import parquet_bytes
from tests.forms.writing import write
from tests.samples import STORED, write_picture
from tests.studies.arms import arm_named, result_of


@pytest.fixture(scope="module")
def host(tiny_model):
    host = ModelHost([tiny_model, "another"], "cpu", None)
    host.runtime().precision = lambda chosen: None if chosen == "full" else "bf16"
    return host


@pytest.fixture(scope="module")
def upload(tmp_path_factory):
    """Multiple-choice questions on embedded pictures, and a row that cannot be used."""
    folder, rows = tmp_path_factory.mktemp("upload") / UPLOAD_FOLDER, []
    for seed in range(2):
        noise = np.random.default_rng(seed).integers(256, size=(64, 64, 3), dtype="u1")
        picture = {"bytes": write_picture(folder.parent / "made.png", noise).read_bytes()}
        rows.append({"image": picture, "question": "Which?", "choices": ["x", "y"], "answer": 1})
    write(folder / "q.parquet", parquet_bytes([*rows, rows[0] | {"image": {"bytes": b"damaged"}}]))
    return folder


def settings(host, **flags):
    given = {"command": "eval", "methods": "random", "budgets": "25%", "tiles": "1"} | flags
    return PageSweep(origin="upload", questions="q.parquet", model=host.names[0], **given)


def ended(runner):
    until(lambda: not runner.running)
    return runner.latest.status.text


def lines(folder, name="results.jsonl"):
    return (folder / name).read_text().splitlines() if (folder / name).exists() else []


@pytest.fixture(scope="module")
def swept(host, upload, tmp_path_factory):
    runner, root = SweepRunner(host), tmp_path_factory.mktemp("results")
    name = runner.start(
        ResultStore(root), settings(host, methods="random,dive,focus", tiles="1,2"), upload
    )
    assert ended(runner) == "Done."
    return runner, root, name


@pytest.fixture
def steps(monkeypatch):
    """Each timed step waits for a permit, and notes its thread."""
    timing, permits, taken = Clock.timing, threading.Semaphore(0), []

    def gated(clock, stage):
        taken.append(threading.current_thread())
        assert permits.acquire(timeout=60)
        return timing(clock, stage)

    monkeypatch.setattr(Clock, "timing", gated)
    yield permits, taken
    permits.release(10**5)


def test_the_command_on_show_finds_nothing_left_to_do(swept, prunescope, monkeypatch):
    runner, root, name = swept
    before = {file: lines(root / name, file) for file in ("results.jsonl", "timings.jsonl")}
    plan = open_sweep(root / name)[0].plan
    monkeypatch.chdir(root)
    status, out, _ = prunescope(*shlex.split(runner.command(ResultStore(root), name))[1:])
    assert status == 0
    assert open_sweep(root / name)[0].plan == plan
    assert "Left out line 3" in out
    assert {file: lines(root / name, file) for file in before} == before


def test_the_form_plans_the_work_that_is_done(swept):
    _, root, name = swept
    draft, stored = SweepDraft(), PageSweep.open(root / name)
    draft.upload = root / name / UPLOAD_FOLDER
    work = sweeps.plan(stored, draft.read(stored, ResultStore(root)))
    assert work.arms == open_sweep(root / name)[0].plan.arms


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("random at 25%", "none"),
        ("dive at 25%", "random at 25%"),
        ("random on 1 tile at 25%", "dive on 1 tile at 25%"),
        ("none on 1 tile", "none"),
        ("smaller input like focus at 25%", "none"),
        ("dive reversed at 25%", "no visual tokens"),
    ],
)
def test_a_question_opens_with_the_prompt_and_answers_of_the_sweep(swept, host, a, b):
    _, root, name = swept
    sweep, session = open_sweep(root / name)[0], Session(host)
    question = sweep.plan.questions[1]
    session.edit({"precision": "low", "b": {"question": "Another?", "encoder": "skip:1"}})
    open_named(session, sweep, question.id, a, b)
    until(lambda: not session.state.status.busy)
    for (run, _), id in zip(session.state.shown.runs().values(), (a, b), strict=True):
        result = result_of(sweep, question, id)
        assert "\nA. x\nB. y\n" in run.question
        assert run.question == result.question_text
        assert run.answer == result.answer
        assert run.tokens.kept == result.kept
        assert run.recipe.encoder is None
    full = result_of(sweep, question, "none")
    for answer, id in zip(session.state.shown.answers().values(), (a, b), strict=True):
        measured = result_of(sweep, question, id).kl
        assert answer.unpruned.tokens.kept == full.kept
        assert answer.divergence.mean_kl == pytest.approx(measured, abs=1e-4)


def test_a_question_on_several_pictures_opens_with_them_all(host, tmp_path):
    (folder := tmp_path / UPLOAD_FOLDER).mkdir()
    pictures = [{"bytes": (assets.FOLDER / name).read_bytes()} for name in ("cat.png", "coins.png")]
    write(folder / "q.parquet", parquet_bytes([{"images": pictures, "question": "Alike?"}]))
    runner, root = SweepRunner(host), tmp_path / "results"
    name = runner.start(ResultStore(root), settings(host), folder)
    assert ended(runner) == "Done."
    sweep, session = open_sweep(root / name)[0], Session(host)
    open_named(session, sweep, "1", "random at 25%", "none")
    until(lambda: not session.state.status.busy)
    result = result_of(sweep, sweep.plan.questions[0], "random at 25%")
    run = session.state.shown.a.answer.run
    assert run.tokens.total == 128
    assert run.answer == result.answer


def test_a_questions_settings_go_with_it_but_for_those_set_since(swept, host):
    _, root, name = swept
    sweep, session = open_sweep(root / name)[0], Session(host)
    own = asked(session, max_new_tokens=2, percent=40, a={"encoder": "skip:1"}).settings
    for question in sweep.plan.questions:
        open_named(session, sweep, question.id, "random on 1 tile at 25%", "none")
    limit = session.state.settings.max_new_tokens
    assert f"stop at {limit} tokens" in session.state.message.text
    assert session.state.own_settings.max_new_tokens == 2 != limit, "Knowledge asks with these"

    session.change({"b": {"method": "topk"}})
    until(lambda: not session.state.status.busy)
    broken = session.state.shown
    inputs.open_example(session, "Cat")
    assert "went with it" in session.state.message.text
    changes = {"b": {"method": "topk"}, "question": session.state.settings.question}
    assert queries(session.state.settings, session) == queries(own.changed(changes), session)

    inputs.open_earlier(session, broken.id)
    assert session.state.settings.max_new_tokens == limit
    session.change({"question": "My own?"})
    assert session.state.settings.max_new_tokens == 2
    assert session.state.settings.a == broken.settings.a


def test_a_lesion_opens_only_with_recipes_of_one_budget(host):
    recipes = [Recipe(method="dive", budget=1), Recipe(method="random", budget=1.0)]
    cohort = replace(Cohort.load(STORED / "cohort-1.json"), recipes=recipes)
    pick = f"0:{cohort.cases[0].lesions[0].label}"
    with pytest.raises(InputError, match="share one budget"):
        open_lesion(Session(host), cohort, pick, *(Arm(recipe).name for recipe in recipes))


def open_named(session, sweep, question, *names):
    open_broken(session, sweep, question, *(arm_named(sweep, name).key for name in names))


def queries(settings, session):
    return [settings.query(name, session.state.input.media) for name in "ab"]


@pytest.mark.parametrize(
    ("chosen", "example", "totals"),
    [
        ({"method": "none", "tiles": 1}, "Cat", [64, 320]),
        ({"method": "dive", "budget": 8, "tiles": 1}, "Cat", [64, 320]),
        ({"method": "none", "frames": 2}, "Clip", [128, 192]),
    ],
)
def test_a_tuned_recipe_stands_beside_the_model_that_it_was_measured_against(
    host, tmp_path, chosen, example, totals
):
    path = next(one.path for one in assets.EXAMPLES if one.title == example)
    plan = json.loads((STORED / "tuning-plan-1.json").read_text())
    plan["prompt_options"] |= {"tiles": None, "frames": 3}
    plan |= {"model": host.names[0], "questions": [plan["questions"][0] | {"media": str(path)}]}
    tuning = json.loads((STORED / "tuning-1.json").read_text()) | {"keywords": chosen}
    write(tmp_path / "tuning-plan.json", json.dumps(plan).encode())
    write(tmp_path / "tuning.json", json.dumps(tuning).encode())
    (session := Session(host)).edit({"max_new_tokens": 2})
    open_tuned(session, tmp_path)
    until(lambda: not session.state.status.busy)

    a, b = session.state.shown.answers().values()
    assert [a.run.tokens.total, b.run.tokens.kept] == totals
    assert a.run.tokens.kept == chosen.get("budget", totals[0])
    assert a.unpruned.tokens.kept == totals[1]
    assert a.divergence.mean_kl > 0 == b.divergence.mean_kl
    described = describe(session.state, host)["sides"]["a"]
    assert f"against {totals[1]} unpruned" in described["verdict"]
    assert not described["explainable"]
    exports.offered(session.state.shown)["view.html"].save(view := tmp_path / "view.html")
    assert all(f'frames/axial/{at}"' in view.read_text() for at in a.run.input.frames)


def test_only_a_recipe_with_the_same_budget_and_tiles_can_be_on_side_b(swept, host):
    _, root, name = swept
    sweep = open_sweep(root / name)[0]
    others = comparable(sweep, arm_named(sweep, "dive on 1 tile at 25%"))
    assert [arm.name for arm in others] == ["random on 1 tile at 25%"]
    with pytest.raises(InputError, match="share one budget"):
        open_named(Session(host), sweep, "1", "dive on 1 tile at 25%", "dive at 25%")


def test_a_sweep_gives_way_stops_within_a_step_and_resumes_after_a_restart(
    swept, host, upload, tmp_path, steps, monkeypatch
):
    permits, taken = steps
    runner, store = SweepRunner(host), ResultStore(tmp_path)
    monkeypatch.setattr(Engine, "open", None)  # so that no second copy can be loaded
    folder = tmp_path / (name := runner.start(store, settings(host), upload))

    def one_step():
        count = len(taken)
        permits.release()
        until(lambda: len(taken) > count)

    until(lambda: taken)
    while not lines(folder):
        one_step()
    with pytest.raises(InputError, match="one sweep or tuning at a time"):
        runner.start(store, settings(host), upload)
    with pytest.raises(InputError, match="A sweep is running on"):
        host.load("another")

    # While any job is in the queue, the sweep ends its step and takes no other.
    leave, before = threading.Event(), len(taken)
    host.queue.submit(Job(lambda *_: None), lambda: leave.wait)
    until(lambda: host.queue.busy)
    permits.release(10**5)
    engine = host.loaded(host.names[0])
    for _ in range(3):
        engine._warm_up()
    assert taken[0] not in taken[before:]
    runner.stop(store, name)
    assert ended(runner) == "Stopped."
    assert taken[0] not in taken[before:]
    leave.set()

    kept, restarted = lines(folder), SweepRunner(host)
    restarted.resume(store, name)
    assert asked(Session(host)).shown.finished
    assert ended(restarted) == "Done."
    assert lines(folder)[: len(kept)] == kept
    assert [row.questions for row in open_sweep(folder)[1].rows] == [2, 2, 2]


def test_a_tuning_ends_in_a_recipe_that_opens_under_inspect(host, upload, tmp_path):
    runner, store, session = SweepRunner(host), ResultStore(tmp_path), Session(host)
    tuned = settings(host, command="tune", budgets="", max_loss=50, trials=1)
    folder = tmp_path / (name := runner.start(store, tuned, upload))
    assert ended(runner) == "Done."
    assert "--max-loss=50.0 --trials=1" in runner.command(store, name)
    open_tuned(session, folder)
    until(lambda: not session.state.status.busy)
    run, recipe = session.state.shown.a.answer.run, Tuning.open(folder).recipe
    assert run.recipe.method == recipe.method
    assert run.to_recipe().tiles == 1
    assert run.question.startswith("Which?\nA. x")

    (folder / SETTINGS_FILE).unlink()  # as the command leaves it
    shown = results.show({"sweep": name}, store, runner).html["advice"]
    assert "So the recipe is the unpruned model." in shown
    assert base64.b64encode((folder / "recipe.json").read_bytes()).decode() in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"budgets": "200%"}, "Bad budget"),
        ({"methods": ""}, "at least one method"),
        ({"methods": "blobs"}, "blobs"),
        ({"frames": "385"}, "at most 384"),
        ({"command": "tune", "max_loss": 0}, "above 0"),
        ({"command": "tune", "max_loss": 5, "tiles": "1,2"}, "one count of tiles"),
        ({"command": "tune", "max_loss": 5, "frames": "4,12"}, "one count of frames"),
        ({"command": "tune", "max_loss": 5, "methods": "blobs"}, "blobs"),
        ({"command": "tune", "max_loss": 5, "limit": 1}, "at least 2 inputs"),
    ],
)
def test_a_slip_is_named_before_the_start(host, upload, flags, cause):
    draft, given = SweepDraft(), settings(host, **flags)
    draft.upload = upload
    with pytest.raises(InputError, match=cause):
        sweeps.plan(given, draft.read(given, ResultStore(None)))


def test_a_server_with_no_results_folder_says_so(host, upload):
    with pytest.raises(InputError, match="--results DIR"):
        SweepRunner(host).start(ResultStore(None), settings(host), upload)
