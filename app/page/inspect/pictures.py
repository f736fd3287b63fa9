"""Several picture files as one input."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prunescope.app.page.server.state import Input
from prunescope.app.page.server.uploads import Upload
from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media import Media, load
from prunescope.media.album import check_pixels, joined
from prunescope.media.files import explained, formats_of, name_of, natural_order
from prunescope.media.readers.numbered import numbered_frames
from prunescope.media.readers.page_images import numbered_document
from prunescope.media.sniff import sniff


def uploaded(files: Upload, notices: list[str]) -> Input:
    """As `load` opens them, but pictures that are no numbered run make an album."""
    with explained(name := name_of(paths := files.checked())):
        formats = formats_of(paths)
        several = len(formats) > 1 and set(formats.values()) == {"picture"}
        readers = numbered_document, numbered_frames
        separate = several and not any(read(list(formats), name) for read in readers)
    if separate:
        return Input(_joined((), paths, notices), files=(files,))
    return Input(load(paths), files=(files,), stacked=several)


def unstacked(given: Input, notices: list[str]) -> Input:
    if not given.stacked:
        raise InputError("This input is not a numbered run of pictures.")
    return Input(_joined((), list(map(Path, given.media.paths)), notices), files=given.files)


def extended(given: Input, files: Upload, notices: list[str]) -> Input:
    """With these pictures after its own, so that its tokens keep their ids."""
    if any(part.kind != "image" for part in given.media.parts):
        raise InputError("A picture can be added to other pictures, but not to a clip or scan.")
    media = _joined(given.media.parts, files.checked(), notices)
    if given.mask:
        notices.append("The labels were for a picture alone.")
    unlabelled = replace(given, mask=None, mask_files=None, under_points=None, lesion=None)
    return replace(unlabelled, media=media, files=(*given.files, files), frame=len(given.media))


def _joined(earlier: Sequence[Media], paths: list[Path], notices: list[str]) -> Media:
    # With no file of a known format, `load` says what is wrong.
    known = sorted([path for path in paths if sniff(path)] or paths, key=natural_order)
    limits.PICTURES.check(len(earlier) + len(known), "That would make")
    if strays := [path.name for path in paths if path not in known and path.name[0] != "."]:
        notices.append(f"Left out, as no picture: {', '.join(map(repr, strays)):.300}.")
    parts = list(earlier)
    for path in known:
        parts.append(part := load(path))
        if part.kind != "image":
            raise InputError(f"{part.name!r} is a clip or scan, not a picture. Open it alone.")
        check_pixels(parts)
    return joined(parts)
