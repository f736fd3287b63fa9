"""Stage results, kept with the time that they took, in a cache that is bounded in bytes."""

import dataclasses
import sys
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from cachetools import LRUCache
from torch import Tensor

from prunescope.record import Stage

DEFAULT_BYTES = 1536 * 2**20

_T = TypeVar("_T", covariant=True)


@dataclass(frozen=True)
class Timed(Generic[_T]):
    value: _T
    milliseconds: dict[Stage, float]


class StageCache:
    """Drops the least recently used results first. Results are shared, so never change one."""

    def __init__(self, max_bytes: int = DEFAULT_BYTES) -> None:
        self._entries: LRUCache[Hashable, Timed[Any]] = LRUCache(max_bytes, getsizeof=_bytes_in)
        self._lock = threading.Lock()

    @property
    def used_bytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, key: Hashable) -> Timed[Any] | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: Hashable, result: Timed[Any]) -> None:
        if _bytes_in(result) <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = result

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


def _bytes_in(value: object) -> int:
    if isinstance(value, Tensor):
        return value.untyped_storage().nbytes()  # a view keeps all of its storage alive
    if isinstance(value, np.ndarray):
        return value.nbytes
    if dataclasses.is_dataclass(value):
        return sum(_bytes_in(getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, list | tuple) and value:
        plain = isinstance(value[0], int | float)
        items = len(value) * sys.getsizeof(value[0]) if plain else sum(map(_bytes_in, value))
        return sys.getsizeof(value) + items
    return sys.getsizeof(value)
