"""How often the token over a planted nodule reaches the model unmerged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

import numpy as np

from prunescope.core.errors import InputError
from prunescope.core.layout import TokenLayout
from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe
from prunescope.core.roles import unmerged
from prunescope.core.selection import Pruning
from prunescope.engine import Engine, Request
from prunescope.media import load
from prunescope.media.sampling import Sample, take_sample
from prunescope.media.volume import Volume
from prunescope.records.lesions import LesionReport, Miss, Recall
from prunescope.records.sweep import recipe_id
from prunescope.studies.lesions import nodules
from prunescope.studies.lesions.nodules import Voxel
from prunescope.studies.lesions.protocol import Protocol
from prunescope.studies.statistics import SHARE, Mean
from prunescope.studies.workers import Workers

_SITES_IN_A_TASK = 10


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
class _Task:
    """Some sites on one scan, each to be planted at every diameter."""

    protocol: Protocol
    planting: Planting
    path: str
    sites: list[Voxel]


@dataclass(frozen=True)
class _Outcome:
    recipe: Recipe
    diameter: float
    kept: bool
    kept_without: bool
    chance: float
    tokens: int
    in_view: bool


def planted_recall(
    protocol: Protocol,
    planting: Planting,
    paths: Sequence[str],
    workers: Workers,
    note: Callable[[str], None],
) -> LesionReport:
    if protocol.shared.sampling == "mask":
        raise InputError("Planted nodules have no mask to sample by. Use even or mip.")
    tasks, misses, outcomes = [], [], []
    for path in paths:
        if not isinstance(scan := load(path), Volume):
            raise InputError(f"{scan.name!r} is not a scan.")
        protocol = protocol.with_frames(workers, note)
        depths, shared = range(len(scan)), protocol.shared
        if planting.gap_mm:
            depths = nodules.slab(scan, shared.frames or 1, planting.gap_mm, planting.tissue)
            shared = shared.override(frames=len(depths), frame_range=(depths[0], depths[-1]))
        sites = nodules.draw_sites(
            scan, depths, planting.tissue, planting.sites, abs(planting.seed)
        )
        sample, own = take_sample(scan, shared), replace(protocol, shared=shared)
        misses += [_sampling_miss(scan, sample, diameter) for diameter in planting.diameters]
        tasks += [
            _Task(own, planting, scan.paths[0], sites[at : at + _SITES_IN_A_TASK])
            for at in range(0, planting.sites, _SITES_IN_A_TASK)
        ]
    if protocol.encoders:
        workers.describe(protocol.encoders)
    total, recipes = len(paths) * planting.sites * len(planting.diameters), protocol.recipes
    for outcome in workers.run(_plant, tasks):
        outcomes.append(outcome)
        workers.report(Progress("Planting", len(outcomes) // len(recipes), total, "nodules"))
    return LesionReport(
        model=workers.spec.model,
        tissue=planting.tissue,
        seed=planting.seed,
        rows=[_recall(outcomes, *pair) for pair in product(recipes, planting.diameters)],
        sampling=misses,
        shared=protocol.shared.to_dict(),
        whole_scan=planting.gap_mm is None,
    )


def _plant(engine: Engine, task: _Task) -> Iterator[_Outcome]:
    protocol, scan = task.protocol, load(task.path)
    assert isinstance(scan, Volume)
    shared = protocol.shared.override(max_new_tokens=1).to_dict()

    def prunings(volume: Volume) -> list[Pruning]:
        recipes = (recipe.override(**shared) for recipe in protocol.recipes)
        return [engine.start(Request(volume, protocol.question, one)).select() for one in recipes]

    before = [unmerged(pruning.selection) for pruning in prunings(scan)]
    for site, diameter in product(task.sites, task.planting.diameters):
        planted = nodules.plant(scan, site, diameter, task.planting.tissue)
        after = prunings(planted)
        frame, in_view = _frame_showing(after[0].layout, scan, planted, site)
        for recipe, pruning, plain in zip(protocol.recipes, after, before, strict=True):
            whole, over = unmerged(pruning.selection), tokens_over(pruning.layout, frame, site)
            kept, without = bool(whole[over].any()), bool(plain[over].any())
            tokens = len(pruning.selection.kept)
            yield _Outcome(recipe, diameter, kept, without, whole.mean(), tokens, in_view)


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


def _recall(outcomes: Sequence[_Outcome], recipe: Recipe, diameter: float) -> Recall:
    own = [found for found in outcomes if (found.recipe, found.diameter) == (recipe, diameter)]
    hits = sum(outcome.kept for outcome in own)
    names = "kept_without", "chance", "tokens", "in_view"
    means = (fmean(getattr(outcome, name) for outcome in own) for name in names)
    interval = Mean([outcome.kept for outcome in own], range(len(own)), SHARE).interval()
    return Recall(recipe_id(recipe), diameter, len(own), hits / len(own), interval, *means)


def _sampling_miss(scan: Volume, sample: Sample, diameter: float) -> Miss:
    def gap_and_miss(chosen: Sample) -> tuple[float, float]:
        gap = float(np.diff(chosen.frames).max(initial=0)) * scan.spacing[0]
        return gap, 0 if chosen.slabs else nodules.missed_by_sampling(scan, chosen.frames, diameter)

    spread_out = take_sample(scan, Recipe(frames=len(sample.frames), sampling=sample.sampling))
    slices = list(sample.frames)
    return Miss(scan.name, diameter, slices, *gap_and_miss(sample), *gap_and_miss(spread_out))
