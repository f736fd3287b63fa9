"""``prunescope routes``: search for the blocks to skip, or for the least damage at a speed-up."""

import argparse
import math
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import prompt_options_of, questions_of, workers_of
from prunescope.core.defaults import ROUTE_MERGES, ROUTE_SKIPS
from prunescope.core.errors import InputError, require_count, unknown
from prunescope.core.files import write_atomically, write_json
from prunescope.core.local_paths import (
    as_shared,
)
from prunescope.methods.framework.encoder import LOW_PRECISIONS
from prunescope.methods.framework.encoder_spec import make_encoder
from prunescope.questions import group_name
from prunescope.records.journal import RESULTS_FILE, keep_earlier, lock_folder
from prunescope.records.routes import Routes, SearchPlan
from prunescope.records.timed_routes import TimedRoutes
from prunescope.studies.answers import Answers
from prunescope.studies.frames import with_frames
from prunescope.studies.routes.damage import Scorer
from prunescope.studies.routes.search import Search, search_routes
from prunescope.studies.routes.timed_search import TimedSearch, search_timed
from prunescope.studies.routes.trials import Trials
from prunescope.viewers.reports import routes as report
from prunescope.viewers.reports import timed_routes as timed_report
from prunescope.viewers.reports.formatting import text_table

_WORK = "results*.jsonl"  # the answers of either kind of search
_ONLY_WITH = {
    "skip": ("capability", "pairs"),
    "speedup": ("max_merges", "max_skips", "precisions"),
}


def execute(flags: argparse.Namespace, output: Output) -> None:
    search, folder = _search_of(flags), flags.out
    with ExitStack() as stack:
        workers = stack.enter_context(workers_of(flags))
        plan = SearchPlan(
            model=workers.spec.model,
            dtype=flags.dtype,
            prompt_options=prompt_options_of(flags),
            seed=flags.seed,
            questions=questions_of(flags, workers),
        )
        model = workers.describe()
        options = with_frames(plan.prompt_options, plan.questions, model, say)
        plan = replace(plan, model_fingerprint=model.fingerprint, prompt_options=options)
        outputs = RESULTS_FILE, "routes.json"
        stack.enter_context(
            lock_folder(folder / "search.json", plan, "route search", outputs, _WORK)
        )
        if isinstance(search, TimedSearch):
            timed = search_timed(plan, Trials(folder, options, workers), search)
            table, about = timed_report.sealed_cells(timed), timed_report.about(timed)
            stem = f"routes-{search.speedup:g}x"
            _write(folder, stem, timed, timed_report.as_page(as_shared(timed)))
        else:
            capability = flags.capability and group_name(flags.capability)
            scorer = Scorer(plan, capability, Answers(folder, options, strict=True), workers)
            routes = search_routes(scorer, search)
            table, about = report.sealed_cells(routes), report.about(routes)
            target = re.sub(r"\W+", "-", f"for {capability}")[:60] if capability else "shared"
            stem = f"routes-{search.skip}-{target}"
            _write(folder, stem, routes, report.as_page(as_shared(routes)))
    output("\n".join([text_table(*table), "", *about]))
    say(f"Wrote routes.json, {stem}.json and {stem}.html to {folder}")


def _search_of(flags: argparse.Namespace) -> Search | TimedSearch:
    for kind, names in _ONLY_WITH.items():
        given = [name for name in names if getattr(flags, name) is not None]
        if given and getattr(flags, kind) is None:
            raise InputError(f"--{given[0].replace('_', '-')} goes only with --{kind}.")
    population = require_count("--population", flags.population)
    generations = require_count("--generations", flags.generations)
    beside = [spec for text in flags.beside if (spec := make_encoder(text).spec)]
    if flags.skip is not None:
        return Search(
            skip=require_count("--skip", flags.skip),
            population=population,
            generations=generations,
            exhaustive=flags.exhaustive,
            all_pairs=bool(flags.pairs),
            beside=beside,
            timed=max(0, flags.timed),
        )
    if not 1 < flags.speedup < math.inf:
        raise InputError(f"--speedup must be a number above 1, such as 1.5, not {flags.speedup:g}.")
    return TimedSearch(
        speedup=flags.speedup,
        max_merges=_most("--max-merges", flags.max_merges, ROUTE_MERGES),
        max_skips=_most("--max-skips", flags.max_skips, ROUTE_SKIPS),
        precisions=None if flags.precisions is None else _precisions(flags.precisions),
        population=population,
        generations=generations,
        exhaustive=flags.exhaustive,
        beside=beside,
    )


def _most(flag: str, given: int | None, default: int) -> int:
    if given is not None and given < 0:
        raise InputError(f"{flag} must be 0 or more, not {given}.")
    return default if given is None else given


def _precisions(text: str) -> list[str]:
    names, known = [name.strip() for name in text.lower().split(",")], (*LOW_PRECISIONS, "none")
    if strange := [name for name in names if name not in known]:
        raise unknown("precision", strange[0], known)
    return [name for name in LOW_PRECISIONS if name in names]


def _write(folder: Path, stem: str, found: Routes | TimedRoutes, page: str) -> None:
    """Searches share the folder's answers, so each also keeps a name of its own."""
    with keep_earlier(folder, f"{stem}.json", f"{stem}.html"):
        for name in ("routes", stem):
            write_json(folder / f"{name}.json", found)
        write_atomically(folder / f"{stem}.html", page.encode())
