"""The parts of SKIP that are fitted on a development split: a controller and thresholds."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from prunescope.records.skip import Budgets
from prunescope.records.training import WEIGHTS_VERSION, Calibration, read_tensors, write_tensors
from prunescope.skip.index import PassageIndex
from prunescope.skip.weights import Weights, fill

FILE = "knowledge.safetensors"
_STATISTICS, _WIDTH = 7, 16
_NEAR_ENOUGH = 0.05  # of the best chance


class Controller(nn.Module):
    """An MLP that gives each choice of budgets the logit that its answer is right."""

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, choices: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(_STATISTICS))
        self.register_buffer("scale", torch.ones(_STATISTICS))
        self.layers = nn.Sequential(
            nn.Linear(features, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, choices)
        )

    def standardise_by(self, features: Tensor) -> None:
        self.centre = features[:, :_STATISTICS].mean(dim=0)
        self.scale = features[:, :_STATISTICS].std(dim=0, correction=0).clamp_min(0.01)

    def forward(self, features: Tensor) -> Tensor:
        # Clamped, so that an input unlike any in the development split cannot drown the rest.
        statistics = ((features[..., :_STATISTICS] - self.centre) / self.scale).clamp(-3, 3)
        logits: Tensor = self.layers(torch.cat([statistics / 3, features[..., _STATISTICS:]], -1))
        return logits


def controller_features(question: str, embedding: Tensor, tokens: Tensor, scores: Tensor) -> Tensor:
    """Statistics of the question, the picture and QVS's scores; then the question's embedding."""
    tokens, shares = tokens.float().cpu(), scores.softmax(dim=0)
    likeness = cosine_similarity(tokens, tokens.mean(dim=0, keepdim=True))
    statistics = [
        torch.tensor(float(len(question.split()))).log1p(),
        torch.tensor(float(len(tokens))).log(),
        likeness.mean(),
        likeness.std(correction=0),
        scores.std(correction=0),
        scores.max() - scores.mean(),
        torch.special.entr(shares).sum(),
    ]
    return torch.cat([torch.stack(statistics), embedding])


@dataclass(frozen=True)
class FittedParts:
    calibration: Calibration
    controller: Controller

    def budgets(self, features: Tensor) -> Budgets:
        """The cheapest choice that is about as likely as any to give the right answer."""
        chances = self.controller(features).sigmoid()
        cheapest = int((chances >= chances.max() - _NEAR_ENOUGH).nonzero()[0])
        return Budgets(*self.calibration.choices[cheapest], by_controller=True)

    def is_for(self, index: PassageIndex) -> bool:
        embedder = index.embedder
        name, stored = self.calibration.embedder, self.calibration.embedder_fingerprint
        return stored == embedder.fingerprint if stored else name == embedder.name

    def save(self, folder: Path) -> None:
        write_tensors(folder / FILE, self.calibration, self.controller.state_dict())

    @staticmethod
    def beside(weights: Weights) -> "FittedParts | None":
        """The parts fitted with these weights. None if QVS was trained alone, or again since."""
        if not (path := weights.folder / FILE).exists():
            return None
        about, tensors = read_tensors(path, Calibration, "file of fitted parts", WEIGHTS_VERSION)
        controller = Controller(about.features, len(about.choices))
        fill(controller, tensors, path)
        return FittedParts(about, controller) if about.qvs == weights.digest else None
