"""A route search from its questions to its files, for `Inspector.routes` and the command."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prunescope.core.defaults import ROUTE_MERGES, ROUTE_SKIPS
from prunescope.core.errors import (
    InputError,
    is_unset,
    require_count,
    require_integer,
    require_text,
    unknown,
)
from prunescope.core.files import write_atomically, write_json
from prunescope.core.local_paths import as_shared
from prunescope.inspector.options import SamplingOptions
from prunescope.inspector.results import Report
from prunescope.methods.framework.encoder import LOW_PRECISIONS
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.questions.cells import group_name
from prunescope.records.journal import keep_earlier
from prunescope.records.routes import Routes
from prunescope.records.timed_routes import TimedRoutes
from prunescope.studies.grid import listed
from prunescope.studies.routes.evolution import tries_all
from prunescope.studies.routes.search import DamageScorer, SkipSearch, recipe_of, search_routes
from prunescope.studies.routes.speedup import encoder_space, search_speedup
from prunescope.studies.study import AnswerStudy, planning
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import routes as skip_report
from prunescope.viewers.reports import timed_routes as timed_report
from prunescope.viewers.reports.tables import text_table

_ONLY_WITH = {
    "skip": ("capability", "pairs"),
    "speedup": ("max_merges", "max_skips", "precisions"),
}


@dataclass(frozen=True, kw_only=True)
class RouteOptions(SamplingOptions):
    """The flags of `routes`, as they were given."""

    skip: int | None = None
    speedup: float | None = None
    population: int = 12
    generations: int = 3
    exhaustive: bool | None = None
    beside: Sequence[str] | str = ()
    timed: int = 3
    capability: str | None = None
    pairs: bool | None = None
    max_merges: int | None = None
    max_skips: int | None = None
    precisions: object = None


def run_routes(
    workers: Workers,
    questions: object,
    folder: Path,
    given: RouteOptions,
    note: Callable[[str], None],
) -> Report[Routes | TimedRoutes]:
    search, options = _search_of(given), given.prompt_options()
    read = given.read(benchmarks_of(questions, folder), note, workers.report, strict=True)
    encoders = [recipe_of(spec) for spec in (*_beside(given), *(_precisions(given) or ()))]
    work = workers, folder / "search.json", "route search", ["routes.json"], read.questions
    with planning(*work, options, note, encoders=encoders, seed=given.seed) as plan:
        function = given.metric_function
        found = search(
            AnswerStudy(folder, plan, workers, function, strict=True, shares_blocks=True)
        )
        report: Any = timed_report if isinstance(found, TimedRoutes) else skip_report
        # Searches share the folder's answers, so each also keeps a name of its own.
        with keep_earlier(folder, f"{(stem := _stem_of(found))}.json", f"{stem}.html"):
            for name in ("routes", stem):
                write_json(folder / f"{name}.json", found)
            write_atomically(folder / f"{stem}.html", report.as_page(as_shared(found)).encode())
    text = "\n".join([text_table(*report.sealed_cells(found)), "", *report.about(found)])
    return Report(found, text, ("routes.json", f"{stem}.json", f"{stem}.html"))


def _stem_of(found: Routes | TimedRoutes) -> str:
    if isinstance(found, TimedRoutes):
        return f"routes-{found.target:g}x"
    target = re.sub(r"\W+", "-", f"for {found.capability}")[:60] if found.capability else "shared"
    return f"routes-{len(found.searched.blocks)}-{target}"


def _search_of(given: RouteOptions) -> Callable[[AnswerStudy], Routes | TimedRoutes]:
    """A slip in the flags is refused here, before any wait."""
    if (given.skip is None) == (given.speedup is None):
        raise InputError("Give either --skip or --speedup.")
    for kind, names in _ONLY_WITH.items():
        flags = [name for name in names if getattr(given, name) is not None]
        if flags and getattr(given, kind) is None:
            raise InputError(f"--{flags[0].replace('_', '-')} goes only with --{kind}.")
    population = require_count("--population", given.population)
    generations = require_count("--generations", given.generations)
    timed, beside = max(0, require_integer("--timed", given.timed)), _beside(given)
    if given.skip is not None:
        sizes = require_count("--skip", given.skip), population, generations
        search = SkipSearch(*sizes, given.exhaustive, bool(given.pairs), beside, timed)
        named = "" if is_unset(given.capability) else require_text("capability", given.capability)
        capability = group_name(named) if named.strip() else None
        return lambda study: search_routes(DamageScorer(study, capability), search)
    if not (isinstance(target := given.speedup, int | float) and 1 < target < math.inf):
        raise InputError(f"--speedup must be a number above 1, such as 1.5, not {target!r:.60}.")
    merges = _most("--max-merges", given.max_merges, ROUTE_MERGES)
    skips, precisions = _most("--max-skips", given.max_skips, ROUTE_SKIPS), _precisions(given)

    def at_speedup(study: AnswerStudy) -> TimedRoutes:
        space = encoder_space(study.workers.describe(), merges, skips, precisions, beside)
        if tries_all(given.exhaustive, space.size, count := population * generations):
            space, count = replace(space, is_exhaustive=True), space.size
        return search_speedup(study, space, target, population, count, max(1, timed))

    return at_speedup


def _most(flag: str, given: object, default: int) -> int:
    if (count := default if given is None else require_integer(flag, given)) < 0:
        raise InputError(f"{flag} must be 0 or more, not {count}.")
    return count


def _beside(given: RouteOptions) -> list[str]:
    texts = given.beside if isinstance(given.beside, list | tuple) else [given.beside]
    return [spec for text in texts if (spec := make_encoder(require_text("beside", text)).spec)]


def _precisions(given: RouteOptions) -> list[str] | None:
    """None for those that suit the hardware."""
    if given.precisions is None:
        return None
    names = [str(name).lower() for name in listed(given.precisions, "precision")]
    for name in set(names).difference(known := (*LOW_PRECISIONS, "none")):
        raise unknown("precision", name, known)
    return [name for name in LOW_PRECISIONS if name in names]
