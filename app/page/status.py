"""The line that says what the model is doing, or what went wrong."""

import logging
from dataclasses import dataclass

from prunescope.core.errors import OUT_OF_MEMORY, InputError, one_line, out_of_memory

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    text: str = ""
    busy: bool = False
    failed: bool = False


def explained(error: Exception) -> str:
    """For the user. An error that is our own fault goes to the log too."""
    if isinstance(error, InputError):
        return str(error)
    if out_of_memory(error):
        return OUT_OF_MEMORY
    _log.error("A run failed", exc_info=error)
    return f"The run failed with {type(error).__name__}: {one_line(error)}."
