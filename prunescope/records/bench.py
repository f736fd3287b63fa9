"""What `bench` measures: wall-clock times beside those of stock transformers."""

from dataclasses import dataclass

from prunescope.core.local_paths import ModelName
from prunescope.records.run import Hardware

FORMAT_VERSION = 1


@dataclass(frozen=True)
class BenchRow:
    """A time for each round, in milliseconds from the decoded frames."""

    name: str
    first_token_ms: list[float]
    end_to_end_ms: list[float]


@dataclass(frozen=True, kw_only=True)
class Bench:
    format_version: int = FORMAT_VERSION
    model: ModelName
    hardware: Hardware
    input: str
    visual_tokens: int
    new_tokens: int
    stock: BenchRow
    ours: list[BenchRow]
