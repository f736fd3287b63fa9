"""Recall of real lesions over many scans."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.stats import hypergeom

from prunescope.core.errors import InputError
from prunescope.core.progress import tracked
from prunescope.core.recipe import Recipe
from prunescope.core.selection import Pruning, unmerged
from prunescope.engine import Execution, Request
from prunescope.media.body import body_of
from prunescope.media.masks import Mask
from prunescope.media.masks.coverage import coverage, footprints
from prunescope.media.masks.lesions import diameter_of
from prunescope.media.masks.marks import position_of
from prunescope.media.sampling import take_sample
from prunescope.media.volume import Volume
from prunescope.questions.prompts import shuffled_for
from prunescope.records.cohort import Case, CaseResult, Cohort, CohortRow, Fate, Lesion, ScanOutcome
from prunescope.records.study import BASELINE, Arm
from prunescope.studies.answers import Asked
from prunescope.studies.comparison import compare
from prunescope.studies.lesions.cases import LesionProtocol, open_case
from prunescope.studies.statistics import SHARE, Mean
from prunescope.studies.workers import Workers

ALL_SIZES = "all"


def cohort_recall(
    protocol: LesionProtocol,
    cases: Sequence[Case],
    edges: Sequence[float],
    workers: Workers,
    note: Callable[[str], None],
) -> Cohort:
    """Measure a cohort, in sizes parted at ``edges``. A scan that fails is listed and left out."""
    failed, opened = dict[str, str](), []
    for case in tracked(cases, "Opening", len(cases), "scans", workers.report):
        try:  # all are opened first, so that a slip in the pairing shows before the model loads
            scan, mask = open_case(case)
            take_sample(scan, protocol.shared, mask=mask)
            opened.append((case, scan.fingerprint, mask.fingerprint, dict(mask.names)))
        except InputError as error:
            failed[case.name] = str(error)
    if not opened:
        raise InputError(next(iter(failed.values())))
    protocol = protocol.with_frames(workers, note)
    questions = [protocol.asking(case.path, case.points, *content) for case, *content in opened]
    by_id = {question.id: case for question, (case, *_) in zip(questions, opened, strict=True)}
    job, results = partial(_measure, protocol.shared, by_id), []
    with protocol.study(
        workers, "cohort", list(dict.fromkeys(questions)), ScanOutcome, job
    ) as study:
        causes = {id: failure.cause for (id, _), failure in study.failures.items()}
        for question, (case, scan_digest, mask_digest, _) in zip(questions, opened, strict=True):
            if question.id in causes:
                failed[case.name] = causes[question.id]
                continue
            found = {a.name: one for a in protocol.arms if (one := study.results([question], a)[0])}
            results.append(_case_result(case, scan_digest, mask_digest, found))
    if not results:
        raise InputError(failed[opened[0][0].name])
    return Cohort(
        model=workers.spec.model,
        question=protocol.question,
        shared=protocol.shared.to_dict(),
        recipes=[arm.recipe for arm in protocol.arms],
        rows=summarise(results, [arm.name for arm in protocol.arms], edges),
        cases=results,
        failed=failed,
    )


def _case_result(case: Case, scan: str, mask: str, found: dict[str, ScanOutcome]) -> CaseResult:
    by_lesion = zip(*(outcome.lesions for outcome in found.values()), strict=True)
    lesions = [
        replace(same[0], fates={name: fate for one in same for name, fate in one.fates.items()})
        for same in by_lesion
    ]
    kl = {name: outcome.kl for name, outcome in found.items()}
    on_air = {name: outcome.on_air for name, outcome in found.items()}
    return CaseResult(case, scan, mask, lesions, kl, on_air, next(iter(found.values())).notes)


def _measure(
    shared: Recipe, cases: dict[str, Case], asked: Asked, arms: list[Arm]
) -> Iterator[tuple[Arm, ScanOutcome]]:
    scan, mask = open_case(cases[asked.question.id])

    def start(arm: Arm) -> Execution:
        recipe = shuffled_for(scan.fingerprint, arm.recipe).override(**shared.to_dict())
        return asked.engine.start(Request(scan, asked.question.text, recipe, mask))

    baseline, centres = start(BASELINE), dict(_centres(mask, scan))
    diameters = {label: diameter_of(mask, label, scan.spacing) for label in centres}
    in_body = np.array([body_of(scan).share(at.frame, at.box) for at in baseline.layout.places])
    notes = [*scan.notes, *mask.notes, *baseline.sample.notes]
    for arm, side in compare((arm, start(arm), baseline) for arm in arms):
        fates = dict(_fates(mask, scan, side.run.select(), in_body >= 0.5))
        lesions = [
            Lesion(label, mask.names[label], diameters[label], centre, {arm.name: fates[label]})
            for label, centre in centres.items()
        ]
        kept = side.record.selection.kept
        on_air = float((in_body[kept] < 0.5).sum() / max(1, len(kept)))
        yield (
            arm,
            ScanOutcome(lesions=lesions, kl=side.divergence.mean_kl, on_air=on_air, notes=notes),
        )


def _centres(mask: Mask, scan: Volume) -> Iterator[tuple[int, tuple[float, float, float]]]:
    boxes = ndimage.find_objects(mask.labels)
    for label in mask.names:
        if label in mask.point_labels:
            yield label, mask.point_labels[label][:3]
        else:
            middle = np.argwhere(mask.labels[box := boxes[label - 1]] == label).mean(axis=0)
            yield label, position_of(scan, middle + [side.start for side in box])


def _fates(
    mask: Mask, scan: Volume, pruning: Pruning, in_body: NDArray[np.bool_]
) -> Iterator[tuple[int, Fate]]:
    whole, under = unmerged(pruning.selection), footprints(mask, scan, pruning.layout)
    chances = whole.mean(), whole[in_body].mean() if in_body.any() else whole.mean()
    for found in coverage(mask, scan, pruning):
        if not found.sampled:
            yield found.label, Fate(found, 0, 0, 0, 0)
            continue
        cells = under[found.label].under
        chance, chance_in_body = (
            sum(count * (1 - (1 - share) ** len(over)) for over, count in cells.items())
            / found.sampled
            for share in map(float, chances)
        )
        of_any = float(hypergeom.sf(0, len(whole), len(set().union(*cells)), whole.sum()))
        recall = (found.unmerged or 0) / found.sampled
        yield found.label, Fate(found, recall, chance, chance_in_body, of_any)


def summarise(
    results: Sequence[CaseResult], settings: Sequence[str], edges: Sequence[float]
) -> list[CohortRow]:
    """Each recipe's rows: for all lesions, and then for each size, if there are several."""
    everything = [(result, lesion) for result in results for lesion in result.lesions]
    by_size = {
        _size_name(low, high): found
        for low, high in pairwise([0, *sorted(edges), inf])
        if (found := [pair for pair in everything if low <= pair[1].diameter < high])
    }
    groups = by_size if len(by_size) == 1 else {ALL_SIZES: everything, **by_size}
    return [_row(setting, *group) for setting in settings for group in groups.items()]


