"""The Evaluate screen: start a sweep or the tuner, watch it, and open what it found."""

import gradio as gr

from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.evaluate.cohorts import CohortPart
from prunescope.app.page.screens.evaluate.form import Form
from prunescope.app.page.screens.evaluate.form_events import FormEvents
from prunescope.app.page.screens.evaluate.results import ResultsPart
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.sweep_runner import SweepRunner
from prunescope.viewers.markup import PAGE

_ABOUT = (
    "One input is only an example. A sweep runs methods and budgets over a file of questions, and "
    "gives accuracy with intervals, the cheapest recipe within a loss, and the questions it broke. "
    "The tuner searches for the fastest recipe that holds."
)


class EvaluateScreen:
    def __init__(self, runner: SweepRunner, visit: Visit) -> None:
        self._runner, self._visit = runner, visit
        widgets.report(PAGE.introduction("Evaluate", _ABOUT))
        self._form = Form()
        self._results = ResultsPart(runner, visit, self._form.fold)
        self._cohorts = CohortPart(visit)

    def listen(self, tab: gr.Tab) -> None:
        parts = self._form, self._results, self._cohorts
        opened = self._visit.keeps(tab, [control for part in parts for control in part.controls])
        self._cohorts.listen(opened)  # first, as it waits for no import
        form = FormEvents(self._form, self._runner, self._visit)
        self._results.listen(opened, form.listen(opened, self._results.deleted))
