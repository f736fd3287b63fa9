"""One browser tab's input and results, and the one job that may be running for it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from prunescope.app.page.jobs import Job
from prunescope.app.page.models import ModelHost
from prunescope.app.page.settings import SIDES, Settings, share_of
from prunescope.app.page.shown import Scene, Shown
from prunescope.errors import InputError, one_line
from prunescope.media.base import Media
from prunescope.media.mask import Mask
from prunescope.media.sampling import Sample, take_sample
from prunescope.progress import CancelledError

_log = logging.getLogger(__name__)


class Tab:
    def __init__(self, host: ModelHost) -> None:
        self.shown = Shown()
        self.media: Media | None = None
        self.mask: Mask | None = None
        self._host = host
        self._lock = threading.RLock()
        self._stop = threading.Event()

    def open(self, sample: Sample, mask: Mask | None) -> None:
        """Show a new input at once, with nothing left of the old one's results."""
        with self._lock:
            self._stop.set()
            self.media, self.mask = sample.media, mask
            self.shown = Shown(Scene(sample, mask), clock=self.shown.clock, status="Press Ask.")

    def fail(self, message: str) -> None:
        """Say what is wrong. Any job stops, or its progress would cover the message at once."""
        with self._lock:
            self._stop.set()
            self.shown = replace(self.shown, status=message, failed=True, busy=False)

    def stop(self) -> None:
        with self._lock:
            self._stop.set()
            if self.shown.busy:
                shown = replace(self.shown, status="Stopped. Ask goes on from here.", busy=False)
                for name in SIDES:
                    side = shown.side(name)
                    shown = shown.with_side(name, stale=side.stale or side.run is None)
                self.shown = shown

    def start(
        self, settings: Settings, clock: int, work: Callable[[Job], None] = Job.compare
    ) -> None:
        """Replace the running job, unless it is already doing the same."""
        with self._lock:
            self.shown = before = replace(self.shown, clock=clock)
            try:
                scene = self._scene_for(settings)
                for name in SIDES:
                    settings.recipe(name)
            except InputError as error:
                for name in SIDES:
                    self.shown = self.shown.with_side(name, stale=True)
                self.fail(str(error))
                return
            same = settings == before.settings and scene is before.scene
            if same and before.busy and work is Job.compare:
                return

            self._stop.set()
            self._stop = stop = threading.Event()
            self.shown = _outdated(self.shown, scene, settings)
            overlays = {n: overlay for n in SIDES if (overlay := self.shown.side(n).overlay)}
            job = Job(self._host, scene, settings, overlays, self._publisher(stop), stop)
            threading.Thread(target=_work, args=(job, work), daemon=True).start()

    def _scene_for(self, settings: Settings) -> Scene:
        if self.media is None:
            raise InputError("Drop a picture, clip or scan first, or pick an example.")
        share_of(settings.percent)
        wanted, scene = settings.sampling, self.shown.scene
        sample = take_sample(
            self.media, wanted.frames, wanted.frame_range, wanted.tiles, wanted.window
        )
        unchanged = scene and scene.sample.key == sample.key and scene.mask is self.mask
        return scene if scene and unchanged else Scene(sample, self.mask)

    def _publisher(self, stop: threading.Event) -> Callable[[Callable[[Shown], Shown]], None]:
        def publish(change: Callable[[Shown], Shown]) -> None:
            with self._lock:
                if not stop.is_set():  # a job that has been replaced changes nothing more
                    self.shown = change(self.shown)

        return publish


def _outdated(shown: Shown, scene: Scene, settings: Settings) -> Shown:
    """``shown`` under new settings: an overlay that they change goes, and an answer turns stale."""
    old = shown.settings if scene is shown.scene else None
    for name in SIDES:
        if not old or old.apart_from_budget(name) != settings.apart_from_budget(name):
            shown = shown.with_side(name, overlay=None, curve=(), stale=True)
        elif old.percent != settings.percent:
            shown = shown.with_side(name, stale=True)
    return replace(shown, scene=scene, settings=settings, status="", failed=False, busy=True)


def _work(job: Job, work: Callable[[Job], None]) -> None:
    status, failed = "", True
    try:
        work(job)
        status, failed = "Done.", False
    except CancelledError:
        return
    except InputError as error:
        status = str(error)
    except Exception as error:
        _log.exception("A run failed")
        status = f"The run failed with {type(error).__name__}: {one_line(error)}."
    job.publish(lambda shown: replace(shown, status=status, failed=failed, busy=False))


class Tabs:
    """The open tabs, by Gradio's id for each."""

    def __init__(self, host: ModelHost) -> None:
        self._host = host
        self._open: dict[str | None, Tab] = {}

    def get(self, tab_id: str | None) -> Tab:
        return self._open.setdefault(tab_id, Tab(self._host))

    def close(self, tab_id: str | None) -> None:
        if tab := self._open.pop(tab_id, None):
            tab.stop()
