"""`load_mask`: files or an array become a Mask on an input's grid."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from prunescope.core.errors import InputError
from prunescope.core.files import write_atomically
from prunescope.media.base import Media
from prunescope.media.document import Pages
from prunescope.media.files import (
    explained,
    files_in,
    formats_of,
    having,
    name_of,
    refuse_unread_formats,
)
from prunescope.media.loading import Source, bytes_of, load, paths_of
from prunescope.media.masks.arrays import shown_stack
from prunescope.media.masks.files import lone_name, read_files
from prunescope.media.masks.labels import (
    MOST_LABELS,
    Labels,
    NotLabelsError,
    grid_of,
    names_near,
    read_names,
)
from prunescope.media.masks.mask import Mask
from prunescope.media.masks.pictures import misfit, picture_stack
from prunescope.media.masks.stacks import read_stack
from prunescope.media.readers.archive import ARCHIVES, unpack
from prunescope.media.readers.arrays import as_array

_NAME = "mask"


def load_mask(source: Mask | Source, media: Media) -> Mask:
    """Open a mask for ``media``: a path, a folder, a list of paths, bytes, an image or an array.

    A JSON file given with it, or named like it, names the labels. An array is indexed like
    ``media.voxels``, or like a picture's rows and columns. If ``media.has_own_labels``, then
    ``media.paths`` is a mask too.
    """
    if not isinstance(media, Media):
        raise InputError(f"load_mask needs the Media from `load`, not {type(media).__name__}.")
    if media.kind == "video":
        raise InputError(
            "Masks apply to scans and pictures, not to clips. Mark an event in its place."
        )
    if isinstance(source, Mask):
        if (own := source.labels.shape) != (shape := grid_of(media)[0]):
            raise InputError(f"The mask has the shape {own}, and {media.name!r} has {shape}.")
        return source
    if isinstance(source, Image.Image):
        if (len(media), media.kind) != (1, "image"):
            raise misfit(_NAME, media)
        return _mask_of(read_stack(picture_stack(source, _NAME, media), media), _NAME, media, [])
    if (values := as_array(source)) is not None:
        return _mask_of(read_stack(shown_stack(values, _NAME, media), media), _NAME, media, [])
    if (content := bytes_of(source)) is not None:
        with _scratch() as folder:
            write_atomically(file := folder / "bytes", content)
            return replace(_read_mask([file], media), paths=[])
    return _read_mask(paths_of(source), media)


def load_with_mask(
    source: Media | Source,
    mask: Mask | Source | None,
    series: int | None = None,
    pages: Pages | None = None,
) -> tuple[Media, Mask | None]:
    """Open an input and its mask. With no ``series`` chosen, the mask picks among phases."""
    media = load(source, series=series, pages=pages)
    if mask is None:
        return media, None
    found = load_mask(mask, media)
    if found.phase and series is None and media is not source and media.paths:
        return load_with_mask(media, found.paths or mask, found.phase)
    return media, found


def _read_mask(given: list[Path], media: Media) -> Mask:
    name_files = [path for path in given if _is_json(path)]
    paths = [path for path in given if not _is_json(path)]
    with explained(name := name_of(paths)), ExitStack() as cleanup:
        formats = formats_of(files := files_in(paths, name))
        if packed := having(formats, *ARCHIVES) if len(formats) == 1 else []:
            unpack(packed[0], folder := cleanup.enter_context(_scratch()))
            formats = formats_of(files := files_in([folder], name))
        if not formats:
            refuse_unread_formats(files)
            empty = len(paths) == len(files) == 1 and not files[0].stat().st_size
            raise InputError(
                f"{name!r} {'is empty' if empty else 'holds no mask that can be read'}."
            )
        labels, file = read_files(formats, name, media)
        own_names = dict(labels.names)
        # In a folder that arrives as a list of its files, a JSON file may be about anything.
        meant = len(name_files) == 1 and (len(paths) == 1 or len(formats) == 1)
        if meant and not labels.names:
            labels.names = read_names(name_files[0])
        elif meant and file:
            with suppress(InputError):
                labels.names |= read_names(name_files[0])
        elif not labels.names:
            among = name_files + [path for path in files if _is_json(path)]
            for path in dict.fromkeys([file or paths[0], paths[0]]):
                labels.names = labels.names or names_near(path, among, labels.notes)
    if labels.sources and len(paths) > 1 and not packed:  # not every slice of a study
        given = labels.sources + name_files * (labels.names != own_names)
    mask = _mask_of(labels, name, media, [str(path.absolute()) for path in given])
    # A folder of organs may hold just one.
    lone = len(mask.names) == 1 and not labels.names and (packed or paths[0].is_dir())
    if lone and file and (organ := lone_name(file)):
        return replace(mask, names=dict.fromkeys(mask.names, organ))
    return mask


@contextmanager
def _scratch() -> Iterator[Path]:
    """Within a folder of its own, so that no names are found one folder up."""
    with tempfile.TemporaryDirectory(prefix="prunescope-") as outer:
        (folder := Path(outer, _NAME)).mkdir()
        yield folder


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _mask_of(found: Labels, name: str, media: Media, paths: list[str]) -> Mask:
    labels = found.values
    sizes = np.zeros(int(labels.max()) + 1, dtype=np.int64)
    for plane in labels:
        sizes += np.bincount(plane.ravel(), minlength=len(sizes))
    present = (np.flatnonzero(sizes[1:]) + 1).tolist()
    if len(present) > MOST_LABELS:
        raise NotLabelsError(name)
    if not present:
        why = "".join(f" {note}" for note in found.notes if note.startswith("Left out"))
        raise InputError(f"The mask {name!r} marks nothing inside {media.name!r}.{why}")
    labels.flags.writeable = False  # its sizes and fingerprint are worked out once
    names = {label: found.names.get(label) or f"label {label}" for label in present}
    return Mask(
        labels,
        names,
        sizes,
        paths,
        found.notes,
        outlines=found.outlines,
        covered=found.covered,
        phase=found.phase,
    )
