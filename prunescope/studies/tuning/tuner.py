"""A tuning from its first trial to its verdict.

The search's candidates are fixed beforehand, and tested on inputs that it never saw, from the
safest on, until one does not hold. Such a fixed sequence is no likelier than a single test to pass
a recipe that breaks the limit.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean, median

from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe
from prunescope.questions.prompts import shared_recipe
from prunescope.records.questions import Question
from prunescope.records.study import BASELINE, Arm, digest
from prunescope.records.tuning import (
    Finalist,
    Loss,
    Measure,
    Minimised,
    Outcome,
    Part,
    Trial,
    Tuning,
    Verdict,
    fastest_first,
)
from prunescope.studies.splits import Inputs, few, flat
from prunescope.studies.study import AnswerStudy
from prunescope.studies.tuning.scoring import (
    Scorer,
    confidence_of,
    final_rounds,
    parts_of,
    with_search_part,
)
from prunescope.studies.tuning.search import SAFE_SHARE, FastestSearch
from prunescope.studies.tuning.space import Probe, RecipeSpace, explore

_PROBED_INPUTS = 30  # of which only the first few that can be asked are prepared
MOST_CANDIDATES, _LEAST_SPEED_UP = 4, 1.02
_UNPRUNED = BASELINE.recipe


def counted(questions: Sequence[Question]) -> tuple[Measure, list[Question]]:
    """Accuracy on the labelled questions if those are at least half, or else agreement on all."""
    seen = [question for question in questions if question.media]  # no recipe changes the others
    labelled = [question for question in seen if question.answers]
    return ("accuracy", labelled) if 2 * len(labelled) >= len(seen) else ("agreement", seen)


@dataclass(frozen=True)
class Tuner:
    study: AnswerStudy
    limit: float
    minimised: Minimised
    trials: int
    timed: int
    methods: Sequence[str]

    def states(self, attempts: Sequence[str] = ()) -> Iterator[Tuning]:
        """The tuning so far, after each step. Store each one before asking for the next."""
        plan, workers = self.study.plan, self.study.workers
        measure, questions = counted(plan.questions)
        searched, held_out = parts_of(questions, plan.seed or 0)
        scorer = Scorer(self.study, searched, measure, max(map(len, searched + held_out)))
        probe = Probe(plan.prompt_options, few(questions, _PROBED_INPUTS), self.methods)
        [space] = workers.run(explore, [probe])
        scorer, notes = self._with_fit_measure(scorer.answered("Answering unpruned"))
        if others := len(plan.questions) - len(questions):
            notes.append(f"Questions left out for having no label or no input: {others}.")
        assert plan.hardware
        tuning = Tuning(
            model=plan.model,
            hardware=plan.hardware,
            max_loss=self.limit,
            measure=scorer.measure,
            minimised=self.minimised,
            search=_size_of(scorer.inputs),
            confirmation=_size_of(held_out),
            planned=max(self.trials, len(space.required())),
            notes=notes,
            attempts=list(attempts),
        )
        yield tuning
        search = FastestSearch(
            scorer=scorer,
            space=space,
            stage=self.minimised,
            timed=self.timed,
            seed=plan.seed or 0,
            limit=self.limit,
            confirmed_on=len(held_out),
        )
        for trial in search.trials(tuning.planned):
            yield (tuning := replace(tuning, trials=[*tuning.trials, trial]))
            workers.report(Progress("Tuning", len(tuning.trials), tuning.planned, "trials"))
        yield from self._confirmed(tuning, replace(scorer, inputs=held_out), space)

    def _with_fit_measure(self, scorer: Scorer) -> tuple[Scorer, list[str]]:
        accuracy = 100 * (scorer.mean(BASELINE.recipe, "score") or 0)
        if scorer.measure == "agreement" or accuracy > self.limit:
            return scorer, []
        note = (
            f"The unpruned model scores only {accuracy:.1f}% on the search part, so even a recipe "
            "that is always wrong would be within the limit. Agreement is used instead."
        )
        return replace(scorer, measure="agreement"), [note]

    def _confirmed(self, tuning: Tuning, scorer: Scorer, space: RecipeSpace) -> Iterator[Tuning]:
        ladder = candidates_of(tuning.trials, self.limit)
        if candidates := [trial.recipe for trial in ladder]:
            put = [(Arm(trial.recipe).name, trial.loss and trial.loss.points) for trial in ladder]
            key = digest(self.limit, put, [(g[0].fingerprint, len(g)) for g in scorer.inputs])
            attempts = list(dict.fromkeys([*tuning.attempts, key]))
            attempt = attempts.index(key) + 1
            confidence = confidence_of(attempt)
            tuning = replace(tuning, attempts=attempts, attempt=attempt, confidence=confidence)
            yield tuning  # so that the attempt counts even if it is killed
        first = list(dict.fromkeys([*candidates[:1], *space.references]))
        scorer = scorer.answered("Confirming", first)
        finalists = confirm(scorer, candidates, space.references, self.limit, tuning.confidence)
        finalists = timed_again(scorer, finalists, self.timed, self.minimised)
        verdict, chosen = decide(finalists)
        undecided = [scorer.losses(one.recipe) for one in finalists if one.outcome == "undecided"]
        needed = undecided[0].needed(self.limit) if undecided and undecided[0] else None
        failed, cause = len(self.study.failures_of(BASELINE)), scorer.cause(BASELINE.recipe)
        note = f"Questions left out as the unpruned model failed: {failed}. {cause}"
        yield replace(
            tuning,
            notes=tuning.notes + [note] * bool(failed),
            confirmation=_size_of(scorer.inputs),
            finalists=finalists,
            verdict=verdict,
            chosen=chosen,
            needed_inputs=needed and with_search_part(needed),
            keywords=self._deployable(chosen).to_dict(),
        )

    def _deployable(self, recipe: Recipe) -> Recipe:
        """The run that was confirmed, but for its short answers."""
        options = self.study.plan.prompt_options
        stacks = any(question.kind != "image" for question in self.study.plan.questions)
        shared = shared_recipe(options).override(frames=options.frames if stacks else None)
        if shared.sampling == "even":  # which a run without labels is anyway
            shared = replace(shared, sampling=None)
        return shared.override(**recipe.to_dict())


def _size_of(inputs: Inputs) -> Part:
    return Part(len(flat(inputs)), len(inputs))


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
