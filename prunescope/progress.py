"""How long work reports on itself, and how it is stopped."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field


class CancelledError(Exception):
    """The work was stopped on request. What it had finished stays in the cache."""


@dataclass(frozen=True)
class Progress:
    """``done`` of ``total`` ``unit`` of a task; a total of 0 means that the size is unknown."""

    task: str
    done: int = 0
    total: int = 0
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.task}: {self.done} of {self.total} {self.unit}" if self.total else self.task


def ignore(_: object) -> None:
    """The callback for callers who are not listening."""


@dataclass(frozen=True, eq=False)
class Watcher:
    """Hears of a run's progress and of its answer so far, and can stop it between steps."""

    on_progress: Callable[[Progress], None] = ignore
    on_text: Callable[[str], None] = ignore
    stop: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.stop.is_set():
            raise CancelledError

    def report(self, progress: Progress) -> None:
        self.check()
        self.on_progress(progress)
