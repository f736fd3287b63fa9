"""The one split of questions into parts that share no input, and the cells that it balances."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import TypeVar

import numpy as np

from prunescope.core.errors import InputError
from prunescope.methods.framework.selection import spread
from prunescope.questions import by_input
from prunescope.records.questions import Question
from prunescope.records.study import Interval, digest
from prunescope.studies.statistics import Floats, Mean

Inputs = list[list[Question]]
"""The questions about each input."""
POINTS = (-100, 100)
"""The bounds of a difference in accuracy."""
_LEAST_CELL = 20
_P = TypeVar("_P", bound=str)


def split(
    questions: Sequence[Question], seed: int, parts: Sequence[_P], turns: Sequence[int]
) -> dict[_P, Inputs]:
    """Share out each cell's inputs among ``parts``, as ``turns`` would deal them.

    They are shuffled by content, so added or reordered rows leave most inputs where they were.
    """
    groups = sorted(by_input(questions), key=lambda g: digest(seed, g[0].fingerprint or g[0].id))
    if len(groups) < len(parts):
        raise InputError(
            f"This needs questions on at least {len(parts)} inputs, one for each of its parts "
            f"({', '.join(parts)}), and these are on {len(groups)}."
        )
    cells = cells_of(questions)
    sizes = Counter(cells.values())
    rarest = [min((sizes[cells[q.id]], cells[q.id]) for q in group) for group in groups]
    dealer = cycle(turns)
    dealt = {cell: iter(sorted(islice(dealer, n))) for cell, n in sorted(Counter(rarest).items())}
    found: dict[_P, Inputs] = {part: [] for part in parts}
    for group, cell in zip(groups, rarest, strict=True):
        found[parts[next(dealt[cell])]].append(group)
    return found


def flat(inputs: Inputs) -> list[Question]:
    return [question for group in inputs for question in group]


def few(questions: Sequence[Question], count: int) -> list[Question]:
    """One question on each of ``count`` evenly spaced inputs, for each benchmark and kind."""
    seen = [question for question in questions if question.media] or questions
    chosen: list[Question] = []
    for sort in dict.fromkeys((question.benchmark, question.kind) for question in seen):
        groups = by_input(q for q in seen if (q.benchmark, q.kind) == sort)
        chosen += [groups[at][0] for at in spread(min(count, len(groups)), len(groups))]
    return chosen


def cells_of(questions: Sequence[Question]) -> dict[str, str]:
    """Each question's cell. Small cells are pooled, with their capability's largest if too few."""
    cells = {}
    for capability in {question.capability for question in questions}:
        own = [question for question in questions if question.capability == capability]
        sizes = Counter(question.source for question in own)
        large = [source for source, size in sizes.most_common() if size >= _LEAST_CELL]
        if 0 < sum(sizes[source] for source in sizes.keys() - set(large)) < _LEAST_CELL:
            large = large[1:]
        for question in own:
            apart = question.source in large and question.source
            cells[question.id] = f"{capability} / {question.source}" if apart else capability
    return cells


def cell_means(
    values: Floats, questions: Sequence[Question], cells: Mapping[str, str]
) -> dict[str, float]:
    """Each cell's mean of ``values``, which has one for each question."""
    own = np.array([cells[question.id] for question in questions])
    return {cell: float(values[own == cell].mean()) for cell in np.unique(own).tolist()}


def mean_over_cells(
    values: Floats, questions: Sequence[Question], cells: Mapping[str, str], bounds: Interval
) -> tuple[float, Interval | None]:
    """The mean over cells, with its interval. NaN marks a question that is left out."""
    sizes = Counter(cells[question.id] for question in questions)
    weights = [1 / sizes[cells[question.id]] for question in questions]
    inputs = [question.fingerprint for question in questions]
    value, interval = Mean(values, inputs, bounds, weights).estimate()
    return value or 0, interval
