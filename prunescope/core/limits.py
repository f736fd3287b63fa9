"""How large an input may be. Each limit is read from an environment variable when it is used."""

import os
from dataclasses import dataclass

import psutil

from prunescope.core.errors import InputError, TooLongError


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int
    unit: str
    error: type[InputError] = InputError

    @property
    def value(self) -> int:
        if not (text := os.environ.get(self.variable, "").strip()):
            return self.default
        try:
            if (value := int(float(text))) >= 1:
                return value
        except (ValueError, OverflowError):
            pass
        raise InputError(f"{self.variable} must be a number such as 5000 or 2e9, not {text!r}.")

    def check(self, amount: int, subject: str) -> None:
        """Refuse an excess. ``subject`` opens the message, as in ``The question has``."""
        if amount > self.value:
            raise self.refusal(f"{subject} {amount:,} {self.unit}")

    def refusal(self, fact: str) -> InputError:
        return self.error(f"{fact}: the limit is {self.value:,}, set by {self.variable}.")


PIXELS = Limit("PRUNESCOPE_MAX_PIXELS", 250_000_000, "pixels")
VOXELS = Limit("PRUNESCOPE_MAX_VOXELS", 1_100_000_000, "voxels")
FILES = Limit("PRUNESCOPE_MAX_FILES", 50_000, "files")
UNPACKED_BYTES = Limit("PRUNESCOPE_MAX_UNPACKED_BYTES", 8 * 10**9, "bytes")
UPLOAD_BYTES = Limit("PRUNESCOPE_MAX_UPLOAD_BYTES", 20 * 10**9, "bytes")
QUESTION_LENGTH = Limit("PRUNESCOPE_MAX_QUESTION_LENGTH", 20_000, "characters")
CONVERSATION_LENGTH = Limit(
    "PRUNESCOPE_MAX_CONVERSATION_LENGTH", 500_000, "characters", TooLongError
)
MESSAGES = Limit("PRUNESCOPE_MAX_MESSAGES", 5_000, "messages and parts")
PICTURES = Limit("PRUNESCOPE_MAX_PICTURES", 256, "pictures and clips")
PAGES = Limit("PRUNESCOPE_MAX_PAGES", 32, "pages")
PASSAGES = Limit("PRUNESCOPE_MAX_PASSAGES", 1_000_000, "passages")
CACHE_BYTES = Limit("PRUNESCOPE_CACHE_BYTES", 1_400_000_000, "bytes")
DISK_CACHE_BYTES = Limit("PRUNESCOPE_DISK_CACHE_BYTES", 10**10, "bytes")
QUEUE_LENGTH = Limit("PRUNESCOPE_MAX_QUEUE", 16, "runs")
SESSIONS = Limit("PRUNESCOPE_MAX_SESSIONS", 64, "sessions")
API_REQUESTS = Limit("PRUNESCOPE_MAX_API_REQUESTS", 128, "requests")
API_BODY_BYTES = Limit("PRUNESCOPE_MAX_API_BODY_BYTES", 10**8, "bytes")
ALL = tuple(found for found in list(globals().values()) if isinstance(found, Limit))


def check_variables() -> None:
    """Refuse a mistyped limit at a server's start, so that its operator hears and not a visitor."""
    for limit in ALL:
        _ = limit.value


def require_memory(needed: int, name: str) -> None:
    """Refuse beforehand: a system that runs out kills the process, and raises nothing."""
    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{name!r} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free."
        )
