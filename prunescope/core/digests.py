"""SHA-256 of files and of tensors. A large file is read once, and then only if it changes."""

import hashlib
import re
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from prunescope.core.defaults import cache_folder
from prunescope.core.errors import InputError
from prunescope.core.files import hash_file, make_folder, read_json, write_json

_ALWAYS_READ_BYTES = 2**24
_CLOCK_STEP_SECONDS = 2  # of the coarsest file system
_HUB_BLOB = re.compile(r"(?:\.\./)+blobs/([0-9a-f]{64})")


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    status = path.stat()
    if status.st_size <= _ALWAYS_READ_BYTES:
        return hash_file(path)
    # The hub's cache links to a blob once it is whole, so a newer blob has been edited.
    named = path.is_symlink() and _HUB_BLOB.fullmatch(path.readlink().as_posix())
    if named and status.st_mtime_ns <= path.lstat().st_mtime_ns:
        return named[1]
    # A copy can keep its size and mtime, but not its ctime.
    stamp = digest_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    memo = cache_folder() / "digests" / f"{digest_of(str(path.resolve()))}.json"
    with suppress(InputError, KeyError, TypeError):
        return str(read_json(memo, "digest")[stamp])
    settled = time.time() - status.st_ctime >= _CLOCK_STEP_SECONDS
    digest = hash_file(path)
    if settled:  # or a write to come could leave the same times
        with suppress(InputError):
            make_folder(memo.parent)
            write_json(memo, {stamp: digest})
    return digest


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    with ThreadPoolExecutor(4) as pool:
        return digest_of(*sorted(zip(tensors, pool.map(_described, tensors.values()), strict=True)))


def _described(tensor: Tensor) -> str:
    content = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return f"{tensor.dtype} {list(tensor.shape)} {hashlib.sha256(content.data).hexdigest()}"
