"""``prunescope serve``: the page."""

import argparse
import ipaddress
import os
import signal

from prunescope import limits
from prunescope.app.console import say
from prunescope.app.page.files import private_storage
from prunescope.app.page.models import ModelHost
from prunescope.app.page.server import launch
from prunescope.engine.defaults import chosen_model
from prunescope.errors import InputError
from prunescope.models.hardware import choose_device, choose_dtype, default_frames


def execute(options: argparse.Namespace) -> None:
    logins = parse_logins(options.auth or os.environ.get("PRUNESCOPE_AUTH", "").split())
    for limit in limits.ALL:
        _ = limit.value  # a mistyped one is for the operator to hear of, not a visitor
    device = choose_device(options.device)
    choose_dtype(device, options.dtype)
    if warning := exposure(options.host, logins):
        say(warning)
    models = ModelHost(options.model or [chosen_model(None)], options.device, options.dtype)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are removed
    with private_storage():
        page, address = launch(models, default_frames(device), options.host, options.port, logins)
        say(f"prunescope is at {address} (Ctrl-C stops it)")
        models.load(models.names[0])
        page.block_thread()


def parse_logins(given: list[str]) -> list[tuple[str, str]]:
    logins = [(user, password) for user, _, password in (text.partition(":") for text in given)]
    if not all(user and password for user, password in logins):
        raise InputError("Bad login: give USER:PASSWORD.")  # never echoed, as it may be a password
    return logins


def exposure(host: str, logins: list[tuple[str, str]]) -> str | None:
    try:
        local = ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        local = host.lower() == "localhost"
    if local or logins:
        return None
    return (
        f"Warning: listening on {host} with no login, so anyone who can reach this machine can "
        "use the page. Set one with --auth USER:PASSWORD."
    )
