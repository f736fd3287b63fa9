"""The examples' recorded comparisons, which the page shows with no model at hand."""

import lzma
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from prunescope import assets
from prunescope.app.page.server.settings import SIDES, Settings, SideName
from prunescope.app.page.server.state import (
    Input,
    Pair,
    Scene,
    SceneOverlay,
    SideAnswer,
    SideState,
)
from prunescope.core.selection import Annotation, Ranking, Selection
from prunescope.media.sampling import recorded_sample
from prunescope.records.run import Divergence, RunRecord, pruning_of
from prunescope.viewers.canvas.scene import Overlay
from prunescope.viewers.reports.wording import shown_answer


@dataclass(frozen=True)
class RecordedRanking:
    """A `Ranking`, with lists in place of its array."""

    order: list[int]
    scores: list[float] | None
    residuals: list[list[float]] | None
    stride: int
    redundancy: list[float] | None
    annotations: tuple[Annotation, ...]

    def ranking(self) -> Ranking:
        residuals = np.array(self.residuals, np.float32) if self.residuals else None
        return Ranking(
            self.order, self.scores, residuals, self.stride, self.redundancy, self.annotations
        )


@dataclass(frozen=True)
class RecordedSide:
    run: RunRecord
    divergence: Divergence
    summary: str
    score_meaning: str
    keep_at: list[int]
    ranking: RecordedRanking | None
    selections: list[Selection]
    """At 1% to 100%, for a method with a budget and no ranking."""


@dataclass(frozen=True)
class Recording:
    """An example under the page's opening settings, as scripts/record_examples.py makes it."""

    unpruned: RunRecord
    sides: dict[SideName, RecordedSide]


FORMAT = TypeAdapter(Recording)


def file_of(example: assets.Example) -> Path:
    return assets.RECORDED / f"{example.title.lower().replace(' ', '-')}.json.xz"


@cache
def recording_of(example: assets.Example) -> Recording | None:
    path = file_of(example)
    return FORMAT.validate_json(lzma.decompress(path.read_bytes())) if path.exists() else None


def comparison_for(given: Input, settings: Settings, login: str | None) -> Pair | None:
    """The recorded pair, if ``given`` is an example and the settings ask what was recorded."""
    if given.turns:
        return None
    for example in assets.EXAMPLES:
        if _is_example(given, example) and (recording := recording_of(example)):
            recorded = Settings(
                recording.unpruned.model, example.question, precision=settings.precision
            )
            asked, made = (
                [one.query(n, given.media) for n in SIDES] for one in (settings, recorded)
            )
            if asked == made and settings.precision != "low":
                sample = recorded_sample(given.media, recording.unpruned.input)
                return _as_comparison(recording, Scene(given, sample, login), settings)
    return None


def _as_comparison(recording: Recording, scene: Scene, settings: Settings) -> Pair:
    unpruned, sides = recording.unpruned, {}
    for name, side in recording.sides.items():
        run, query = side.run, settings.query(name, scene.input.media)
        about = run.recipe.title, side.summary, side.score_meaning
        ranking = side.ranking.ranking() if side.ranking else None
        overlay = Overlay(
            *about, pruning_of(run), settings.percent or 0, side.keep_at or None, ranking
        )
        answer = SideAnswer(query, shown_answer(run), run, unpruned, side.divergence)
        sides[name] = SideState(
            SceneOverlay(scene, query, overlay, partial(_selection, side)),
            replace(answer, done=True, recorded=True),
            SideAnswer(query.unpruned(), shown_answer(unpruned), unpruned, recorded=True),
        )
    return Pair(scene, settings, sides["a"], sides["b"])


def _is_example(given: Input, example: assets.Example) -> bool:
    mask = [str(assets.FOLDER / example.mask)] if example.mask else []
    own = list(given.media.paths), given.mask.paths if given.mask else []
    points = [example.point] if example.point else []
    marked = [*given.mask.points, *given.mask.events] if given.mask else []
    is_whole = given.media.pages in ((), (1,))
    return is_whole and own == ([str(example.path)], mask) and marked == points


def _selection(side: RecordedSide, percent: float) -> Selection | None:
    return side.selections[int(percent) - 1] if side.selections and percent % 1 == 0 else None
