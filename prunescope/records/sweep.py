"""A sweep's summary and failures. docs/evaluation.md describes the files."""

from dataclasses import dataclass
from pathlib import Path

from prunescope.core.files import read_versioned
from prunescope.core.layout import MediaKind
from prunescope.core.local_paths import ModelName
from prunescope.core.recipe import Budget, BudgetCounts, KnobValue
from prunescope.records import Later
from prunescope.records.run import Hardware
from prunescope.records.study import Control, Failure, Interval

FORMAT_VERSION = 3
PLAN_FILE, FAILURES_FILE = "sweep.json", "failures.json"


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
    control: Later[Control | None] = None
    budget_counts: Later[BudgetCounts | None] = None
    encoder_gflop: Later[float | None] = None
    language_gflop: Later[float | None] = None
    kv_cache_mb: Later[float | None] = None
    speedup: Later[float | None] = None
    """To the first token."""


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
    by_benchmark: Later[dict[str, list[Row]] | None] = None
    """Likewise for each question file."""
    marking: Later[str | None] = None
    failed: Later[list[Failure] | None] = None

    @property
    def labelled(self) -> bool:
        return any(row.accuracy is not None for row in self.rows)


@dataclass(frozen=True, kw_only=True)
class Failures:
    """The rows that the latest run left out."""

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
    """The cheapest row that loses at most ``loss`` points, on every answerable question."""
    answered = summary.rows[0].questions if summary.failed else summary.questions
    within = [
        row
        for row in summary.rows
        if row.questions == answered and getattr(row, cost) is not None
        if row.loss is not None and row.loss <= loss + 1e-9
    ]
    return min(within, key=lambda row: getattr(row, cost), default=None)
