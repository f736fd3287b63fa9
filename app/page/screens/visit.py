"""Lets a Gradio event find the session of the tab that sent it, and what its visitor may see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr

from prunescope.app.page.screens.widgets import QUIET, Updates, script
from prunescope.app.page.session import Session
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.store import ResultStore
from prunescope.core.errors import InputError
from prunescope.viewers.markup import HTML

_BROWSER_COOKIE = "prunescope-browser"  # scripts/api.js sets it


@contextmanager
def refusing() -> Iterator[None]:
    """An InputError fails the event, and is shown to the visitor."""
    try:
        yield
    except InputError as error:
        raise gr.Error(HTML.text(error), print_exception=False) from error


class Visit:
    def __init__(self, page: gr.Blocks, sessions: Sessions, store: ResultStore) -> None:
        self._sessions = sessions
        self._store = store
        self.token = gr.Textbox(visible="hidden")
        """Make this an input of the event."""
        page.load(None, None, self.token, js=f"async () => (await {script('api')}).visit")
        self.token.change(None, js=f"async () => (await {script('navigation')}).restoreScreen()")

    def session(self, token: str, request: gr.Request) -> Session:
        return self._sessions.get((request.username, token))

    def store(self, request: gr.Request) -> ResultStore:
        return self._store.seen_by(request.username, dict(request.cookies).get(_BROWSER_COOKIE))

    def keeps(self, tab: gr.Tab, controls: list[Any]) -> Any:
        """Make the values of a screen's ``controls`` outlast a reload.

        Returns the event that follows the screen's opening, by when they are back.
        """

        def store(values: Updates, request: gr.Request) -> None:
            entered = self.session(values.pop(self.token), request).controls
            entered[tab] = request.session_hash, values

        def restore(token: str, request: gr.Request) -> Any:
            page_load, values = self.session(token, request).controls.get(tab, (None, {}))
            if page_load == request.session_hash or not values:
                return gr.skip()
            return {control: _update_to(control, value) for control, value in values.items()}

        changes = [control.change for control in controls]
        gr.on(changes, store, {self.token, *controls}, preprocess=False, **QUIET)
        return tab.select(restore, self.token, controls, **QUIET).then

    def opens(self, view: gr.HTML, action: Callable[..., None], inputs: list[Any]) -> None:
        """A pick in ``view`` calls ``action(session, store, value, *inputs)``, and shows it."""

        def act(token: str, request: gr.Request, event: gr.EventData, *values: Any) -> None:
            with refusing():
                action(self.session(token, request), self.store(request), event.value, *values)

        picked = view.pick(act, [self.token, *inputs], **QUIET)
        picked.success(None, js=f"async () => (await {script('navigation')}).showInspect()")


def _update_to(control: Any, value: Any) -> Any:
    """A menu takes only a value among its choices, which are listed later."""
    if not isinstance(control, gr.Dropdown) or not value:
        return gr.update(value=value)
    known = [choice for _, choice in control.choices]
    others = [one for one in (value if control.multiselect else [value]) if one not in known]
    return gr.update(value=value, choices=[*control.choices, *others])
