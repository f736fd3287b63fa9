"""CDPruner: greedy determinant maximisation, on a kernel weighted by the question."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.methods.framework.base import Serving
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import Gains, GreedyMethod

_EXHAUSTED = 1e-8


@dataclass(frozen=True)
class CdPruner(GreedyMethod):
    name = "cdpruner"
    title = "CDPruner"
    summary = "Picks tokens that are both relevant to the question and unlike those already picked."
    source = "Follows the authors' code, tile by tile."
    departures = "Once a tile's kernel is exhausted, relevance alone fills its budget."
    fallback = (
        "No text tower is used: relevance is the cosine to the question's mean embedding, "
        "with a positive sign."
    )
    paper = "https://github.com/Theia-4869/CDPruner"
    serving = Serving(
        engine="OpenVINO GenAI",
        flags="GenerationConfig.pruning_ratio = {percent}",
        families="Qwen2-VL, Qwen2.5-VL and Qwen3-VL",
        note=(
            "Its picks may differ from ours: it has a relevance_weight, and selects in two halves "
            "unless the environment has CDPRUNER_SPLIT_THRESHOLD=0."
        ),
    )
    reads = ("tokens", "question")

    negate_relevance: bool = knob(False, "Use the negative cosine, as the original does on CLIP.")

    def gains(self, signals: Signals) -> list[Gains]:
        unit = normalize(signals["tokens"], dim=1)
        match = unit @ normalize(signals["question"].sum(dim=0), dim=0)
        match = -match if self.negate_relevance else match
        spread = match.max() - match.min()
        relevance = torch.where(spread > 1e-6, (match - match.min() + 1e-6) / spread, 1)
        sizes = [len(tile) for tile in signals.layout.tiles]
        return list(map(_volumes, unit.split(sizes), relevance.split(sizes)))


def _volumes(unit: Tensor, relevance: Tensor) -> Gains:
    """Each token's squared distance from the span of the picks, by incremental Cholesky."""
    rows = unit * relevance[:, None]
    left = rows.square().sum(dim=1)
    factors = rows.new_empty(0, len(rows))
    while True:
        pick = yield left.where(left >= _EXHAUSTED, relevance - 2)
        column = rows @ rows[pick][0] - factors[:, pick][:, 0] @ factors
        factor = torch.where(left[pick] >= _EXHAUSTED, column / left[pick].sqrt(), 0)
        # No token can lose more than it has left. Rounding would otherwise grow without bound.
        factor = factor.clamp(-left.relu().sqrt(), left.relu().sqrt())
        factors = torch.cat([factors, factor[None]])
        left = left - factor.square()
