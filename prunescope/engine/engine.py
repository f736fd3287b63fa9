"""A loaded model and its cache: requests in, records out."""

import copy
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from prunescope.core import hardware
from prunescope.core.defaults import DEFAULT_METHOD
from prunescope.core.errors import TooLongError
from prunescope.core.progress import Monitor, Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.core.selection import Selection
from prunescope.engine.cache import DiskCache, StageCache, method_of
from prunescope.engine.context import Clock, Context, NotEncodedError, exclusive
from prunescope.engine.execution import Execution, versions
from prunescope.engine.model import ModelInfo, ScorerSource, TrainedScorer, fitted, load_scorer
from prunescope.engine.parity import require_parity
from prunescope.engine.request import Request
from prunescope.media.base import Picture
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.registry import built_in_methods
from prunescope.models.family import Family
from prunescope.records.run import RunRecord


class Engine:
    def __init__(
        self,
        family: Family,
        scorers: ScorerSource | None = None,
        changed: Callable[[], bool] | None = None,
    ) -> None:
        """Use `open` or `around`."""
        self.family, self.model = family, ModelInfo.of(family)
        self._scorers, self._changed = scorers, changed
        self._scorer = cache(partial(load_scorer, scorers, self.model))
        self._cache, self._monitor = StageCache(), Monitor()
        self._warm_up()

    @staticmethod
    def open(
        name: str,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        scorers: ScorerSource | None = None,
        report: Callable[[Progress], None] = ignore,
    ) -> "Engine":
        """Load a hub id or a folder."""
        chosen = hardware.choose_device(device)
        precision = hardware.named_dtype(dtype)
        # Here, as importing transformers takes seconds, which the page should not wait for.
        from prunescope.models.checkpoint import open_family, refusing

        family = open_family(name, chosen, precision, report)
        with refusing(name):
            require_parity(family, report)
            return Engine(family, scorers)

    @staticmethod
    def around(model: object, processor: object, scorers: ScorerSource | None = None) -> "Engine":
        """Use a model that the caller has loaded, without changing it."""
        from prunescope.models.checkpoint import refusing
        from prunescope.models.loaded import family_around, identify, state_of

        identify(family := family_around(model, processor, copied=True))
        with refusing(family.name):
            require_parity(family)
            state = state_of(model, processor)
            return Engine(family, scorers, lambda: state_of(model, processor) != state)

    def refreshed(self) -> "Engine":
        """Itself, or a new engine if the caller's model has been trained, cast or moved since."""
        if self._changed and self._changed():
            return Engine.around(self.family.stock, self.family.processor, self._scorers)
        return self

    def with_empty_cache(
        self, *, disk: Path | None = None, only_under: Path | None = None, keep_blocks: bool = False
    ) -> "Engine":
        """The same model, with a cache of its own.

        Encodings are also kept in the folder ``disk``, for any input or for those ``only_under``
        another; but never for a caller's own model. ``keep_blocks`` keeps the state after every
        encoder block, for routes that begin alike.
        """
        model, other = self.model, copy.copy(self)
        identity = f"{model.fingerprint} {model.name} {model.hardware} {versions()}"
        store = DiskCache(disk, identity, only_under) if disk and not self._changed else None
        other._cache = StageCache(disk=store, keeps_blocks=keep_blocks)
        return other

    def with_monitor(self, monitor: Monitor) -> "Engine":
        """The same model and cache. ``monitor`` serves the runs that are given none."""
        other = copy.copy(self)
        other._monitor = monitor
        return other

    def clear_cache(self) -> None:
        """Empty the in-memory cache."""
        self._cache.clear()

    def forget_plugins(self) -> None:
        """Drop what plug-ins have selected, as their weights or files may have changed since."""
        own = set(built_in_methods().values())
        self._cache.clear(
            lambda key: (method := method_of(key)) is not None and type(method) not in own
        )

    def trained_scorer(self) -> TrainedScorer:
        """Raises InputError if there is none for this model."""
        return self._scorer()

    def check_encoder(self, recipe: Recipe) -> None:
        """Refuse an encoder reduction that this model cannot take, with no input at hand."""
        fitted(Recipe(method="none", encoder=recipe.encoder), self.family, self.model)

    def run(self, request: Request, monitor: Monitor | None = None) -> RunRecord:
        return self.start(request, monitor).record()

    def start(
        self,
        request: Request,
        monitor: Monitor | None = None,
        *,
        may_encode: bool = True,
        method: Method | None = None,
    ) -> Execution:
        """Check the request and prepare its input. The model runs only when a result is needed."""
        uses_disk = self._cache.uses_disk_for(request.media.paths)
        clock = Clock(self.model.device)
        context = Context(self._cache, clock, monitor or self._monitor, uses_disk, may_encode)
        return Execution.start(self.family, self.model, request, context, self._scorer, method)

    def start_baseline(
        self, unpruned: Request, runs: Sequence[Execution], monitor: Monitor | None = None
    ) -> Execution:
        """Start the unpruned run or, if it is too long, one as long as the largest run."""
        try:
            return self.start(unpruned, monitor)
        except TooLongError:
            largest = max(runs, key=lambda run: run.first_layer_tokens)
            return self.start(largest.as_many_tokens(unpruned), monitor)

    def select_if_encoded(self, request: Request) -> Selection | None:
        """Ahead of other work, which is fair only as it never encodes. None if it would have to."""
        try:
            with exclusive():  # one wait for whatever else is running, and not one for each step
                return self.start(request, may_encode=False).selection()
        except NotEncodedError:
            return None

    def _warm_up(self) -> None:
        """First calls page the weights in and pick kernels. No method should pay for that."""
        blank = Picture(np.zeros((64, 64, 3), np.uint8), "blank")
        recipe = Recipe(method=DEFAULT_METHOD, budget=8, tiles=1, max_new_tokens=2)
        self.run(Request(blank, "?", recipe.override(set={"layer": 0})))
        self.clear_cache()
