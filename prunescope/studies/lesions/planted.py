"""How often the token over a planted nodule reaches the model unmerged."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from prunescope.core.errors import InputError, unknown
from prunescope.core.layout import TokenLayout
from prunescope.core.recipe import Recipe
from prunescope.core.selection import Pruning, unmerged
from prunescope.engine import Request
from prunescope.media import load
from prunescope.media.sampling import Sample, take_sample
from prunescope.media.volume import Volume
from prunescope.records.lesions import LesionReport, Miss, Nodule, PlantedOutcome, Recall
from prunescope.records.questions import Question
from prunescope.records.study import Arm
from prunescope.studies.answers import Asked
from prunescope.studies.lesions.cases import LesionProtocol
from prunescope.studies.statistics import SHARE, Mean
from prunescope.studies.workers import Workers

_SITES_IN_A_TASK = 10
Voxel = tuple[int, int, int]
TISSUES = {"lung": ((-980, -500), 40), "soft-tissue": ((0, 100), 200)}
"""The HU of each host tissue, and of a nodule in it."""
_SKIN_HU, _CLEARANCE_MM = -400, 5


def sites(scan: Volume, index: int, tissue: str) -> NDArray[np.bool_]:
    """The pixels of a slice that lie well inside ``tissue``."""
    if tissue not in TISSUES:
        raise unknown("tissue", tissue, TISSUES)
    if not scan.in_hounsfield:
        raise InputError(f"{scan.name!r} is not in HU, so its tissues cannot be told apart.")
    (low, high), _ = TISSUES[tissue]
    plane = ndimage.median_filter(scan.voxels[index], 3)
    inside = ndimage.binary_fill_holes(plane > _SKIN_HU) & (low < plane) & (plane < high)
    return np.asarray(ndimage.distance_transform_edt(inside, scan.spacing[1:]) >= _CLEARANCE_MM)


def slab(scan: Volume, frames: int, gap: float, tissue: str) -> range:
    """Up to ``frames`` slices at most ``gap`` mm apart, where they hold most of ``tissue``."""
    step = max(1, math.floor(gap / scan.spacing[0] + 1e-6))
    areas = np.array([sites(scan, index, tissue).sum() for index in range(0, len(scan), step)])
    count = min(frames, len(areas))
    first = int(np.convolve(areas, np.ones(count), "valid").argmax())
    return range(first * step, (first + count) * step, step)


def draw_sites(
    scan: Volume, slices: Sequence[int], tissue: str, count: int, seed: int
) -> list[Voxel]:
    found = np.argwhere([sites(scan, index, tissue) for index in slices])
    if not len(found):
        others = " or ".join(name for name in TISSUES if name != tissue)
        raise InputError(
            f"The sampled slices of {scan.name!r} show no {tissue}. Try --tissue {others}."
        )
    drawn = np.random.default_rng(seed).choice(found, count).tolist()
    return [(slices[at], row, column) for at, row, column in drawn]


def plant(scan: Volume, centre: Voxel, diameter: float, tissue: str) -> Volume:
    """A ball of ``diameter`` mm. A voxel takes it on by the share of its thickness inside."""
    voxels, thickness = scan.voxels.copy(), scan.spacing[0]
    around = tuple(
        slice(max(0, at - (reach := math.ceil(diameter / 2 / mm) + 1)), min(size, at + reach + 1))
        for at, mm, size in zip(centre, scan.spacing, voxels.shape, strict=True)
    )
    depth, down, across = (
        (indices - at) * mm
        for indices, at, mm in zip(np.ogrid[around], centre, scan.spacing, strict=True)
    )
    half_chord = np.sqrt((diameter**2 / 4 - down**2 - across**2).clip(0))
    inside = np.minimum(half_chord, depth + thickness / 2) - np.maximum(
        -half_chord, depth - thickness / 2
    )
    share, host = inside.clip(0) / thickness, voxels[around].astype(float)
    voxels[around] = (host + share * (TISSUES[tissue][1] - host).clip(0)).round()
    return scan.with_voxels(voxels)


def missed_by_sampling(scan: Volume, slices: Sequence[int], diameter: float) -> float:
    """The chance that a ball anywhere between the first and last of ``slices`` touches none."""
    gaps = np.diff(slices) * scan.spacing[0]
    return float((gaps - scan.spacing[0] - diameter).clip(0).sum() / gaps.sum()) if len(gaps) else 0


@dataclass(frozen=True, kw_only=True)
class Planting:
    """Which nodules are planted in each scan."""

    diameters: list[float]
    tissue: str
    sites: int
    seed: int
    gap_mm: float | None
    """They lie on sampled slices at most this far apart. With None, at any depth of the scan."""


@dataclass(frozen=True)
class _Sites:
    """Some sites on one scan, each to be planted at every diameter."""

    shared: Recipe
    voxels: list[Voxel]


def planted_recall(
    protocol: LesionProtocol,
    planting: Planting,
    paths: Sequence[str],
    workers: Workers,
    note: Callable[[str], None],
) -> LesionReport:
    if protocol.shared.sampling == "mask":
        raise InputError("Planted nodules have no mask to sample by. Use even or mip.")
    tasks, misses = dict[Question, _Sites](), []
    for path in paths:
        if not isinstance(scan := load(path), Volume):
            raise InputError(f"{scan.name!r} is not a scan.")
        protocol = protocol.with_frames(workers, note)
        depths, shared = range(len(scan)), protocol.shared
        if planting.gap_mm:
            depths = slab(scan, shared.frames or 1, planting.gap_mm, planting.tissue)
            shared = shared.override(frames=len(depths), frame_range=(depths[0], depths[-1]))
        sites = draw_sites(scan, depths, planting.tissue, planting.sites, abs(planting.seed))
        sample, own = take_sample(scan, shared), replace(protocol, shared=shared)
        misses += [_sampling_miss(scan, sample, diameter) for diameter in planting.diameters]
        for at in range(0, planting.sites, _SITES_IN_A_TASK):
            some = sites[at : at + _SITES_IN_A_TASK]
            content = scan.fingerprint, at, some, planting.diameters, planting.tissue
            tasks[own.asking(scan.paths[0], *content)] = _Sites(shared, some)
    job, rows = partial(_plant, planting, tasks), []
    with protocol.study(workers, "planted", list(tasks), PlantedOutcome, job) as study:
        if study.failures:
            raise InputError(next(iter(study.failures.values())).cause)
        for arm in protocol.arms:
            found = [one for own in study.results(tasks, arm) if own for one in own.nodules]
            rows += [_recall(found, arm, diameter) for diameter in planting.diameters]
    return LesionReport(
        model=workers.spec.model,
        tissue=planting.tissue,
        seed=planting.seed,
        rows=rows,
        sampling=misses,
        shared=protocol.shared.to_dict(),
        whole_scan=planting.gap_mm is None,
    )


def _plant(
    planting: Planting, tasks: dict[Question, _Sites], asked: Asked, arms: list[Arm]
) -> Iterator[tuple[Arm, PlantedOutcome]]:
    sites, scan = tasks[asked.question], load(asked.question.media)
    assert isinstance(scan, Volume)
    shared = sites.shared.override(max_new_tokens=1).to_dict()

    def select(volume: Volume, arm: Arm) -> Pruning:
        request = Request(volume, asked.question.text, arm.recipe.override(**shared))
        return asked.engine.start(request).select()

    before = {arm: unmerged(select(scan, arm).selection) for arm in arms}
    found = defaultdict[Arm, list[Nodule]](list)
    for site, diameter in product(sites.voxels, planting.diameters):
        planted = plant(scan, site, diameter, planting.tissue)
        for arm in arms:
            pruning = select(planted, arm)
            frame, in_view = _frame_showing(pruning.layout, scan, planted, site)
            whole, over = unmerged(pruning.selection), tokens_over(pruning.layout, frame, site)
            kept, without = bool(whole[over].any()), bool(before[arm][over].any())
            tokens = len(pruning.selection.kept)
            found[arm].append(Nodule(diameter, kept, without, float(whole.mean()), tokens, in_view))
    for arm in arms:
        yield arm, PlantedOutcome(nodules=found[arm])


def _frame_showing(
    layout: TokenLayout, scan: Volume, planted: Volume, site: Voxel
) -> tuple[int | None, bool]:
    """The nearest sampled frame that the nodule reaches, and whether its centre is brighter there.

    In a projection, it can lie behind something that is as bright.
    """
    depth, row, column = site
    before, after = scan.voxels[:, row, column], planted.voxels[:, row, column]
    reached = {depth, *np.flatnonzero(after != before).tolist()}
    frames = (at for tile in layout.tiles for at in (tile.frame, *tile.later_frames))
    touching = [frame for frame in frames if reached.intersection(layout.slab_of(frame))]
    if not touching:
        return None, False
    frame = min(touching, key=lambda at: (depth not in layout.slab_of(at), abs(at - depth)))
    return frame, bool(after[layout.slab_of(frame)].max() > before[layout.slab_of(frame)].max())


def tokens_over(layout: TokenLayout, frame: int | None, site: Voxel) -> list[int]:
    y, x = site[1] + 0.5, site[2] + 0.5
    return [
        token
        for token, place in enumerate(layout.places)
        if not (tile := layout.tiles[place.tile]).overview
        if frame in (tile.frame, *tile.later_frames)
        if place.box[0] <= x < place.box[2] and place.box[1] <= y < place.box[3]
    ]


def _recall(outcomes: Sequence[Nodule], arm: Arm, diameter: float) -> Recall:
    own = [found for found in outcomes if found.diameter == diameter]
    hits = sum(outcome.kept for outcome in own)
    names = "kept_without", "chance", "tokens", "in_view"
    means = (fmean(getattr(outcome, name) for outcome in own) for name in names)
    interval = Mean([outcome.kept for outcome in own], range(len(own)), SHARE).interval()
    return Recall(arm.name, diameter, len(own), hits / len(own), interval, *means)


def _sampling_miss(scan: Volume, sample: Sample, diameter: float) -> Miss:
    def gap_and_miss(chosen: Sample) -> tuple[float, float]:
        gap = float(np.diff(chosen.frames).max(initial=0)) * scan.spacing[0]
        return gap, 0 if chosen.slabs else missed_by_sampling(scan, chosen.frames, diameter)

    spread_out = take_sample(scan, Recipe(frames=len(sample.frames), sampling=sample.sampling))
    slices = list(sample.frames)
    return Miss(scan.name, diameter, slices, *gap_and_miss(sample), *gap_and_miss(spread_out))
