"""Documents. Only the pages that are chosen are read: one as a picture, several as an album."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.album import Album, check_pixels
from prunescope.media.base import Media

Pages = str | int | Iterable[int]
"""From 1: a number, several, or text such as ``2-3,7`` or ``all``."""


@dataclass(frozen=True, eq=False)
class Document:
    name: str
    count: int
    read_page: Callable[[int], Media]
    """By its number from 1."""
    read_text: Callable[[int], str] = lambda number: ""
    """A page's text layer, if it has one."""
    notes: Sequence[str] = ()

    def open(self, pages: Pages = 1, paths: tuple[str, ...] = ()) -> Media:
        """Open those pages as one input."""
        numbers = self.numbers(pages)
        limits.PAGES.check(len(numbers), "That would open")
        parts = []
        for number in numbers:
            parts.append(page := self.read_page(number))
            page.document, page.pages, page.paths = self, (number,), paths
            page.name = self.name
            if len(numbers) > 1:
                check_pixels(parts)
        media = parts[0] if len(parts) == 1 else _PageAlbum(parts)
        media.name, media.document, media.pages, media.paths = self.name, self, numbers, paths
        notes = [*self.notes, *(note for page in parts for note in page.notes)]
        if len(numbers) < self.count:
            notes.insert(0, f"The model sees {pages_name(numbers)} of {self.count:,}.")
        media.notes = list(dict.fromkeys(notes))
        return media

    def numbers(self, pages: Pages) -> tuple[int, ...]:
        """The pages that are meant, in the document's order."""
        several = isinstance(pages, Iterable) and not isinstance(pages, str)
        text = ",".join(map(str, pages)) if several and isinstance(pages, Iterable) else str(pages)
        text = re.sub(r"\s*[-–]\s*", "-", text.lower().strip("[]() ").replace("all", "1-"))
        numbers = set[int]()
        for part in re.split(r"[\s,;]+", text.strip(",; ")):
            # A spreadsheet writes 2 as 2.0.
            if not (ends := re.fullmatch(r"(\d{1,9})(?:\.0+)?(?:(-)(\d{0,9}))?", part)):
                raise InputError(
                    f"Bad pages {pages!r:.60}: give numbers from 1, as in 2 or 2-3,7, or all."
                )
            first = int(ends[1])
            last = int(ends[3] or self.count) if ends[2] else first
            if missing := [number for number in (first, last) if not 1 <= number <= self.count]:
                own = "only page 1" if self.count == 1 else f"pages 1 to {self.count:,}"
                raise InputError(f"{self.name!r} has no page {missing[0]}: it has {own}.")
            if last < first:
                raise InputError(f"Bad pages {pages!r:.60}: give the first before the last.")
            numbers.update(range(first, last + 1))
        return tuple(sorted(numbers))


class _PageAlbum(Album):
    frame_noun = "page"

    def label_of(self, index: int) -> str:
        return str(self.pages[index])


def with_pages(media: Media, pages: Pages | None) -> Media:
    """Other ``pages`` of the same document. A picture is its own page 1."""
    if pages is None:
        return media
    if document := media.document:
        same = document.numbers(pages) == media.pages
        return media if same else document.open(pages, media.paths)
    if media.kind != "image":
        raise InputError(f"{media.name!r} is not a document, so it has no pages to choose.")
    Document(media.name, 1, lambda _: media).numbers(pages)
    return media


def pages_text(numbers: Sequence[int]) -> str:
    """Page numbers as they would be typed: ``2-3,7``."""
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in run] for _, run in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def pages_name(numbers: Sequence[int]) -> str:
    return f"page{'s' * (len(numbers) > 1)} {pages_text(numbers)}"
