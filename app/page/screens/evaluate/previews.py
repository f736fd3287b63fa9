"""What the form says of a question file, and of the time that the work will take."""

from pathlib import PurePath

from prunescope.app.page.countdown import Estimate, total_seconds
from prunescope.app.page.screens.evaluate.progress import rough_duration
from prunescope.app.page.tasks.draft import ASKED
from prunescope.app.page.tasks.sweeps import Content, Planned
from prunescope.inspector.sweeps import PlannedSweep
from prunescope.questions import by_input
from prunescope.questions.prompts import expected_text, preview
from prunescope.records.page_sweep import Origin
from prunescope.records.run import Hardware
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


def of_time(planned: Planned, origin: Origin, estimate: Estimate, hardware: Hardware) -> str:
    time = rough_duration(total_seconds(estimate)).capitalize()
    if isinstance(planned, PlannedSweep):
        size, warnings = f"{len(planned.arms)} recipes with the controls", []
        doubt = "so it may be off by a factor of two, or more if the inputs differ in size"
    else:
        size = f"{_many(estimate['Tuning'].size, 'trial')} and the confirmation"
        doubt = "and trials can end early, so it may be off by a factor of three"
        warnings = planned.warnings
    lines = [f"That is scaled up from this model's times on one question, {doubt}.", *warnings]
    if origin == "upload":
        lines.append("The upload is kept with the results, for you alone, until you delete them.")
    return PAGE.estimate(time, size, hardware.dtype, lines)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
