"""The Evaluate screen's part on real lesions: a cohort's recall, and a row for each lesion."""

from prunescope.app.page.inspect import inputs
from prunescope.app.page.markup import CONTROLS
from prunescope.app.page.server.handlers import Reply, pick_option
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.state import Input
from prunescope.app.page.server.store import ResultStore
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.cohort import Cohort
from prunescope.records.study import Arm
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import lesions as report


def show(form: dict[str, str], store: ResultStore) -> Reply:
    names = {name: name for name in store.cohorts()}
    name = pick_option(form, "cohort", names)
    html = dict.fromkeys(["recall", "cohort-a", "cohort-b", "lesions"], "")
    try:
        html |= _drawn(store.open_cohort(name), form) if name else {}
    except InputError as error:
        html["recall"] = CONTROLS.failure(error)
    return Reply(html | {"cohort": CONTROLS.options(names, name)})


def _drawn(cohort: Cohort, form: dict[str, str]) -> dict[str, str]:
    recipes = {name: name for name in _recipes(cohort)}
    a = pick_option(form, "cohort_a", recipes)
    others = {name: name for name in sorted(_beside(cohort, a), key=lambda name: name == a)}
    recall = HTML.table(*report.recall_cells(cohort)) + HTML.hints(report.about(cohort))
    return {
        "recall": CONTROLS.conclusion(report.conclusion(cohort)) + recall,
        "cohort-a": CONTROLS.options(recipes, a),
        "cohort-b": CONTROLS.options(others, pick_option(form, "cohort_b", others)),
        "lesions": report.lesion_table(cohort),
    }


def open_lesion(session: Session, cohort: Cohort, pick: str, a: str, b: str) -> None:
    """Open a cohort's lesion under Inspect. ``pick`` is ``CASE:LABEL``."""
    from prunescope.questions.prompts import shuffled_for
    from prunescope.studies.lesions.cases import open_case

    recipes = _recipes(cohort)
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
    lent = inputs.pair_settings(first, second, first) | {"question": cohort.question}
    changes = {}
    if cohort.model in session.host.names:
        changes["model"] = cohort.model
    else:
        notices.append(f"It used another model: start the page with --model {cohort.model}")
    inputs.open_input(session, Input(scan, mask, lesion=lesion.label), changes, notices, lent)


def _beside(cohort: Cohort, a: str) -> list[str]:
    """The recipes that can be on side B, as the sides share one budget."""
    recipes = _recipes(cohort)
    budgets = Recipe(), Recipe(budget=recipes[a].budget)  # as recipes, since 1 is not 100%
    return [name for name, one in recipes.items() if Recipe(budget=one.budget) in budgets]


def _recipes(cohort: Cohort) -> dict[str, Recipe]:
    return {Arm(recipe).name: recipe for recipe in cohort.recipes}
