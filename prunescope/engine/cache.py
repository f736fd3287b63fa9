"""Stage results, kept with the time that they took, in a cache that is bounded in bytes."""

import dataclasses
import hashlib
import io
import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from prunescope.core import limits
from prunescope.core.conversation import Conversation
from prunescope.core.decoding import DecodingOptions
from prunescope.core.files import write_atomically
from prunescope.core.recipe import Positions
from prunescope.engine.request import AttentionMask
from prunescope.media.sampling import SampleKey
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.models.inputs import CropId, EncodedCrop
from prunescope.records.run import Stage

Partition = Literal["vision", "language"]
_FORMAT = 3  # of `EncodedCrop`; files of another are never found, and age out
_SPARE_SHARE = 1 / 16


class Key:
    """The name of a stage's result, which holds just what shapes it. A cache serves one model."""

    partition: ClassVar[Partition] = "language"


@dataclass(frozen=True)
class PreparedKey(Key):
    partition = "vision"
    sample: SampleKey
    among_others: bool = False
    has_pixels: bool = True


@dataclass(frozen=True)
class EncodingKey(Key):
    partition = "vision"
    crop: CropId
    encoder: EncoderPlan
    tokens: tuple[int, ...] | None = None
    """The crop's own tokens that are encoded, if not all."""
    pooled: bool = False
    """Whether it holds only the mean of each token's patches, which is far smaller than all."""


@dataclass(frozen=True)
class PartlyEncodedKey(Key):
    """A crop after its first ``count`` encoder blocks."""

    partition = "vision"
    encoding: EncodingKey
    count: int
    has_attention: bool


@dataclass(frozen=True)
class Subset:
    """What a method left of an input before the encoder."""

    kept: tuple[int, ...]
    encoded: tuple[int, ...]
    positions: Positions


@dataclass(frozen=True)
class PromptId:
    sample: SampleKey | None
    """None for a caller's own inputs, whose results are never shared."""
    encoder: EncoderPlan
    question: str
    attention_masks: tuple[AttentionMask, ...]
    subset: Subset | None
    messages: Conversation
    window: SampleKey | None


@dataclass(frozen=True)
class GlanceKey(Key):
    encoding: EncodingKey
    question: str


@dataclass(frozen=True)
class BlockChoiceKey(Key):
    prompt: PromptId
    method: Method
    keep: int


@dataclass(frozen=True)
class LayersKey(Key):
    """A prompt, before any cut in the language model, after its first ``count`` layers."""

    prompt: PromptId
    count: int


@dataclass(frozen=True)
class RankingKey(Key):
    prompt: PromptId
    method: Method
    """Methods are equal only within one class, so a reloaded plug-in has keys of its own."""


@dataclass(frozen=True)
class SelectionKey(Key):
    prompt: PromptId
    full_sample: SampleKey | None
    """It differs from the prompt's for a method that shrinks the input."""
    method: Method
    keep: int
    cut: int
    positions: Positions | None
    """None at the first cut, which comes before any renumbering."""


@dataclass(frozen=True)
class PruningId:
    method: Method
    keep: int
    positions: Positions
    returned: frozenset[int] = frozenset()
    """Tokens that go on although the method cut them."""


@dataclass(frozen=True)
class PrefillKey(Key):
    prompt: PromptId
    pruning: PruningId | None
    """None for every run that keeps all its tokens."""


@dataclass(frozen=True)
class BetweenCutsKey(Key):
    prefill: PrefillKey
    cut: int


@dataclass(frozen=True)
class AnswerKey(Key):
    prefill: PrefillKey
    max_new_tokens: int
    ignore_eos: bool
    decoding: DecodingOptions


@dataclass(frozen=True)
class DraftKey(Key):
    """A method's latest answer to one question about one input, whatever the rest of its recipe."""

    input: str
    question: str
    messages: Conversation
    name: str


@dataclass(frozen=True)
class LogProbsKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]


def method_of(key: object) -> Method | None:
    """The method whose selection a result rests on, if it is of a pruned prompt."""
    inner = getattr(key, "prefill", None) or getattr(key, "pruning", None)
    return method_of(inner) if inner else getattr(key, "method", None)


@dataclass(frozen=True)
class Cached:
    value: Any
    milliseconds: dict[Stage, float]
    """What it took to compute."""


class DiskCache:
    """Encodings in a folder that processes share. A full disk or a damaged file is only a miss."""

    def __init__(self, folder: Path, identity: str, only_under: Path | None = None) -> None:
        """``identity`` is all that an encoding depends on beside its key."""
        self._identity, self._only_under = identity, only_under
        self._folder = folder
        self._room = 0
        """Bytes that may be written before the folder is measured again."""

    def accepts(self, paths: Sequence[str]) -> bool:
        folder = self._only_under
        return folder is None or {Path(path).resolve().parent for path in paths} == {folder}

    def get(self, key: EncodingKey) -> Cached | None:
        path = self._path(key)
        with suppress(Exception), torch.serialization.safe_globals([EncodedCrop]):
            value, milliseconds = torch.load(path, weights_only=True)
            path.touch()
            return Cached(value, milliseconds)
        return None

    def put(self, key: EncodingKey, result: Cached) -> None:
        torch.save((result.value, result.milliseconds), content := io.BytesIO())
        with suppress(OSError):
            # No parents: a worker that cannot see the study's folder must leave nothing behind.
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._path(key), content.getvalue())
        self._room -= content.tell()
        if self._room < 0:
            self._trim()

    def _trim(self) -> None:
        """Make room for many writes, as listing the folder for each would grow with the cache."""
        self._room = int(limits.DISK_CACHE_BYTES.value * _SPARE_SHARE)
        left, files = limits.DISK_CACHE_BYTES.value - self._room, []
        for path in self._folder.glob("*"):
            with suppress(OSError):  # another process may be trimming too
                files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        for _, size, path in sorted(files, reverse=True):
            if (left := left - size) < 0:
                with suppress(OSError):
                    path.unlink()

    def _path(self, key: EncodingKey) -> Path:
        held = key.tokens, key.pooled
        parts = [_FORMAT, self._identity, asdict(key.crop), key.encoder.spec, held]
        return self._folder / f"{hashlib.sha256(json.dumps(parts).encode()).hexdigest()}.pt"


class StageCache:
    """Drops the least recently used results first. Results are shared, so never change one.

    The encoder's results have a partition of their own. They cost far more to redo than the
    language model's, which pile up as the budget moves and would otherwise push them out.
    """

    def __init__(
        self, size: int | None = None, disk: DiskCache | None = None, keeps_blocks: bool = False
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


def _bytes_in(value: object, seen: set[int] | None = None) -> int:
    seen = set() if seen is None else seen
    if isinstance(value, Tensor):
        storage = value.untyped_storage()  # a view keeps all of it alive, but only once
        new = storage.data_ptr() not in seen
        seen.add(storage.data_ptr())
        return storage.nbytes() * new
    if isinstance(value, np.ndarray):
        return value.nbytes
    if dataclasses.is_dataclass(value) or type(value).__module__.endswith("cache_utils"):
        return _bytes_in(vars(value), seen)
    if isinstance(value, Mapping):
        return sum(_bytes_in(item, seen) for item in value.values())
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], int | float):
            return sys.getsizeof(value) + len(value) * sys.getsizeof(value[0])
        return sys.getsizeof(value) + sum(_bytes_in(item, seen) for item in value)
    return sys.getsizeof(value)
