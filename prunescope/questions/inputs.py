"""Opens questions' inputs and subtitles, to check them and to learn their content."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pysubs2

from prunescope.core.errors import InputError
from prunescope.core.layout import Box, clipped
from prunescope.core.times import parse_time_range, time_range_text
from prunescope.media import Media
from prunescope.media.album import Album, check_pixels
from prunescope.media.base import Picture
from prunescope.media.clip import Clip
from prunescope.media.document import pages_text, with_pages
from prunescope.media.formats import open_bytes, open_paths
from prunescope.media.masks import load_mask
from prunescope.records.embedded import read_embedded
from prunescope.records.questions import Question
from prunescope.records.study import digest
from prunescope.records.tables import read_text

Cue = tuple[float, float, str]
"""Its start and end in seconds, and its text."""

_BLANK_SIDE = 64


def read_subtitles(path: str) -> list[Cue]:
    if not (text := read_text(Path(path))).strip():
        return []
    try:
        events = pysubs2.SSAFile.from_string(text).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise InputError(f"{Path(path).name!r} has no subtitles in SRT, WebVTT or ASS.") from error
    return [(one.start / 1000, one.end / 1000, " ".join(one.plaintext.split())) for one in events]


def with_subtitles(prompt: str, cues: Sequence[Cue], seconds: Sequence[float]) -> str:
    """The prompt after the subtitles that are on show at the frames' ``seconds``."""
    shown = [text for start, end, text in cues if any(start <= at < end for at in seconds)]
    return "\n".join(["The video's subtitles:", *shown, "", prompt]) if shown else prompt


def load_input(question: Question) -> Media:
    if not question.media:
        return Picture(np.full((_BLANK_SIDE, _BLANK_SIDE, 3), 255, np.uint8), "no picture")
    parts: list[Media] = []
    for source in question.sources:
        if source.place:
            content = read_embedded(Path(source.media), source.place)
            parts.append(open_bytes(content, None, "picture"))
            parts[-1].name = f"picture of question {question.id}"
        else:
            parts.append(open_paths([Path(source.media)], None))
        if parts[-1].document and question.pages:
            parts[-1] = with_pages(parts[-1], question.pages)
        check_pixels(parts)
    return parts[0] if len(parts) == 1 else Album([one for part in parts for one in part.parts])


def opened(group: list[Question], fail: Callable[[int, InputError], None]) -> Iterator[Question]:
    """Those questions about one input that can be asked, with what was found in their files."""
    if not group[0].media:
        for question in group:  # circular copies are one input, as they would be with a picture
            name = f"no picture {question.group or question.id}".encode(errors="replace")
            yield replace(question, fingerprint=hashlib.sha256(name).hexdigest())
        return
    try:
        media = load_input(group[0])
        kind, fingerprint = media.kind, media.fingerprint
    except InputError as error:
        for question in group:
            fail(question.line, error)
        return
    mask_fingerprint = cache(lambda path: load_mask(path, media).fingerprint if path else "")
    for question in group:
        try:
            boxes = _in_pixels(question.boxes, media)
            for x0, y0, x1, y1 in (clipped(box, media.size) for box in boxes):
                if x0 == x1 or y0 == y1:
                    raise InputError("a box lies outside the {} × {} frame".format(*media.size))
            masked, placed = mask_fingerprint(question.mask), _placed(question, media)
        except InputError as error:
            fail(question.line, error)
        else:
            yield replace(
                placed, boxes=boxes, kind=kind, fingerprint=fingerprint, mask_fingerprint=masked
            )


def _placed(question: Question, media: Media) -> Question:
    """With just the pages, times and subtitles that apply to this input, in their plain forms."""
    paged = [part.document for part in media.parts if part.document]
    several = any(document.count > 1 for document in paged)
    pages = (pages_text(media.pages) or question.pages or "1") if several else ""
    if not isinstance(media, Clip):
        return replace(question, pages=pages, time_range="", subtitles=None)
    stretch = ""
    if question.time_range:
        media.frames_in(times := parse_time_range(question.time_range, media.duration))
        stretch = time_range_text(times)
    said = digest(read_subtitles(question.subtitles)) if question.subtitles else ""
    return replace(question, pages="", time_range=stretch, subtitles_fingerprint=said)


def _in_pixels(boxes: tuple[Box, ...], media: Media) -> tuple[Box, ...]:
    """In those of the frame as it is shown. Boxes with no edge from 2 up are fractions."""
    whole = media.stored_size if any(edge >= 2 for box in boxes for edge in box) else (1, 1)
    across, down = (shown / own for shown, own in zip(media.size, whole, strict=True))
    return tuple((x0 * across, y0 * down, x1 * across, y1 * down) for x0, y0, x1, y1 in boxes)
