"""Where the model runs: in this process, unless `cluster` spreads the work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from prunescope.core.progress import Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, ModelInfo, ScorerSource

_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True)
class ModelSpec:
    model: str
    device: str | None = None
    dtype: str | None = None
    plugins: tuple[str, ...] = ()
    scorers: ScorerSource | None = None
    encodings: Path | None = None
    """The folder in which encodings are kept, if any."""

    def open(self, report: Callable[[Progress], None] = ignore) -> Engine:
        engine = Engine.open(self.model, self.device, self.dtype, self.scorers, report)
        return engine.with_empty_cache(disk=self.encodings)


class Workers:
    """This process alone. Unless its ``engine`` is given, that is loaded when first needed."""

    def __init__(
        self,
        spec: ModelSpec,
        report: Callable[[Progress], None] = ignore,
        engine: Engine | None = None,
    ) -> None:
        self.spec, self.report, self._engine = spec, report, engine

    @property
    def engine(self) -> Engine:
        """In this process, even if the other work is on a cluster."""
        self._engine = self._engine or self.spec.open(self.report)
        return self._engine

    def keep_encodings_in(self, folder: Path) -> None:
        """They are made from the user's inputs, so they lie with the results and go with them."""
        self.spec = replace(self.spec, encodings=folder.absolute() / "encodings")
        self._engine = self._engine and self._engine.with_empty_cache(disk=self.spec.encodings)

    def use(self, spec: ModelSpec) -> None:
        self.spec, self._engine = spec, None

    def run(
        self, job: Callable[[Engine, _T], Iterator[_R]], tasks: Sequence[_T], *, alone: bool = False
    ) -> Iterator[_R]:
        """All results, in any order. Tasks that are timed run ``alone``."""
        for task in tasks:
            yield from job(self.engine, task)

    def describe(self, recipes: Sequence[Recipe] = ()) -> ModelInfo:
        """Also refuses any of ``recipes`` whose encoder reduction the model cannot take."""
        [model] = self.run(_describe, [recipes])
        return model

    def close(self) -> None:
        pass


def _describe(engine: Engine, recipes: Sequence[Recipe]) -> Iterator[ModelInfo]:
    for recipe in recipes:
        engine.check_encoder(recipe)
    yield engine.model
