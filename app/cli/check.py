"""``prunescope check``: can this checkpoint be trusted here?"""

import argparse

from prunescope.app.cli.console import Output, ProgressLine
from prunescope.app.cli.options import engine_of
from prunescope.core.progress import Monitor
from prunescope.inspector.diagnostics import run_check


def execute(flags: argparse.Namespace, output: Output) -> int:
    with ProgressLine() as progress:
        found = run_check(engine_of(flags, progress), Monitor(progress))
    output(str(found))
    return 0 if found.record.passed else 1
