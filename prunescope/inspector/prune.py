"""`prune`, which applies a method inside the caller's own code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import torch
from torch import Tensor

from prunescope.core.errors import InputError, unknown
from prunescope.core.files import FilePath
from prunescope.core.layout import MediaKind, TokenLayout
from prunescope.core.recipe import Recipe, RecipeKeywords
from prunescope.core.selection import Selection
from prunescope.engine.hooks import Extent, LaterTokens, Prefill, PromptState
from prunescope.engine.parity import require_parity
from prunescope.inspector.batches import IGNORED, BatchReader, BatchRow, real_rows
from prunescope.inspector.options import as_recipe
from prunescope.methods.framework.recipe import resolve
from prunescope.models.checkpoint import refusing
from prunescope.models.family import Family
from prunescope.models.fingerprint import Fingerprint
from prunescope.models.hooks import Arguments, Dispatch, attach, hooked
from prunescope.models.loaded import family_around, identify
from prunescope.skip.weights import WeightSource

_MARK = "prunescope"  # on a cache, where a copy of it keeps it too
_KINDS = ("image", "video", "volume")
_OF_THE_PROCESSOR = ("frames", "frame_range", "time_range", "tiles", "window", "crop", "sampling")


@contextmanager
def prune(
    model: Any,
    processor: Any,
    *,
    recipe: Recipe | FilePath | None = None,
    kind: MediaKind | None = None,
    weights: FilePath | None = None,
    **keywords: Unpack[RecipeKeywords],
) -> Iterator["ActivePruning"]:
    """Prune ``model``'s visual tokens in every `generate` and `forward` inside a ``with`` block.

    The other keywords are those of `Recipe`, and override ``recipe``: method, budget,
    budget_counts, encoder, fast, set and positions. With ``kind="video"`` or ``"volume"``, a
    prompt's pictures are the frames of one clip or scan. ``weights`` is as for `Inspector`.
    Afterwards the model is as it was.
    """
    for name in _OF_THE_PROCESSOR:
        if keywords.get(name) is not None:
            raise InputError(
                f"{name}= decides what the model is shown, which is up to you and your processor."
            )
    if keywords.get("max_new_tokens") is not None:
        raise InputError("Give max_new_tokens= to generate, not to prune.")
    if kind not in (None, *_KINDS):
        raise unknown("kind", kind, _KINDS)
    chosen = as_recipe(recipe).override(**keywords)
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT's
    family, resolved = family_around(model, processor, copied=False), resolve(chosen)
    if isinstance(model.generate, Dispatch):
        raise InputError("This model is being pruned already. Leave that block first.")
    family.fingerprint = Fingerprint(family.settings)
    if resolved.encoder.found_for or "trained_saliency" in resolved.method.reads:
        identify(family)  # which reads all weights, so only for what is tied to them
    with family.attached as stack:
        family.attach()
        with refusing(family.name):
            require_parity(family)
            reader = BatchReader(family, chosen, kind, WeightSource.at(weights))
        active = ActivePruning(family, reader)
        attach(stack, model, partial(active._forward, None))
        attach(stack, model, active._generate, "generate")
        yield active


@dataclass(frozen=True)
class _Shortened:
    """What later tokens must know of a pruned batch. It travels with the batch's cache."""

    extents: Sequence[Extent | None]
    """None for a layer that read the batch as the stock model does."""
    length: int
    following: list[int]


