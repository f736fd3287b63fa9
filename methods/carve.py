"""CARVE: anchors on representative slices, plus the tokens that differ from their neighbours.

Shapes: Z slices (or frames, or tiles) of n tokens each, N = Z * n in all, of width F. Products
over F run in torch; the bookkeeping on their small results runs in NumPy.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.layout import Tile, TokenLayout
from prunescope.methods.base import Method, Signals
from prunescope.methods.knobs import knob
from prunescope.selection import (
    DROPPED,
    Cell,
    DepthWindow,
    DepthWindows,
    Quadtree,
    Roles,
    Selection,
)

Floats = NDArray[np.float64]
_TINY = 1e-12


@dataclass(frozen=True)
class Carve(Method):
    name = "carve"
    title = "CARVE (reconstruction)"
    summary = (
        "Places anchors on the representative slices of each depth window, retrieves tokens that "
        "differ from the neighbouring slices, and folds similar tokens into the anchors."
    )
    source = "A reconstruction: no code was released, and all defaults but one are ours."
    paper = "https://arxiv.org/abs/2608.04515"
    reads = ("features", "encoder_attention")
    score_meaning = "difference from the same place on the neighbouring slices"

    retrieval_share: float = knob(0.25, "The share of the budget for retrieval (rho).", (0, 0.9))
    window_threshold: float = knob(
        0.5, "A window ends where the change is this many deviations above its mean.", (-3, 5)
    )
    slice_share: float = knob(
        0.5, "The share of a slice that anchors fill before another slice is used.", (0.05, 1)
    )
    suppression_radius: float = knob(
        1.0, "Retrieved tokens lie more than this many token widths apart.", (0, 8)
    )
    backfill: bool = knob(True, "Make up what suppression leaves short of the budget.")
    fold_neighbours: int = knob(4, "How many nearby anchors a token may fold into.", (1, 32))
    fold_threshold: float = knob(0.5, "The least cosine at which a token folds.", (0, 1))

    def select(self, signals: Signals, keep: int) -> Selection:
        layout = signals.layout
        stack = _Stack(signals)
        retrieval_budget = math.floor(self.retrieval_share * keep) if stack.has_depth else 0
        windows = self._depth_windows(stack, keep - retrieval_budget)

        anchors: list[int] = []
        cells: list[Cell] = []
        for window in windows:
            shares = np.array_split(range(window.budget), len(window.representatives) or 1)
            for tile, share in zip(window.representatives, shares, strict=False):
                leaves, picks = _quadtree(stack, tile, len(share))
                cells += leaves
                anchors += picks
        anchors.sort()

        retrieved = self._retrieve(stack, anchors, retrieval_budget)
        owner, weights = self._fold(stack, windows, anchors, retrieved)
        annotations = (Roles(anchors, retrieved), Quadtree(cells))
        depth = () if layout.kind == "image" else (DepthWindows(windows, stack.change.tolist()),)
        return Selection(
            sorted(anchors + retrieved),
            owner,
            weights,
            scores=stack.novelty.tolist() if stack.has_depth else None,
            annotations=annotations + depth,
        )

    def _depth_windows(self, stack: "_Stack", budget: int) -> list[DepthWindow]:
        """Cut the stack where it changes most, and share the anchors among the parts."""
        change = stack.change
        cuts = np.arange(len(change))  # each tile of a picture is a window of its own
        if stack.has_depth:
            sharp = cuts[change > change.mean() + self.window_threshold * change.std()]
            cuts = np.sort(sharp[_descending(change[sharp])][: budget - 1])
        spans = [range(*ends) for ends in pairwise([0, *(cuts + 1).tolist(), stack.depth])]

        lengths = np.array([len(span) for span in spans])
        residuals = [stack.residual[span].mean() for span in spans]
        changes = [change[span[:-1]].mean() if len(span) > 1 else 0 for span in spans]
        logits = _unit_range(lengths) + _unit_range(residuals) + _unit_range(changes)
        budgets = _apportion(budget, np.exp(logits), lengths * stack.slice_tokens)
        return [
            DepthWindow(span[0], span[-1], share, self._representatives(stack, span, share))
            for span, share in zip(spans, budgets, strict=True)
        ]

    def _representatives(self, stack: "_Stack", span: range, budget: int) -> list[int]:
        """The most typical slice of each of as many equal runs as the budget calls for."""
        per_slice = max(1, self.slice_share * stack.slice_tokens)
        count = min(len(span), math.ceil(budget / per_slice))
        runs = np.array_split(span, count) if count else []
        return [int(run[_cosine_to_mean(stack.mean_gram, run).argmax()]) for run in runs]

    def _retrieve(self, stack: "_Stack", anchors: list[int], budget: int) -> list[int]:
        """The most novel of the other tokens, kept apart by non-maximum suppression."""
        others = np.setdiff1d(np.arange(len(stack.novelty)), anchors)
        ranked = others[_descending(stack.novelty[others])].tolist()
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

    def _fold(
        self, stack: "_Stack", windows: list[DepthWindow], anchors: list[int], retrieved: list[int]
    ) -> tuple[list[int], list[float]]:
        """Owners and weights that fold each leftover token into a near, similar anchor."""
        kept = anchors + retrieved
        owner, weights = np.full(len(stack.novelty), DROPPED), np.zeros(len(stack.novelty))
        for window in (window for window in windows if window.budget):
            span = slice(window.first * stack.slice_tokens, (window.last + 1) * stack.slice_tokens)
            local = np.array([anchor for anchor in anchors if span.start <= anchor < span.stop])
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


class _Stack:
    """What CARVE measures on its input, whatever the budget."""

    def __init__(self, signals: Signals) -> None:
        layout = signals.layout
        self.tiles = layout.tiles
        self.depth, self.slice_tokens = len(layout.tiles), len(layout.tiles[0])
        self.has_depth = layout.kind != "image" and self.depth > 1
        self.centres, self.token_width = _geometry(layout)
        self.saliency = _unit_range(_to_numpy(signals["encoder_attention"]))

        self._features = signals["features"]
        self._lengths = _to_numpy(self._features.norm(dim=1)).clip(_TINY)
        self.slices = self._features.view(self.depth, self.slice_tokens, -1)
        means = self.slices.mean(dim=1)
        self.mean_gram = _to_numpy(means @ means.T)
        unit_means = normalize(means, dim=1)
        self.change = (1 - _to_numpy((unit_means[:-1] * unit_means[1:]).sum(dim=1))).clip(0)
        self.residual = self._residual() if self.has_depth else np.zeros(self.slices.shape[:2])
        self.novelty = _unit_range(self.residual.ravel())

    def cosines(self, tokens: slice, others: NDArray[np.int64]) -> Floats:
        products = self._features[tokens] @ self._features[torch.as_tensor(others)].T
        cosines: Floats = _to_numpy(products) / np.outer(
            self._lengths[tokens], self._lengths[others]
        )
        return cosines

    def _residual(self) -> Floats:
        """Z x n: how far each token is from itself on the next slices, above its slice's median."""
        lengths = self._lengths.reshape(self.depth, -1)
        products = [torch.linalg.vecdot(here, there) for here, there in pairwise(self.slices)]
        step = 1 - _to_numpy(torch.stack(products)) / (lengths[:-1] * lengths[1:])
        # An end slice has one neighbour, so its one step counts twice.
        padded = np.concatenate([step[:1], step, step[-1:]])
        residual: Floats = (padded[:-1] + padded[1:]) / 2
        return (residual - np.median(residual, axis=1, keepdims=True)).clip(0)


