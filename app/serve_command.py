"""``prunescope serve``: the page."""

import argparse

from prunescope.app.console import say
from prunescope.app.page.models import ModelHost
from prunescope.app.page.server import launch
from prunescope.engine.defaults import chosen_model
from prunescope.models.hardware import choose_device, choose_dtype, default_frames


def execute(options: argparse.Namespace) -> None:
    device = choose_device(options.device)
    choose_dtype(device, options.dtype)
    models = ModelHost(options.model or [chosen_model(None)], options.device, options.dtype)
    page, address = launch(models, default_frames(device), options.host, options.port)
    say(f"prunescope is at {address} (Ctrl-C stops it)")
    models.load(models.names[0])
    page.block_thread()
