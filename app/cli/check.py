"""``prunescope check``: can this checkpoint be trusted here?"""

import argparse

from prunescope.app.cli.console import Output, ProgressLine
from prunescope.app.cli.options import engine_of
from prunescope.core.progress import Monitor
from prunescope.studies.check import check_model


def execute(flags: argparse.Namespace, output: Output) -> int:
    failures = 0
    with ProgressLine() as progress:
        engine = engine_of(flags, progress)
        for finding in check_model(engine, Monitor(progress)):
            progress.clear()
            output(f"{'pass' if finding.passed else 'FAIL'}  {finding.subject}: {finding.detail}")
            failures += not finding.passed
    model = engine.model
    verdict = f"FAILED {failures} of the checks, so do not rely on it" if failures else "passed"
    output(f"Verdict: {model.name} in {model.hardware.dtype} on {model.device} {verdict}.")
    return 1 if failures else 0
