"""``prunescope lesions``: which methods keep real lesions, or nodules that it plants."""

import argparse

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import options_of, show, workers_of
from prunescope.core.recipe import split_knobs
from prunescope.inspector.lesions import LesionOptions, run_lesions


def execute(flags: argparse.Namespace, output: Output) -> None:
    given, knobs = options_of(LesionOptions, flags), split_knobs(flags.set)
    with workers_of(flags) as workers:
        found = run_lesions(workers, flags.scans, flags.out, given, knobs, say)
    show(found, flags.out, output)
