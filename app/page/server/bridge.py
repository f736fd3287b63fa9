"""The one bridge to Gradio, which serves the page, logs visitors in, and receives their files.

The whole page is one component whose value never changes. Its scripts talk to routes of our own,
as a round trip through Gradio's queue is too slow to scrub.
"""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import getproxies

import gradio as gr
from fastapi import HTTPException, Request
from gradio.utils import get_upload_folder
from starlette.routing import BaseRoute

from prunescope.core import limits
from prunescope.core.errors import InputError, one_line

# Gradio keeps a copy of the page for each of its own sessions, open or closed, up to this many.
_MOST_GRADIO_SESSIONS = 256
# Where both are set, the lower-case name wins over NO_PROXY.
_EXEMPT = "no_proxy"
_UNCLAIMED_SECONDS, _TIDY_SECONDS = 3600, 600


@dataclass(frozen=True)
class Site:
    """What Gradio is to serve."""

    html: str
    head: str
    """The styles go here, because Gradio rewrites the selectors of what it is given as `css`."""
    routes: list[BaseRoute]


def launch(
    site: Site, host: str, port: int | None, logins: list[tuple[str, str]]
) -> tuple[gr.Blocks, str]:
    """Start the server, and return the page and its address. It asks nothing of other servers."""
    with gr.Blocks(title="prunescope", analytics_enabled=False, fill_width=True) as page:
        script = Path(__file__).with_name("bridge.js").read_text(encoding="utf-8")
        gr.HTML(site.html, js_on_load=script, apply_default_css=False, elem_id="holder")
    where = f"{host}:{port}" if port is not None else host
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
                head=site.head,
                app_kwargs={"routes": site.routes},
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


async def login_of(request: Request) -> str | None:
    """The visitor's login, if the server has logins. A visitor who has none is then refused."""
    if not await request.app.is_authenticated(request):
        raise HTTPException(401)
    login: str | None = await request.app.get_current_user(request)
    return login


def upload_folder() -> Path:
    """Where uploads arrive. Gradio sends a file in it to whoever knows its path."""
    return Path(get_upload_folder())


@contextmanager
def private_storage() -> Iterator[None]:
    """Give Gradio a folder that only this account can read, and that goes with the server."""
    outer = os.environ.get("GRADIO_TEMP_DIR")
    if outer:
        Path(outer).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", "prunescope-", outer, ignore_cleanup_errors=True) as root:
        (served := Path(root).resolve() / "served").mkdir()
        os.environ["GRADIO_TEMP_DIR"] = str(served)
        closed = threading.Event()
        threading.Thread(target=_keep_tidying, args=(served, closed), daemon=True).start()
        try:
            yield
        finally:
            closed.set()
            os.environ["GRADIO_TEMP_DIR"] = outer or ""


def _keep_tidying(served: Path, closed: threading.Event) -> None:
    """Removes the uploads that no session claimed, as when a tab closed before all had arrived."""
    while not closed.wait(_TIDY_SECONDS):
        for file in served.glob("*/*"):
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - _UNCLAIMED_SECONDS:
                    file.unlink()
                    file.parent.rmdir()


def _theme() -> gr.themes.Base:
    return gr.themes.Base(
        primary_hue="blue",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(button_primary_background_fill="*primary_600")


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
