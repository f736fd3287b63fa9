"""Defaults that the page, the command line and the Python interface share."""

import os
from pathlib import Path

from platformdirs import user_cache_path

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_METHOD, DEFAULT_BUDGET, UNPRUNED = "dive", 0.2, "none"
SMALLER_INPUT = "downscale"
ENCODED_SHARE = 0.4
"""The budget of a method that is named in the encoder, before a token method."""
SWEEP_METHODS, SWEEP_BUDGETS = "dive,random", "10%,25%"
MAX_NEW_TOKENS = 48
PAGE_TOKENS = 4096
"""The default length of a transcription, and of any answer of a model that converts documents."""
PAGE_QUESTION = "Transcribe the text on this page."
DOCLING_PROMPT = "Convert this page to docling."
TRANSCRIPTIONS = PAGE_QUESTION, DOCLING_PROMPT
BENCH_TOKENS = 24
# The most that a route of a timed search has.
ROUTE_MERGES, ROUTE_SKIPS = 6, 2


def model_name(given: str | os.PathLike[str] | None) -> str:
    """A hub id, or a folder's absolute path, which means the same to workers and to a replay."""
    name = os.fspath(given or os.environ.get("PRUNESCOPE_MODEL") or DEFAULT_MODEL)
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def cache_folder() -> Path:
    return Path(os.environ.get("PRUNESCOPE_CACHE_DIR") or user_cache_path("prunescope"))
