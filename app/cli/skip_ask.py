"""``prunescope skip ask``: one question about one input, answered from passages."""

import argparse
import json
from dataclasses import asdict, fields, replace

from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, recipe_of, request_of
from prunescope.core.defaults import model_name
from prunescope.core.local_paths import as_shared
from prunescope.core.progress import Monitor
from prunescope.records.skip import DENSE, RE_CREATION, Parts
from prunescope.skip.index import PassageIndex, index_file
from prunescope.skip.passages import read_passages
from prunescope.skip.pipeline import ask, embedder_for
from prunescope.viewers.reports.skip import as_lines


def execute(flags: argparse.Namespace, output: Output) -> None:
    given = {part.name: getattr(flags, part.name) for part in fields(Parts)}
    switched = {name: on for name, on in given.items() if on is not None}
    parts = replace(DENSE if flags.dense else Parts(), **switched)
    request, passages = request_of(flags, recipe_of(flags)), read_passages([flags.passages], say)
    with ProgressLine() as progress:
        engine = engine_of(flags, progress)
        if parts.qvs:
            engine.trained_scorer()  # refused before the wait for the index
        embedder = model_name(flags.embedder or embedder_for(engine))
        index = PassageIndex(passages, embedder, index_file(flags.passages, embedder), progress)
        found = ask(engine, index, request, parts, Monitor(progress))
    output(json.dumps(asdict(as_shared(found)), allow_nan=False) if flags.json else found.answer)
    for line in (RE_CREATION, *found.notes, *as_lines(found)):
        say(line)
