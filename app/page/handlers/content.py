"""What the browser fetches by id: frames, drawings, reports and exports."""

import json
from typing import TypeVar

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response
from pydantic_core import to_json

from prunescope.app.page.files import Folder
from prunescope.app.page.models import ModelHost
from prunescope.app.page.state import PUBLISHED, Comparison, Finding, Published, Scene, SceneOverlay
from prunescope.core.errors import InputError
from prunescope.media.planes import Plane
from prunescope.media.volume import Volume
from prunescope.records.run import pruning_of
from prunescope.viewers.canvas import scene as described
from prunescope.viewers.canvas import sections
from prunescope.viewers.shapes.subject import Subject

_P = TypeVar("_P", bound=Published)
_NEVER_CHANGES = {"Cache-Control": "private, max-age=3600"}


def add_to(router: APIRouter, host: ModelHost) -> None:
    router.get("/scenes/{id}")(_scene)
    router.get("/scenes/{id}/frames/{plane}/{index}")(_frame)
    router.get("/scenes/{id}/values/{plane}/{index}")(_values)
    router.get("/scenes/{id}/outlines/{plane}/{index}")(_outlines)
    router.get("/overlays/{id}")(_overlay)
    router.get("/overlays/{id}/views/{view}")(_view)
    router.get("/findings/{id}")(_finding)
    router.get("/comparisons/{id}/files/{name}")(_file)

    @router.get("/comparisons/{id}/reports/{name}")
    def report(id: str, name: str) -> Response:
        # Only now, as it brings matplotlib along, which the first screen should not wait for.
        from prunescope.app.page import details

        if not (found := details.report(name, _find_finished(id), host)):
            raise HTTPException(404)
        html, figure = found
        return as_json({"html": html, "figure": figure and json.loads(figure.to_json())})


def find(kind: type[_P], id: str) -> _P:
    if not isinstance(found := PUBLISHED.get(id), kind):
        raise HTTPException(404)
    return found


def _scene(id: str) -> Response:
    found = find(Scene, id)
    return as_json(
        described.describe_input(found.sample, found.input.mask, found.input.lesion)
        | {"opened": found.input.id, "first_frame": found.input.frame}
    )


def _frame(id: str, plane: Plane, index: int) -> Response:
    found = _find_section(id, plane, index)
    try:
        content, media_type = sections.frame_file(found.sample.media, plane, index)
    except InputError as error:
        raise HTTPException(422, str(error)) from error
    return Response(content, media_type=media_type, headers=_NEVER_CHANGES)


def _values(id: str, plane: Plane, index: int) -> Response:
    if not isinstance(scan := _find_section(id, plane, index).sample.media, Volume):
        raise HTTPException(404)
    content = sections.scan_values(scan, plane, index).astype("<f4").tobytes()
    return Response(content, media_type="application/octet-stream", headers=_NEVER_CHANGES)


def _outlines(id: str, plane: Plane, index: int) -> Response:
    found = _find_section(id, plane, index)
    if (mask := found.input.mask) is None:
        raise HTTPException(404)
    return as_json(sections.outline_paths(mask, found.sample.media, plane, index))


def _overlay(id: str) -> Response:
    scene = (found := find(SceneOverlay, id)).scene
    return as_json(described.describe_overlay(scene.sample.media, found.overlay, scene.input.mask))


def _view(id: str, view: str, percent: float | None = None, step: int | None = None) -> Response:
    found, selection = find(SceneOverlay, id), None
    if (step or 0) < 0 or not 0 < (100 if percent is None else percent) <= 100:
        raise HTTPException(422)
    try:
        if percent is not None and not (selection := found.select(percent)):
            raise HTTPException(409)  # loading the model or encoding must wait in the queue
    except InputError as error:
        raise HTTPException(422, str(error)) from error
    subject = found.overlay.subject(found.scene.sample.media, selection)
    return as_json(described.describe_view(subject, view, step))


def _finding(id: str, word: int | None = None) -> Response:
    found = find(Finding, id)
    subject = Subject(found.scene.sample.media, pruning_of(found.run))
    return as_json(described.describe_finding(subject, found.found, word))


def _file(id: str, name: str) -> Response:
    from prunescope.app.page import exports

    if not (export := exports.offered(_find_finished(id)).get(name)):
        raise HTTPException(404)
    folder = Folder()
    export.save(folder.path / name)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    content = (folder.path / name).read_bytes()
    return Response(content, media_type="application/octet-stream", headers=headers)


def _find_finished(id: str) -> Comparison:
    if not (found := find(Comparison, id)).finished:
        raise HTTPException(404)
    return found


def _find_section(id: str, plane: Plane, index: int) -> Scene:
    found = find(Scene, id)
    if not 0 <= index < sections.count_of(found.sample.media, plane):
        raise HTTPException(404)
    return found


def as_json(value: object) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")
