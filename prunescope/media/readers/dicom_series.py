"""Sorts DICOM files into series, and a series into its phases, b-values, echoes or time points.

Only the headers count, never a name or folder. A tag that changes does not make a phase, as many
scanners count acquisitions along one scan. Frames are parted only where they compete for the same
stretch of the patient.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydicom import Dataset, uid

from prunescope.core.errors import InputError
from prunescope.media.readers.dicom_file import drawn_on, label_kind, read_dataset, uids
from prunescope.media.readers.dicom_frames import Frame, frame_count, frames_of, number
from prunescope.media.stored import Floats, Identity, check_shape

_SAME_PLACE = 0.1  # of the usual gap, within these limits:
_SAME_PLACE_MM = 0.005, 0.3
_PAUSE_SECONDS = 5
_FEWEST_SLICES = 3  # fewer are a seam between two table positions, or a test bolus
_UNTOLD = "time points or echoes"
# What to call the parts, and whether they differ even when their slices would fit together.
_REASONS = {
    "time_point": ("time points", True),
    "b_value": ("b-values", True),
    "echo": ("echoes", True),
    "echo_time": ("echoes", False),
    "acquisition": ("phases or acquisitions", False),
    "image_type": ("kinds of image", False),
    "seconds": ("phases or acquisitions", False),
    "pass": ("phases or acquisitions", False),
}

Content = Literal["scan", "cine", "picture"]
Role = Literal["image", "capture", "scout", "dose", "mosaic", "labels"]

_TOMOGRAPHY = ("CT", "MR", "PT", "NM")
_PROJECTION = ("CR", "DX", "RF", "XA")
_FEWEST_TO_JOIN = 3
_CALLED = {"scout": "a scout", "dose": "a dose", "mosaic": "an unreadable Siemens mosaic"}


@dataclass(frozen=True)
class Phases:
    stacks: list[list[Frame]]
    """Each has one frame in a place, and is ordered by position."""
    count: int
    """With those that have too few slices to be offered."""
    noun: str
    woven: bool
    """Whether one stack is numbered in several passes: phases, or an interleaved scan."""


@dataclass
class _Part:
    frames: list[Frame] = field(default_factory=list)
    taken: set[int] = field(default_factory=set)
    spanned: set[int] = field(default_factory=set)


def find_phases(frames: list[Frame], modality: str) -> Phases:
    """Part a series into its phases. ``frames`` are parallel, and state their positions."""
    parts, nouns = [frames], []
    for tag, (noun, certain) in _REASONS.items():
        finer = [found for part in parts for found in _parted(part, tag, certain, modality)]
        nouns += [noun] * (len(finer) > len(parts))
        parts = finer
    stacks, count = [], 0
    for part in parts:
        places = _by_place(part)
        count += (most := max(map(len, places)))
        ranked = ([place[rank] for place in places if rank < len(place)] for rank in range(most))
        stacks += [stack for stack in ranked if 2 * len(stack) > len(places)]
    enough = min(_FEWEST_SLICES, max(map(len, stacks)))
    stacks = [stack for stack in stacks if len(stack) >= enough]
    woven = count == 1 and len(_parted(frames, "pass", True, modality)) > 1
    return Phases(stacks, count, " and ".join(dict.fromkeys(nouns)) or _UNTOLD, woven)


def _depths_of(frames: list[Frame]) -> Floats:
    axes = np.asarray(frames[0].axes)
    return np.asarray(np.array([frame.position for frame in frames]) @ np.cross(*axes))


def _parted(frames: list[Frame], tag: str, certain: bool, modality: str) -> list[list[Frame]]:
    groups = _grouped(frames, tag)
    if len(groups) == 1 or np.median([len(group) for group in groups]) < 2:
        return [frames]
    places = _by_place(frames)
    place_of = {id(frame): index for index, place in enumerate(places) for frame in place}
    apart = certain or _too_close([place[0] for place in places], modality)
    parts: list[_Part] = []
    for group in groups:
        own = {place_of[id(frame)] for frame in group}
        for part in parts:
            repeats = 2 * len(own & part.taken) > min(len(own), len(part.taken))
            repeats &= tag != "pass"  # those are told apart place by place
            weaves = apart and len((own - part.taken) & part.spanned) >= _FEWEST_SLICES
            if not (repeats or weaves):
                break
        else:
            parts.append(part := _Part())
        part.frames += group
        part.taken |= own
        part.spanned.update(range(min(own), max(own) + 1))
    return [part.frames for part in parts]


def _grouped(frames: list[Frame], tag: str) -> list[list[Frame]]:
    """By their value of ``tag``, the lowest or earliest first."""
    groups: dict[Hashable, list[Frame]] = defaultdict(list)
    if tag == "pass":
        return _passes(frames)
    if tag == "image_type":
        for frame in sorted(frames, key=_order):
            groups[frame.image_type].append(frame)
        return list(groups.values())
    values = np.array([getattr(frame.contrast, tag) for frame in frames])
    return _runs(frames, values, _PAUSE_SECONDS if tag == "seconds" else 0)


def _passes(frames: list[Frame]) -> list[list[Frame]]:
    """The runs of instance numbers that each go one way along the patient."""
    ordered = sorted(frames, key=lambda frame: frame.moment[-2:])
    if len(steps := np.diff(_depths_of(ordered))) < _FEWEST_SLICES:
        return [frames]
    runs, way, usual = [ordered[:1]], 0.0, np.median(np.abs(steps))
    for frame, step in zip(ordered[1:], steps, strict=True):
        way = np.sign(step) if len(runs[-1]) == 1 else way
        if step * way < 0.75 * usual:
            runs.append([])
        runs[-1].append(frame)
    # Many short runs are numbers in no order.
    long = np.median([len(run) for run in runs]) >= max(_FEWEST_SLICES + 1, len(runs))
    return runs if long else [frames]


def _too_close(frames: list[Frame], modality: str) -> bool:
    """Whether slices lie closer than those of one scan. MRI often takes odd ones, then even."""
    gaps = np.diff(_depths_of(frames))
    if len(gaps) < _FEWEST_SLICES:
        return False
    thickness = abs(frames[0].thickness or (0 if modality == "MR" else np.inf))
    usual = max(thickness, float(np.quantile(gaps, 0.75)))
    return bool(np.count_nonzero(1.5 * gaps < usual) >= _FEWEST_SLICES)


def _by_place(frames: list[Frame]) -> list[list[Frame]]:
    gaps = np.sort(np.diff(np.sort(depths := _depths_of(frames))))
    # The gap that most of the length is made of. The two longest may be jumps of the table.
    gaps = gaps[: max(1, len(gaps) - 2)]
    usual = gaps[np.searchsorted(gaps.cumsum(), gaps.sum() / 2)] if gaps.size else 0
    near = float(np.clip(_SAME_PLACE * usual, *_SAME_PLACE_MM))
    return [sorted(place, key=_order) for place in _runs(frames, depths, near)]


def _runs(frames: list[Frame], values: Floats, step: float) -> list[list[Frame]]:
    """In the order of ``values``, cut wherever those rise by more than ``step``."""
    order = values.argsort(kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(values[order]) > step) + 1)
    return [[frames[at] for at in run] for run in runs]


def _order(frame: Frame) -> tuple[object, ...]:
    return frame.contrast, frame.moment, frame.instance


@dataclass(frozen=True)
class Series:
    content: Content
    role: Role
    frames: list[Frame]
    size: tuple[int, int]
    """Rows and columns."""
    number: int
    modality: str
    description: str
    inverted: bool
    identity: Identity
    notes: tuple[str, ...] = ()
    phase: str = ""

    @property
    def summary(self) -> str:
        """Free of header text, which can name a patient."""
        count, noun = len(self.frames), "slice" if self.content == "scan" else "frame"
        what = "a picture" if self.content == "picture" else f"{count} {noun}{'s' * (count > 1)}"
        return f"{_CALLED.get(self.role, what)} of {self.size[1]} × {self.size[0]}{self.phase}"


@dataclass
class DicomStudy:
    series: list[Series] = field(default_factory=list)
    """In the order of their numbers."""
    labels: list[tuple[str, Identity]] = field(default_factory=list)
    """For each SEG and RTSTRUCT: which of the two it is, and what it was drawn on."""
    failures: list[InputError] = field(default_factory=list)
    """One for each file whose header is damaged or over a limit."""


def read_study(paths: list[Path]) -> DicomStudy:
    """Files with no picture, such as a report, a plan or a DICOMDIR, are passed over."""
    study = DicomStudy()
    found: dict[object, list[Series]] = defaultdict(list)
    for path in paths:
        try:
            header = read_dataset(path, pixels=False)
            if kind := label_kind(header):
                study.labels.append((kind, drawn_on(header)))
            if header.get("Rows") and header.get("Columns"):
                _add_frames(header, path, found)
        except InputError as error:
            study.failures.append(error)
    every = _with_lone_slices_joined([series for alike in found.values() for series in alike])
    study.series = sorted(every, key=lambda series: (series.number, series.frames[0].instance))
    return study


def _add_frames(header: Dataset, path: Path, found: dict[object, list[Series]]) -> None:
    role, size = _role(header), (header.Rows, header.Columns)
    if role != "labels":
        check_shape((frame_count(header), *size), path.name)
    for frame in frames_of(header, path):
        content = _content(header, frame)
        # A scout can share its series' UID with the scan, so the UID alone is not enough.
        owner = header.get("SeriesInstanceUID") if content == "scan" else path
        alike = found[str(owner), size, role if role not in ("image", "capture") else None]
        if home := next((one for one in alike if one.frames[0].is_parallel_to(frame)), None):
            home.frames.append(frame)
        else:
            alike.append(_new_series(header, content, role, frame))
        if role == "labels":  # it only takes up a number
            break


def _new_series(header: Dataset, content: Content, role: Role, frame: Frame) -> Series:
    return Series(
        content,
        role,
        [frame],
        (header.Rows, header.Columns),
        int(number(header.get("SeriesNumber"))),
        str(header.get("Modality") or ""),
        str(header.get("SeriesDescription") or ""),
        header.get("PhotometricInterpretation") == "MONOCHROME1",
        Identity(uids([header], "FrameOfReferenceUID"), uids([header], "SeriesInstanceUID")),
    )


def _role(header: Dataset) -> Role:
    image_type, sop_class = header.get("ImageType") or (), str(header.get("SOPClassUID"))
    if label_kind(header):
        return "labels"
    if "MOSAIC" in image_type:
        return "mosaic"
    if "LOCALIZER" in image_type:
        return "scout"
    if header.get("Modality") == "RTDOSE" or sop_class == uid.RTDoseStorage:
        return "dose"
    captured = f"{sop_class}.".startswith(f"{uid.SecondaryCaptureImageStorage}.")
    return "capture" if captured else "image"


def _content(header: Dataset, frame: Frame) -> Content:
    grey = str(header.get("PhotometricInterpretation", "MONO")).startswith("MONO")
    modality, several, placed = header.get("Modality"), frame_count(header) > 1, frame.placed
    timed = several and not placed and ("FrameTime" in header or "FrameTimeVector" in header)
    if grey and not timed and (modality in _TOMOGRAPHY or (placed and modality not in _PROJECTION)):
        return "scan"
    return "cine" if several else "picture"


def _with_lone_slices_joined(every: list[Series]) -> list[Series]:
    """Some anonymisers give each slice a series UID of its own."""
    kept: list[Series] = []
    lone: dict[object, list[list[Series]]] = defaultdict(list)
    for series in every:
        first = series.frames[0]
        is_slice = series.content == "scan" and series.role in ("image", "capture")
        if not (is_slice and len(series.frames) == 1 and first.placed):
            kept.append(series)
            continue
        alike = lone[series.size, series.role, series.modality, series.description]
        if home := next((one for one in alike if one[0].frames[0].is_parallel_to(first)), None):
            home.append(series)
        else:
            alike.append([series])
    for slices in (found for alike in lone.values() for one in alike for found in _by_tags(one)):
        kept += [_joined(slices)] if _make_a_scan(slices) else slices
    return kept


def _by_tags(slices: list[Series]) -> list[list[Series]]:
    """By series number and frame of reference, unless those too were made up slice by slice."""
    numbers, spaces = (
        [key if 2 * len(set(keys)) <= len(keys) else None for key in keys]
        for keys in ([one.number for one in slices], [one.identity.spaces for one in slices])
    )
    groups: dict[object, list[Series]] = defaultdict(list)
    for series, *key in zip(slices, numbers, spaces, strict=True):
        groups[tuple(key)].append(series)
    return list(groups.values())


def _make_a_scan(slices: list[Series]) -> bool:
    if len(slices) < _FEWEST_TO_JOIN:
        return False
    gaps = np.diff(np.sort(_depths_of([series.frames[0] for series in slices])))
    usual = np.median(gaps)
    even = usual > 0 and np.mean(np.abs(gaps - usual) < 0.1 * usual) > 0.8
    return bool(even or (gaps.any() and len({series.number for series in slices}) == 1))


def _joined(slices: list[Series]) -> Series:
    spaces = frozenset[str]().union(*(series.identity.spaces for series in slices))
    own = frozenset[str]().union(*(series.identity.series for series in slices))
    note = f"Each of {len(slices)} slices has a series UID of its own; they are taken as one scan."
    frames = [series.frames[0] for series in slices]
    return replace(slices[0], frames=frames, identity=Identity(spaces, own), notes=(note,))