def _geometry(layout: TokenLayout) -> tuple[Floats, float]:
    """Token centres (N x 3) and the longer side of a token: in mm for a scan, else in pixels."""
    boxes = np.array([place.box for place in layout.places])
    slice_mm, row_mm, column_mm = layout.spacing or (0, 1, 1)
    boxes *= (column_mm, row_mm, column_mm, row_mm)
    width, height = boxes[0, 2:] - boxes[0, :2]
    # On a clip, one sampled frame counts as one token width.
    depth = [p.frame * slice_mm if layout.spacing else p.tile * width for p in layout.places]
    return np.column_stack([depth, (boxes[:, :2] + boxes[:, 2:]) / 2]), max(width, height)


def _quadtree(stack: _Stack, tile: int, budget: int) -> tuple[list[Cell], list[int]]:
    """Split a slice best-first into ``budget`` cells; each cell's most salient token anchors it."""
    grid = stack.tiles[tile]
    start = tile * stack.slice_tokens
    saliency = stack.saliency[start : start + stack.slice_tokens]
    gram = _to_numpy(stack.slices[tile] @ stack.slices[tile].T)

    def priority(cell: Cell) -> float:
        members = _members(cell, grid)
        if len(members) == 1:
            return -math.inf
        heterogeneity = (1 - _cosine_to_mean(gram, members)).sum()
        return float(heterogeneity * (1 + saliency[members].mean()))

    def anchor(cell: Cell) -> int:
        members = _members(cell, grid)
        return int(members[saliency[members].argmax()])

    newest = [Cell(tile, 0, 0, grid.rows, grid.columns)]
    leaves = {newest[0]: 0.0}
    while len(leaves) < budget:
        best = min(leaves, key=lambda cell: (-leaves[cell], cell.top, cell.left))
        del leaves[best]
        newest = _split(best)
        leaves |= {cell: priority(cell) for cell in newest}
    weakest = sorted(map(anchor, newest), key=lambda token: (saliency[token], -token))
    anchors = set(map(anchor, leaves)) - set(weakest[: len(leaves) - budget])
    return list(leaves), [start + token for token in anchors]


