"""CARVE: anchors on representative slices, plus the tokens that differ from their neighbours.

Inner products of features run in torch; the bookkeeping on their results runs in NumPy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prunescope.core.errors import InputError
from prunescope.core.selection import (
    DROPPED,
    Annotation,
    Cell,
    DepthWindow,
    DepthWindows,
    Quadtree,
    Roles,
    Selection,
)
from prunescope.methods.carve.stack import Floats, Stack, cosine_to_mean, descending, unit_range
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import choice_knob, knob
from prunescope.methods.framework.signals import Signals


class Anchoring(NamedTuple):
    windows: list[DepthWindow]
    cells: list[Cell]
    anchors: list[int]


@dataclass(frozen=True)
class Carve(Method):
    name = "carve"
    title = "CARVE (reconstruction)"
    summary = "Keeps anchors on typical slices, retrieves what they miss, and merges similar ones."
    source = "A reconstruction from a review of the paper, as no code was released."
    departures = "All defaults but the retrieval share are ours, and so are most formulas."
    paper = "https://arxiv.org/abs/2608.04515"
    reads = ("features", "pooled_features", "encoder_attention", "body")
    needs_all_tokens = True
    score_meaning = "difference from the same place on the neighbouring slices"

    retrieval_share: float = knob(0.25, "The share of the budget for retrieval (rho).", (0, 0.9))
    window_threshold: float = knob(
        0.5, "A window ends where the change is this many deviations above its mean.", (-3, 5)
    )
    slice_share: float = knob(
        0.5, "The share of a slice that anchors fill before another slice is used.", (0.05, 1)
    )
    suppression_radius: float = knob(
        0.5, "Retrieved tokens lie more than this many token widths apart.", (0, 8)
    )
    pool_residual: bool = knob(True, "Compare slices by each token's mean patch, not by all.")
    nearer_neighbour: bool = knob(True, "Use the more similar neighbouring slice, not the mean.")
    backfill: bool = knob(True, "Make up what suppression leaves short of the budget.")
    fold_neighbours: int = knob(4, "How many nearby anchors a token may fold into.", (1, 32))
    fold_threshold: float = knob(0.5, "The least cosine at which a token folds.", (0, 1))
    air_share: float = knob(
        0.1, "Under a crop to the body, the most anchors that may lie outside it.", (0, 1)
    )
    ablation: str = choice_knob(
        "Leave one part out. even_windows keeps the number of windows, and makes them equal.",
        *("none", "anchors_only", "retrieval_only", "no_folding", "even_windows"),
    )

    @property
    def exact(self) -> bool:
        return self.backfill

    def select(self, signals: Signals, keep: int) -> Selection:
        stack = Stack(signals, pooled=self.pool_residual, nearer=self.nearer_neighbour)
        retrieval_budget = self._retrieval_budget(stack, keep)
        anchoring = self.anchor(stack, keep - retrieval_budget)
        retrieved = self._retrieve(stack, anchoring.anchors, retrieval_budget)
        scores = stack.novelty.tolist() if stack.has_depth else None
        return self.fold(stack, anchoring, retrieved, scores)

    def anchor(self, stack: Stack, budget: int, reserved: Sequence[int] = ()) -> Anchoring:
        """No ``reserved`` token becomes an anchor while its slice has another to offer."""
        found = Anchoring(self._depth_windows(stack, budget), [], [])
        for window in found.windows:
            shares = np.array_split(range(window.budget), len(window.representatives) or 1)
            for index, share in zip(window.representatives, shares, strict=False):
                usable = candidates(stack, index, len(share), self.air_share, reserved)
                cells, picks = quadtree_anchors(stack, index, len(share), usable)
                found.cells.extend(cells)
                found.anchors.extend(picks)
        found.anchors.sort()
        return found

    def fold(
        self, stack: Stack, anchoring: Anchoring, retrieved: list[int], scores: list[float] | None
    ) -> Selection:
        windows, cells, anchors = anchoring
        owner, weights = self._owners(stack, windows, anchors, retrieved)
        notes: tuple[Annotation, ...] = Roles(anchors, retrieved), Quadtree(cells)
        if stack.layout.kind != "image":
            notes += (DepthWindows(windows, stack.change.tolist()),)
        return Selection(sorted(anchors + retrieved), owner, weights, None, scores, notes)

    def _retrieval_budget(self, stack: Stack, keep: int) -> int:
        if self.ablation == "retrieval_only":
            if not stack.has_depth:
                raise InputError("CARVE's retrieval_only needs several slices or frames.")
            return keep
        retrieves = stack.has_depth and self.ablation != "anchors_only"
        return math.floor(self.retrieval_share * keep) if retrieves else 0

    def _depth_windows(self, stack: Stack, budget: int) -> list[DepthWindow]:
        """Cut the stack where it changes most, and share the anchors among the parts."""
        change = stack.change
        cuts = np.arange(len(change))  # each tile of a picture is a window of its own
        if stack.has_depth:
            sharp = cuts[change > change.mean() + self.window_threshold * change.std()]
            cuts = np.sort(sharp[descending(change[sharp])][: max(0, budget - 1)])
            if self.ablation == "even_windows":
                cuts = np.arange(1, len(cuts) + 1) * stack.depth // (len(cuts) + 1) - 1
        spans = [range(*ends) for ends in pairwise([0, *(cuts + 1).tolist(), stack.depth])]

        lengths = np.array([len(span) for span in spans])
        residuals = [stack.mean_residual[span].mean() for span in spans]
        changes = [change[span[:-1]].mean() if len(span) > 1 else 0 for span in spans]
        logits = unit_range(lengths) + unit_range(residuals) + unit_range(changes)
        sizes = np.array([len(stack.tokens_of(span[0], span[-1])) for span in spans])
        # Weighed by size only on a picture, whose tiles need not be equal.
        budgets = _apportion(budget, np.exp(logits) * (1 if stack.has_depth else sizes), sizes)
        return [
            DepthWindow(span[0], span[-1], share, self._representatives(stack, span, share))
            for span, share in zip(spans, budgets, strict=True)
        ]

    def _representatives(self, stack: Stack, span: range, budget: int) -> list[int]:
        """The most typical slice of each of as many equal runs as the budget calls for."""
        per_slice = max(1, self.slice_share * len(stack.slices[span[0]]))
        count = min(len(span), math.ceil(budget / per_slice))
        runs = np.array_split(span, count) if count else []
        return [int(run[cosine_to_mean(stack.mean_gram, run).argmax()]) for run in runs]

    def _retrieve(self, stack: Stack, anchors: list[int], budget: int) -> list[int]:
        """The most novel of the other tokens, kept apart by non-maximum suppression."""
        others = np.setdiff1d(np.arange(len(stack.novelty)), anchors)
        last = stack.in_air & (self.air_share < 1)
        ranked = others[descending(np.where(last, -1, stack.novelty)[others])].tolist()
        radius = self.suppression_radius * stack.token_width + 1e-6
        retrieved: list[int] = []
        for token in ranked[: math.ceil(len(ranked) / 4)]:
            if len(retrieved) == budget:
                break
            chebyshev = np.abs(stack.centres[retrieved] - stack.centres[token]).max(axis=1)
            if (chebyshev > radius).all():
                retrieved.append(token)
        if self.backfill:
            taken = set(retrieved)
            retrieved += [token for token in ranked if token not in taken][: budget - len(taken)]
        return sorted(retrieved)

    def _owners(
        self, stack: Stack, windows: list[DepthWindow], anchors: list[int], retrieved: list[int]
    ) -> tuple[list[int], list[float]]:
        """Owners and weights that fold each leftover token into a near, similar anchor."""
        kept = anchors + retrieved
        owner, weights = np.full(len(stack.novelty), DROPPED), np.zeros(len(stack.novelty))
        for window in (w for w in windows if w.budget and self.ablation != "no_folding"):
            span = stack.tokens_of(window.first, window.last)
            local = np.array([anchor for anchor in anchors if anchor in span])
            offsets = stack.centres[span, None] - stack.centres[local]
            distance = np.linalg.norm(offsets, axis=2).round(6)  # so that equal distances tie
            nearest = np.sort(distance.argsort(axis=1, kind="stable")[:, : self.fold_neighbours])
            cosine = np.take_along_axis(stack.cosines(span, local), nearest, axis=1)
            best = np.take_along_axis(nearest, cosine.argmax(axis=1, keepdims=True), axis=1)
            eligible = cosine.max(axis=1) >= self.fold_threshold
            owner[span] = np.where(eligible, local[best[:, 0]], DROPPED)
            weights[span] = np.where(eligible, cosine.max(axis=1), 0)
        owner[kept], weights[kept] = kept, 1
        owned = owner != DROPPED
        weights[owned] /= np.bincount(owner[owned], weights[owned])[owner[owned]]
        return owner.tolist(), weights.tolist()


def _apportion(total: int, weights: Floats, caps: NDArray[np.int64]) -> list[int]:
    """One each while they last, then by largest remainder; what passes a cap is shared again."""
    shares = np.zeros(len(weights), dtype=int)
    shares[descending(weights)[:total]] = 1
    while (left := total - shares.sum()) > 0:
        open_weights = np.where(shares < caps, weights, 0)
        remainder, whole = np.modf(left * open_weights / open_weights.sum())
        whole[descending(remainder)[: left - int(whole.sum())]] += 1
        shares = np.minimum(shares + whole.astype(int), caps)
    return [int(share) for share in shares]


def candidates(
    stack: Stack, index: int, budget: int, air_share: float, reserved: Sequence[int]
) -> NDArray[np.bool_]:
    """Which tokens of slice ``index`` may be anchors: at least ``budget`` of them."""
    tokens = stack.slices[index]
    free = ~np.isin(tokens, reserved)
    usable = free & (~stack.in_air[tokens] | (air_share == 1))
    # The model reads much from a few tokens of air: a slice's last, and the most salient.
    ranked = descending(np.append(stack.saliency[tokens][:-1], np.inf))
    others = sorted(ranked[~usable[ranked]], key=lambda token: not free[token])
    allowed = min(int(air_share * budget), (free & ~usable).sum())
    usable[others[: max(allowed, budget - usable.sum())]] = True
    return usable


def quadtree_anchors(
    stack: Stack, index: int, budget: int, usable: NDArray[np.bool_]
) -> tuple[list[Cell], list[int]]:
    """Split slice ``index`` into ``budget`` cells. Each cell's most salient token anchors it."""
    layout, tokens = stack.layout, stack.slices[index]
    saliency, gram = stack.saliency[tokens], stack.gram(tokens)

    def members(cell: Cell) -> NDArray[np.int64]:
        tile = layout.tiles[cell.tile]
        ids = np.arange(len(tile)).reshape(tile.rows, tile.columns)
        first = layout.token_ranges[cell.tile].start - tokens.start
        inside = first + ids[cell.top : cell.bottom, cell.left : cell.right].ravel()
        return inside[usable[inside]]

    def priority(cell: Cell) -> float:
        if len(ids := members(cell)) == 1:
            return -math.inf
        heterogeneity = (1 - cosine_to_mean(gram, ids)).sum()
        return float(heterogeneity * (1 + saliency[ids].mean()))

    def anchor(cell: Cell) -> int:
        ids = members(cell)
        return int(ids[saliency[ids].argmax()])

    newest = [
        Cell(at, 0, 0, tile.rows, tile.columns)
        for at, tile in enumerate(layout.tiles)
        if layout.token_ranges[at].start in tokens
    ]
    newest = [cell for cell in newest if len(members(cell))]
    leaves = {cell: priority(cell) for cell in newest}
    while len(leaves) < budget:
        best = min(leaves, key=lambda cell: (-leaves[cell], cell.tile, cell.top, cell.left))
        del leaves[best]
        newest = [cell for cell in _split(best) if len(members(cell))]
        leaves |= {cell: priority(cell) for cell in newest}
    weakest = sorted(map(anchor, newest), key=lambda token: (saliency[token], -token))
    anchors = set(map(anchor, leaves)) - set(weakest[: len(leaves) - budget])
    return list(leaves), [tokens.start + token for token in anchors]


def _split(cell: Cell) -> list[Cell]:
    def halves(start: int, stop: int) -> list[tuple[int, int]]:
        return list(pairwise(sorted({start, (start + stop + 1) // 2, stop})))

    return [
        Cell(cell.tile, top, left, bottom, right)
        for top, bottom in halves(cell.top, cell.bottom)
        for left, right in halves(cell.left, cell.right)
    ]
