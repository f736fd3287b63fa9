"""A sweep from its question file to its reports, for `Inspector.evaluate`, `eval` and the page."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from prunescope.core.defaults import DEFAULT_METHOD, SWEEP_BUDGETS, SWEEP_METHODS
from prunescope.core.errors import (
    InputError,
    is_unset,
    require_flag,
    require_integer,
    require_text,
    unknown,
)
from prunescope.core.files import write_atomically, write_json
from prunescope.core.layout import MediaKind
from prunescope.core.local_paths import as_shared
from prunescope.core.recipe import Recipe, plain_name
from prunescope.engine import with_fast_preset
from prunescope.inspector.options import QuestionOptions, ReadQuestions
from prunescope.inspector.results import Evaluation
from prunescope.methods.framework.recipe import ResolvedRecipe, resolve
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.questions.marking import MetricFunction
from prunescope.questions.prompts import UNNAMED, prompt_options
from prunescope.records.journal import RESULTS_FILE
from prunescope.records.questions import PromptOptions
from prunescope.records.study import Arm
from prunescope.records.sweep import PLAN_FILE
from prunescope.studies import grid
from prunescope.studies.study import AnswerStudy, planning
from prunescope.studies.sweep import Sweep
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import sweep as report
from prunescope.viewers.reports.paper_table import PaperTable

_OUTPUTS = (RESULTS_FILE, "summary.json", "summary.csv", "report.html", "table.tex")


@dataclass(frozen=True, kw_only=True)
class SweepOptions(QuestionOptions):
    """The flags of `eval`, as they were given. The first five are lists to sweep."""

    methods: object = None
    budgets: object = None
    encoder: object = None
    frames: object = None
    tiles: object = None
    timed: int = 3
    against: str | None = None
    no_controls: bool = False


@dataclass(frozen=True, kw_only=True)
class PlannedSweep:
    """All that is known of a sweep without the model."""

    found: ReadQuestions
    options: PromptOptions
    arms: list[Arm]
    encoders: list[Recipe]
    """As the user named them, since a route is for one model only."""
    against: str
    timed: int
    metric: MetricFunction | None


def run_sweep(
    workers: Workers,
    questions: object,
    folder: Path,
    base: Recipe,
    knobs: grid.Knobs,
    given: SweepOptions,
    note: Callable[[str], None],
) -> Evaluation:
    """Sweep one or more benchmarks. ``base`` supplies whatever is not swept."""
    if base.frame_range or base.time_range:
        raise InputError(
            "A sweep takes no frame_range or time_range. Give a question its own start and end."
        )
    read = cache(lambda: given.read(benchmarks_of(questions, folder), note, workers.report))
    if base.fast:
        base = base.override(
            tiles=max(grid.counts_of(given.tiles, "tiles")) if given.tiles else None
        )
        base = _with_preset(base, given, read().kinds, workers)
    return carry_out_sweep(workers, plan_sweep(read, given, base, knobs), folder, note)


def plan_sweep(
    read: Callable[[], ReadQuestions], given: SweepOptions, base: Recipe, knobs: grid.Knobs = ()
) -> PlannedSweep:
    """A slip in the flags is refused before the wait for ``read``."""
    timed = require_integer("timed", given.timed)
    resolved, named = resolve(base), base.frames if given.frames is None else given.frames
    frames = [] if named is None else grid.counts_of(named, "frames")
    tiles = base.tiles if given.tiles is None else given.tiles
    tiles = [] if tiles is None else grid.counts_of(tiles, "tiles")
    encoders = _encoders(base, resolved, given.encoder)
    swept = _methods_and_budgets(base, resolved, given, knobs)
    chosen = grid.recipe_grid(*swept, encoders, frames, tiles, base.budget_counts)
    optional = not require_flag("no_controls", given.no_controls)
    against = require_text("against", "" if is_unset(given.against) else given.against)
    labels = [*dict.fromkeys(arm.series for arm in grid.with_controls(chosen, optional=optional))]
    if against and against not in labels:
        raise unknown("recipe", against, labels)
    options = prompt_options(
        max(frames, default=UNNAMED),
        tiles=max(tiles, default=None),
        window=base.window,
        crop=base.crop,
        sampling=base.sampling,
        positions=base.positions,
        suffix=given.suffix,
        match=given.match,
        short_tokens=base.max_new_tokens if given.short_tokens is None else given.short_tokens,
        long_tokens=base.max_new_tokens if given.long_tokens is None else given.long_tokens,
    )
    (found := read()).check(options)
    grid.check_suited(chosen, found.kinds)
    shrinks = grid.can_shrink(options, found.kinds)
    return PlannedSweep(
        found=found,
        options=options,
        arms=grid.with_controls(chosen, optional=optional, shrinks=shrinks),
        encoders=encoders,
        against=against or "random",
        timed=max(0, timed),
        metric=given.metric_function,
    )


def carry_out_sweep(
    workers: Workers, planned: PlannedSweep, folder: Path, note: Callable[[str], None]
) -> Evaluation:
    found, options = planned.found, planned.options
    for line in found.about(options):
        note(line)
    workers.keep_encodings_in(folder)
    work = workers, folder / PLAN_FILE, "sweep", _OUTPUTS, found.questions, options, note
    with planning(*work, arms=planned.arms, encoders=planned.encoders) as plan:
        study = AnswerStudy(folder, plan, workers, planned.metric)
        summary = Sweep.run(folder, study, found.unusable, planned.timed).summary(planned.against)
        write_json(folder / "summary.json", summary)
        table = PaperTable(shared := as_shared(summary), found.name)
        contents = {
            "summary.csv": report.as_spreadsheet(summary),
            "report.html": report.as_page(shared).encode(),
            "table.txt": table.as_text().encode(errors="replace"),
            "table.csv": table.as_spreadsheet(),
            "table.tex": table.as_latex().encode(errors="replace"),
        }
        for name, content in contents.items():
            write_atomically(folder / name, content)
    return Evaluation(summary, table)


def _with_preset(
    base: Recipe, given: SweepOptions, kinds: set[MediaKind], workers: Workers
) -> Recipe:
    if len(kinds) > 1:
        raise InputError("Fast has a preset for each kind of input, so sweep one kind at a time.")
    swept = any(part is not None for part in (given.methods, given.budgets, given.encoder))
    named = replace(base, method=base.method or DEFAULT_METHOD) if swept else base
    return with_fast_preset(named, min(kinds), workers.describe())


def _encoders(base: Recipe, resolved: ResolvedRecipe, given: Any) -> list[Recipe]:
    given = (base.encoder or resolved.encoder.spec) if given is None else given
    recipes = [Recipe(encoder=s) for s in (given if isinstance(given, list | tuple) else [given])]
    return recipes if any(recipe.encoder for recipe in recipes) else []


def _methods_and_budgets(
    base: Recipe, resolved: ResolvedRecipe, given: SweepOptions, knobs: grid.Knobs
) -> tuple[object, object, grid.Knobs]:
    name, prunes = resolved.method.name, base.method or base.budget
    methods = (name if prunes else SWEEP_METHODS) if given.methods is None else given.methods
    budgets = (
        (resolved.budget if prunes else SWEEP_BUDGETS) if given.budgets is None else given.budgets
    )
    names = [grid.method_named(method).name for method in grid.listed(methods, "method")]
    if name in names:
        swept = {plain_name(knob).removeprefix(f"{plain_name(name)}.") for knob, _ in knobs}
        own = [(f"{name}.{knob}", [value]) for knob, value in base.set.items() if knob not in swept]
        knobs = [*own, *knobs]
    return names, budgets, knobs
