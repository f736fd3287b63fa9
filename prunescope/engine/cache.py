"""Stage results, kept with the time that they took, in a cache that is bounded in bytes."""

import dataclasses
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache
from torch import Tensor

from prunescope.core import limits
from prunescope.engine.keys import EncodingKey, Key, Partition
from prunescope.records.run import Stage


@dataclass(frozen=True)
class Cached:
    value: Any
    milliseconds: dict[Stage, float]
    """What it took to compute."""


class EncodingStore(Protocol):
    def accepts(self, paths: Sequence[str]) -> bool:
        """Whether it keeps the encodings of an input that came from these files."""

    def get(self, key: EncodingKey) -> Cached | None: ...

    def put(self, key: EncodingKey, result: Cached) -> None: ...


class StageCache:
    """Drops the least recently used results first. Results are shared, so never change one.

    The encoder's results have a partition of their own. They cost far more to redo than the
    language model's, which pile up as the budget moves and would otherwise push them out.
    """

    def __init__(
        self, size: int | None = None, disk: EncodingStore | None = None, keeps_blocks: bool = False
    ) -> None:
        size = limits.CACHE_BYTES.value if size is None else size
        self.keeps_blocks, self._disk = keeps_blocks, disk
        self._partitions: dict[Partition, LRUCache[Key, Cached]] = {
            "vision": LRUCache(3 * size // 4, _bytes_in),
            "language": LRUCache(size // 4, _bytes_in),
        }
        self._lock = threading.Lock()

    def uses_disk_for(self, paths: Sequence[str]) -> bool:
        return self._disk is not None and self._disk.accepts(paths)

    def get(self, key: Key, use_disk: bool = False) -> Cached | None:
        with self._lock:
            found = self._partitions[key.partition].get(key)
        on_disk = self._disk if use_disk and not found else None
        if on_disk and isinstance(key, EncodingKey) and (found := on_disk.get(key)):
            self.put(key, found)
        return found

    def put(self, key: Key, result: Cached, use_disk: bool = False) -> None:
        partition = self._partitions[key.partition]
        if _bytes_in(result) <= partition.maxsize:
            with self._lock:
                partition[key] = result
        if use_disk and self._disk and isinstance(key, EncodingKey):
            self._disk.put(key, result)

    def clear(self, which: Callable[[Key], bool] = lambda _: True) -> None:
        with self._lock:
            for partition in self._partitions.values():
                for key in list(filter(which, partition)):
                    del partition[key]


class ScratchCache(StageCache):
    """Reads through to another cache. What is put here cannot push anything out of that one."""

    def __init__(self, shared: StageCache) -> None:
        super().__init__(limits.CACHE_BYTES.value // 4)
        self._shared = shared

    def get(self, key: Key, use_disk: bool = False) -> Cached | None:
        return super().get(key) or self._shared.get(key, use_disk)


def _bytes_in(value: object, seen: set[int] | None = None) -> int:
    seen = set() if seen is None else seen
    if isinstance(value, Tensor):
        storage = value.untyped_storage()  # a view keeps all of it alive, but only once
        new = storage.data_ptr() not in seen
        seen.add(storage.data_ptr())
        return storage.nbytes() * new
    if isinstance(value, np.ndarray):
        return value.nbytes
    if dataclasses.is_dataclass(value):
        return sum(
            _bytes_in(getattr(value, field.name), seen) for field in dataclasses.fields(value)
        )
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], int | float):
            return sys.getsizeof(value) + len(value) * sys.getsizeof(value[0])
        return sys.getsizeof(value) + sum(_bytes_in(item, seen) for item in value)
    return sys.getsizeof(value)
