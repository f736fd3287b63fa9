"""One label map on the input's grid: what every reader of masks hands over."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prunescope.core.errors import InputError, one_line
from prunescope.media.base import Media
from prunescope.media.files import stem_of
from prunescope.media.masks.painting import Outlines, Painting, joint_name, painted
from prunescope.media.masks.regions import VoxelSet, corners
from prunescope.media.stored import LPS_TO_RAS, Affine, allocate
from prunescope.media.volume import Volume

_DATASET = "dataset.json"

MOST_LABELS = 1000
HIGHEST_LABEL = 2**16 - 1
ROUNDED = "The mask's values are nearly whole numbers, and were rounded."
BY_POSITION = "The mask is on another grid than the scan, and was matched by position."
SMALLER_KEEPS = "Where labels overlap, the smaller is drawn. Each is measured whole."
_IGNORED = -1, -100  # what data sets and PyTorch write where a loss is to look away
_NEGATIVE = "The mask's negative values are taken as background."
_NEARLY = 0.05
_MOST_NAMED = 5


def names_near(mask: Path, among: list[Path], notes: list[str]) -> dict[int, str]:
    """Labels' names from a file of the mask's name, or else one of ``among``, or a data set's."""
    mask = mask.absolute()
    datasets = [folder / _DATASET for folder in mask.parents[:2]]
    for path in (mask.parent / f"{stem_of(mask)}.json", *among, *datasets):
        with suppress(InputError):  # absent, or a sidecar about something else
            if names := read_names(path):
                notes += [f"The labels' names are from {_DATASET}."] * (path in datasets)
                return names
    return {}


def read_names(path: Path) -> dict[int, str]:
    """Either way round: ``{"5": "liver"}`` or ``{"liver": 5}``, alone or under "labels"."""
    try:
        content = json.loads(path.read_bytes())
        inner = content.get("labels")
        pairs = (inner if isinstance(inner, dict) else content).items()
        named = [_entry(key, value) for key, value in pairs if value not in (None, "")]
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f'Cannot read label names such as {{"1": "liver"}} from {path.name!r}: '
            f"{one_line(error)}."
        ) from error
    # nnU-Net's regions are lists of labels. Each label is named by the smallest that holds it.
    named.sort(key=lambda entry: -len(entry[0]))
    return {label: plain(name) for labels, name in named for label in labels}


def plain(name: str) -> str:
    """A name on one line, and without the padding that exports leave."""
    return " ".join(re.sub(r"[\0-\x1f]", " ", name).split())


def _entry(key: str, value: Any) -> tuple[list[int], str]:
    if key.strip().isdecimal():
        return [int(key)], str(value)
    try:
        return [int(label) for label in (value if isinstance(value, list) else [value])], key
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"neither {key!r:.40} nor {value!r:.40} is a label's number") from None


@dataclass
class Labels:
    values: NDArray[Any]
    names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outlines: Outlines | None = None
    covered: dict[int, VoxelSet] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)
    """The SEG and RTSTRUCT files that were used."""
    phase: int | None = None


class NotLabelsError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name!r} is not a mask: it must hold at most {MOST_LABELS} different "
            f"whole numbers, from 0 to {HIGHEST_LABEL}."
        )


def grid_of(media: Media) -> tuple[tuple[int, ...], Affine]:
    return (len(media), *media.size[::-1]), media.affine if isinstance(media, Volume) else np.eye(4)


def as_whole(plane: NDArray[Any], notes: list[str], slope: float = 0) -> NDArray[Any] | None:
    """A plane as whole numbers in the smallest type, or None if its values are not labels.

    A file that scales its values by ``slope`` can miss a whole number by half of that.
    """
    if plane.dtype.kind == "f":
        plane = np.where(np.isnan(plane), 0, plane)
        with np.errstate(invalid="ignore"):
            error = np.abs(plane - (plane := plane.round())).max()
        if not error <= max(_NEARLY, 0.51 * abs(slope) if abs(slope) < 0.9 else 0):
            return None
        notes += [ROUNDED] * bool(error and ROUNDED not in notes)
    if plane.dtype == np.uint8:
        return plane
    if plane.min() < 0:
        plane = np.where(np.isin(plane, _IGNORED), 0, plane)
        notes += [_NEGATIVE] * bool(plane.min() >= 0 and _NEGATIVE not in notes)
    if plane.min() < 0 or (highest := int(plane.max())) > HIGHEST_LABEL:
        return None
    return plane.astype(np.min_scalar_type(highest))


