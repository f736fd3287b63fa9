"""The steps that methods share: dividing a budget, keeping the best, and merging the rest."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from prunescope.core.layout import TokenLayout
from prunescope.core.selection import (
    DROPPED,
    Annotation,
    Cuts,
    MergeStages,
    NeverEncoded,
    Ranking,
    Roles,
    Selection,
    Term,
)

_T = TypeVar("_T")

_V = TypeVar("_V")


def spread(count: int, length: int) -> list[int]:
    """The middles of ``count`` equal parts of ``range(length)``."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def interleave(sizes: Sequence[int]) -> list[int]:
    """The group of each pick, so that groups of these sizes fill at one rate at every budget."""
    due = [((pick + 0.5) / size, group) for group, size in enumerate(sizes) for pick in range(size)]
    return [group for _, group in sorted(due)]


def divide(count: int, sizes: Sequence[int]) -> list[int]:
    """Each group's part of ``count``, in proportion to its size."""
    parts = Counter(interleave(sizes)[:count])
    return [parts[group] for group in range(len(sizes))]


def nearest_to_zero(choices: Sequence[_T], excess: Callable[[_T], float]) -> _T:
    """The choice whose ``excess``, which must rise along them, is smallest in size."""
    above = bisect_left(choices, 0.0, key=excess)
    return min(choices[max(0, above - 1) : above + 1], key=lambda choice: abs(excess(choice)))


def apply_selection(selection: Selection, tokens: Tensor) -> Tensor:
    """N x D tokens -> the K x D that go on, with merged tokens added into their owners."""
    if selection.weights is None:
        return tokens[selection.kept]
    row = {token: index for index, token in enumerate(selection.kept)}
    owned = zip(selection.owner, range(len(tokens)), selection.weights, strict=True)
    terms = [term for term in (*owned, *selection.further_terms) if term[0] != DROPPED]
    # A matrix multiplication, where a scatter would add in a different order on each run on a GPU.
    merging = torch.zeros(len(row), len(tokens))
    rows, columns = [row[into] for into, _, _ in terms], [token for _, token, _ in terms]
    merging[rows, columns] = torch.tensor([float(weight) for _, _, weight in terms])
    return (merging.to(tokens.device) @ tokens.float()).to(tokens.dtype)


def drawn_on(layout: TokenLayout, places: Tensor) -> Selection:
    """A smaller input's tokens, as K x (frame, box), each at the nearest token of the full one."""
    small = places.cpu().numpy()
    full = np.array([(place.frame, *place.box) for place in layout.places])
    distance = cdist(small[:, 1:], full[:, 1:], "cityblock")
    elsewhere = small[:, :1] != full[:, 0]
    distance += elsewhere * (1 + distance.max())
    _, kept = linear_sum_assignment(distance)
    # The other tokens of a frame that was encoded were seen too, only more coarsely.
    owner = np.where(elsewhere.all(axis=0), DROPPED, kept[distance.argmin(axis=0)])
    owner[kept] = kept
    skipped = np.flatnonzero(owner == DROPPED).tolist()
    notes = (NeverEncoded(skipped),) if skipped else ()
    return replace(Selection.averaging(owner.tolist()), annotations=notes)


def compose_cuts(selections: Sequence[Selection], layers: Sequence[int]) -> Selection:
    """The fate of the first tokens, where each selection is among those that the last one kept."""
    first, *later = selections
    if not later:
        return first
    total = len(first.owner)
    present, owners, weights = list(range(total)), [list(range(total))], [1.0] * total
    for selection in selections:
        place = {token: index for index, token in enumerate(present)}
        shares = selection.weights or [1.0] * len(present)
        owner = [DROPPED] * total
        for token, held_by in enumerate(owners[-1]):
            if held_by != DROPPED and (into := selection.owner[place[held_by]]) != DROPPED:
                owner[token] = present[into]
            weights[token] *= shares[place[held_by]] if owner[token] != DROPPED else 0
        owners.append(owner)
        present = [present[index] for index in selection.kept]
    history = Cuts(list(layers), owners[1:])
    return Selection(present, owners[-1], weights, scores=first.scores, annotations=(history,))


def in_source_ids(selection: Selection, first: Selection) -> Selection:
    """``selection``, made among the tokens that ``first`` kept, in the ids of the whole input."""
    ids, total = first.kept, len(first.owner)

    def renamed(tokens: Iterable[int]) -> list[int]:
        return [DROPPED if token == DROPPED else ids[token] for token in tokens]

    def owners(owner: list[int]) -> list[int]:
        return _scattered(renamed(owner), ids, total, DROPPED)

    notes: list[Annotation] = []
    for note in selection.annotations:
        if isinstance(note, MergeStages | Cuts):
            notes.append(replace(note, owners=list(map(owners, note.owners))))
        elif isinstance(note, Roles):
            notes.append(Roles(renamed(note.anchors), renamed(note.retrieved)))
    weights, order, scores = selection.weights, selection.order, selection.scores
    return Selection(
        renamed(selection.kept),
        owners(selection.owner),
        weights and _scattered(weights, ids, total, 0.0),
        order and renamed(order),
        scores and _scattered(scores, ids, total, min(scores)),
        (*notes, *first.annotations),
        tuple(Term(ids[into], ids[token], w) for into, token, w in selection.further_terms),
    )


def _scattered(values: Sequence[_V], ids: Sequence[int], total: int, others: _V) -> list[_V]:
    """``total`` values: those given at their ``ids``, and ``others`` elsewhere."""
    given = dict(zip(ids, values, strict=True))
    return [given.get(token, others) for token in range(total)]


def ranking_in_source_ids(ranking: Ranking, first: Selection) -> Ranking:
    ids, total, scores, residuals = first.kept, len(first.owner), ranking.scores, None
    if ranking.residuals is not None:
        residuals = np.zeros((len(ranking.residuals), total), np.float32)
        residuals[:, ids] = ranking.residuals
    return replace(
        ranking,
        order=[ids[token] for token in ranking.order],
        scores=scores and _scattered(scores, ids, total, min(scores)),
        residuals=residuals,
        annotations=first.annotations,
    )
