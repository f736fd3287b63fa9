"""Answers other prompts from subsets of the tokens that one run has encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from prunescope.core.progress import Monitor
from prunescope.engine import Answer, Execution, Request, answer_together
from prunescope.engine.prompt import Prompt
from prunescope.methods.framework.recipe import resolve


@dataclass(frozen=True)
class SubsetAnswers:
    answers: list[Answer]
    milliseconds: float
    """Of the language model alone. The answers are decoded in one batch, which counts once."""


def answer_from_subsets(
    base: Execution, request: Request, subsets: Sequence[Sequence[int]]
) -> SubsetAnswers:
    """Of ``request``, only the question, its masks and the answer's length are used."""
    runs = [_run_on(base, request, kept) for kept in subsets]
    answer_together(runs)
    spent = sum(run.timings.prefill for run in runs) + max(run.timings.decode for run in runs)
    return SubsetAnswers([run.answer() for run in runs], spent)


def _run_on(base: Execution, request: Request, kept: Sequence[int]) -> Execution:
    # The caller knows what each pass is for, so it reports the progress.
    context = replace(base.context.untimed(), monitor=Monitor(stop=base.context.monitor.stop))
    vision, subset = replace(base.full, context=context), base.vision.subset
    encoded = subset.encoded if subset else range(len(base.layout))
    prompt = Prompt.of(vision, request).only(kept, encoded, "keep")
    recipe = resolve(request.recipe.unpruned(), base.model.device)
    (run := Execution(recipe, vision, prompt, base.scorer, request, base.model)).check_length()
    return run