def gathered(
    planes: Iterable[NDArray[Any]],
    shape: tuple[int, ...],
    name: str,
    notes: list[str],
    slope: float = 0,
) -> NDArray[Any]:
    """The planes as one array, of bytes while the labels fit, whatever type the file has."""
    values = allocate(shape, np.uint8, name)
    for index, stored in enumerate(planes):
        if (plane := as_whole(stored, notes, slope)) is None:
            raise NotLabelsError(name)
        if plane.itemsize > values.itemsize:
            earlier, values = values[:index], allocate(shape, np.uint16, name)
            values[:index] = earlier
            del earlier
        values[index] = plane
    return values


def joined(regions: list[VoxelSet], name: str, media: Media, notes: list[str]) -> Labels:
    """Regions as one label map. The smaller keeps a voxel, so that a lesion shows in its organ."""
    numbers = [region.number or 0 for region in regions]
    # A number past 255 would double the memory.
    if len(set(numbers)) < len(numbers) or not all(0 < number < 256 for number in numbers):
        numbers = list(range(1, len(regions) + 1))
    names = dict(zip(numbers, _distinct([region.name for region in regions]), strict=True))
    marked = {n: region for n, region in zip(numbers, regions, strict=True) if region.count}
    if len(marked) > MOST_LABELS:
        raise NotLabelsError(name)
    shape, affine = grid_of(media)
    kinds = {n: re.sub(r"[\W_]*\d.*", "", found).casefold() for n, found in names.items() if found}
    # Readers' outlines of one nodule are joined, and a GTV and its CTV are not.
    found = painted(marked, shape, affine, name, lambda a, b: kinds.get(a, a) == kinds.get(b, b))
    if marked and len(found.outside) == len(marked):
        raise no_overlap(np.concatenate([one.corners() for one in marked.values()]), name, media)

    called = {number: own or f"label {number}" for number, own in names.items()}
    notes = notes + [BY_POSITION] * (not all(one.lies_on(affine) for one in marked.values()))
    renamed, about_overlap = _about_overlap(found, called)
    notes += about_overlap
    notes += left_out("empty", [called[n] for n in sorted(numbers) if n not in marked])
    notes += left_out("off the scan's voxels", [called[n] for n in sorted(found.outside)])
    cut = [n for n, one in marked.items() if n not in found.outside and one.leaves(shape, affine)]
    notes += listing("These reach beyond the scan, and are cut off there", [called[n] for n in cut])
    shown = {number: renamed.get(number, own) for number, own in names.items() if own}
    labels = Labels(found.values, shown, notes, covered=found.covered)
    if found.overlap:
        drawn = {n: region for n, region in marked.items() if n not in found.outside}
        changed = {
            n: called[n] for n in drawn if n not in found.sizes or (names[n] and n in renamed)
        }
        labels.outlines = Outlines(drawn, affine, changed, about_overlap)
    return labels


def _about_overlap(found: Painting, names: dict[int, str]) -> tuple[dict[int, str], list[str]]:
    """New names for the labels that are no longer what was drawn, and notes."""
    joint = {
        value: joint_name([names[n] for n in sorted(members)])
        for value, members in found.members.items()
        if len(members) > 1
    }
    own = names | joint
    rims = {n: f"{own[n]} outside {own[inner]}" for n, inner in found.rims.items()}
    notes = [SMALLER_KEEPS] * found.overlap
    notes += listing("Outlines that mostly coincide are one label, their union", [*joint.values()])
    notes += listing("These mostly coincide with a smaller label, and are rims", [*rims.values()])
    notes += left_out("covered by other labels", [names[n] for n in sorted(found.hidden)])
    return joint | rims, notes


def left_out(why: str, names: list[str]) -> list[str]:
    return listing(f"Left out as {why}", names)


def listing(what: str, names: list[str]) -> list[str]:
    """A note, if there are any."""
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return [f"{what}: {', '.join(names[:_MOST_NAMED])}{more}."] if names else []


def no_overlap(marked: NDArray[np.float64], name: str, media: Media) -> InputError:
    """The error for a mask that misses the scan. ``marked`` are points round it, in RAS."""
    return InputError(
        f"The mask {name!r} does not overlap {media.name!r}, so it marks nothing inside it. "
        f"The mask lies at {extent(marked)} mm (LPS), and the scan at "
        f"{extent(corners(*grid_of(media)))} mm."
    )


def extent(points: NDArray[np.float64]) -> str:
    """The extent of points in RAS, as text in LPS."""
    axes = zip("xyz", (points @ LPS_TO_RAS[:3, :3]).T, strict=True)
    return ", ".join(f"{axis} {round(mm.min())} to {round(mm.max())}" for axis, mm in axes)


def _distinct(names: list[str]) -> Iterator[str]:
    """Several readers of one scan often all write "Nodule"."""
    seen = Counter[str]()
    for name in map(plain, names):
        seen[name] += 1
        yield f"{name} ({seen[name]})" if name and seen[name] > 1 else name
