"""Keeps the names of folders, which are often those of patients, out of files that are shared.

A field of one of these types is stored under an alias. What the aliases stand for goes into a
hidden file beside the stored one, and is put back when the two are read together.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, PlainSerializer, TypeAdapter

LOCAL_MODEL = "a local model"
FILE_SUFFIXES = (
    "jpg|jpeg|png|webp|bmp|gif|tiff?|heic|avif|mp4|mkv|webm|mov|avi|dcm|nii|nii.gz|nrrd|mha|pdf"
)
_FILE = re.compile(
    rf"(?i).*\.({FILE_SUFFIXES}|mhd|nhdr|hdr|np[yz]|zip|tar|t?gz|json|parquet|srt|vtt)"
)
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?(?:\1(?!\w)|$)""")
_FROM_A_PATH_ON = re.compile(r"(?<![^\s(=:\[])(?:[A-Za-z]:|~|\.*)[\\/]\S.*")
_T = TypeVar("_T")

Originals = dict[str, dict[str, str]]
"""For each kind of field: what each alias stands for."""


class Aliases:
    """The names that stand for paths in one stored file. No two things get the same one."""

    def __init__(self) -> None:
        self._given = defaultdict[str, dict[str, str]](dict)
        self._uses = Counter[tuple[str, str]]()

    def of(self, kind: str, original: str, alias: str) -> str:
        if original not in (given := self._given[kind]):
            self._uses[kind, alias] += 1
            count = self._uses[kind, alias]
            numbered = f"{count}/{alias}" if kind in ("paths", "names") else f"{alias} ({count})"
            given[original] = alias if count == 1 else numbered
        return given[original]

    def originals(self) -> Originals:
        changed = (
            (kind, {alias: own for own, alias in given.items() if alias != own})
            for kind, given in self._given.items()
        )
        return {kind: found for kind, found in changed if found}


def paths_file(file: Path) -> Path:
    """Where the originals of a stored file's aliases lie."""
    return file.with_name(f".{file.name}.local")


def as_shared(value: _T) -> _T:
    """A copy with the aliases in place of the originals, to make reports from."""
    adapter = TypeAdapter(type(value))
    return adapter.validate_json(adapter.dump_json(value, by_alias=True, context=Aliases()))


def shared_model(name: str) -> str:
    """A hub id as it is, and a model's folder without its name."""
    return LOCAL_MODEL if _is_absolute(name) else name


def _is_absolute(text: str) -> bool:
    return bool(PureWindowsPath(text).root)  # which reads the paths of every system


def _shared_path(path: str) -> str:
    if not _is_absolute(path):  # it is an alias already
        return path
    return Path(path).name if Path(path).is_file() else _shared_name(path)


def _shared_name(name: str) -> str:
    return PureWindowsPath(name).name if _FILE.fullmatch(name) else "folder"


def _shared_text(text: str) -> str:
    """Of what a message quotes, only files' names stay. It ends where it gives a bare path."""

    def shared(quoted: re.Match[str]) -> str:
        inner = quoted[0].strip(quoted[1])
        return repr(_shared_name(inner) if _FILE.fullmatch(inner) else "…")

    return _FROM_A_PATH_ON.sub("…", _QUOTED.sub(shared, text))


def _hiding(kind: str, shared: Callable[[str], str]) -> PlainSerializer:
    def hide(text: str, info: Any) -> str:
        return info.context.of(kind, text, shared(text)) if info.context else shared(text)

    return PlainSerializer(hide, when_used="json")


def _restoring(kind: str) -> AfterValidator:
    def restore(text: str, info: Any) -> str:
        return str((info.context or {}).get(kind, {}).get(text, text))

    return AfterValidator(restore)


LocalPath = Annotated[str, _hiding("paths", _shared_path), _restoring("paths")]
"""The absolute path of a file or folder."""
LocalName = Annotated[str, _hiding("names", _shared_name), _restoring("names")]
"""What a file or folder is called among others."""
MaskPath = Annotated[
    str, _hiding("paths", lambda path: "mask" if _is_absolute(path) else path), _restoring("paths")
]
"""A mask is often named after the folder of its scan."""
PassageId = Annotated[
    str, _hiding("names", lambda id: re.sub(r"^[^#]*/(?=.*#)", "", id)), _restoring("names")
]
"""It may start with the path of the passage's file."""
ModelName = Annotated[str, _hiding("models", shared_model), _restoring("models")]
LocalText = Annotated[str, _hiding("texts", _shared_text), _restoring("texts")]
"""A message that may quote a path."""
