"""The labels among DICOM files: every SEG and RTSTRUCT of the scan, or else a series of labels."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.files import explained
from prunescope.media.masks.labels import Labels, gathered, joined
from prunescope.media.masks.pictures import misfit
from prunescope.media.masks.regions import Region
from prunescope.media.masks.rtstruct import read_rtstruct
from prunescope.media.masks.seg import read_seg
from prunescope.media.masks.stacks import on_scan
from prunescope.media.readers.dicom import read_dicom
from prunescope.media.readers.dicom_file import read_dataset
from prunescope.media.readers.dicom_frames import number
from prunescope.media.readers.dicom_links import drawn_on, label_kind, mismatch, named_phase
from prunescope.media.readers.dicom_series import read_study
from prunescope.media.stored import Identity
from prunescope.media.volume import Volume


def read_drawn(paths: list[Path], name: str, media: Media) -> Labels | None:
    """None if there is no SEG or RTSTRUCT among ``paths``."""
    found = []
    for path in paths:
        with suppress(InputError):  # as the scan's reader passes over it, and says so
            if kind := label_kind(header := read_dataset(path, pixels=False)):
                # Not by path, which an upload changes.
                order = [number(header.get(tag)) for tag in ("SeriesNumber", "InstanceNumber")]
                key = *order, str(header.get("SOPInstanceUID")), path.name
                found.append((key, path, kind, drawn_on(header)))
    if not found:
        return None
    found.sort(key=lambda one: one[0])
    notes = []
    own = [path for _, path, _, source in found if not mismatch(source, media.identity)]
    # Series in one frame of reference, such as those of a PET/CT, share their positions.
    near = [one for one in found if _shares_positions(one[3], media)]
    _, first, kind, source = (near or found)[0]
    phase = None if own else named_phase(source, media.identity)
    if not (own or near):
        raise InputError(
            f"The {kind} {first.name!r} was not drawn on {media.name!r}, but on "
            f"{mismatch(source, media.identity)}. Open the series that it belongs to."
        )
    if not own:
        own = [path for _, path, _, _ in near]
        notes.append(
            f"The labels were drawn on {mismatch(source, media.identity)}, and were matched by "
            "position. Check that the patient did not move."
        )
    if len(own) > 1:
        notes.append(f"The labels of {len(own)} SEG or RTSTRUCT files were put together.")
    if others := len(found) - len(own):
        notes.append(f"Of {len(found)} SEG or RTSTRUCT files, {others} of other series: left out.")
    if not media.identity.instances:
        notes.append("The scan is not DICOM, so the labels were matched to it by position alone.")
    regions = [region for path in own for region in _regions(path, media, notes)]
    labels = joined(regions, name, media, list(dict.fromkeys(notes)))
    return replace(labels, sources=own, phase=phase)


def _shares_positions(labels: Identity, media: Media) -> bool:
    scan = media.identity
    shared = labels.spaces & scan.spaces or labels.series & scan.series
    return isinstance(media, Volume) and bool(shared)


def read_series(paths: list[Path], name: str, media: Media) -> Labels:
    """A label map that was written as the slices of an ordinary series."""
    mask = read_dicom(read_study(paths), name, None, labels=True)
    if not (isinstance(mask, Volume) and isinstance(media, Volume)):
        raise misfit(name, media)
    if mask.identity == media.identity and mask.fingerprint == media.fingerprint:
        raise InputError(f"{name!r} is not a mask: it holds the scan, and no SEG or RTSTRUCT.")
    notes: list[str] = []
    values = gathered(mask.voxels, mask.voxels.shape, name, notes)
    return on_scan(mask, values, media, Labels(values, {}, notes))


def _regions(path: Path, media: Media, notes: list[str]) -> list[Region]:
    with explained(path.name):
        header = read_dataset(path, pixels=False)
        if label_kind(header) == "SEG":
            return read_seg(header, path, media, notes)
        if not isinstance(media, Volume):
            raise misfit(path.name, media)
        return read_rtstruct(header, media, notes)
