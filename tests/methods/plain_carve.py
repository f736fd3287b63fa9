"""CARVE as docs/methods.md defines it, one token at a time."""

import math
import statistics

import numpy as np


def cos(a, b):
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def unit_range(values):
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 0 for value in values]


def even_parts(total, parts):
    return [total // parts + (part < total % parts) for part in range(parts)]


def plain_carve(f, compared, combine, attention, keep, spacing, radius):
    """``f`` is Z x Y x X x F, and ``spacing`` is between tokens. Returns roles, owners, tokens."""
    places = list(np.ndindex(f.shape[:3]))
    saliency = dict(zip(places, unit_range(attention.ravel().tolist()), strict=True))
    means = f.mean(axis=(1, 2))
    change = [1 - cos(means[z], means[z + 1]) for z in range(len(f) - 1)]
    residual = residuals(compared, combine)
    retrieval_budget = math.floor(keep / 4)
    windows = depth_windows(change, keep - retrieval_budget)

    anchors = []
    size = f[0, ..., 0].size
    budgets = share_out(keep - retrieval_budget, windows, residual, change, size)
    for window, budget in zip(windows, budgets, strict=True):
        count, start = min(len(window), math.ceil(budget / (size / 2))), 0
        for length, share in zip(
            even_parts(len(window), count), even_parts(budget, count), strict=True
        ):
            run, start = window[start : start + length], start + length
            typical = max(run, key=lambda z, run=run: cos(means[z], means[run].mean(axis=0)))
            anchors += quadtree(f, saliency, typical, share)

    def offsets(a, b):
        return [abs(i - j) * step for i, j, step in zip(a, b, spacing, strict=True)]

    ranked = sorted((p for p in places if p not in anchors), key=lambda p: -residual[p])
    retrieved = []
    for place in ranked[: math.ceil(len(ranked) / 4)]:
        if all(max(offsets(place, other)) > radius * max(spacing[1:]) for other in retrieved):
            retrieved.append(place)
    retrieved = (retrieved + [p for p in ranked if p not in retrieved])[:retrieval_budget]

    owner = {place: place for place in anchors + retrieved}
    sums = {place: [f[place], 1] for place in owner}
    for place in (p for p in places if p not in sums):
        window = next(window for window in windows if place[0] in window)
        local = sorted(anchor for anchor in anchors if anchor[0] in window)
        near = sorted(local, key=lambda a, p=place: round(math.hypot(*offsets(a, p)), 6))[:4]
        best = max(near, key=lambda a, p=place: cos(f[a], f[p]))
        if (c := cos(f[best], f[place])) >= 0.5:
            owner[place], sums[best] = best, [sums[best][0] + c * f[place], sums[best][1] + c]
    owners = [places.index(owner[p]) if p in owner else -1 for p in places]
    tokens = np.array([sums[p][0] / sums[p][1] for p in sorted(sums)])
    return sorted(map(places.index, anchors)), sorted(map(places.index, retrieved)), owners, tokens


def residuals(f, combine):
    raw = np.zeros(f.shape[:3])
    for z, y, x in np.ndindex(raw.shape):
        beside = [other for other in (z - 1, z + 1) if 0 <= other < len(f)]
        raw[z, y, x] = combine(1 - cos(f[z, y, x], f[other, y, x]) for other in beside)
    return np.array([np.maximum(plane - statistics.median(plane.ravel()), 0) for plane in raw])


def depth_windows(change, budget):
    threshold = statistics.mean(change) + 0.5 * statistics.pstdev(change)
    sharp = [gap for gap, value in enumerate(change) if value > threshold]
    cuts = sorted(sharp, key=lambda gap: -change[gap])[: budget - 1]
    windows = [[0]]
    for gap in range(len(change)):
        if gap in cuts:
            windows.append([])
        windows[-1].append(gap + 1)
    return windows


def share_out(budget, windows, residual, change, slice_size):
    measures = [
        [len(window) for window in windows],
        [residual[window].mean() for window in windows],
        [statistics.mean([change[z] for z in window[:-1]] or [0]) for window in windows],
    ]
    weights = np.exp(np.sum([unit_range(measure) for measure in measures], axis=0))
    caps = [len(window) * slice_size for window in windows]
    shares = [1] * len(windows)
    while left := budget - sum(shares):
        room = [w for w in range(len(windows)) if shares[w] < caps[w]]
        exact = {w: left * weights[w] / weights[room].sum() for w in room}
        spare = left - sum(map(math.floor, exact.values()))
        lucky = sorted(room, key=lambda w, exact=exact: -(exact[w] % 1))[:spare]
        for w in room:
            shares[w] = min(caps[w], shares[w] + math.floor(exact[w]) + (w in lucky))
    return shares


def quadtree(f, saliency, z, budget):
    def members(leaf):
        return [(z, y, x) for y in leaf[0] for x in leaf[1]]

    def priority(leaf):
        mean = np.mean([f[place] for place in members(leaf)], axis=0)
        spread = sum(1 - cos(f[place], mean) for place in members(leaf))
        return spread * (1 + statistics.mean(saliency[place] for place in members(leaf)))

    def halves(side):
        middle = math.ceil(len(side) / 2)
        return [half for half in (side[:middle], side[middle:]) if half]

    def anchor(leaf):
        return max(members(leaf), key=saliency.get)

    leaves, children = [(range(f.shape[1]), range(f.shape[2]))], []
    while len(leaves) < budget:
        best = max((leaf for leaf in leaves if len(members(leaf)) > 1), key=priority)
        children = [(rows, columns) for rows in halves(best[0]) for columns in halves(best[1])]
        leaves = [leaf for leaf in leaves if leaf != best] + children
    overshoot = sorted(map(anchor, children), key=saliency.get)[: len(leaves) - budget]
    return [anchor(leaf) for leaf in leaves if anchor(leaf) not in overshoot]
