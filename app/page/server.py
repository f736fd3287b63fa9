"""Starts the page's server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import getproxies

import gradio as gr

from prunescope.app.page import handlers, screens
from prunescope.app.page.models import ModelHost
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.store import ResultStore
from prunescope.core import limits
from prunescope.core.errors import InputError, one_line
from prunescope.viewers.canvas.palette import CANVAS_FOLDER
from prunescope.viewers.markup import PAGE

_STYLES = [
    CANVAS_FOLDER / "canvas.css",
    CANVAS_FOLDER / "reports.css",
    Path(__file__).parent / "page.css",
]
# Gradio keeps a copy of the page for each of its own sessions, open or closed, up to this many.
_MOST_GRADIO_SESSIONS = 256
# Where both are set, the lower-case name wins over NO_PROXY.
_EXEMPT = "no_proxy"


def launch(
    models: ModelHost,
    store: ResultStore,
    host: str,
    port: int | None,
    logins: list[tuple[str, str]],
) -> tuple[gr.Blocks, str]:
    """Returns the running page and its address. The page asks nothing of any other server."""
    # Gradio asks for the backend at every event. If none is set, the first imports pyplot.
    os.environ.setdefault("MPLBACKEND", "agg")
    sessions = Sessions(models)
    page, where = screens.build(sessions, store), f"{host}:{port}" if port is not None else host
    try:
        with own_address_exempt(host):
            _, address, _ = page.launch(
                server_name=host,
                server_port=port,
                share=False,
                auth=logins or None,
                max_file_size=limits.UPLOAD_BYTES.value,
                state_session_capacity=_MOST_GRADIO_SESSIONS,
                theme=_theme(),
                head=_head(),
                app_kwargs={"routes": handlers.routes(sessions)},
                footer_links=[],
                run_history=False,
                enable_monitoring=False,
                ssr_mode=False,
                quiet=True,
                prevent_thread_lock=True,
            )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {where}: it is in use, or not this machine.") from error
    except Exception as error:  # Gradio raises a bare one if the call to its own address fails
        page.close(verbose=False)
        raise InputError(f"Cannot start the page on {where}: {one_line(error)}.") from error
    return page, address


def _theme() -> gr.themes.Base:
    return gr.themes.Base(
        primary_hue="blue",
        neutral_hue="slate",
        spacing_size="sm",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(
        body_text_color_subdued="*neutral_500",
        block_title_text_color="*neutral_600",
        button_primary_background_fill="*primary_600",
    )


def _head() -> str:
    """The styles go here, because Gradio rewrites the selectors of what it is given as `css`."""
    return PAGE.styles(path.read_text(encoding="utf-8") for path in _STYLES)


@contextmanager
def own_address_exempt(host: str) -> Iterator[None]:
    """Gradio calls its own address as it starts, so within this, such calls go around any proxy."""
    before = os.environ.get(_EXEMPT)
    # Given 0.0.0.0, Gradio calls localhost, and given no host, 127.0.0.1.
    hosts = [getproxies().get("no"), "localhost", "127.0.0.1", host.strip("[]")]
    os.environ[_EXEMPT] = ",".join(filter(None, hosts))
    try:
        yield
    finally:
        if before is None:
            del os.environ[_EXEMPT]
        else:
            os.environ[_EXEMPT] = before
