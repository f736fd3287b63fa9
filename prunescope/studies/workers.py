"""Where the model runs: in this process, or on a Ray cluster with one model to a worker."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from prunescope.core.errors import InputError, one_line
from prunescope.core.progress import Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, ModelInfo, ScorerSource
from prunescope.methods.framework.registry import load_plugin

_T = TypeVar("_T")
_R = TypeVar("_R")
_MOST_CORES = 4  # for one worker: past this, more workers gain more than more threads
_RETRIES, _QUEUED = 5, 1000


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
    """Does a study's work in this process. Its ``engine`` is given, or loaded when first needed."""

    def __init__(
        self,
        spec: ModelSpec,
        report: Callable[[Progress], None] = ignore,
        engine: Engine | None = None,
    ) -> None:
        self.spec, self.report, self._engine = spec, report, engine

    @property
    def engine(self) -> Engine:
        """The engine of this process, even if the other work is on a cluster."""
        self._engine = self._engine or self.spec.open(self.report)
        return self._engine

    def keep_encodings_in(self, folder: Path) -> None:
        """Store encodings with the results, as they are made from the user's inputs."""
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
        """Describe the model, and refuse any of ``recipes`` whose encoder change it cannot take."""
        [model] = self.run(_describe, [recipes])
        return model

    def close(self) -> None:
        pass


def _describe(engine: Engine, recipes: Sequence[Recipe]) -> Iterator[ModelInfo]:
    for recipe in recipes:
        engine.check_encoder(recipe)
    yield engine.model


class RayWorkers(Workers):
    """Tasks and not actors, so that a lost worker's task can go to any other."""

    def __init__(self, spec: ModelSpec, address: str, report: Callable[[Progress], None]) -> None:
        super().__init__(spec, report)
        kind, _, index = (spec.device or "").partition(":")
        if kind != "cpu" and index not in ("", "0"):
            raise InputError(
                f"Cannot use the device {spec.device!r} with --ray, as Ray gives each worker one "
                f"GPU and hides the others. Give --device {kind}. To choose GPUs, start Ray with "
                "CUDA_VISIBLE_DEVICES set."
            )
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            self._ray: Any = import_module("ray")
        except ImportError as error:
            raise InputError("--ray needs Ray: pip install 'prunescope[ray]'.") from error
        self._address, self._owned = address, not self._ray.is_initialized()

    @cached_property
    def _remote(self) -> Any:
        """Connects when first needed, so that a slip in the command is named at once."""
        if self._owned:
            _connect(self._ray, self._address)
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        needs = _needs(nodes, self.spec.device)
        # Ray would otherwise end a GPU worker, and its model, after every task.
        return self._ray.remote(max_retries=_RETRIES, max_calls=0, **needs)(_on_worker)

    def run(
        self, job: Callable[[Engine, _T], Iterator[_R]], tasks: Sequence[_T], *, alone: bool = False
    ) -> Iterator[_R]:
        started = (self._remote.remote(self.spec, job, task) for task in tasks)
        running = list(islice(started, 1 if alone else _QUEUED))
        while running:
            [done], running = self._ray.wait(running)
            try:
                yield from self._ray.get(done)
            except self._ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None)
                if isinstance(cause, InputError):
                    raise InputError(str(cause)) from error
                raise InputError(f"A Ray worker failed: {one_line(cause or error)}.") from error
            running += islice(started, 1)

    def close(self) -> None:
        if self._owned:
            self._ray.shutdown()


def _needs(nodes: list[dict[str, float]], device: str | None) -> dict[str, float]:
    """What one worker reserves. Ray gives it a thread for each of its cores."""
    shares = [node.get("CPU", 0) // node["GPU"] for node in nodes if node.get("GPU")]
    if shares and not str(device).startswith("cpu"):
        return {"num_gpus": 1, "num_cpus": min(shares)}  # so that no GPU is left without cores
    cores = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
    return {"num_cpus": min(max(1, cores // 2), _MOST_CORES)}


def _connect(ray: Any, address: str) -> None:
    host, _, port = address.rpartition("//")[2].rpartition(":")
    try:
        if port.isdecimal():  # Ray itself would go on trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        own = {"include_dashboard": False} if address == "local" else {}
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot reach Ray at {address!r}: {one_line(error)}.") from error


def _on_worker(spec: ModelSpec, job: Callable[[Engine, _T], Iterator[_R]], task: _T) -> list[_R]:
    return list(job(_worker_model(spec), task))


@lru_cache(maxsize=1)
def _worker_model(spec: ModelSpec) -> Engine:
    for plugin in spec.plugins:
        load_plugin(plugin)
    return spec.open()
