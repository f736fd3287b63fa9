"""The chosen sweep or tuning: its progress, Stop, Resume and Delete, and its results so far."""

import secrets
from pathlib import Path
from typing import Any

import gradio as gr

from prunescope.app.page.jobs import Status
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.evaluate.sweep import SweepPart, is_finished
from prunescope.app.page.screens.visit import Visit, refusing
from prunescope.app.page.screens.widgets import MENU, QUIET, Updates
from prunescope.app.page.session import Session
from prunescope.app.page.store import ResultStore
from prunescope.app.page.sweep_runner import Activity, SweepRunner
from prunescope.core.errors import InputError
from prunescope.records import tuning
from prunescope.records.page_sweep import SETTINGS_FILE
from prunescope.records.sweep import PLAN_FILE
from prunescope.records.tuning import RECIPE_FILE, Tuning
from prunescope.viewers.markup import HTML, PAGE, data_url
from prunescope.viewers.reports import tuning as report

_POLL_SECONDS = 1
_PAUSED = " · paused while a visitor uses the model"
_STOPPED = "Stopped before the end. Every answer so far is kept."
_ELSEWHERE = "Not finished. It was started by a command, and the same command resumes it."


class ResultsPart:
    def __init__(self, runner: SweepRunner, visit: Visit, form: gr.Accordion) -> None:
        """The ``form`` is folded away while there is a running sweep to look at."""
        self._runner, self._visit, self._form = runner, visit, form
        self._timer = gr.Timer(_POLL_SECONDS, active=False)
        self._revision = gr.Textbox(visible="hidden")
        button: dict[str, Any] = {"size": "md", "scale": 0, "min_width": 100, "visible": False}
        with gr.Column(visible=False, elem_id="results") as self._found:
            with gr.Row(elem_classes="action"):
                self._name = gr.Dropdown(
                    [],
                    label="Sweep or tuning",
                    container=False,
                    scale=0,
                    min_width=360,
                    elem_id="sweep",
                    **MENU,
                )
                self._stop = gr.Button("Stop", elem_id="stop-sweep", **button)
                self._resume = gr.Button("Resume", elem_id="resume-sweep", **button)
                self._delete = gr.Button("Delete…", elem_id="delete-sweep", **button)
                self._status = widgets.report(elem_id="sweep-status", elem_classes="status")
            with gr.Row(visible=False, elem_id="deleting", elem_classes="action") as self._deleting:
                self._sure = widgets.report()
                button["visible"] = True
                confirm = gr.Button("Delete", variant="stop", elem_id="confirm-delete", **button)
                self._keep = gr.Button("Keep it", elem_id="keep-sweep", **button)
            self._command = widgets.report(elem_id="sweep-command")
            self._sweep = SweepPart(visit, self._name)
            self._tuning = TuningPart(visit, self._name)
        self.controls = [self._name, *self._sweep.controls]
        self._named = gr.Textbox(visible="hidden")
        """The sweep that the confirmation names, whatever the menu shows by now."""
        once: dict[str, Any] = QUIET | {"trigger_mode": "once"}
        self.deleted = confirm.click(self._remove, self._named, self._deleting, **once).success

    def listen(self, opened: Any, started: Any) -> None:
        listing = [self._name, self._found, self._form]
        listed = opened(self._list, self._name, listing, **QUIET)
        new = started(self._list_started, None, listing, **QUIET)
        left = self.deleted(self._list, self._name, listing, **QUIET)
        resumed = self._resume.click(self._go_on, self._name, **QUIET)
        self._stop.click(self._halt, self._name, **QUIET)
        asking = [self._deleting, self._sure, self._named]
        self._delete.click(_ask_to_confirm, self._name, asking, **QUIET)
        withdrawn = [self._keep.click, self._name.change, self._resume.click]
        gr.on(withdrawn, lambda: gr.update(visible=False), None, self._deleting, **QUIET)
        polled = [self._status, self._revision]
        self._timer.tick(self._poll, self._name, polled, queue=False, **QUIET)
        # All through one event, so that an earlier drawing never lands on a later one.
        for event in (listed.then, new.then, left.then, resumed.then):
            event(lambda: secrets.token_hex(8), None, self._revision, **QUIET)
        own = [self._status, self._stop, self._resume, self._delete, self._command, self._timer]
        gr.on(
            [self._name.input, self._revision.change, *self._sweep.triggers],
            self._draw,
            set(self.controls),
            [*own, *self._sweep.outputs, *self._tuning.outputs],
            **QUIET,
        )

    def _list(self, chosen: str | None, request: gr.Request) -> list[Any]:
        store = self._visit.store(request)
        names, running = list(store.sweeps()), self._runner.running_in(store)
        name = next((name for name in (chosen, running, *names) if name in names), None)
        form = gr.update(open=False) if running and name == running else gr.skip()
        return [gr.update(choices=names, value=name), gr.update(visible=bool(names)), form]

    def _list_started(self, request: gr.Request) -> list[Any]:
        latest = self._runner.latest_in(self._visit.store(request))
        return self._list(latest.name if latest else None, request)

    def _go_on(self, name: str, request: gr.Request) -> None:
        with refusing():
            self._runner.resume(self._visit.store(request), name)

    def _halt(self, name: str, request: gr.Request) -> None:
        self._runner.stop(self._visit.store(request), name)

    def _remove(self, name: str, request: gr.Request) -> Any:
        with refusing():
            self._runner.delete(self._visit.store(request), name)
        return gr.update(visible=False)

    def _poll(self, name: str | None, request: gr.Request) -> list[Any]:
        """It reads no file."""
        store = self._visit.store(request)
        latest, running = self._runner.latest_in(store), self._runner.running_in(store)
        if not (latest and running and running == name):
            return [gr.skip(), f"{running} is running"]
        return [self._progress(latest), f"{latest.revision}"]

    def _draw(self, values: Updates, request: gr.Request) -> Updates:
        store = self._visit.store(request)
        name, running = values[self._name], self._runner.running_in(store)
        updates: Updates = {self._timer: gr.Timer(active=bool(running)), self._command: ""}
        updates |= self._sweep.hidden() | self._tuning.hidden()
        resumable = deletable = False
        try:
            folder = store.sweep_folder(name or "")
            if own := (folder / SETTINGS_FILE).exists():
                updates[self._command] = PAGE.command(self._runner.command(store, name))
            tuned = (folder / tuning.TUNING_FILE).exists() and tuning.Tuning.open(folder).verdict
            finished = is_finished(folder) or bool(tuned)
            resumable = own and not finished and running != name
            deletable = store.may_delete(folder) and running != name
            updates[self._status] = self._status_of(store, name, finished=finished, own=own)
            updates |= self._results(folder, values)
        except InputError as error:
            updates[self._status] = PAGE.status(Status(str(error), failed=True))
        updates[self._stop] = gr.update(visible=bool(running) and running == name)
        updates[self._delete] = gr.update(visible=deletable)
        return updates | {self._resume: gr.update(visible=resumable)}

    def _status_of(self, store: ResultStore, name: str, *, finished: bool, own: bool) -> str:
        latest = self._runner.latest_in(store)
        if latest and latest.name == name and latest.status.busy:
            return self._progress(latest)
        if latest and latest.name == name and latest.status.failed:
            return PAGE.status(latest.status)
        return PAGE.status(Status("Finished." if finished else _STOPPED if own else _ELSEWHERE))

    def _progress(self, activity: Activity) -> str:
        text = activity.status.text + _PAUSED * self._runner.host.queue.busy
        return PAGE.status(Status(text, busy=True), activity.share_done)

    def _results(self, folder: Path, values: Updates) -> Updates:
        self._runner.import_work()
        if (folder / tuning.TUNING_FILE).exists():
            return self._tuning.drawn(folder)
        if (folder / PLAN_FILE).exists():
            return self._sweep.drawn(folder, values)
        return {}


