"""``prunescope api``: a recipe at an OpenAI-compatible endpoint."""

import argparse
import ipaddress
import os
import socket
from collections.abc import Callable
from pathlib import Path

import numpy as np
import uvicorn
from starlette.types import ASGIApp

from prunescope.app.api.handlers import Endpoint, make_app
from prunescope.app.api.protocol import CLIP_ADVICE
from prunescope.app.api.worker import Worker
from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, recipe_of
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.engine import Request
from prunescope.media import load
from prunescope.methods.framework.recipe import resolve

_OF_ONE_INPUT = "crop", "frame_range", "time_range"
_SHUTDOWN_SECONDS = 2
# Beyond any client's own, which could else reuse a connection as it closes.
_KEEP_ALIVE_SECONDS = 75


def execute(flags: argparse.Namespace, output: Output) -> None:
    # Everything that can be checked without the model is checked before it loads.
    recipe, key = recipe_of(flags), _key_of(flags)
    trial = _trial_of(recipe)
    limits.check_variables()
    root = flags.media_root and flags.media_root.expanduser().resolve()
    if root and not root.is_dir():
        raise InputError(f"There is no folder {str(flags.media_root)!r}.")
    listener, address = listen(flags.host, flags.port)
    with listener:
        if not (key or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            say(
                f"Warning: listening on {flags.host} with no key, so anyone who can reach this "
                "machine can use the model. Set one with --api-key KEY."
            )
        with ProgressLine() as progress:
            engine = engine_of(flags, progress)
        engine.start(trial)  # a harness would score the refusal of every request as its answer
        name = engine.model.name
        with Worker(engine) as worker:
            shown = Path(name).name if Path(name).is_absolute() else name
            app = make_app(Endpoint(worker, shown, recipe, root), key)
            say(f"prunescope is at {address} with {recipe!r} (Ctrl-C stops it)")
            if trial.media.kind == "video":
                say(f"This recipe is for clips. {CLIP_ADVICE}")
            make_server(app, worker.close).run([listener])


def _key_of(flags: argparse.Namespace) -> str | None:
    key = os.environ.get("PRUNESCOPE_API_KEY") if flags.api_key is None else flags.api_key
    if key is not None and not key.strip():  # as from a shell variable that is not set
        raise InputError("The API key is empty. Give one, or leave it out.")
    return key and key.strip()


def _trial_of(recipe: Recipe) -> Request:
    """A request that the recipe should take, whatever its crop and range."""
    suits = resolve(recipe).suits
    if not suits & {"image", "video"}:
        raise InputError("That recipe is for scans, and the endpoint takes pictures and clips.")
    frames = np.zeros((2, 1024, 1024, 3), np.uint8)
    media = load(frames[0]) if "image" in suits else load(frames, fps=1)
    plain = {k: v for k, v in recipe.to_dict().items() if k not in _OF_ONE_INPUT}
    return Request(media, "?", Recipe(**plain).override(max_new_tokens=1))


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The socket, and the base URL for clients. Port 0 takes a free one."""
    name = host.strip("[]")
    family, shown = (socket.AF_INET6, f"[{name}]") if ":" in name else (socket.AF_INET, name)
    try:
        listener = socket.create_server((name, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {shown}:{port}: it is in use, or not this machine."
        ) from error
    return listener, f"http://{shown}:{listener.getsockname()[1]}/v1"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_stop: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_stop = on_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)


def make_server(app: ASGIApp, on_stop: Callable[[], None]) -> uvicorn.Server:
    """A server whose ``run([listener])`` calls ``on_stop`` at Ctrl-C or SIGTERM, and then ends."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return _Server(config, on_stop)
