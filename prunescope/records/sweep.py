"""What a sweep stores. docs/evaluation.md describes the files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from prunescope.core.budget import Budget
from prunescope.core.files import read_versioned
from prunescope.core.layout import MediaKind
from prunescope.core.local_paths import (
    LocalText,
    ModelName,
)
from prunescope.core.recipe import KnobValue, Recipe
from prunescope.records.fields import Later
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware, Timings

FORMAT_VERSION = 2
PLAN_FILE, FAILURES_FILE = "sweep.json", "failures.json"
FEWEST_INPUTS = 5
"""For an interval: resampling fewer says too little."""
BLIND, REVERSED = "no visual tokens", " reversed"
RIVAL = "smaller input like "
"""Before a method's name: fewer tiles or frames, with about as many tokens as it encodes."""

Interval = tuple[float, float]


# Format 1 spells a recipe with the next three functions. Stored results depend on every letter.
def method_id(recipe: Recipe) -> str:
    return BLIND if recipe.method == "manual" and not recipe.set else str(recipe.method)


def series_id(recipe: Recipe) -> str:
    """The same for recipes that differ only in their budget."""
    parts = [method_id(recipe), *(f"{knob}={value}" for knob, value in recipe.set.items())]
    parts += [f"+ {recipe.encoder}"] * bool(recipe.encoder)
    parts += [f"on {recipe.frames} frames"] * bool(recipe.frames)
    return " ".join(
        parts + [f"on {recipe.tiles} tile{'s' * (recipe.tiles != 1)}"] * bool(recipe.tiles)
    )


def recipe_id(recipe: Recipe) -> str:
    if recipe.budget is None:
        return series_id(recipe)
    amount = f"{100 * recipe.budget:g}%" if isinstance(recipe.budget, float) else recipe.budget
    return f"{series_id(recipe)} at {amount}"


def _recipe_to_json(recipe: Recipe) -> dict[str, object]:
    method = str(recipe.method)
    return {
        "method": method.removesuffix(REVERSED),
        "budget": recipe.budget,
        "knobs": recipe.set,
        "encoder": recipe.encoder,
        "frames": recipe.frames,
        "reverse": method.endswith(REVERSED),
    } | ({"tiles": recipe.tiles} if recipe.tiles else {})


def _recipe_from_json(stored: Any) -> Recipe:
    if not isinstance(stored, dict):
        raise ValueError("it must be an object")
    method = f"{stored.get('method')}{REVERSED if stored.get('reverse') else ''}"
    shared = {name: stored.get(name) for name in ("budget", "encoder", "frames", "tiles")}
    return Recipe(method=method, set=stored.get("knobs"), **shared)


StoredRecipe = Annotated[
    Recipe, PlainValidator(_recipe_from_json), PlainSerializer(_recipe_to_json)
]
"""It has only the knobs that differ from their defaults, and any fewer frames or tiles."""
StoredPromptOptions = Annotated[PromptOptions, Field(alias="asking")]


@dataclass(frozen=True, kw_only=True)
class Plan:
    format_version: int = FORMAT_VERSION
    model: ModelName
    dtype: str | None
    weights: str | None = None
    """The digest of those that were given, if any were."""
    model_fingerprint: Later[str | None] = None
    prompt_options: StoredPromptOptions
    recipes: Annotated[list[StoredRecipe], Field(alias="settings")]
    questions: list[Question]
    code: Later[dict[str, str | None] | None] = None
    """By recipe: the ``code`` of the results that count."""


@dataclass(frozen=True, slots=True)
class Result:
    question: str
    setting: str
    """The `recipe_id`."""
    answer: str
    score: float | None
    agrees: bool
    kl: float
    first_token_kl: float
    total: int
    kept: int
    layer_average: float
    gflop: float
    redundancy: float | None
    evidence_recall: float | None = None
    evidence_chance: float | None = None
    evidence_sampled: float | None = None
    encoded: Later[int | None] = None
    question_text: Later[str | None] = None
    expected: Later[list[str] | None] = None
    finished: Later[bool | None] = None
    asked: Later[str | None] = None
    """A digest of the question, as ``code`` is of the recipe's methods."""
    code: Later[str | None] = None


