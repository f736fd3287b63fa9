"""The Routes screen: what a route search found. A click loads a route into a side."""

from typing import Any

import gradio as gr

from prunescope.app.page import opening
from prunescope.app.page.screens import widgets
from prunescope.app.page.screens.visit import Visit
from prunescope.app.page.screens.widgets import QUIET
from prunescope.app.page.session import Session
from prunescope.app.page.settings import SideName
from prunescope.app.page.store import ResultStore
from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.timed_routes import TimedRoutes
from prunescope.viewers.markup import HTML, PAGE
from prunescope.viewers.reports import routes as route_report
from prunescope.viewers.reports import timed_routes as timed_report

_ABOUT = (
    "A route makes the vision encoder faster by skipping blocks, merging patches or lowering "
    "precision. A search looks for the one that does least damage, and tests its pick on sealed "
    "questions that it has not seen. Make your own with prunescope routes, in the folder where "
    "the page was started or the one given as --results."
)


class RoutesScreen:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        widgets.report(PAGE.introduction("Routes", _ABOUT))
        with gr.Row():
            self.search = gr.Dropdown(
                [], label="Search", filterable=False, interactive=True, elem_id="search"
            )
            sides = [("side A", "a"), ("side B", "b")]
            self.side = gr.Radio(
                sides, value="a", label="A click loads a route into", elem_id="load-into"
            )
        self.sealed = widgets.clickable(elem_id="sealed")
        with gr.Row():
            with gr.Column(min_width=340):
                self.blocks = widgets.clickable(elem_id="by-block")
                self.front = gr.Plot(container=False, visible=False, elem_id="front")
            with gr.Column(min_width=340):
                self.pairs = widgets.clickable(elem_id="pairs")

    @property
    def clickable(self) -> list[gr.HTML]:
        return [self.sealed, self.blocks, self.pairs]

    def listen(self, tab: gr.Tab) -> None:
        opened = self._visit.keeps(tab, [self.search, self.side])
        listed = opened(self._list, self.search, self.search, **QUIET)
        for event in (listed.then, self.search.input):
            event(self._draw, self.search, [*self.clickable, self.front], **QUIET)
        for view in self.clickable:
            self._visit.opens(view, self._load, [self.search, self.side])

    def _load(
        self, session: Session, store: ResultStore, encoder: str, search: str, side: SideName
    ) -> None:
        found, before = store.open_routes(search), session.state.settings.model
        model = session.host.with_weights(found.model, found.fingerprint, before)
        notice = f"Side {side.upper()} runs {encoder} alone, with no pruning, as the search did."
        if model != before:
            notice += f" The model is now {model}, which that route was found for."
        # As text, since a recipe would look on this machine for a route file of that name.
        route = opening.side_settings(Recipe(method=UNPRUNED)) | {"encoder": encoder}
        session.change({"model": model, "speed": "exact", side: route}, notice=notice)

    def _list(self, chosen: str | None, request: gr.Request) -> Any:
        return widgets.offer(list(self._visit.store(request).routes()), chosen)

    def _draw(self, name: str | None, request: gr.Request) -> list[Any]:
        try:
            if name is None:
                raise InputError("Choose a search.")
            routes = self._visit.store(request).open_routes(name)
        except InputError as error:
            return [HTML.paragraphs([error]), "", "", gr.update(visible=False)]
        if isinstance(routes, TimedRoutes):
            return [
                HTML.hints(timed_report.about(routes)) + timed_report.sealed_table(routes),
                HTML.heading("Damage against speed, on the scout split"),
                timed_report.front_table(routes),
                gr.update(value=timed_report.pareto_plot(routes), visible=True),
            ]
        return [
            HTML.hints(route_report.about(routes)) + route_report.sealed_table(routes),
            route_report.block_table(routes),
            route_report.interaction_table(routes) + route_report.overlap_table(routes),
            gr.update(value=route_report.pareto_plot(routes), visible=True),
        ]
