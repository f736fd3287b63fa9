"""Lets a Gradio event find the session of the tab that sent it, and what its visitor may see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

import gradio as gr

from prunescope.app.page.screens.widgets import QUIET, script
from prunescope.app.page.session import Session
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.store import ResultStore
from prunescope.core.errors import InputError

_BROWSER_COOKIE = "prunescope-browser"  # scripts/api.js sets it


@contextmanager
def refusing() -> Iterator[None]:
    """An InputError fails the event, and is shown to the visitor."""
    try:
        yield
    except InputError as error:
        raise gr.Error(escape(str(error)), print_exception=False) from error


class Visit:
    def __init__(self, page: gr.Blocks, sessions: Sessions, store: ResultStore) -> None:
        self._sessions = sessions
        self._store = store
        self.token = gr.Textbox(visible="hidden")
        """Make this an input of the event."""
        page.load(None, None, self.token, js=f"async () => (await {script('api')}).visit")

    def session(self, token: str, request: gr.Request) -> Session:
        return self._sessions.get((request.username, token))

    def store(self, request: gr.Request) -> ResultStore:
        return self._store.seen_by(request.username, dict(request.cookies).get(_BROWSER_COOKIE))

    def opens(self, view: gr.HTML, action: Callable[..., None], inputs: list[Any]) -> None:
        """A pick in ``view`` calls ``action(session, store, value, *inputs)``, and shows it."""

        def act(token: str, request: gr.Request, event: gr.EventData, *values: Any) -> None:
            with refusing():
                action(self.session(token, request), self.store(request), event.value, *values)

        picked = view.pick(act, [self.token, *inputs], **QUIET)
        picked.success(None, js=f"async () => (await {script('navigation')}).showInspect()")
