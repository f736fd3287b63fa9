"""DICOM files in, one of their series out: a scan, a radiograph, a slide or a cine loop."""

import math
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.core.files import hash_file
from prunescope.core.windows import Window, grey_levels
from prunescope.media.base import Media, Picture, Pixels, with_square_pixels
from prunescope.media.clip import Clip
from prunescope.media.readers.dicom_file import (
    PixelReader,
    mismatch,
    named_phase,
    padding_in,
    read_dataset,
)
from prunescope.media.readers.dicom_scan import identity_of, read_scan, without_copies
from prunescope.media.readers.dicom_series import DicomStudy, Series, find_phases
from prunescope.media.readers.picture import about_stretching, grey_picture, own_range
from prunescope.media.stored import Identity
from prunescope.media.volume import Volume

_MOST_LISTED = 8
_WOVEN = (
    "The slices are numbered in passes that lie between each other, and are shown as one scan. "
    "Check that they are not separate phases."
)

_UNTIMED_MILLISECONDS = 100


def read_dicom(study: DicomStudy, name: str, wanted: int | None, *, labels: bool = False) -> Media:
    """Read series ``wanted``, counted from 1, or else the longest, which is a scan if any is."""
    own = {n: one for n, one in enumerate(study.series, start=1) if one.role != "labels"}
    if not own:
        raise _nothing_to_show(study, name)
    found = _with_phases(own, len(study.series))
    # A dose is offered only where there is nothing else.
    offered = {n: one for n, one in found.items() if one.role != "dose"} or found
    if wanted is not None and wanted not in found:
        raise InputError(f"{name!r} has no series {wanted}. It has {_listed(offered)}.")
    notes: list[str] = []
    numbers = [wanted] if wanted else [_labelled_phase(n, found, study) for n in _candidates(own)]
    number, media = _first_readable({n: found[n] for n in numbers}, name, labels, notes)
    media.identity = _identity_among(number, found)
    if len(study.series) > 1 or len(found) > 1:
        media.series = number
    if len(offered) > 1:
        media.all_series = {
            n: ", ".join(filter(None, (series.modality, series.description, series.summary)))
            for n, series in offered.items()
        }
    if len(offered.keys() & own) > 1:
        longest = max(len(own[n].frames) for n in offered.keys() & own)
        by_length = not wanted and number in own and len(own[number].frames) == longest
        why = ", the longest," if by_length else ""
        count = f" of {len(offered)}" if max(offered) == len(offered) >= number else ""
        notes.insert(0, f"Series {number}{count}{why} is shown. There are {_listed(offered)}.")
    if failed := len(study.failures):
        files = "file that cannot be read was" if failed == 1 else "files that cannot be read were"
        notes.append(f"{failed} DICOM {files} left out.")
    media.notes[:0] = notes
    # Labels that name no scan may be of any, but not of a picture.
    named = any(source.instances & media.identity.instances for _, source in study.labels)
    if not labels and (isinstance(media, Volume) or (named and media.kind == "image")):
        offer_labels(study, media, offered)
    return media


def offer_labels(study: DicomStudy, scan: Media, others: dict[int, Series]) -> None:
    """Say whether the study's SEG or RTSTRUCT files are of ``scan``, or of one of ``others``."""
    if kinds := {kind for kind, source in study.labels if not mismatch(source, scan.identity)}:
        scan.has_own_labels = True
        named = " and ".join(sorted(kinds))
        scan.notes.append(f"The study has its own labels for this scan ({named}).")
    elif study.labels:
        owners = [
            str(number)
            for number in sorted(others)
            if _has_labels(_identity_among(number, others), study)
        ]
        owner = f"series {', '.join(owners)}" if owners else "a series that is not among its files"
        scan.notes.append(f"The study's labels are not of this scan, but of {owner}.")


def _has_labels(identity: Identity, study: DicomStudy) -> bool:
    return any(not mismatch(source, identity) for _, source in study.labels)


