"""The page's HTTP handlers. They bypass Gradio's queue, whose round trip is too slow to scrub."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import FileResponse
from starlette.routing import BaseRoute

from prunescope.app.page.handlers import actions, content
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.state import PUBLISHED, Scene
from prunescope.viewers.canvas.palette import CANVAS_FOLDER

_FOLDERS = {
    "viewers/canvas": CANVAS_FOLDER,
    "app/page/scripts": Path(__file__).parents[1] / "scripts",
}
MODULES = {
    f"{name}/{path.name}": path for name, folder in _FOLDERS.items() for path in folder.glob("*.js")
}
_OTHERS = {
    "viewers/canvas/palette.json": CANVAS_FOLDER / "palette.json",
    "plotly.js": Path(str(files("plotly") / "package_data" / "plotly.min.js")),
}


def routes(sessions: Sessions) -> list[BaseRoute]:
    checks = [Depends(_require_login), Depends(_require_owner)]
    router = APIRouter(prefix="/prunescope", include_in_schema=False, dependencies=checks)
    router.get("/scripts/{name:path}")(_script)
    content.add_to(router, sessions.host)
    actions.add_to(router, sessions)
    return list(router.routes)


async def _require_login(request: Request) -> None:
    if not await request.app.is_authenticated(request):
        raise HTTPException(401)


async def _require_owner(request: Request) -> None:
    """An id cannot be guessed, but a link or a proxy's log can give it away."""
    found = PUBLISHED.get(request.path_params.get("id", ""))
    scene = getattr(found, "scene", found)
    if isinstance(scene, Scene) and scene.login != await request.app.get_current_user(request):
        raise HTTPException(404)


async def _script(name: str) -> FileResponse:
    """Each is served at its path in the package, so that its imports hold."""
    if not (path := (MODULES | _OTHERS).get(name)):
        raise HTTPException(404)
    media_type = "text/javascript" if path.suffix == ".js" else "application/json"
    return FileResponse(path, media_type=media_type, headers={"Cache-Control": "no-cache"})
