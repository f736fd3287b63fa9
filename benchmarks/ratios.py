"""Timing a piece of work, and printing a figure with its spread."""

import time
from collections.abc import Callable, Sequence
from statistics import median

from prunescope.studies.statistics import Mean


def milliseconds(work: Callable[[], object]) -> float:
    """``work`` must end by reading its result on the host, which synchronises any device."""
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def spread(values: Sequence[float], digits: int = 1) -> str:
    return "{:.{n}f} ({:.{n}f}–{:.{n}f})".format(median(values), min(values), max(values), n=digits)


def with_interval(mean: Mean, digits: int, scale: float = 1) -> str:
    value, interval = mean.estimate(scale)
    ends = " ({:.{n}f} to {:.{n}f})".format(*interval, n=digits) if interval else ""
    return f"{value:.{digits}f}{ends}"
