"""The model's work in a sweep: the questions about one input, under each recipe."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from statistics import fmean
from typing import TypeVar

import numpy as np

from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import OUT_OF_MEMORY, InputError, WriteError, out_of_memory
from prunescope.core.layout import clipped
from prunescope.core.recipe import Recipe
from prunescope.core.roles import Role, role_maps
from prunescope.core.selection import Pruning
from prunescope.engine import LARGEST_BATCH, Engine, Execution, Request, answer_together
from prunescope.media import Media
from prunescope.media.masks import Mask, load_mask
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.methods.framework.redundancy import redundancy_curve
from prunescope.questions import marking
from prunescope.questions.prompts import open_input
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.sweep import RIVAL, Failure, Latency, Result, recipe_id
from prunescope.studies.grid import without_rival
from prunescope.studies.requests import request_of

BASELINE = Recipe(method=UNPRUNED)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Task:
    options: PromptOptions
    work: Sequence[tuple[Question, Sequence[Recipe]]]
    """All about one input."""


def measure(engine: Engine, task: Task) -> Iterator[Result | Failure]:
    """One for each question and recipe."""
    pairs = [(question, recipe) for question, recipes in task.work for recipe in recipes]
    media, options = cache(partial(open_input, task.work[0][0])), task.options
    masks = cache(lambda path: load_mask(path, media()))

    def together(question: Question, recipes: list[Recipe]) -> Iterator[Result]:
        mask = masks(question.mask) if question.mask else None
        unpruned, *executions = (
            engine.start(_request(engine, media(), question, options, one, mask))
            for one in (BASELINE, *recipes)
        )
        answer_together([unpruned, *executions])
        for recipe, own in zip(recipes, executions, strict=True):
            result = _result(own, unpruned, question, recipe, options)
            yield _with_evidence(result, own.select(), media(), question, mask)

    for question, recipes in _batches(pairs):
        yield from _or_failures(partial(together, question), question, recipes)
    engine.clear_cache()


def time_uncached(engine: Engine, task: Task) -> Iterator[Latency | Failure]:
    media = cache(partial(open_input, task.work[0][0]))

    def each(question: Question, recipes: list[Recipe]) -> Iterator[Latency]:
        for recipe in recipes:
            request = _request(engine, media(), question, task.options, recipe)
            run = engine.with_empty_cache().run(request)
            yield Latency(question.id, recipe_id(recipe), run.timings_ms, run.hardware)

    for question, recipes in task.work:
        yield from _or_failures(partial(each, question), question, list(recipes))


def check_recipes(engine: Engine, task: Task) -> Iterator[None]:
    """Refuse what the model cannot do whatever is asked, such as a cut at a layer that it lacks."""
    for question, recipes in task.work:
        media, plain = open_input(question), replace(question, text="?")
        try:
            engine.start(_request(engine, media, plain, task.options, BASELINE))
        except InputError:  # the fault is this input's own, and will be listed with it
            continue
        for recipe in recipes:
            engine.start(request_of(media, plain, task.options, without_rival(recipe)))
    yield None


def _or_failures(
    work: Callable[[list[Recipe]], Iterator[_T]], question: Question, recipes: list[Recipe]
) -> Iterator[_T | Failure]:
    """``work`` yields one for each recipe. After a fault, the rest are tried one by one."""
    done = 0
    try:
        for found in work(recipes):
            done += 1
            yield found
    except (InputError, MemoryError, RuntimeError) as error:
        if isinstance(error, WriteError) or not (
            isinstance(error, InputError) or out_of_memory(error)
        ):
            raise
        cause = str(error) if isinstance(error, InputError) else OUT_OF_MEMORY
    else:
        return
    if len(recipes) == 1:
        yield Failure(question.line, cause, question.id, recipe_id(recipes[0]))
        return
    for recipe in recipes[done:]:
        yield from _or_failures(work, question, [recipe])


def _request(
    engine: Engine,
    media: Media,
    question: Question,
    options: PromptOptions,
    recipe: Recipe,
    mask: Mask | None = None,
) -> Request:
    method = str(recipe.method).removeprefix(RIVAL)
    request = request_of(media, question, options, replace(recipe, method=method), mask)
    if method == recipe.method:
        return request
    return engine.start(request).rival() or request.unpruned()


def _batches(pairs: list[tuple[Question, Recipe]]) -> Iterator[tuple[Question, list[Recipe]]]:
    """Each leaves room for the unpruned run."""
    ordered, size = sorted(pairs, key=lambda pair: _encoding_order(pair[1])), LARGEST_BATCH - 1
    for (question, _), group in groupby(ordered, lambda pair: (pair[0], _encoding_order(pair[1]))):
        recipes = [recipe for _, recipe in group]
        for start in range(0, len(recipes), size):
            yield question, recipes[start : start + size]


def _encoding_order(recipe: Recipe) -> tuple[object, ...]:
    """Recipes that share an encoding come together, and so do routes that begin alike."""
    plan = make_encoder(recipe.encoder)
    return (
        recipe.frames or 0,
        recipe.tiles or 0,
        str(plan.merging or ""),
        [-block for block in plan.skipped],
    )


def _result(
    own: Execution, unpruned: Execution, question: Question, recipe: Recipe, options: PromptOptions
) -> Result:
    run, divergence = own.record(), own.divergence_from(unpruned)
    kept = own.kept_tokens()
    return Result(
        question=question.id,
        setting=recipe_id(recipe),
        answer=run.answer,
        score=marking.score(run.answer, question, options),
        agrees=marking.agree(run.answer, unpruned.answer().text, question, options),
        kl=divergence.mean_kl,
        first_token_kl=divergence.first_token_kl,
        total=len(unpruned.layout),
        encoded=run.tokens.encoded,
        kept=run.tokens.kept,
        layer_average=run.tokens.layer_average,
        gflop=(run.cost.estimated_encoder_flops + run.cost.estimated_prefill_flops) / 1e9,
        redundancy=redundancy_curve(kept)[-1] if len(kept) > 1 else None,
        question_text=run.question,
        expected=marking.expected(question),
        finished=run.finished,
    )


def _with_evidence(
    result: Result, pruning: Pruning, media: Media, question: Question, mask: Mask | None
) -> Result:
    if not (mask or question.boxes):
        return result
    boxed = np.zeros(media.size[::-1], dtype=bool)
    for x0, y0, x1, y1 in (clipped(box, media.size) for box in question.boxes):
        boxed[math.floor(y0) : math.ceil(y1), math.floor(x0) : math.ceil(x1)] = True
    left, top, right, bottom = pruning.layout.crop or (0, 0, *media.size)
    found, sampled, chance, shown = 0, 0, [], np.s_[top:bottom, left:right]
    for frame, roles in role_maps(pruning, media.size).items():
        evidence, kept = mask.labels[frame] > 0 if mask else boxed, roles >= Role.KEPT
        found, sampled = found + int(kept[evidence].sum()), sampled + int(evidence[shown].sum())
        chance.append(float(kept[shown].mean()))
    return replace(
        result,
        evidence_recall=found / sampled if sampled else None,
        evidence_chance=fmean(chance) if sampled else None,
        evidence_sampled=sampled / int(mask.sizes[1:].sum()) if mask else None,
    )
