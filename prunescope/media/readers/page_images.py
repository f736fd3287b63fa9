"""Documents whose pages are pictures: numbered files, or a fax or scan in one TIFF."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from prunescope.media.base import Media
from prunescope.media.document import Document
from prunescope.media.files import explained
from prunescope.media.readers.frame_stack import Frame, looks_grey
from prunescope.media.readers.numbered import in_order, notes_on
from prunescope.media.readers.picture import (
    in_native_order,
    open_image,
    our_pixel_limit,
    read_picture,
)
from prunescope.media.readers.tiff import is_tiff, open_tiff

_NAMED_A_PAGE = re.compile(r"(?:(?<![a-z])page|seite|p[aá]gina)[\W_]*\d", re.IGNORECASE)
_DARKEST_PAPER, _PAPER_SPREAD, _LEAST_PAPER = 170, 25, 0.6  # grey levels, and a share of the page
_LEAST_OBLONG = 1.15


def numbered_document(paths: list[Path], name: str) -> Document | None:
    """None unless the pictures are numbered, and are named as pages or look like them."""
    named = in_order([path for path in paths if _NAMED_A_PAGE.search(path.stem)], fewest=2)
    run = named if named.paths else in_order(paths)
    pages = [(path, 0) for path in run.paths]
    if not (named.paths or (pages and _look_like_paper(pages))):
        return None
    return _document(name, pages, notes_on(run, paths))


def tiff_document(path: Path) -> Document | None:
    """None unless it is a TIFF of several pages that are black and white, or look like paper."""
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
