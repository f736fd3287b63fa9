"""A sweep's results: its table and plots, its cheapest good recipe, and the questions it broke."""

from pathlib import Path
from typing import TYPE_CHECKING

import gradio as gr

from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.screens.widgets import MENU, Updates
from prunescope.app.page.session import Session
from prunescope.app.page.store import ResultStore, open_sweep
from prunescope.records.study import BASELINE
from prunescope.records.sweep import COSTS, Summary
from prunescope.viewers.markup import HTML, PAGE
from prunescope.viewers.reports import sweep as report

if TYPE_CHECKING:
    from prunescope.studies.sweep import Sweep

_SO_FAR = "These are the figures so far. A recipe is named when the sweep has finished."


def is_finished(folder: Path) -> bool:
    return (folder / "summary.json").exists()


class SweepPart:
    def __init__(self, visit: Visit, name: gr.Dropdown) -> None:
        with gr.Column(visible=False) as self._shown:
            with gr.Row(elem_classes="action"):
                with gr.Row(visible=False, scale=0, elem_id="advice-options") as self._options:
                    self._loss = gr.Number(
                        1, label="Allowed loss, in points", step=0.5, elem_id="loss"
                    )
                    costs = [(text, name) for name, text in COSTS.items()]
                    self._cost = gr.Dropdown(costs, label="Cheapest by", elem_id="cost-by", **MENU)
                self._advice = widgets.report(elem_id="advice")
            self._table = widgets.report(elem_id="sweep-table")
            with gr.Row():
                self._plots = {
                    axis: gr.Plot(container=False, min_width=480, elem_id=f"by-{axis}")
                    for axis in ("budget", "time")
                }
            with gr.Row():
                self._a = gr.Dropdown([], label="Questions broken by", elem_id="broken-by", **MENU)
                self._b = gr.Dropdown([], label="Beside it, on side B", elem_id="beside", **MENU)
            self._broken = widgets.clickable(elem_id="broken")
            self._groups = widgets.report(elem_id="sweep-groups")
        visit.opens(self._broken, self._open, [name, self._a, self._b])
        self.controls = [self._loss, self._cost, self._a, self._b]
        self.triggers = [self._loss.change, self._cost.input, self._a.input]
        self.outputs = [self._shown, self._table, self._options, self._advice, self._broken]
        self.outputs += [self._groups, self._a, self._b, *self._plots.values()]

    def hidden(self) -> Updates:
        return {self._shown: gr.update(visible=False)}

    def drawn(self, folder: Path, values: Updates) -> Updates:
        from prunescope.engine import exclusive  # only now, as it imports torch

        finished, (sweep, summary) = is_finished(folder), open_sweep(folder)
        if not summary.rows:
            return {}
        with exclusive():  # or drawing would slow the steps that are being timed
            figures = report.summary_plots(summary)
            updates = self._broken_by(sweep, values)
        for axis, plot in self._plots.items():
            updates[plot] = gr.update(value=figures.get(axis), visible=axis in figures)
        advice = self._advised(summary, values) if finished else _SO_FAR
        notes = HTML.hints([report.about(summary), *report.failure_lines(summary.failed)])
        table, *groups = report.summary_tables(summary)
        return updates | {
            self._shown: gr.update(visible=True),
            self._options: gr.update(visible=finished),
            self._advice: HTML.lead(advice) + notes,
            self._table: table,
            self._groups: PAGE.stacked(groups),
        }

    def _advised(self, summary: Summary, values: Updates) -> str:
        cost = values[self._cost]
        known = cost if summary.timed or cost != "first_token_ms" else None
        return report.advice(summary, values[self._loss] or 0, known)

    def _broken_by(self, sweep: "Sweep", values: Updates) -> Updates:
        from prunescope.app.page.tasks.sweep_questions import comparable

        names = {arm.key: arm.name for arm in sweep.plan.arms if arm != BASELINE}
        if not names:
            return {self._a: widgets.offer([], None), self._broken: ""}
        arm = sweep.arm(values[self._a] if values[self._a] in names else next(iter(names)))
        others = {other.key: other.name for other in comparable(sweep, arm)}
        return {
            self._a: widgets.offer(names, values[self._a]),
            self._b: widgets.offer({BASELINE.key: "unpruned"} | others, values[self._b]),
            self._broken: report.broken_table(sweep.broken_by(arm)),
        }

    def _open(
        self, session: Session, store: ResultStore, question: str, name: str, a: str, b: str
    ) -> None:
        from prunescope.app.page.tasks.sweep_questions import open_broken

        sweep, _ = open_sweep(store.sweep_folder(name))
        open_broken(session, sweep, question, a, b)
