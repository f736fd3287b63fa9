"""``prunescope eval``: a sweep of recipes over files of questions."""

import argparse

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import options_of, workers_of
from prunescope.core.recipe import split_knobs
from prunescope.inspector.recipes import as_recipe
from prunescope.inspector.sweeps import SweepOptions, run_sweep


def execute(flags: argparse.Namespace, output: Output) -> None:
    names = "window", "crop", "sampling", "positions", "budget_counts"
    shared = {name: getattr(flags, name) for name in names}
    with workers_of(flags) as workers:
        found = run_sweep(
            workers,
            flags.questions,
            flags.out,
            as_recipe(flags.recipe).override(**shared),
            split_knobs(flags.set),
            options_of(SweepOptions, flags),
            say,
        )
    output(str(found))
    say(f"Wrote report.html, the summary and the table (.txt, .csv and .tex) to {flags.out}")
