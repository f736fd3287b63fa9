"""Finds the QVS weights that were trained for a model: in a folder of the user's, or bundled."""

import copy
import hashlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from prunescope import assets
from prunescope.assets import QVS_FILE
from prunescope.core.errors import InputError
from prunescope.core.files import FilePath, as_path
from prunescope.core.layout import TokenLayout
from prunescope.engine import ModelInfo
from prunescope.methods.qvs import QvsScorer, place_facts
from prunescope.records.training import WEIGHTS_VERSION, TrainedFor, read_tensors


@dataclass(frozen=True)
class Weights:
    """The engine's `TrainedScorer`."""

    folder: Path
    about: TrainedFor
    scorer: QvsScorer = field(compare=False)
    digest: str
    """Tells these weights from any others."""

    @staticmethod
    def open(given: FilePath) -> "Weights":
        folder = as_path("weights", given).absolute()
        path = (folder.parent if folder.suffix == ".safetensors" else folder) / QVS_FILE
        if not path.is_file():
            raise InputError(
                f"There is no {QVS_FILE} in {str(path.parent)!r}. "
                "Give the --out folder of prunescope skip train."
            )
        about, tensors = read_tensors(path, TrainedFor, "file of QVS weights", WEIGHTS_VERSION)
        with torch.device("meta"):
            scorer = QvsScorer(about.width)
        fill(scorer, tensors, path)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        return Weights(path.parent, about, scorer, digest)

    def score(self, tokens: Tensor, question: Tensor, layout: TokenLayout) -> Tensor:
        scores: Tensor = self.scorer(tokens, question, place_facts(layout))
        return scores


@dataclass(frozen=True)
class WeightSource:
    """The engine's `ScorerSource`. Bundled weights never replace given ones that do not fit."""

    given: Weights | None = None

    @staticmethod
    def at(folder: FilePath | None) -> "WeightSource":
        return WeightSource(None if folder is None else Weights.open(folder))

    @property
    def digest(self) -> str | None:
        return self.given.digest if self.given else None

    def load(self, model: ModelInfo) -> Weights:
        for weights in [self.given] if self.given else map(Weights.open, assets.weight_folders()):
            if model.matches(weights.about.fingerprint):
                return replace(weights, scorer=copy.deepcopy(weights.scorer).to(model.device))
        cause = "QVS has no weights for this model"
        if self.given:
            cause = f"Those weights were trained for another model, {self.given.about.model!r}"
        command = f"prunescope skip train QUESTIONS --model {shlex.quote(model.name)} --out DIR"
        raise InputError(f"{cause}. Train some, and then give --weights DIR: {command}")


def fill(network: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise InputError(f"{path.name!r} is damaged: its tensors do not fit.") from error
    network.eval().requires_grad_(False)
