"""A file of questions: read, filtered, drawn from and checked. A document's pages can be rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from prunescope.core.defaults import PAGE_QUESTION
from prunescope.core.errors import InputError, is_unset, require_count, require_text, unknown
from prunescope.core.files import FilePath, as_path
from prunescope.core.progress import Progress, ignore
from prunescope.media.document import Pages
from prunescope.media.files import explained, files_in, natural_order
from prunescope.media.formats import open_paths
from prunescope.media.sniff import sniff
from prunescope.questions.builder import Builder
from prunescope.questions.cells import Finder, NotFoundError, id_of, seems_a_list
from prunescope.questions.columns import REQUIRED, Cells, Columns, Filter, Pairs
from prunescope.questions.draw import by_input, draw
from prunescope.questions.inputs import opened
from prunescope.questions.marking.metrics import ACCURACY, FOR_AGREEMENT, METRICS
from prunescope.questions.rows import NAME_THEM, SHARD, read_rows
from prunescope.records.questions import Question
from prunescope.records.tables import bad_line, plain

_Note = Callable[[str], None]
_Fail = Callable[[int, InputError], None]
# A metric, the names of its benchmarks, and sets of `plain` headings that only they have.
_LAYOUTS = (
    ("pope", "pope", ("imagesource category", "questionid image text label")),
    ("mme", "mme", ()),
    ("vqa", "textvqa|okvqa|vizwiz", ("questiontokens", "ocrtokens")),
    ("vqav2", "vqav2", ("multiplechoiceanswer",)),
    ("exact", "gqa", ("fullanswer", "isbalanced", "imageid typesstructural")),
    ("anls", "docvqa|infovqa|infographicvqa", ("questionid docid", "ucsfdocumentid")),
    ("relaxed", "chartqa", ("imgname query label",)),
)
_IN_NAME = re.compile(r"(?:pope_(random|popular|adversarial)|_(human|augmented))$", re.IGNORECASE)


class MissingInputError(InputError):
    """A row's file is not there. ``cause`` says so with no advice, for a caller with no flags."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Give the inputs' folder with --media-root.")
        self.cause = cause


@dataclass(frozen=True)
class Reading:
    """How to read a question file: the flags of these names, as they were given."""

    media_root: FilePath | None = None
    column: Pairs = None
    where: Pairs = None
    metric: str | None = None
    within: Path | None = None
    """No flag: for a file that is not trusted, the folder that all it names must lie in."""
    subtitles: FilePath | None = None
    pages: Pages | None = None
    text_layer: bool = False


_AS_IT_COMES = Reading()


def read_questions(
    path: Path,
    limit: int | None = None,
    seed: int = 0,
    note: _Note = ignore,
    report: Callable[[Progress], None] = ignore,
    *,
    reading: Reading = _AS_IT_COMES,
    failed: Callable[[int, str], None] | None = None,
) -> list[Question]:
    """Read a question file, checking every row, and opening the files of those that are drawn.

    A row that cannot be used is refused, or else left out and given to ``failed``: its line and
    the cause.
    """
    faults: list[tuple[int, InputError]] = []

    def fail(line: int, error: InputError) -> None:
        if failed is None:
            raise _refusal(path, line, error) from error
        # A traceback would keep its frames' pictures alive.
        faults.append((line, type(error)(str(error))))

    limit = None if limit is None else require_count("The limit", limit)
    questions = _questions(path, reading, note, fail)
    groups = by_input(questions if limit is None else draw(questions, limit, seed))
    checked: list[list[Question]] = [[] for _ in groups]
    # A table's pictures are quickest to read in the order in which they lie.
    places = [(first.media, first.place.start) if first.place else ("", 0) for first, *_ in groups]
    for done, at in enumerate(sorted(range(len(groups)), key=places.__getitem__), 1):
        report(Progress("Checking the inputs", done, len(groups), "inputs"))
        checked[at] = list(opened(groups[at], fail))
    faults.sort(key=lambda fault: fault[0])
    if not (usable := [question for group in checked for question in group]):
        raise _refusal(path, *faults[0])
    if failed:
        for line, error in faults:
            failed(line, str(error).rstrip("."))
    if blind := sum(not question.media for question in usable):
        note(f"Questions with no picture are asked without one: {blind} of {len(usable)}.")
    if reading.subtitles:
        count = sum(bool(question.subtitles) for question in usable)
        note(f"Subtitles were found for {count} of {len(usable)} questions.")
    chosen = {question.id for question in questions if question.pages}
    if unchosen := sum(bool(one.pages) and one.id not in chosen for one in usable):
        note(f"With no column of pages, {unchosen} of the questions see only a first page.")
    return usable


def _questions(path: Path, reading: Reading, note: _Note, fail: _Fail) -> list[Question]:
    metric, names = reading.metric, (ACCURACY, *METRICS)
    if metric is not None and (metric := require_text("metric", metric).lower()) not in names:
        raise unknown("metric", reading.metric, names)
    root = None if is_unset(reading.media_root) else as_path("--media-root", reading.media_root)
    columns = Columns(reading.column)
    if found := _page_rows(path, reading.pages, text_layer=reading.text_layer):
        metric = metric or FOR_AGREEMENT
    found = found or read_rows(path, columns, note)
    table = [{} if isinstance(cells, str) else cells for _, cells in found]
    if not any(table):
        raise bad_line(path, found[0][0], found[0][1] or "it has no question")
    headings = list({heading: None for cells in table for heading in cells if heading.strip()})
    _require_columns(path, columns, headings)
    wanted, rows = Filter(reading.where, columns, headings), list(map(columns.roles, table))
    layout = metric_of(path, headings, rows)
    if category := category_in_name(path, layout):
        rows = [{"capability": category} | row for row in rows]
    if not (kept := {at for at, cells in enumerate(table) if wanted.keeps(cells)}):
        raise wanted.refusal(table, path.name)
    if not layout:
        used = {*columns.used(headings), *wanted.headings}
        _note_doubts(path, [name for name in headings if name not in used], rows, note)

    by_index = {id_of(row["id"]): row["media"] for row in rows if {"id", "media"} <= row.keys()}
    by_index = by_index if "index" in map(plain, headings) else {}
    subtitles = None if is_unset(reading.subtitles) else as_path("--subtitles", reading.subtitles)
    finder = Finder(path, root, by_index, reading.within, subtitles)
    builder = Builder(rows, metric or layout, finder, note)
    questions = []
    for at, (line, cells) in enumerate(found):
        try:
            if isinstance(cells, str):
                raise InputError(cells)
            if at in kept:
                questions.append(builder.question(at, line))
        except InputError as error:
            fail(line, error)
    return questions


