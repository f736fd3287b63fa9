"""Rows from JSON Lines, JSON or CSV, as people and spreadsheets really save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import chardet

from prunescope.core.errors import InputError
from prunescope.core.progress import ignore

NO_VALUE = ("null", "none", "nan", "na", "n/a")
"""How programs write a missing number, in lower case."""
# Unicode, and the code pages in which Windows saves plain text.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp874", "cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1259))),
)
_NOT_LATIN = re.compile(rb'[\x80-\xff]{2}[^\n,"]*')
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 30
_LONGEST_CELL = 10**7
_START_BYTES = 2**20  # a row's picture can come before its question
_JSON_KEY = re.compile(r'"([^"\n]{1,40})"\s*:')
_ONE_LINE_OBJECT = re.compile(r"(?m)^\{.+(?=\n\s*^\{|\s*\Z)")

Note = Callable[[str], None]
Rows = Iterator[tuple[int, dict[str, Any] | str]]
"""The line on which each row starts, and its cells by heading, or why they cannot be read."""


class NoHeaderError(InputError):
    """No row names the columns that are needed."""


@dataclass(frozen=True)
class Table:
    rows: list[tuple[int, dict[str, Any]]]
    """The line on which each row starts, and its filled cells under their standard names."""
    ignored: list[str]
    """Columns that have no standard name."""


def read_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    note: Note = ignore,
    skips: Callable[[dict[str, Any]], bool] = lambda _: False,
) -> Table:
    """The rows of a file, but for those that ``skips`` picks.

    ``columns`` gives each standard name's aliases. Letter case and spacing do not matter.
    """
    names = {plain(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}
    rows, ignored = [], dict[str, None]()
    for line, cells in text_rows(read_text(path, note), path, names, required):
        if isinstance(cells, str):
            raise bad_line(path, line, cells)
        row: dict[str, Any] = {}
        # An exact name wins over an alias, as where a file has both `text` and `body`.
        for key in sorted(cells, key=lambda key: plain(key) not in columns):
            if plain(key) not in names:
                ignored[key] = None
            elif (value := filled(cells[key])) is not None:
                row.setdefault(names[plain(key)], value)
        if skips(row):
            continue
        if missing := [name for name in required if name not in row]:
            raise bad_line(path, line, f"it has no {missing[0]}")
        rows.append((line, row))
    if not rows:
        raise InputError(f"{path.name!r} has no rows.")
    return Table(rows, [name for name in ignored if name.strip()])


def text_rows(text: str, path: Path, names: Mapping[str, str], required: Sequence[str]) -> Rows:
    """The rows of a text file. ``names`` gives the standard name of each `plain` heading."""
    if not text.strip():
        raise InputError(f"{path.name!r} is empty.")
    text = re.sub(r"(?m)^```\w*$", "", text)  # a fence, as pasted from a chat
    if header := _find_header(text, names, required):
        return _csv_rows(text, path, *header)
    lines = text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]
    if any(line.strip().startswith(("{", "[")) for line in lines):
        return _json_rows(text, path)
    wanted = " and ".join(", ".join(map(repr, required)).rsplit(", ", 1))
    raise NoHeaderError(f"{path.name!r} is neither JSON Lines nor a table with columns {wanted}.")


def seems_to_have(start: str, names: Mapping[str, str], required: Sequence[str]) -> bool:
    """Whether `text_rows` would find these columns, by the ``start`` of the text alone."""
    # JSON that is cut off cannot be parsed, but its keys can be seen.
    keys = _JSON_KEY.findall(start)
    if "format_version" in keys:  # one of our own results
        return False
    return bool(_find_header(start, names, required)) or is_header(keys, names, required)


def is_header(cells: Iterable[object], names: Mapping[str, str], required: Sequence[str]) -> bool:
    return {names.get(plain(str(cell))) for cell in cells} >= set(required)


def filled(cell: Any) -> Any:
    """A cell without spaces around it, or None if it is empty."""
    value = cell.strip() if isinstance(cell, str) else cell
    return None if value in ("", []) or value != value else value  # pandas writes NaN for none


def folded(text: str) -> str:
    """A name for comparing in any case. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text.casefold())


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def bad_line(path: Path, line: int, cause: object) -> InputError:
    return InputError(f"{path.name!r}, line {line}: {str(cause).rstrip('.')}.")


