"""The server's side of sharing one model: the queue, failures, and what is freed."""

import gc
import os
import shutil
import subprocess
import sys
import threading
import time
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import prunescope as ps
from prunescope import assets
from prunescope.app.cli.serve import exposure, parse_logins
from prunescope.app.page.inspect import inputs
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.bridge import private_storage
from prunescope.app.page.server.jobs import Job, JobQueue, Status
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import CLOSED_SECONDS, Session, Sessions
from prunescope.app.page.server.settings import Settings
from prunescope.app.page.server.uploads import Upload
from prunescope.methods.dive import Dive
from prunescope.methods.random import Random
from tests.forms.writing import write
from tests.samples import COFFEE, write_picture


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def asked(session, **changes):
    session.change({"tiles": 1, "max_new_tokens": 3, **changes})
    until(lambda: not session.state.status.busy)
    return session.state


@contextmanager
def unanswered(session):
    """Inside, the model is taken, so whatever the session starts has to wait."""
    taken, release = threading.Event(), threading.Event()

    def hold():
        taken.set()
        release.wait()

    session.host.queue.submit(Job(lambda *_: None), lambda: hold)
    assert taken.wait(60)
    try:
        yield
    finally:
        release.set()


def arrive(served, name, content):
    return [{"path": write(served / f"hash-{len(content)}" / "x.png", content), "orig_name": name}]


def test_the_queue_is_in_order_bounded_and_can_be_left(monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_MAX_QUEUE", "4")
    queue, said, served, release = JobQueue(lambda: None), {}, [], threading.Event()

    def submit(name):
        def work():
            job.report(Status("Working"))
            release.wait()
            served.append(name)

        job = Job(lambda _, status: said.update({name: status.text}))
        queue.submit(job, lambda: work)
        until(lambda: name in said)
        return job

    jobs = {name: submit(name) for name in "abcde"}
    assert said["d"].endswith("number 3 in the queue")
    assert "queue is full" in said["e"]
    jobs["c"].cancel()
    until(lambda: said["c"] == "Stopped." and said["d"].endswith("number 2 in the queue"))
    release.set()
    until(lambda: said["d"] == "Done.")
    assert served == ["a", "b", "d"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "Ran out of memory"),
        (MemoryError(), "Ran out of memory"),
        (ZeroDivisionError("no luck"), "ZeroDivisionError: no luck"),
    ],
)
def test_after_a_failure_the_next_request_works(tiny_model, monkeypatch, error, message):
    def fail(*_):
        raise error

    session = Session(ModelHost([tiny_model], "cpu", None))
    good = asked(session, question="First?").shown
    assert good.finished
    with monkeypatch.context() as patch:
        patch.setattr(Dive, "select", fail)
        failed = asked(session, question="What?")
    assert failed.message.failed is True
    assert failed.shown == good
    assert failed.settings.question == "What?"
    assert message in failed.message.text
    assert asked(session).shown.a.answer.run.question == "What?"


@pytest.mark.slow
def test_only_listed_models_load_and_a_replaced_one_is_freed(tiny_model, tmp_path):
    second = str(shutil.copytree(tiny_model, tmp_path / "second"))
    host = ModelHost([tiny_model, second], "cpu", None)
    idle, busy = Session(host), Session(host)
    assert "Unknown model" in asked(busy, model=str(tmp_path)).message.text
    asked(idle)
    first = weakref.ref(host.loaded(tiny_model).family.model)
    assert asked(busy, model=second).shown.a.answer.run.model == second
    assert first() is None
    assert asked(idle, question="Again?").shown.a.answer.run.model == tiny_model


def test_a_closed_tab_keeps_its_input_for_a_while_and_then_gives_it_up(
    tiny_model, served, tmp_path
):
    sessions, visitor = Sessions(ModelHost([tiny_model], "cpu", None)), ("jo", "token")
    with pytest.raises(ps.InputError, match="did not arrive"):
        Upload([{"path": COFFEE}])
    inputs.open_upload(sessions.get(visitor), arrive(served, "../../up.png", COFFEE.read_bytes()))
    media = weakref.ref(asked(sessions.get(visitor)).input.media)
    assert media().name == ".._.._up.png"
    assert sessions.get(("another user", "token")).state.input.media.name == "coffee.png"
    sessions.tidy(time.monotonic() + CLOSED_SECONDS)
    sessions.leave(visitor)
    sessions.tidy(time.monotonic() + CLOSED_SECONDS - 5)
    assert list(tmp_path.rglob("*up.png"))
    sessions.tidy(time.monotonic() + CLOSED_SECONDS)
    until(lambda: gc.collect() is not None and media() is None)
    assert list(tmp_path.rglob("*.png")) == []


