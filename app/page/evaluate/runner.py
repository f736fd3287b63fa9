"""The server's one running sweep or tuning. It belongs to no session, so it outlasts a tab."""

import shlex
import shutil
import threading
import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath

from prunescope import assets
from prunescope.app.page.server.jobs import BackgroundMonitor, Job, Status
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.store import ResultStore
from prunescope.app.page.server.uploads import link_or_copy
from prunescope.core.errors import InputError
from prunescope.core.files import write_json, writing_to
from prunescope.core.progress import Progress
from prunescope.records.page_sweep import SETTINGS_FILE, UPLOAD_FOLDER, PageSweep

_REDRAW_SECONDS, _RESULTS_A_SECOND = 4, 1000  # drawing holds the model up, so it is kept rare


@dataclass(frozen=True)
class Activity:
    name: str
    settings: PageSweep
    status: Status
    share_done: float = 0
    revision: float = 0
    """It changes when there are enough new results to draw them again."""


class SweepRunner:
    """A method that takes a ``store`` acts for that store's visitor."""

    def __init__(self, host: ModelHost) -> None:
        self.host = host
        self.latest: Activity | None = None
        self._lock, self._importing = threading.RLock(), threading.Lock()
        self._job: Job | None = None
        self._deletions = 0

    @property
    def running(self) -> str | None:
        latest = self.latest
        return latest.name if latest and latest.status.busy else None

    def latest_in(self, store: ResultStore) -> Activity | None:
        """The last one to run, unless it is of somebody else's upload."""
        latest = self.latest
        return latest if latest and store.may_open(latest.settings) else None

    def running_in(self, store: ResultStore) -> str | None:
        latest = self.latest_in(store)
        return latest.name if latest and latest.status.busy else None

    def import_work(self) -> None:
        """Call it before any import that brings torch. Two threads at once can deadlock there."""
        with self._importing:
            self.host.runtime()
            import_module("prunescope.app.page.evaluate.results")

    def start(self, store: ResultStore, settings: PageSweep, upload: Path | None) -> str:
        """Returns its name. The sweep keeps a copy of the ``upload`` folder, if it reads that."""
        if store.visitor is None:
            raise InputError("With no login, a sweep belongs to your browser. Allow its cookie.")
        with self._lock:
            self._require_idle(store)
            title = "example" if settings.origin == "example" else settings.questions
            noun = "sweep" if settings.command == "eval" else "tuning"
            name, folder = store.new_folder(f"{PurePosixPath(title).stem} {noun}")
            write_json(folder / SETTINGS_FILE, replace(settings, owner=store.visitor))
            if upload and settings.origin == "upload":
                with writing_to(folder):
                    shutil.copytree(upload, folder / UPLOAD_FOLDER, copy_function=link_or_copy)
            self.resume(store, name)
        return name

    def resume(self, store: ResultStore, name: str) -> None:
        with self._lock:
            settings = PageSweep.open(folder := store.sweep_folder(name))
            self._require_idle(store)
            if (model := settings.model) not in self.host.names:
                raise InputError(f"It used another model. Start the page with --model {model}")
            self._job = job = Job(self._on_status)
            starting = Status("Starting", busy=True)
            self.latest = Activity(name, settings, starting, revision=time.monotonic())
            work = partial(self._work, job, store, settings, folder)
            self.host.queue.start_in_background(job, work)

    def stop(self, store: ResultStore, name: str) -> None:
        with self._lock:
            if self._job and name and self.running_in(store) == name:
                self._job.cancel()

    def delete(self, store: ResultStore, name: str) -> None:
        with self._lock:
            if self.running_in(store) == name:
                raise InputError(f"{name!r} is running. Stop it first.")
            store.delete(name)
            self._deletions += 1

    def revision(self, store: ResultStore) -> str:
        """A text that changes whenever this visitor's results are worth drawing again."""
        latest = self.latest_in(store)
        return f"{self._deletions} {latest and (latest.revision, latest.status.busy)}"

    def command(self, store: ResultStore, name: str) -> str:
        """The one that does the same in the results folder, and so resumes it too."""
        settings, host = PageSweep.open(store.sweep_folder(name)), self.host
        folders = {"example": assets.FOLDER, "results": Path(), "upload": Path(name, UPLOAD_FOLDER)}
        file = str(folders[settings.origin] / settings.questions)
        flags = asdict(settings) | {"device": host.device, "dtype": host.dtype}
        flags |= {"weights": host.weights and Path(host.weights).resolve()}
        flags |= {"plugin": tuple(Path(plugin).resolve() for plugin in host.plugins), "out": name}
        words = ["prunescope", settings.command, f"./{file}" if file.startswith("-") else file]
        for flag in [*flags][[*flags].index("model") :]:
            given = flags[flag]
            for value in given if isinstance(given, tuple) else [given] * bool(given):
                words.append(f"--{flag.replace('_', '-')}={value}")
        return shlex.join(words)

    def _require_idle(self, store: ResultStore) -> None:
        if not self.running:
            return
        reason = "is running, and this server runs one sweep or tuning at a time."
        if name := self.running_in(store):
            raise InputError(f"{name!r} {reason} Wait for it, or stop it.")
        raise InputError(f"Another visitor's sweep {reason} Try again later.")

    def _work(self, job: Job, store: ResultStore, settings: PageSweep, folder: Path) -> None:
        self.import_work()
        from prunescope.app.page.evaluate import sweeps

        file = sweeps.chosen(settings, store, folder / UPLOAD_FOLDER)
        content = sweeps.read(file, settings, job.monitor().report)
        planned = sweeps.plan(settings, content)
        monitor = BackgroundMonitor(job, self.host.queue)
        monitor.check()  # so that no visitor's run loses its model
        with self.host.holding(settings.model):
            engine = self.host.engine(settings.model, job.monitor()).with_monitor(monitor)
            results = len(content.questions) * len(planned.arms)
            gap = max(_REDRAW_SECONDS, results / _RESULTS_A_SECOND)

            def report(progress: Progress) -> None:
                assert self.latest
                now, drawn = time.monotonic(), self.latest.revision
                # Not while timing, as a browser on this machine would slow the model.
                redraws = now > drawn + gap and not progress.task.startswith("Timing")
                status, share = (
                    Status(str(progress), busy=True),
                    progress.done / max(1, progress.total),
                )
                self.latest = Activity(
                    self.latest.name, settings, status, share, now if redraws else drawn
                )

            report(Progress("Answering"))
            sweeps.run(planned, folder, self.host, engine, report)

    def _on_status(self, _: Job, status: Status) -> None:
        assert self.latest
        self.latest = replace(self.latest, status=status)
