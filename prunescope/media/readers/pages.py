"""Documents' pages: of PDFs, through PDFium, and of numbered pictures, a fax or a scan."""

import hashlib
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageOps

from prunescope.core.errors import InputError
from prunescope.core.files import hash_file
from prunescope.core.layout import PixelBox
from prunescope.media.base import Media, Pixels
from prunescope.media.document import Document
from prunescope.media.files import explained
from prunescope.media.readers.frame_stack import Frame, in_order, looks_grey, notes_on
from prunescope.media.readers.picture import (
    in_native_order,
    open_image,
    our_pixel_limit,
    read_picture,
)
from prunescope.media.readers.tiff import is_tiff, open_tiff

_SIDE = 2048  # pixels along a page's longer side, as crops, boxes and masks count them
_LONGEST, _MOST_SLENDER = 14_400, 100  # in points, which is the format's own limit; and a ratio
_LOCKED = {
    pdfium.raw.FPDF_ERR_PASSWORD: "has a password. Save a copy without it",
    pdfium.raw.FPDF_ERR_SECURITY: "is encrypted in a way that cannot be read. Save a plain copy",
}
_lock = threading.RLock()  # PDFium must never be called by two threads at once

_NAMED_A_PAGE = re.compile(r"(?:(?<![a-z])page|seite|p[aá]gina)[\W_]*\d", re.IGNORECASE)
_DARKEST_PAPER, _PAPER_SPREAD, _LEAST_PAPER = 170, 25, 0.6  # grey levels, and a share of the page
_LEAST_OBLONG = 1.15


def read_pdf(path: Path) -> Document:
    file = _File(path)
    with file.opened() as pdf:
        return Document(path.name, len(pdf), lambda number: _Page(file, number), file.text_of)


class _File:
    """It is open only while it is read, so that a thousand inputs hold no thousand handles."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = path.name, path.resolve()

    @property
    def digest(self) -> str:
        with explained(self.name):
            status = self._path.stat()
            return _digest_of(self._path, status.st_mtime_ns, status.st_size)

    @contextmanager
    def opened(self) -> Iterator[pdfium.PdfDocument]:
        with _lock, explained(self.name):
            try:
                pdf = pdfium.PdfDocument(self._path)
            except pdfium.PdfiumError as error:
                cause = _LOCKED.get(error.err_code, "is a PDF that is damaged, cut off or empty")
                raise InputError(f"{self.name!r} {cause}.") from error
            with closing(pdf):
                # This draws what is filled into a form. With no script engine given, none runs.
                if pdf.get_formtype() == pdfium.raw.FORMTYPE_ACRO_FORM:
                    pdf.init_forms(pdfium.raw.FPDF_FORMFILLINFO(version=2, xfa_disabled=True))
                yield pdf

    def text_of(self, number: int) -> str:
        with self.opened() as pdf:
            text = str(pdf[number - 1].get_textpage().get_text_range())
        # PDFium marks the hyphen that breaks a word at the end of a line.
        return " ".join(text.replace("\ufffe", "").split())


@lru_cache(64)
def _digest_of(path: Path, modified: int, size: int) -> str:
    """Once for all the pages of a file."""
    return hash_file(path)


class _Page(Media):
    kind = "image"

    def __init__(self, file: _File, number: int) -> None:
        self._file, self._index, self.notes = file, number - 1, []

    def __len__(self) -> int:
        return 1

    @cached_property
    def _points(self) -> tuple[float, float]:
        with self._file.opened() as pdf:
            width, height = pdf.get_page_size(self._index)
        if not 0 < max(width, height) <= min(_LONGEST, _MOST_SLENDER * min(width, height)):
            raise InputError(
                f"Page {self._index + 1} of {self.name!r} measures {width / 72:.4g} × "
                f"{height / 72:.4g} inches: a side can be at most {_LONGEST // 72}, and "
                f"{_MOST_SLENDER} times the other."
            )
        return width, height

    @property
    def size(self) -> tuple[int, int]:
        width, height = (round(_SIDE * side / max(self._points)) for side in self._points)
        return width, height

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the file and not of the pixels, which a later PDFium may draw otherwise."""
        return hashlib.sha256(f"{self._file.digest} {self._index}".encode()).hexdigest()

    def _frame(self, index: int) -> Pixels:
        return self.region(index, (0, 0, *self.size))

    def region(self, index: int, box: PixelBox, longest: int | None = None) -> Pixels:
        x0, y0, x1, y1 = box
        zoom = longest / max(x1 - x0, y1 - y0) if longest else 1
        left, top, *page_size = (round(zoom * edge) for edge in (x0, y0, *self.size))
        size = [max(1, round(zoom * side)) for side in (x1 - x0, y1 - y0)]
        place, flags = (-left, -top, *page_size, 0), pdfium.raw.FPDF_ANNOT
        with self._file.opened() as pdf:
            page = pdf[self._index]
            with closing(pdfium.PdfBitmap.new_native(*size, pdfium.raw.FPDFBitmap_BGR)) as bitmap:
                bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
                pdfium.raw.FPDF_RenderPageBitmap(bitmap, page, *place, flags)
                if pdf.formenv:
                    pdfium.raw.FPDF_FFLDraw(pdf.formenv, bitmap, page, *place, flags)
                return np.array(bitmap.to_numpy()[..., ::-1], np.uint8)


