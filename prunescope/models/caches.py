"""Joins the stock caches of several prompts into one batch, and parts them again."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.cache_utils import DynamicLayer

_ROOM = 256  # tokens; most answers end long before their limit, so a cache grows in steps


@dataclass(frozen=True)
class Past:
    """One prompt's cache. It is never changed in place, so it can be shared."""

    layers: tuple[Any, ...]
    """The stock cache's."""
    lengths: tuple[int, ...]
    """The rows that each layer has read."""
    shifts: tuple[int, ...]
    """By how much each layer lowers positions, if the prompt was renumbered."""
    following: int
    """The position of the next token."""

    @property
    def size(self) -> int:
        """In bytes."""
        states = (state for layer in self.layers for state in vars(layer).values())
        flat = (
            one
            for state in states
            for one in (state.values() if isinstance(state, dict) else [state])
        )
        return sum(one.nbytes for one in flat if isinstance(one, Tensor) and one.ndim > 1)

    def without_last(self, count: int) -> "Past | None":
        """None unless every layer still holds each row's keys, and no other state."""
        if not all(type(layer) is DynamicLayer for layer in self.layers):
            return None
        for layer in (layers := tuple(map(copy.copy, self.layers))):
            layer.crop(-count)
        return Past(
            layers, tuple(n - count for n in self.lengths), self.shifts, self.following - count
        )


class _RoomyLayer(DynamicLayer):
    """The stock layer copies all of its keys for each new token. This one leaves room for them."""

    def __init__(self, layer: DynamicLayer) -> None:
        vars(self).update(vars(layer))
        self._stored: list[Tensor] = []

    def plain(self) -> DynamicLayer:
        vars(layer := DynamicLayer()).update(
            {k: v for k, v in vars(self).items() if k != "_stored"}
        )
        return layer

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        start = self.get_seq_length()
        stop = start + keys.shape[2]
        if not self._stored or stop > self._stored[0].shape[2]:
            self._stored = [
                pad(old, (0, 0, 0, stop - start + _ROOM)) for old in (self.keys, self.values)
            ]
        for stored, new in zip(self._stored, (keys, values), strict=True):
            stored[:, :, start:stop] = new
        self.keys, self.values = (stored[:, :, :stop] for stored in self._stored)
        return self.keys, self.values


def joined(pasts: Sequence[Past]) -> list[Any]:
    """The layers of one cache for all, padded on the left so that new tokens share their columns."""
    layers = []
    for index, group in enumerate(zip(*(past.layers for past in pasts), strict=True)):
        layer = _combined(group, _stacked, max(past.lengths[index] for past in pasts))
        if type(layer) is DynamicLayer and not torch.is_grad_enabled():
            layer = _RoomyLayer(layer)
        layers.append(layer)
    return layers


def parted(layers: Sequence[Any], item: int, before: Past, written: int, *, copied: bool) -> Past:
    """One ``item`` of a batch that has been given ``written`` tokens since it was ``before``."""
    own, lengths = [], tuple(length + written for length in before.lengths)
    for layer, length in zip(layers, lengths, strict=True):
        if isinstance(layer, _RoomyLayer):
            layer = layer.plain()
        part = _combined(
            [layer],
            lambda states: states[0][item : item + 1].to(states[0].dtype, copy=copied),
            length,
        )
        if isinstance(part, DynamicLayer) and part.is_initialized:
            part.keys, part.values = part.keys[:, :, -length:], part.values[:, :, -length:]
        own.append(part)
    return replace(before, layers=tuple(own), lengths=lengths, following=before.following + written)


def _combined(
    layers: Sequence[Any], combine: Callable[[Sequence[Tensor]], Tensor], length: int
) -> Any:
    """A layer like the first, with every state that has a batch axis made from all of theirs."""

    def state(values: Sequence[Any]) -> Any:
        if isinstance(first := values[0], dict):
            return {key: state([value[key] for value in values]) for key in first}
        return (
            combine(values)
            if isinstance(first, Tensor) and first.ndim > 1
            else copy.deepcopy(first)
        )

    layer = copy.copy(layers[0])
    vars(layer).update(state([vars(one) for one in layers]))
    if hasattr(layer, "cumulative_length"):  # a sliding window's
        layer.cumulative_length = length
    return layer


def _stacked(states: Sequence[Tensor]) -> Tensor:
    longest = max(state.shape[-2] for state in states)
    return torch.cat([pad(state, (0, 0, longest - state.shape[-2], 0)) for state in states])
