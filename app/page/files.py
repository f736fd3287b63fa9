"""The files that visitors upload. Each goes once its session no longer needs it."""

import os
import re
import shutil
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.files import FilePath

_UNCLAIMED_SECONDS, _TIDY_SECONDS = 3600, 600
_LONGEST_NAME = 60  # characters, of up to four bytes each


@contextmanager
def private_storage() -> Iterator[None]:
    """Give Gradio a folder that only this account can read, and that goes with the server."""
    outer = os.environ.get("GRADIO_TEMP_DIR")
    if outer:
        Path(outer).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", "prunescope-", outer, ignore_cleanup_errors=True) as root:
        (served := Path(root).resolve() / "served").mkdir()
        os.environ["GRADIO_TEMP_DIR"] = str(served)
        closed = threading.Event()
        threading.Thread(target=_keep_tidying, args=(served, closed), daemon=True).start()
        try:
            yield
        finally:
            closed.set()
            os.environ["GRADIO_TEMP_DIR"] = outer or ""


class Folder:
    """Removed by `remove`, or when nothing refers to it any more."""

    def __init__(self) -> None:
        # Beside Gradio's own folder, whose files it sends to whoever knows their path.
        self.path = Path(tempfile.mkdtemp(prefix="session-", dir=Path(get_upload_folder()).parent))
        self._originals: list[tuple[Path, os.stat_result]] = []
        self.remove = weakref.finalize(self, _remove, self.path, self._originals)


class Upload(Folder):
    """Gradio stores each file apart, under a changed name. Here they lie together, as they came."""

    def __init__(self, entries: list[dict[str, Any]] | None) -> None:
        super().__init__()
        self.files: list[Path] = []
        seen = Counter[str]()
        for entry in entries or []:
            original = Path(entry["path"]).resolve()
            if original.parent.parent != Path(get_upload_folder()) or not original.is_file():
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

    def checked(self) -> list[Path]:
        size = sum(status.st_size for _, status in self._originals)
        limits.UPLOAD_BYTES.check(size, "The upload has")
        return self.files


def link_or_copy(original: FilePath, target: FilePath) -> None:
    try:
        os.link(original, target)
    except OSError:  # another file system, or one without links
        shutil.copyfile(original, target)


def _keep_tidying(served: Path, closed: threading.Event) -> None:
    """Removes the uploads that no session claimed, as when a tab closed before all had arrived."""
    while not closed.wait(_TIDY_SECONDS):
        for file in served.glob("*/*"):
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - _UNCLAIMED_SECONDS:
                    file.unlink()
                    file.parent.rmdir()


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
