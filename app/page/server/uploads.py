"""The files that visitors upload, and names for them that mean something off the server."""

import os
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prunescope import assets
from prunescope.app.page.server.bridge import upload_folder
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.files import FilePath
from prunescope.records.run import InputRecord, RunRecord

Entries = list[dict[str, Any]]
"""Uploaded files, each with its ``path`` and ``orig_name``."""
_LONGEST_NAME = 60  # characters, of up to four bytes each


class Folder:
    """Removed by `remove`, or when nothing refers to it any more."""

    def __init__(self) -> None:
        # Beside Gradio's own folder, whose files it sends to whoever knows their path.
        self.path = Path(tempfile.mkdtemp(prefix="session-", dir=upload_folder().parent))
        self._originals: list[tuple[Path, os.stat_result]] = []
        self.remove = weakref.finalize(self, _remove, self.path, self._originals)


class Upload(Folder):
    """Gradio stores each file apart, under a changed name. Here they lie together, as they came."""

    def __init__(self, entries: Entries) -> None:
        super().__init__()
        self.files: list[Path] = []
        seen = Counter[str]()
        for entry in entries:
            original = Path(entry["path"]).resolve()
            if original.parent.parent != upload_folder() or not original.is_file():
                raise InputError("The upload did not arrive. Try it again.")
            name = _safe_name(entry.get("orig_name") or original.name)
            # A folder arrives flattened, so that two of its files can have one name. Its own
            # name is kept for the command that repeats a run.
            folder = _safe_name(str(entry["folder"])) if entry.get("folder") else ""
            file = self.path / f"{seen[name.lower()]}{folder and '-'}{folder}" / name
            seen[name.lower()] += 1
            file.parent.mkdir(exist_ok=True)
            self._originals.append((original, original.stat()))
            link_or_copy(original, file)
            self.files.append(file)

    @property
    def size(self) -> int:
        return sum(status.st_size for _, status in self._originals)

    def checked(self) -> list[Path]:
        limits.UPLOAD_BYTES.check(self.size, "The upload has")
        return self.files


def link_or_copy(original: FilePath, target: FilePath) -> None:
    try:
        os.link(original, target)
    except OSError:  # another file system, or one without links
        shutil.copyfile(original, target)


def _safe_name(name: str) -> str:
    forbidden = r'[\0-\x1f/\\<>:"|?*]' if os.name == "nt" else r"[\0-\x1f/\ud800-\udfff]"
    name = re.sub(forbidden, "_", name)
    if len(os.fsencode(name)) > 4 * _LONGEST_NAME:
        name = name[-_LONGEST_NAME:]
    return name if name.strip(".") else "upload"


def _remove(folder: Path, originals: list[tuple[Path, os.stat_result]]) -> None:
    for original, status in originals:
        with suppress(OSError):
            # Another visitor's upload of the same file takes the same path, and must stay.
            if os.path.samestat(original.stat(), status):
                original.unlink()
                original.parent.rmdir()
    shutil.rmtree(folder, ignore_errors=True)


def upload_names(paths: Sequence[str]) -> list[str]:
    """Names for a command: an upload's own, and any other file's path."""
    return list(dict.fromkeys(map(_given_name, map(Path, paths))))


def _given_name(path: Path) -> str:
    return path.parent.name.partition("-")[2] or path.name if _is_upload(path) else str(path)


def _file_names(paths: Sequence[str]) -> list[str]:
    """For a record. A replay finds a bare name beside that, or among the examples."""
    return [
        path.name if _is_upload(path) or path.parent == assets.FOLDER else str(path)
        for path in map(Path, paths)
    ]


def portable(run: RunRecord) -> RunRecord:
    """``run`` without the paths of uploads, which are private, and go with the session."""
    mask = run.mask and replace(run.mask, paths=_file_names(run.mask.paths))
    return replace(run, input=_portable_input(run.input), mask=mask)


def _portable_input(seen: InputRecord) -> InputRecord:
    parts = seen.parts and list(map(_portable_input, seen.parts))
    return replace(seen, paths=_file_names(seen.paths), parts=parts)


def _is_upload(path: Path) -> bool:
    """Whether it lies in an `Upload`, even one that has since been removed."""
    private = upload_folder().parent
    return any(up.parent == private and up.name.startswith("session-") for up in path.parents)


@contextmanager
def arrived(entries: Entries) -> Iterator[Upload]:
    """The upload, which is removed if it is refused inside."""
    files = Upload(entries)
    try:
        if not files.files:
            raise InputError("No file arrived. Try it again.")
        yield files
    except Exception:
        files.remove()
        raise
