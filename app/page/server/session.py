"""Each visitor's session: its state, the jobs that change it, and how long it is kept."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar, cast

from prunescope import assets
from prunescope.app.page.server import recordings
from prunescope.app.page.server.jobs import Job, Status
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.settings import SIDES, Settings, SideName
from prunescope.app.page.server.state import Input, Pair, Scene, State
from prunescope.app.page.server.uploads import Upload
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.media import load
from prunescope.media.sampling import take_sample

TaskName = Literal["compare", "curve", "why", "repair", "survey", "benchmark"]
_Held = TypeVar("_Held")

_STOPPED = Status("Stopped. What has been encoded is kept, so Ask goes on from there.")
UNPAINTED = "The tokens have changed, so those you painted no longer apply. History has them."

PAUSE_SECONDS = 30  # a tab asks for news far more often while it has work running
CLOSED_SECONDS = 600
SILENT_SECONDS = 24 * 3600  # for a browser that went away without a word
_CHECK_SECONDS = 5

Visitor = tuple[str | None, str]


class Session:
    """One tab's state and its one task, which a new task replaces."""

    def __init__(self, host: ModelHost, login: str | None = None) -> None:
        self.host = host
        self._login = login
        self.forms: dict[str, dict[str, str]] = {}
        """What the controls of the other screens hold, by screen."""
        self._held: dict[type, Any] = {}
        self._lock = threading.RLock()
        self._job: Job | None = None
        self._other_job: Job | None = None
        self._task: tuple[TaskName, SideName] = "compare", "a"
        example = assets.EXAMPLES[0]
        given, settings = Input(load(example.path)), Settings(host.names[0], example.question)
        scene = Scene(given, take_sample(given.media, Recipe()), login)
        self.state = State(settings, given, Pair(scene, settings))
        self.open(given, settings)

    def held(self, kind: type[_Held]) -> _Held:
        """This session's one object of that class, in which another screen keeps its state."""
        with self._lock:
            if kind not in self._held:
                self._held[kind] = kind()
            return cast(_Held, self._held[kind])

    def open(self, given: Input, settings: Settings, notice: str = "") -> None:
        """Show an input at once, with its recorded comparison if it has one for these settings."""
        try:
            found = recordings.comparison_for(given, settings, self._login)
            found = found or self._unanswered(given, settings)
        except InputError:  # a bad value in a control, which `change` then names
            found = self._unanswered(given, Settings(settings.model))
        with self._lock:
            self._put_on_show(found, notice)
            self.state = replace(self.state, settings=settings)
            self._finish(refused=found.settings is not settings)

    def go_to(self, comparison: Pair, later: tuple[Pair, ...] = ()) -> None:
        """Show it under its own settings, and answer it if it never was."""
        with self._lock:
            typed = self.state.settings.next_question
            self._put_on_show(comparison, "", later)
            settings = replace(comparison.settings, next_question=typed)
            self.state = replace(self.state, settings=settings)
            self._finish()

    def edit(self, changes: Mapping[str, Any]) -> None:
        """Set controls, with no run."""
        with self._lock:
            settings = self._settings_after(changes)
            self._publish(replace(self.state, settings=settings))
            if self._repainted():
                self._start_as_set("compare", "a")  # a stroke that was sent as the tab unloaded

    def change(
        self,
        changes: Mapping[str, Any],
        task: TaskName = "compare",
        side: SideName = "a",
        notice: str = "",
    ) -> None:
        """Set controls, and start the task. A bad value stays in its control, to be corrected."""
        with self._lock:
            settings, shown = self._settings_after(changes), self.state.shown.settings
            if any(not settings.painted(name) for name in _displaced(shown, settings)):
                notice = f"{notice} {UNPAINTED}".strip()
            message = Status(notice) if notice else None
            self.state = replace(self.state, settings=settings, message=message)
            self._start_as_set(task, side)

    def attach(self, uploads: tuple[Upload, ...]) -> None:
        """Set the pictures that wait for the next question."""
        with self._lock:
            self._publish(replace(self.state, attached=uploads))

    def start_other(self, job: Job, work: Callable[[], None]) -> None:
        """A job of another screen. It reports by itself, and leaves the task running."""
        with self._lock:
            self.stop_other()
            self._other_job = job
        self.host.queue.submit(job, lambda: work)

    def stop(self) -> None:
        with self._lock:
            self._cancel()
            if self.state.status.busy:
                self._end(_STOPPED)

    def stop_other(self) -> None:
        if self._other_job:
            self._other_job.cancel()

    def pause(self) -> None:
        """Free the model while nobody is looking. The state stays busy, for `resume`."""
        with self._lock:
            self._cancel()

    def hold(self) -> None:
        """Drop work that the controls have outdated, ahead of the `change` that follows."""
        if self._job:
            self._job.cancel()

    def resume(self) -> None:
        with self._lock:
            if self.state.status.busy and self._job is None:
                self._start(*self._task)

    def say(self, message: Status | None) -> None:
        with self._lock:
            self._publish(replace(self.state, message=message))

    def close(self) -> None:
        with self._lock:
            self._cancel()
            self.stop_other()
            state = self.state
        held = *state.history, *state.turns
        for files in state.attached:
            files.remove()
        for given in (state.input, *(found.scene.input for found in held)):
            for files in filter(None, (*given.files, given.mask_files)):
                files.remove()

    def _settings_after(self, changes: Mapping[str, Any]) -> Settings:
        """A painting goes with its tokens, and a sweep's answer length with its question."""
        before, loan = self.state.settings, self.state.input.loan
        settings = before.unpainted(_displaced(before, before.changed(changes))).changed(changes)
        if loan and before.question == loan.lent.question != settings.question:
            return loan.without_limit(settings)
        return settings

    def _put_on_show(self, comparison: Pair, notice: str, later: tuple[Pair, ...] = ()) -> None:
        self._cancel()
        message = Status(notice) if notice else None
        state = replace(self.state, input=comparison.scene.input, status=Status(), message=message)
        self.state = state.showing(comparison, later)

    def _finish(self, *, refused: bool = False) -> None:
        """Answer what is on show, unless it has been. For ``refused`` settings, say why not."""
        if refused or not self.state.shown.finished:
            self._start_as_set("compare", "a")
        else:
            self._publish(self.state.remembering())

    def _repainted(self) -> list[SideName]:
        """The sides that are to run another painting than the one on show."""
        wanted, shown = self.state.settings, self.state.shown.settings
        painting = (name for name in SIDES if wanted.side(name).runs_painting)
        return [
            name for name in painting if wanted.side(name).painting != shown.side(name).painting
        ]

    def _start_as_set(self, task: TaskName, side: SideName) -> None:
        self._cancel()
        try:
            shown = self._unanswered(self.state.input, self.state.settings)
        except InputError as error:
            self._end(Status(str(error), failed=True))
            return
        before, repainted = self.state.shown, self._repainted()
        if shown.scene is before.scene:
            shown = replace(before, settings=shown.settings)
        self.state = self.state.showing(shown, self.state.later)
        for name in repainted:
            self.state = self.state.remembering_stroke(before, name)
        self._start(task, side)

    def _start(self, task: TaskName, side: SideName) -> None:
        self._job = job = Job(self._on_status)
        self._task = task, side
        self._publish(replace(self.state, status=Status("Starting", busy=True)))

        def prepare() -> Callable[[], None]:
            # Only now, as it imports torch, which the first screen should not wait for.
            self.host.runtime()
            from prunescope.app.page.inspect import tasks

            return tasks.prepare(task, side, self.host, job, partial(self._update, job))

        self.host.queue.submit(job, prepare)

    def _unanswered(self, given: Input, settings: Settings) -> Pair:
        """Raises InputError for settings that make no recipe."""
        recipe, *_ = (settings.query(name, given.media).baseline for name in SIDES)
        sample = self.host.sample(settings.model, given.media, recipe, given.mask)
        scene = self.state.shown.scene
        same = scene.input is given and scene.sample.key == sample.key
        return Pair(scene if same else Scene(given, sample, self._login), settings)

    def _cancel(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None

    def _on_status(self, job: Job, status: Status) -> None:
        with self._lock:
            if job.cancelled:
                return
            if status.busy or not status.failed:
                self._publish(replace(self.state, status=status))
            else:
                self._end(status)

    def _end(self, cause: Status) -> None:
        self._publish(replace(self.state.with_last_good(), status=Status(), message=cause))

    def _update(self, job: Job, change: Callable[[State], State]) -> State:
        with self._lock:
            job.quiet_monitor().check()  # a job that has been replaced changes nothing more
            if (changed := change(self.state)) is not self.state:
                self._publish(changed)
            return self.state

    def _publish(self, state: State) -> None:
        # By the clock, so that it rises across a restart too, and in microseconds for JavaScript.
        self.state = replace(state, version=max(state.version + 1, time.time_ns() // 1000))


def _displaced(before: Settings, after: Settings) -> list[SideName]:
    """The painted sides whose token ids would stand for other pixels."""
    painted = filter(before.painted, SIDES)
    return [name for name in painted if before.token_layout(name) != after.token_layout(name)]


@dataclass
class _Visit:
    session: Session
    heard: float
    left: bool = False

    @property
    def expiry(self) -> float:
        return self.heard + (CLOSED_SECONDS if self.left else SILENT_SECONDS)


class Sessions:
    def __init__(self, host: ModelHost) -> None:
        self.host = host
        self._lock = threading.Lock()
        self._visits: dict[Visitor, _Visit] = {}
        threading.Thread(target=self._keep_tidying, daemon=True).start()

    def get(self, visitor: Visitor) -> Session:
        """Work that was paused while the visitor was away goes on."""
        with self._lock:
            visit = self._visits.get(visitor)
            if not visit and len(self._visits) >= limits.SESSIONS.value:
                self._visits.pop(self._least_missed()).session.close()
            session = visit.session if visit else Session(self.host, visitor[0])
            self._visits[visitor] = _Visit(session, time.monotonic())
        session.resume()
        return session

    def leave(self, visitor: Visitor) -> None:
        """A tab says this when it closes, and also when it reloads."""
        if visit := self._visits.get(visitor):
            visit.left, visit.heard = True, time.monotonic()
            visit.session.pause()
            visit.session.stop_other()

    def tidy(self, now: float) -> None:
        with self._lock:
            gone = [self._visits.pop(who) for who, v in [*self._visits.items()] if v.expiry <= now]
            silent = [v for v in self._visits.values() if v.heard + PAUSE_SECONDS <= now]
        for visit in silent:
            visit.session.pause()
        if gone:
            while gone:
                gone.pop().session.close()
            self.host.release_memory()

    def _least_missed(self) -> Visitor:
        """A closed tab, or else one of the login with the most, so that none crowds others out."""
        visits, tabs = self._visits, Counter(login for login, _ in self._visits)
        return min(
            visits, key=lambda who: (not visits[who].left, -tabs[who[0]], visits[who].expiry)
        )

    def _keep_tidying(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            self.tidy(time.monotonic())
