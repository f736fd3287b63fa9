"""Trained weights and their plans, and the safetensors files that hold weights and indexes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from prunescope.core.errors import InputError, one_line
from prunescope.core.files import read_originals, validated, write_atomically, write_originals
from prunescope.core.local_paths import Aliases, ModelName
from prunescope.records import Later
from prunescope.records.questions import Question
from prunescope.records.study import Entry, StoredPromptOptions

_T = TypeVar("_T")
_KEY = "prunescope"

FORMAT_VERSION = 2
WEIGHTS_VERSION = 1


def write_tensors(path: Path, about: object, tensors: Mapping[str, Tensor]) -> None:
    aliases = Aliases()
    described = {_KEY: TypeAdapter(type(about)).dump_json(about, context=aliases).decode()}
    write_atomically(
        path, save({name: t.cpu().contiguous() for name, t in tensors.items()}, described)
    )
    write_originals(path, aliases.originals())


def read_tensors(
    path: Path, kind: type[_T], noun: str, version: int
) -> tuple[_T, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot read the {noun} {path.name!r}: {one_line(error)}.") from error
    return validated(about, path.name, kind, noun, version, read_originals(path)), tensors


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    format_version: int = FORMAT_VERSION
    model: ModelName
    model_fingerprint: Later[str | None] = None
    dtype: str | None
    prompt_options: StoredPromptOptions
    seed: int
    steps: int
    questions: list[Question]


@dataclass(frozen=True, kw_only=True)
class FittingPlan:
    format_version: int = FORMAT_VERSION
    qvs: str
    embedder: ModelName
    model_fingerprint: Later[str | None] = None
    """The embedder's. That of the model which answers is in the training's plan."""
    passages: str
    """A digest of their text."""
    questions: list[Question]


@dataclass(frozen=True, kw_only=True)
class FittingAnswer(Entry):
    """One answer of the development sweep."""

    answer: str
    score: float | None
    confidence: float
    prompt_tokens: int
    features: list[float] | None
    """The controller's, kept with the draft."""


@dataclass(frozen=True, kw_only=True)
class TrainedFor:
    """The metadata of QVS's weights."""

    format_version: int = WEIGHTS_VERSION
    model: ModelName
    fingerprint: str
    width: int


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The metadata of the controller's weights, with the thresholds."""

    format_version: int = WEIGHTS_VERSION
    qvs: str
    """The digest of the scorer that these were fitted with."""
    embedder: ModelName
    embedder_fingerprint: Later[str | None] = None
    features: int
    questions: int
    choices: list[tuple[float, int]]
    """The controller's visual shares and passage counts, the cheapest first."""
    edge_threshold: float
    draft_threshold: float | None
    """None if no confidence made drafts reliable."""
    match_threshold: Later[float | None] = None
    """No draft is written if a passage is this near to the question."""
