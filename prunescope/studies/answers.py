"""The model's work in a study: the questions about one input, under each arm."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from statistics import fmean
from typing import TypeVar

import numpy as np

from prunescope.core.errors import (
    OUT_OF_MEMORY,
    InputError,
    TooLongError,
    WriteError,
    out_of_memory,
)
from prunescope.core.layout import clipped
from prunescope.core.selection import Pruning, Role, role_maps
from prunescope.engine import Engine, Execution, Request
from prunescope.media.base import Media
from prunescope.media.masks import Mask, load_mask
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.methods.framework.similarity import redundancy_curve
from prunescope.questions import marking
from prunescope.questions.prompts import open_input, request_of
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE, Arm, Entry, Latency, Result
from prunescope.studies.comparison import Side, compare

_E = TypeVar("_E", bound=Entry)


@dataclass(frozen=True)
class Asked:
    """One question on a worker. Its input and mask are opened once, when they are first needed."""

    engine: Engine
    question: Question
    options: PromptOptions
    media: Callable[[], Media]
    masks: Callable[[str], Mask]

    @property
    def mask(self) -> Mask | None:
        return self.masks(self.question.mask) if self.question.mask else None

    def request(self, arm: Arm) -> Request:
        request = request_of(self.media(), self.question, self.options, arm.runnable, self.mask)
        if arm.control == "smaller input":
            return self.engine.start(request).rival() or request.unpruned()
        most = self.engine.model.most_frames
        if arm == BASELINE and self.question.kind != "image" and self.options.frames > most:
            try:
                self.engine.start(request)
            except TooLongError:  # others may fit, as they cut before the first layer
                return replace(request, recipe=request.recipe.override(frames=most))
        return request

    def start(self, arm: Arm) -> Execution:
        return self.engine.start(self.request(arm))


Job = Callable[[Asked, list[Arm]], Iterator[tuple[Arm, _E]]]
"""Yields an entry for each arm."""
Work = list[tuple[Question, list[Arm]]]
"""All about one input."""


def work_on(
    job: Job[_E], options: PromptOptions, shares_blocks: bool, engine: Engine, work: Work
) -> Iterator[tuple[str, Arm, _E | str]]:
    """Each question's id, each arm, and its entry or why it has none."""
    engine = engine.with_empty_cache(keep_blocks=True) if shares_blocks else engine
    media = cache(partial(open_input, work[0][0]))
    masks = cache(lambda path: load_mask(path, media()))
    for question, arms in work:
        for arm, found in _or_causes(job, Asked(engine, question, options, media, masks), arms):
            yield question.id, arm, found
    engine.clear_cache()


def _or_causes(job: Job[_E], asked: Asked, arms: list[Arm]) -> Iterator[tuple[Arm, _E | str]]:
    """After a fault, the arms that are left are tried one by one."""
    left = list(arms)
    try:
        for arm, entry in job(asked, arms):
            left.remove(arm)
            yield arm, entry
    except WriteError:
        raise
    except (InputError, MemoryError, RuntimeError) as error:
        if not (isinstance(error, InputError) or out_of_memory(error)):
            raise
        cause = str(error) if isinstance(error, InputError) else OUT_OF_MEMORY
    for arm in left:
        yield from [(arm, cause)] if len(arms) == 1 else _or_causes(job, asked, [arm])


def by_encoding(work: Work) -> Work:
    """The same, with the arms that share an encoding together, and routes that begin alike."""

    def order(pair: tuple[Question, Arm]) -> tuple[object, ...]:
        recipe = pair[1].recipe
        plan = make_encoder(recipe.encoder)
        skipped = [-block for block in plan.skipped]
        return recipe.frames or 0, recipe.tiles or 0, str(plan.merging or ""), skipped

    pairs = sorted(((question, arm) for question, arms in work for arm in arms), key=order)
    groups = groupby(pairs, lambda pair: (pair[0], order(pair)))
    return [(question, [arm for _, arm in group]) for (question, _), group in groups]


def check_arms(options: PromptOptions, engine: Engine, work: Work) -> Iterator[None]:
    """Refuse what the model cannot do whatever is asked, such as a cut at a layer that it lacks."""
    for question, arms in work:
        request = partial(request_of, open_input(question), replace(question, text="?"), options)
        try:
            engine.start(request(BASELINE.recipe))
        except InputError:  # the fault is this input's own, and will be listed with it
            continue
        for arm in arms:
            engine.start(request(arm.runnable))
    yield None


def time_uncached(asked: Asked, arms: list[Arm]) -> Iterator[tuple[Arm, Latency]]:
    for arm in arms:
        run = asked.engine.with_empty_cache().run(asked.request(arm))
        yield arm, Latency(timings_ms=run.timings_ms, hardware=run.hardware)


def answer(asked: Asked, arms: list[Arm]) -> Iterator[tuple[Arm, Result]]:
    baseline = asked.start(BASELINE)
    for arm, side in compare((arm, asked.start(arm), baseline) for arm in arms):
        result = _result(side, asked.question, asked.options)
        pruning = side.run.select()
        yield arm, _with_evidence(result, pruning, asked.media(), asked.question, asked.mask)


def _result(side: Side, question: Question, options: PromptOptions) -> Result:
    run, cost, kept = side.record, side.record.cost, side.run.kept_tokens()
    return Result(
        answer=run.answer,
        score=marking.score(run.answer, question, options),
        agrees=marking.agree(run.answer, side.unpruned.answer, question, options),
        kl=side.divergence.mean_kl,
        first_token_kl=side.divergence.first_token_kl,
        total=max(run.tokens.total, side.unpruned.tokens.total),
        encoded=run.tokens.encoded,
        kept=run.tokens.kept,
        layer_average=run.tokens.layer_average,
        gflop=(cost.estimated_encoder_flops + cost.estimated_prefill_flops) / 1e9,
        encoder_gflop=cost.estimated_encoder_flops / 1e9,
        language_gflop=cost.estimated_prefill_flops / 1e9,
        kv_cache_mb=cost.kv_cache_bytes / 1e6,
        redundancy=redundancy_curve(kept)[-1] if len(kept) > 1 else None,
        question_text=run.question,
        expected=list(question.answers),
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
