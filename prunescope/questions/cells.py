"""What the cells of one row say: its input, answers, options and boxes."""

import ast
import json
import math
import os
import re
import unicodedata
import warnings
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath
from string import ascii_uppercase
from typing import Any
from urllib.parse import unquote

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.layout import Box
from prunescope.core.local_paths import FILE_SUFFIXES
from prunescope.records.embedded import Embedded, noted, parquet_rows
from prunescope.records.questions import Source
from prunescope.records.tables import NO_VALUE, filled, folded, plain

_SPREADSHEET_ERROR = re.compile(r"NaN|#N/A|#NAME\?|#(?:DIV/0|VALUE|REF|NUM|NULL)!")

# Where public benchmarks keep their inputs.
_FOLDERS = ("images", "imgs", "png", "val2014", "train_images", "data", "VQA_RAD Image Folder")
_SUBTITLE_SUFFIXES = ".srt", ".vtt", ".ass", ".ssa"
# An id may stand for a file's name without its suffix. COCO pads it and adds a prefix.
_BY_ID = re.compile(rf"(?:coco_\w+_0*(\d+)|0+(\d+)|.+?)\.(?:{FILE_SUFFIXES})")


def text_of(cell: object) -> str:
    """A cell's text, with accents joined to their letters, and no lone surrogates."""
    text = "" if (value := filled(cell)) is None else str(value)
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def without_markers(text: str) -> str:
    """A question without the line that marks LLaVA's picture, which the model is given anyway."""
    return re.sub(r"(?m)\A(?:<(?:image|video)>\s*)+|\n<(?:image|video)>[ \t]*$", "", text).strip()


def id_of(cell: object) -> str:
    """pandas writes whole numbers as in 12.0 if their column has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", text_of(cell))


def group_name(given: object) -> str:
    """One spelling for a capability or source, however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", text_of(given)).casefold().split()).rstrip(".")


def as_list(cell: Any) -> list[Any] | None:
    """A list, or one that a cell spells as JSON, Python or NumPy do, or without quotes."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(cell))
        # NumPy leaves out the commas, and Python would join the texts.
        spelt = re.sub(r"""(?<=[^,\[\s]['"])\s+(?=['"])""", ", ", cell)
        with suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(spelt))
        if "," in cell:
            return list(cell[1:-1].split(","))
    return cell if isinstance(cell, list) else None


def inputs_of(cell: Any) -> list[Any]:
    """What names each of a row's inputs. Several are in a list, or between bars."""
    if (several := as_list(cell)) is not None:
        return several
    return list(map(str.strip, cell.split("|"))) if isinstance(cell, str) else [cell]


def answers_of(given: Any, metric: str) -> tuple[str, ...]:
    """A label is one answer. Only a list or a bar gives several."""
    # A label of ChartQA may look like a list, and is one answer all the same.
    if isinstance(given, str) and metric != "relaxed":
        spelt = as_list(given)
        given = given.split("|") if spelt is None else spelt
    answers = []
    for answer in given if isinstance(given, list) else [given]:
        answer = filled(answer.get("answer", answer) if isinstance(answer, dict) else answer)
        if not isinstance(answer, str | int | float | None):
            raise InputError("answers must be text, a number, or a list of those")
        if _SPREADSHEET_ERROR.fullmatch(text := text_of(answer)):
            raise InputError(f"the answer {text!r} is a spreadsheet's error. Mend it or empty it")
        answers.append(text)
    return tuple(filter(None, answers))


def seems_a_list(label: Any) -> bool:
    """Whether it is a few short parts between commas or semicolons."""
    if not isinstance(label, str) or "|" in label or as_list(label) is not None:
        return False
    parts = re.split(r"[;\n]|,(?!\d{3}\b)", label)
    return len(parts) > 1 and all(len(part.split()) <= 3 for part in parts)


def options_of(given: Any) -> tuple[str, ...]:
    """The options from A on, without letters of their own. One that is left out keeps its place."""
    if isinstance(given, dict):
        given = list(given.get("text") or (given[key] for key in sorted(given)))
    if (cells := as_list(given)) is None:
        cells = str(given).split("|") if given else []
    texts = list(map(text_of, cells))
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) > len(ascii_uppercase) or len(texts) == 1:
        raise InputError("options must be 2 to 26 texts, in a list or between bars")
    lettered = [
        re.fullmatch(rf"\(?{letter}[.):]\s*(.+)", text, re.DOTALL | re.IGNORECASE)
        for letter, text in zip(ascii_uppercase, texts, strict=False)
    ]
    return tuple(found[1] for found in lettered if found) if all(lettered) else tuple(texts)


def letter_of(label: str, options: tuple[str, ...], first: int | None, *, by_text: bool) -> str:
    """The right option's letter, from a letter, its text, or its number counted from ``first``.

    With ``by_text``, a label that is both a letter and an option's text means that option.
    """
    texts = [text.casefold() for text in options]
    letters = [letter for letter, text in zip(ascii_uppercase, options, strict=False) if text]
    lettered = re.fullmatch(r"\(?([A-Za-z])(?:[.):]|[.):]\s+(.+))?", label)
    if first is not None and (at := number_of(label)) is not None:
        if 0 <= at - first < len(options):
            return ascii_uppercase[at - first]
    elif by_text and label in options:
        return ascii_uppercase[options.index(label)]
    elif lettered and not lettered[2] and lettered[1].upper() in (letters or ascii_uppercase):
        return lettered[1].upper()
    elif label.casefold() in texts:
        return ascii_uppercase[texts.index(label.casefold())]
    elif lettered and lettered[1].upper() in letters:
        return lettered[1].upper()
    raise InputError(f"the answer {label!r:.60} is not one of the options")


def number_of(label: str) -> int | None:
    return int(float(label)) if re.fullmatch(r"[0-9]{1,2}(?:\.0)?", label) else None


def boxes_of(given: Any, *, sized: bool = False) -> tuple[Box, ...]:
    """Boxes as corners. With ``sized``, the last two numbers of each are its width and height."""
    try:
        parts = re.findall(r"""[^\s,;|()\[\]'"]+""", str(given))
        numbers = [float(part) for part in parts if part.lower() not in NO_VALUE]
        boxes = tuple(zip(*(numbers[edge::4] for edge in range(4)), strict=True))
        if sized:
            boxes = tuple((x, y, x + width, y + height) for x, y, width, height in boxes)
        if all(map(math.isfinite, numbers)) and all(a < c and b < d for a, b, c, d in boxes):
            return boxes
    except ValueError:
        pass
    raise InputError(f"a box must be x0, y0, x1, y1, with x0 < x1 and y0 < y1, not {given!r}")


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
