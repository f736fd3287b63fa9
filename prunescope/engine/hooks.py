"""The hooks that remove tokens between the layers of a stock language model.

Each layer after a cut is given only the rows that are left, and its output is put back among the
others. So its work and its cache are really shorter, while the model's own code between its
layers, and its loss, still see every row.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prunescope.core.errors import InputError
from prunescope.core.recipe import Positions
from prunescope.core.selection import Selection
from prunescope.methods.framework.selection import apply_selection
from prunescope.models.hooks import Arguments, Hook, hooked
from prunescope.models.language import Attention, LanguageModel

_ROW_AXES = {"position_embeddings": -2, "position_ids": -1, "per_layer_input": -2}
"""What a layer is given for each row, beside its input and its mask. The batch's axis is before."""


@dataclass(frozen=True, eq=False)
class Survivors:
    """The rows of a prompt that its next layer reads."""

    rows: Tensor
    visual: Tensor
    """Those that are visual tokens. No cut removes any other."""
    bias: Tensor | None = None
    """Added to the logits of every attention. It broadcasts to L x L, for all of the rows."""
    positions: Positions | None = None
    """How they are numbered. None until there has been a cut."""
    merges: tuple[tuple[Tensor, Selection], ...] = ()
    """Each cut that merged tokens, with the rows that it chose among."""

    def after(self, selection: Selection, positions: Positions) -> "Survivors":
        kept = self.visual[selection.kept]
        stays = torch.isin(self.rows, kept) | ~torch.isin(self.rows, self.visual)
        merges = self.merges + ((self.visual, selection),) * (selection.weights is not None)
        return Survivors(self.rows[stays], kept, self.bias, positions, merges)


@dataclass(frozen=True)
class PromptState:
    """One prompt at the input of a layer. It is never changed in place, so it can be shared."""

    layer: int
    survivors: Survivors
    hidden: Tensor
    """L x D. A row that has left keeps the value that it had then."""
    embedded: Tensor
    """L x D: the input of layer 0."""
    arguments: Arguments
    """What else the stock model gives this layer, for a batch in which this prompt is ``item``."""
    item: int
    attended: "PromptState | None"
    """At the input of the latest layer that had attention."""

    def cut(self, selection: Selection, positions: Positions) -> "PromptState":
        hidden = _merged(self.hidden, self.survivors.visual, selection)
        return replace(self, hidden=hidden, survivors=self.survivors.after(selection, positions))

    def attention(self, language: LanguageModel) -> Attention:
        """What this layer's attention is given for the surviving rows, by running part of it."""
        given = _LayerInput(language, [self])
        return language.read_attention(self.layer, given.hidden([self]), given.arguments([self]))


@dataclass(frozen=True)
class Extent:
    """What a layer's cache holds of each prompt of a batch, all padded on the left."""

    lengths: tuple[int, ...]
    shifts: tuple[int, ...]
    """By how much the positions of later tokens are lowered, if the prompt was renumbered."""


class Stop(Exception):  # noqa: N818
    """Raised before a layer, to end the stock ``forward`` there."""


