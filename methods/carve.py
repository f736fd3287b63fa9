"""CARVE: anchors on representative slices, plus the tokens that differ from their neighbours.

Inner products of features run in torch; the bookkeeping on their results runs in NumPy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.errors import InputError
from prunescope.core.layout import TokenLayout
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
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import choice_knob, knob
from prunescope.methods.framework.signals import Signals

Floats = NDArray[np.float64]
_TINY = 1e-12


class TokenStack:
    """Tokens by slice: a scan's slices, a clip's frames, or a picture's tiles."""

    def __init__(self, signals: Signals, *, pooled: bool, nearer: bool) -> None:
        self.layout = layout = signals.layout
        self.slices = layout.token_ranges if layout.kind == "image" else layout.frame_ranges
        self.depth = len(self.slices)
        self.has_depth = layout.kind != "image" and self.depth > 1
        self.centres, self.token_width = _geometry(layout)
        self.saliency = unit_range(_to_numpy(signals["encoder_attention"]))

        self.in_air = _to_numpy(signals["body"]) < 0.5

        self._features = signals["features"]
        self._lengths = _to_numpy(self._features.norm(dim=1)).clip(_TINY)
        by_slice = self._features.split([len(tokens) for tokens in self.slices])
        means = torch.stack([features.mean(dim=0) for features in by_slice])
        self.mean_gram = _to_numpy(means @ means.T)
        unit_means = normalize(means, dim=1)
        self.change = (1 - _to_numpy((unit_means[:-1] * unit_means[1:]).sum(dim=1))).clip(0)
        residual = np.zeros(len(layout))
        if self.has_depth:
            residual = self._residual(signals["pooled_features" if pooled else "features"], nearer)
        self.mean_residual = np.array([residual[tokens].mean() for tokens in self.slices])
        self.novelty = unit_range(residual)

    def tokens_of(self, first: int, last: int) -> range:
        return range(self.slices[first].start, self.slices[last].stop)

    def gram(self, tokens: range) -> Floats:
        features = self._features[tokens.start : tokens.stop]
        return _to_numpy(features @ features.T)

    def cosines(self, tokens: range, others: NDArray[np.int64]) -> Floats:
        features = self._features
        products = features[tokens.start : tokens.stop] @ features[torch.as_tensor(others)].T
        lengths = np.outer(self._lengths[tokens], self._lengths[others])
        cosines: Floats = _to_numpy(products) / lengths
        return cosines

    def _residual(self, features: Tensor, nearer: bool) -> Floats:
        """How far each token is from itself on the next slices, above its slice's median."""
        lengths = _to_numpy(features.norm(dim=1)).clip(_TINY).reshape(self.depth, -1)
        products = [torch.linalg.vecdot(*pair) for pair in pairwise(features.chunk(self.depth))]
        step = 1 - _to_numpy(torch.stack(products)) / (lengths[:-1] * lengths[1:])
        # An end slice has one neighbour, so its one step counts twice.
        padded = np.concatenate([step[:1], step, step[-1:]])
        below, above = padded[:-1], padded[1:]
        residual: Floats = np.minimum(below, above) if nearer else (below + above) / 2
        return (residual - np.median(residual, axis=1, keepdims=True)).clip(0).ravel()


def _geometry(layout: TokenLayout) -> tuple[Floats, float]:
    """Token centres (N x 3) and the longer side of a token: in mm for a scan, else in pixels."""
    boxes = np.array([place.box for place in layout.places])
    slice_mm, row_mm, column_mm = layout.spacing or (0, 1, 1)
    boxes *= (column_mm, row_mm, column_mm, row_mm)
    width, height = (boxes[:, 2:] - boxes[:, :2]).min(axis=0)
    frames = np.array([place.frame for place in layout.places])
    # On a clip, one sampled frame counts as one token width.
    steps = np.unique(frames, return_inverse=True)[1]
    depth = frames * slice_mm if layout.spacing else steps * width
    return np.column_stack([depth, (boxes[:, :2] + boxes[:, 2:]) / 2]), max(width, height)


def cosine_to_mean(gram: Floats, members: NDArray[np.int64]) -> Floats:
    """Each member's cosine to the members' mean, from their inner products alone."""
    block = gram[np.ix_(members, members)]
    cosine: Floats = block.sum(axis=1) / np.sqrt((block.diagonal() * block.sum()).clip(_TINY))
    return cosine


def unit_range(values: object) -> Floats:
    """Min-max scaled to 0..1; all 0 if constant."""
    array = np.asarray(values, dtype=float)
    scaled: Floats = (array - array.min()) / max(np.ptp(array), _TINY)
    return scaled


def descending(values: Floats) -> NDArray[np.int64]:
    return np.argsort(-values, kind="stable")


def _to_numpy(values: Tensor) -> Floats:
    return values.cpu().double().numpy()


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
        stack = TokenStack(signals, pooled=self.pool_residual, nearer=self.nearer_neighbour)
        retrieval_budget = self._retrieval_budget(stack, keep)
        anchoring = self.anchor(stack, keep - retrieval_budget)
        retrieved = self._retrieve(stack, anchoring.anchors, retrieval_budget)
        scores = stack.novelty.tolist() if stack.has_depth else None
        return self.fold(stack, anchoring, retrieved, scores)

    def anchor(self, stack: TokenStack, budget: int, reserved: Sequence[int] = ()) -> Anchoring:
        """Place the anchors. No ``reserved`` token is taken while its slice has another."""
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
        self,
        stack: TokenStack,
        anchoring: Anchoring,
        retrieved: list[int],
        scores: list[float] | None,
    ) -> Selection:
        windows, cells, anchors = anchoring
        owner, weights = self._owners(stack, windows, anchors, retrieved)
        notes: tuple[Annotation, ...] = Roles(anchors, retrieved), Quadtree(cells)
        if stack.layout.kind != "image":
            notes += (DepthWindows(windows, stack.change.tolist()),)
        return Selection(sorted(anchors + retrieved), owner, weights, None, scores, notes)

    def _retrieval_budget(self, stack: TokenStack, keep: int) -> int:
        if self.ablation == "retrieval_only":
            if not stack.has_depth:
                raise InputError("CARVE's retrieval_only needs several slices or frames.")
            return keep
        retrieves = stack.has_depth and self.ablation != "anchors_only"
        return math.floor(self.retrieval_share * keep) if retrieves else 0

    def _depth_windows(self, stack: TokenStack, budget: int) -> list[DepthWindow]:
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

    def _representatives(self, stack: TokenStack, span: range, budget: int) -> list[int]:
        """The most typical slice of each of as many equal runs as the budget calls for."""
        per_slice = max(1, self.slice_share * len(stack.slices[span[0]]))
        count = min(len(span), math.ceil(budget / per_slice))
        runs = np.array_split(span, count) if count else []
        return [int(run[cosine_to_mean(stack.mean_gram, run).argmax()]) for run in runs]

    def _retrieve(self, stack: TokenStack, anchors: list[int], budget: int) -> list[int]:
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
        self,
        stack: TokenStack,
        windows: list[DepthWindow],
        anchors: list[int],
        retrieved: list[int],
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
    stack: TokenStack, index: int, budget: int, air_share: float, reserved: Sequence[int]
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
    stack: TokenStack, index: int, budget: int, usable: NDArray[np.bool_]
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
