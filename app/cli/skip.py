"""``prunescope skip``: trains the re-creation of SKIP for a model, or asks it a question."""

import argparse
import json
from dataclasses import asdict, fields, replace

from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, options_of, recipe_of, request_of, workers_of
from prunescope.core.defaults import model_name
from prunescope.core.errors import InputError, require_count
from prunescope.core.local_paths import as_shared
from prunescope.core.progress import Monitor
from prunescope.inspector.options import SamplingOptions
from prunescope.questions import read_questions
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.records.skip import DENSE, RE_CREATION, Parts
from prunescope.records.training import TrainingPlan
from prunescope.skip.index import PassageIndex, index_file
from prunescope.skip.passages import read_passages
from prunescope.skip.pipeline import ask, embedder_for
from prunescope.skip.training import Training, hold_out
from prunescope.viewers.reports.skip import as_lines


def execute(flags: argparse.Namespace, output: Output) -> None:
    (_train if flags.step == "train" else _ask)(flags, output)


def _train(flags: argparse.Namespace, output: Output) -> None:
    if flags.development and not flags.passages:
        raise InputError("--development is for the parts that retrieve, so give --passages too.")
    with workers_of(flags) as workers:
        given = options_of(SamplingOptions, flags)
        steps, options = require_count("--steps", flags.steps), given.prompt_options()
        passages = read_passages([flags.passages], say) if flags.passages else []
        read = given.read(
            benchmarks_of(flags.questions, flags.out), say, workers.report, strict=True
        )
        questions, development = read.questions, []
        if flags.development:
            development = read_questions(flags.development, note=say)
        elif passages:
            questions, development = hold_out(questions, flags.seed)
        plan = TrainingPlan(
            model=workers.spec.model,
            dtype=flags.dtype,
            prompt_options=options,
            seed=flags.seed,
            steps=steps,
            questions=questions,
        )
        training = Training(plan, flags.out, workers, say)
        fitted = training.run(passages, flags.passages, model_name(flags.embedder), development)
    if fitted:
        drafts = "never, as no confidence made them reliable"
        if fitted.draft_threshold is not None:
            drafts = f"from a confidence of {fitted.draft_threshold:.2f}"
        if fitted.match_threshold is not None:
            drafts += f", unless a passage matches the question by {fitted.match_threshold:.2f}"
        say(
            f"On {len(development)} development questions: edges start at "
            f"{fitted.edge_threshold}, and drafts are taken {drafts}."
        )
    output(f"The re-creation of SKIP is trained. Use it with --weights {flags.out}")


def _ask(flags: argparse.Namespace, output: Output) -> None:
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
