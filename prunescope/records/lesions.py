"""What `lesions` stores about planted nodules."""

from dataclasses import dataclass, field

from prunescope.core.local_paths import LocalName, ModelName
from prunescope.records.study import Entry, Interval

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Nodule:
    """What one recipe made of one planted nodule. `Recall` has the means of these."""

    diameter: float
    kept: bool
    kept_without: bool
    chance: float
    tokens: int
    in_view: bool


@dataclass(frozen=True, kw_only=True)
class PlantedOutcome(Entry):
    """Some sites of one scan under one recipe, as the study's journal has them."""

    nodules: list[Nodule]


@dataclass(frozen=True)
class Recall:
    setting: str
    diameter: float
    trials: int
    recall: float
    interval: Interval
    without_nodule: float
    """How often that same token is kept unmerged in the scan as it was."""
    chance: float
    """The share of all tokens that are kept unmerged."""
    tokens: float
    in_view: float | None = None
    """The share of nodules whose centre brightens a frame that the model is given."""


@dataclass(frozen=True)
class Miss:
    scan: LocalName
    diameter: float
    slices: list[int]
    gap_mm: float
    missed: float
    whole_scan_gap_mm: float
    missed_over_whole_scan: float
    """If as many slices were spread over the whole scan."""


@dataclass(frozen=True, kw_only=True)
class LesionReport:
    format_version: int = FORMAT_VERSION
    model: ModelName
    tissue: str
    seed: int
    rows: list[Recall]
    sampling: list[Miss]
    shared: dict[str, object] = field(default_factory=lambda: {"crop": "none"})
    """The keywords of a Recipe that every row was run with. The first release never cropped."""
    whole_scan: bool = False