def read_text(path: Path, note: Note = ignore) -> str:
    return as_text(_read(path), path, note)


def read_start(path: Path) -> str:
    """A file's start, without a character that the cut may have split and so hide its encoding."""
    return as_text(_read(path, _START_BYTES).rstrip(bytes(range(128, 256))), path)


def as_text(content: bytes, path: Path, note: Note = ignore) -> str:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path.name!r} is a workbook or archive. Save it as CSV.")
    # Rows of English would outweigh the text that the encoding matters to.
    foreign = dict.fromkeys(found[0] for found in islice(_NOT_LATIN.finditer(content), 2000))
    sample = b"\n".join(foreign) or content
    guess = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)
    encoding = guess["encoding"] or "utf-8"
    if not encoding.lower().startswith(("utf", "ascii")):
        note(
            f"{path.name!r} is not in Unicode, and is read as {encoding}. "
            "If its text looks wrong, save it as UTF-8."
        )
    text = content.decode(encoding, "replace")
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path.name!r} is not text, or not in UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", "")).rstrip("\x1a")


def as_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    """A CSV with a BOM, so that Excel reads UTF-8, and no text that it would run as a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    csv.writer(text).writerows([inert(cell) for cell in row] for row in (header, *rows))
    return text.getvalue().encode("utf-8-sig", "replace")


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error


def _find_header(
    text: str, names: Mapping[str, str], required: Sequence[str]
) -> tuple[int, str] | None:
    """The header's line and separator. A title or a note may stand above it."""
    for number, line in enumerate(islice(io.StringIO(text), _LINES_ABOVE_HEADER), 1):
        if line.lstrip().startswith(("{", "[")) and '"' in line:
            return None
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                # With a colon it is a key of JSON, or a title.
                if is_header((cell for cell in cells if ":" not in cell), names, required):
                    return number, separator
    return None


def _csv_rows(text: str, path: Path, first: int, separator: str) -> Rows:
    csv.field_size_limit(_LONGEST_CELL)
    lines = io.StringIO(text).readlines()[first - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header, line = next(reader), first + 1
    if twice := [name for name in header if name.strip() and header.count(name) > 1]:
        raise bad_line(path, first, f"two columns are named {twice[0]!r}")
    for cells in reader:
        if "".join(lines[line - first : reader.line_num]).count('"') % 2 and "\n" in "".join(cells):
            raise bad_line(path, line, "a quotation mark is never closed")
        comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
        if any(cell.strip() for cell in cells) and cells != header and not comment:
            if any(cell.strip() for cell in cells[len(header) :]):
                cause = (
                    f"it has more cells than the header; put text with a {separator!r} in quotes"
                )
                yield line, cause
            else:
                yield line, dict(zip_longest(header, cells[: len(header)], fillvalue=""))
        line = first + reader.line_num


def _json_rows(text: str, path: Path) -> Rows:
    """Objects one after another, on one line or several, in a list or not."""
    between = re.compile(r"(?:[\s,\[\]]|(?:#|//).*)*")
    decoder, at, line = json.JSONDecoder(), 0, 1
    while True:
        skipped = between.match(text, at)
        start = skipped.end() if skipped else at
        if start == len(text):
            return
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = f"it is not JSON ({getattr(error, 'msg', error)})"
            if not (alone := _ONE_LINE_OBJECT.match(text, start)):
                raise bad_line(path, line, cause) from error
            yield line, cause
            at = alone.end()
            continue
        yield line, value if isinstance(value, dict) else "it is not a JSON object"
        line += text.count("\n", start, at)