class ActivePruning:
    """What `prune` yields."""

    def __init__(self, family: Family, reader: BatchReader) -> None:
        self.selections: list[Selection] = []
        """Of the last prompt: one for each row of its batch."""
        self.layouts: list[TokenLayout] = []
        """Likewise, the grids of each row's tokens. Their boxes are not in the source's pixels."""
        self._family, self._reader = family, reader

    def _generate(self, generate: Callable[..., Any], first: Any, arguments: Arguments) -> Any:
        ids, cache = arguments.get("input_ids", first), _cache_in(arguments)
        if (shortened := getattr(cache, _MARK, None)) and shortened.extents[0]:
            raise InputError(
                "generate cannot go on from a cache that was cut before its first layer, as it "
                "counts that layer's rows. Give it the whole conversation, and no cache."
            )
        rows = self._reader.read(ids, arguments, ids is not None and ids.shape[1])
        with hooked({self._family.model: partial(self._forward, rows)}):
            return generate(first, **arguments)

    def _forward(
        self,
        rows: list[BatchRow] | None,
        forward: Callable[..., Any],
        ids: Any,
        arguments: Arguments,
    ) -> Any:
        cache = _cache_in(arguments)
        filled = cache is not None and cache.get_seq_length(min(self._family.language.attentions))
        generating, rows = rows is not None, rows or self._reader.read(ids, arguments, None)
        if filled and (shortened := getattr(cache, _MARK, None)) and (generating or not rows):
            return self._continue(shortened, cache, forward, ids, arguments)
        if rows and (filled or getattr(cache, "is_compileable", False)):
            raise InputError(
                "A prompt is pruned into a new dynamic cache, not a static or filled one."
            )
        if rows:
            return self._prefill(rows, forward, ids, arguments)
        if cache is not None:  # it may have been emptied and used again
            vars(cache).pop(_MARK, None)
        with hooked({}):
            return forward(ids, **arguments)

    def _prefill(
        self, rows: list[BatchRow], forward: Callable[..., Any], ids: Tensor, arguments: Arguments
    ) -> Any:
        family, length = self._family, len(rows[0].whole.ids)
        if (extra := ids.shape[1] - length) < 0:
            raise InputError("A method must see the whole prompt, so leave prefill_chunk_size out.")
        batch = [row for row in rows for _ in range(len(ids) // len(rows))]  # a row for each beam
        real = real_rows(ids, arguments)
        survivors = [
            row.prompt.survivors(own.nonzero()[:, 0]) for row, own in zip(batch, real, strict=True)
        ]
        if (labels := arguments.get("labels")) is not None:
            arguments["labels"] = labels = labels.clone()

        def cut(state: PromptState) -> PromptState:
            state = batch[state.item].cut(state)
            if labels is not None and state.survivors.positions:
                # A row that has left predicts nothing.
                left = torch.isin(torch.arange(ids.shape[1] - 1), state.survivors.rows)
                labels[state.item, 1:][real[state.item, :-1] & ~left] = IGNORED
            return state

        arguments["mm_encoder_outputs"] = family.encoder_outputs(
            [row.prompt.inputs for row in batch]
        )
        with (prefill := Prefill(family.language, survivors, cut)).running():
            output = forward(ids, **arguments)
        if prefill.cache is not None:
            extents: list[Extent | None] = [None] * len(prefill.by_layer)
            for layer, read in enumerate(prefill.by_layer):
                if any(own.positions for own in read):
                    # Drafted tokens may follow the prompt, and be taken back.
                    extent = prefill.extent(layer)
                    lengths = tuple(count - extra for count in extent.lengths)
                    extents[layer] = replace(extent, lengths=lengths)
            following = [at - extra for at in prefill.following]
            vars(prefill.cache)[_MARK] = _Shortened(extents, length, following)
        self.selections = [row.selection() for row in rows]
        self.layouts = [row.layout for row in rows]
        return output

    def _continue(
        self,
        prompt: _Shortened,
        cache: Any,
        forward: Callable[..., Any],
        ids: Any,
        arguments: Arguments,
    ) -> Any:
        language, first = self._family.language, min(self._family.language.attentions)
        size, count = (arguments["inputs_embeds"] if ids is None else ids).shape[:2]
        held = max(extent.lengths) if (extent := prompt.extents[first]) else prompt.length
        since, mask = cache.get_seq_length(first) - held + count, arguments.get("attention_mask")
        if (
            since < count
            or size != len(prompt.following)
            or (mask is not None and mask.shape[1] != prompt.length + since)
        ):
            raise InputError(
                "These tokens do not follow the pruned prompt in that cache. Give only the new "
                "tokens with the mask of all, or start again from the whole conversation."
            )
        real = (
            torch.ones(size, since, dtype=torch.bool)
            if mask is None
            else mask[:, prompt.length :].bool().cpu()
        )
        if arguments.get("position_ids") is None:  # the stock model would count its shorter cache
            positions = torch.tensor(prompt.following)[:, None] + real.cumsum(dim=1) - 1
            arguments["position_ids"] = positions[:, -count:].to(self._family.device)
        positions = arguments["position_ids"]
        positions = positions[-1] if positions.ndim == 3 else positions
        with hooked(LaterTokens(language, prompt.extents, real, positions).hooks()):
            return forward(ids, **arguments)


def _cache_in(arguments: Arguments) -> Any:
    return arguments.get("cache", arguments.get("past_key_values"))
