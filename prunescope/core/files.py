"""Atomic writes, a file's hash, and JSON files that carry a ``format_version``."""

import hashlib
import json
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from prunescope.core.errors import InputError, WriteError, one_line
from prunescope.core.local_paths import Aliases, Originals, paths_file

FilePath = str | PathLike[str]
_T = TypeVar("_T")


def as_path(what: str, given: object) -> Path:
    if not isinstance(given, str | PathLike) or given == "":
        raise InputError(f"{what} must be a path, not {given!r:.60}.")
    return Path(given).expanduser()


def read_json(path: FilePath, noun: str) -> Any:
    file = as_path(f"The {noun}", path)
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {noun} {file.name!r}: {one_line(error)}.") from error


def read_versioned(path: FilePath, kind: type[_T], noun: str, version: int) -> _T:
    """A file of that format ``version`` or an earlier one, with any local paths put back."""
    return validated(
        read_json(path, noun), Path(path).name, kind, noun, version, read_originals(path)
    )


def read_originals(path: FilePath) -> Originals:
    """What a stored file's aliases stand for. A file that was shared has come without them."""
    with suppress(OSError, ValueError):
        return TypeAdapter(Originals).validate_json(
            paths_file(Path(path).expanduser()).read_bytes()
        )
    return {}


def validated(
    fields: Any,
    name: str,
    kind: type[_T],
    noun: str,
    version: int,
    originals: Originals | None = None,
) -> _T:
    """The JSON ``fields`` of the file ``name``, as a ``kind``."""
    found = fields.get("format_version") if isinstance(fields, dict) else None
    if found is None:
        raise InputError(f"{name!r} is not a {noun}: it has no format_version.")
    if found not in range(1, version + 1):
        raise InputError(
            f"{name!r} has format version {found!r}, and this prunescope reads up to version "
            f"{version}. Upgrade prunescope to open it."
        )
    try:
        return TypeAdapter(kind).validate_python(fields, context=originals)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"{name!r} is damaged at {where}: {fault['msg']}.") from error


def write_json(path: FilePath, value: object, kind: Any = None, indent: int | None = 1) -> None:
    """Write ``value`` as a ``kind``, and any local paths that it holds to a file of their own."""
    aliases, file = Aliases(), as_path("The file to write", path)
    adapter: TypeAdapter[object] = TypeAdapter(kind or type(value))
    content = adapter.dump_json(value, indent=indent, by_alias=True, context=aliases) + b"\n"
    write_atomically(file, content)
    write_originals(file, aliases.originals())


def write_originals(path: FilePath, originals: Originals) -> None:
    local = paths_file(file := Path(path).expanduser())
    if originals and file.is_file():
        write_atomically(local, json.dumps(originals, indent=1).encode())
    elif local.exists():
        with writing_to(local):
            local.unlink()


def write_atomically(path: FilePath, content: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one, and never part of either."""
    file = as_path("The file to write", path)
    with writing_to(file):
        if file.exists() and not file.is_file():  # a pipe or device cannot be replaced
            file.write_bytes(content)
            return
        target = file.resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    """Make a folder, and test that it is writable, which is worth knowing before long work."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Report any failure of the file system as a `WriteError` about ``path``."""
    try:
        yield
    except OSError as error:
        first = error.__cause__ if isinstance(error, WriteError) and error.__cause__ else error
        cause = getattr(first, "strerror", None) or one_line(first)
        raise WriteError(f"Cannot write to {str(path)!r}: {cause}.") from first


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
