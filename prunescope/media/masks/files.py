"""Finds the mask among some files: one file, numbered slices, or a file for each label.

Labels are named after their files, without what may name the patient, as names reach exports.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.files import Formats, explained, having, natural_order, stem_of
from prunescope.media.formats import SCAN_READERS
from prunescope.media.masks.arrays import matched, shown_stack, stored_stack
from prunescope.media.masks.dicom import read_drawn, read_series
from prunescope.media.masks.labels import Labels, NotLabelsError, joined
from prunescope.media.masks.pictures import frames_stack, misfit, picture_stack
from prunescope.media.masks.regions import VoxelSet
from prunescope.media.masks.stacks import layers_of, notes_of, read_stack
from prunescope.media.readers.arrays import MASK_KEYS, open_array, with_pixels
from prunescope.media.readers.frame_stack import numbered_arrays, numbered_frames
from prunescope.media.readers.picture import open_image, our_pixel_limit
from prunescope.media.readers.tiff import tiff_frames, tiff_stack
from prunescope.media.sniff import SCAN_FORMATS, Format
from prunescope.media.stored import Stack
from prunescope.media.volume import Volume

# Words that are kept even where every file has them, as in lung_left and lung_right.
_ANATOMY = re.compile(
    r"(left|right|upper|middle|lower|lobe|lung|liver|kidney|spleen|pancreas|heart|brain|prostate"
    r"|bladder|colon|bowel|breast|adrenal|gland|aorta|artery|vein|vessel|bone|spine|rib|vertebrae?"
    r"|femur|hip|muscle|lymph|node|lesion|tumou?r|nodule|mass|metastas[ie]|cyst|[gcp]tv[pn]?)s?\d?",
    re.I,
)
_NO_NAME = re.compile(r"(mask|seg|segmentation|label|gt|roi|pred|prediction|output|arr)s?", re.I)
_UPLOAD_FOLDER = re.compile(r"[0-9a-f]{32,}")
_BETWEEN_WORDS = re.compile(r"(?<=[-_. ^])(?![-_. ^])")
_SEPARATORS = "-_. ^"


def read_files(formats: Formats, name: str, media: Media) -> tuple[Labels, Path | None]:
    """The labels, and the one file that they all came from, if they did."""
    grids = having(formats, *SCAN_FORMATS)
    arrays = with_pixels(having(formats, "array")) or having(formats, "array")
    if dicom := having(formats, "dicom"):
        if drawn := read_drawn(dicom, name, media):
            return drawn, dicom[0] if len(dicom) == 1 else None
        if not (grids or arrays):
            return read_series(dicom, name, media), None
    pictures = having(formats, "picture")
    if isinstance(media, Volume):
        # Beside a scan's mask, a picture is a preview.
        found = grids + arrays or pictures
        if not (grids or arrays) and (pages := numbered_frames(pictures, name)):
            return read_stack(matched(frames_stack(pages), media, numbered=True), media), None
        if stack := numbered_arrays(arrays, name):
            return read_stack(matched(replace(stack, notes=[]), media, numbered=True), media), None
    else:
        found = pictures + arrays
    if not found:
        raise misfit(name, media)
    if len(keyed := [path for path in arrays if path.stem.lower() in MASK_KEYS]) == 1:
        found = keyed if set(found) == set(arrays) else found
    if len(found) > 1:
        shown = set(map(Path, media.paths))
        found = [path for path in found if path.absolute() not in shown] or found
    if len(found) > 1:
        return _file_for_each(found, formats, name, media)
    return _one_file(found[0], formats, media), found[0]


def _one_file(path: Path, formats: Formats, media: Media) -> Labels:
    with _opened(path, formats[path], media) as stack:
        return read_stack(stack, media)


def _file_for_each(
    paths: list[Path], formats: Formats, name: str, media: Media
) -> tuple[Labels, Path | None]:
    """A file that holds one value is a label. Any other, such as the scan, is passed over."""
    marked, others, notes = dict[Path, VoxelSet](), [], list[str]()
    for path in sorted(paths, key=natural_order):
        try:
            with _opened(path, formats[path], media) as stack:
                own = notes_of(stack, media)
                layers, _ = layers_of(stack, own, most=1)
        except NotLabelsError:
            others.append(path)
            continue
        named = stack.segments[0].name if stack.segments else ""
        marked[path] = replace(next(iter(layers.values()), VoxelSet()), name=named)
        notes += [note for note in own if note not in notes]
    if marked:
        pairs = zip(marked.values(), label_names(list(marked)), strict=True)
        regions = [replace(region, name=region.name or named) for region, named in pairs]
        notes.insert(0, f"Each of {len(regions)} files is taken as one label, named after it.")
        if others:
            notes.append(f"Of {len(paths)} files, {len(others)} held several values: left out.")
        return joined(regions, name, media, notes), None
    maps = []
    for path in others:
        try:
            maps.append((_one_file(path, formats, media), path))
        except NotLabelsError:
            continue
        if len(maps) > 1:
            raise InputError(f"Found several separate masks in {name!r}; give one at a time.")
    if not maps:
        raise NotLabelsError(name)
    return maps[0]


@contextmanager
def _opened(path: Path, found: Format, media: Media) -> Iterator[Stack]:
    scan = media if isinstance(media, Volume) else None
    with explained(path.name):
        if found == "array":
            values = open_array(path)
            yield (
                stored_stack(values, path.name, scan)
                if scan
                else shown_stack(values, path.name, media)
            )
        elif found == "picture" and scan and (slices := tiff_stack(path, labels=True)):
            yield matched(replace(slices, notes=[]), scan)
        elif found == "picture":
            with our_pixel_limit(path.name), open_image(path) as image:
                pages = tiff_frames(image, path) if scan else None
                if not pages and len(media) > 1:
                    raise misfit(path.name, media)
                stack = frames_stack(pages) if pages else picture_stack(image, path.name, media)
            yield matched(stack, scan) if scan else stack
        else:
            with SCAN_READERS[found](path) as stack:
                yield matched(stack, scan) if scan else stack


def label_names(paths: list[Path]) -> list[str]:
    """The files' names without the words that all share. Namesakes are told by their folders."""
    if len(paths) == 1:
        return [lone_name(paths[0])]
    counts = Counter(map(_stem, paths))
    names = [_words(_stem(p) if counts[_stem(p)] == 1 else _with_folder(p, paths)) for p in paths]
    for end in (-1, 0):
        kept: list[str] = []
        while min(map(len, names)) > 1 and len({_bare(name[end]) for name in names}) == 1:
            word = names[0][end]
            kept += [word] * bool(_ANATOMY.fullmatch(_bare(word)))
            names = [name[:-1] if end else name[1:] for name in names]
        names = [name + kept[::-1] if end else kept + name for name in names]
    return ["".join(name).strip(_SEPARATORS) for name in names]


def lone_name(path: Path) -> str:
    """A lone file's name as a label. A longer one keeps only its words of anatomy."""
    if (stem := _stem(path)).isalpha():
        return "" if _NO_NAME.fullmatch(stem) else stem
    return "".join(w for w in _words(stem) if _ANATOMY.fullmatch(_bare(w))).strip(_SEPARATORS)


def _with_folder(path: Path, paths: list[Path]) -> str:
    common = set.intersection(*(set(other.parent.parts) for other in paths))
    own = [p for p in path.parent.parts if p not in common and not _UPLOAD_FOLDER.fullmatch(p)]
    return "_".join([*own, _stem(path)])


def _stem(path: Path) -> str:
    return stem_of(path).removesuffix(".seg")


def _words(name: str) -> list[str]:
    """Each with the separators that follow it."""
    return _BETWEEN_WORDS.split(name)


def _bare(word: str) -> str:
    return word.strip(_SEPARATORS).casefold()
