"""The labels of a session's input: its mask, and the points or events that a visitor marks."""

from dataclasses import dataclass, replace
from typing import Any

from prunescope.app.page.server.session import UNPAINTED, Session
from prunescope.app.page.server.settings import SIDES
from prunescope.app.page.server.state import Input
from prunescope.app.page.server.uploads import Entries, arrived
from prunescope.core.errors import InputError
from prunescope.media.masks import Mask, load_mask, with_events, with_points
from prunescope.media.masks.marks import DEFAULT_DIAMETER, parse_points, position_of
from prunescope.media.volume import Volume
from prunescope.records.run import Point

EVEN_AGAIN = {"sampling": ""}, "With no labels to sample by, the slices are even again."


@dataclass(frozen=True)
class Mark:
    """Where a visitor marks a lesion: by ``text`` as `--point` takes it, or by a click."""

    text: str = ""
    voxel: tuple[int, int, int] | None = None
    projected: bool = False
    """Whether the click was on a frame, which may be a slab's projection."""
    diameter: float = DEFAULT_DIAMETER
    label: int | None = None
    """That of the point that this takes the place of."""


def with_own_labels(given: Input) -> Input:
    """A study's SEG or RTSTRUCT as its mask, if it has one."""
    media = given.media
    return replace(given, mask=load_mask(media.paths, media)) if media.has_own_labels else given


def open_own_labels(session: Session) -> None:
    _relabel(session, with_own_labels(session.state.input).mask, mask_files=None)


def open_mask(session: Session, entries: Entries) -> None:
    """Open a file of labels. Points that were marked before stay."""
    given = session.state.input
    with arrived(entries) as files:
        unmarked = load_mask(files.checked(), given.media)
        mask = with_points(unmarked, given.mask and given.mask.points, given.media)
        _relabel(session, mask, mask_files=files)


def remove_mask(session: Session) -> None:
    _relabel(session, None, mask_files=None)


def mark(session: Session, place: Mark) -> None:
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
    if place.label is None:
        mask = with_points(given.mask, [point], given.media)
        _relabel(session, mask)
    else:
        points = _points_by_label(given, place.label) | {place.label: point}
        mask = _with_only(given, [*points.values()])
        _relabel(session, mask, lesion=place.label)


def remove_point(session: Session, label: int) -> None:
    given = session.state.input
    others = [point for at, point in _points_by_label(given, label).items() if at != label]
    _relabel(session, _with_only(given, others))


def _with_only(given: Input, points: list[Point]) -> Mask | None:
    return with_points(given.mask and given.mask.without_points, points, given.media)


def _points_by_label(given: Input, wanted: int) -> dict[int, Point]:
    if not (given.mask and wanted in given.mask.point_labels):
        raise InputError("That point is no longer there.")
    return dict(given.mask.point_labels)


def mark_event(session: Session, times: str) -> None:
    given = session.state.input
    _relabel(session, with_events(given.mask, [times], given.media))


def _relabel(session: Session, mask: Mask | None, lesion: int | None = None, **more: Any) -> None:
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
    session.open(replace(session.state.input, mask=mask, lesion=lesion, **more), settings, notice)
