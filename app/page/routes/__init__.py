"""The Routes screen: it shows what a route search found, and loads a route into a side."""

from fastapi import APIRouter

from prunescope.app.page.inspect import inputs
from prunescope.app.page.markup import CONTROLS
from prunescope.app.page.server.handlers import Form, OwnSession, OwnStore, Reply, pick_option
from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.records.routes import Routes
from prunescope.records.timed_routes import TimedRoutes
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports import routes as by_blocks
from prunescope.viewers.reports import timed_routes as by_speed

router = APIRouter(prefix="/routes")


@router.post("/search")
def show_search(form: Form, store: OwnStore) -> Reply:
    names = {name: name for name in store.routes()}
    name = pick_option(form, "search", names)
    try:
        html = _report(store.open_routes(name))
    except InputError as error:
        html = CONTROLS.failure(error)
    return Reply({"search": CONTROLS.options(names, name), "route-report": html})


def _report(found: Routes | TimedRoutes) -> str:
    if isinstance(found, TimedRoutes):
        lead, *about = by_speed.about(found)
        plot = CONTROLS.plot(by_speed.pareto_plot(found), "Damage against speed")
        sealed, details = by_speed.sealed_table(found), by_speed.front_table(found)
    else:
        lead, *about = by_blocks.about(found)
        plot = CONTROLS.plot(by_blocks.sealed_plot(found), "Damage on the sealed split")
        tables = by_blocks.block_table, by_blocks.interaction_table, by_blocks.overlap_table
        sealed, details = by_blocks.sealed_table(found), "".join(table(found) for table in tables)
        details += CONTROLS.plot(by_blocks.pareto_plot(found), "The routes that were tried")
    return CONTROLS.conclusion(lead) + plot + sealed + HTML.hints(about) + details


@router.post("/load")
def load_route(form: Form, session: OwnSession, store: OwnStore) -> None:
    found, encoder = store.open_routes(form.get("search", "")), form.get("pick", "")
    side, before = "b" if form.get("side") == "b" else "a", session.state.settings.model
    notice = f"Side {side.upper()} runs {encoder} alone, with no pruning, as the search did."
    try:
        model = session.host.with_weights(found.model, found.fingerprint, before)
    except InputError:
        model = before
        notice += f" It was found for {found.model}, so its damage and speed may differ here."
    if model != before:
        notice += f" The model is now {model}, which that route was found for."
    # As text, since a recipe would look on this machine for a route file of that name.
    route = inputs.side_settings(Recipe(method=UNPRUNED)) | {"encoder": encoder}
    session.change({"model": model, "precision": "full", side: route}, notice=notice)
