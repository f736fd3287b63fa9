"""Encodings in a folder, bounded in bytes, and shared by every process that works there."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import torch

from prunescope.core import limits
from prunescope.core.files import write_atomically
from prunescope.engine.cache import Cached
from prunescope.engine.encoding import EncodedCrop
from prunescope.engine.keys import EncodingKey
from prunescope.models.adapter import Projected
from prunescope.models.attention import BlockAttention

_FORMAT = 2  # of `EncodedCrop`; files of another are never found, and age out
_SPARE_SHARE = 1 / 16


class DiskCache:
    """Drops the least recently used first. A full disk or a damaged file is only a miss."""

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
        with (
            suppress(Exception),
            torch.serialization.safe_globals([EncodedCrop, Projected, BlockAttention]),
        ):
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
        parts = [_FORMAT, self._identity, asdict(key.crop), key.encoder.spec, key.tokens]
        return self._folder / f"{hashlib.sha256(json.dumps(parts).encode()).hexdigest()}.pt"
