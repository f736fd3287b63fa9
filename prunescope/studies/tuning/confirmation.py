"""Tests the search's candidates on inputs that it never saw, and times them again.

The candidates are fixed beforehand and tested from the safest on, until one does not hold. Such a
fixed sequence is no likelier than a single test to pass a recipe that breaks the limit.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean, median

from prunescope.core.recipe import Recipe
from prunescope.records.study import BASELINE, Arm
from prunescope.records.tuning import Finalist, Loss, Outcome, Trial, Verdict, fastest_first
from prunescope.studies.tuning.scoring import Scorer, final_rounds
from prunescope.studies.tuning.search import SAFE_SHARE

MOST_CANDIDATES, _LEAST_SPEED_UP = 4, 1.02
_UNPRUNED = BASELINE.recipe


def candidates_of(trials: list[Trial], limit: float) -> list[Trial]:
    """The safest first. Each later one is faster, and less likely to hold."""
    ladder: list[Trial] = []
    risk = math.inf
    for trial in fastest_first(trials):
        if trial.loss and trial.loss.points <= limit and (trial.forecast or 0) < risk:
            ladder.insert(0, trial)
            risk = trial.forecast or 0
    safe = sum((trial.forecast or 0) <= SAFE_SHARE * limit for trial in ladder)
    # The safest is something to fall back on. Then go on from the fastest that is very likely.
    return [*ladder[:1], *ladder[max(1, safe - 1) :]][:MOST_CANDIDATES]


def confirm(
    scorer: Scorer,
    candidates: Sequence[Recipe],
    references: Mapping[Recipe, str],
    limit: float,
    confidence: float,
) -> list[Finalist]:
    def finalist(recipe: Recipe) -> Finalist:
        losses = scorer.losses(recipe)
        return Finalist(
            recipe=recipe,
            role=references.get(recipe),
            accuracy=scorer.mean(recipe, "score") if losses else None,
            loss=losses.loss(confidence) if losses else None,
        )

    found = {_UNPRUNED: Finalist(recipe=_UNPRUNED, accuracy=scorer.mean(_UNPRUNED, "score"))}
    for recipe in candidates:
        scorer.obtain([recipe], f"Confirming candidate {len(found)}")
        tested = finalist(recipe)
        found[recipe] = replace(tested, outcome=_outcome(tested.loss, limit))
        if found[recipe].outcome != "held":
            break
    return [*found.values(), *(finalist(recipe) for recipe in references if recipe not in found)]


def _outcome(loss: Loss | None, limit: float) -> Outcome:
    if loss is None:
        return "failed"
    if loss.interval[1] <= limit:
        return "held"
    return "undecided" if loss.points < limit else "broke"


def timed_again(
    scorer: Scorer, finalists: list[Finalist], inputs: int, stage: str
) -> list[Finalist]:
    """The search's own times are single runs, and the fastest of many is partly luck."""
    recipes = [one.recipe for one in finalists if one.loss]
    speedups = scorer.speedups(recipes, inputs, stage, rounds := final_rounds(recipes))

    def timed(one: Finalist) -> Finalist:
        if not (by_round := speedups.get(one.recipe)):
            return one
        latencies = (scorer.study.latencies(scorer.questions, Arm(one.recipe), n) for n in rounds)
        timings = [latency.timings_ms for found in latencies for latency in found.values()]
        medians = list(map(median, by_round))
        return replace(
            one,
            first_token_ms=fmean(timing.first_token for timing in timings),
            end_to_end_ms=fmean(timing.end_to_end for timing in timings),
            speed_up=median(chain(*by_round)),
            speed_up_range=None if one.recipe == _UNPRUNED else (min(medians), max(medians)),
        )

    return list(map(timed, finalists))


def decide(finalists: Sequence[Finalist]) -> tuple[Verdict, Recipe]:
    """The fastest that held, if it beat the unpruned model in every round."""
    tested = [one for one in finalists if one.outcome]
    held = [one for one in tested if one.outcome == "held"]
    faster = [
        one
        for one in held
        if one.speed_up_range and one.speed_up_range[0] > 1
        if (one.speed_up or 0) >= _LEAST_SPEED_UP
    ]
    if faster:
        return "held", max(faster, key=lambda one: one.speed_up or 0).recipe
    if not tested:
        return "none found", _UNPRUNED
    if tested[-1].outcome == "undecided":
        return "too few", _UNPRUNED
    return "no faster" if held else "broke", _UNPRUNED
