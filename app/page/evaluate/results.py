"""The chosen sweep or tuning: its progress, and its results so far."""

import io
from functools import lru_cache
from pathlib import Path

from prunescope.app.page.evaluate.findings import comparable
from prunescope.app.page.evaluate.form import number
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.handlers import Reply, pick_option
from prunescope.app.page.server.jobs import Status
from prunescope.app.page.server.store import ResultStore
from prunescope.core.errors import InputError
from prunescope.engine import exclusive
from prunescope.methods.framework.serving_flags import serving_flags
from prunescope.questions import load_input
from prunescope.records.page_sweep import SETTINGS_FILE
from prunescope.records.study import BASELINE
from prunescope.records.sweep import COSTS, PLAN_FILE, Summary
from prunescope.records.tuning import RECIPE_FILE, TUNING_FILE, Tuning
from prunescope.studies.sweep import Sweep
from prunescope.viewers.figures.plots import quality_plot
from prunescope.viewers.markup import HTML, data_url
from prunescope.viewers.reports import sweep as sweep_report
from prunescope.viewers.reports import tuning as tuning_report
from prunescope.viewers.shapes.frames import thumbnail_of

_POLL_SECONDS, _MOST_BROKEN = 1, 2000
_PAUSED = " · paused while a visitor uses the model"
_STOPPED = "Stopped before the end. Every answer so far is kept."
_ELSEWHERE = "Not finished. It was started by a command, and the same command resumes it."
_SO_FAR = "These are the figures so far. A recipe is named when the sweep has finished."
_AXES = {"budget": "by tokens", "time": "by time"}
_REGIONS = (
    *("sweep-buttons", "sweep-status", "sweep-command", "advice", "cost-by", "axis"),
    *("sweep-plot", "broken-by", "beside", "broken", "sweep-table"),
)
_PAGE = macros("evaluate/evaluate")


def show(form: dict[str, str], store: ResultStore, runner: SweepRunner) -> Reply:
    """The chosen result. It reads no file while the revision stays, so as not to slow a timing."""
    revision, running = runner.revision(store), runner.running_in(store)
    if form.get("revision") == revision:
        progress = _status(store, runner, form.get("sweep", ""))
        return Reply({"sweep-status": progress} if progress else {}, _POLL_SECONDS, revision)
    folders = store.sweeps()
    names = {name: name for name in sorted(folders, key=lambda name: name != running)}
    name = pick_option(form, "sweep", names)
    html = dict.fromkeys(_REGIONS, "") | {"sweep": CONTROLS.options(names, name)}
    try:
        if name:
            html |= _head(store, runner, name, folders[name])
            html |= _results(folders[name], form | {"sweep": name})
    except InputError as error:
        html["sweep-status"] = CONTROLS.failure(error)
    return Reply(html, _POLL_SECONDS, revision)


def _head(store: ResultStore, runner: SweepRunner, name: str, folder: Path) -> dict[str, str]:
    own, running = (folder / SETTINGS_FILE).exists(), runner.running_in(store) == name
    finished = _is_finished(folder)
    idle = "Finished." if finished else _STOPPED if own else _ELSEWHERE
    return {
        "sweep-buttons": _PAGE.buttons(
            name,
            stop=running,
            resume=own and not finished and not running,
            delete=store.may_delete(folder) and not running,
        ),
        "sweep-status": _status(store, runner, name) or CONTROLS.status(Status(idle)),
        "sweep-command": _PAGE.command(runner.command(store, name)) if own else "",
    }


def _is_finished(folder: Path) -> bool:
    if (folder / TUNING_FILE).exists():
        return bool(Tuning.open(folder).verdict)
    return (folder / "summary.json").exists()


def _status(store: ResultStore, runner: SweepRunner, name: str) -> str:
    """Its progress or its failure, if it was the last to run."""
    if not (latest := runner.latest_in(store)) or latest.name != name:
        return ""
    if latest.status.busy:
        text = latest.status.text + _PAUSED * runner.host.queue.busy
        return CONTROLS.status(Status(text, busy=True), latest.share_done)
    return CONTROLS.status(latest.status) if latest.status.failed else ""


