"""Reads, plans and runs a sweep or tuning from the page's settings, as its command would."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prunescope.app.page.evaluate.question_files import QuestionFile, restore_folders
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.settings import MOST_FRAMES
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.inspector.question_files import QuestionOptions, ReadQuestions
from prunescope.inspector.sweeps import PlannedSweep, SweepOptions, carry_out_sweep, plan_sweep
from prunescope.inspector.tuning import PlannedTuning, TuneOptions, carry_out_tuning, plan_tuning
from prunescope.questions.benchmarks import Benchmark
from prunescope.questions.reading import MissingInputError
from prunescope.records.page_sweep import PageSweep
from prunescope.skip.weights import WeightSource
from prunescope.studies.workers import ModelSpec, Workers

Planned = PlannedSweep | PlannedTuning

_UPLOAD_HINT = "Upload the question file together with its inputs, or a zip of them all."
_PICKED_HINT = "Put the inputs beside the file, or use prunescope eval with --media-root."


@dataclass(frozen=True)
class Content(ReadQuestions):
    """Of a question file."""

    notes: list[str]


def read(file: QuestionFile, settings: PageSweep, report: Callable[[Progress], None]) -> Content:
    given = QuestionOptions(
        limit=settings.limit,
        column=settings.column,
        where=settings.where,
        metric=settings.metric or None,
    )
    notes: list[str] = []
    try:
        restore_folders(file, settings.column)
        found = given.read(
            [Benchmark(file.path.stem, file.path)], notes.append, report, within=file.within
        )
    except MissingInputError as error:
        hint = _UPLOAD_HINT if file.within else _PICKED_HINT
        raise InputError(f"{error.cause} {hint}") from error
    return Content(found.questions, found.unusable, notes, name=found.name)


def plan(settings: PageSweep, content: Content) -> Planned:
    """Refuses what can be refused without the model."""
    given: dict[str, Any] = {"frames": settings.frames or None, "tiles": settings.tiles or None}
    planned: Planned
    if settings.command == "eval":
        given |= {"methods": settings.methods, "budgets": settings.budgets}
        planned = plan_sweep(lambda: content, SweepOptions(**given), Recipe())
    else:
        given |= {"methods": settings.methods or None, "max_loss": settings.max_loss}
        planned = plan_tuning(lambda: content, TuneOptions(trials=settings.trials, **given))
    if planned.options.frames > MOST_FRAMES:  # Inspect must be able to open each question
        raise InputError(f"The page samples at most {MOST_FRAMES} frames or slices.")
    return planned


def run(
    planned: Planned,
    folder: Path,
    host: ModelHost,
    engine: Engine,
    report: Callable[[Progress], None],
) -> None:
    scorers = WeightSource.at(host.weights)
    spec = ModelSpec(engine.model.name, host.device, host.dtype, scorers=scorers)
    # A cache of its own, since a sweep empties its cache after every input.
    workers = Workers(spec, report, engine.with_empty_cache())
    if isinstance(planned, PlannedSweep):
        carry_out_sweep(workers, planned, folder, ignore)
    else:
        carry_out_tuning(workers, planned, folder, ignore)