def _size_name(low: float, high: float) -> str:
    if high == inf:
        return f"{low:g} mm and over"
    return f"{low:g} to {high:g} mm" if low else f"under {high:g} mm"


def _row(setting: str, size: str, members: list[tuple[CaseResult, Lesion]]) -> CohortRow:
    fates = [lesion.fates[setting] for _, lesion in members]
    scans = {result.case.name: result for result, _ in members}.values()
    names = [result.case.name for result, _ in members]
    _, interval = Mean([fate.recall for fate in fates], names, SHARE).estimate()
    any_kept, any_interval = Mean([fate.recall > 0 for fate in fates], names, SHARE).estimate()
    return CohortRow(
        setting,
        size,
        lesions=len(fates),
        sampled=fmean(fate.coverage.sampled > 0 for fate in fates),
        voxels_sampled=fmean(fate.coverage.sampled / fate.coverage.size for fate in fates),
        voxels_kept=fmean((fate.coverage.unmerged or 0) / fate.coverage.size for fate in fates),
        hidden=fmean(fate.coverage.hidden / (fate.coverage.sampled or 1) for fate in fates),
        recall=fmean(fate.recall for fate in fates),
        interval=interval,
        chance=fmean(fate.chance for fate in fates),
        chance_in_body=fmean(fate.chance_in_body for fate in fates),
        any_kept=any_kept or 0,
        any_interval=any_interval,
        chance_of_any=fmean(fate.chance_of_any for fate in fates),
        kl=fmean(result.kl[setting] for result in scans),
        on_air=fmean(result.on_air[setting] for result in scans),
    )
