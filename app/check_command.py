"""``prunescope check``: can this checkpoint be trusted here?"""

import argparse

from prunescope.app.console import ProgressLine
from prunescope.app.querying import runner_of
from prunescope.evaluation.parity import check_model
from prunescope.progress import Watcher

_MARKS = {True: "pass", False: "FAIL", None: "skip"}


def execute(options: argparse.Namespace) -> int:
    failures = 0
    with ProgressLine() as progress:
        runner = runner_of(options, progress)
        for finding in check_model(runner, Watcher(progress)):
            progress.clear()
            print(f"{_MARKS[finding.passed]}  {finding.subject}: {finding.detail}", flush=True)
            failures += finding.passed is False
    where = f"{runner.model} in {runner.hardware.dtype} on {runner.hardware.device}"
    verdict = f"FAILED {failures} of the checks, so do not rely on it" if failures else "passed"
    print(f"Verdict: {where} {verdict}.")
    return 1 if failures else 0
