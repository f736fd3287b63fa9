"""What every screen's HTTP handlers are given, and how they reply."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Body, Cookie, Depends, Header, HTTPException, Request
from fastapi.responses import Response
from pydantic import Field
from pydantic_core import to_json

from prunescope.app.page.server.bridge import login_of
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session, Sessions, Visitor
from prunescope.app.page.server.store import ResultStore
from prunescope.app.page.server.uploads import Entries
from prunescope.core.errors import InputError

Login = Annotated[str | None, Depends(login_of)]
Uploaded = Annotated[Entries, Body()]
Form = Annotated[dict[str, Annotated[str, Field(max_length=100_000)]], Body(max_length=50)]
"""The text in each of a screen's controls, by name. After a click, ``pick`` says on what."""


@dataclass
class Reply:
    """What scripts show of a screen that is drawn on the server. form.js reads it."""

    html: dict[str, str]
    """By the id of its element."""
    again: float | None = None
    """The seconds after which to ask again, if it may change by itself."""
    revision: str = ""
    """It comes back with the next request, unless a control has changed."""


async def _sessions(request: Request) -> Sessions:
    sessions: Sessions = request.state.sessions
    return sessions


AllSessions = Annotated[Sessions, Depends(_sessions)]


async def _host(sessions: AllSessions) -> ModelHost:
    return sessions.host


async def _visitor(
    login: Login, x_visit: Annotated[str, Header(min_length=16, max_length=64)]
) -> Visitor:
    return login, x_visit


Host = Annotated[ModelHost, Depends(_host)]
OwnTab = Annotated[Visitor, Depends(_visitor)]


def _session(sessions: AllSessions, visitor: OwnTab) -> Session:
    return sessions.get(visitor)


async def _store(
    request: Request,
    login: Login,
    browser: Annotated[str | None, Cookie(alias="prunescope-browser")] = None,  # api.js sets it
) -> ResultStore:
    store: ResultStore = request.state.store
    return store.seen_by(login, browser)


OwnSession = Annotated[Session, Depends(_session)]
OwnStore = Annotated[ResultStore, Depends(_store)]


async def refuse_bad_input() -> AsyncIterator[None]:
    """Turn a handler's InputError into a reply that carries its message."""
    try:
        yield
    except InputError as error:
        raise HTTPException(422, str(error).encode(errors="replace").decode()) from error


def as_json(value: object) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")


def pick_option(form: dict[str, str], name: str, options: dict[str, str]) -> str:
    """The form's value if it is among the options, and otherwise the first of those."""
    return form[name] if form.get(name) in options else next(iter(options), "")
