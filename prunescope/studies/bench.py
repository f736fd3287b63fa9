"""Our stages against stock `generate`, in alternation, by the wall clock."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch

from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor, Progress
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request, exclusive, with_fast_preset
from prunescope.engine.parity import GREEDY, stock_inputs
from prunescope.methods.framework.base import takes_budget
from prunescope.methods.framework.recipe import resolve
from prunescope.records.bench import Bench, BenchRow


class WallTime(NamedTuple):
    first_token_ms: float
    end_to_end_ms: float


def bench(engine: Engine, request: Request, repeats: int, monitor: Monitor) -> Bench:
    request = replace(request, ignore_eos=True)
    planned = engine.with_empty_cache().start(request)  # which also refuses what cannot run
    if planned.recipe.max_new_tokens < 2:
        raise InputError("Timing the decoder needs answers of at least 2 tokens.")
    rounds: list[dict[str, WallTime]] = []
    for number in range(repeats + 1):
        title = f"Round {number} of {repeats}" if number else "Warming up"
        rounds.append({})
        monitor.report(Progress(title))
        for name, times in _round(engine, request, len(planned.layout), monitor):
            rounds[-1][name] = times
            monitor.report(Progress(f"{title}: timed {name}"))
    stock, *ours = (
        BenchRow(name, *([times[name][part] for times in rounds[1:]] for part in (0, 1)))
        for name in rounds[0]
    )
    return Bench(
        model=engine.model.name,
        hardware=engine.model.hardware,
        input=request.media.name,
        visual_tokens=len(planned.layout),
        new_tokens=planned.recipe.max_new_tokens,
        stock=stock,
        ours=ours,
    )


def _round(
    engine: Engine, request: Request, total: int, monitor: Monitor
) -> Iterator[tuple[str, WallTime]]:
    model = engine.model
    recipe = with_fast_preset(request.recipe, request.media.kind, model)

    def timed(on: Engine, chosen: Recipe) -> WallTime:
        return time_run(on, replace(request, recipe=chosen), monitor)

    def name(chosen: Recipe) -> str:
        found = resolve(with_fast_preset(chosen, request.media.kind, model), model.device)
        share = min(1, found.asked(total, model.decoder_depth) / total)
        text = found.method.name + f" at {share:.0%}" * takes_budget(found.method)
        return f"{text} + {found.encoder.spec}" if found.encoder else text

    def cold(title: str, on: Engine, chosen: Recipe) -> Iterator[tuple[str, WallTime]]:
        yield f"{title}, cold", timed(on, chosen)
        if rival := on.start(replace(request, recipe=chosen)).rival():
            parts = "tiles" if request.media.kind == "image" else f"{request.media.frame_noun}s"
            title = f"Fewer {parts} in place of {name(chosen)}: {rival.recipe.budget} tokens, cold"
            yield title, timed(engine.with_empty_cache(), rival.recipe)

    yield "Stock generate", time_stock(engine.with_empty_cache(), request, monitor)
    plain, own = engine.with_empty_cache(), engine.with_empty_cache()
    yield "Unpruned, cold", timed(plain, recipe.unpruned())
    resolved = resolve(recipe, model.device)
    keep, first = resolved.asked(total, model.decoder_depth), resolved.block_choice
    if keep < total or resolved.encoder or first:
        yield from cold(name(recipe), own, recipe)
        if keep < total and takes_budget(resolved.method):
            nearby = recipe.override(budget=keep - 1 or 2, budget_counts="kept")
            yield "The same, after a change of budget", timed(own, nearby)
        if not resolved.encoder:
            yield "The same, after a change of method", timed(plain, recipe)
    fast = recipe.unpruned().override(fast=True)
    yield from cold(f"Fast ({name(fast)})", engine.with_empty_cache(), fast)


def time_run(engine: Engine, request: Request, monitor: Monitor) -> WallTime:
    """What a caller waits, given what is cached now, with all other model work held back."""
    with exclusive():
        streamer = _Streamer(monitor)
        engine.run(request, Monitor(on_text=streamer.put, stop=monitor.stop))
    return WallTime(streamer.ticks[0], streamer.ticks[-1])


def time_stock(engine: Engine, request: Request, monitor: Monitor) -> WallTime:
    """The same for stock `generate`, writing exactly ``max_new_tokens``."""
    run = engine.start(request)
    length = dict.fromkeys(("min_new_tokens", "max_new_tokens"), run.recipe.max_new_tokens)
    with exclusive(), torch.inference_mode():
        streamer = _Streamer(monitor)
        engine.family.stock.generate(**stock_inputs(run), **GREEDY, **length, streamer=streamer)
    return WallTime(streamer.ticks[1], streamer.ticks[-1])  # the first tick is for the prompt


class _Streamer:
    """Notes when each token reaches the host, which synchronises any device."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._start = monitor, time.perf_counter()
        self.ticks: list[float] = []

    def put(self, _: object) -> None:
        self.ticks.append(1000 * (time.perf_counter() - self._start))
        self._monitor.check()

    def end(self) -> None:
        """`generate` calls this on a streamer."""
