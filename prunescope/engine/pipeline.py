"""The stages of one run. Each is computed when first needed, through the shared cache."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from prunescope.engine.applying import apply_selection
from prunescope.engine.checks import check_length, check_recipe, check_sample
from prunescope.engine.encoding import EncodedTile, encode_tile, token_attention
from prunescope.engine.meter import Meter
from prunescope.engine.query import Query
from prunescope.engine.recipe import Recipe
from prunescope.errors import InputError
from prunescope.media.clip import Clip
from prunescope.methods.base import Signal, Signals
from prunescope.models.adapter import Adapter, Prepared, Visuals
from prunescope.models.decoder import LayerPast, PromptState
from prunescope.progress import Progress, Watcher
from prunescope.record import Positions
from prunescope.selection import PatchMerges, Pruning, Selection

SELECTING = "Selecting"


@dataclass(frozen=True)
class Prefilled:
    past: tuple[LayerPast, ...]
    first_logits: Tensor


class Pipeline:
    def __init__(
        self, adapter: Adapter, query: Query, recipe: Recipe, meter: Meter, watcher: Watcher
    ) -> None:
        self.adapter, self.query, self.recipe = adapter, query, recipe
        self.meter, self.watcher = meter, watcher
        self.positions: Positions = recipe.positions or adapter.default_positions
        check_recipe(adapter, recipe, query.sample)
        check_sample(adapter, query.sample)
        self.prepared = meter.cached(("prepare", query.sample.key), self._prepare)
        self.layout = self.prepared.layout
        with meter.step("prepare"):
            self.prompt_ids = adapter.prompt_ids(self.prepared, query.question)
        check_length(adapter, query.sample, self.layout, len(self.prompt_ids), query.max_new_tokens)

        self.keep = min(recipe.asked(len(self.layout)), len(self.layout))
        self.prunes = self.keep < len(self.layout)
        self._encoding_key = query.sample.key, recipe.encoder
        self.prompt_key = self._encoding_key, query.question
        # With every token kept the method is bypassed, and all such runs are the same run.
        self._selection_key = self.prompt_key, (recipe.method, self.keep) if self.prunes else None
        self.key = self._selection_key, self.positions if self.prunes else None

    def with_recipe(self, recipe: Recipe) -> "Pipeline":
        """The same run so far, going on with another recipe."""
        return Pipeline(self.adapter, self.query, recipe, self.meter, self.watcher)

    def _prepare(self) -> Prepared:
        sample, media = self.query.sample, self.query.sample.media
        self.watcher.report(Progress("Preparing the input"))
        with self.meter.step("prepare"):
            frames = [media.frame(index) for index in sample.frames]
            visuals = Visuals(media.kind, frames, sample.frames, sample.tiles, sample.spacing)
            if isinstance(media, Clip):
                seconds = [media.timestamps[index] for index in sample.frames]
                visuals = replace(visuals, seconds=seconds, duration=media.duration)
            return self.adapter.prepare(visuals)

    def tiles(self) -> list[EncodedTile]:
        return [
            self.meter.cached(("tile", self._encoding_key, index), partial(self._encode, index))
            for index in range(len(self.layout.tiles))
        ]

    def _encode(self, index: int) -> EncodedTile:
        media = self.query.sample.media
        unit = "tiles" if media.kind == "image" else f"{media.frame_noun}s"
        self.watcher.report(Progress("Encoding", index + 1, len(self.layout.tiles), unit))
        pixels = self.prepared.pixels[index]
        return encode_tile(self.adapter, pixels, self.recipe.encoder, self.meter)

    def state_at(self, layer: int) -> PromptState:
        """The unpruned prompt, as the input of ``layer``."""
        tiles = self.tiles()

        def run_first_layers() -> PromptState:
            with self.meter.step("prefill"):
                tokens = torch.cat([tile.tokens for tile in tiles])
                state = self.adapter.start(self.prompt_ids, tokens)
            return self._advance(state, layer)

        # Layer 0 is not shared: it is no work, yet would mark every prefill as reused.
        return self.meter.cached(("layers", self.prompt_key, layer), run_first_layers, layer > 0)

    def pruning(self) -> Pruning:
        stages = [tile.merge_stages for tile in self.tiles()]
        merges = None
        if encoder := self.recipe.encoder:
            merges = PatchMerges(*self.adapter.patch_grid, list(encoder.merge_blocks), stages)
        if not self.prunes:
            return Pruning(self.layout, Selection.keeping(range(self.keep), self.keep), merges)
        self.state_at(self.recipe.method.cut_layer)
        selection = self.meter.cached(("select", self._selection_key), self._select)
        return Pruning(self.layout, selection, merges)

    def _select(self) -> Selection:
        self.watcher.report(Progress(SELECTING))
        signals = self.signals()
        with self.meter.step("select"):
            return self.recipe.method.select(signals, self.keep)

    def signals(self) -> Signals:
        """What the method reads. Making these is part of its cost."""
        return Signals(self.layout, {name: self._signal(name) for name in self.recipe.method.reads})

    def _signal(self, name: Signal) -> Tensor:
        if name == "encoder_attention":
            return self.meter.cached((name, self._encoding_key), self._encoder_attention)
        state, norm = self.state_at(self.recipe.method.cut_layer), self.adapter.decoder.final_norm
        tiles = self.tiles()
        with self.meter.step("select"):
            match name:
                case "tokens":
                    values = state.tokens
                case "normed_tokens":
                    values = norm(state.tokens)
                case "normed_prompt":
                    values = norm(state.prompt)
                case "features":
                    values = torch.cat([tile.features for tile in tiles])
            if not values.sum(dtype=torch.float32).isfinite():
                raise InputError("The model's values overflowed. Try the number type float32.")
            return values.float()

    def _encoder_attention(self) -> Tensor:
        by_tile = []
        for tile in self.tiles():
            with self.meter.step("select"):
                by_tile.append(token_attention(self.adapter, tile))
        return torch.cat(by_tile)

    def prefilled(self) -> Prefilled:
        """The prompt after the last layer, with the tokens that were not kept really removed."""
        selection = self.pruning().selection
        state = self.state_at(self.recipe.method.cut_layer if self.prunes else 0)
        return self.meter.cached(("prefill", self.key), partial(self._prefill, state, selection))

    def _prefill(self, state: PromptState, selection: Selection) -> Prefilled:
        self.watcher.report(Progress("Reading the prompt"))
        if self.prunes:
            with self.meter.step("select"):
                tokens = apply_selection(selection, state.tokens)
                state = state.reduced(selection.kept, tokens, self.positions)
        state = self._advance(state, self.adapter.decoder.depth)
        with self.meter.step("prefill"):
            return Prefilled(state.past, self.adapter.decoder.logits(state.hidden[-1]))

    def _advance(self, state: PromptState, layer: int) -> PromptState:
        while len(state.past) < layer:
            with self.meter.step("prefill"):
                state = self.adapter.decoder.advance(state)
        return state
