"""What several methods do with tokens' likeness: greedy picks, density peaks and redundancy."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.selection import interleave
from prunescope.methods.framework.signals import Signals

Gains = Generator[Tensor, Tensor, None]
"""Yields every token's gain, and is sent the pick, as a tensor of one index."""

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class GreedyMethod(Method):
    nested = True
    score_meaning = "gain at the first pick"

    @abstractmethod
    def gains(self, signals: Signals) -> list[Gains]:
        """One over all tokens, or one for each tile. Tiles' picks interleave, so that they nest."""

    def select(self, signals: Signals, keep: int) -> Selection:
        groups = self.gains(signals)
        first_gains = [next(group) for group in groups]
        sequence = interleave([len(gains) for gains in first_gains])[:keep]
        shares, start, picks = Counter(sequence), 0, []
        for index, (group, gains) in enumerate(zip(groups, first_gains, strict=True)):
            picks.append(iter((start + _pick(group, gains, shares[index])).tolist()))
            start += len(gains)
        order = [next(picks[index]) for index in sequence]
        return Selection.keeping(order, start, ordered=True, scores=torch.cat(first_gains).tolist())


def coverage_gains(affinity: Tensor, weights: Tensor | float = 1) -> Gains:
    """Facility location. Candidate ``v`` would cover target ``u`` by ``affinity[u, v]``."""
    covered = torch.zeros_like(affinity[:, :1])
    gains = affinity.relu().sum(dim=0)
    while True:
        offer = affinity[:, (yield gains * weights)]
        if affinity.is_cpu:
            # Few targets gain from a late pick. Finding them would make a GPU wait for the host.
            better = (offer > covered)[:, 0].nonzero()[:, 0]
            lost = affinity[better].clamp_(covered[better], offer[better]).sub_(covered[better])
            gains = gains - lost.sum(dim=0)
            covered = covered.maximum(offer)
        else:
            covered = covered.maximum(offer)
            gains = (affinity - covered).relu_().sum(dim=0)


def _pick(group: Gains, gains: Tensor, count: int) -> Tensor:
    picks = torch.empty(count, dtype=torch.long, device=gains.device)
    unpicked = torch.ones_like(gains, dtype=torch.bool)
    for step in range(count):
        pick = gains.where(unpicked, -torch.inf).argmax(dim=0, keepdim=True)
        unpicked.index_fill_(0, pick, False)
        picks[step : step + 1] = pick
        gains = group.send(pick)
    group.close()
    return picks


def distances(tokens: Tensor) -> Tensor:
    """n x n: Euclidean distance over the root of the width."""
    centred = tokens - tokens.mean(dim=0)  # so that the inner products lose little to rounding
    distance: Tensor = torch.cdist(centred, centred) / tokens.shape[1] ** 0.5
    return distance.maximum(distance.T).fill_diagonal_(0)


def density_peaks(distance: Tensor, neighbours: int) -> Tensor:
    """Indices, best first, by density times the distance to the nearest denser token."""
    nearest = distance.topk(min(neighbours, len(distance)), dim=1, largest=False).values
    # As logarithms, because deep in a language model the densities themselves underflow.
    log_density = -nearest.square().mean(dim=1)
    rank = best_first(log_density).argsort()
    separation = distance.where(rank < rank[:, None], distance.max()).amin(dim=1)
    return best_first(log_density + separation.log())


def redundancy_curve(picks: Tensor) -> list[float]:
    """The redundancy of each prefix of ``picks``, which is 0 for a single pick."""
    unit = normalize(picks.float(), dim=1)
    totals = unit.new_zeros(len(unit))
    for start in range(0, len(unit), _ROWS_AT_ONCE):
        cosine = unit[start : start + _ROWS_AT_ONCE] @ unit.T
        cosine.diagonal(start).fill_(-1)
        totals += cosine.cummax(dim=1).values.triu(start).sum(dim=0)
    totals[0] = 0
    return (totals.cpu() / torch.arange(1, len(unit) + 1)).tolist()
