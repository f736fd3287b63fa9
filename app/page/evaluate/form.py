"""A sweep that has not been started: its form, its uploads, and what the page says of them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from prunescope.app.page.evaluate import findings, sweeps
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.handlers import Reply, pick_option
from prunescope.app.page.server.jobs import Job, JobQueue, Status
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.store import NO_FOLDER, ResultStore
from prunescope.app.page.server.uploads import Entries, Folder, Upload, arrived, link_or_copy
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress, ignore
from prunescope.core.words import counted
from prunescope.inspector.sweeps import PlannedSweep
from prunescope.questions import by_input
from prunescope.questions.prompts import expected_text, preview, prompt_options
from prunescope.records.page_sweep import UPLOAD_FOLDER, PageSweep
from prunescope.viewers.markup import HTML, TableCell
from prunescope.viewers.reports.sweep import failure_lines

_TYPING_SECONDS = 0.25

_ASKED = prompt_options(1)
"""The page leaves the wording of prompts and the marking at their defaults."""
_LABELS = {"upload": "Uploaded: {}", "example": "The example questions", "results": "{}"}
_LISTED, _POLL_SECONDS = 50, 0.2
_PAGE = macros("evaluate/evaluate")


@dataclass
class FormCheck:
    """A look at some settings, in the background. It is filled in from the top down."""

    settings: PageSweep
    upload: Path | None
    status: Status = field(default_factory=lambda: Status("Reading the questions", busy=True))
    content: sweeps.Content | None = None
    planned: sweeps.Planned | None = None

    def note(self, _: Job, status: Status) -> None:
        self.status = status


class SweepDraft:
    def __init__(self) -> None:
        self.swept_as: str | None = None
        """The last sweep that was started on the upload."""
        self.upload: Path | None = None
        """A folder with the files of all the uploads."""
        self._uploads: list[Upload] = []
        self._joined: Folder | None = None
        self._check: tuple[FormCheck, Job] | None = None
        self._read: tuple[object, sweeps.Content] | None = None

    @property
    def file_count(self) -> int:
        return sum(len(upload.files) for upload in self._uploads)

    def take(self, entries: Entries) -> None:
        """Add files to the earlier ones. A question file of another name starts anew."""
        with arrived(entries) as files:
            new = sweeps.tables_in(sweeps.gather(files))
            old = sweeps.tables_in(self.upload) if self.upload else set()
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
    ) -> FormCheck:
        """The check of these settings. It takes the place of any of others."""
        if self._check:
            last, job = self._check
            if (last.settings, last.upload) == (settings, self.upload) and not anew:
                return last
            job.cancel()
        check = FormCheck(settings, self.upload)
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
        file = sweeps.chosen(settings, store, self.upload)
        changed = file.path.exists() and file.path.stat().st_mtime_ns
        key = file, changed, settings.limit, settings.where, settings.column, settings.metric
        if not (found := self._read) or found[0] != key:
            self._read = found = key, sweeps.read(file, settings, report)
        return found[1]

    @property
    def content(self) -> sweeps.Content | None:
        """What the file that was last read holds."""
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


def show(form: dict[str, str], session: Session, store: ResultStore) -> Reply:
    """What the question file holds, and then how much work is asked for."""
    draft = session.held(SweepDraft)
    if draft.swept_as and draft.swept_as not in store.sweeps():
        draft.clear()  # the upload goes with its sweep
    offered = sweeps.offered(store, draft.upload)
    files = {f"{origin}:{name}": _LABELS[origin].format(name) for origin, name in offered}
    chosen = pick_option(form, "questions", files)
    lacks_table = not any(origin == "upload" for origin, _ in offered)
    html = {
        "questions": CONTROLS.options(files, chosen),
        "uploaded": _PAGE.uploaded(draft.file_count, lacks_table),
    }
    try:
        settings = _settings(form | {"questions": chosen}, session)
    except InputError as error:
        return Reply(html | {"work": CONTROLS.failure(error)})
    check = draft.check(settings, store, session.host.queue, anew=not form.get("revision"))
    if (status := check.status).busy:
        return Reply(html | {"work": CONTROLS.status(status)}, _POLL_SECONDS, "checking")
    html["question-preview"] = preview_of(check.content) if check.content else ""
    return Reply(html | {"work": _work(check)})


def start(form: dict[str, str], session: Session, store: ResultStore, runner: SweepRunner) -> str:
    """Start the sweep or tuning, and return its name."""
    draft, settings = session.held(SweepDraft), _settings(form, session)
    sweeps.plan(settings, draft.read(settings, store))
    name = runner.start(store, settings, draft.upload)
    if settings.origin == "upload":
        draft.swept_as = name
    return name


def open_question(session: Session, id: str) -> None:
    content = session.held(SweepDraft).content
    found = [question for question in (content.questions if content else []) if question.id == id]
    if not found:
        raise InputError("That question is no longer in the chosen file.")
    findings.open_question(session, found[0], _ASKED)


def preview_of(content: sweeps.Content) -> str:
    questions = content.questions
    counts = (
        f"{counted(len(questions), 'question')} on {counted(len(by_input(questions)), 'input')}."
    )
    if content.unusable:
        counts += f" {counted(len(content.unusable), 'row')} cannot be used."
    rows = (
        [TableCell(one.text, pick=one.id), PurePath(one.media).name, expected_text(one)]
        for one in questions[:_LISTED]
    )
    facts, faults = preview(questions, _ASKED), failure_lines(content.unusable)
    return _PAGE.questions(
        counts, facts, faults, content.notes, rows, len(questions) > _LISTED and _LISTED
    )


def _work(check: FormCheck) -> str:
    if not (planned := check.planned):
        return CONTROLS.status(check.status)
    if isinstance(planned, PlannedSweep):
        size, notes = f"{len(planned.arms)} recipes with the controls", []
    else:
        size, notes = f"{counted(planned.trials, 'trial')} and the confirmation", planned.warnings
    assert check.content
    size += f", on {counted(len(check.content.questions), 'question')}."
    kept = "The upload is kept with the results, for you alone, until you delete them."
    return HTML.lead(size) + HTML.hints(notes + [kept] * (check.settings.origin == "upload"))


def _settings(form: dict[str, str], session: Session) -> PageSweep:
    values = defaultdict(str, {name: text.strip() for name, text in form.items()})
    origin, _, questions = form.get("questions", "").partition(":")
    if origin not in _LABELS:
        raise InputError("Choose a question file.")
    own: dict[str, Any] = {"origin": origin}
    if values["command"] == "tune":
        own["command"], own["methods"] = "tune", values["tried"]
        own["max_loss"] = number("The allowed loss", values["max_loss"], float) or 0
        own["trials"] = number("The count of trials", values["trials"], int)
    else:
        own |= {"command": "eval", "methods": values["methods"], "budgets": values["budgets"]}
    return PageSweep(
        questions=questions,
        model=session.state.settings.model,
        limit=number("The count of questions", values["limit"], int),
        tiles=values["tiles"],
        frames=values["frames"],
        where=_lines(values["where"]),
        column=_lines(values["column"]),
        metric=values["metric"],
        **own,
    )


def number(what: str, text: str, kind: type[int] | type[float]) -> Any:
    try:
        return kind(text) if text.strip() else None
    except ValueError as error:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{what} must be {noun}, not {text!r:.60}.") from error


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.splitlines() if line.strip())