def _require_columns(path: Path, columns: Columns, headings: Sequence[str]) -> None:
    for name in columns.chosen.values():
        if plain(name) not in map(plain, headings):
            raise unknown(f"column of {path.name!r}", name, headings)
    if missing := [role for role in REQUIRED if role not in columns.used(headings).values()]:
        some = ", ".join(f"{heading:.40}" for heading in headings[:20])
        raise InputError(
            f"{path.name!r} has no {missing[0]} among its columns: {some}. {NAME_THEM}"
        )


def _note_doubts(path: Path, ignored: list[str], rows: Sequence[Cells], note: _Note) -> None:
    """Of a file of the user's own. A benchmark's other columns and its commas are meant."""
    if ignored := [name for name in ignored if "." not in name]:
        note(f"Ignoring the columns {', '.join(map(repr, ignored))} of {path.name!r}.")
    labels = [row.get("answers") for row in rows if "options" not in row]
    if doubtful := [label for label in labels if seems_a_list(label)]:
        note(
            f"A label such as {doubtful[0]!r:.60} is one answer, with its commas or semicolons. "
            "To give several right answers, put | between them."
        )


def _refusal(path: Path, line: int, error: InputError) -> InputError:
    refusal = bad_line(path, line, error)
    return MissingInputError(str(refusal)) if isinstance(error, NotFoundError) else refusal


def metric_of(path: Path, headings: Sequence[str], rows: Sequence[Cells]) -> str:
    """A public benchmark's, which its columns or its name tell. ``rows`` are by role."""
    have = set(map(plain, headings))
    if have & {"media", "scoring"}:
        return ""

    def values(role: str) -> set[str]:
        return {str(row[role]).casefold().rstrip(".") for row in rows if role in row}

    if values("answer_type") & {"open", "closed"}:
        return "medical"
    yes_or_no = values("answers") <= {"yes", "no"}
    if yes_or_no and all(text.endswith("please answer yes or no") for text in values("question")):
        return "mme"
    if values("capability") & {"human_test", "augmented_test"}:
        return "relaxed"
    # A Parquet file from a hub is named for its split, and a folder above it for the benchmark.
    names = path.absolute().parts[-3 if SHARD.search(path.name) or not path.is_file() else -1 :]
    possible = [one for one in _LAYOUTS if yes_or_no or one[0] not in ("pope", "mme")]
    for metric, _, signs in possible:
        if any(set(sign.split()) <= have for sign in signs):
            return metric
    for metric, name, _ in possible:
        if re.search(rf"(?<![a-z])(?:{name})(?![a-z])", " ".join(names).lower()):
            return metric
    return ""


def category_in_name(path: Path, metric: str) -> str | None:
    """POPE and ChartQA give each category a file of its own."""
    found = _IN_NAME.search(path.stem) if metric in ("pope", "relaxed") else None
    return found[1] or found[2] if found else None


def _page_rows(
    path: Path, pages: Pages | None, *, text_layer: bool
) -> list[tuple[int, Cells | str]] | None:
    """A row for each page, if ``path`` is a document or a folder of PDFs."""
    if not (files := _documents_in(path)):
        if pages is not None or text_layer:
            raise InputError(f"--pages and --text-layer are for a document, and not {path.name!r}.")
        return None
    rows: list[Cells | str] = []
    for file in files:
        try:
            rows += _rows_of_document(file, pages, text_layer=text_layer)
        except InputError as error:
            if len(files) == 1:
                raise
            rows.append(str(error))  # one locked file should not stop a folder
    return list(enumerate(rows, 1))


def _documents_in(path: Path) -> list[Path]:
    with explained(path.name):
        if not path.is_dir():
            return [path] if path.is_file() and sniff(path) in ("pdf", "picture") else []
        if any(path.glob("*.parquet")):
            return []
        formats = {file: sniff(file) for file in files_in([path], path.name)}
    pdfs = sorted((file for file, found in formats.items() if found == "pdf"), key=natural_order)
    return pdfs or [path] * ("picture" in formats.values())


def _rows_of_document(file: Path, pages: Pages | None, *, text_layer: bool) -> list[Cells | str]:
    if not (document := open_paths([file], None).document):
        raise InputError(f"{file.name!r} is neither a file of questions nor a document.")
    rows: list[Cells | str] = []
    name = file.name if file.is_file() else "folder"  # whose own name no result may hold
    for number in document.numbers("all" if pages is None else pages):
        row = {"id": f"{Path(name).stem}/{number}", "media": [str(file.absolute())], "page": number}
        text = document.read_text(number) if text_layer else ""
        if text_layer and not text:
            rows.append(f"page {number} of {name!r} has no text layer")
        else:
            rows.append(row | {"question": PAGE_QUESTION, "answer": [text] if text else None})
    return rows
