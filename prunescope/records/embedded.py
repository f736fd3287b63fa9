"""Pictures inside a table's file: noted by their place, and read one at a time."""

import base64
import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError, one_line
from prunescope.records.questions import Place

# How JPEG, PNG, GIF, WebP, BMP and TIFF begin. JSON may put a backslash before a slash.
_STARTS = r"(?:\\?/9j\\?/|iVBORw0K|R0lGOD|UklGR|Qk[0-3]|SUkqA|TU0AK)"
_BASE64 = rf"(?:data:[\w\\/]+;base64,)?{_STARTS}[A-Za-z0-9+/\\]{{40,}}(?<!\\)=*"
_IN_BYTES, _IN_TEXT = re.compile(_BASE64.encode()), re.compile(_BASE64)
_NOTED = re.compile(r"embedded-(\d+)-(\d+)-([0-9a-f]+)")
_BATCH, _BUFFER = 16, 2**20


@dataclass(frozen=True)
class Embedded:
    file: str
    place: Place


def without_pictures(path: Path) -> bytes:
    """A text file's content, with a short note for `noted` in place of each picture."""
    parts, offset = [], 0

    def note(found: re.Match[bytes]) -> bytes:
        return f"embedded-{offset + found.start()}-{len(found[0])}-{_checksum(found[0])}".encode()

    with path.open("rb", buffering=_BUFFER) as file:
        for line in file:
            parts.append(_IN_BYTES.sub(note, line))
            offset += len(line)
    return b"".join(parts)


def noted(cell: str, path: Path) -> Embedded | None:
    if found := _NOTED.fullmatch(cell):
        return Embedded(str(path.resolve()), Place(int(found[1]), "", int(found[2]), found[3]))
    if _IN_TEXT.match(cell):
        raise InputError("pictures in base64 need a text file in UTF-8")
    return None


def is_parquet(path: Path) -> bool:
    with _reading(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parquet_columns(path: Path) -> list[str]:
    import pyarrow.parquet as pq

    with _reading(path):
        return list(pq.read_schema(path).names)


def parquet_rows(path: Path) -> Iterator[dict[str, Any]]:
    """The rows, with an `Embedded` in place of each picture."""
    name = str(path.resolve())

    def light(cell: Any, row: int, column: str, item: int = 0) -> Any:
        if content := _content(cell):
            return Embedded(name, Place(row, column, checksum=_checksum(content), item=item))
        if isinstance(cell, list):
            return [light(one, row, column, at) for at, one in enumerate(cell)]
        return cell

    with _reading(path):
        for row, cells in _rows_from(path, 0, None):
            yield {column: light(cell, row, column) for column, cell in cells.items()}


def read_embedded(path: Path, place: Place) -> bytes:
    with _reading(path):
        if place.column:
            cell = _cursors[place.column].cell(path, place)
            return _content(cell[place.item] if isinstance(cell, list) else cell) or b""
        with path.open("rb") as file:
            file.seek(place.start)
            return _decoded(file.read(place.length))


class _Cursor:
    """Parquet is read from the start of a row group, so go on from the last cell if possible."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source: object = None
        self._rows: Iterator[tuple[int, dict[str, Any]]] = iter(())
        self._next, self._last = 0, None

    def cell(self, path: Path, place: Place) -> Any:
        status = path.stat()
        source = path, status.st_mtime_ns, status.st_size, place.column
        with self._lock:
            if source == self._source and place.start == self._next - 1:
                return self._last
            if source != self._source or not 0 <= place.start - self._next <= 64 * _BATCH:
                self._rows = _rows_from(path, place.start, [place.column])
            self._source = None  # until it is known that the rows have not failed or ended
            for row, cells in self._rows:
                if row == place.start:
                    self._source, self._next, self._last = source, row + 1, cells[place.column]
                    return self._last
        return None


_cursors = defaultdict[str, _Cursor](_Cursor)


def _rows_from(
    path: Path, first: int, columns: list[str] | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=_BUFFER, pre_buffer=False) as file:
        row = 0
        for group in range(file.num_row_groups):
            if row + (count := file.metadata.row_group(group).num_rows) <= first:
                row += count
                continue
            for batch in file.iter_batches(_BATCH, [group], columns, use_threads=False):
                pa.default_memory_pool().release_unused()  # it would keep pages that were read
                if row + len(batch) > first:
                    yield from enumerate(batch.to_pylist(), row)
                row += len(batch)


def _content(cell: Any) -> bytes | None:
    cell = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
    cell = cell.get("bytes") if isinstance(cell, dict) else cell
    if isinstance(cell, str) and _IN_TEXT.match(cell):
        return _decoded(cell.encode())
    return cell if isinstance(cell, bytes) else None


def _decoded(text: bytes) -> bytes:
    """JSON may hold line breaks as escapes, and padding is often left off."""
    return base64.b64decode(text.rpartition(b",")[2].replace(b"\\n", b"") + b"==")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        raise InputError(f"Cannot read {str(path)!r}: {cause}.") from error
