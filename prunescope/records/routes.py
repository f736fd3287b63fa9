"""What a route search stores. A route is the encoder blocks that are skipped."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Literal

from prunescope.core.files import read_versioned
from prunescope.core.local_paths import ModelName
from prunescope.records.study import Interval

FORMAT_VERSION = 2
Route = tuple[int, ...]
Split = Literal["scout", "development", "selection", "sealed"]


@dataclass(frozen=True, kw_only=True)
class Frozen:
    """A route, or another encoder reduction, as it did on the sealed split."""

    blocks: Route
    encoder: str
    sealed_damage: float
    interval: Interval | None
    collateral: float | None
    """The damage to the other capabilities, if the route is for one."""
    above_searched: float
    above_searched_interval: Interval | None
    encoder_speedup: float | None
    first_token_speedup: float | None
    averaged_over: list[Route] = field(default_factory=list)


@dataclass(frozen=True)
class Candidate:
    """A member of a population, as it did on the scout set."""

    seed: int
    generation: int
    blocks: Route
    mean: float
    worst: float
    loss: float
    on_front: bool


@dataclass(frozen=True)
class ScoutBest:
    blocks: Route
    loss: float
    found: bool
    """Whether a population held a route with a loss as low."""
    visited: int
    scored: int
    possible: int


@dataclass(frozen=True, kw_only=True)
class Routes:
    format_version: int = FORMAT_VERSION
    model: ModelName
    fingerprint: str
    depth: int
    capability: str | None
    damage: Literal["accuracy", "kl"]
    questions: dict[Split, int]
    cells: dict[str, int]
    searched: Frozen
    independent: Frozen
    contiguous: Frozen
    random: Frozen
    beside: list[Frozen]
    scout_best: ScoutBest
    damage_by_block: dict[str, list[float]]
    interactions: list[list[float | None]]
    candidates: list[Candidate]

    @property
    def frozen(self) -> dict[str, Frozen]:
        named = ("searched", "independent", "contiguous", "random")
        return {name: getattr(self, name) for name in named} | {f.encoder: f for f in self.beside}

    @staticmethod
    def load(path: str | PathLike[str]) -> "Routes":
        return read_versioned(path, Routes, "route file", FORMAT_VERSION)
