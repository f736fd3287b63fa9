"""Which series a SEG or RTSTRUCT was drawn on."""

from collections.abc import Iterable, Iterator

import numpy as np
from pydicom import Dataset

from prunescope.media.stored import Identity

_SEGMENTATIONS = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
_STRUCTURE_SET = "1.2.840.10008.5.1.4.1.1.481.3"
_RT_SERIES = (
    "ReferencedFrameOfReferenceSequence",
    "RTReferencedStudySequence",
    "RTReferencedSeriesSequence",
)
_FRAME_SOURCES = (
    "PerFrameFunctionalGroupsSequence",
    "DerivationImageSequence",
    "SourceImageSequence",
)
_CONTOUR_SOURCES = ("ROIContourSequence", "ContourSequence", "ContourImageSequence")


def label_kind(header: Dataset) -> str | None:
    """None unless the file is a SEG or an RTSTRUCT."""
    sop_class, modality = header.get("SOPClassUID"), header.get("Modality")
    if sop_class == _STRUCTURE_SET or modality == "RTSTRUCT":
        return "RTSTRUCT"
    return "SEG" if sop_class in _SEGMENTATIONS or "SegmentationType" in header else None


def drawn_on(header: Dataset) -> Identity:
    series = [*_items(header, "ReferencedSeriesSequence"), *_items(header, *_RT_SERIES)]
    listed = [
        image
        for item in series
        for sequence in ("ReferencedInstanceSequence", "ContourImageSequence")
        for image in _items(item, sequence)
    ]
    # The list may hold the whole series, with all its phases.
    used = [*_items(header, *_FRAME_SOURCES), *_items(header, *_CONTOUR_SOURCES)]
    spaces = uids([header, *_items(header, _RT_SERIES[0])], "FrameOfReferenceUID") | uids(
        list(_items(header, "StructureSetROISequence")), "ReferencedFrameOfReferenceUID"
    )
    return Identity(spaces, uids(series, "SeriesInstanceUID"), instances_in(used or listed))


def instances_in(references: Iterable[Dataset]) -> frozenset[str]:
    found = set()
    for item in references:
        if instance := item.get("ReferencedSOPInstanceUID"):
            frames = np.ravel(item.get("ReferencedFrameNumber") or ())
            found |= {str(instance), *(f"{instance}/{frame}" for frame in frames)}
    return frozenset(found)


def named_phase(labels: Identity, scan: Identity) -> int | None:
    """The other phase of the scan's series that the labels were drawn on, if they were."""
    choices = dict([(None, scan.instances), *scan.phases.items()])
    return max(choices, key=lambda number: len(labels.instances & choices[number]))


def mismatch(labels: Identity, scan: Identity) -> str | None:
    """What the labels were drawn on, if it was not this scan. What is unstated is no mismatch."""
    if number := named_phase(labels, scan):
        return f"another part of the series, which opens as series {number}"
    if labels.series & scan.series or labels.instances & scan.instances:
        return None
    if labels.spaces and scan.spaces and not labels.spaces & scan.spaces:
        return "another series, in another frame of reference"
    return "another series" if labels.series and scan.series else None


def uids(items: list[Dataset], tag: str) -> frozenset[str]:
    return frozenset(str(found) for item in items if (found := item.get(tag)))


def _items(parent: Dataset, *sequences: str) -> Iterator[Dataset]:
    for item in parent.get(sequences[0]) or ():
        yield from _items(item, *sequences[1:]) if sequences[1:] else [item]
