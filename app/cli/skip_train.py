"""``prunescope skip train``: QVS for a model, and with passages, SKIP's other parts."""

import argparse

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import options_of, workers_of
from prunescope.core.defaults import model_name
from prunescope.core.errors import InputError, require_count
from prunescope.inspector.question_files import SamplingOptions
from prunescope.questions import read_questions
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.records.training import TrainingPlan
from prunescope.skip.passages import read_passages
from prunescope.skip.training.train import Training, hold_out


def execute(flags: argparse.Namespace, output: Output) -> None:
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
