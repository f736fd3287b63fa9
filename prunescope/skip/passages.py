"""A user's passages: rows of JSON Lines or CSV, or the paragraphs of text and Markdown files."""

import os
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.progress import ignore
from prunescope.records.tables import bad_line, read_table, read_text

_COLUMNS = {
    "text": ("passage", "content", "contents", "body", "document", "page content", "fact"),
    "title": ("heading", "name"),
    "id": ("passage id", "doc id", "pid"),
}
_PROSE, _TABLES = (".txt", ".text", ".md", ".markdown"), (".jsonl", ".ndjson", ".csv", ".tsv")
_LONGEST = 700  # characters: an embedder reads about that far, and a prompt holds several
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")


@dataclass(frozen=True)
class Passage:
    id: str
    text: str
    """On one line, and opening with any title."""


def read_passages(paths: Sequence[Path], note: Callable[[str], None] = ignore) -> list[Passage]:
    """A passage that repeats an earlier one's text is left out."""
    files = [found for path in paths for found in _files(path.expanduser(), note)]
    limits.FILES.check(len(files), "The passages are in")
    limits.PASSAGES.check(sum(_rough_count(file) for _, file in files), "There are")
    passages: dict[str, Passage] = {}
    for name, file in files:
        prose = file.suffix.lower() in _PROSE
        prefix = f"{name}#" if len(files) > 1 else ""
        for passage in _paragraphs(file, name, note) if prose else _rows(file, prefix, note):
            passages.setdefault(passage.text, passage)
        limits.PASSAGES.check(len(passages), "There are")
    if not passages:
        raise InputError(f"There are no passages in {paths[0].name!r}.")
    return list(passages.values())


def _files(path: Path, note: Callable[[str], None]) -> list[tuple[str, Path]]:
    if not path.is_dir():
        return [(path.name, path)]
    found: list[Path] = []
    for folder, inner, names in os.walk(path):
        inner[:] = [name for name in inner if not name.startswith(".")]
        found += (Path(folder, name) for name in names if not name.startswith("."))
        limits.FILES.check(len(found), f"{path.name!r} holds at least")
    usable = sorted(file for file in found if file.suffix.lower() in _PROSE + _TABLES)
    if not usable:
        raise InputError(f"{path.name!r} holds no text, Markdown, JSON Lines or CSV file.")
    if others := sorted(set(found) - set(usable)):
        note(
            f"Ignoring files that are not text, such as {others[0].name!r} ({len(others)} in all)."
        )
    return [(_as_text(file.relative_to(path).as_posix()), file) for file in usable]


def _rough_count(path: Path) -> int:
    """A file's paragraphs or rows, counted in a fraction of the time that reading them takes."""
    text = read_text(path)
    if path.suffix.lower() in _PROSE:
        return sum(block.lstrip()[:1].isalnum() for block in text.split("\n\n"))
    if text.lstrip().startswith(("{", "[")):
        return f"\n{text}".count("\n{")
    unquoted = "-".join(text.split('"')[::2])
    return sum(map(bool, unquoted.split("\n"))) - 1


def _rows(path: Path, prefix: str, note: Callable[[str], None]) -> Iterator[Passage]:
    table, lines = read_table(path, _COLUMNS, ("text",), note), dict[str, int]()
    if table.ignored:
        note(f"Ignoring the columns {', '.join(map(repr, table.ignored))} of {path.name!r}.")
    for number, (line, row) in enumerate(table.rows, 1):
        if nested := [name for name, value in row.items() if isinstance(value, list | dict)]:
            raise bad_line(path, line, f"its {nested[0]} must be text")
        id = _as_text(row.get("id", number))
        if lines.setdefault(id, line) != line:
            raise bad_line(path, line, f"the id {id!r} is on line {lines[id]} too")
        pieces = _pieces(_as_text(row.get("title", "")), _as_text(row["text"]))
        for part, text in enumerate(pieces, 1):
            yield Passage(prefix + id + (f"#{part}" if len(pieces) > 1 else ""), text)


def _paragraphs(path: Path, name: str, note: Callable[[str], None]) -> Iterator[Passage]:
    text = re.sub(
        r"\A---\n(?:[\w-]+:.*\n(?:[ -].*\n)*)+---\n", "", read_text(path, note)
    )  # front matter
    text = re.sub(r"(?m)^(\S.*)\n(?:={3,}|-{3,})[ \t]*$", r"# \1", text)  # an underlined heading
    heading, pieces = "", []
    for block in re.split(r"(?m)\n\s*\n|^(#{1,6}[ \t]+\S.*)$", text):
        if block and re.match(r"#{1,6}[ \t]+\S", block):
            heading = _as_text(block.strip("# \t"))
        elif block and re.search(r"\w", block):
            pieces += _pieces(heading, _as_text(block))
    return (Passage(f"{name}#{number}", piece) for number, piece in enumerate(pieces, 1))


def _pieces(title: str, text: str) -> list[str]:
    """Whole sentences where they fit. Each piece names its subject."""
    pieces: list[str] = []
    for sentence in _SENTENCE_END.split(text) if len(text) > _LONGEST else [text]:
        for part in textwrap.wrap(sentence, _LONGEST):
            if pieces and len(pieces[-1]) + len(part) < _LONGEST:
                pieces[-1] += f" {part}"
            else:
                pieces.append(part)
    title = title[: _LONGEST // 5]
    return [p if p.casefold().startswith(title.casefold()) else f"{title}: {p}" for p in pieces]


def _as_text(value: object) -> str:
    """On one line, and without the lone surrogates that no tokenizer accepts."""
    return " ".join(str(value).encode(errors="replace").decode().split())