class Prefill:
    """The hooks for one ``forward`` over a batch of prompts."""

    def __init__(
        self,
        language: LanguageModel,
        survivors: Sequence[Survivors],
        before_layer: Callable[[PromptState], PromptState] = lambda state: state,
    ) -> None:
        """``before_layer`` sees each prompt at each layer, and may cut it."""
        self._language, self._before_layer = language, before_layer
        self.survivors = list(survivors)
        self.by_layer: list[list[Survivors]] = []
        """What each layer that has run has read."""
        self.positions = torch.empty(0)
        """The stock model's, with the batch and the rows as their last two axes."""
        self.cache: Any = None
        self._embedded = self._output = torch.empty(0)
        self._attended: list[PromptState | None] = [None] * len(survivors)
        self._input: _LayerInput | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        layers = self._language.layers
        hooks: dict[Any, Hook] = {one: partial(self._layer, at) for at, one in enumerate(layers)}
        with hooked(hooks | {self._language.module: self._start}):
            yield
        if len(self.by_layer) < len(layers):
            raise InputError("This model does not call its layers in a way that can be hooked.")

    @property
    def following(self) -> list[int]:
        """The stock position of each prompt's next token."""
        last = self.positions[-1] if self.positions.ndim == 3 else self.positions
        last = last.expand(len(self.survivors), -1)
        return [int(row[own.rows[-1]]) + 1 for row, own in zip(last, self.survivors, strict=True)]

    def extent(self, layer: int) -> Extent:
        lengths = tuple(len(own.rows) for own in self.by_layer[layer])
        compact = any(own.positions == "compact" for own in self.by_layer[layer])
        shifts = [at - length for at, length in zip(self.following, lengths, strict=True)]
        return Extent(lengths, tuple(shifts) if compact else (0,) * len(lengths))

    def _start(self, forward: Callable[..., Any], ids: Any, arguments: Arguments) -> Any:
        self.positions = torch.arange(arguments["inputs_embeds"].shape[1])[None]
        if arguments.get("position_ids") is not None:
            self.positions = arguments["position_ids"]
        return forward(ids, **arguments)

    def _layer(
        self, index: int, forward: Callable[..., Tensor], hidden: Tensor, arguments: Arguments
    ) -> Tensor:
        if not len(self._embedded):
            self._embedded, self.cache = hidden, arguments.get("cache")
        if hidden.shape[1] < (length := self._embedded.shape[1]):
            # Gemma 4 gives its last layers only the rows whose logits are wanted.
            self.by_layer.append(self.survivors)
            own = self._input.last_arguments(index, hidden, length) if self._input else {}
            return forward(hidden, **arguments | own)
        states = [self._before_layer(state) for state in self._states(index, hidden, arguments)]
        before, self.survivors = self.survivors, [state.survivors for state in states]
        self.by_layer.append(self.survivors)
        if index in self._language.attentions:
            self._attended = [replace(state, attended=None) for state in states]
        biased = self.survivors[0].bias is not None
        if not (biased or any(own.positions for own in self.survivors)):
            self._output = forward(hidden, **arguments)
            return self._output
        if self._input is None or self.survivors != before:
            self._input = _LayerInput(self._language, states)
        own = arguments | self._input.arguments(states)
        with self._language.taking_any_mask(index) if biased else nullcontext():
            output = forward(self._input.hidden(states), **own)
        self._output = self._input.scattered(output, states)
        return self._output

    def _states(self, index: int, hidden: Tensor, arguments: Arguments) -> Iterator[PromptState]:
        others = {name: value for name, value in arguments.items() if name != "cache"}
        for item, survivors in enumerate(self.survivors):
            own = hidden[item]
            if survivors.merges and hidden is not self._output:
                # What the model has added between two layers is merged as the tokens were.
                added = own - (before := self._output[item].to(own.device))
                for visual, selection in survivors.merges:
                    added = _merged(added, visual, selection)
                own = before + added
            yield PromptState(
                index, survivors, own, self._embedded[item], others, item, self._attended[item]
            )


class _LayerInput:
    """Cuts what layers are given down to a batch's survivors, padded on the left."""

    def __init__(self, language: LanguageModel, states: Sequence[PromptState]) -> None:
        self._language, self._survivors = language, [state.survivors for state in states]
        rows = [own.rows for own in self._survivors]
        padded = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        self._real, self._rows = padded >= 0, padded.clamp_min(0)
        self._items = torch.tensor([[state.item] for state in states])
        self._compact = any(own.positions == "compact" for own in self._survivors)
        self._numbers = (self._real.cumsum(dim=1) - 1).clamp_min(0)
        self._masks: dict[str, Any] = {}

    def hidden(self, states: Sequence[PromptState]) -> Tensor:
        pairs = zip(states, self._rows, strict=True)
        return torch.stack([state.hidden[rows] for state, rows in pairs])

    def scattered(self, output: Tensor, states: Sequence[PromptState]) -> Tensor:
        whole = torch.stack([state.hidden for state in states]).to(output)
        whole[self._real.nonzero()[:, 0], self._rows[self._real]] = output[self._real]
        return whole

    def arguments(self, states: Sequence[PromptState]) -> Arguments:
        language, index, hidden = self._language, states[0].layer, states[0].hidden
        arguments, named = dict(states[0].arguments), language.parameter_names[index]
        for name, value in arguments.items():
            if name in _ROW_AXES and value is not None:
                arguments[name] = self._taken(value, _ROW_AXES[name])
            elif name in named and name != "attention_mask" and isinstance(value, Tensor):
                raise InputError(f"This model's layers take {name}, which cannot be cut.")
        if self._compact:
            arguments["position_embeddings"] = language.rotary(index, hidden, self._numbers)
        # Flash attention would take gaps in the positions for the borders of packed sequences.
        if (self._compact or language.uses_flash) and arguments.get("position_ids") is not None:
            arguments["position_ids"] = self._numbers.to(hidden.device)
        if (kind := language.kinds[index]) not in self._masks:
            self._masks[kind] = self._mask(index, hidden, arguments.get("attention_mask"))
        return arguments | {"attention_mask": self._masks[kind]}

    def last_arguments(self, index: int, hidden: Tensor, length: int) -> Arguments:
        """The mask and positions for ``hidden``, which is the end of prompts of this ``length``."""
        last = torch.arange(length - hidden.shape[1], length).repeat(len(hidden), 1)
        places = (torch.searchsorted(self._rows, last, right=True) - 1).clamp_min(0)
        mask = self._masks.get(self._language.kinds[index])
        if mask is None:
            mask = self._language.dense_mask(index, self._shaped(hidden), self._real)
        rows = places[:, None, :, None].to(mask.device)
        arguments = {"attention_mask": mask.take_along_dim(rows, dim=2)}
        if self._compact:
            numbers = self._numbers.gather(1, places)
            arguments["position_embeddings"] = self._language.rotary(index, hidden, numbers)
        return arguments

    def _taken(self, value: Any, axis: int) -> Any:
        if isinstance(value, tuple):
            return tuple(self._taken(part, axis) for part in value)
        by_item = value.movedim((axis - 1, axis), (0, 1))
        taken = by_item[self._items.clamp_max(len(by_item) - 1), self._rows]
        return taken.movedim((0, 1), (axis - 1, axis))

    def _mask(self, index: int, hidden: Tensor, stock: Any) -> Any:
        """The stock mask for the shorter prompts, so that a sliding window counts what is left."""
        language, shaped, bias = self._language, self._shaped(hidden), self._survivors[0].bias
        ahead = self._seen_ahead(stock)
        if index not in language.attentions or (ahead is None and bias is None):
            return language.mask(index, shaped, self._real)
        sees = language.dense_mask(index, shaped, self._real)
        sees = sees if ahead is None else sees | ahead
        if bias is not None:
            rows = self._rows[0]
            bias = bias[..., rows] if bias.ndim == 1 else bias[rows[:, None], rows]
        return _as_bias(sees, hidden.dtype, bias)

    def _seen_ahead(self, stock: Any) -> Tensor | None:
        """Where rows attend to later ones, as a picture's do in Gemma. None if they never do."""
        items, queries, keys = self._items[..., None], self._rows[..., None], self._rows[:, None]
        if isinstance(stock, Tensor) and stock.ndim == 4:
            sees = stock[items.clamp_max(len(stock) - 1), 0, queries, keys]
            sees = sees if sees.dtype == torch.bool else sees == 0
        elif hasattr(stock, "mask_mod"):  # flex attention's
            device = stock.kv_indices.device
            sees = stock.mask_mod(*(part.to(device) for part in (items, 0 * items, queries, keys)))
        else:
            return None
        ahead = sees.triu(1) & self._real[..., None].to(sees.device)
        return ahead[:, None] if ahead.any() else None

    def _shaped(self, hidden: Tensor) -> Tensor:
        """The stock mask functions read only the shape, dtype and device of a layer's input."""
        return hidden.new_empty(*self._rows.shape, 0)


