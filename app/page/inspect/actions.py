"""What a visitor does. Each handler replies with the state of that visitor's session."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import Response

from prunescope.app.page.inspect import inputs, labels
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.handlers import (
    AllSessions,
    Host,
    OwnSession,
    OwnTab,
    Uploaded,
    as_json,
)
from prunescope.app.page.server.jobs import Status, explained
from prunescope.app.page.server.session import Session, TaskName
from prunescope.app.page.server.settings import SideName

_POLL_SECONDS, _LONGEST_WAIT_SECONDS = 0.08, 10
_Text = Annotated[str, Body(embed=True)]


router = APIRouter()


@router.get("/state")
async def state(session: OwnSession, host: Host, after: int = 0, activity: str = "") -> Response:
    """The session's state, after waiting a while for something newer than the caller has."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while after and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        if (session.state.version, str(host.activity or "")) != (after, activity):
            break
    return as_json(describe(session.state, host))


@router.get("/catalogue")
def catalogue(host: Host) -> Response:
    """The browser asks once it has drawn the page, so the model can have the cores now."""
    host.preload()
    return as_json(host.runtime().catalogue(host.names))


@router.post("/leave")
def leave(changes: dict[str, Any], sessions: AllSessions, visitor: OwnTab) -> None:
    if changes:
        edit(changes, sessions.get(visitor))
    sessions.leave(visitor)


@router.post("/edit")
def edit(changes: dict[str, Any], session: OwnSession) -> Response:
    return _after(session, lambda: session.edit(changes))


@router.post("/run/{task}")
def run(
    task: TaskName, changes: dict[str, Any], session: OwnSession, side: SideName = "a"
) -> Response:
    return _after(session, lambda: session.change(changes, task, side))


@router.post("/hold")
def hold(session: OwnSession) -> Response:
    return _after(session, session.hold)


@router.post("/stop")
def stop(session: OwnSession) -> Response:
    return _after(session, session.stop)


@router.post("/dismiss")
def dismiss(session: OwnSession) -> Response:
    return _after(session, lambda: session.say(None))


@router.post("/history/{id}")
def go_back(id: str, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_earlier(session, id))


@router.post("/example/{title}")
def example(title: str, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_example(session, title))


@router.post("/input")
def upload(files: Uploaded, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_upload(session, files))


@router.post("/pictures")
def add_pictures(files: Uploaded, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.add_pictures(session, files))


@router.post("/separate")
def separate(session: OwnSession) -> Response:
    return _after(session, lambda: inputs.separate_pictures(session))


@router.post("/attach")
def attach(files: Uploaded, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.attach(session, files))


@router.post("/detach")
def detach(session: OwnSession) -> Response:
    return _after(session, lambda: session.attach(()))


@router.post("/follow-up")
def follow_up(session: OwnSession) -> Response:
    return _after(session, lambda: inputs.follow_up(session))


@router.post("/turn/{number}")
def turn(number: int, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_turn(session, number))


@router.post("/new-conversation")
def new_conversation(session: OwnSession) -> Response:
    return _after(session, lambda: inputs.start_anew(session))


@router.post("/series/{number}")
def series(number: int, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_series(session, number))


@router.post("/pages")
def pages(text: _Text, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_pages(session, text))


@router.post("/event")
def event(text: _Text, session: OwnSession) -> Response:
    return _after(session, lambda: labels.mark_event(session, text))


@router.post("/mask")
def mask(files: Uploaded, session: OwnSession) -> Response:
    return _after(session, lambda: labels.open_mask(session, files))


@router.post("/no-mask")
def no_mask(session: OwnSession) -> Response:
    return _after(session, lambda: labels.remove_mask(session))


@router.post("/own-labels")
def own_labels(session: OwnSession) -> Response:
    return _after(session, lambda: labels.open_own_labels(session))


@router.post("/point")
def point(place: labels.Mark, session: OwnSession) -> Response:
    return _after(session, lambda: labels.mark(session, place))


@router.post("/no-point/{label}")
def no_point(label: int, session: OwnSession) -> Response:
    return _after(session, lambda: labels.remove_point(session, label))


@router.post("/card/{side}/{method}")
def card(side: SideName, method: str, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_card(session, side, method))


@router.post("/recipe/{side}")
def recipe(side: SideName, files: Uploaded, session: OwnSession) -> Response:
    return _after(session, lambda: inputs.open_recipe(session, side, files))


def _after(session: Session, action: Callable[[], None]) -> Response:
    try:
        action()
    except Exception as error:
        session.say(Status(explained(error), failed=True))
    return as_json(describe(session.state, session.host))
