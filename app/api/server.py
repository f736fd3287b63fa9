"""Starts the endpoint's server."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from prunescope.core.errors import InputError

_SHUTDOWN_SECONDS = 2
# Beyond any client's own, which could else reuse a connection as it closes.
_KEEP_ALIVE_SECONDS = 75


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
    """Its ``run([listener])`` serves until Ctrl-C or SIGTERM, and then first calls ``on_stop``."""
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
