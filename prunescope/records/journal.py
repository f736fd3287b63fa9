"""A folder whose results are appended as they come, so that killed work goes on where it was."""

import dataclasses
import hashlib
import io
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from prunescope.core.errors import InputError
from prunescope.core.files import make_folder, read_versioned, write_json, writing_to
from prunescope.core.local_paths import paths_file
from prunescope.core.progress import Progress, tracked
from prunescope.records.tables import bad_line

RESULTS_FILE, TIMINGS_FILE = "results.jsonl", "timings.jsonl"
EARLIER_FOLDER = "earlier"
_NO_SETTINGS = ("format_version", "model", "embedder")  # a model is known by its fingerprint


_P = TypeVar("_P")
_E = TypeVar("_E")


class Journal(Generic[_E]):
    """A file with one entry to a line. It only grows, so no finished work is ever lost."""

    def __init__(self, path: Path, kind: type[_E], key: Callable[[_E], Hashable]) -> None:
        """``key`` gives all that an entry depends on. Of entries with one key, the first counts."""
        self._path, self._key = path, key
        self._format: TypeAdapter[_E] = TypeAdapter(kind)
        self.entries: dict[Hashable, _E] = {}
        self._whole = 0
        with path.open("rb") if path.exists() else io.BytesIO() as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):  # it was cut off by a kill
                    break
                try:
                    entry = self._format.validate_json(line)
                except ValidationError as error:
                    raise bad_line(path, number, "it is damaged; delete it to redo it") from error
                self.entries.setdefault(key(entry), entry)
                self._whole += len(line)

    def extend(
        self,
        entries: Iterable[_E | None],
        task: str,
        count: int,
        report: Callable[[Progress], None],
    ) -> None:
        """Write each of ``count`` entries as it comes. None stands for one that failed."""
        self._append(b"")
        for entry in tracked(entries, task, count, "answers", report):
            if entry:
                self._append(self._format.dump_json(entry) + b"\n")
                self.entries.setdefault(self._key(entry), entry)

    def _append(self, line: bytes) -> None:
        with writing_to(self._path), self._path.open("ab") as file:
            file.truncate(self._whole)
            file.write(line)
        self._whole += len(line)


@contextmanager
def lock_folder(
    file: Path,
    plan: _P,
    noun: str,
    outputs: Sequence[str],
    work: str | None = None,
    free: Sequence[str] = (),
) -> Iterator[None]:
    """Lock the folder of ``file`` for ``plan``, which will write ``outputs`` there.

    Any results and timings, or files that match ``work``, must come from a plan that is equal in
    all but its ``free`` fields.
    """
    make_folder(folder := file.parent)
    given: Any = plan
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout as error:
            raise InputError(f"Another process is working in {str(folder)!r}.") from error
        patterns = [work] if work else ["results*.jsonl", TIMINGS_FILE]
        begun = [path for one in patterns for path in folder.glob(one) if path.stat().st_size]
        # A plan that failed before its first answer, as for a mistyped model, holds no claim.
        if file.exists() and begun:
            stored = read_versioned(file, type(plan), noun, given.format_version)
            ignored = (*_NO_SETTINGS, *free)
            if differing := list(_differences(stored, plan, ignored)):
                raise _refusal(folder, noun, differing)
        elif not file.exists() and (
            taken := [
                *(name for name in outputs if (folder / name).exists()),
                *(p.name for p in begun),
            ]
        ):
            raise InputError(f"{str(folder)!r} holds another {taken[0]}. Choose another --out.")
        write_json(file, plan)  # again on resuming, as the inputs may have moved
        yield


@contextmanager
def keep_earlier(folder: Path, main: str, *others: str) -> Iterator[None]:
    """Copy a finished result to `earlier`, where it stays unless the new ``main`` is equal."""
    names = [main, *others, *(paths_file(folder / name).name for name in (main, *others))]
    before = (folder / main).read_bytes() if (folder / main).is_file() else None
    if before is None:
        yield
        return
    make_folder(kept := folder / EARLIER_FOLDER / hashlib.sha256(before).hexdigest()[:8])
    with writing_to(kept):
        for name in names:
            if (folder / name).is_file() and not (kept / name).exists():
                shutil.copy2(folder / name, kept)
    yield
    if (folder / main).read_bytes() == before:
        shutil.rmtree(kept)
        with suppress(OSError):  # it holds others
            kept.parent.rmdir()


def _refusal(folder: Path, noun: str, names: Sequence[str]) -> InputError:
    if "rules" in names:
        return InputError(
            f"The {noun} in {str(folder)!r} was begun under earlier marking rules. It still opens, "
            "with its own marks. To go on, run the same command with a new --out."
        )
    if "model_fingerprint" in names:
        return InputError(
            f"The {noun} in {str(folder)!r} was begun with another model, or its weights or "
            "configuration have changed. Use that model to resume it, or choose another --out."
        )
    return InputError(
        f"{str(folder)!r} holds a {noun} with other settings ({', '.join(names)}). "
        "Give those to resume it, or choose another --out."
    )


def _differences(stored: Any, given: Any, ignored: Sequence[str]) -> Iterator[str]:
    for name in (field.name for field in dataclasses.fields(given) if field.name not in ignored):
        old, new = getattr(stored, name), getattr(given, name)
        if dataclasses.is_dataclass(new):
            yield from _differences(old, new, ignored)
        elif old != new:
            yield name