def _identity_among(number: int, found: dict[int, Series]) -> Identity:
    own = identity_of(found[number])
    phases = {
        other: identity_of(series).instances
        for other, series in found.items()
        if other != number and series.identity.series & own.series
    }
    return replace(own, phases=phases)


def _labelled_phase(number: int, found: dict[int, Series], study: DicomStudy) -> int:
    """``number``, unless the study has no labels for that phase and some for another."""
    if not study.labels or _has_labels(identity := _identity_among(number, found), study):
        return number
    named = (named_phase(source, identity) for _, source in study.labels)
    return min(filter(None, named), default=number)


def _nothing_to_show(study: DicomStudy, name: str) -> InputError:
    if study.failures:
        return study.failures[0]
    if study.labels:
        return InputError(
            f"{name!r} is a mask (DICOM {study.labels[0][0]}), not a scan: "
            "open the scan that it was drawn on, and give this as its mask."
        )
    return InputError(f"{name!r} holds DICOM with no pictures in it, or is cut off.")


def _with_phases(own: dict[int, Series], last: int) -> dict[int, Series]:
    """A first phase keeps its series' number, which records store. The others follow ``last``."""
    first, later = {}, []
    for number, series in own.items():
        first[number], *others = _phases(series, number)
        later += others
    return first | dict(enumerate(later, start=last + 1))


def _phases(series: Series, number: int) -> list[Series]:
    if series.content != "scan" or series.role == "mosaic":
        return [series]
    series = without_copies(series)
    if not series.frames[0].placed:
        return [series]
    found = find_phases(series.frames, series.modality)
    if found.count == 1:
        notes = series.notes + (_WOVEN,) * found.woven
        return [replace(series, frames=found.stacks[0], notes=notes)]
    holds = f"The series holds {found.count} {found.noun}"
    return [
        replace(
            series,
            frames=stack,
            notes=(*series.notes, f"{holds}; {f'number {n}' if n > 1 else 'the first'} is shown."),
            phase=f", part {n} of series {number}" * (len(found.stacks) > 1),
        )
        for n, stack in enumerate(found.stacks, start=1)
    ]


def _candidates(own: dict[int, Series]) -> list[int]:
    """The series of the best kind, longest first. A scout never stands in for a damaged scan."""

    def kind(series: Series) -> tuple[bool, ...]:
        role = series.role
        return role != "dose", role != "scout", series.content == "scan", role != "capture"

    best = max(map(kind, own.values()))
    numbers = [number for number, series in own.items() if kind(series) == best]
    return sorted(numbers, key=lambda n: (own[n].role == "mosaic", -len(own[n].frames)))


def _first_readable(
    candidates: dict[int, Series], name: str, labels: bool, notes: list[str]
) -> tuple[int, Media]:
    failures = []
    for number, series in candidates.items():
        try:
            return number, _read(series, name, labels)
        except InputError as error:
            # Without its traceback, which holds the voxels read so far.
            failures.append(InputError(str(error)))
            # The cause names a file, and a file's name is often a UID.
            notes.append(f"Series {number} cannot be read: pick it to see why.")
    raise failures[0]


def _read(series: Series, name: str, labels: bool) -> Media:
    first = series.frames[0].path
    if series.role == "mosaic":
        raise InputError(f"{first.name!r} is a Siemens mosaic: convert it to NIfTI first.")
    if series.content == "scan":
        return Volume(read_scan(series, name), labels=labels)
    return _read_projection(first, len(series.frames))


def _listed(found: dict[int, Series]) -> str:
    listed = [f"{number}: {series.summary}" for number, series in found.items()]
    more = [f"and {len(found) - _MOST_LISTED} more"] * (len(found) > _MOST_LISTED)
    return "; ".join(listed[:_MOST_LISTED] + more)


class Cine(Clip):
    def __init__(
        self, frames: list[Pixels], lengths: list[float], path: Path, notes: list[str]
    ) -> None:
        self._frames = frames
        *timestamps, duration = accumulate(lengths, initial=0.0)
        height, width, _ = frames[0].shape
        super().__init__(path.name, (width, height), timestamps, duration, hash_file(path), notes)

    def _frame(self, index: int) -> Pixels:
        return self._frames[index].copy()