def _results(folder: Path, form: dict[str, str]) -> dict[str, str]:
    with exclusive():  # or drawing would slow the steps that are being timed
        if (folder / TUNING_FILE).exists():
            return _tuning(folder)
        return _sweep(folder, form) if (folder / PLAN_FILE).exists() else {}


def _tuning(folder: Path) -> dict[str, str]:
    tuning = Tuning.open(folder)
    lead, *rest = tuning_report.verdict(tuning)
    advice = CONTROLS.conclusion(lead) + HTML.paragraphs(rest)
    if tuning.recipe and (file := folder / RECIPE_FILE).exists():
        advice += _PAGE.recipe_actions(file.name, data_url(file.read_bytes(), "application/json"))
    html = {
        "advice": advice,
        "sweep-table": tuning_report.details(tuning, serving_flags(tuning.chosen)),
    }
    if any(trial.loss for trial in tuning.trials):
        html["sweep-plot"] = CONTROLS.plot(tuning_report.pareto_plot(tuning), "Loss against speed")
    return html


def _sweep(folder: Path, form: dict[str, str]) -> dict[str, str]:
    sweep, summary = open_sweep(folder)
    if not summary.rows:
        return {}
    axes = {name: text for name, text in _AXES.items() if summary.timed or name != "time"}
    axis = pick_option(form, "axis", axes)
    notes = [sweep_report.about(summary), *sweep_report.failure_lines(summary.failed)]
    html = {
        "advice": CONTROLS.conclusion(_SO_FAR),
        "axis": CONTROLS.options(axes, axis),
        "sweep-plot": CONTROLS.plot(quality_plot(summary, axis), f"Quality {axes[axis]}"),
        "sweep-table": HTML.hints(notes) + "".join(sweep_report.summary_tables(summary)),
    }
    if _is_finished(folder):
        html |= _advice(summary, form)
    return html | _broken(sweep, form)


def _advice(summary: Summary, form: dict[str, str]) -> dict[str, str]:
    costs = {
        name: text for name, text in COSTS.items() if summary.timed or name != "first_token_ms"
    }
    cost = pick_option(form, "cost", costs)
    try:
        loss = number("The allowed loss", form.get("loss", "1"), float) or 0
        advice = CONTROLS.conclusion(sweep_report.advice(summary, loss, cost))
    except InputError as error:
        advice = CONTROLS.failure(error)
    return {"advice": advice, "cost-by": CONTROLS.options(costs, cost)}


def _broken(sweep: Sweep, form: dict[str, str]) -> dict[str, str]:
    names = {arm.key: arm.name for arm in sweep.plan.arms if arm != BASELINE}
    if not names:
        return {}
    arm = sweep.arm(pick_option(form, "broken_by", names))
    others = {BASELINE.key: "unpruned"} | {one.key: one.name for one in comparable(sweep, arm)}
    broken = sweep.broken_by(arm)
    return {
        "broken-by": CONTROLS.options(names, arm.key),
        "beside": CONTROLS.options(others, pick_option(form, "beside", others)),
        "broken": _PAGE.broken(form["sweep"], broken[:_MOST_BROKEN], len(broken)),
    }


def thumbnail(folder: Path, id: str) -> bytes:
    """A small JPEG of a question's input."""
    found = [question for question in open_sweep(folder)[0].plan.questions if question.id == id]
    if not found:
        raise InputError("That question is no longer in this sweep.")
    with exclusive():
        thumbnail_of(load_input(found[0])).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def open_sweep(folder: Path) -> tuple[Sweep, Summary]:
    return read_sweep(folder, tuple(path.stat().st_mtime_ns for path in folder.glob("*.json*")))


@lru_cache(maxsize=2)
def read_sweep(folder: Path, changed: tuple[int, ...]) -> tuple[Sweep, Summary]:
    """A sweep and its summary, which take seconds, so are kept until the files ``changed``."""
    with exclusive():
        sweep = Sweep.open(folder)
        return sweep, sweep.summary("random")
