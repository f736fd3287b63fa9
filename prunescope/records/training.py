"""What SKIP's training stores: its plans, which it resumes by, and the weights' metadata."""

from dataclasses import dataclass

from prunescope.core.local_paths import ModelName
from prunescope.records.fields import Later
from prunescope.records.questions import Question
from prunescope.records.study import Entry, StoredPromptOptions

FORMAT_VERSION = 2
WEIGHTS_VERSION = 1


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
