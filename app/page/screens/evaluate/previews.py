"""What the form says of a question file, and of the work that is asked for."""

from pathlib import PurePath

from prunescope.app.page.tasks.draft import ASKED
from prunescope.app.page.tasks.sweeps import Content, Planned
from prunescope.inspector.sweeps import PlannedSweep
from prunescope.questions import by_input
from prunescope.questions.prompts import expected_text, preview
from prunescope.records.page_sweep import Origin
from prunescope.viewers.markup import HTML, PAGE, Cell
from prunescope.viewers.reports.sweep import failure_lines

_LISTED = 50


def of_questions(content: Content) -> str:
    questions = content.questions
    counts = f"{_many(len(questions), 'question')} on {_many(len(by_input(questions)), 'input')}."
    if content.unusable:
        counts += f" {_many(len(content.unusable), 'row')} cannot be used."
    facts, faults = preview(questions, ASKED), failure_lines(content.unusable)
    rows = (
        [Cell(one.text, pick=one.id), PurePath(one.media).name, expected_text(one)]
        for one in questions[:_LISTED]
    )
    table = HTML.table(["Question (a click opens it)", "Input", "Expected"], rows, "ps-broken")
    return PAGE.questions(counts, facts, faults, content.notes) + table


def of_work(planned: Planned, origin: Origin) -> str:
    if isinstance(planned, PlannedSweep):
        size, notes = f"{len(planned.arms)} recipes with the controls.", []
    else:
        size, notes = f"{_many(planned.trials, 'trial')} and the confirmation.", planned.warnings
    kept = "The upload is kept with the results, for you alone, until you delete them."
    return PAGE.work(size, notes + [kept] * (origin == "upload"))


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