def test_an_upload_that_no_session_claims_goes_after_an_hour(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setattr("prunescope.app.page.server.bridge._TIDY_SECONDS", 0.01)
    with private_storage():
        served = next(tmp_path.glob("*/served"))
        new, old = (write(served / name / "x.png", b"x") for name in ("new", "old"))
        os.utime(old, (time.time() - 3601,) * 2)
        until(lambda: not old.parent.exists())
        assert new.exists()


def test_the_block_switches_show_the_encoder_as_a_run_reads_it(tiny_model):
    session = Session(host := ModelHost([tiny_model], "cpu", None))
    asked(session)
    route = str(next(assets.ROUTE_SEARCHES.glob("*.json")))
    expected = {
        "Skip:2 + tome:4 + skip:0,2": ([0, 2], "tome:4"),
        "none": ([], ""),
        "skip:1+mistyped": ([], "skip:1+mistyped"),
        "skip:" + "9" * 5000: ([], "skip:" + "9" * 5000),
        route: ([], route),  # a visitor's file name is never opened
    }
    for encoder, parts in expected.items():
        session.edit({"a": {"encoder": encoder}})
        side = describe(session.state, host)["sides"]["a"]
        assert (side["skipped"], side["other_reductions"]) == parts


def test_the_history_and_the_sessions_are_bounded(tiny_model, served, tmp_path, monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_MAX_SESSIONS", "2")
    sessions = Sessions(ModelHost([tiny_model], "cpu", None))
    session = sessions.get((None, "first"))
    for percent in [*range(1, 15), 14]:
        history = asked(session, percent=percent).history
    assert [entry.settings.percent for entry in history] == list(range(3, 15))
    for size in range(1, 6):
        picture = write_picture(tmp_path / "made.png", np.zeros((size, size**3, 3), np.uint8))
        inputs.open_upload(session, arrive(served, f"{size}.png", picture.read_bytes()))
        history = asked(session).history
    assert [entry.scene.input.media.name for entry in history] == ["3.png", "4.png", "5.png"]
    gc.collect()
    assert sorted(path.name for path in tmp_path.rglob("?.png") if path.name != "x.png") == [
        "3.png",
        "4.png",
        "5.png",
    ]
    sessions.get((None, "second")), sessions.get((None, "third"))
    assert sessions.get((None, "first")) is not session
    assert list(tmp_path.rglob("5.png")) == []


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"percent": 150}, "The budget must be"),
        ({"frames": 385}, "at most 384 slices"),
        ({"a": {"encoder": "x.json"}}, "no route file"),
    ],
)
def test_an_input_opens_although_a_control_holds_a_bad_value(tiny_model, typed, cause):
    session = Session(ModelHost([tiny_model], "cpu", None))
    session.edit(typed)
    inputs.open_example(session, "Chest CT")
    state = session.state
    assert state.shown.scene.input.media.kind == "volume"
    assert state.status.busy is False
    assert cause in state.message.text
    assert state.settings == state.settings.changed(typed)


def test_painted_tokens_go_with_a_word_when_their_ids_would_mean_other_pixels(tiny_model):
    session = Session(ModelHost([tiny_model], "cpu", None))
    painted = {"method": "manual", "knobs": {"manual": {"tokens": "300"}}}
    assert asked(session, tiles=2, a=painted).shown.runs()["A"][0].selection.kept == [300]
    assert asked(session, tiles=2, percent=50).settings.painted("a")
    state = asked(session, tiles=1)
    assert state.shown.finished is True
    assert state.settings.a.method is None
    assert "those you painted no longer apply" in state.message.text
    assert state.history[-2].settings.painted("a")


def test_a_loaded_count_gives_way_to_the_slider():
    settings = Settings("m").changed({"count": 64})
    assert settings.count == 64
    assert settings.changed({"percent": 30}).count is None


def test_one_methods_crash_leaves_the_rest_of_all_methods(tiny_model, monkeypatch):
    monkeypatch.setattr(Random, "select", lambda *_: 1 / 0)
    asked(session := Session(ModelHost([tiny_model], "cpu", None)))
    session.change({}, "survey")
    until(lambda: not session.state.status.busy)
    rows = {row.method: row for row in session.state.survey.rows}
    assert "ZeroDivisionError" in rows["random"].refusal
    assert {name for name, row in rows.items() if not row.answer} == {"random", "focus", "qvs"}


def test_a_host_beyond_this_machine_warns_unless_there_is_a_login():
    hosts = ["127.0.0.1", "localhost", "::1", "0.0.0.0", "lab-server"]
    assert [bool(exposure(host, [])) for host in hosts] == [False, False, False, True, True]
    assert exposure("0.0.0.0", parse_logins(["jo:secret"])) is None
    with pytest.raises(ps.InputError, match=r"^Bad login: give USER:PASSWORD\.$"):
        parse_logins(["secret"])


@pytest.mark.slow
def test_the_first_screen_does_not_wait_for_torch():
    probe = """
import sys
from prunescope.app.cli.serve import ModelHost, ResultStore, build_site, model_name
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.session import Session
host = ModelHost([model_name(None)])
build_site(host, ResultStore(None))
assert describe(Session(host).state, host)["finished"]
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert "prunescope.app.page.server.bridge" in loaded
    assert {"torch", "transformers", "matplotlib.figure"}.isdisjoint(loaded)


def test_the_unpruned_run_has_the_sides_precision_and_the_lighter_side_comes_first(tiny_model):
    host, states = ModelHost([tiny_model], "cpu", None), []
    host.runtime().precision = lambda chosen: "bf16"
    session = Session(host)
    inputs.open_example(session, "Cat")
    session.stop()
    publish = session._publish
    session._publish = lambda state: (publish(state), states.append(state.shown))
    last = asked(session, tiles=None, percent=30, b={"method": "focus"}).shown
    first = next(shown for shown in states if shown.b.answer and shown.b.answer.run)
    assert first.a.overlay is None
    assert first.b.unpruned is None
    a, b = last.answers().values()
    runs = a.run, b.run, b.unpruned, b.rival[0]
    assert [run.recipe.encoder for run in runs] == ["bf16"] * 4
    assert [bool(run.batched) for run in runs] == [True, False, True, False]
    assert last.a.overlay.overlay.drift is None
    assert a.rival is None
