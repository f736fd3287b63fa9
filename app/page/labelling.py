"""Gives a session's input a mask, a point or an event, or takes them away."""

from dataclasses import dataclass, replace

from prunescope.app.page.files import Upload
from prunescope.app.page.session import UNPAINTED, Session
from prunescope.app.page.settings import SIDES
from prunescope.app.page.state import Input
from prunescope.core.errors import InputError
from prunescope.media.masks import Mask, load_mask, with_events, with_points
from prunescope.media.masks.points import DEFAULT_DIAMETER, parse_points, position_of
from prunescope.media.volume import Volume

EVEN_AGAIN = {"sampling": ""}, "With no labels to sample by, the slices are even again."


@dataclass(frozen=True)
class Place:
    """Where a visitor marks a lesion: by ``text`` as `--point` takes it, or by a click."""

    text: str = ""
    voxel: tuple[int, int, int] | None = None
    projected: bool = False
    """Whether the click was on a frame, which may be a slab's projection."""
    diameter: float = DEFAULT_DIAMETER


def with_own_labels(given: Input) -> Input:
    """A study's SEG or RTSTRUCT as its mask, if it has one."""
    media = given.media
    return replace(given, mask=load_mask(media.paths, media)) if media.has_own_labels else given


def open_own_labels(session: Session) -> None:
    _relabel(session, with_own_labels(session.state.input).mask, None)


def open_mask(session: Session, files: Upload) -> None:
    """Points that were marked before stay."""
    given = session.state.input
    points = given.mask.points if given.mask else None
    _relabel(
        session, with_points(load_mask(files.checked(), given.media), points, given.media), files
    )


def remove_mask(session: Session) -> None:
    _relabel(session, None, None)


def mark(session: Session, place: Place) -> None:
    given, scan = session.state.input, session.state.shown.scene.sample.media
    if not isinstance(scan, Volume):
        raise InputError("A point marks a place in a scan. Open one first.")
    if place.voxel is None:
        [point] = parse_points([place.text], place.diameter)
    else:
        depth, row, column = place.voxel
        inside = 0 <= row < scan.size[1] and 0 <= column < scan.size[0]
        if inside and place.projected and (slab := scan.slabs.get(depth)):
            depth = slab[scan.voxels[slab, row, column].argmax()]  # the slice that the pixel shows
        x, y, z = (round(mm, 2) for mm in position_of(scan, (depth, row, column)))
        point = x, y, z, place.diameter
    _relabel(session, with_points(given.mask, [point], given.media), given.mask_files)


def mark_event(session: Session, times: str) -> None:
    given = session.state.input
    _relabel(session, with_events(given.mask, [times], given.media), None)


def _relabel(session: Session, mask: Mask | None, files: Upload | None) -> None:
    settings, notice = session.state.settings, ""
    if mask is None and settings.sampling == "mask":
        settings, notice = settings.changed(EVEN_AGAIN[0]), EVEN_AGAIN[1]
    by_labels = session.state.settings.sampling in ("", "mask")
    if (
        by_labels
        and isinstance(session.state.input.media, Volume)
        and any(map(settings.painted, SIDES))
    ):
        settings = settings.unpainted()  # the slices move, and the tokens with them
        notice = f"{notice} {UNPAINTED}".strip()
    session.open(
        replace(session.state.input, mask=mask, mask_files=files, lesion=None), settings, notice
    )
