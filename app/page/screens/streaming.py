"""Streams a job's status and results to the components of the screen that started it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from prunescope.app.page.jobs import Job
from prunescope.app.page.screens.widgets import Updates
from prunescope.app.page.status import Status
from prunescope.viewers.markup import PAGE

Show = Callable[[Updates], None]
POLL_SECONDS = 0.08


async def stream_job(
    start: Callable[[Job, Callable[[], None]], None],
    work: Callable[[Job, Show], None],
    status_component: Any,
) -> AsyncIterator[Updates]:
    """``work`` is given a function that shows results. Closing the stream cancels it.

    A result for ``status_component`` takes the place of the status.
    """
    status, results, sent = Status(busy=True), Updates(), Updates()

    def on_status(_: Job, latest: Status) -> None:
        nonlocal status
        status = latest

    job = Job(on_status)
    start(job, lambda: work(job, results.update))
    try:
        while True:
            now = status  # read first, so that a finished job's results are all there
            live = {status_component: PAGE.status(now)} | results
            if changed := {key: value for key, value in live.items() if sent.get(key) != value}:
                yield changed
            if not now.busy:
                return
            sent = live
            await asyncio.sleep(POLL_SECONDS)
    finally:
        job.cancel()
