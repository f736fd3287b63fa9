"""``prunescope lesions``: which methods keep real lesions, or nodules that it plants."""

import argparse
import math
from dataclasses import replace

from prunescope.app.cli.console import Output, say
from prunescope.app.cli.options import workers_of
from prunescope.core.errors import InputError, require_count
from prunescope.core.files import make_folder, write_atomically, write_json
from prunescope.core.local_paths import (
    as_shared,
)
from prunescope.core.recipe import Recipe, split_knobs
from prunescope.engine import check_question
from prunescope.records.cohort import COHORT_FILE
from prunescope.records.journal import keep_earlier
from prunescope.studies.grid import check_suited, listed, recipe_grid
from prunescope.studies.lesions.cases import find_cases
from prunescope.studies.lesions.cohort import cohort_recall
from prunescope.studies.lesions.planted import Planting, planted_recall
from prunescope.studies.lesions.protocol import Protocol
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import cohort as cohort_report
from prunescope.viewers.reports.formatting import text_table
from prunescope.viewers.reports.lesions import planted_tables

_ANSWER_TOKENS = 24  # along which KL is taken


def execute(flags: argparse.Namespace, output: Output) -> None:
    real = flags.masks is not None or flags.points is not None
    if not (flags.scans or flags.points):
        raise InputError("Give the scans: prunescope lesions SCAN ... [--masks | --points FILE].")
    if flags.label and flags.masks is None:
        raise InputError("--label picks among the labels of masks, so give --masks too.")
    if real and flags.whole_scan:
        raise InputError("--whole-scan is for planted nodules. Leave out --masks and --points.")
    encoders = [Recipe(encoder=spec) for spec in flags.encoder or []]
    recipes = recipe_grid(flags.methods, flags.budgets, split_knobs(flags.set), encoders)
    check_suited(recipes, {"volume"})
    sizes = list(dict.fromkeys(map(_millimetres, listed(flags.sizes, "size"))))
    with workers_of(flags) as workers:
        sampling = {name: getattr(flags, name) for name in ("window", "crop", "sampling")}
        # A cohort asks what survives when nobody knows where the lesion is.
        shared = Recipe(sampling="even").override(frames=flags.frames, **sampling)
        protocol = Protocol(recipes, shared, check_question(flags.question), encoders)
        if flags.out:
            make_folder(flags.out)
        text = (_real if real else _planted)(flags, protocol, sizes, workers)
    output(text)


def _real(
    flags: argparse.Namespace, protocol: Protocol, sizes: list[float], workers: Workers
) -> str:
    cases = find_cases(flags.scans, flags.masks, flags.points, flags.label, say)
    answering = replace(protocol, shared=protocol.shared.override(max_new_tokens=_ANSWER_TOKENS))
    if flags.out:
        workers.keep_encodings_in(flags.out)
    cohort = cohort_recall(answering, cases, sizes, workers, say)
    if flags.out:
        with keep_earlier(flags.out, COHORT_FILE, "cohort.csv"):
            write_json(flags.out / COHORT_FILE, cohort)
            write_atomically(
                flags.out / "cohort.csv", cohort_report.as_spreadsheet(as_shared(cohort))
            )
        say(f"Wrote {COHORT_FILE} and cohort.csv to {flags.out}. The page lists it under Evaluate.")
    table = text_table(*cohort_report.recall_cells(cohort))
    return "\n".join([table, "", *cohort_report.about(cohort)])


def _planted(
    flags: argparse.Namespace, protocol: Protocol, sizes: list[float], workers: Workers
) -> str:
    planting = Planting(
        diameters=sizes,
        tissue=flags.tissue,
        sites=require_count("--trials", flags.trials),
        seed=flags.seed,
        gap_mm=None if flags.whole_scan else _millimetres(flags.gap),
    )
    report = planted_recall(protocol, planting, flags.scans, workers, say)
    if flags.out:
        with keep_earlier(flags.out, "lesions.json"):
            write_json(flags.out / "lesions.json", report)
        say(f"Wrote lesions.json to {flags.out}")
    return planted_tables(report, sizes)


def _millimetres(given: object) -> float:
    try:
        if 0 < (length := float(str(given).lower().removesuffix("mm"))) < math.inf:
            return length
    except ValueError:
        pass
    raise InputError(f"Bad length {given!r}: give millimetres, as in 12.")
