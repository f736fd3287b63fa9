"""A tuning from its questions to its recipe, for `Inspector.tune`, the command and the page."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError, require_count, require_integer
from prunescope.core.files import write_atomically, write_json
from prunescope.core.local_paths import (
    as_shared,
)
from prunescope.core.recipe import Recipe
from prunescope.inspector.question_files import QuestionOptions, ReadQuestions, options_among
from prunescope.methods.framework.serving_flags import serving_flags
from prunescope.records.journal import RESULTS_FILE, keep_earlier, lock_folder
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.tuning import PLAN_FILE, RECIPE_FILE, TUNING_FILE, Tuning, TuningPlan
from prunescope.studies import grid
from prunescope.studies.frames import with_frames
from prunescope.studies.tuning.losses import fewest_inputs
from prunescope.studies.tuning.measurements import Measurements
from prunescope.studies.tuning.parts import split, with_search_part
from prunescope.studies.tuning.space import Probe, Space, explore
from prunescope.studies.tuning.tuner import Tuner, counted
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import tuning as report

_TRIALS = 24
_REPORT_FILE = "report.html"
_RESULT = (TUNING_FILE, RECIPE_FILE, _REPORT_FILE)
_OUTPUTS = (RESULTS_FILE, *_RESULT)


@dataclass(frozen=True, kw_only=True)
class TuneOptions(QuestionOptions):
    """The flags of `tune`, as they were given."""

    max_loss: float
    """In points of accuracy, or without labels, of agreement."""
    trials: int | None = None
    methods: object = None
    timed: int = 3
    frames: object = None
    tiles: object = None
    window: Any = None
    crop: Any = None
    sampling: Any = None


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
    recipes: list[Recipe]
    """One for each method that was named."""
    max_loss: float
    seed: int
    trials: int
    timed: int
    warnings: list[str]


def run_tuning(
    workers: Workers, file: Path, folder: Path, given: TuneOptions, note: Callable[[str], None]
) -> Tuning:
    planned = plan_tuning(partial(given.read, file, note, workers.report), given)
    return carry_out_tuning(workers, planned, folder, note)


def plan_tuning(read: Callable[[], ReadQuestions], given: TuneOptions) -> PlannedTuning:
    """A slip in the flags is refused before the wait for ``read``."""
    sizes = {name: _one_count(getattr(given, name), name) for name in ("frames", "tiles")}
    options = options_among(vars(given) | sizes)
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
        recipes=named,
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
    model, spec, asked = workers.describe(), workers.spec, planned.found.questions
    options = with_frames(planned.options, asked, model, note)
    plan = TuningPlan(
        model=spec.model,
        model_fingerprint=model.fingerprint,
        hardware=model.hardware,
        weights=spec.scorers.digest if spec.scorers else None,
        seed=planned.seed,
        prompt_options=options,
        questions=asked,
    )

    def space_for(few: list[Question]) -> Space:
        methods = [str(recipe.method) for recipe in planned.recipes]
        [space] = workers.run(explore, [Probe(options, few, methods)])
        return space

    with lock_folder(folder / PLAN_FILE, plan, "tuning", _OUTPUTS, free=["questions"]):
        earlier = Tuning.open(folder) if (folder / TUNING_FILE).exists() else None
        measurements = Measurements(workers, folder, options)
        tuner = Tuner(measurements, plan, planned.max_loss, planned.trials, planned.timed)
        finished = earlier and earlier.verdict
        with keep_earlier(folder, *_RESULT) if finished else nullcontext():
            for tuning in tuner.states(space_for, earlier.attempts if earlier else []):
                _store(tuning, folder)
    return tuning


def _one_count(given: object, what: str) -> int | None:
    if given is None:
        return None
    count, *others = grid.counts_of(given, what)
    if others:
        raise InputError(f"Give the tuner one count of {what}. It tries fewer by itself.")
    return count


def _checked_loss(given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0.001 <= float(given) < 100:
        raise InputError(
            f"The loss to accept must be above 0 and below 100 points, as in 5, not {given!r:.60}. "
            "No number of questions can show that a recipe loses nothing."
        )
    return float(given)


def _warnings(questions: Sequence[Question], limit: float, seed: int) -> list[str]:
    searched, held_out = split(questions, seed)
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
