"""``prunescope bench``: uncached times on this machine, beside those of stock transformers."""

import argparse
import json
from dataclasses import asdict

from prunescope import assets
from prunescope.app.cli.console import Output, ProgressLine
from prunescope.app.cli.options import engine_of, recipe_of, request_of
from prunescope.core.errors import require_count
from prunescope.core.local_paths import as_shared
from prunescope.core.progress import Monitor
from prunescope.inspector.diagnostics import BENCH_RECIPE, run_bench


def execute(flags: argparse.Namespace, output: Output) -> None:
    flags.media = flags.media or [assets.EXAMPLES[0].path]
    repeats = require_count("--repeats", flags.repeats)
    request = request_of(flags, recipe_of(flags, BENCH_RECIPE))
    with ProgressLine() as progress:
        found = run_bench(engine_of(flags, progress), request, repeats, Monitor(progress))
    output(json.dumps(asdict(as_shared(found.record))) if flags.json else str(found))