def _split(cell: Cell) -> list[Cell]:
    def halves(start: int, stop: int) -> list[tuple[int, int]]:
        return list(pairwise(sorted({start, (start + stop + 1) // 2, stop})))

    return [
        Cell(cell.tile, top, left, bottom, right)
        for top, bottom in halves(cell.top, cell.bottom)
        for left, right in halves(cell.left, cell.right)
    ]


def _members(cell: Cell, grid: Tile) -> NDArray[np.int64]:
    ids = np.arange(len(grid)).reshape(grid.rows, grid.columns)
    return ids[cell.top : cell.bottom, cell.left : cell.right].ravel()


def _cosine_to_mean(gram: Floats, members: NDArray[np.int64]) -> Floats:
    """Each member's cosine to the members' mean, from their inner products alone."""
    block = gram[np.ix_(members, members)]
    cosine: Floats = block.sum(axis=1) / np.sqrt((block.diagonal() * block.sum()).clip(_TINY))
    return cosine


def _apportion(total: int, weights: Floats, caps: NDArray[np.int64]) -> list[int]:
    """One each while they last, then by largest remainder; what passes a cap is shared again."""
    shares = np.zeros(len(weights), dtype=int)
    shares[_descending(weights)[:total]] = 1
    while (left := total - shares.sum()) > 0:
        open_weights = np.where(shares < caps, weights, 0)
        remainder, whole = np.modf(left * open_weights / open_weights.sum())
        whole[_descending(remainder)[: left - int(whole.sum())]] += 1
        shares = np.minimum(shares + whole.astype(int), caps)
    return [int(share) for share in shares]


def _unit_range(values: object) -> Floats:
    """Min-max scaled to 0..1; all 0 if constant."""
    array = np.asarray(values, dtype=float)
    scaled: Floats = (array - array.min()) / max(np.ptp(array), _TINY)
    return scaled


def _descending(values: Floats) -> NDArray[np.int64]:
    return np.argsort(-values, kind="stable")


def _to_numpy(values: Tensor) -> Floats:
    return values.cpu().double().numpy()