@dataclass
class LaterTokens:
    """The hooks for tokens that follow prompts, in layers whose caches differ in length."""

    language: LanguageModel
    extents: Sequence[Extent | None]
    real: Tensor
    """B x T: for all tokens since the prompts, these included, whether they are not padding."""
    positions: Tensor
    """B x t: the stock positions of these tokens."""
    bias: Tensor | None = None
    """Added to the logits of every attention, for each key."""
    _masks: dict[object, Any] = field(default_factory=dict)

    def hooks(self) -> dict[Any, Hook]:
        layers = enumerate(self.language.layers)
        return {layer: partial(self._layer, at) for at, layer in layers if self.extents[at]}

    def _layer(
        self, index: int, forward: Callable[..., Any], hidden: Tensor, arguments: Arguments
    ) -> Any:
        extent, count = self.extents[index], hidden.shape[1]
        assert extent
        if (key := (self.language.kinds[index], extent)) not in self._masks:
            self._masks[key] = self._mask(index, extent, hidden, arguments["cache"])
        mask = self._masks[key]
        if count < self.positions.shape[1] and mask is not None:  # Gemma 4's last layers
            mask = mask[:, :, -count:]
        arguments["attention_mask"] = mask
        if any(extent.shifts):
            own = self.positions[:, -count:] - self.positions.new_tensor(extent.shifts)[:, None]
            arguments["position_embeddings"] = self.language.rotary(index, hidden, own)
        return forward(hidden, **arguments)

    def _mask(self, index: int, extent: Extent, hidden: Tensor, cache: Any) -> Any:
        prompts = torch.arange(max(extent.lengths), 0, -1) <= torch.tensor(extent.lengths)[:, None]
        real = torch.cat([prompts, self.real], dim=1)
        if self.bias is None or index not in self.language.attentions:
            return self.language.mask(index, hidden, real, cache)
        sees = self.language.dense_mask(index, hidden, real, cache)
        return _as_bias(sees, hidden.dtype, self.bias[-sees.shape[-1] :])


def _as_bias(sees: Tensor, dtype: torch.dtype, bias: Tensor | None) -> Tensor:
    """A mask that is added to the logits, which eager attention and SDPA both take."""
    lowest = torch.finfo(dtype).min
    added = torch.zeros(()) if bias is None else bias
    return added.to(sees.device, dtype).clamp_min(lowest).where(sees, lowest)


def _merged(hidden: Tensor, visual: Tensor, selection: Selection) -> Tensor:
    if selection.weights is None:
        return hidden
    return hidden.index_put((visual[selection.kept],), apply_selection(selection, hidden[visual]))
