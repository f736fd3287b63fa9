"""The Gradio page: a tab for each screen."""

from pathlib import Path, PurePath

import gradio as gr

from prunescope import assets
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.evaluate import EvaluateScreen
from prunescope.app.page.screens.knowledge import KnowledgeEvents, KnowledgeScreen
from prunescope.app.page.screens.routes import RoutesScreen
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.settings import SIDES
from prunescope.app.page.store import ResultStore
from prunescope.app.page.sweep_runner import SweepRunner
from prunescope.core.windows import PRESETS, RGB
from prunescope.media.masks.points import DEFAULT_DIAMETER
from prunescope.viewers.markup import ENVIRONMENT


def build(sessions: Sessions, store: ResultStore) -> gr.Blocks:
    page = gr.Blocks(title="prunescope", analytics_enabled=False, fill_width=True)
    with page:
        visit = Visit(page, sessions, store)
        widgets.scripted(_header(sessions.host.names), "header")
        with gr.Tabs(elem_id="screens"):
            with _screen("Inspect"):
                widgets.scripted(_inspect(), "inspect")
            with _screen("All methods"):
                widgets.scripted(_filled("survey"), "survey")
            with _screen("Evaluate") as tab:
                EvaluateScreen(SweepRunner(sessions.host), visit).listen(tab)
            with _screen("Routes") as tab:
                RoutesScreen(visit).listen(tab)
            with _screen("Knowledge") as tab:
                KnowledgeEvents(KnowledgeScreen(), visit, tab)
    return page


def _screen(title: str) -> gr.Tab:
    return gr.Tab(title, elem_id=f"screen-{title.lower().replace(' ', '-')}")


def _header(models: list[str]) -> str:
    # By the last part of each id or path, unless two would then read alike.
    short = [PurePath(model).name or model for model in models]
    labels = short if len(set(short)) == len(models) else models
    return _filled("header", models=dict(zip(models, labels, strict=True)))


def _inspect() -> str:
    windows = {name: f"{low:g} to {high:g} HU" for name, (low, high) in PRESETS.items()}
    windows[RGB] = "three windows as red, green and blue"
    return _filled(
        "inspect", examples=assets.EXAMPLES, windows=windows, diameter=DEFAULT_DIAMETER, sides=SIDES
    )


def _filled(name: str, **values: object) -> str:
    """The HTML of a screen that scripts/ then brings to life."""
    text = (Path(__file__).parent / f"{name}.html").read_text(encoding="utf-8")
    return ENVIRONMENT.from_string(text).render(values)
