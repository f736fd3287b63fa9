"""`load`: a path, a folder, a list of paths, a data URL or an object in memory becomes Media."""

import base64
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, Union
from urllib.parse import unquote_to_bytes
from urllib.request import url2pathname

from numpy.typing import NDArray
from PIL import Image

from prunescope.core.errors import InputError, require_count
from prunescope.core.files import FilePath
from prunescope.media.base import Media
from prunescope.media.document import Pages, with_pages
from prunescope.media.files import explained
from prunescope.media.formats import open_bytes, open_paths
from prunescope.media.readers import arrays
from prunescope.media.readers.picture import read_image

if TYPE_CHECKING:
    from torch import Tensor

Source: TypeAlias = Union[
    FilePath, Iterable[FilePath], Image.Image, NDArray[Any], "Tensor", bytes, IO[bytes]
]

_ACCEPTED = "a path, a list of paths, bytes, a PIL image, a NumPy array or a torch tensor"


def load(
    source: Media | Source,
    *,
    series: int | None = None,
    pages: Pages | None = None,
    spacing: Sequence[float] | None = None,
    fps: float | None = None,
) -> Media:
    """Open a picture, document, clip or scan.

    ``source`` is a path, a folder, a list of paths, a file's bytes, a PIL image, an array or a
    tensor. ``series`` picks one of several DICOM series, by its number in ``all_series``. A
    document opens on its first page, or on ``pages`` such as 2 or "2-3". With ``spacing``, as
    (z, y, x) in mm, an array is a scan in HU. A stack of pictures is a clip at ``fps`` frames a
    second.
    """
    series = None if series is None else require_count("series", series)
    if (values := arrays.as_array(source)) is not None and not (spacing is not None and fps):
        tensor = not hasattr(source, "__array_interface__")
        if spacing is None:
            media = arrays.read_frames(values, fps, channels_first=tensor)
        else:
            media = arrays.read_scan(values, spacing)
    elif spacing is not None or fps is not None:
        raise InputError("Only an array or a tensor takes spacing= (a scan) or fps= (a clip).")
    elif isinstance(source, Media):
        other_series = series not in (None, source.series or 1) and source.paths
        media = open_paths(paths_of(source.paths), series) if other_series else source
    elif isinstance(source, Image.Image):
        with explained("image"):
            media = read_image(source)
    elif (content := bytes_of(source)) is not None:
        media = open_bytes(content, series)
    else:
        media = open_paths(paths_of(source), series)
    if series not in (None, media.series or 1):
        raise InputError(f"{media.name!r} has no series {series}: it is a single input.")
    media = with_pages(media, pages)
    _ = media.size  # only now, as the first page of a PDF may be one that cannot be opened
    return media


def bytes_of(source: object) -> bytes | None:
    """The content of ``source``, if it is bytes or a file that is open in binary mode."""
    if isinstance(source, io.BytesIO):
        return source.getvalue()  # all of it, even just after it was written
    if isinstance(source, io.BufferedIOBase | io.RawIOBase):
        with explained("file"):
            return source.read()
    return bytes(source) if isinstance(source, bytes | bytearray | memoryview) else None


def paths_of(source: object) -> list[Path]:
    several = isinstance(source, Iterable) and not isinstance(source, str | Mapping | io.IOBase)
    given: list[Any] = list(source) if several and isinstance(source, Iterable) else [source]
    if strays := [item for item in given if not isinstance(item, str | PathLike)]:
        found = f"a {type(source).__name__} of " * several + type(strays[0]).__name__
        raise InputError(f"Cannot open {found}: give {_ACCEPTED}.")
    if "" in given:  # Path would take it for the working folder
        raise InputError("No file was given.")
    return [Path(os.path.expanduser(path)) for path in given]  # noqa: PTH111 - never raises


def scheme_of(source: object) -> str | None:
    """A URL's scheme in lower case, or None for anything else, such as a path."""
    found = isinstance(source, str) and re.match(
        r"(?i)(data|file):|([a-z][\w+.-]{1,30})://", source
    )
    return (found[1] or found[2]).lower() if found else None


def url_content(url: str) -> bytes:
    if scheme_of(url) != "data":
        raise InputError(
            f"{url!r:.60} is not fetched. Give its content, as in data:image/png;base64,..."
        )
    header, _, data = url.partition(",")
    try:
        content = unquote_to_bytes(data)
        return base64.b64decode(content, b"-_") if header.lower().endswith(";base64") else content
    except ValueError as error:
        raise InputError("The data URL is not valid base64, and may be cut off.") from error


def url_path(url: str) -> Path:
    """A file URL's path. ``#`` and ``?`` count as part of it, as many programs leave them bare."""
    if not (found := re.fullmatch(r"(?is)file:(?://(?:localhost)?)?(/(?!/).*)", url)):
        raise InputError(f"{url!r:.60} is not a local file, as in file:///folder/photo.jpg.")
    return Path(url2pathname(found[1].replace("#", "%23").replace("?", "%3F")))
