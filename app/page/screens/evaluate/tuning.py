"""A tuning's verdict, finalists and Pareto front, and its recipe to download or open."""

from pathlib import Path

import gradio as gr

from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.screens.widgets import Updates
from prunescope.app.page.session import Session
from prunescope.app.page.store import ResultStore
from prunescope.records.tuning import RECIPE_FILE, Tuning
from prunescope.viewers.markup import HTML, PAGE, data_url
from prunescope.viewers.reports import tuning as report


class TuningPart:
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
