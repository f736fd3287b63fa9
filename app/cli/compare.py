"""``prunescope compare``: several methods on one input, beside the unpruned model."""

import argparse
from dataclasses import replace

from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, request_of, with_own_prompt
from prunescope.core.progress import Monitor
from prunescope.core.recipe import KEYWORDS, split_knobs
from prunescope.engine import check_request
from prunescope.inspector import outputs
from prunescope.inspector.options import compared_recipes
from prunescope.studies.comparison import in_precision


def execute(flags: argparse.Namespace, output: Output) -> None:
    given = {name: getattr(flags, name, None) for name in KEYWORDS}
    given["set"] = dict(split_knobs(flags.set))
    recipes = compared_recipes(flags.methods, flags.recipe, given)
    request = request_of(flags, recipes[0].unpruned())
    for recipe in recipes:  # before the model loads
        check_request(replace(request, recipe=in_precision(recipe, flags.precision)))
    folder = flags.out and outputs.checked_folder(flags.out, request, filter(None, [flags.recipe]))
    with ProgressLine() as progress:
        engine, monitor = engine_of(flags, progress), Monitor(progress)
        request = with_own_prompt(request, flags, engine)
        both = outputs.run_comparison(engine, request, recipes, flags.precision, folder, monitor)
    for note in both.runs[0].input.notes:
        say(note)
    output(str(both))
    if folder:
        say(f"Wrote the records, comparison.csv, comparison.png and view.html to {folder}")
