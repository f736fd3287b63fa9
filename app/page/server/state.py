"""A session's state at one moment. It is immutable, so it can be read without a lock."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from prunescope.app.page.server.jobs import Status
from prunescope.app.page.server.settings import SIDES, Loan, Query, Settings, SideName, Turn
from prunescope.app.page.server.uploads import Upload
from prunescope.core.selection import Selection
from prunescope.media.base import Media
from prunescope.media.masks import Mask
from prunescope.media.sampling import Sample
from prunescope.records.explanations import ExplanationRecord, RepairRecord
from prunescope.records.run import Divergence, RunRecord
from prunescope.viewers.canvas.scene import Overlay

PUBLISHED: "WeakValueDictionary[str, Published]" = WeakValueDictionary()
HISTORY_LENGTH, HISTORY_INPUTS = 12, 3  # a scan can take a gigabyte
_LATER_TURNS = "The later turns are kept in History."

Curve = tuple[tuple[int, Divergence], ...]


@dataclass(frozen=True, eq=False)
class Published:
    """Something that the browser fetches by an id that cannot be guessed, while it is in use."""

    id: str = field(default_factory=secrets.token_urlsafe, init=False)

    def __post_init__(self) -> None:
        PUBLISHED[self.id] = self


@dataclass(frozen=True, eq=False)
class Input:
    """What a question is about, and what was said of it before."""

    media: Media
    mask: Mask | None = None
    files: tuple[Upload, ...] = ()
    """An upload's files go once nothing refers to them."""
    mask_files: Upload | None = None
    lesion: int | None = None
    """The label to go to first, if not the likeliest."""
    frame: int = 0
    """The picture of an album to go to first."""
    stacked: bool = False
    """Whether numbered pictures were taken for one clip or scan."""
    turns: tuple["Pair", ...] = ()
    """The conversation's earlier turns, each as it was answered."""
    loan: Loan | None = None
    """The settings that came with it, and that go with it."""
    id: str = field(default_factory=secrets.token_urlsafe, init=False)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the same files with the same labels."""
        paths = tuple(part.paths for part in self.media.parts)
        return paths, self.media.fingerprint, self.mask and self.mask.fingerprint

    @property
    def earlier(self) -> tuple[Turn, ...]:
        return tuple(found.as_turn() for found in self.turns)

    @property
    def is_chat(self) -> bool:
        """Whether it is more than `run` takes: several pictures, or earlier turns."""
        return bool(self.turns) or (self.media.kind == "album" and not self.media.document)

    def media_at(self, turn: int) -> Media:
        """The input as it was at that turn, without the pictures that were added later."""
        return self.turns[turn].scene.input.media if turn < len(self.turns) else self.media


@dataclass(frozen=True, eq=False)
class Scene(Published):
    input: Input
    sample: Sample
    login: str | None = None
    """Whose it is. Nobody else can fetch it, or what was made from it."""


@dataclass(frozen=True, eq=False)
class SceneOverlay(Published):
    scene: Scene
    query: Query
    overlay: Overlay
    select: Callable[[float], Selection | None]
    """At another percentage, or None if that has to wait in the queue."""


@dataclass(frozen=True, eq=False)
class Finding(Published):
    """What Why? or Repair found out about a run."""

    scene: Scene
    run: RunRecord
    found: ExplanationRecord | RepairRecord


@dataclass(frozen=True)
class SideAnswer:
    """One side's answer, filled in from the top down as its job goes on."""

    query: Query
    text: str = ""
    run: RunRecord | None = None
    unpruned: RunRecord | None = None
    divergence: Divergence | None = None
    rival: tuple[RunRecord, Divergence] | None = None
    """For a cut before the encoder: fewer tiles or frames in its place."""
    done: bool = False
    recorded: bool = False
    why: Finding | None = None
    repair: Finding | None = None


