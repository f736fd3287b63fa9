"""Which of a checkpoint's files transformers loads, and their download from the hub."""

import glob
import io
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as client
from huggingface_hub import errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # the one that it raises from
from tqdm import tqdm

from prunescope.core.errors import one_line
from prunescope.core.progress import Progress

_T = TypeVar("_T")
_WEIGHTS = (  # transformers loads the first that it finds
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_VOCABULARIES = ("tokenizer.json", "tekken.json", "*.model", "vocab.json", "vocab.txt")
_OTHER_FILES = (
    *_VOCABULARIES,
    "*config.json",
    "chat_template.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    "tokenizer*.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
)
# Of those, what `from_pretrained` always fetches if a model has it. Other files it may leave out.
_ESSENTIAL = [
    "generation_config.json",
    "processor_config.json",
    "chat_template.j*",
    "tokenizer.json",
    "tokenizer_config.json",
]
_WAIT_SECONDS, _WAIT_SECONDS_IF_CACHED = 20, 5
_CAUSES = {
    errors.HFValidationError: "there is no such folder, and it is not a hub id",
    errors.GatedRepoError: "it is gated; accept its terms and run `hf auth login`",
    errors.RepositoryNotFoundError: "there is no such folder, and no such model on the hub",
    errors.RemoteEntryNotFoundError: "it has no config.json",
}


def snapshot_of(
    model: str, check: Callable[[Path], object], report: Callable[[Progress], None]
) -> Path:
    """A model's folder, fetched if need be. ``check`` sees the config before any weights come."""
    cached = cached_snapshot(model)
    with suppress(errors.CachedRepoTreeNotFoundError):  # `from_pretrained` may leave no list
        if cached and not _missing(model, cached):
            return cached
    revision = cached.name if cached else None  # it is completed, never updated
    download = partial(client.snapshot_download, model)

    def with_config() -> Path:
        client.model_info(model)  # unlike a download, it fails at once when there is no network
        client.hf_hub_download(model, "config.json", revision=revision)
        # This caches the list of files. A later download would wait for that with no time limit.
        return Path(download(revision=revision, allow_patterns="config.json"))

    try:
        check(folder := asked(with_config, briefly=bool(cached)))
        for _ in range(2):  # an index names more files
            if missing := _missing(model, folder):
                download(revision=folder.name, allow_patterns=missing, tqdm_class=_bar(report))
    except (OSError, httpx.HTTPError):
        if not cached:
            raise
    return cached or folder


def cached_snapshot(model: str) -> Path | None:
    """The main branch's cached folder, if it has its settings, all its weights and a vocabulary."""
    with suppress(FileNotFoundError, errors.HFValidationError):
        found = client.snapshot_download(
            model, allow_patterns=_ESSENTIAL, ignore_patterns="*/*", local_files_only=True
        )
        weights = weight_files(folder := Path(found))
        has_vocabulary = any(_is_among(name, _VOCABULARIES) for name in _names_in(folder))
        if weights and all(path.is_file() for path in weights) and has_vocabulary:
            return folder
    return None


def asked(request: Callable[[], _T], *, briefly: bool = False) -> _T:
    """Ask the hub in a thread that can be left behind, as the client's time limits have gaps."""
    seconds = _WAIT_SECONDS_IF_CACHED if briefly else _WAIT_SECONDS
    try:
        with ThreadPool(1) as pool:
            return pool.apply_async(request).get(seconds)
    except Exception as error:
        known = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
        other = f"it is not a folder or cached, and the hub did not send it ({one_line(error)})"
        raise OSError(next(known, other)) from error


def loaded_files(folder: Path, names: Collection[str] | None = None) -> set[Path]:
    """The files that transformers loads. ``names`` lists all, if ``folder`` has only some.

    Until the index of a sharded checkpoint is in ``folder``, that stands for its shards.
    """
    names = _names_in(folder) if names is None else names
    others = [name for name in names if _is_among(name, _OTHER_FILES)]
    if "adapter_config.json" in names:
        others += [name for name in _ADAPTER_WEIGHTS if name in names][:1]
    return {*weight_files(folder, names), *(folder / name for name in others)}


def weight_files(folder: Path, names: Collection[str] | None = None) -> list[Path]:
    named = json.loads((folder / "config.json").read_bytes()).get("transformers_weights")
    for name in [named] if named else _WEIGHTS:
        path = folder / name
        if path.is_file() and path.suffix == ".json":
            shards = set(json.loads(path.read_bytes())["weight_map"].values())
            return [folder / shard for shard in sorted(shards)]
        if path.is_file() or name in (names or ()):
            return [path]
    return []


def _missing(model: str, folder: Path) -> list[str]:
    """As patterns, going by the client's cached list of the snapshot's files."""
    names = [file.path for file in client.get_cached_repo_tree(model, revision=folder.name)]
    missing = (path for path in loaded_files(folder, names) if not path.is_file())
    return [glob.escape(path.relative_to(folder).as_posix()) for path in missing]


def _bar(report: Callable[[Progress], None]) -> type:
    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            if super().update(n) and self.unit == "B" and "Reconstruct" in self.desc:
                done, total = round(self.n / 1e6), round(self.total / 1e6)
                report(Progress("Downloading the model", done, total, "MB"))

    return Bar


def _names_in(folder: Path) -> list[str]:
    paths = (*folder.glob("*"), *folder.glob("additional_chat_templates/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    """As in a shell, a star does not reach into folders, where training leaves its checkpoints."""
    return any(fnmatchcase(name, one) and name.count("/") == one.count("/") for one in patterns)
