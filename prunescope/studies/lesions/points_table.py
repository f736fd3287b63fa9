"""A table of lesions' coordinates, with its numbers as spreadsheets write them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError
from prunescope.media.masks.points import DEFAULT_DIAMETER, parse_points
from prunescope.records.run import Point
from prunescope.records.tables import NO_VALUE, bad_line, read_table

_COLUMNS = {
    "scan": (
        *("seriesuid", "series instance uid", "series", "media", "file", "filename", "path"),
        *("image", "case", "case id", "scan id", "patient", "patient id"),
    ),
    "x": ("coordX", "x mm"),
    "y": ("coordY", "y mm"),
    "z": ("coordZ", "z mm"),
    "diameter": ("diameter mm", "size", "size mm", "d"),
    "system": ("coordinate system", "coordinates", "convention"),
}
_THOUSANDS_OR_NOT = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_points(path: Path, note: Callable[[str], None]) -> dict[str, list[Point]]:
    """By the name of their scan."""
    rows = read_table(path, _COLUMNS, ["scan", "x", "y", "z"], note, _is_units).rows
    numbers = [
        [_bare(row.get(name, "")) for name in ("x", "y", "z", "diameter")] for _, row in rows
    ]
    marks = _decimal_marks(cell for cells in numbers for cell in cells)
    points, sizeless = defaultdict[str, list[Point]](list), 0
    for (line, row), cells in zip(rows, numbers, strict=True):
        if cells[-1] in ("", "-", *NO_VALUE):
            cells, sizeless = cells[:-1], sizeless + 1
        try:
            [(x, y, z, diameter)] = parse_points([[_with_point(cell, marks) for cell in cells]])
            if (system := str(row.get("system", "LPS")).upper()) not in ("LPS", "RAS"):
                raise InputError(f"the coordinate system must be LPS or RAS, not {system!r:.60}")
        except InputError as error:
            raise bad_line(path, line, error) from error
        x, y = (0 - x, 0 - y) if system == "RAS" else (x, y)
        points[str(row["scan"]).replace("\\", "/")].append((x, y, z, diameter))
    if sizeless:
        note(f"Points with no diameter, for which {DEFAULT_DIAMETER:g} mm is assumed: {sizeless}.")
    return dict(points)


def _is_units(row: dict[str, Any]) -> bool:
    """Whether it is a row of units, which has no number. Other lengths than mm are refused."""
    units = [str(row.get(axis, "")).lower().strip("[]() ").removeprefix("in ") for axis in "xyz"]
    if other := [unit for unit in units if re.fullmatch(r"c?m|px|pixels?|vox(els?)?", unit)]:
        raise InputError(f"The points are in {other[0]}. Give the patient's coordinates in mm.")
    return any(unit not in ("", *NO_VALUE) for unit in units) and not re.search(
        r"\d", "".join(units)
    )


def _bare(cell: object) -> str:
    """Without spaces or its unit, and with any minus sign in front."""
    text = unicodedata.normalize("NFKC", str(cell)).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"mm$|(?<=\d) (?=\d{3}(?!\d))", "", text).strip()
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Of the numbers that leave no doubt."""
    clear = (cell for cell in cells if not _THOUSANDS_OR_NOT.fullmatch(cell))
    return {marks[-1] for cell in clear if (marks := re.findall(r"[.,](?=\d)", cell))}


def _with_point(cell: str, marks: set[str]) -> str:
    if doubt := _THOUSANDS_OR_NOT.fullmatch(cell):
        if marks and doubt[1] not in marks:
            return cell.replace(doubt[1], "")
        if doubt[1] == "," and marks != {","}:
            readings = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
            raise InputError(f"{cell!r} could be {readings}. Write one of those")
    return re.sub(r"[.,](?=\d{3}[.,])", "", cell).replace(",", ".")
