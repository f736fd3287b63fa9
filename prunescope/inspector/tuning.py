"""A tuning from its questions to its recipe, for `Inspector.tune`, the command and the page."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import get_args

from prunescope.core.errors import InputError, require_count, require_integer, unknown
from prunescope.core.files import write_atomically, write_json
from prunescope.core.local_paths import as_shared
from prunescope.core.recipe import Recipe
from prunescope.inspector.options import ReadQuestions, SamplingOptions
from prunescope.methods.framework.serving_flags import serving_flags
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.questions.marking import MetricFunction
from prunescope.records.journal import RESULTS_FILE, keep_earlier
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import Arm
from prunescope.records.tuning import PLAN_FILE, RECIPE_FILE, TUNING_FILE, Minimised, Tuning
from prunescope.studies import grid
from prunescope.studies.study import AnswerStudy, planning
from prunescope.studies.tuning.scoring import fewest_inputs, parts_of, with_search_part
from prunescope.studies.tuning.tuner import Tuner, counted
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import tuning as report

_TRIALS = 24
_REPORT_FILE = "report.html"
_RESULT = (TUNING_FILE, RECIPE_FILE, _REPORT_FILE)
_OUTPUTS = (RESULTS_FILE, *_RESULT)


@dataclass(frozen=True, kw_only=True)
class TuneOptions(SamplingOptions):
    """The flags of `tune`, as they were given."""

    max_loss: float
    """In points of accuracy, or without labels, of agreement."""
    trials: int | None = None
    methods: object = None
    timed: int = 3
    minimise: str = "first-token"


@dataclass(frozen=True)
class TunedRecipe:
    """What the tuner found."""

    _tuning: Tuning

    @property
    def recipe(self) -> Recipe:
        """The fastest that held on the confirmation part, or else the unpruned model."""
        return Recipe(**self._tuning.keywords or {})

    @property
    def held(self) -> bool:
        """Whether a faster recipe was confirmed."""
        return self._tuning.verdict == "held"

    def _repr_html_(self) -> str:
        return report.as_fragment(as_shared(self._tuning), serving_flags(self._tuning.chosen))

    def __str__(self) -> str:
        return report.as_text(self._tuning, serving_flags(self._tuning.chosen))

    def __repr__(self) -> str:
        return f"<TunedRecipe: {report.verdict(self._tuning)[0]}>"


@dataclass(frozen=True, kw_only=True)
class PlannedTuning:
    """All that is known of a tuning without the model."""

    found: ReadQuestions
    options: PromptOptions
    arms: list[Arm]
    """One for each method that was named."""
    minimised: Minimised
    metric: MetricFunction | None
    max_loss: float
    seed: int
    trials: int
    timed: int
    warnings: list[str]


def run_tuning(
    workers: Workers,
    questions: object,
    folder: Path,
    given: TuneOptions,
    note: Callable[[str], None],
) -> Tuning:
    planned = plan_tuning(
        lambda: given.read(benchmarks_of(questions, folder), note, workers.report), given
    )
    return carry_out_tuning(workers, planned, folder, note)


def plan_tuning(read: Callable[[], ReadQuestions], given: TuneOptions) -> PlannedTuning:
    """A slip in the flags is refused before the wait for ``read``."""
    options, times = given.prompt_options(), {t.replace("_", "-"): t for t in get_args(Minimised)}
    if (minimised := times.get(str(given.minimise).lower().replace("_", "-"))) is None:
        raise unknown("time to minimise", given.minimise, times)
    max_loss, seed = _checked_loss(given.max_loss), require_integer("seed", given.seed)
    trials = require_count("trials", _TRIALS if given.trials is None else given.trials)
    timed = require_count("timed", given.timed)
    named = [] if given.methods is None else grid.recipe_grid(given.methods, [0.5])

    (found := read()).check(options)
    measured = counted(found.questions)[1]
    for kind in sorted({question.kind for question in measured}):
        grid.check_suited(named, {kind})  # one recipe must serve every input
    return PlannedTuning(
        found=found,
        options=options,
        arms=list(map(Arm, named)),
        minimised=minimised,
        metric=given.metric_function,
        max_loss=max_loss,
        seed=seed,
        trials=trials,
        timed=timed,
        warnings=_warnings(measured, max_loss, seed),
    )


def carry_out_tuning(
    workers: Workers, planned: PlannedTuning, folder: Path, note: Callable[[str], None]
) -> Tuning:
    for line in [*planned.found.about(planned.options), *planned.warnings]:
        note(line)
    workers.keep_encodings_in(folder)
    work = workers, folder / PLAN_FILE, "tuning", _OUTPUTS, planned.found.questions
    with planning(*work, planned.options, note, seed=planned.seed) as plan:
        earlier = Tuning.open(folder) if (folder / TUNING_FILE).exists() else None
        study = AnswerStudy(folder, plan, workers, planned.metric)
        methods = [str(arm.recipe.method) for arm in planned.arms]
        aim = planned.max_loss, planned.minimised
        tuner = Tuner(study, *aim, planned.trials, planned.timed, methods)
        finished = earlier and earlier.verdict
        with keep_earlier(folder, *_RESULT) if finished else nullcontext():
            for tuning in tuner.states(earlier.attempts if earlier else []):
                _store(tuning, folder)
    return tuning


def _checked_loss(given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0.001 <= float(given) < 100:
        raise InputError(
            f"The loss to accept must be above 0 and below 100 points, as in 5, not {given!r:.60}. "
            "No number of questions can show that a recipe loses nothing."
        )
    return float(given)


def _warnings(questions: Sequence[Question], limit: float, seed: int) -> list[str]:
    searched, held_out = parts_of(questions, seed)
    if len(held_out) >= (fewest := fewest_inputs(limit, [*map(len, searched + held_out)])):
        return []
    return [
        f"{len(searched) + len(held_out)} inputs are too few: even if no answer changes, it "
        f"takes {with_search_part(fewest):,} to confirm a loss within {report.points(limit)}. "
        "The search goes on, but expect the unpruned model as its recipe."
    ]


def _store(tuning: Tuning, folder: Path) -> None:
    """The recipe and the report are those of the last tuning that finished."""
    if recipe := tuning.recipe:
        recipe.save(folder / RECIPE_FILE)
        page = report.as_page(as_shared(tuning), serving_flags(tuning.chosen))
        write_atomically(folder / _REPORT_FILE, page.encode())
    write_json(folder / TUNING_FILE, tuning)
