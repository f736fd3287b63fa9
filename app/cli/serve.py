"""``prunescope serve``: the page."""

import argparse
import ipaddress
import os
import signal
import threading
from pathlib import Path

from prunescope.app.cli.console import Output, say
from prunescope.app.page.screens import build_site
from prunescope.app.page.server.bridge import launch, private_storage
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.store import ResultStore
from prunescope.core import limits
from prunescope.core.defaults import model_name
from prunescope.core.errors import InputError

_FIRST_VISIT_SECONDS = 6


def execute(flags: argparse.Namespace, output: Output) -> None:
    logins = parse_logins(flags.auth or os.environ.get("PRUNESCOPE_AUTH", "").split())
    limits.check_variables()
    store = result_store(flags.results, flags.host, logins)
    if warning := exposure(flags.host, logins):
        say(warning)
    names = [model_name(name) for name in flags.model or [None]]
    models = ModelHost(names, flags.device, flags.dtype, flags.weights, [*map(str, flags.plugin)])
    if flags.device or flags.dtype or flags.weights:
        models.runtime()  # which checks them, at the cost of importing torch first
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are removed
    with private_storage():
        site = build_site(models, store, has_logins=bool(logins))
        page, address = launch(site, flags.host, flags.port, logins)
        say(f"prunescope is at {address} (Ctrl-C stops it)")
        # Loading would slow the first screen, so it starts once that is drawn, or nobody has come.
        (waiting := threading.Timer(_FIRST_VISIT_SECONDS, models.preload)).daemon = True
        waiting.start()
        page.block_thread()


def parse_logins(given: list[str]) -> list[tuple[str, str]]:
    logins = [(user, password) for user, _, password in (text.partition(":") for text in given)]
    if not all(user and password for user, password in logins):
        raise InputError("Bad login: give USER:PASSWORD.")  # never echoed, as it may be a password
    return logins


def result_store(folder: Path | None, host: str, logins: list[tuple[str, str]]) -> ResultStore:
    if folder and not folder.is_dir():
        raise InputError(f"There is no folder {str(folder)!r}.")
    # A sweep opens the files that it names, so other people are offered a folder only on request.
    if logins or not _is_local(host):
        return ResultStore(folder and folder.resolve(), visitor=None)
    return ResultStore((folder or Path()).resolve())


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def exposure(host: str, logins: list[tuple[str, str]]) -> str | None:
    if _is_local(host) or logins:
        return None
    return (
        f"Warning: listening on {host} with no login, so anyone who can reach this machine can "
        "use the page. Set one with --auth USER:PASSWORD."
    )
