"""Where each frame of a DICOM file lies, and what tells it from other frames in that place."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from prunescope.media.readers.dicom_file import instances_in
from prunescope.media.stored import Floats

_GROUP_OF = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "SourceImageSequence": "DerivationImageSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
}
_PRIVATE_B_VALUES = (
    (0x0019, 0x0C, "SIEMENS MR HEADER"),
    (0x0043, 0x39, "GEMS_PARM_01"),
    (0x2001, 0x03, "Philips Imaging DD 001"),
)
_GE_B_OFFSET = 10**9


class Contrast(NamedTuple):
    """How and when a frame was taken. What its file does not state is 0."""

    time_point: float
    b_value: float
    echo: float
    echo_time: float
    acquisition: float
    trigger_time: float
    seconds: float
    """Since midnight."""
    reference_time: float
    """Of a PET. It differs between the beds of one scan too, so it only breaks ties."""
    image_index: float


@dataclass(frozen=True)
class Frame:
    """One plane of one file. Directions and positions are in patient coordinates (LPS)."""

    path: Path
    index: int
    instance: str
    number: int
    moment: tuple[float, ...]
    """Orders frames that state no place."""
    contrast: Contrast
    image_type: str
    position: Floats | None
    axes: Floats | None
    """The directions along a row and down a column."""
    spacing: Floats | None
    """Millimetres between rows, and between columns."""
    thickness: float | None
    slope: float
    intercept: float
    unit: str
    """Of the rescaled values, in DICOM's words."""
    segment: int
    """In a SEG, the segment that the frame belongs to."""
    sources: frozenset[str]
    """In a SEG, the instances that the frame was drawn on."""

    @property
    def placed(self) -> bool:
        return self.position is not None and self.axes is not None

    def is_parallel_to(self, other: "Frame") -> bool:
        def near(a: Floats | None, b: Floats | None) -> bool:
            return a is b if a is None or b is None else bool(np.abs(a - b).max() < 2e-3)

        placed_alike = (self.position is None) == (other.position is None)
        return placed_alike and near(self.axes, other.axes) and near(self.spacing, other.spacing)


def frames_of(header: Dataset, path: Path) -> Iterator[Frame]:
    count = frame_count(header)
    own = header.get("PerFrameFunctionalGroupsSequence") or ()
    # An enhanced file keeps a value with the frame, or once for all; a classic one at the top.
    common = _values_at(header) | _detector_place(header)
    for group in header.get("SharedFunctionalGroupsSequence") or ():
        common |= _values_in(group)
    tags = ("TemporalPositionIdentifier", "EchoNumbers", "AcquisitionNumber", "InstanceNumber")
    moment = time_point, echo, acquisition, instance = [number(header.get(tag)) for tag in tags]
    echo_time, trigger_time = number(header.get("EchoTime")), number(header.get("TriggerTime"))
    b_value, seconds, image_type = _private_b_value(header), _seconds(header), _image_type(header)
    pet_order = [number(header.get(tag)) for tag in ("FrameReferenceTime", "ImageIndex")]
    slices, slots = (_vector(header.get(tag), count) for tag in ("SliceVector", "TimeSlotVector"))
    for index in range(count):
        found = (common | _values_in(own[index]) if index < len(own) else common).get
        position = _vector(found("ImagePositionPatient"), 3)
        axes = _vector(found("ImageOrientationPatient"), 6)
        spacing = _vector(found("PixelSpacing"), 2)
        thickness = number(found("SpacingBetweenSlices")) or number(found("SliceThickness"))
        if count > 1 and index >= len(own) and position is not None and axes is not None:
            # One position for the whole file: its frames step along the normal from there.
            offsets = _vector(header.get("GridFrameOffsetVector"), count)
            steps = index if slices is None else slices[index] - 1
            depth = steps * (thickness or 1) if offsets is None else offsets[index] - offsets[0]
            position = position + depth * np.cross(axes[:3], axes[3:])
        contrast = Contrast(
            number(found("TemporalPositionIndex")) or time_point if slots is None else slots[index],
            number(found("DiffusionBValue")) or b_value,
            echo,
            number(found("EffectiveEchoTime")) or echo_time,
            number(found("FrameAcquisitionNumber")) or acquisition,
            number(found("NominalCardiacTriggerDelayTime")) or trigger_time,
            seconds,
            *pet_order,
        )
        yield Frame(
            path,
            index,
            str(header.get("SOPInstanceUID") or path),
            index + 1 if count > 1 else int(instance),
            (*moment, index),
            contrast,
            image_type,
            position,
            axes.reshape(2, 3) if axes is not None and axes.any() else None,
            spacing if spacing is not None and spacing.min() > 0 else None,
            thickness or None,
            number(found("RescaleSlope")) or 1,
            number(found("RescaleIntercept")),
            str(found("RescaleType") or ""),
            int(number(found("ReferencedSegmentNumber"))),
            instances_in(found("SourceImageSequence") or ()),
        )


def frame_count(header: Dataset) -> int:
    return int(number(header.get("NumberOfFrames")) or 1)


def number(value: Any) -> float:
    """0 for anything but one finite number."""
    return 0 if (vector := _vector(value, 1)) is None else float(vector[0])


def _values_in(group: Dataset) -> dict[str, Any]:
    return {
        tag: item.get(tag)
        for tag, sequence in _GROUP_OF.items()
        for item in group.get(sequence) or ()
        if tag in item
    }


def _values_at(item: Dataset) -> dict[str, Any]:
    return {tag: item.get(tag) for tag in _GROUP_OF if tag in item}


def _detector_place(header: Dataset) -> dict[str, Any]:
    """A SPECT volume states its place here. In other nuclear images, this is the camera's."""
    if not any(str(kind).startswith("RECON") for kind in header.get("ImageType") or ()):
        return {}
    detectors = header.get("DetectorInformationSequence") or [Dataset()]
    return {tag: value for tag, value in _values_at(detectors[0]).items() if value}


def _private_b_value(header: Dataset) -> float:
    for place in _PRIVATE_B_VALUES if header.get("Modality") == "MR" else ():
        with suppress(KeyError, IndexError):
            return number(np.ravel(header.get_private_item(*place).value)[0]) % _GE_B_OFFSET
    return 0


def _seconds(header: Dataset) -> float:
    clock = number(header.get("AcquisitionTime"))  # HHMMSS
    return clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100


def _image_type(header: Dataset) -> str:
    """Such as magnitude or phase, water or fat, and a CT's kernel."""
    return str([header.get("ImageType"), header.get("ConvolutionKernel")])


def _vector(value: Any, length: int) -> Floats | None:
    if value is None:
        return None
    try:
        vector = np.array(value, dtype=float).ravel()
    except (TypeError, ValueError):
        return None
    return vector if len(vector) == length and np.isfinite(vector).all() else None
