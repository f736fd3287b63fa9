"""Follow-up questions: the next turn, an earlier one, or a new conversation."""

from dataclasses import replace

from prunescope.app.page.inspect import opening, pictures
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.uploads import Entries, arrived
from prunescope.core.errors import InputError


def attach(session: Session, entries: Entries) -> None:
    """Hold pictures for the next question."""
    with arrived(entries) as files:
        pictures.extended(session.state.input, files, [])  # so that a bad one is refused now
        session.attach((*session.state.attached, files))


def follow_up(session: Session) -> None:
    """Keep the turn on show, and ask the next question, with any pictures that wait for it."""
    state = session.state
    question = state.settings.next_question
    if not state.answered:
        raise InputError("A follow-up needs both sides' answers. Wait for them, or press Ask.")
    if state.shown.query("a").question != state.shown.query("b").question:
        raise InputError(
            "The sides were asked different questions, so there is no one answer to follow up. "
            "Clear side B's question under Options."
        )
    if not question.strip():
        raise InputError("The question is empty.")
    given, notices = replace(state.input, turns=(*state.input.turns, state.shown)), list[str]()
    for files in state.attached:
        given = pictures.extended(given, files, notices)
    session.attach(())
    session.edit({"question": question, "next_question": "", "b": {"question": ""}})
    if state.attached:
        opening.open_input(session, given, {}, notices)
    else:
        session.open(given, session.state.settings)


def open_turn(session: Session, number: int) -> None:
    """As it was answered. The turns after it stay listed."""
    if number not in range(len(turns := session.state.turns)):
        raise InputError("That turn is no longer in the conversation.")
    session.go_to(turns[number], later=turns[number + 1 :])


def start_anew(session: Session) -> None:
    """The pictures and settings stay, and the first question comes back."""
    state = session.state
    first = {"question": state.turns[0].settings.question}
    session.open(replace(state.input, turns=()), state.settings.changed(first))
