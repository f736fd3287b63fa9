"""Scans kept as a header and a data file. A header may only name a file in its own folder."""

import re
from pathlib import Path

from prunescope.core.errors import InputError

_HEADER_SUFFIXES = {
    "img": ("hdr",),
    "raw": ("mhd", "nhdr"),
    "zraw": ("mhd",),
    "rec": ("par",),
    "brik": ("head",),
}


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
