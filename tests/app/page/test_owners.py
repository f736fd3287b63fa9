"""Whose a sweep is, and what a shared server offers to whom."""

import json
import shutil

import pytest
from filelock import FileLock

from prunescope import InputError
from prunescope.app.cli.serve import result_store
from prunescope.app.page.evaluate import results
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Sessions
from prunescope.app.page.server.store import ResultStore
from prunescope.core.defaults import DEFAULT_MODEL
from prunescope.records.page_sweep import SETTINGS_FILE, UPLOAD_FOLDER, PageSweep
from tests.app.page.test_sharing import until
from tests.forms.writing import write
from tests.samples import STORED

ANA = "../ana/<b>"
"""A login that would do harm as a path or as HTML."""
CSV = b"image,question\nx.png,What?\n"


@pytest.fixture
def runner(monkeypatch):
    """Its sweeps do no work, and run until they are stopped."""

    def wait(_, job, *__):
        assert job.quiet_monitor().stop.wait(60)

    monkeypatch.setattr(SweepRunner, "_work", wait)
    monkeypatch.setattr(SweepRunner, "import_work", lambda _: None)
    yield (runner := SweepRunner(ModelHost(["m"])))
    if runner.running:
        runner._job.cancel()


@pytest.fixture
def shared(tmp_path):
    (root := tmp_path / "results").mkdir()
    return result_store(root, "0.0.0.0", [])


def start(runner, store, origin="upload"):
    upload = write(store.root.parent / "draft" / "secret.csv", CSV).parent
    settings = PageSweep(command="eval", origin=origin, questions="secret.csv", model="m")
    return runner.start(store, settings, upload)


def stop(runner, store, name):
    runner.stop(store, name)
    until(lambda: not runner.running)


@pytest.mark.parametrize(
    ("owner", "other"),
    [
        ((ANA, "one"), ("ben", "one")),
        ((None, "one"), (None, "two")),
        ((None, "one"), (None, None)),
    ],
)
def test_a_sweep_of_an_upload_is_its_owners_alone(runner, shared, owner, other):
    own, others = shared.seen_by(*owner), shared.seen_by(*other)
    name = start(runner, own)
    write(shared.root / name / "table.csv", CSV)
    write(shared.root / name / "routes-1.json", b"{}")
    assert list(own.sweeps()) == [name] == ["sweeps/secret-sweep-1"]
    assert others.sweeps() == {}
    assert [found for found in others.routes() if "secret" in found] == []
    assert own.tables() == {}, "a sweep of it would be open to all"

    runner.stop(others, name)
    assert not runner._job.cancelled
    stop(runner, own, name)
    for action in (runner.resume, runner.command, runner.delete):
        with pytest.raises(InputError, match="Unknown sweep"):
            action(others, name)
    runner.resume(shared.seen_by(*owner), name)
    assert runner.running == name


def test_no_reply_tells_another_login_of_a_running_sweep(runner, shared):
    name = start(runner, shared.seen_by(ANA, None))

    def told(login, chosen):
        store, form = shared.seen_by(login, None), {"sweep": chosen or ""}
        drawn = results.show(form, store, runner)
        return str([drawn, results.show(form | {"revision": drawn.revision}, store, runner)])

    assert "secret" in told(ANA, None)
    assert "Starting" in told(ANA, name)
    assert "secret" not in told("ben", None)
    assert "Starting" not in told("ben", name)
    with pytest.raises(InputError, match=r"^Another visitor's sweep is running"):
        start(runner, shared.seen_by("ben", None))


def test_only_its_owner_deletes_a_sweep_and_only_while_nothing_works_in_it(runner, shared):
    ana, ben = shared.seen_by(ANA, None), shared.seen_by("ben", None)
    stop(runner, ana, public := start(runner, ana, "example"))
    assert list(ben.sweeps()) == [public]
    with pytest.raises(InputError, match="Only whoever started"):
        runner.delete(ben, public)

    name = start(runner, ana)
    with pytest.raises(InputError, match="is running"):
        runner.delete(ana, name)
    stop(runner, ana, name)
    with FileLock(shared.root / name / ".lock"), pytest.raises(InputError, match="A command is"):
        runner.delete(ana, name)
    assert (shared.root / name / UPLOAD_FOLDER / "secret.csv").exists()
    runner.delete(ana, name)
    assert list(shared.root.glob("sweeps/*")) == [shared.root / public]


@pytest.mark.parametrize(
    "settings", [(STORED / "page-sweep-1.json").read_bytes(), b"{damaged", None]
)
def test_an_upload_of_no_known_owner_opens_only_for_a_lone_user(shared, settings):
    folder = shutil.copytree(STORED / "sweep-1", shared.root / "sweeps" / "old")
    write(folder / UPLOAD_FOLDER / "q.csv", CSV)
    if settings:
        write(folder / SETTINGS_FILE, settings)
    shutil.copytree(STORED / "sweep-1", shared.root / "by-command")
    lone = result_store(shared.root, "127.0.0.1", []).seen_by(None, "cookie")
    assert sorted(lone.sweeps()) == ["by-command", "sweeps/old"]
    for visitor in [("ana", None), (None, "cookie"), (None, None)]:
        assert list(shared.seen_by(*visitor).sweeps()) == ["by-command"]
        assert ResultStore(folder, None).seen_by(*visitor).sweeps() == {}


def test_a_sweep_stores_no_browsers_secret_and_needs_an_owner(runner, shared):
    with pytest.raises(InputError, match="Allow its cookie"):
        start(runner, shared.seen_by(None, None))
    name = start(runner, shared.seen_by(None, "the-secret"))
    stored = json.loads((shared.root / name / SETTINGS_FILE).read_text())
    assert "the-secret" not in stored["owner"]
    assert "owner" not in runner.command(shared.seen_by(None, "the-secret"), name)


@pytest.mark.parametrize(
    ("host", "logins", "offered"),
    [("127.0.0.1", [], ["q.csv"]), ("127.0.0.1", [("jo", "x")], []), ("0.0.0.0", [], [])],
)
def test_the_working_folder_is_offered_only_to_a_lone_user(
    tmp_path, monkeypatch, host, logins, offered
):
    monkeypatch.chdir(write(tmp_path / "q.csv", CSV).parent)
    assert list(result_store(None, host, logins).tables()) == offered


def test_one_logins_tabs_do_not_close_anothers(monkeypatch):
    monkeypatch.setenv("PRUNESCOPE_MAX_SESSIONS", "3")
    sessions = Sessions(ModelHost([DEFAULT_MODEL]))
    anas = sessions.get(("ana", "tab"))
    for tab in "1234":
        sessions.get(("ben", tab))
    assert sessions.get(("ana", "tab")) is anas
