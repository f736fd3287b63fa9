"""The one thread that runs the model. Requests wait in line, and then share a batch."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from prunescope.app.api.protocol import ApiError, as_api_error
from prunescope.core.progress import CancelledError, Monitor
from prunescope.engine import LARGEST_BATCH, Batch, Engine, Execution, Request
from prunescope.records.run import RunRecord

Event = str | RunRecord | ApiError
"""The next piece of the answer, or how the job ended."""
_CLOSED = ApiError(503, "The server is shutting down.", code="server_shutdown")


class Completion:
    def __init__(self, request: Request, notify: Callable[[Event], None]) -> None:
        """``notify`` is called in the worker's thread."""
        self.request, self.notify = request, notify
        sent = 0

        # No method, as a cycle would keep the request's pictures until a full garbage collection.
        def on_text(text: str) -> None:
            nonlocal sent
            if piece := text[sent:]:
                sent = len(text)
                notify(piece)

        self.monitor = Monitor(on_text=on_text)


class Worker:
    """Long answers give way to new jobs, so no short answer waits for a long one to end."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._batch = engine, Batch[Completion]()
        self._waiting: deque[Completion] = deque()
        self._open: set[Completion] = set()
        self._running: dict[Completion, Execution] = {}
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, name="model")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._thread.join()

    def close(self) -> None:
        """End every open job with an error, and take no more."""
        with self._changed:
            self._closed = True
            for job in self._open:
                job.monitor.stop.set()
                job.notify(_CLOSED)
            self._changed.notify()

    def submit(self, job: Completion) -> None:
        with self._changed:
            if self._closed:
                job.notify(_CLOSED)
            self._open.add(job)
            self._waiting.append(job)
            self._changed.notify()

    def withdraw(self, job: Completion) -> None:
        """Take a job off the line at once, or off the model at its next step."""
        job.monitor.stop.set()
        with self._changed, suppress(ValueError):
            self._open.discard(job)
            self._waiting.remove(job)

    def _work(self) -> None:
        while self._wait():
            self._run_round()

    def _wait(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting or self._running)
            return not self._closed

    def _run_round(self) -> None:
        """Fill the batch, and write the next token of its answers."""
        for _ in range(LARGEST_BATCH):
            with self._changed:
                starts = self._waiting and self._batch.has_room and not self._closed
                job = self._waiting.popleft() if starts else None
            if job:
                self._start(job)
        for job in self._batch:
            if job.monitor.stop.is_set():
                self._batch.remove(job)
                del self._running[job]
        if self._batch:
            self._step()

    def _start(self, job: Completion) -> None:
        with self._failing(job):
            self._engine.forget_plugins()
            self._running[job] = execution = self._engine.start(job.request, job.monitor)
            self._batch.add(job, execution)
            if job not in self._batch:
                self._finish(job)

    def _step(self) -> None:
        with self._failing(*self._batch):
            for job in self._batch.step():
                self._finish(job)

    def _finish(self, job: Completion) -> None:
        with self._failing(job):
            job.notify(self._running.pop(job).record())

    @contextmanager
    def _failing(self, *jobs: Completion) -> Iterator[None]:
        """An error ends these jobs, and no others."""
        try:
            yield
        except Exception as error:
            failure = None if isinstance(error, CancelledError) else as_api_error(error)
            for job in jobs:
                self._batch.remove(job)
                self._running.pop(job, None)
                if failure:
                    job.notify(failure)
