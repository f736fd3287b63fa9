"""The benchmarks of a study: question files, or rows in memory, which are written to a file."""

import hashlib
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from prunescope.core.errors import InputError
from prunescope.core.files import as_path, make_folder, write_atomically
from prunescope.media import Media, load
from prunescope.records.study import digest

_BOX_EDGES = 4


class Benchmark(NamedTuple):
    name: str
    file: Path
    root: Path | None = None
    """Where its relative paths start, if not beside the file."""


def benchmarks_of(given: object, folder: Path) -> list[Benchmark]:
    """One benchmark, a list of them, or a dictionary by name. Rows are written to ``folder``."""
    if isinstance(given, Mapping):
        named = [(str(name), one) for name, one in given.items()]
    else:
        is_list = isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping)
        items = list(given) if isinstance(given, list | tuple) and is_list else [given]
        named = [(_name_of(one), one) for one in items]
    if not named:
        raise InputError("Give at least one benchmark.")
    found, uses = [], Counter[str]()
    for name, one in named:
        uses[name] += 1
        name += f" ({uses[name]})" * (uses[name] > 1)
        if isinstance(one, str | os.PathLike):
            found.append(Benchmark(name, as_path("questions", one)))
        else:
            found.append(Benchmark(name, _written(name, one, folder / "inputs"), Path.cwd()))
    return found


def _name_of(given: Any) -> str:
    if isinstance(given, str | os.PathLike):
        of_documents = (path := Path(given)).is_dir() and not any(path.glob("*.parquet"))
        return "folder" if of_documents else path.stem
    return str(getattr(getattr(given, "info", None), "dataset_name", None) or "rows")


def _written(name: str, rows: Any, folder: Path) -> Path:
    """As JSON Lines, so that a row's line is its number from 1. Each picture gets a file."""
    # A Hugging Face dataset stores a class as its number.
    features = getattr(rows, "features", None) if hasattr(rows, "column_names") else None
    classes = {k: v.names for k, v in (features or {}).items() if hasattr(v, "int2str")}
    rows = rows.to_dict("records") if hasattr(rows, "iterrows") else rows
    make_folder(folder)
    lines = []
    for number, row in enumerate(rows if isinstance(rows, Iterable) else [rows], 1):
        if not isinstance(row, Mapping):
            raise InputError(
                "A benchmark must be a file, a list of dictionaries, a pandas frame or a dataset, "
                f"but row {number} of {name!r} is {row!r:.60}."
            )
        named = {k: names[row[k]] if row[k] >= 0 else None for k, names in classes.items()}
        try:
            lines.append(json.dumps(_plain({**row, **named}, folder)))
        except InputError as error:
            raise InputError(f"In row {number} of {name!r}: {error}") from error
    if not lines:
        raise InputError(f"The benchmark {name!r} has no rows.")
    file = folder / (re.sub(r"\W+", "-", name)[:60] + f"-{digest(name)[:4]}.jsonl")
    write_atomically(file, "".join(f"{line}\n" for line in lines).encode())
    return file


def _plain(cell: Any, folder: Path) -> object:
    """The cell as JSON takes it."""
    if isinstance(cell, Mapping):
        if cell.keys() == {"bytes", "path"}:  # a dataset's picture that is not decoded
            return _plain(cell["bytes"] or cell["path"], folder)
        return {str(key): _plain(value, folder) for key, value in cell.items()}
    shape = tuple(getattr(cell, "shape", ()))
    if isinstance(cell, bytes | Image.Image | Media) or (shape[1:] and shape[1:] != (_BOX_EDGES,)):
        return _saved(cell, folder)
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return [_plain(item, folder) for item in cell]
    if cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell:  # NaN
        return None
    return cell if isinstance(cell, str | int | float) else str(cell)


def _saved(picture: Any, folder: Path) -> str:
    content = picture
    if not isinstance(picture, bytes):
        media = picture if isinstance(picture, Media) else load(picture)
        if len(media.paths) == 1:
            return media.paths[0]
        if media.kind != "image":
            raise InputError("a clip or scan must be given by its path.")
        Image.fromarray(media.frame(0)).save(stream := io.BytesIO(), "PNG")
        content = stream.getvalue()
    file = folder.absolute() / f"{hashlib.sha256(content).hexdigest()[:16]}.picture"
    if not file.exists():
        write_atomically(file, content)
    return str(file)
