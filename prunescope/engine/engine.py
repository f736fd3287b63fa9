"""A loaded model and its cache: requests in, records out."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from prunescope.core.defaults import DEFAULT_METHOD
from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor, Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.core.selection import Ranking, Selection
from prunescope.engine.cache import StageCache
from prunescope.engine.checks import check_encoder
from prunescope.engine.clock import Clock
from prunescope.engine.context import Context, NotEncodedError
from prunescope.engine.disk import DiskCache
from prunescope.engine.execution import Execution
from prunescope.engine.hooks import ModelInfo, ScorerSource, TrainedScorer
from prunescope.engine.keys import method_of
from prunescope.engine.pipeline import Pipeline
from prunescope.engine.planning import plan_run
from prunescope.engine.presets import with_fast_preset
from prunescope.engine.ranking import ranking_of
from prunescope.engine.recording import versions
from prunescope.engine.request import Request
from prunescope.engine.resolving import resolve
from prunescope.engine.scheduler import exclusive
from prunescope.engine.timing import WallTime, time_run, time_stock
from prunescope.media.picture import Picture
from prunescope.methods.framework.registry import built_in_methods
from prunescope.models import hardware
from prunescope.models.adapter import Adapter
from prunescope.records.run import RunRecord

if TYPE_CHECKING:
    from prunescope.models.loaded import LoadedModel


class Engine:
    def __init__(
        self,
        name: str,
        adapter: Adapter,
        scorers: ScorerSource | None = None,
        loaded: "LoadedModel | None" = None,
    ) -> None:
        """Use `open` or `around`."""
        device, tower = adapter.model.device, adapter.tower
        self.model = ModelInfo(
            name=name,
            identity=adapter.fingerprint,
            device=device,
            hardware=replace(
                hardware.describe(device, adapter.model.dtype),
                quantisation=hardware.quantisation(adapter.model.config),
            ),
            encoder_depth=len(tower.blocks),
            decoder_depth=adapter.decoder.depth,
            merges_patches=not tower.merge_obstacle,
            has_overview=adapter.has_overview,
            fast_precision=hardware.fast_precision(device, adapter.model.dtype),
            most_frames=adapter.most_frames,
        )
        self._adapter, self._scorers, self._loaded = adapter, scorers, loaded
        self._scorer = cache(partial(_load_scorer, scorers, self.model))
        self._cache, self._monitor = StageCache(), Monitor()
        self._cpu_time = False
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
        from prunescope.models.checkpoint import open_adapter

        return Engine(name, open_adapter(name, chosen, precision, report), scorers)

    @staticmethod
    def around(model: object, processor: object, scorers: ScorerSource | None = None) -> "Engine":
        """Use a model that the caller has loaded, without changing it."""
        from prunescope.models.loaded import LoadedModel

        loaded = LoadedModel(model, processor)
        return Engine(loaded.name, loaded.adapter, scorers, loaded)

    def refreshed(self) -> "Engine":
        """Itself, or a new engine if the caller's model has been trained, cast or moved since."""
        if (loaded := self._loaded) and loaded.has_changed():
            return Engine.around(loaded.model, loaded.adapter.processor, self._scorers)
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
        store = DiskCache(disk, identity, only_under) if disk and not self._loaded else None
        other._cache = StageCache(disk=store, keeps_blocks=keep_blocks)
        return other

    def with_monitor(self, monitor: Monitor) -> "Engine":
        """The same model and cache. ``monitor`` serves the runs that are given none."""
        other = copy.copy(self)
        other._monitor = monitor
        return other

    def with_cpu_time(self) -> "Engine":
        """The same model and cache. On a CPU, its runs count the CPU time of the calling thread."""
        other = copy.copy(self)
        other._cpu_time = True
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
        check_encoder(self._adapter, resolve(recipe, self.model.device).encoder)

    def run(self, request: Request, monitor: Monitor | None = None) -> RunRecord:
        return self.start(request, monitor).record()

    def start(self, request: Request, monitor: Monitor | None = None) -> Execution:
        """Check the request and prepare its input. The model runs only when a result is needed."""
        return Execution(self._plan(request, monitor), self.model)

    def select_if_encoded(self, request: Request) -> Selection | None:
        """Ahead of other work, which is fair only as it never encodes. None if it would have to."""
        try:
            with exclusive():  # one wait for whatever else is running, and not one for each step
                return self._plan(request, may_encode=False).selection()
        except NotEncodedError:
            return None

    def rank(self, request: Request, monitor: Monitor | None = None) -> Ranking:
        """A nested method's order over all tokens. It is no part of any run's time."""
        return ranking_of(self._plan(request, monitor))

    def time(self, request: Request, monitor: Monitor) -> WallTime:
        """What a caller waits, given what is cached now."""
        return time_run(partial(self.run, request), monitor)

    def time_stock(self, request: Request, monitor: Monitor) -> WallTime:
        """The same for stock `generate`, writing exactly ``max_new_tokens``."""
        plan = self._plan(request)
        question, length = plan.prompt.question, plan.recipe.max_new_tokens
        return time_stock(self._adapter, plan.sample, question, length, monitor)

    def _plan(
        self, request: Request, monitor: Monitor | None = None, *, may_encode: bool = True
    ) -> Pipeline:
        uses_disk = self._cache.uses_disk_for(request.media.paths)
        clock = Clock(self.model.device, cpu_time=self._cpu_time)
        context = Context(self._cache, clock, monitor or self._monitor, uses_disk, may_encode)
        recipe = self._recipe_for(request)
        return plan_run(self._adapter, replace(request, recipe=recipe), context, self._scorer)

    def _recipe_for(self, request: Request) -> Recipe:
        if not request.media.parts:  # nothing to prune, so that any recipe serves text alone
            return request.recipe.unpruned()
        return with_fast_preset(request.recipe, request.media.kind, self.model)

    def _warm_up(self) -> None:
        """First calls page the weights in and pick kernels. No method should pay for that."""
        blank = Picture(np.zeros((64, 64, 3), np.uint8), "blank")
        recipe = Recipe(method=DEFAULT_METHOD, budget=8, tiles=1, max_new_tokens=2)
        self.run(Request(blank, "?", recipe.override(set={"layer": 0})))
        self.clear_cache()


def _load_scorer(source: ScorerSource | None, model: ModelInfo) -> TrainedScorer:
    if source is None:
        raise InputError("This method needs trained weights, and none were given.")
    return source.load(model)
