"""The commands that run a study: ``eval``, ``tune``, ``routes`` and ``lesions``."""

import argparse
from collections.abc import Sequence

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import options_of, workers_of
from prunescope.core.recipe import split_knobs
from prunescope.inspector.lesions import LesionOptions, run_lesions
from prunescope.inspector.options import as_recipe
from prunescope.inspector.routes import RouteOptions, run_routes
from prunescope.inspector.sweeps import SweepOptions, run_sweep
from prunescope.inspector.tuning import TunedRecipe, TuneOptions, run_tuning
from prunescope.studies.workers import Workers

_SHARED_BY_A_SWEEP = "window", "crop", "sampling", "positions", "budget_counts"


def execute(flags: argparse.Namespace, output: Output) -> None:
    with workers_of(flags) as workers:
        found, written = _run(flags, workers)
    output(str(found))
    if flags.out:
        *others, last = written
        say(f"Wrote {', '.join(others) + ' and ' * bool(others)}{last} to {flags.out}")


def _run(flags: argparse.Namespace, workers: Workers) -> tuple[object, Sequence[str]]:
    """What the study found, and the files that hold it."""
    if flags.command == "lesions":
        given, knobs = options_of(LesionOptions, flags), split_knobs(flags.set)
        lesions = run_lesions(workers, flags.scans, flags.out, given, knobs, say)
        return lesions, lesions.files
    work = workers, flags.questions, flags.out
    if flags.command == "routes":
        routes = run_routes(*work, options_of(RouteOptions, flags), say)
        return routes, routes.files
    if flags.command == "tune":
        tuning = run_tuning(*work, options_of(TuneOptions, flags), say)
        return TunedRecipe(tuning), ["recipe.json", "tuning.json", "report.html"]
    shared = {name: getattr(flags, name) for name in _SHARED_BY_A_SWEEP}
    base = as_recipe(flags.recipe).override(**shared)
    sweep = run_sweep(*work, base, split_knobs(flags.set), options_of(SweepOptions, flags), say)
    return sweep, ["report.html", "the summary", "the table (.txt, .csv and .tex)"]
