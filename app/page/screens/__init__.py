"""The Gradio page: a tab for each screen."""

import gradio as gr

from prunescope.app.page.screens import widgets, workspace
from prunescope.app.page.screens.evaluate import EvaluateScreen
from prunescope.app.page.screens.knowledge import KnowledgeScreen
from prunescope.app.page.screens.knowledge_events import KnowledgeEvents
from prunescope.app.page.screens.routes import RoutesScreen
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.sessions import Sessions
from prunescope.app.page.store import ResultStore
from prunescope.app.page.sweep_runner import SweepRunner


def build(sessions: Sessions, store: ResultStore) -> gr.Blocks:
    page = gr.Blocks(title="prunescope", analytics_enabled=False, fill_width=True)
    with page:
        visit = Visit(page, sessions, store)
        widgets.scripted(workspace.header(sessions.host.names), "header")
        with gr.Tabs(elem_id="screens"):
            with _screen("Inspect"):
                widgets.scripted(workspace.inspect(), "inspect")
            with _screen("All methods"):
                widgets.scripted(workspace.filled("survey"), "survey")
            with _screen("Evaluate") as tab:
                EvaluateScreen(SweepRunner(sessions.host), visit).listen(tab)
            with _screen("Routes") as tab:
                RoutesScreen(visit).listen(tab)
            with _screen("Knowledge") as tab:
                KnowledgeEvents(KnowledgeScreen(), visit, tab)
    return page


def _screen(title: str) -> gr.Tab:
    return gr.Tab(title, elem_id=f"screen-{title.lower().replace(' ', '-')}")
