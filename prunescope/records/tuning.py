"""What the tuner stores. docs/tuning.md describes the files."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from prunescope.core.files import read_versioned
from prunescope.core.local_paths import LocalText, ModelName
from prunescope.core.recipe import Recipe
from prunescope.records import Later
from prunescope.records.run import Hardware
from prunescope.records.study import Interval, StoredRecipe

FORMAT_VERSION = 3
PLAN_FILE, TUNING_FILE, RECIPE_FILE = "tuning-plan.json", "tuning.json", "recipe.json"

Minimised = Literal["first_token", "end_to_end"]
Measure = Literal["accuracy", "agreement"]
Status = Literal["complete", "lossy", "slow", "outdone", "failed"]
"""All but the first were stopped early."""
Outcome = Literal["held", "undecided", "broke", "failed"]
Verdict = Literal["held", "too few", "broke", "no faster", "none found"]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Part:
    questions: int
    inputs: int


@dataclass(frozen=True)
class Loss:
    """Points behind the unpruned model."""

    points: float
    interval: Interval
    inputs: int


@dataclass(frozen=True)
class Trial:
    recipe: StoredRecipe
    status: Status
    speed_up: float | None = None
    """Of the time that is minimised, with nothing cached."""
    loss: Loss | None = None
    """On as much of the search part as it answered."""
    forecast: float | None = None
    """Where its interval is expected to end on the confirmation part."""
    cause: LocalText | None = None
    """Why it failed."""


@dataclass(frozen=True, kw_only=True)
class Finalist:
    """A recipe on the confirmation part."""

    recipe: StoredRecipe
    role: str | None = None
    """Such as ``Fast preset``, for one that is always shown."""
    outcome: Outcome | None = None
    """None for one that is only there for comparison."""
    accuracy: float | None = None
    loss: Loss | None = None
    first_token_ms: float | None = None
    end_to_end_ms: Later[float | None] = None
    speed_up: float | None = None
    speed_up_range: Interval | None = None
    """Over the rounds of timing."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    format_version: int = FORMAT_VERSION
    model: ModelName
    hardware: Hardware
    max_loss: float
    measure: Measure
    minimised: Minimised = "first_token"
    search: Part
    confirmation: Part
    planned: int
    trials: list[Trial] = field(default_factory=list)
    notes: list[LocalText] = field(default_factory=list)
    attempts: list[str] = field(default_factory=list)
    """A digest of each choice that has been put to the confirmation part in this folder."""
    attempt: int = 1
    confidence: float = 0.95
    """Of the finalists' intervals. It rises with ``attempt``."""
    finalists: list[Finalist] = field(default_factory=list)
    """The unpruned model, the candidates in the order of their tests, and the others."""
    verdict: Verdict | None = None
    """None until the work is done."""
    chosen: StoredRecipe | None = None
    needed_inputs: int | None = None
    """In both parts together, to decide on the candidate that was left undecided."""
    keywords: dict[str, Any] | None = None
    """Those of recipe.json: ``chosen``, and how the inputs were sampled."""

    @staticmethod
    def open(folder: Path) -> "Tuning":
        return read_versioned(folder / TUNING_FILE, Tuning, "tuning", FORMAT_VERSION)

    @property
    def recipe(self) -> Recipe | None:
        """The one to deploy, once the work is done."""
        return None if self.keywords is None else Recipe(**self.keywords)

    @property
    def front(self) -> list[Trial]:
        """The complete trials that no faster one matches in loss, the fastest first."""
        trials = fastest_first(self.trials)
        return speed_front(trials, lambda trial: trial.loss.points if trial.loss else float("inf"))

    @property
    def next_best(self) -> list[Trial]:
        """The others that stayed within the limit on the search part, the fastest first."""
        return [
            trial
            for trial in fastest_first(self.trials)
            if trial.loss and trial.loss.points <= self.max_loss and trial.recipe != self.chosen
        ]


def fastest_first(trials: list[Trial]) -> list[Trial]:
    """The complete trials, the fastest first."""
    complete = [trial for trial in trials if trial.status == "complete"]
    return sorted(complete, key=lambda trial: -(trial.speed_up or 0))


def speed_front(fastest_first: Iterable[_T], loss: Callable[[_T], float]) -> list[_T]:
    """The trials that lose less than every faster one, in the same order."""
    front, least = [], math.inf
    for item in fastest_first:
        if loss(item) < least:
            front.append(item)
            least = loss(item)
    return front
