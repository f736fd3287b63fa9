"""A sweep as it is stored. Reading one needs no model."""

from dataclasses import dataclass
from pathlib import Path

from prunescope.core.errors import unknown
from prunescope.core.files import read_versioned
from prunescope.core.recipe import Recipe
from prunescope.records.journal import RESULTS_FILE, Journal
from prunescope.records.questions import Question
from prunescope.records.sweep import (
    FORMAT_VERSION,
    PLAN_FILE,
    Failure,
    Plan,
    Result,
    read_failures,
    recipe_id,
)
from prunescope.studies.answers import Answers
from prunescope.studies.measuring import BASELINE


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    answers: Answers
    failures: list[Failure]

    @staticmethod
    def open(folder: Path) -> "Sweep":
        plan = read_versioned(folder / PLAN_FILE, Plan, "sweep", FORMAT_VERSION)
        code = plan.code
        if code is None:  # format 1 held one result for each question and recipe
            results = Journal(folder / RESULTS_FILE, Result).entries.values()
            code = {result.setting: result.code for result in results}
        answers = Answers(folder, plan.prompt_options, lambda recipe: code.get(recipe_id(recipe)))
        return Sweep(plan, answers, read_failures(folder))

    def recipe(self, id: str) -> Recipe:
        if id not in (recipes := {recipe_id(recipe): recipe for recipe in self.plan.recipes}):
            raise unknown("recipe", id, recipes)
        return recipes[id]

    def broken_by(self, recipe: Recipe) -> list[tuple[Question, Result, Result]]:
        """The questions that it made worse, or with no label, changed; and both results."""
        broken = []
        for question in self.plan.questions:
            own, full = (self.answers.result(question, one) for one in (recipe, BASELINE))
            if own and full and _is_worse(own, full):
                broken.append((question, own, full))
        return sorted(broken, key=lambda found: -found[1].kl)


def _is_worse(own: Result, unpruned: Result) -> bool:
    if own.score is None or unpruned.score is None:
        return not own.agrees
    return own.score < unpruned.score
