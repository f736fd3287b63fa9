"""The commands that hold a model against stock transformers: ``bench`` and ``check``."""

import argparse
import json
from dataclasses import asdict

from prunescope import assets
from prunescope.app.cli.console import Output, ProgressLine
from prunescope.app.cli.options import engine_of, recipe_of, request_of
from prunescope.core.errors import require_count
from prunescope.core.local_paths import as_shared
from prunescope.core.progress import Monitor
from prunescope.inspector.diagnostics import BENCH_RECIPE, run_bench, run_check


def execute(flags: argparse.Namespace, output: Output) -> int:
    if flags.command == "check":
        with ProgressLine() as progress:
            checked = run_check(engine_of(flags, progress), Monitor(progress))
        output(str(checked))
        return 0 if checked.record.passed else 1
    flags.media = flags.media or [assets.EXAMPLES[0].path]
    repeats = require_count("--repeats", flags.repeats)
    request = request_of(flags, recipe_of(flags, BENCH_RECIPE))
    with ProgressLine() as progress:
        found = run_bench(engine_of(flags, progress), request, repeats, Monitor(progress))
    output(json.dumps(asdict(as_shared(found.record))) if flags.json else str(found))
    return 0
