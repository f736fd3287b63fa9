"""Loads torch and the model behind the page, so that the page is up before either."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prunescope.app.cli.console import ProgressLine, say
from prunescope.app.page.server.jobs import JobQueue
from prunescope.core.errors import InputError, one_line, unknown
from prunescope.core.layout import layout_kind
from prunescope.core.progress import Monitor, Progress
from prunescope.core.recipe import Recipe
from prunescope.media import Media
from prunescope.media.masks import Mask
from prunescope.media.sampling import Sample, take_sample

if TYPE_CHECKING:
    from prunescope.app.page.server.runtime import Runtime
    from prunescope.engine import Engine

_LOADING = Progress("Loading the model")


class ModelHost:
    """Holds one of the models that the operator listed at a time."""

    def __init__(
        self,
        names: list[str],
        device: str | None = None,
        dtype: str | None = None,
        weights: Path | None = None,
        plugins: list[str] | None = None,
    ) -> None:
        self.names, self.dtype, self.weights, self.plugins = names, dtype, weights, plugins or []
        self.queue = JobQueue(on_out_of_memory=self._clear_cache)
        self.activity: Progress | None = None
        """What is being loaded now."""
        self.device = device
        self._held: str | None = None
        self._runtime: Runtime | None = None
        self._importing, self._lock = threading.Lock(), threading.Lock()
        self._console = ProgressLine()
        self._current: tuple[str, Future[Engine]] | None = None

    def runtime(self) -> "Runtime":
        """The first call takes seconds. It raises InputError for a bad device, dtype or weights."""
        with self._importing:
            if self._runtime is None:
                from prunescope.app.page.server.runtime import Runtime

                self._runtime = Runtime(self.device, self.dtype, self.weights)
            return self._runtime

    def preload(self) -> None:
        if self._current is None:
            self.load(self.names[0])

    def load(self, name: str) -> "Future[Engine]":
        """Start loading, unless that model is here or on its way. A failed load is tried again."""
        if name not in self.names:
            raise unknown("model", name, self.names)
        with self._lock:
            if self._held not in (None, name):
                raise InputError(
                    f"A sweep is running on {self._held}, and one model is in memory at a time. "
                    "Choose that model, or stop the sweep under Evaluate."
                )
            if self._current:
                loaded, future = self._current
                if loaded == name and not (future.done() and future.exception()):
                    return future
            self._current, self.activity = (name, Future()), _LOADING
            # A daemon, so that Ctrl-C does not wait for a download.
            threading.Thread(target=self._open, args=self._current, daemon=True).start()
            return self._current[1]

    def engine(self, name: str, monitor: Monitor) -> "Engine":
        future = self.load(name)
        while not future.done():
            monitor.report(self.activity or _LOADING)
            wait([future], timeout=0.2)
        return future.result()

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Refuse any other model meanwhile, as it could not take this one's place in memory."""
        self._held = name
        try:
            yield
        finally:
            self._held = None

    def loaded(self, name: str) -> "Engine | None":
        """That model, if it is the one in memory."""
        current = self._current
        if current and current[0] == name and current[1].done() and not current[1].exception():
            return current[1].result()
        return None

    def sample(self, name: str, media: Media, recipe: Recipe, mask: Mask | None) -> Sample:
        """What that model is shown. Until it has loaded, the default frames may be too many."""
        frames = 1 if layout_kind(media.kind) == "image" else self.runtime().frames
        engine = self.loaded(name)
        return take_sample(
            media, recipe, frames, mask, engine.model.most_frames if engine else None
        )

    def with_weights(self, name: str, fingerprint: str, current: str) -> str:
        """The listed model that a result was made with: ``current``, if it has those weights."""
        if (engine := self.loaded(current)) and engine.model.matches(fingerprint):
            return current
        if name not in self.names:
            raise InputError(
                f"That was made with another model. Start the page with --model {name}"
            )
        return name

    def release_memory(self) -> None:
        if self._runtime:
            self._runtime.release_memory()

    def _clear_cache(self) -> None:
        for engine in filter(None, map(self.loaded, self.names)):
            engine.clear_cache()
        self.release_memory()

    def _open(self, name: str, future: "Future[Engine]") -> None:
        try:
            future.set_result(self.runtime().open(name, self._note))
            outcome = f"Loaded {name}."
        except Exception as error:
            # A new error, as the old one's traceback would keep half a model in memory.
            cause = one_line(error)
            if not isinstance(error, InputError):
                cause = f"Cannot load the model {name!r}: {cause}"
            future.set_exception(InputError(f"{cause}."))
            outcome = f"prunescope: {cause}."
        with self._lock:
            if self._current == (name, future):
                self.activity = None
        say(outcome)

    def _note(self, progress: Progress) -> None:
        self.activity = progress
        self._console(progress)
