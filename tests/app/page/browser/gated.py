"""`prunescope` with a gate, so that a test can act during long work, however fast the machine is.

While the file ``$GATE`` exists, a long answer waits half-way, and so does a sweep in that folder.
"""

import gc
import os
import time
from pathlib import Path

from prunescope.app.cli import main
from prunescope.app.page.server.jobs import Job, JobQueue
from prunescope.core.defaults import MAX_NEW_TOKENS
from prunescope.core.progress import ignore

LONG_ANSWER = MAX_NEW_TOKENS + 16
SWEPT_ANSWERS = 10


def install(gate):
    monitor, wait_until_idle = Job.monitor, JobQueue.wait_until_idle

    def wait(job):
        while gate.exists() and not job.cancelled:
            time.sleep(0.02)

    def gated_monitor(job, label="", on_text=ignore):
        def write(text):
            on_text(text)
            if len(text) > MAX_NEW_TOKENS:  # the tiny model's tokens are letters
                wait(job)

        return monitor(job, label, write)

    def between_steps(queue, job):
        for results in gate.parent.glob("sweeps/*/results.jsonl") if gate.exists() else ():
            if results.read_bytes().count(b"\n") >= SWEPT_ANSWERS:
                wait(job)
        wait_until_idle(queue, job)

    Job.monitor, JobQueue.wait_until_idle = gated_monitor, between_steps


if __name__ == "__main__":
    gc.set_threshold(50_000)  # collections would slow the large imports
    install(Path(os.environ["GATE"]))
    raise SystemExit(main())
