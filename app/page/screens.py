"""Puts the screens together: the page's HTML and styles, its files, and every screen's routes."""

from importlib.resources import files
from pathlib import Path, PurePath
from typing import Literal

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import FileResponse

from prunescope import assets
from prunescope.app.page import knowledge, routes
from prunescope.app.page.evaluate import handlers as evaluate
from prunescope.app.page.evaluate.runner import SweepRunner
from prunescope.app.page.inspect import actions, content
from prunescope.app.page.markup import FOLDER, macros
from prunescope.app.page.server.bridge import Site, login_of
from prunescope.app.page.server.handlers import Form, OwnSession, refuse_bad_input
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Sessions
from prunescope.app.page.server.store import ResultStore
from prunescope.viewers.canvas import CANVAS_FOLDER

_FormName = Literal["evaluate", "routes", "knowledge"]
_STYLES = [CANVAS_FOLDER / "canvas.css", FOLDER / "page.css", *sorted(FOLDER.glob("*/*.css"))]
# Each is served at its path in the package, so that the scripts' imports hold.
_FILES = {
    f"{name}/{path.relative_to(folder).as_posix()}": path
    for name, folder, pattern in [
        ("viewers/canvas", CANVAS_FOLDER, "*.js*"),
        ("app/page", FOLDER, "**/*.js"),
        ("assets/thumbnails", assets.THUMBNAILS, "*.jpg"),
    ]
    for path in folder.glob(pattern)
} | {"plotly.js": Path(str(files("plotly") / "package_data" / "plotly.min.js"))}

_shared = APIRouter()


def build_site(host: ModelHost, store: ResultStore, *, has_logins: bool = False) -> Site:
    sessions, runner = Sessions(host), SweepRunner(host)

    async def provide(request: Request) -> None:
        request.state.sessions = sessions
        request.state.store = store
        request.state.runner = runner

    checks = [Depends(login_of), Depends(provide), Depends(refuse_bad_input)]
    router = APIRouter(prefix="/prunescope", include_in_schema=False, dependencies=checks)
    router.include_router(_shared)
    for module in (actions, content, evaluate, routes, knowledge):
        router.include_router(module.router)
    page = macros("page")
    return Site(
        page.body(_model_labels(host.names), has_logins),
        page.head(path.read_text(encoding="utf-8") for path in _STYLES),
        list(router.routes),
    )


def _model_labels(models: list[str]) -> dict[str, str]:
    """The last part of each id or path, unless two would then read alike."""
    short = [PurePath(model).name or model for model in models]
    return dict(zip(models, short if len(set(short)) == len(models) else models, strict=True))


@_shared.get("/scripts/{name:path}")
async def send_file(name: str) -> FileResponse:
    if not (path := _FILES.get(name)):
        raise HTTPException(404)
    # Windows' registry can give scripts a type that browsers refuse.
    media_type = "text/javascript" if path.suffix == ".js" else None
    return FileResponse(path, media_type=media_type, headers={"Cache-Control": "no-cache"})


@_shared.get("/forms/{name}")
def read_form(name: _FormName, session: OwnSession) -> dict[str, str]:
    return session.forms.get(name, {})


@_shared.post("/forms/{name}")
def keep_form(name: _FormName, form: Form, session: OwnSession) -> None:
    session.forms[name] = form
