"""Progress and messages on stderr, which leaves stdout to results."""

import sys

from prunescope.progress import Progress


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class ProgressLine:
    """Rewrites one line on a terminal. In a log it notes each task, and each tenth of it."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None
        self._width = 0

    def __call__(self, progress: Progress) -> None:
        if sys.stderr.isatty():
            self._rewrite(str(progress))
        elif (mark := (progress.task, 10 * progress.done // max(1, progress.total))) != self._last:
            self._last = mark
            say(str(progress))

    def clear(self) -> None:
        if self._width:
            self._rewrite("")

    def _rewrite(self, text: str) -> None:
        print(f"\r{text:<{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(text)
