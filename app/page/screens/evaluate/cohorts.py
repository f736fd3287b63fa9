"""The Evaluate screen's part on real lesions: a cohort's recall, and a row for each lesion."""

from html import escape
from typing import Any

import gradio as gr

from prunescope.app.page import opening
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.screens.widgets import MENU, QUIET
from prunescope.app.page.session import Session
from prunescope.app.page.settings import SIDES
from prunescope.app.page.state import Input
from prunescope.app.page.store import ResultStore
from prunescope.core.errors import InputError
from prunescope.evaluation.lesions.cases import open_case
from prunescope.records.cohort import Cohort
from prunescope.records.sweep import recipe_id
from prunescope.viewers.reports import cohort as report
from prunescope.viewers.reports.tables import html_table


class CohortPart:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        with gr.Column(visible=False) as self._found:
            with gr.Row():
                self._name = gr.Dropdown([], label="Lesion cohort", elem_id="cohort", **MENU)
                self._sides = [
                    gr.Dropdown([], label=f"Open a lesion with, on side {side.upper()}", **MENU)
                    for side in SIDES
                ]
            self._recall = widgets.report(elem_id="recall")
            self._lesions = widgets.clickable(elem_id="lesions")

    def listen(self, tab: gr.Tab) -> None:
        listed = tab.select(self._list, self._name, [self._name, self._found], **QUIET)
        chosen = [self._name, *self._sides]
        for event in (listed.then, self._name.input):
            event(self._draw, chosen, [self._recall, self._lesions, *self._sides], **QUIET)
        self._visit.opens(self._lesions, self._open, chosen)

    def _list(self, chosen: str | None, request: gr.Request) -> list[Any]:
        names = list(self._visit.store(request).cohorts())
        return [widgets.offer(names, chosen), gr.update(visible=bool(names))]

    def _draw(
        self, name: str | None, a: str | None, b: str | None, request: gr.Request
    ) -> list[Any]:
        try:
            cohort = self._visit.store(request).open_cohort(name or "")
        except InputError as error:
            return [f"<p>{escape(str(error))}</p>" * bool(name), "", gr.skip(), gr.skip()]
        recipes = list(map(recipe_id, cohort.recipes))
        return [
            html_table(*report.recall_cells(cohort)) + widgets.hints(report.about(cohort)),
            f"<h4>A click opens a lesion under Inspect</h4>{report.lesion_table(cohort)}",
            widgets.offer(recipes, a),
            gr.update(choices=recipes, value=b if b in recipes else recipes[1 % len(recipes)]),
        ]

    def _open(
        self, session: Session, store: ResultStore, pick: str, name: str, a: str, b: str
    ) -> None:
        open_lesion(session, store.open_cohort(name), pick, a, b)


def open_lesion(session: Session, cohort: Cohort, pick: str, a: str, b: str) -> None:
    """``pick`` is ``CASE:LABEL``. The sides share one budget, which is that of ``a``."""
    from prunescope.evaluation.grid import shuffled_for  # only now, as it imports torch

    recipes = {recipe_id(recipe): recipe for recipe in cohort.recipes}
    picks = {
        f"{index}:{lesion.label}": (result, lesion)
        for index, result in enumerate(cohort.cases)
        for lesion in result.lesions
    }
    if pick not in picks or not {a, b} <= recipes.keys():
        raise InputError("That lesion or recipe is no longer in this cohort.")
    result, lesion = picks[pick]
    scan, mask = open_case(result.case)
    notices = ["The controls now repeat the cohort's run."]
    if (scan.fingerprint, mask.fingerprint) != (result.fingerprint, result.mask_fingerprint):
        notices.append("The scan or its labels have changed since, so the verdict may differ.")
    changes: dict[str, Any] = {"question": cohort.question}
    for side, name in reversed([*zip(SIDES, (a, b), strict=True)]):
        recipe = shuffled_for(result.fingerprint, recipes[name]).override(**cohort.shared)
        changes |= opening.recipe_settings(side, recipe, session.state.settings)
    if cohort.model in session.host.names:
        changes["model"] = cohort.model
    else:
        notices.append(f"It used another model: start the page with --model {cohort.model}")
    opening.open_input(session, Input(scan, mask, lesion=lesion.label), changes, notices)