def _ask_to_confirm(name: str) -> list[Any]:
    return [gr.update(visible=True), PAGE.deleting(name), name]


class TuningPart:
    """A tuning's verdict, finalists and Pareto front, and its recipe to download or open."""

    def __init__(self, visit: Visit, name: gr.Dropdown) -> None:
        with gr.Column(visible=False) as self._shown:
            self._verdict = widgets.clickable(elem_id="tuning-verdict")
            with gr.Row():
                with gr.Column(scale=5, min_width=480):
                    self._details = widgets.report(elem_id="tuning-details")
                with gr.Column(scale=3, min_width=360):
                    self._front = gr.Plot(container=False, elem_id="tuning-front")
        visit.opens(self._verdict, self._open, [name])
        self.outputs = [self._shown, self._verdict, self._details, self._front]

    def hidden(self) -> Updates:
        return {self._shown: gr.update(visible=False)}

    def drawn(self, folder: Path) -> Updates:
        from prunescope.engine import exclusive  # only now, as these import torch
        from prunescope.methods.framework.serving_flags import serving_flags

        tuning = Tuning.open(folder)
        lead, *rest = report.verdict(tuning)
        verdict = HTML.lead(lead) + HTML.paragraphs(rest)
        if tuning.recipe and (file := folder / RECIPE_FILE).exists():
            verdict += PAGE.recipe_actions(
                file.name, data_url(file.read_bytes(), "application/json")
            )
        with exclusive():  # or drawing would slow the steps that are being timed
            front = report.pareto_plot(tuning)
        return {
            self._shown: gr.update(visible=True),
            self._verdict: verdict,
            self._details: report.details(tuning, serving_flags(tuning.chosen)),
            self._front: gr.update(value=front, visible=any(t.loss for t in tuning.trials)),
        }

    def _open(self, session: Session, store: ResultStore, _: str, name: str) -> None:
        from prunescope.app.page.tasks.sweep_questions import open_tuned

        open_tuned(session, store.sweep_folder(name))
