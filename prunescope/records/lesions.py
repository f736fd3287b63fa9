"""What `lesions` stores about planted nodules."""

from dataclasses import dataclass, field

from prunescope.core.local_paths import (
    LocalName,
    ModelName,
)
from prunescope.records.sweep import Interval

FORMAT_VERSION = 1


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
