"""Finds the files of an input, pairs headers with their data, and words a reader's failure."""

import gzip
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from prunescope.core import limits
from prunescope.core.errors import InputError, one_line
from prunescope.media.sniff import Format, is_gzipped, sniff, unread_format

Formats = dict[Path, Format]

MOST_INFLATED = 2**28
"""Bytes, of a file that has to be unpacked in memory."""

_HEADER_SUFFIXES = {
    "img": ("hdr",),
    "raw": ("mhd", "nhdr"),
    "zraw": ("mhd",),
    "rec": ("par",),
    "brik": ("head",),
}


def name_of(paths: list[Path]) -> str:
    """What to call ``paths`` together. They must all exist."""
    if not paths:
        raise InputError("No file was given.")
    name = Path(os.path.abspath(paths[0])).name  # noqa: PTH100 - a link keeps its own name
    name += f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    with explained(name):
        for path in paths:
            if not (path.is_file() or path.is_dir()):
                raise InputError(f"There is no file or folder {str(path)!r}.")
    return name


def files_in(paths: list[Path], name: str) -> list[Path]:
    """A DICOMDIR that is given alone stands for its folder."""
    if len(paths) == 1 and is_dicomdir(paths[0]):
        paths = [paths[0].parent]

    def walk() -> Iterator[str]:
        for path in paths:
            if not path.is_dir():
                yield str(path)
            for folder, inner, names in os.walk(path):
                inner[:] = [found for found in inner if found[0] != "."]
                yield from (f"{folder}/{found}" for found in names if found[0] != ".")

    most = limits.FILES.value
    if len(files := list(islice(walk(), most + 1))) > most:
        raise limits.FILES.refusal(f"{name!r} holds too many files")
    return [path for path in map(Path, sorted(files)) if path.is_file()]


def is_dicomdir(path: Path) -> bool:
    return path.name.upper() == "DICOMDIR" and path.is_file() and sniff(path) == "dicom"


def formats_of(files: list[Path]) -> Formats:
    """Strays are passed over, such as a read-me or a scan's report. A pair counts as its header."""
    known = {
        path: found for path in dict.fromkeys(map(header_for, files)) if (found := sniff(path))
    }
    return {path: found for path, found in known.items() if found != "pdf"} or known


def refuse_unread_formats(files: list[Path]) -> None:
    """Refuse files of which none can be read by the name of their format, if one is known."""
    for path in files:
        if found := unread_format(path):
            raise InputError(f"{path.name!r} cannot be read ({found}): convert it to NIfTI.")


def open_unpacked(path: Path) -> IO[bytes]:
    """The content of a file, whether or not it is gzipped."""
    if not is_gzipped(path):
        return path.open("rb")
    with explained(path.name), gzip.open(path) as file:
        content = file.read(MOST_INFLATED + 1)
    if len(content) > MOST_INFLATED:
        raise InputError(f"{path.name!r} holds over {MOST_INFLATED >> 20} MiB; unpack it first.")
    return io.BytesIO(content)


def having(formats: Formats, *wanted: Format) -> list[Path]:
    return [path for path, found in formats.items() if found in wanted]


def natural_order(path: Path) -> str:
    """A sort key by name and then folder, in any case, with 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), f"{path.name}\0{path.parent}".lower())


def stem_of(path: Path) -> str:
    return _split(path)[0]


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Readers fail on damaged files with errors of every type; the user needs just one."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"No permission to read {name!r}.") from error
    except MemoryError as error:
        raise InputError(f"There is not enough memory to open {name!r}.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        cause = "its header cannot be read" if "cannot identify" in cause else cause
        raise InputError(f"{name!r} is damaged or cut off ({cause}).") from error


def header_for(path: Path) -> Path:
    """The header that lies beside a data file. Any other file is its own."""
    stem, suffix = _split(path)
    return _beside(path, stem, _HEADER_SUFFIXES.get(suffix, ())) or path


def data_beside(header: Path, suffix: str) -> Path:
    stem, _ = _split(header)
    if found := _beside(header, stem, (suffix,)):
        return found
    raise _missing(header, f"{stem}.{suffix}")


def check_named_file(header: Path, named: str) -> None:
    """Refuse a path, and the lists and patterns that could hide one."""
    name = named.removeprefix("./")
    if re.search(r"[/\\:%\0]|^LIST|^[~-]|^\.*$", name):
        raise InputError(
            f"{header.name!r} must name one data file in its own folder, not {named[:80]!r}."
        )
    if not header.with_name(name).is_file():
        raise _missing(header, name)


def _missing(header: Path, name: str) -> InputError:
    return InputError(f"{header.name!r} is only a header: give its data file {name!r} with it.")


def _split(path: Path) -> tuple[str, str]:
    name = Path(re.sub(r"(?i)(?<=.)\.gz$", "", path.name))
    return name.stem, name.suffix[1:].lower()


def _beside(path: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    cased = [one for suffix in suffixes for one in (suffix.lower(), suffix.upper())]
    names = [f"{stem}.{suffix}{packed}" for suffix in cased for packed in ("", ".gz", ".GZ")]
    candidates = map(path.with_name, names)
    return next((found for found in candidates if found.is_file()), None)
