"""What a timed route search stores. Its routes merge patches, skip blocks and lower precision."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from prunescope.core.files import read_json, read_originals, validated
from prunescope.core.local_paths import (
    ModelName,
)
from prunescope.records import routes
from prunescope.records.routes import Routes, Split
from prunescope.records.run import Hardware
from prunescope.records.sweep import Interval

FORMAT_VERSION = 1
TRIALS_FILE = "results-timed.jsonl"
STOCK = "none"
"""The spec of the encoder as it is."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One question under one route. Times are the route's, then the stock encoder's beside it."""

    format_version: int = FORMAT_VERSION
    question: str
    setting: str
    """The route's spec, and the digest of any plug-in that it names."""
    kl: float
    encode_ms: tuple[float, float]
    first_token_ms: tuple[float, float]
    hardware: Hardware
    answer: str | None = None
    """Only the sealed split is answered."""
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