@dataclass(frozen=True)
class Latency:
    """One run with nothing cached."""

    question: str
    setting: str
    timings_ms: Timings
    hardware: Hardware
    asked: Later[str | None] = None
    code: Later[str | None] = None


@dataclass(frozen=True)
class Failure:
    """A row of the question file that could not be used, or not under one recipe."""

    line: int
    cause: LocalText
    question: str | None = None
    setting: str | None = None

    @property
    def message(self) -> str:
        return f"The question on line {self.line}: {self.cause}"


@dataclass(frozen=True)
class Hard:
    """The questions that the unpruned model gets right, and wrong on a smaller input."""

    questions: int
    accuracy: float
    interval: Interval | None


@dataclass(frozen=True)
class Share:
    questions: int
    accuracy: float | None
    relative: float | None
    interval: Interval | None


@dataclass(frozen=True, kw_only=True)
class Row:
    setting: str
    label: str
    method: str
    budget: Budget | None
    knobs: dict[str, KnobValue]
    encoder: str | None
    questions: int
    accuracy: float | None
    relative: float | None
    interval: Interval | None
    loss: float | None
    """In points: of accuracy, or without labels, of agreement."""
    loss_interval: Interval | None
    lead: float | None
    lead_interval: Interval | None
    agreement: float
    agreement_interval: Interval | None
    kl: float
    kl_interval: Interval | None
    first_token_kl: float
    total: float
    kept: float
    layer_average: float
    gflop: float
    redundancy: float | None
    evidence_recall: float | None
    evidence_chance: float | None
    evidence_sampled: float | None
    first_token_ms: float | None
    first_token_range: Interval | None
    end_to_end_ms: float | None
    by_capability: dict[str, Share]
    encoded: Later[float | None] = None
    cut_off: Later[int | None] = None
    """How many answers ran into the length limit."""
    hard: Later[Hard | None] = None
    scores: Later[dict[str, float] | None] = None
    """A benchmark's own figures, such as POPE's F1."""
    kinds: Later[list[MediaKind] | None] = None
    """The kinds of input that it was run on, if not all."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    format_version: int = FORMAT_VERSION
    model: ModelName
    hardware: Hardware | None
    questions: int
    inputs: int
    timed: int
    against: str | None
    """The label of the recipe that each row's ``lead`` is over, at the same budget."""
    rows: list[Row]
    by_kind: Later[dict[MediaKind, list[Row]] | None] = None
    """The rows again for each kind of input, if there are several."""
    marking: Later[str | None] = None
    failed: Later[list[Failure] | None] = None

    @property
    def labelled(self) -> bool:
        return any(row.accuracy is not None for row in self.rows)


@dataclass(frozen=True, kw_only=True)
class Failures:
    """Those of the latest run."""

    format_version: int = FORMAT_VERSION
    failed: list[Failure]


def read_failures(folder: Path) -> list[Failure]:
    file = folder / FAILURES_FILE
    return read_versioned(file, Failures, "list", FORMAT_VERSION).failed if file.exists() else []


COSTS = {
    "first_token_ms": "time to first token",
    "layer_average": "tokens, on average over layers",
    "gflop": "estimated GFLOP",
}


def cheapest(summary: Summary, loss: float, cost: str) -> Row | None:
    """Of those that answered all that the unpruned model did, and lose at most ``loss`` points."""
    answered = summary.rows[0].questions if summary.failed else summary.questions
    within = [
        row
        for row in summary.rows
        if row.questions == answered and getattr(row, cost) is not None
        if row.loss is not None and row.loss <= loss + 1e-9
    ]
    return min(within, key=lambda row: getattr(row, cost), default=None)
