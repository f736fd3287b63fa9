"""The page's HTTP handlers. They bypass Gradio's queue, whose round trip is too slow to scrub."""

from fastapi import APIRouter, Depends, HTTPException, Request
from starlette.routing import BaseRoute

from prunescope.app.page.handlers import actions, content, scripts
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.state import PUBLISHED, Scene


def routes(sessions: Sessions) -> list[BaseRoute]:
    checks = [Depends(_require_login), Depends(_require_owner)]
    router = APIRouter(prefix="/prunescope", include_in_schema=False, dependencies=checks)
    scripts.add_to(router)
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
