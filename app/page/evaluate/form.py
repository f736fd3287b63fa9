"""The form of a new sweep or tuning: the settings that it stands for, and what it says of them."""

from collections import defaultdict
from pathlib import PurePath
from typing import Any

from prunescope.app.page.evaluate import opening, question_files, sweeps
from prunescope.app.page.evaluate.draft import Check, Draft
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.handlers import Reply, pick_option
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.store import ResultStore
from prunescope.core.errors import InputError
from prunescope.inspector.sweeps import PlannedSweep
from prunescope.questions import by_input
from prunescope.questions.prompts import expected_text, preview, prompt_options
from prunescope.records.page_sweep import PageSweep
from prunescope.viewers.markup import HTML, Cell
from prunescope.viewers.reports.sweep import failure_lines

_ASKED = prompt_options(1)
"""The page leaves the wording of prompts and the marking at their defaults."""
_LABELS = {"upload": "Uploaded: {}", "example": "The example questions", "results": "{}"}
_LISTED, _POLL_SECONDS = 50, 0.2
_PAGE = macros("evaluate/evaluate")


def show(form: dict[str, str], session: Session, store: ResultStore) -> Reply:
    """What the question file holds, and then how much work is asked for."""
    draft = session.held(Draft)
    if draft.swept_as and draft.swept_as not in store.sweeps():
        draft.clear()  # the upload goes with its sweep
    offered = question_files.offered(store, draft.upload)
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
    draft, settings = session.held(Draft), _settings(form, session)
    sweeps.plan(settings, draft.read(settings, store))
    name = runner.start(store, settings, draft.upload)
    if settings.origin == "upload":
        draft.swept_as = name
    return name


def open_question(session: Session, id: str) -> None:
    content = session.held(Draft).content
    found = [question for question in (content.questions if content else []) if question.id == id]
    if not found:
        raise InputError("That question is no longer in the chosen file.")
    opening.open_question(session, found[0], _ASKED)


def preview_of(content: sweeps.Content) -> str:
    questions = content.questions
    counts = f"{_many(len(questions), 'question')} on {_many(len(by_input(questions)), 'input')}."
    if content.unusable:
        counts += f" {_many(len(content.unusable), 'row')} cannot be used."
    rows = (
        [Cell(one.text, pick=one.id), PurePath(one.media).name, expected_text(one)]
        for one in questions[:_LISTED]
    )
    facts, faults = preview(questions, _ASKED), failure_lines(content.unusable)
    return _PAGE.questions(
        counts, facts, faults, content.notes, rows, len(questions) > _LISTED and _LISTED
    )


def _work(check: Check) -> str:
    if not (planned := check.planned):
        return CONTROLS.status(check.status)
    if isinstance(planned, PlannedSweep):
        size, notes = f"{len(planned.arms)} recipes with the controls", []
    else:
        size, notes = f"{_many(planned.trials, 'trial')} and the confirmation", planned.warnings
    assert check.content
    size += f", on {_many(len(check.content.questions), 'question')}."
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


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(what: str, text: str, kind: type[int] | type[float]) -> Any:
    try:
        return kind(text) if text.strip() else None
    except ValueError as error:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{what} must be {noun}, not {text!r:.60}.") from error


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.splitlines() if line.strip())
