"""What the browser fetches by id: frames, drawings, reports and exports."""

from typing import TypeVar

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import Response

from prunescope.app.page.server.handlers import Host, Login, as_json
from prunescope.app.page.server.state import (
    PUBLISHED,
    Finding,
    Pair,
    Published,
    Scene,
    SceneOverlay,
)
from prunescope.app.page.server.uploads import Folder
from prunescope.media.stored import Plane
from prunescope.media.volume import Volume
from prunescope.records.run import pruning_of
from prunescope.viewers.canvas import scene as described
from prunescope.viewers.canvas import sections
from prunescope.viewers.shapes.drawing import Subject
from prunescope.viewers.shapes.frames import Outline, Outlined

_P = TypeVar("_P", bound=Published)
_NEVER_CHANGES = {"Cache-Control": "private, max-age=3600"}


async def _require_owner(id: str, login: Login) -> None:
    """An id cannot be guessed, but a link or a proxy's log can give it away."""
    found = PUBLISHED.get(id)
    scene = getattr(found, "scene", found)
    if isinstance(scene, Scene) and scene.login != login:
        raise HTTPException(404)


router = APIRouter(dependencies=[Depends(_require_owner)])


@router.get("/comparisons/{id}/reports/{name}")
def _report(id: str, name: str, host: Host) -> Response:
    # Only now, as it brings matplotlib along, which the first screen should not wait for.
    from prunescope.app.page.inspect import exports

    if (html := exports.report(name, _find_finished(id), host)) is None:
        raise HTTPException(404)
    return as_json({"html": html})


def find(kind: type[_P], id: str) -> _P:
    if not isinstance(found := PUBLISHED.get(id), kind):
        raise HTTPException(404)
    return found


@router.get("/scenes/{id}")
def _scene(id: str) -> Response:
    found = find(Scene, id)
    return as_json(
        described.describe_input(found.sample, found.input.mask, found.input.lesion)
        | {"opened": found.input.id, "first_frame": found.input.frame}
    )


@router.get("/scenes/{id}/frames/{plane}/{index}")
def _frame(id: str, plane: Plane, index: int) -> Response:
    found = _find_section(id, plane, index)
    content, media_type = sections.frame_file(found.sample.media, plane, index)
    return Response(content, media_type=media_type, headers=_NEVER_CHANGES)


@router.get("/scenes/{id}/values/{plane}/{index}")
def _values(id: str, plane: Plane, index: int) -> Response:
    if not isinstance(scan := _find_section(id, plane, index).sample.media, Volume):
        raise HTTPException(404)
    content = sections.scan_values(scan, plane, index).astype("<f4").tobytes()
    return Response(content, media_type="application/octet-stream", headers=_NEVER_CHANGES)


@router.get("/scenes/{id}/outlines/{plane}/{index}")
def _outlines(id: str, plane: Plane, index: int) -> Response:
    found = _find_section(id, plane, index)
    if (mask := found.input.mask) is None:
        raise HTTPException(404)
    return as_json(sections.outline_paths(mask, found.sample.media, plane, index))


@router.get("/overlays/{id}")
def _overlay(id: str) -> Response:
    scene = (found := find(SceneOverlay, id)).scene
    return as_json(described.describe_overlay(scene.sample.media, found.overlay, scene.input.mask))


@router.get("/overlays/{id}/views/{view}")
def _view(id: str, view: str, percent: float | None = None, step: int | None = None) -> Response:
    found, selection = find(SceneOverlay, id), None
    if (step or 0) < 0 or not 0 < (100 if percent is None else percent) <= 100:
        raise HTTPException(422)
    if percent is not None and not (selection := found.select(percent)):
        raise HTTPException(409)  # loading the model or encoding must wait in the queue
    subject = found.overlay.subject(found.scene.sample.media, selection)
    return as_json(described.describe_view(subject, view, step))


@router.get("/findings/{id}")
def _finding(id: str, word: int | None = None) -> Response:
    found = find(Finding, id)
    subject = Subject(found.scene.sample.media, pruning_of(found.run))
    return as_json(described.describe_finding(subject, found.found, word))


@router.get("/comparisons/{id}/files/{name}")
def _file(
    id: str, name: str, lesion: int | None = None, outline: Outline | None = None
) -> Response:
    """``lesion`` and ``outline`` are what the page shows of the labels."""
    from prunescope.app.page.inspect import exports

    if not (export := exports.offered(_find_finished(id), Outlined(lesion, outline)).get(name)):
        raise HTTPException(404)
    folder = Folder()
    export.save(folder.path / name)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    content = (folder.path / name).read_bytes()
    return Response(content, media_type="application/octet-stream", headers=headers)


def _find_finished(id: str) -> Pair:
    if not (found := find(Pair, id)).finished:
        raise HTTPException(404)
    return found


def _find_section(id: str, plane: Plane, index: int) -> Scene:
    found = find(Scene, id)
    if not 0 <= index < sections.count_of(found.sample.media, plane):
        raise HTTPException(404)
    return found
