"""Finds the input that a cell names."""

import os
import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.local_paths import FILE_SUFFIXES
from prunescope.questions.cells import id_of, inputs_of
from prunescope.records.embedded import Embedded, noted, parquet_rows
from prunescope.records.questions import Source
from prunescope.records.tables import filled, folded, plain

# Where public benchmarks keep their inputs.
_FOLDERS = ("images", "imgs", "png", "val2014", "train_images", "data", "VQA_RAD Image Folder")
_SUBTITLE_SUFFIXES = ".srt", ".vtt", ".ass", ".ssa"
# An id may stand for a file's name without its suffix. COCO pads it and adds a prefix.
_BY_ID = re.compile(rf"(?:coco_\w+_0*(\d+)|0+(\d+)|.+?)\.(?:{FILE_SUFFIXES})")


class NotFoundError(InputError):
    """A file that is in none of the places that were tried."""


class Finder:
    """Looks under ``root`` first, and then beside the question file ``table``."""

    def __init__(
        self,
        table: Path,
        root: Path | None,
        by_index: dict[str, Any],
        within: Path | None = None,
        subtitles: Path | None = None,
    ) -> None:
        """With ``within``, nothing outside that folder is found."""
        self._within = within and within.resolve()
        if root and not root.exists():
            raise InputError(f"--media-root: there is no file or folder {str(root)!r}.")
        if subtitles and not subtitles.is_dir():
            raise InputError(f"--subtitles: there is no folder {str(subtitles)!r}.")
        self._subtitles = subtitles
        folder = table.resolve() if table.is_dir() else table.resolve().parent
        self._table, self._by_index = table, by_index
        self._roots = [root.resolve(), folder] if root else [folder]
        # On the hub, GQA's pictures lie beside its questions.
        self._beside = root or Path(re.sub(r"_instructions$", "_images", str(folder)))
        self._has_pictures = bool(root) or self._beside != folder
        self._listing, self.path = cache(_listing), cache(self._path)

    def sources(self, cell: Any) -> list[Source]:
        limits.PICTURES.check(len(several := inputs_of(cell)), "it has")
        return [source for one in several if (source := self._source(one))]

    def subtitles(self, cell: Any, media: str) -> str | None:
        """The file that a cell names, or else any in their folder that is named as the clip is."""
        if isinstance(cell, str) and Path(cell).suffix.lower() in _SUBTITLE_SUFFIXES:
            return self.path(cell)
        if not self._subtitles:
            return None
        names = ((Path(media).stem + suffix,) for suffix in _SUBTITLE_SUFFIXES)
        found = (self._alike(self._subtitles, name) for name in names)
        return next((str(path.resolve()) for path in found if path), None)

    def _source(self, cell: Any) -> Source | None:
        found = self._one(cell)
        if isinstance(found, str) and id_of(found) in self._by_index:
            held = self._by_index[id_of(found)]
            held = self._one(inputs_of(held)[0])
            found = held if isinstance(held, Embedded) else found
        if isinstance(found, str) and found:
            try:
                return Source(self.path(found))
            except NotFoundError:
                if not (found := self._in_parquet.get(found)):
                    raise
        return Source(found.file, found.place) if isinstance(found, Embedded) else None

    def _one(self, cell: Any) -> Embedded | str | None:
        cell = filled(cell.get("path") if isinstance(cell, dict) else cell)
        if isinstance(cell, int | float):
            return id_of(cell)
        if isinstance(cell, str):
            return noted(cell, self._table) or cell
        if cell is None or isinstance(cell, Embedded):
            return cell
        raise InputError(f"a file must be given by its path, not as {cell!r:.60}")

    def _path(self, given: str) -> str:
        """A path from Windows or an address is also looked for without its leading parts."""
        address = re.match(r"(?:https?|file)://([^?#]*)", given)
        name = unquote(address[1]) if address else given
        with suppress(OSError, ValueError, RuntimeError):
            for root in self._roots:
                if self._allows(path := root / Path(name).expanduser()) and path.exists():
                    return str(path.resolve())
            windows = PureWindowsPath(name)
            elsewhere = len(self._roots) > 1 or self._within
            moved = address or windows.drive or (elsewhere and windows.root)
            for start in range(1, len(windows.parts)) if moved else [0]:
                for root in self._roots:
                    for inner in ((), *zip(_FOLDERS)):
                        if found := self._alike(root, (*inner, *windows.parts[start:])):
                            return str(found.resolve())
        unfetched = " (an address is never fetched)" if address else ""
        raise NotFoundError(f"there is no file or folder {given!r:.200}{unfetched}")

    def _alike(self, folder: Path, parts: tuple[str, ...]) -> Path | None:
        for part in parts:
            names = self._listing(folder)
            if not (name := part if part == ".." else names.get(part) or names.get(folded(part))):
                return None
            if not self._allows(folder := folder / name):
                return None
        return folder

    def _allows(self, path: Path) -> bool:
        return not self._within or path.resolve().is_relative_to(self._within)

    @cached_property
    def _in_parquet(self) -> dict[str, Embedded]:
        """Pictures by id, from the Parquet files of the media root."""
        files = [self._beside] if self._beside.is_file() else self._beside.glob("*.parquet")
        pictures: dict[str, Embedded] = {}
        for file in sorted(files) if self._has_pictures else []:
            for row in parquet_rows(file):
                ids = [cell for key, cell in row.items() if plain(key) in ("id", "imageid")]
                held = [cell for cell in row.values() if isinstance(cell, Embedded)]
                pictures |= {id_of(one): held[0] for one in ids if held}
        return pictures


def _listing(folder: Path) -> dict[str, str]:
    """Each name in a folder: under itself, `folded`, and under the id that it stands for."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208 - much faster
    listing = {folded(name): name for name in names} | {name: name for name in names}
    by_id = [(found, name) for name in names if (found := _BY_ID.fullmatch(folded(name)))]
    for found, name in by_id:
        listing.setdefault(found[0].removesuffix(".gz").rpartition(".")[0], name)
    for found, name in by_id:
        listing.setdefault(found[1] or found[2] or name, name)
    return listing
