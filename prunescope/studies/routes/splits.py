"""Cells of capability by source, and four splits that share no input."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from prunescope.core.errors import InputError
from prunescope.questions import by_input
from prunescope.records.questions import Question
from prunescope.records.routes import Split
from prunescope.records.sweep import Interval
from prunescope.studies.statistics import Floats, Mean

POINTS = (-100, 100)
"""The bounds of a difference in accuracy."""
_LEAST_CELL = 20
_DEALT: tuple[Split, ...] = ("sealed", "scout", "development", "selection", "sealed")


def cells_of(questions: Sequence[Question]) -> dict[str, str]:
    """By question id. A capability's small cells are pooled, with its largest if still too few."""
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


def split_by_input(questions: Sequence[Question], seed: int) -> dict[Split, list[Question]]:
    """20, 20, 20 and 40% of the inputs, dealt cell by cell so that every split gets of each."""
    groups, cells = by_input(questions), cells_of(questions)
    if len(groups) < (least := len(get_args(Split))):
        raise InputError(
            f"A route search needs questions on at least {least} inputs, one for each split, "
            f"and these are on {len(groups)}."
        )
    sizes = Counter(cells.values())
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: min((sizes[cells[q.id]], cells[q.id]) for q in group))
    splits: dict[Split, list[Question]] = {name: [] for name in get_args(Split)}
    for turn, group in enumerate(groups):
        splits[_DEALT[turn % len(_DEALT)]] += group
    return splits


def cell_means(
    values: Floats, questions: Sequence[Question], cells: Mapping[str, str]
) -> dict[str, float]:
    """``values`` has one for each question."""
    own = np.array([cells[question.id] for question in questions])
    return {cell: float(values[own == cell].mean()) for cell in np.unique(own).tolist()}


def mean_over_cells(
    values: Floats, questions: Sequence[Question], cells: Mapping[str, str], bounds: Interval
) -> tuple[float, Interval | None]:
    """With its interval. Every cell weighs the same, and NaN marks a question left out."""
    sizes = Counter(cells[question.id] for question in questions)
    weights = [1 / sizes[cells[question.id]] for question in questions]
    inputs = [question.fingerprint for question in questions]
    value, interval = Mean(values, inputs, bounds, weights).estimate()
    return value or 0, interval
