"""``prunescope bench``: uncached times on this machine, beside those of stock transformers."""

import argparse
import json
from dataclasses import asdict

from prunescope import assets
from prunescope.app.cli.console import Output, ProgressLine
from prunescope.app.cli.options import engine_of, recipe_of, request_of
from prunescope.core.defaults import BENCH_TOKENS, DEFAULT_METHOD
from prunescope.core.errors import require_count
from prunescope.core.local_paths import (
    as_shared,
)
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.studies.bench import bench
from prunescope.viewers.reports import bench as report
from prunescope.viewers.reports.formatting import text_table


def execute(flags: argparse.Namespace, output: Output) -> None:
    flags.media = flags.media or [assets.EXAMPLES[0].path]
    repeats = require_count("--repeats", flags.repeats)
    recipe = recipe_of(flags, Recipe(method=DEFAULT_METHOD, max_new_tokens=BENCH_TOKENS))
    request = request_of(flags, recipe)
    with ProgressLine() as progress:
        found = bench(engine_of(flags, progress), request, repeats, Monitor(progress))
    if flags.json:
        output(json.dumps(asdict(as_shared(found))))
    else:
        output(f"{text_table(*report.cells(found))}\n\n{report.about(found)}")
