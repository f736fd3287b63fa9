"""DivPrune: keep the tokens that lie farthest apart."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import Gains, GreedyMethod

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class DivPrune(GreedyMethod):
    name = "divprune"
    title = "DivPrune"
    summary = "Picks, each time, the token that is farthest from all earlier picks."
    source = "Follows the authors' code."
    departures = "A token cannot be picked twice, which in the original happens among duplicates."
    paper = "https://github.com/vbdi/divprune"
    score_meaning = "cosine distance to the nearest other token"

    def gains(self, signals: Signals) -> list[Gains]:
        return [_distances(normalize(signals["tokens"], dim=1))]


def _distances(unit: Tensor) -> Gains:
    nearest = []
    for start in range(0, len(unit), _ROWS_AT_ONCE):
        cosine = unit[start : start + _ROWS_AT_ONCE] @ unit.T
        cosine.diagonal(start).fill_(-1)
        nearest.append(cosine.amax(dim=1))
    pick = yield 1 - torch.cat(nearest)
    distance = torch.full_like(unit[:, 0], torch.inf)
    while True:
        distance = distance.minimum(1 - unit @ unit[pick][0])
        pick = yield distance