def _read_projection(path: Path, count: int) -> Media:
    dataset, notes = read_dataset(path, pixels=True), list[str]()
    limits.require_memory(16 * count * dataset.Rows * dataset.Columns, path.name)
    with PixelReader() as reader:
        stored = np.stack(list(reader.frames(dataset, path, range(count))))
    frames, pixel_aspect = _as_shown(stored, dataset, notes), _pixel_aspect(dataset)
    if count > 1 and "TotalPixelMatrixRows" in dataset:
        frames = [_stitched(frames, dataset, path.name)]
        notes.append(f"The {count} frames are tiles of a slide, and are shown as one picture.")
    if len(frames) == 1:
        return Picture(frames[0], path.name, notes, pixel_aspect)
    frames = with_square_pixels(frames, pixel_aspect, path.name, notes)
    return Cine(frames, _frame_seconds(dataset, count, notes), path, notes)


def _as_shown(stored: NDArray[Any], dataset: Dataset, notes: list[str]) -> list[Pixels]:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return [grey_levels(frame, (0, np.iinfo(colours.dtype).max)) for frame in colours]
    if stored.ndim == 4:
        return [grey_levels(frame, (0, 2**dataset.BitsStored - 1)) for frame in stored]

    def shown(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(apply_voi_lut(apply_modality_lut(values, dataset), dataset))

    padding = np.array([padding_in(frame, dataset) for frame in stored])
    if (window := _stated_range(dataset)) is not None:
        notes.append("The picture is shown in the first window that the file states.")
    elif dataset.BitsStored == 8 and "RescaleSlope" not in dataset and stored.dtype == np.uint8:
        window = 0, 255
    else:
        notes.append(about_stretching(window := own_range(shown(np.unique(stored[~padding])))))
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    frames = [grey_picture(shown(frame), window[::-1] if inverted else window) for frame in stored]
    for frame, blank in zip(frames, padding, strict=True):
        frame[blank] = 0
    return frames


def _stated_range(dataset: Dataset) -> Window | None:
    """What the file's own window or look-up table gives for black and for white."""
    if tables := dataset.get("VOILUTSequence"):
        entries, first, _ = tables[0].LUTDescriptor
        return own_range(apply_voi_lut(first + np.arange(entries or 2**16), dataset))
    if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        black, white = apply_voi_lut(np.array([-np.inf, np.inf]), dataset).tolist()
        return black, white
    return None


def _pixel_aspect(dataset: Dataset) -> float:
    tags = ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio")
    tall, wide = next((found for tag in tags if (found := dataset.get(tag))), (1, 1))
    return abs(float(wide / tall)) if tall and wide else 1


def _stitched(tiles: list[Pixels], dataset: Dataset, name: str) -> Pixels:
    """The first focal plane and optical path of a slide, whose tiles come row by row."""
    if dataset.get("DimensionOrganizationType") != "TILED_FULL":
        raise InputError(f"{name!r} is a slide of scattered tiles: export a region as a picture.")
    height, width = dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns
    limits.PIXELS.check(height * width, f"The slide {name!r} has")
    down, across = math.ceil(height / dataset.Rows), math.ceil(width / dataset.Columns)
    rows = [np.hstack(tiles[row * across : (row + 1) * across]) for row in range(down)]
    return np.vstack(rows)[:height, :width]


def _frame_seconds(dataset: Dataset, count: int, notes: list[str]) -> list[float]:
    if len(steps := list(dataset.get("FrameTimeVector") or [])) == count:
        return [float(step) / 1000 for step in [*steps[1:], steps[-1]]]
    if not (milliseconds := dataset.get("FrameTime")):
        milliseconds = _UNTIMED_MILLISECONDS
        notes.append(f"The file states no frame time, so {milliseconds} ms is assumed.")
    return [float(milliseconds) / 1000] * count
