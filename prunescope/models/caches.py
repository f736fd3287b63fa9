"""Joins the stock caches of several prompts into one batch, and parts them again."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils._pytree import tree_leaves
from transformers.cache_utils import DynamicLayer

_ROOM = 32  # tokens; most answers end long before their limit, so a cache grows in steps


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
        """The cache's size in bytes."""
        states = tree_leaves([vars(layer) for layer in self.layers])
        return sum(one.nbytes for one in states if _has_batch_axis(one))

    @property
    def can_roll_back(self) -> bool:
        """Whether every layer holds each row's keys, and no other state."""
        return all(type(layer) is DynamicLayer for layer in self.layers)

    def without_last(self, count: int) -> "Past | None":
        if not self.can_roll_back:
            return None
        for layer in (layers := tuple(map(copy.copy, self.layers))):
            layer.crop(-count)
        lengths = tuple(length - count for length in self.lengths)
        return Past(layers, lengths, self.shifts, self.following - count)


class _RoomyLayer(DynamicLayer):
    """The stock layer copies all of its keys for each new token. This one leaves room for them."""

    keys: Tensor
    values: Tensor

    def __init__(self, layer: DynamicLayer) -> None:
        vars(self).update(vars(layer))
        layer.keys = layer.values = None  # so that they are freed once they have been copied
        self._plain = layer
        self._stored: list[Tensor] = []

    def plain(self) -> DynamicLayer:
        layer = copy.copy(self._plain)
        layer.keys, layer.values = self.keys, self.values
        return layer

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        start = self.get_seq_length()
        stop = start + keys.shape[2]
        if not self._stored or stop > self._stored[0].shape[2]:
            room = 0, 0, 0, stop - start + _ROOM
            self._stored = [pad(self.keys, room), pad(self.values, room)]
        for stored, new in zip(self._stored, (keys, values), strict=True):
            stored[:, :, start:stop] = new
        self.keys, self.values = (stored[:, :, :stop] for stored in self._stored)
        return self.keys, self.values


def joined(pasts: Sequence[Past]) -> list[Any]:
    """The layers of one cache for all, padded on the left so that new tokens line up."""
    layers = []
    for index, group in enumerate(zip(*(past.layers for past in pasts), strict=True)):
        layer = _combined(group, _stacked, max(past.lengths[index] for past in pasts))
        if type(layer) is DynamicLayer and not torch.is_grad_enabled():
            layer = _RoomyLayer(layer)
        layers.append(layer)
    return layers


def parted(layers: Sequence[Any], item: int, before: Past, written: int, *, copied: bool) -> Past:
    """One ``item`` of a batch that has been given ``written`` tokens since it was ``before``."""

    def row(states: Sequence[Tensor]) -> Tensor:
        return states[0][item : item + 1].to(states[0].dtype, copy=copied)

    own, lengths = [], tuple(length + written for length in before.lengths)
    for layer, length in zip(layers, lengths, strict=True):
        part = _combined([layer.plain() if isinstance(layer, _RoomyLayer) else layer], row, length)
        if getattr(part, "keys", None) is not None:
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
        return combine(values) if _has_batch_axis(first) else copy.deepcopy(first)

    layer = copy.copy(layers[0])
    vars(layer).update(state([vars(one) for one in layers]))
    if hasattr(layer, "cumulative_length"):  # a sliding window's
        layer.cumulative_length = length
    return layer


def _has_batch_axis(state: object) -> bool:
    return isinstance(state, Tensor) and state.ndim > 1


def _stacked(states: Sequence[Tensor]) -> Tensor:
    longest = max(state.shape[-2] for state in states)
    return torch.cat([pad(state, (0, 0, longest - state.shape[-2], 0)) for state in states])
