"""SCOPE: cover every token with a similar pick, favouring the salient."""

from dataclasses import dataclass

from torch.nn.functional import normalize

from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import Gains, GreedyMethod, coverage_gains


@dataclass(frozen=True)
class Scope(GreedyMethod):
    name = "scope"
    title = "SCOPE"
    summary = "Picks the token that adds most coverage of its tile, weighted by its attention."
    source = "Follows the authors' code, tile by tile."
    departures = "What does not divide among the tiles goes to the first ones."
    fallback = "With no CLS token, it weighs by the attention received from all patches."
    paper = "https://github.com/kinredon/SCOPE"
    reads = ("pooled_features", "saliency")

    saliency_power: float = knob(1.0, "The power of attention in the gain (alpha).", (0, 4))

    def gains(self, signals: Signals) -> list[Gains]:
        sizes = [len(tile) for tile in signals.layout.tiles]
        units = normalize(signals["pooled_features"], dim=1).split(sizes)
        weights = (signals["saliency"] ** self.saliency_power).split(sizes)
        return [
            coverage_gains(unit @ unit.T, weight)
            for unit, weight in zip(units, weights, strict=True)
        ]
