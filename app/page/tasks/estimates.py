"""How long a sweep or tuning will take, scaled up from the model's times on one question."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from prunescope.app.page.countdown import Estimate, Stage
from prunescope.app.page.tasks.sweeps import Planned
from prunescope.core.errors import InputError
from prunescope.core.progress import ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Execution
from prunescope.inspector.sweeps import PlannedSweep
from prunescope.inspector.tuning import PlannedTuning
from prunescope.methods.framework.recipe import resolve
from prunescope.questions import by_input
from prunescope.questions.prompts import naming, open_input
from prunescope.questions.requests import request_of, with_frames
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE, Arm
from prunescope.studies.splits import flat
from prunescope.studies.tuning.confirmation import MOST_CANDIDATES
from prunescope.studies.tuning.scoring import ROUNDS, parts_of

_Clock = Callable[[], float]

_BATCHED = 0.4  # of an answer's decoding time, if it is written together with others
_TRIED_QUESTIONS = 3
# What a tuning is assumed to do: its trials end early, and share some of their encodings.
_TRIAL_REACH, _TRIAL_ENCODES, _TRIAL_COSTS = 0.6, 0.3, 0.6
_UNPRUNED_RUNS = 0.25  # for each timed trial


class _Cost(NamedTuple):
    """Seconds."""

    encoding: float
    """For each input, unless another recipe has done it."""
    answering: float
    """For each question, beside the other recipes."""
    uncached: float


_Kind = tuple[list[Question], dict[Arm, _Cost]]
"""The questions on one kind of input, and what each recipe costs on it."""


def estimate(engine: Engine, planned: Planned, clock: _Clock) -> Estimate:
    """It also refuses a recipe that this model cannot take."""
    questions = planned.found.questions
    options = with_frames(planned.options, questions, engine.model, ignore)
    seen = [question for question in questions if question.media] or questions
    kinds: list[_Kind] = []
    for kind in dict.fromkeys(question.kind for question in seen):
        own = [question for question in seen if question.kind == kind]
        probe = _probe(engine, own, options, clock)
        arms = [arm for arm in [BASELINE, *planned.arms] if kind in resolve(arm.recipe).suits]
        kinds.append((own, {arm: probe.cost(arm.runnable) for arm in arms}))
    if isinstance(planned, PlannedSweep):
        return _sweep(kinds, planned.timed)
    costs = [costs[BASELINE] for own, costs in kinds for _ in own]
    mean = _Cost(*map(fmean, zip(*costs, strict=True)))
    return _tuning(mean, seen, planned)


def _sweep(kinds: list[_Kind], timed_inputs: int) -> Estimate:
    answering, answers, timings = 0.0, 0, list[float]()
    for questions, costs in kinds:
        inputs = len(by_input(questions))
        encodings = {_encoding_of(arm): cost.encoding for arm, cost in costs.items()}
        answering += inputs * sum(encodings.values())
        answering += len(questions) * sum(cost.answering for cost in costs.values())
        answers += len(questions) * len(costs)
        timed = [cost.uncached for arm, cost in costs.items() if arm.control != "reversed"]
        timings += timed * min(inputs, timed_inputs)
    return {
        "Answering": Stage(answering, answers),
        "Timing with no cache": Stage(sum(timings), len(timings)),
    }


def _tuning(full: _Cost, questions: list[Question], planned: PlannedTuning) -> Estimate:
    def seconds(inputs: list[list[Question]], answered: float, timed: float) -> float:
        encoding = len(inputs) * full.encoding * (1 + answered * _TRIAL_ENCODES)
        answering = len(flat(inputs)) * full.answering * (1 + answered)
        rounds = min(len(inputs), planned.timed)
        return encoding + answering + rounds * full.uncached * timed

    trials, (searched, held_out) = planned.trials, parts_of(questions, planned.seed)
    search = seconds(searched, trials * _TRIAL_REACH, trials * (_TRIAL_COSTS + _UNPRUNED_RUNS))
    confirming = seconds(held_out, MOST_CANDIDATES, ROUNDS * (1 + MOST_CANDIDATES * _TRIAL_COSTS))
    return {"Tuning": Stage(search, trials), "Confirmation": Stage(confirming, 1)}


def _encoding_of(arm: Arm) -> object:
    """Equal for recipes that share their encodings."""
    resolved = resolve(recipe := arm.recipe)
    own = resolved.shrinks or resolved.block_choice
    return arm if own else (recipe.tiles, recipe.frames)


def _probe(
    engine: Engine, questions: Sequence[Question], options: PromptOptions, clock: _Clock
) -> "_Probe":
    """On the first question that can be asked, as a sweep goes on past one that cannot."""
    *first, last = questions[:_TRIED_QUESTIONS]
    for question in first:
        try:
            return _Probe(engine, question, options, clock)
        except InputError:
            continue
    with naming(last):
        return _Probe(engine, last, options, clock)


class _Probe:
    """Two runs, with every visual token and with none. Any recipe's prefill lies between them."""

    def __init__(
        self, engine: Engine, question: Question, options: PromptOptions, clock: _Clock
    ) -> None:
        start = clock()
        self._engine, self._asked = engine, (open_input(question), question, options)
        self._opening = 1000 * (clock() - start)
        full, blind = self._start(BASELINE.recipe), self._start(Recipe(method="manual"))
        self._tokens = len(full.layout)
        self._full, self._blind = full.record().timings_ms, blind.record().timings_ms
        blind.divergence_from(full)
        start = clock()
        self._start(
            BASELINE.recipe
        ).record()  # all cached, so this is what a run takes beside its stages
        self._marking = blind.timings.decode - self._blind.decode + 1000 * (clock() - start)

    def cost(self, recipe: Recipe) -> _Cost:
        started, full, text = self._start(recipe), self._full, self._blind.prefill
        resolved, total = started.recipe, len(started.layout)
        depth = self._engine.model.decoder_depth
        keep = min(total, resolved.asked(total, depth))
        encoded = keep if resolved.shrinks or resolved.block_choice else total
        encoding = (self._opening + full.prepare + full.encode) * encoded / self._tokens
        share = resolved.method.layer_average(keep, total, depth) / self._tokens
        prefill = text + max(0, full.prefill - text) * share
        answering = prefill + _BATCHED * full.decode + self._marking
        return _Cost(encoding / 1000, answering / 1000, (encoding + prefill + full.decode) / 1000)

    def _start(self, recipe: Recipe) -> Execution:
        return self._engine.start(request_of(*self._asked, recipe))
