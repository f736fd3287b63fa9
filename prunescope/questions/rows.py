"""The rows of a question file, whatever its format."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, time
from itertools import chain
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError, one_line
from prunescope.questions.columns import REQUIRED, Cells, Columns
from prunescope.records.embedded import is_parquet, parquet_columns, parquet_rows, without_pictures
from prunescope.records.tables import (
    NoHeaderError,
    Rows,
    as_text,
    bad_line,
    filled,
    is_header,
    plain,
    read_start,
    seems_to_have,
    text_rows,
)

SHARD = re.compile(r"-\d+-of-\d+.*")
NAME_THEM = "Name them with --column media=NAME or --column question=NAME."
_DEEPEST = 4


def read_rows(
    path: Path, columns: Columns, note: Callable[[str], None]
) -> list[tuple[int, Cells | str]]:
    """A file's rows by their lines, or by their count where a format has no lines."""
    try:
        rows = list(_rows(path, columns, note))
    except NoHeaderError as error:
        raise InputError(f"{error} {NAME_THEM}") from error
    # Rows that hold rows, such as a clip with its questions, are counted in place of lines.
    cells = [row for _, row in rows]
    if (len(cells) == 1 or not any(_is_row(row, columns) for row in cells)) and (
        inner := [one for row in cells for one in _nested(row, columns)]
    ):
        rows = list(enumerate([*inner, *(row for row in cells if isinstance(row, str))], 1))
    if not rows:
        raise InputError(f"{path.name!r} has no rows.")
    return [(line, row if isinstance(row, str) else dict(_flat(row))) for line, row in rows]


def seems_to_hold_questions(path: Path) -> bool:
    """Whether a file has the columns of questions. Of text or Parquet, only the start is read."""
    names = Columns(None).names
    try:
        if is_parquet(path):
            return is_header(parquet_columns(path), names, REQUIRED)
        if is_workbook(path):
            return any(workbook_rows(path, names, REQUIRED))
        return seems_to_have(read_start(path), names, REQUIRED)
    except InputError:
        return False


def shard_pattern(name: str) -> str:
    """What stands for all the Parquet files of this one's split."""
    return SHARD.sub("-*.parquet", name)


def _rows(path: Path, columns: Columns, note: Callable[[str], None]) -> Rows:
    if shards := _shards(path):
        return enumerate(chain.from_iterable(map(parquet_rows, shards)), 1)
    if is_parquet(path):
        pattern = shard_pattern(path.name)
        if pattern != path.name and (count := len(_shards(path.with_name(pattern)))) > 1:
            note(f"{path.name!r} is one of {count} parts. Give {pattern!r}, in quotes, for all.")
        return enumerate(parquet_rows(path), 1)
    if is_workbook(path):
        return workbook_rows(path, columns.names, REQUIRED)
    return text_rows(as_text(without_pictures(path), path, note), path, columns.names, REQUIRED)


def _shards(path: Path) -> list[Path]:
    """The Parquet files that a folder or a pattern stands for."""
    if not path.is_dir():
        return sorted(path.parent.glob(path.name)) if "*" in path.name else []
    shards = sorted(path.glob("*.parquet"))
    if len(splits := {shard_pattern(shard.name): 1 for shard in shards}) > 1:
        raise InputError(f"{path.name!r} holds several splits. Give one of: {', '.join(splits)}.")
    return shards


def _nested(whole: Any, columns: Columns, depth: int = 0) -> list[Cells | str]:
    """The rows inside one JSON object: in a list under some key, or each under its id."""
    if not isinstance(whole, dict) or depth > _DEEPEST:
        return []
    if _is_row(whole, columns) and "media" in columns.used(whole).values():
        return []
    lists = {
        key: rows
        for key, items in whole.items()
        if isinstance(items, list) and (rows := _rows_among(items, columns, depth))
    }
    if lists:
        # With several lists, such as train and test, --where split=test picks one.
        return [
            ({"split": key} if len(lists) > 1 else {}) | _with_parent(row, whole, columns)
            if isinstance(row, dict)
            else "it is not a JSON object"
            for key, rows in lists.items()
            for row in rows
        ]
    if _is_row(whole, columns):
        return []
    if any(_is_row(value, columns) for value in whole.values()):
        return [{"id": key} | row for key, row in whole.items() if isinstance(row, dict)]
    return [row for value in whole.values() for row in _nested(value, columns, depth + 1)]


def _rows_among(items: list[Any], columns: Columns, depth: int) -> list[Any]:
    if any(_is_row(item, columns) for item in items):
        return items
    return [row for item in items for row in _nested(item, columns, depth + 1)]


def _is_row(value: Any, columns: Columns) -> bool:
    return isinstance(value, dict) and any(
        columns.names.get(plain(key)) == "question" and not isinstance(cell, dict | list)
        for key, cell in _flat(value)
    )


def _with_parent(row: Cells, parent: Cells, columns: Columns) -> Cells:
    """A row that names no input takes that from its parent, with any group that it lacks."""
    own = {columns.names.get(plain(key)) for key, _ in _flat(row)} - {None}
    if "media" in own:
        return row
    return {
        key: cell
        for key, cell in parent.items()
        if columns.names.get(plain(key)) not in {*own, "answers", "options"}
        if not (isinstance(cell, list) and cell and isinstance(cell[0], dict))
    } | row


def _flat(cells: Cells, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An inner object's values are columns too, named as in `types.structural`."""
    for key, value in cells.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _flat(value, f"{prefix}{key}.")


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def workbook_rows(path: Path, names: Mapping[str, str], required: Sequence[str]) -> Rows:
    """The rows of the first sheet that has a header. The arguments are those of `text_rows`."""
    for sheet in _sheets(path):
        header: list[str] = []
        for number, cells in enumerate(sheet, 1):
            if not header and is_header(cells, names, required):
                header = cells
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise bad_line(path, number, f"two columns are named {twice[0]!r}")
            elif header and cells != header and any(map(filled, cells)):
                yield number, dict(zip(header, cells + [""] * len(header), strict=False))
        if header:
            return
    raise NoHeaderError(
        f"No sheet of {path.name!r} has columns {' and '.join(map(repr, required))}."
    )


def _sheets(path: Path) -> list[list[list[str]]]:
    from openpyxl import load_workbook

    try:
        # It warns of styles and validation rules, which do not matter here.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets: list[Any] = load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs store too small a size
            return [[list(map(_shown, row)) for row in sheet.iter_rows()] for sheet in sheets]
    except Exception as error:  # of zipfile, of the XML parser, or openpyxl's own
        cause = f"is not a workbook that can be read ({one_line(error)})"
        raise InputError(f"{path.name!r} {cause}. Save it as CSV.") from error


def _shown(cell: Any) -> str:
    """As its author saw it: a typed 5% is stored as 0.05."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{100 * value:.12g}%"
        if set(cell.number_format) == {"0"}:
            return f"{value:0{len(cell.number_format)}.0f}"
        return f"{value:.15g}"
    if isinstance(value, datetime | time):
        return str(value).removesuffix(" 00:00:00").removesuffix(":00")
    return "" if value is None else str(value)
