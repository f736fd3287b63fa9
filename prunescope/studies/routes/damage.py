"""What an encoder reduction costs on each split, with every cell weighing the same."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean, pstdev
from typing import get_args

import numpy as np

from prunescope.core.errors import InputError, unknown
from prunescope.core.recipe import Recipe
from prunescope.methods.framework.encoder import blocks_spec
from prunescope.records.questions import Question
from prunescope.records.routes import Route, Split
from prunescope.records.study import BASELINE, Arm, Interval
from prunescope.studies.routes.evolution import Damage, Damages
from prunescope.studies.splits import POINTS, cell_means, cells_of, flat, mean_over_cells, split
from prunescope.studies.statistics import POSITIVE, UNBOUNDED, Floats
from prunescope.studies.study import AnswerStudy


def spec_of(route: Route) -> str:
    return blocks_spec("skip", route)


def recipe_of(encoder: str | None) -> Recipe:
    return BASELINE.recipe.override(encoder=encoder)


class DamageScorer:
    def __init__(self, study: AnswerStudy, capability: str | None) -> None:
        self.study, self.capability, plan = study, capability, study.plan
        self.cells = cells_of(plan.questions)
        # 20, 20, 20 and 40% of the inputs.
        parts = split(plan.questions, plan.seed or 0, get_args(Split), (3, 0, 1, 2, 3))
        self.splits: dict[Split, list[Question]] = {name: flat(own) for name, own in parts.items()}
        self.labelled = all(question.answers for question in plan.questions)
        self._capability_of = {self.cells[q.id]: q.capability for q in plan.questions}
        if capability and capability not in (known := set(self._capability_of.values())):
            raise unknown("capability", capability, sorted(known))
        for name, questions in self.splits.items():
            if capability and all(question.capability != capability for question in questions):
                raise InputError(
                    f"Too few inputs have {capability!r} questions: the {name} split gets none."
                )

    def run(self, encoders: Sequence[str], split: Split) -> None:
        arms = [Arm(recipe_of(encoder)) for encoder in dict.fromkeys([None, *encoders])]
        title = f"Scoring {len(arms) - 1} routes on the {split} split"
        self.study.obtain(self.splits[split], arms, title)

    def judge(self, routes: Sequence[Route], *splits: Split) -> Damages:
        for name in splits:
            self.run([spec_of(route) for route in routes], name)
        questions = [question for name in splits for question in self.splits[name]]
        return {route: self._damage(self.by_cell(spec_of(route), questions)) for route in routes}

    def by_cell(self, encoder: str, questions: Sequence[Question]) -> dict[str, float]:
        return cell_means(self.harm(encoder, questions), questions, self.cells)

    def by_capability(self, encoder: str, questions: Sequence[Question]) -> dict[str, float]:
        cells = self.by_cell(encoder, questions)
        return {
            name: fmean(harm for cell, harm in cells.items() if self._capability_of[cell] == name)
            for name in sorted({self._capability_of[cell] for cell in cells})
        }

    def harm(self, encoder: str, questions: Sequence[Question]) -> Floats:
        """For each question: the points of accuracy lost, or with no labels, the KL."""
        values, arm = partial(self.study.values, questions), Arm(recipe_of(encoder))
        if not self.labelled:
            return values(arm, "kl")
        return 100 * (values(BASELINE, "score") - values(arm, "score"))

    def sealed(
        self, encoders: Sequence[str], rivals: Sequence[str] = ()
    ) -> tuple[float, Interval | None]:
        """The mean damage of ``encoders`` over the cells, less that of any ``rivals``."""
        questions = self.splits["sealed"]
        harm = np.mean([self.harm(encoder, questions) for encoder in encoders], axis=0)
        if rivals:
            harm -= np.mean([self.harm(encoder, questions) for encoder in rivals], axis=0)
        wanted = [self._targets(self.cells[question.id]) for question in questions]
        bounds = POINTS if self.labelled else UNBOUNDED if rivals else POSITIVE
        value, interval = mean_over_cells(
            np.where(wanted, harm, np.nan), questions, self.cells, bounds
        )
        return value, None if encoders == rivals else interval

    def collateral(self, encoders: Sequence[str]) -> float | None:
        """The sealed damage to the cells that the search is not for."""
        cells = [self.by_cell(encoder, self.splits["sealed"]) for encoder in encoders]
        others = [harm for one in cells for cell, harm in one.items() if not self._targets(cell)]
        return fmean(others) if others else None

    def _targets(self, cell: str) -> bool:
        return self.capability in (None, self._capability_of[cell])

    def _damage(self, by_cell: dict[str, float]) -> Damage:
        own = [harm for cell, harm in by_cell.items() if self._targets(cell)]
        others = [harm for cell, harm in by_cell.items() if not self._targets(cell)]
        return damage_of(own, (others or [0]) if self.capability else None)


def damage_of(cells: Sequence[float], others: Sequence[float] | None = None) -> Damage:
    """For a capability's route, ``others`` are the cells of every other capability."""
    mean, worst, spread = fmean(cells), max(cells), pstdev(cells)
    if others is None:
        return Damage((mean, worst, spread), 0.5 * mean + 0.3 * worst + 0.2 * spread)
    collateral = fmean(others)
    loss = 0.45 * mean + 0.3 * worst + 0.15 * collateral + 0.1 * spread
    return Damage((mean, worst, collateral, spread), loss)
