"""What `lesions` stores about real lesions. docs/scans.md describes the files."""

from dataclasses import dataclass, field
from typing import Any

from prunescope.core.files import FilePath, read_versioned
from prunescope.core.local_paths import LocalName, LocalPath, LocalText, MaskPath, ModelName
from prunescope.records import Later
from prunescope.records.run import Coverage, Point
from prunescope.records.study import Entry, Interval, StoredRecipe

FORMAT_VERSION = 3
COHORT_FILE = "cohort.json"


@dataclass(frozen=True)
class Case:
    """A scan, and where its lesions are marked."""

    name: LocalName
    path: LocalPath
    mask: list[MaskPath] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """Patterns for those of the mask's labels that are lesions. With none, all are."""
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Fate:
    """What one recipe made of one lesion."""

    coverage: Coverage
    recall: float
    """The share of its sampled voxels under tokens that are kept unmerged; 0 if none is sampled."""
    chance: float
    """What as many unmerged tokens would give, if they lay at random."""
    chance_in_body: float
    """The same, for tokens at random among those on the patient."""
    chance_of_any: float
    """How often at least one random token would lie over it."""


@dataclass(frozen=True)
class Lesion:
    label: int
    name: str
    diameter: float
    centre: tuple[float, float, float]
    fates: dict[str, Fate]
    """By the name of the recipe, as are a scan's ``kl`` and ``on_air``."""


@dataclass(frozen=True, kw_only=True)
class ScanOutcome(Entry):
    """One scan under one recipe, as the study's journal has it."""

    lesions: list[Lesion]
    kl: float
    on_air: float
    notes: list[LocalText]


@dataclass(frozen=True)
class CaseResult:
    case: Case
    fingerprint: str
    mask_fingerprint: str
    lesions: list[Lesion]
    kl: dict[str, float]
    on_air: dict[str, float]
    """The share of the kept tokens that lie mostly outside the patient."""
    notes: list[LocalText]


@dataclass(frozen=True)
class CohortRow:
    """Means over the lesions of one size. An interval is None if they are too few for one."""

    setting: str
    size: str
    lesions: int
    sampled: float
    """The share of lesions that are on a sampled slice at all."""
    hidden: float
    """The mean share of a lesion that lies behind something brighter in its slab."""
    recall: float
    interval: Interval | None
    chance: float
    chance_in_body: float
    any_kept: float
    any_interval: Interval | None
    chance_of_any: float
    kl: float
    """The mean over the scans of those lesions, as is the next."""
    on_air: float
    voxels_sampled: Later[float | None] = None
    """The mean share of a whole lesion that is sampled, and next, that is kept unmerged."""
    voxels_kept: Later[float | None] = None


@dataclass(frozen=True, kw_only=True)
class Cohort:
    format_version: int = FORMAT_VERSION
    model: ModelName
    question: str
    shared: dict[str, Any]
    """The keywords of a Recipe that every one of ``recipes`` was run with."""
    recipes: list[StoredRecipe]
    rows: list[CohortRow]
    cases: list[CaseResult]
    failed: dict[LocalName, LocalText]
    """The scans that were left out, each with its cause."""

    @staticmethod
    def load(path: FilePath) -> "Cohort":
        return read_versioned(path, Cohort, "cohort", FORMAT_VERSION)
