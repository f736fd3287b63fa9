"""What a timed route search stores. Its routes merge patches, skip blocks and lower precision."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from prunescope.core.files import read_json, read_originals, validated
from prunescope.core.local_paths import ModelName
from prunescope.records import routes
from prunescope.records.routes import Routes, Split
from prunescope.records.run import Hardware
from prunescope.records.study import Interval

FORMAT_VERSION = 2
"""In 1, a search had four splits, and on a CPU its times were CPU times."""


@dataclass(frozen=True, kw_only=True)
class TimedResult:
    """A line of results-timed.jsonl, in format 1. Times are the route's, then the stock's."""

    format_version: int = 1
    question: str
    setting: str
    kl: float
    encode_ms: tuple[float, float]
    first_token_ms: tuple[float, float]
    hardware: Hardware
    answer: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Scouted:
    encoder: str
    kl: float
    speedup: float
    on_front: bool


@dataclass(frozen=True, kw_only=True)
class Sealed:
    """The pick or a rival, on the sealed split. Accuracy is None if any question lacks a label."""

    encoder: str
    kl: Estimate
    kl_above_searched: Estimate
    points_lost: Estimate | None
    points_above_searched: Estimate | None
    encoder_speedup: Estimate
    first_token_speedup: Estimate


@dataclass(frozen=True, kw_only=True)
class TimedRoutes:
    format_version: int = FORMAT_VERSION
    kind: Literal["timed"] = "timed"
    model: ModelName
    fingerprint: str
    hardware: Hardware
    depth: int
    target: float
    """The speed-up of the encoder that was asked for."""
    reached: bool
    """Whether the pick had it before the sealed split was opened. If not, it is the fastest."""
    questions: dict[Split, int]
    possible: int
    tried: int
    searched: Sealed
    beside: list[Sealed]
    scouted: list[Scouted]
    """Every route that was tried, and the rivals."""


def load_search(path: str | PathLike[str]) -> Routes | TimedRoutes:
    """A route file of either kind."""
    fields, name = read_json(path, noun := "route file"), Path(path).name
    if isinstance(fields, dict) and "kind" in fields:
        return validated(fields, name, TimedRoutes, noun, FORMAT_VERSION, read_originals(path))
    return validated(fields, name, Routes, noun, routes.FORMAT_VERSION, read_originals(path))
