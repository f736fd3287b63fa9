"""The Evaluate screen's part on real lesions: a cohort's recall, and a row for each lesion."""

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
from prunescope.core.recipe import Recipe
from prunescope.records.cohort import Cohort
from prunescope.records.study import Arm
from prunescope.studies.lesions.cases import open_case
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import lesions as report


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
        self.controls = [self._name, *self._sides]

    def listen(self, opened: Any) -> None:
        listed = opened(self._list, self._name, [self._name, self._found], **QUIET)
        for event in (listed.then, self._name.input, self._sides[0].input):
            event(self._draw, self.controls, [self._recall, self._lesions, *self._sides], **QUIET)
        self._visit.opens(self._lesions, self._open, self.controls)

    def _list(self, chosen: str | None, request: gr.Request) -> list[Any]:
        names = list(self._visit.store(request).cohorts())
        return [widgets.offer(names, chosen), gr.update(visible=bool(names))]

    def _draw(
        self, name: str | None, a: str | None, b: str | None, request: gr.Request
    ) -> list[Any]:
        try:
            cohort = self._visit.store(request).open_cohort(name or "")
        except InputError as error:
            return [HTML.paragraphs([error] * bool(name)), "", gr.skip(), gr.skip()]
        recipes = [Arm(recipe).name for recipe in cohort.recipes]
        first = a if a in recipes else recipes[0]
        others = sorted(_beside(cohort, first), key=lambda name: name == first)
        return [
            HTML.table(*report.recall_cells(cohort)) + HTML.hints(report.about(cohort)),
            HTML.heading("A click opens a lesion under Inspect") + report.lesion_table(cohort),
            widgets.offer(recipes, a),
            widgets.offer(others, b),
        ]

    def _open(
        self, session: Session, store: ResultStore, pick: str, name: str, a: str, b: str
    ) -> None:
        open_lesion(session, store.open_cohort(name), pick, a, b)


def open_lesion(session: Session, cohort: Cohort, pick: str, a: str, b: str) -> None:
    """``pick`` is ``CASE:LABEL``."""
    from prunescope.questions.prompts import shuffled_for

    recipes = {Arm(recipe).name: recipe for recipe in cohort.recipes}
    picks = {
        f"{index}:{lesion.label}": (result, lesion)
        for index, result in enumerate(cohort.cases)
        for lesion in result.lesions
    }
    if pick not in picks or not {a, b} <= recipes.keys():
        raise InputError("That lesion or recipe is no longer in this cohort.")
    if b not in _beside(cohort, a):
        raise InputError(f"The sides share one budget, so {b} cannot be beside {a}.")
    result, lesion = picks[pick]
    scan, mask = open_case(result.case, result.fingerprint)
    notices = ["The controls now repeat the cohort's run."]
    if (scan.fingerprint, mask.fingerprint) != (result.fingerprint, result.mask_fingerprint):
        notices.append("The scan or its labels have changed since, so the verdict may differ.")
    shared = Recipe(sampling="even").override(**cohort.shared).to_dict()
    first, second = (
        shuffled_for(result.fingerprint, recipes[name]).override(**shared) for name in (a, b)
    )
    lent = opening.pair_settings(first, second, first) | {"question": cohort.question}
    changes = {}
    if cohort.model in session.host.names:
        changes["model"] = cohort.model
    else:
        notices.append(f"It used another model: start the page with --model {cohort.model}")
    opening.open_input(session, Input(scan, mask, lesion=lesion.label), changes, notices, lent)


def _beside(cohort: Cohort, a: str) -> list[str]:
    """The recipes that can be on side B, as the sides share one budget."""
    recipes = {Arm(recipe).name: recipe for recipe in cohort.recipes}
    budgets = Recipe(), Recipe(budget=recipes[a].budget)  # as recipes, since 1 is not 100%
    return [name for name, one in recipes.items() if Recipe(budget=one.budget) in budgets]
