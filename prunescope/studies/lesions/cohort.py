"""Recall of real lesions over many scans."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import inf
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.stats import hypergeom

from prunescope.core.errors import InputError
from prunescope.core.progress import tracked
from prunescope.core.roles import unmerged
from prunescope.core.selection import Pruning
from prunescope.engine import Engine, Request
from prunescope.media.body import body_of
from prunescope.media.masks import Mask
from prunescope.media.masks.coverage import coverage, footprints
from prunescope.media.masks.lesions import diameter_of
from prunescope.media.masks.points import position_of
from prunescope.media.sampling import take_sample
from prunescope.media.volume import Volume
from prunescope.records.cohort import Case, CaseResult, Cohort, CohortRow, Fate, Lesion
from prunescope.records.sweep import recipe_id
from prunescope.studies.grid import shuffled_for
from prunescope.studies.lesions.cases import open_case
from prunescope.studies.lesions.protocol import Protocol
from prunescope.studies.statistics import SHARE, Mean
from prunescope.studies.workers import Workers

ALL_SIZES = "all"


def cohort_recall(
    protocol: Protocol,
    cases: Sequence[Case],
    edges: Sequence[float],
    workers: Workers,
    note: Callable[[str], None],
) -> Cohort:
    """``edges`` are the diameters that part the sizes. A scan that fails is listed and left out."""
    failed, usable = dict[str, str](), []
    for case in tracked(cases, "Opening", len(cases), "scans", workers.report):
        try:  # all are opened first, so that a slip in the pairing shows before the model loads
            scan, mask = open_case(case)
            take_sample(scan, protocol.shared, mask=mask)
            usable.append(case)
        except InputError as error:
            failed[case.name] = str(error)
    if not usable:
        raise InputError(next(iter(failed.values())))
    if protocol.encoders:
        workers.describe(protocol.encoders)
    protocol = protocol.with_frames(workers, note)
    tasks = [(protocol, case) for case in usable]
    measured = tracked(workers.run(_measure, tasks), "Running", len(tasks), "scans", workers.report)
    found = dict(measured)
    failed |= {name: cause for name, cause in found.items() if isinstance(cause, str)}
    results = [one for case in usable if isinstance(one := found[case.name], CaseResult)]
    if not results:
        raise InputError(failed[usable[0].name])
    return Cohort(
        model=workers.spec.model,
        question=protocol.question,
        shared=protocol.shared.to_dict(),
        recipes=protocol.recipes,
        rows=summarise(results, list(map(recipe_id, protocol.recipes)), edges),
        cases=results,
        failed=failed,
    )


def _measure(engine: Engine, task: tuple[Protocol, Case]) -> Iterator[tuple[str, CaseResult | str]]:
    try:
        yield task[1].name, _case_result(engine, *task)
    except InputError as error:
        yield task[1].name, str(error)
    engine.clear_cache()


def _case_result(engine: Engine, protocol: Protocol, case: Case) -> CaseResult:
    (scan, mask), shared = open_case(case), protocol.shared
    sample = take_sample(scan, shared, mask=mask)
    unpruned = engine.start(Request(scan, protocol.question, shared.unpruned(), mask))
    in_body = np.array([body_of(scan).share(at.frame, at.box) for at in unpruned.layout.places])
    fates, kl, on_air = {}, {}, {}
    for recipe in protocol.recipes:
        complete = shuffled_for(scan.fingerprint, recipe).override(**shared.to_dict())
        name = recipe_id(recipe)
        own = engine.start(Request(scan, protocol.question, complete, mask))
        fates[name] = dict(_fates(mask, scan, own.select(), in_body >= 0.5))
        kl[name] = own.divergence_from(unpruned).mean_kl
        kept = own.select().selection.kept
        on_air[name] = float((in_body[kept] < 0.5).sum() / max(1, len(kept)))
    lesions = [
        Lesion(
            label,
            mask.names[label],
            diameter_of(mask, label, scan.spacing),
            centre,
            {name: found[label] for name, found in fates.items()},
        )
        for label, centre in _centres(mask, scan)
    ]
    notes = [*scan.notes, *mask.notes, *sample.notes]
    return CaseResult(case, scan.fingerprint, mask.fingerprint, lesions, kl, on_air, notes)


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
    """For each recipe: all lesions, and then each size, if there are several."""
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
