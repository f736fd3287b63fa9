"""A document as its own question file: each page is a row that asks for its transcription."""

from pathlib import Path

from prunescope.core.defaults import PAGE_QUESTION
from prunescope.core.errors import InputError
from prunescope.media.document import Pages
from prunescope.media.files import explained, files_in, natural_order
from prunescope.media.opening import open_paths
from prunescope.media.sniff import sniff
from prunescope.questions.columns import Cells


def page_rows(
    path: Path, pages: Pages | None, *, text_layer: bool
) -> list[tuple[int, Cells | str]] | None:
    """As `read_rows` gives them. None unless ``path`` is a document, or a folder of PDFs."""
    if not (files := _documents_in(path)):
        if pages is not None or text_layer:
            raise InputError(f"--pages and --text-layer are for a document, and not {path.name!r}.")
        return None
    rows: list[Cells | str] = []
    for file in files:
        try:
            rows += _rows_of(file, pages, text_layer=text_layer)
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


def _rows_of(file: Path, pages: Pages | None, *, text_layer: bool) -> list[Cells | str]:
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
