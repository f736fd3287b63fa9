"""The error that users are meant to see, and checks that raise it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

OUT_OF_MEMORY = "Ran out of memory. Use fewer frames or tiles, or a smaller model."
_OUT_OF_MEMORY_WORDS = re.compile(
    "out of memory|can't allocate memory|not enough memory"
    "|Invalid buffer size"  # on a Mac, for one tensor that is too large
    "|OUT_OF_(DEVICE|HOST)_MEMORY|CUBLAS_STATUS_ALLOC_FAILED"  # from Intel's and NVIDIA's libraries
)


class InputError(ValueError):
    """A file, value or model that cannot be used. The message is one line that names why."""

    def __init__(self, message: str = "") -> None:
        # A quoted value, such as an array, can span lines.
        super().__init__(re.sub(r"\s*\n\s*", " ", str(message)))


class WriteError(InputError, OSError):
    """A file that cannot be written, as on a full disk."""


class TooLongError(InputError):
    """A prompt that the model has no room for."""


def one_line(error: BaseException) -> str:
    """The first line of another library's error, to quote as a cause."""
    lines = str(error).strip().splitlines()
    return lines[0].strip().rstrip(".") if lines else type(error).__name__


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among ``choices``, with the nearest one if any is near."""
    names = list(choices)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")


def is_unset(value: object) -> bool:
    """Whether an optional argument is None, False or empty, as ``flag and value`` can leave it."""
    return value is None or value is False or (isinstance(value, str | list | tuple) and not value)


def require_count(what: str, value: object) -> int:
    """``value`` as an int, if it is a whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{what} must be a whole number of at least 1, not {value!r:.60}.")
    return int(value)


def require_integer(what: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{what} must be a whole number, not {value!r:.60}.")
    return int(value)


def require_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {value!r:.60}.")
    return value


def require_flag(what: str, value: object) -> bool:
    """Text is refused, as "no" would count as true."""
    if getattr(value, "shape", ()) != () or value not in (True, False):
        raise InputError(f"{what} must be True or False, not {value!r:.60}.")
    return bool(value)


def out_of_memory(error: BaseException) -> bool:
    """torch reports it as a RuntimeError, in words that differ from device to device."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY_WORDS.search(str(error)))
