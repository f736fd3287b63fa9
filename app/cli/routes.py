"""``prunescope routes``: search for the blocks to skip, or for the least damage at a speed-up."""

import argparse

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import options_of, show, workers_of
from prunescope.inspector.routes import RouteOptions, run_routes


def execute(flags: argparse.Namespace, output: Output) -> None:
    with workers_of(flags) as workers:
        found = run_routes(
            workers, flags.questions, flags.out, options_of(RouteOptions, flags), say
        )
    show(found, flags.out, output)
