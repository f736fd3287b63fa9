"""What surrounds one run's stages: the clock, the cache, other threads and the caller's monitor."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch

from prunescope.core.hardware import synchronise
from prunescope.core.progress import Monitor
from prunescope.engine.cache import Cached, Key, StageCache
from prunescope.records.run import STAGES, Stage, Timings

_T = TypeVar("_T")


class Scheduler:
    """Runs one step of model work at a time, so that none is timed under another's load."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_in_line = threading.Lock()
        self._owner: int | None = None
        self._depth = 0

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep every other thread's model work waiting. It is reentrant."""
        if self._owner != threading.get_ident():
            self._acquire()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._release()

    @property
    def should_give_way(self) -> bool:
        """Whether another thread waits, and this one holds only a single step."""
        holds_one = self._owner == threading.get_ident() and self._depth == 1
        return holds_one and self._next_in_line.locked()

    def give_way(self) -> None:
        self._depth = 0
        self._release()
        self._acquire()
        self._depth = 1

    def _acquire(self) -> None:
        with self._next_in_line:  # so that a busy thread cannot overtake one that waits
            self._lock.acquire()
        self._owner = threading.get_ident()

    def _release(self) -> None:
        self._owner = None
        self._lock.release()


_scheduler = Scheduler()  # one for the process, as all its models share the same cores
exclusive = _scheduler.exclusive


class Clock:
    """Adds up the time that one run spends in each stage."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.milliseconds = dict.fromkeys(STAGES, 0.0)
        self._reused: set[Stage] = set()
        self._stage: Stage | None = None
        self._since = 0.0

    @property
    def timings(self) -> Timings:
        return Timings(**{stage: round(spent, 3) for stage, spent in self.milliseconds.items()})

    @property
    def reused(self) -> list[Stage]:
        return [stage for stage in STAGES if stage in self._reused]

    @contextmanager
    def timing(self, stage: Stage | None) -> Iterator[None]:
        """Charge ``stage``, or nothing, in place of any stage that is running."""
        self.lap()
        outer, self._stage = self._stage, stage
        try:
            yield
        finally:
            self.lap()
            self._stage = outer

    def lap(self) -> dict[Stage, float]:
        """Charge the running stage up to now, and return all that has been spent."""
        synchronise(self.device)
        start, self._since = self._since, time.perf_counter()
        if self._stage:
            self.add(self._stage, 1000 * (self._since - start))
        return dict(self.milliseconds)

    def add(self, stage: Stage, milliseconds: float) -> None:
        self.milliseconds[stage] += milliseconds

    def add_reused(self, cost: Mapping[Stage, float]) -> None:
        """A cached result is charged what it took to compute."""
        for stage, milliseconds in cost.items():
            if milliseconds:
                self.add(stage, milliseconds)
                self._reused.add(stage)


class NotEncodedError(Exception):
    """The run needs the encoder, and may not use it."""


@dataclass(frozen=True)
class Context:
    cache: StageCache
    clock: Clock
    monitor: Monitor
    uses_disk: bool = False
    may_encode: bool = True
    reads_encoder_attention: bool = True
    """A cached encoding must serve any method. One that is used once can leave that out."""
    _charged: dict[Key, Any] = field(default_factory=dict)

    def untimed(self) -> "Context":
        """A context for work that shares the cache, but is no part of this run's time."""
        return replace(self, clock=Clock(self.clock.device), _charged={})

    @contextmanager
    def step(self, stage: Stage) -> Iterator[None]:
        """Time a piece of work. A run can be cancelled, or made to wait, between steps."""
        self.monitor.check()
        if stage == "encode" and not self.may_encode:
            raise NotEncodedError
        with exclusive(), torch.inference_mode(), self.clock.timing(stage):
            yield

    def pause(self) -> None:
        """The same chance inside a step, which the hooks give after each block and layer."""
        self.monitor.check()
        if _scheduler.should_give_way:
            with self.clock.timing(None):
                _scheduler.give_way()

    def cached(self, key: Key, compute: Callable[[], _T]) -> _T:
        """The result of ``compute``, which times its own steps. A run is charged for it once.

        Fetch a stage's inputs first, so that their cost is not stored as part of the stage's own.
        """
        if not self.holds(key):
            before = self.clock.lap()
            value = compute()
            cost = {stage: spent - before[stage] for stage, spent in self.clock.lap().items()}
            self.cache.put(key, Cached(value, cost), self.uses_disk)
            self._charged[key] = value
        result: _T = self._charged[key]
        return result

    def holds(self, key: Key) -> bool:
        """Take the result from the cache, if it is there, and charge this run for it."""
        if key not in self._charged and (found := self.cache.get(key, self.uses_disk)):
            self.clock.add_reused(found.milliseconds)
            self._charged[key] = found.value
        return key in self._charged

    def has(self, key: Key) -> bool:
        """Whether a result is cached. Unlike `holds`, it only looks."""
        return key in self._charged or self.cache.get(key, self.uses_disk) is not None

    def store(self, key: Key, value: object, stage: Stage, clock: Clock) -> None:
        """Take a result that was computed together with others, on their shared ``clock``."""
        self.cache.put(key, Cached(value, {stage: clock.milliseconds[stage]}), self.uses_disk)
        self.clock.add(stage, clock.milliseconds[stage])
        self._charged[key] = value

    def held(self, key: Key) -> Any:
        return self._charged[key]
