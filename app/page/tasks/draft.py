"""What a session holds of a sweep that it has not started: its upload, and the file last read."""

from collections.abc import Callable
from pathlib import Path

from prunescope.app.page.files import Upload
from prunescope.app.page.jobs import Job
from prunescope.app.page.session import Session
from prunescope.app.page.store import ResultStore
from prunescope.app.page.tasks import question_files, sweep_questions, sweeps
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress, ignore
from prunescope.questions.prompts import prompt_options
from prunescope.records.page_sweep import Origin, PageSweep

ASKED = prompt_options(1)
"""The page leaves the wording of prompts and the marking at their defaults."""


class Draft:
    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self.upload: Path | None = None
        self.swept_as: str | None = None
        """The last sweep that was started on the upload."""
        self._files: Upload | None = None
        self._job: Job | None = None
        self._read: tuple[object, sweeps.Content] | None = None

    def files(self) -> list[tuple[Origin, str]]:
        return list(question_files.offered(self._store, self.upload))

    def take(self, files: Upload) -> None:
        """In place of the last upload, unless it is refused."""
        try:
            self.upload, self._files = question_files.gather(files), files
        except InputError:
            files.remove()
            raise
        self.swept_as = None

    def forget_deleted(self) -> None:
        """Remove the upload, if its sweep has been deleted."""
        if self._files and self.swept_as and self.swept_as not in self._store.sweeps():
            self._files.remove()
            self.upload = self.swept_as = self._files = self._read = None

    def begin(self, job: Job) -> None:
        """A check of the settings, in place of the last."""
        if self._job:
            self._job.cancel()
        self._job = job

    def read(
        self, settings: PageSweep, report: Callable[[Progress], None] = ignore
    ) -> sweeps.Content:
        """Once, for as long as only the recipes change."""
        file = question_files.chosen(settings, self._store, self.upload)
        changed = file.path.exists() and file.path.stat().st_mtime_ns
        key = file, changed, settings.limit, settings.where, settings.column, settings.metric
        if not (found := self._read) or found[0] != key:
            self._read = found = key, sweeps.read(file, settings, report)
        return found[1]

    def open_question(self, session: Session, id: str) -> None:
        questions = self._read[1].questions if self._read else []
        if not (question := next((one for one in questions if one.id == id), None)):
            raise InputError("That question is no longer in the chosen file.")
        sweep_questions.open_question(session, question, ASKED)
