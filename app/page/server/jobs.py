"""The page's model work: each job has a thread, and one runs at a time, in order of arrival.

A job in the background takes no place in that queue, and pauses whenever the queue has work.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prunescope.core import limits
from prunescope.core.errors import OUT_OF_MEMORY, InputError, one_line, out_of_memory
from prunescope.core.progress import CancelledError, Monitor, Progress, ignore

_POLL_SECONDS = 0.2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    """The line that says what the model is doing, or what went wrong."""

    text: str = ""
    busy: bool = False
    failed: bool = False


def explained(error: Exception) -> str:
    """An error in words for the user. One that is our own fault goes to the log too."""
    if isinstance(error, InputError):
        return str(error)
    if out_of_memory(error):
        return OUT_OF_MEMORY
    _log.error("A run failed", exc_info=error)
    return f"The run failed with {type(error).__name__}: {one_line(error)}."


class Job:
    def __init__(self, on_status: Callable[["Job", Status], None]) -> None:
        self._on_status, self._stop = on_status, threading.Event()

    @property
    def cancelled(self) -> bool:
        return self._stop.is_set()

    def cancel(self) -> None:
        self._stop.set()

    def report(self, status: Status) -> None:
        self._on_status(self, status)

    def monitor(self, label: str = "", on_text: Callable[[str], None] = ignore) -> Monitor:
        """Shows progress as the job's status, after ``label``."""

        def show(progress: Progress) -> None:
            self.report(Status(f"{label} · {progress}" if label else str(progress), busy=True))

        return Monitor(show, on_text, self._stop)

    def quiet_monitor(self) -> Monitor:
        return Monitor(stop=self._stop)


class JobQueue:
    def __init__(self, on_out_of_memory: Callable[[], None]) -> None:
        self._on_out_of_memory = on_out_of_memory
        self._changed = threading.Condition()
        self._jobs: list[Job] = []

    def submit(self, job: Job, prepare: Callable[[], Callable[[], None]]) -> None:
        """Queue the work that ``prepare`` returns. That runs at once, so it can refuse at once."""
        self.start_in_background(job, lambda: self._in_turn(job, prepare()))

    def start_in_background(self, job: Job, work: Callable[[], None]) -> None:
        """Run ``work`` in a thread. Any model work in it must have a `BackgroundMonitor`."""
        threading.Thread(target=self._run, args=(job, work), daemon=True).start()

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def wait_until_idle(self, job: Job) -> None:
        with self._changed:
            while self._jobs and not job.cancelled:
                self._changed.wait(_POLL_SECONDS)

    def _run(self, job: Job, work: Callable[[], None]) -> None:
        try:
            work()
            status = Status("Done.")
        except CancelledError:
            status = Status("Stopped.")
        except Exception as error:
            status = Status(explained(error), failed=True)
        if status.text == OUT_OF_MEMORY:  # only now has the traceback let go of the run's tensors
            self._on_out_of_memory()
        job.report(status)

    def _in_turn(self, job: Job, work: Callable[[], None]) -> None:
        with self._at_front(job):
            work()

    @contextmanager
    def _at_front(self, job: Job) -> Iterator[None]:
        """Wait to be first, and tell ``job`` its place meanwhile. A cancelled job leaves."""
        monitor = job.monitor()
        with self._changed:
            if _waiting(self._jobs) >= limits.QUEUE_LENGTH.value:
                raise limits.QUEUE_LENGTH.refusal("The queue is full, so ask again in a moment")
            self._jobs.append(job)
        try:
            while ahead := self._ahead_of(job):
                if place := _waiting(ahead):
                    monitor.report(Progress(f"Waiting for the model: number {place} in the queue"))
                monitor.check()
                with self._changed:
                    self._changed.wait_for(lambda: self._ahead_of(job) != ahead, _POLL_SECONDS)
            yield
        finally:
            with self._changed:
                self._jobs.remove(job)
                self._changed.notify_all()

    def _ahead_of(self, job: Job) -> list[Job]:
        with self._changed:
            return self._jobs[: self._jobs.index(job)]


class BackgroundMonitor(Monitor):
    """A monitor that pauses for other jobs, between steps, where no clock is running."""

    def __init__(self, job: Job, queue: JobQueue) -> None:
        super().__init__(stop=job.quiet_monitor().stop)
        self._job, self._queue = job, queue

    def check(self) -> None:
        self._queue.wait_until_idle(self._job)
        super().check()


def _waiting(jobs: list[Job]) -> int:
    """A cancelled job is only ending its last step, so it does not count."""
    return sum(not job.cancelled for job in jobs)
