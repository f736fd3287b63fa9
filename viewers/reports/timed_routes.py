"""A timed route search's findings. On the page, a button loads the route in its ``data-pick``."""

from html import escape

import plotly.graph_objects as go

from prunescope.records.timed_routes import Estimate, Scouted, Sealed, TimedRoutes
from prunescope.viewers.figures.plots import blank_figure
from prunescope.viewers.markup import HTML
from prunescope.viewers.reports.routes import button, sealed_buttons, split_sizes
from prunescope.viewers.reports.tables import Cells, filled_columns, standalone, with_interval


def about(routes: TimedRoutes) -> list[str]:
    hardware, found = routes.hardware, routes.searched
    clock = (
        "CPU time" if (hardware.device, routes.format_version) == ("cpu", 1) else "wall-clock time"
    )
    points = ", and the points of accuracy lost" * bool(found.points_lost)
    aim = f"{routes.target:g} times as fast"
    tried = (
        f"All {routes.possible:,} routes were tried."
        if routes.tried == routes.possible
        else f"Of {routes.possible:,} possible routes, {routes.tried} were tried."
    )
    sealed = found.encoder_speedup.value
    short = f" On the sealed split it fell short, at {sealed:.2f}." * (sealed < routes.target)
    return [
        f"The pick is {found.encoder}. Of the routes that made the encoder of {routes.model} "
        f"at least {aim} in the search, it did least damage.{short}"
        if routes.reached
        else f"No finalist made the encoder of {routes.model} {aim}, so the pick is the fastest, "
        f"{found.encoder}.",
        tried,
        f"Questions: {split_sizes(routes.questions)}. Damage is the KL divergence from the full "
        f"model{points}. Speed-ups are medians over inputs, in {clock}, against the stock "
        f"encoder in {hardware.dtype} on {hardware.name}. Brackets hold 95% intervals.",
    ]


def sealed_cells(routes: TimedRoutes) -> Cells:
    def cells(found: Sealed) -> dict[str, str]:
        rival = found is not routes.searched
        return {
            "Route": found.encoder if rival else f"{found.encoder} (pick)",
            "Encoder speed-up": _shown(found.encoder_speedup, ".2f"),
            "Speed-up to first token": _shown(found.first_token_speedup, ".2f"),
            "KL": _shown(found.kl, ".3f"),
            "KL above the pick": _shown(found.kl_above_searched if rival else None, "+.3f"),
            "Points lost": _shown(found.points_lost, ".1f"),
            "Lost above the pick": _shown(found.points_above_searched if rival else None, "+.1f"),
        }

    return filled_columns([cells(found) for found in (routes.searched, *routes.beside)])


def sealed_table(routes: TimedRoutes) -> str:
    encoders = [found.encoder for found in (routes.searched, *routes.beside)]
    return sealed_buttons(sealed_cells(routes), encoders)


def front_table(routes: TimedRoutes) -> str:
    rows = [
        [button(one.encoder, one.encoder), f"{one.speedup:.2f}", f"{one.kl:.3f}"]
        for one in _front(routes)
    ]
    title = "The Pareto front: routes that no other beat in both speed and damage"
    return HTML.table(["Route", "Encoder speed-up", "KL"], rows, "ps-routes", title)


def pareto_plot(routes: TimedRoutes) -> go.Figure:
    """All on the first inputs of the scout split, on which every route was scored."""
    figure, rivals = blank_figure(420), {found.encoder for found in routes.beside}
    picked = [one for one in routes.scouted if one.encoder == routes.searched.encoder]
    beside = [one for one in routes.scouted if one.encoder in rivals]
    series = [
        ("Tried", routes.scouted, "markers", "#8a93a3", "circle-open", 8),
        ("Pareto front", _front(routes), "lines+markers", "#0072b2", "circle", 8),
        ("Rivals", beside, "markers+text", "#e69f00", "square", 11),
        ("Pick", picked, "markers", "#d55e00", "star", 17),
    ]
    for name, members, mode, colour, symbol, size in series:
        figure.add_scatter(
            x=[one.speedup for one in members],
            y=[one.kl for one in members],
            name=name,
            mode=mode,
            marker={"color": colour, "symbol": symbol, "size": size},
            text=[escape(one.encoder) for one in members],
            textposition="top center",
            cliponaxis=False,  # the best routes lie on the axis
            hovertemplate="%{text}<br>speed-up %{x:.2f}, KL %{y:.3f}<extra></extra>",
        )
    line = {"color": "#8a93a3", "dash": "dot", "width": 1}
    figure.add_vline(routes.target, line=line, annotation_text="asked for")
    figure.update_xaxes(title="Speed-up of the encoder, on the scout split")
    return figure.update_yaxes(title="Damage: KL from the full model", rangemode="tozero")


def as_page(routes: TimedRoutes) -> str:
    views = sealed_table(routes), pareto_plot(routes), front_table(routes)
    return standalone("prunescope routes", about(routes), views)


def _front(routes: TimedRoutes) -> list[Scouted]:
    return sorted((one for one in routes.scouted if one.on_front), key=lambda one: one.speedup)


def _shown(found: Estimate | None, form: str) -> str:
    return with_interval(found.value, found.interval, form) if found else "–"
