"""What a session holds of a sweep that it has not started: its uploads, and what they hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from prunescope.app.page.evaluate import question_files, sweeps
from prunescope.app.page.server.jobs import Job, JobQueue, Status
from prunescope.app.page.server.store import NO_FOLDER, ResultStore
from prunescope.app.page.server.uploads import Entries, Folder, Upload, arrived, link_or_copy
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress, ignore
from prunescope.records.page_sweep import UPLOAD_FOLDER, PageSweep

_TYPING_SECONDS = 0.25


@dataclass
class Check:
    """A look at some settings, in the background. It is filled in from the top down."""

    settings: PageSweep
    upload: Path | None
    status: Status = field(default_factory=lambda: Status("Reading the questions", busy=True))
    content: sweeps.Content | None = None
    planned: sweeps.Planned | None = None

    def note(self, _: Job, status: Status) -> None:
        self.status = status


class Draft:
    def __init__(self) -> None:
        self.swept_as: str | None = None
        """The last sweep that was started on the upload."""
        self.upload: Path | None = None
        """A folder with the files of all the uploads."""
        self._uploads: list[Upload] = []
        self._joined: Folder | None = None
        self._check: tuple[Check, Job] | None = None
        self._read: tuple[object, sweeps.Content] | None = None

    @property
    def file_count(self) -> int:
        return sum(len(upload.files) for upload in self._uploads)

    def take(self, entries: Entries) -> None:
        """Add files to the earlier ones. A question file of another name starts anew."""
        with arrived(entries) as files:
            new = question_files.tables_in(question_files.gather(files))
            old = question_files.tables_in(self.upload) if self.upload else set()
            uploads = [files] if new and old and not new & old else [files, *self._uploads]
            limits.UPLOAD_BYTES.check(sum(one.size for one in uploads), "The uploads have")
            joined = _join(uploads)
        self._hold(uploads, joined)

    def clear(self) -> None:
        self._hold([], None)

    def _hold(self, uploads: list[Upload], joined: Folder | None) -> None:
        for old in (*self._uploads, self._joined):
            if old and old not in uploads:
                old.remove()
        self._uploads = uploads
        self._joined = joined
        self.upload = joined.path / UPLOAD_FOLDER if joined else None
        self.swept_as = self._read = None

    def check(
        self, settings: PageSweep, store: ResultStore, queue: JobQueue, *, anew: bool
    ) -> Check:
        """The check of these settings. It takes the place of any of others."""
        if self._check:
            last, job = self._check
            if (last.settings, last.upload) == (settings, self.upload) and not anew:
                return last
            job.cancel()
        check = Check(settings, self.upload)
        self._check = check, (job := Job(check.note))

        def work() -> None:
            monitor = job.monitor()
            monitor.stop.wait(_TYPING_SECONDS)
            monitor.check()
            check.content = self.read(settings, store, monitor.report)
            planned = sweeps.plan(settings, check.content)
            if not store.root:
                raise InputError(NO_FOLDER)
            check.planned = planned

        queue.start_in_background(job, work)
        return check

    def read(
        self, settings: PageSweep, store: ResultStore, report: Callable[[Progress], None] = ignore
    ) -> sweeps.Content:
        """Read the question file, once for as long as only the recipes change."""
        file = question_files.chosen(settings, store, self.upload)
        changed = file.path.exists() and file.path.stat().st_mtime_ns
        key = file, changed, settings.limit, settings.where, settings.column, settings.metric
        if not (found := self._read) or found[0] != key:
            self._read = found = key, sweeps.read(file, settings, report)
        return found[1]

    @property
    def content(self) -> sweeps.Content | None:
        """Of the file that was last read."""
        return self._read[1] if self._read else None


def _join(uploads: list[Upload]) -> Folder:
    """One folder with the files of all. Of two with one path, that of the first upload stays."""
    joined = Folder()
    for folder in (upload.path / UPLOAD_FOLDER for upload in uploads):
        for file in filter(Path.is_file, folder.rglob("*")):
            target = joined.path / UPLOAD_FOLDER / file.relative_to(folder)
            if not target.exists() and not any(map(Path.is_file, target.parents)):
                target.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(file, target)
    (joined.path / UPLOAD_FOLDER).mkdir(exist_ok=True)
    return joined
