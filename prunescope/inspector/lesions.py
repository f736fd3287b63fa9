"""A lesion study from its scans to its files, for `Inspector.lesions` and the command."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError, require_count, require_integer
from prunescope.core.files import as_path, make_folder, write_atomically, write_json
from prunescope.core.local_paths import as_shared
from prunescope.core.recipe import Recipe
from prunescope.engine import check_question
from prunescope.inspector.options import Options
from prunescope.inspector.results import Report
from prunescope.records.cohort import COHORT_FILE, Cohort
from prunescope.records.journal import keep_earlier
from prunescope.records.lesions import LesionReport
from prunescope.records.study import Arm
from prunescope.studies.grid import Knobs, check_suited, listed, recipe_grid
from prunescope.studies.lesions.cases import LesionProtocol, find_cases
from prunescope.studies.lesions.cohort import cohort_recall
from prunescope.studies.lesions.planted import Planting, planted_recall
from prunescope.studies.workers import Workers
from prunescope.viewers.reports import lesions as report
from prunescope.viewers.reports.tables import text_table

_ANSWER_TOKENS = 24  # along which KL is taken


@dataclass(frozen=True, kw_only=True)
class LesionOptions(Options):
    """The flags of `lesions`, as they were given."""

    methods: object = "carve,dive,random"
    budgets: object = "20%"
    encoder: object = None
    sizes: object = "6,12,20"
    frames: int | None = None
    window: Any = None
    crop: Any = None
    sampling: Any = None
    question: str = "Is there a nodule?"
    masks: object = None
    """Empty for those beside or in each scan."""
    points: object = None
    label: object = None
    trials: int = 20
    tissue: str = "lung"
    gap: object = 15
    whole_scan: bool = False
    seed: int = 0


def run_lesions(
    workers: Workers,
    scans: object,
    out: Path | None,
    given: LesionOptions,
    knobs: Knobs,
    note: Callable[[str], None],
) -> Report[Cohort | LesionReport]:
    paths, labels = _texts(scans), _texts(given.label)
    real = given.masks is not None or given.points is not None
    if not (paths or given.points):
        raise InputError("Give the scans: prunescope lesions SCAN ... [--masks | --points FILE].")
    if labels and given.masks is None:
        raise InputError("--label picks among the labels of masks, so give --masks too.")
    if real and given.whole_scan:
        raise InputError("--whole-scan is for planted nodules. Leave out --masks and --points.")
    encoders = [Recipe(encoder=spec) for spec in _texts(given.encoder)]
    check_suited(recipes := recipe_grid(given.methods, given.budgets, knobs, encoders), {"volume"})
    sizes = list(dict.fromkeys(map(_millimetres, listed(given.sizes, "size"))))
    # A cohort asks what survives when nobody knows where the lesion is.
    sampling = {"window": given.window, "crop": given.crop, "sampling": given.sampling}
    shared = Recipe(sampling="even").override(frames=given.frames, **sampling)
    shared = shared.override(max_new_tokens=_ANSWER_TOKENS if real else None)
    with tempfile.TemporaryDirectory() as scratch:
        make_folder(folder := out or Path(scratch))
        arms, question = list(map(Arm, recipes)), check_question(given.question)
        protocol = LesionProtocol(arms, shared, question, encoders, folder)
        if not real:
            return _planted(workers, protocol, paths, given, sizes, note)
        table = None if given.points is None else as_path("points", given.points)
        masks = None if given.masks is None else _texts(given.masks)
        cases = find_cases(paths, masks, table, labels, note)
        if out:
            workers.keep_encodings_in(out)
        cohort = cohort_recall(protocol, cases, sizes, workers, note)
        with keep_earlier(folder, COHORT_FILE, "cohort.csv"):
            write_json(folder / COHORT_FILE, cohort)
            write_atomically(folder / "cohort.csv", report.as_spreadsheet(as_shared(cohort)))
    lines = text_table(*report.recall_cells(cohort)), "", *report.about(cohort)
    return Report(cohort, "\n".join(lines), (COHORT_FILE, "cohort.csv"))


def _planted(
    workers: Workers,
    protocol: LesionProtocol,
    paths: list[str],
    given: LesionOptions,
    sizes: list[float],
    note: Callable[[str], None],
) -> Report[Cohort | LesionReport]:
    planting = Planting(
        diameters=sizes,
        tissue=given.tissue,
        sites=require_count("--trials", given.trials),
        seed=require_integer("--seed", given.seed),
        gap_mm=None if given.whole_scan else _millimetres(given.gap),
    )
    found = planted_recall(protocol, planting, paths, workers, note)
    with keep_earlier(protocol.folder, "lesions.json"):
        write_json(protocol.folder / "lesions.json", found)
    return Report(found, report.planted_tables(found, sizes), ("lesions.json",))


def _texts(given: object) -> list[str]:
    """One text or path, or a list of them. None and True give none."""
    is_one = isinstance(given, str | os.PathLike) or not isinstance(given, Iterable)
    items = [given] if is_one else list(given)  # type: ignore[call-overload]
    return [str(item) for item in items if item is not None and item is not True]


def _millimetres(given: object) -> float:
    try:
        if 0 < (length := float(str(given).lower().removesuffix("mm"))) < math.inf:
            return length
    except ValueError:
        pass
    raise InputError(f"Bad length {given!r}: give millimetres, as in 12.")
