"""Defaults that the page, the command line and the Python API share. Quick to import."""

import os

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
MAX_NEW_TOKENS = 48


def chosen_model(given: str | os.PathLike[str] | None) -> str:
    return os.fspath(given or os.environ.get("PRUNESCOPE_MODEL") or DEFAULT_MODEL)
