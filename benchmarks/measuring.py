"""The time and peak memory of a piece of work, and a figure with its spread."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import median

import psutil

from prunescope.studies.statistics import Mean


def milliseconds(work: Callable[[], object]) -> float:
    """The time that ``work`` takes. It must end on the host, which synchronises any device."""
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def spread(values: Sequence[float], digits: int = 1) -> str:
    return "{:.{n}f} ({:.{n}f}–{:.{n}f})".format(median(values), min(values), max(values), n=digits)


def with_interval(mean: Mean, digits: int, scale: float = 1) -> str:
    value, interval = mean.estimate(scale)
    ends = " ({:.{n}f} to {:.{n}f})".format(*interval, n=digits) if interval else ""
    return f"{value:.{digits}f}{ends}"


@dataclass
class Peak:
    bytes: int = 0


@contextmanager
def peak_memory(pid: int) -> Iterator[Peak]:
    """The highest resident size seen, sampling every 10 ms."""
    peak, process, done = Peak(), psutil.Process(pid), threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            peak.bytes = max(peak.bytes, process.memory_info().rss)

    monitor = threading.Thread(target=watch)
    monitor.start()
    try:
        yield peak
    finally:
        done.set()
        monitor.join()


def measured(work: Callable[..., object], *arguments: object) -> tuple[object, float, int]:
    """The result, seconds and peak bytes above idle of ``work``, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_measured_here, work, *arguments).result()


def _measured_here(work: Callable[..., object], *arguments: object) -> tuple[object, float, int]:
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    with peak_memory(psutil.Process().pid) as peak:
        result = work(*arguments)
    return result, time.perf_counter() - start, max(0, peak.bytes - before)