def numbered_document(paths: list[Path], name: str) -> Document | None:
    """Numbered pictures as a document, if they are named as pages or look like them."""
    named = in_order([path for path in paths if _NAMED_A_PAGE.search(path.stem)], fewest=2)
    run = named if named.paths else in_order(paths)
    pages = [(path, 0) for path in run.paths]
    if not (named.paths or (pages and _look_like_paper(pages))):
        return None
    return _document(name, pages, notes_on(run, paths))


def tiff_document(path: Path) -> Document | None:
    """A TIFF as a document, if its several pages are black and white, or look like paper."""
    if not is_tiff(path):
        return None
    with open_tiff(path) as file:
        if not file.pages or file.is_imagej or file.is_ome or file.is_shaped:
            return None  # a microscope's or an array's planes
        if (first := file.pages.first).bitspersample > 8 or first.is_tiled:
            return None
        if first.bitspersample > 1 and first.imagewidth == first.imagelength:
            return None
        pages = [(path, at) for at, page in enumerate(file.pages) if not page.aspage().is_reduced]
    is_document = len(pages) > 1 and (first.bitspersample == 1 or _look_like_paper(pages))
    return _document(path.name, pages, []) if is_document else None


def _document(name: str, pages: list[Frame], notes: list[str]) -> Document:
    pages = [(path.resolve(), index) for path, index in pages]

    def read_page(number: int) -> Media:
        with explained(name):
            return read_picture(_read(pages[number - 1]), name)

    return Document(name, len(pages), read_page, notes=notes)


def _read(page: Frame) -> Image.Image:
    path, index = page
    with our_pixel_limit(path.name), open_image(path) as stored:
        stored.seek(index)
        in_native_order(stored)
        image = stored.copy()
        image.format, image.info["exif"] = stored.format, stored.getexif().tobytes()
    return image


def _look_like_paper(pages: list[Frame]) -> bool:
    """By the first, the middle and the last, of which one may be a cover."""
    return sum(_is_paper(_read(pages[at])) for at in (0, len(pages) // 2, -1)) >= 2


def _is_paper(image: Image.Image) -> bool:
    """Light and plain, and shaped like a sheet. A wide one in colour is more often a frame."""
    if image.mode.startswith(("I", "F")):
        return False
    image = ImageOps.exif_transpose(image)
    wide = image.width > _LEAST_OBLONG * image.height and looks_grey(image)
    grey = np.asarray(image.convert("L"), np.int16)[::2, ::2]
    paper = np.median(grey)
    plain = paper >= _DARKEST_PAPER and (abs(grey - paper) <= _PAPER_SPREAD).mean() >= _LEAST_PAPER
    return bool(plain and (wide or image.height > _LEAST_OBLONG * image.width))