@dataclass(frozen=True)
class SideState:
    """What one side shows. A part may be of an earlier query, until the job replaces it."""

    overlay: SceneOverlay | None = None
    answer: SideAnswer | None = None
    unpruned: SideAnswer | None = None
    curve: Curve = ()
    before: SceneOverlay | None = None
    """What the overlay's recipe keeps in the previous turn."""

    def has_finished(self, query: Query) -> bool:
        answer, overlay = self.answer, self.overlay
        return bool(answer and overlay and answer.done and answer.query == overlay.query == query)

    def findings(self, query: Query) -> list[Finding]:
        answer = self.answer if self.has_finished(query) else None
        return [*filter(None, (answer.why, answer.repair))] if answer else []


@dataclass(frozen=True, eq=False)
class Pair(Published):
    scene: Scene
    settings: Settings
    a: SideState = SideState()
    b: SideState = SideState()

    def side(self, name: SideName) -> SideState:
        return self.a if name == "a" else self.b

    def query(self, name: SideName) -> Query:
        return self._queries[name]

    @cached_property
    def _queries(self) -> dict[SideName, Query]:
        given = self.scene.input
        return {name: self.settings.query(name, given.media, given.earlier) for name in SIDES}

    def as_turn(self) -> Turn:
        """This finished pair as a turn of a conversation."""
        answer = self.answers()["a"]
        assert answer.unpruned
        parts = len(self.scene.input.media.parts)
        return Turn(answer.query.question, answer.unpruned.answer, parts)

    def with_side(self, name: SideName, **changes: Any) -> "Pair":
        changed: dict[str, Any] = {name: replace(self.side(name), **changes)}
        return replace(self, **changed)

    @property
    def finished(self) -> bool:
        answered = all(self.side(name).has_finished(self.query(name)) for name in SIDES)
        return answered and not self.settings.count

    @property
    def is_handmade(self) -> bool:
        """Whether it holds more than controls bring back: strokes, findings or a conversation."""
        painted = any(self.settings.side(name).runs_painting for name in SIDES)
        explained = any(self.side(name).findings(self.query(name)) for name in SIDES)
        return painted or explained or bool(self.scene.input.turns)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for comparisons that ask the same of the same pixels."""
        return self.scene.input.key, self.scene.sample.key, *map(self.query, SIDES)

    def answers(self) -> dict[SideName, SideAnswer]:
        return {name: answer for name in SIDES if (answer := self.side(name).answer)}

    def runs(self) -> dict[str, tuple[RunRecord, RunRecord]]:
        """The run and unpruned run of each side that has both."""
        found = {name.upper(): (one.run, one.unpruned) for name, one in self.answers().items()}
        return {name: (run, full) for name, (run, full) in found.items() if run and full}


@dataclass(frozen=True)
class SurveyRow:
    method: str
    title: str
    summary: str
    control: bool
    overlay: SceneOverlay | None = None
    answer: SideAnswer | None = None
    refusal: str = ""


@dataclass(frozen=True)
class Survey:
    """Every method that suits the scene. ``query`` has what they share."""

    scene: Scene
    query: Query
    rows: tuple[SurveyRow, ...] = ()


@dataclass(frozen=True)
class State:
    settings: Settings
    input: Input
    shown: Pair
    """After a failure or a stop it is the last good one, whatever the settings now say."""
    history: tuple[Pair, ...] = ()
    """The newest last. A painting or a turn is here even if it was never answered."""
    later: tuple[Pair, ...] = ()
    """The turns after the one on show, once the visitor has gone back to that."""
    attached: tuple[Upload, ...] = ()
    """The pictures that wait for the next question."""
    survey: Survey | None = None
    benchmark: tuple[Scene, str] | None = None
    """Its report, as HTML."""
    status: Status = field(default_factory=Status)
    message: Status | None = None
    """What went wrong, or what the last action changed besides its own control."""
    version: int = 0

    @property
    def answered(self) -> bool:
        return self.shown.scene.input is self.input and self.shown.finished

    @property
    def turns(self) -> tuple[Pair, ...]:
        """The conversation. Its later turns go once the one on show asks something else."""
        followed = self.later and self.later[0].scene.input.earlier[-1].question
        later = self.later if followed == self.shown.settings.question else ()
        return *self.shown.scene.input.turns, self.shown, *later

    @property
    def own_settings(self) -> Settings:
        """The settings without those that came with the input."""
        return self.input.loan.returned(self.settings) if self.input.loan else self.settings

    def showing(self, comparison: Pair, later: tuple[Pair, ...]) -> "State":
        """The state with all that is known of ``comparison``. Turns it ends go to History."""
        for name in SIDES:
            known = self._known_side(comparison, name)
            if known and known != comparison.side(name):
                comparison = comparison.with_side(name, **vars(known))
        state, last = replace(self, shown=comparison, later=later), self.turns[-1]
        if last is self.shown or last.key in [turn.key for turn in state.turns]:
            return state
        notice = f"{self.message.text} {_LATER_TURNS}" if self.message else _LATER_TURNS
        return replace(state.remembering(last), message=Status(notice))

    def curve_of(self, comparison: Pair, name: SideName) -> Curve:
        """The most that has been traced of that side's recipe, at whatever budget."""
        recipe = comparison.query(name).at(None)
        curves = (
            side.curve
            for side in self._sides_like(comparison, name)
            if side.overlay and side.overlay.query.at(None) == recipe
        )
        return max(curves, key=len, default=())

    def remembering(self, comparison: Pair | None = None) -> "State":
        """The state with ``comparison``, or else the shown one, as the newest in the history."""
        newest = comparison or self.shown
        history = [*(found for found in self.history if found.key != newest.key), newest]
        # What was made by hand has room of its own, so that browsing never pushes it out.
        room = {*_latest(history), *_latest([found for found in history if found.is_handmade])}
        kept = tuple(found for found in history if found in room)
        # These two are of use only for the scene on show, and would keep an old input in memory.
        survey = self.survey if self.survey and self.survey.scene is self.shown.scene else None
        timed = self.benchmark if self.benchmark and self.benchmark[0] is self.shown.scene else None
        return replace(self, history=kept, survey=survey, benchmark=timed)

    def remembering_stroke(self, before: Pair, name: SideName) -> "State":
        """The state with the shown painting where it was in History ``before`` a stroke.

        Undo leads back to that. It keeps a place of its own only for the sake of its findings.
        """
        last = next((found for found in self.history if found.key == before.key), None)
        if not last or last.scene is not self.shown.scene:
            return self.remembering()
        old, new = last.settings.side(name), self.shown.settings.side(name)
        goes_on = old.runs_painting and (new.strokes or not old.strokes)  # a recipe starts anew
        outdone = goes_on and not last.side(name).findings(last.query(name))
        others = tuple(found for found in self.history if not (outdone and found is last))
        # Until it is answered, it holds the last answers, for Stop to go back to.
        entry = self.shown if self.shown.finished else replace(self.shown, a=last.a, b=last.b)
        return replace(self, history=others).remembering(entry)

    def with_last_good(self) -> "State":
        """The state with the last finished comparison of this input and turn, if there is one."""
        wanted = self.input.media, self.input.turns
        same = [c for c in self.history if (c.scene.input.media, c.scene.input.turns) == wanted]
        return replace(self, shown=same[-1]) if same and not self.shown.finished else self

    def _known_side(self, comparison: Pair, name: SideName) -> SideState | None:
        """That side as it was answered on this machine before, with its findings and curve."""
        query = comparison.query(name)
        answered = (
            side
            for side in self._sides_like(comparison, name)
            if side.has_finished(query) and side.answer and not side.answer.recorded
        )
        fullest = max(answered, key=lambda side: len(side.findings(query)), default=None)
        return fullest and replace(fullest, curve=self.curve_of(comparison, name))

    def _sides_like(self, comparison: Pair, name: SideName) -> Iterator[SideState]:
        """That side of every comparison on the same input, the newest first."""
        for found in (comparison, self.shown, *self.history[::-1]):
            if found.scene.input.key == comparison.scene.input.key:
                yield found.side(name)


def _latest(history: Sequence[Pair]) -> list[Pair]:
    latest = history[-HISTORY_LENGTH:]
    inputs = [*dict.fromkeys(found.scene.input.media for found in latest[::-1])]
    return [found for found in latest if found.scene.input.media in inputs[:HISTORY_INPUTS]]
