"""Times in a clip, as users type and read them."""

import re
from collections.abc import Iterable

from prunescope.core.errors import InputError

TimeRange = tuple[float, float]
"""The start and the end, in seconds from the first frame."""
_SECONDS = r"(?:\d{1,9}(?:[.,]\d*)?|\.\d+)(?:e[-+]?0?\d)?"  # a spreadsheet may write 5E-01
_TIME = rf"(?:(?:(\d{{1,3}}):)?(\d{{1,5}}):)?({_SECONDS})\s*(?:s|sec|seconds?)?"


def parse_time_range(given: object, duration: float | None = None) -> TimeRange:
    """Text such as ``4:10-4:18`` or ``250-258``, or a pair.

    With the clip's ``duration``, either end can be left out, and the range stops with the clip.
    """
    if isinstance(given, Iterable) and not isinstance(given, str):
        ends = [str(end) for end in given]
    else:
        text = str(given).lower().strip("()[] ")
        ends = re.split(r"-->|(?<!\de)-|[–—;]|\bto\b", text)
        ends = ends if len(ends) > 1 else text.split(",")
    times = [_seconds(end) for end in ends]
    if duration is not None and len(ends) == 2:
        times = [times[0] if ends[0].strip() else 0, times[1] if ends[1].strip() else duration]
    match times:
        case [float() | int() as start, float() | int() as end] if start <= end:
            return start, end if duration is None or start >= duration else min(end, duration)
    raise InputError(
        f"Bad time range {given!r:.60}: give the start and then the end, as in 4:10-4:18, or in "
        "seconds, as in 250-258."
    )


def _seconds(text: str) -> float | None:
    if not (found := re.fullmatch(_TIME, text.strip().lower())):
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups())
    is_clock = not (found[2] and seconds >= 60) and not (found[1] and minutes >= 60)
    return round(3600 * hours + 60 * minutes + seconds, 3) if is_clock else None


def time_text(seconds: float, digits: int = 3) -> str:
    """A time as 4:10, 0:01.5 or 1:04:10. viewers/canvas/store.js writes it alike."""
    whole, _, fraction = f"{seconds:.{digits}f}".partition(".")
    minutes, second = divmod(int(whole), 60)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{start}:{second:02}.{fraction}".rstrip("0").rstrip(".")


def time_range_text(times: TimeRange) -> str:
    return "-".join(map(time_text, times))
