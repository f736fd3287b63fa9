"""A route search's findings. On the page, each button loads the route in its ``data-pick``."""

from collections.abc import Mapping, Sequence
from html import escape

import plotly.graph_objects as go

from prunescope.records.routes import Route, Routes, Split
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.figures.plots import blank_figure
from prunescope.viewers.markup import HTML, TableCell
from prunescope.viewers.reports.tables import (
    Cells,
    filled_columns,
    points_lost,
    standalone,
    with_interval,
)


def about(routes: Routes) -> list[str]:
    best, sizes = routes.scout_best, split_sizes(routes.questions)
    target = f"the cells of {routes.capability!r}" if routes.capability else "all cells"
    unit = (
        "points of accuracy lost"
        if routes.damage == "accuracy"
        else "KL from the full model, as labels are lacking"
    )
    return [
        _conclusion(routes),
        f"Skipping {len(routes.searched.blocks)} of the {routes.depth} blocks of {routes.model}. "
        f"Questions: {sizes}. Damage is {unit}, as a mean over {target}, "
        "with 95% paired intervals.",
        f"All {best.possible} routes were tried. The best on the scout split was "
        f"{_named(best.blocks)}."
        if best.visited == best.possible
        else f"Of {best.possible} possible routes, {best.scored} were scored on the scout split, "
        f"and the search visited {best.visited}. It {'found' if best.found else 'missed'} "
        f"the best of those scored there, {_named(best.blocks)}.",
    ]


def _conclusion(routes: Routes) -> str:
    found = routes.searched
    if routes.damage == "accuracy":
        damage = f"it {points_lost(found.sealed_damage, found.interval)} of accuracy"
    else:
        damage = f"its KL is {with_interval(found.sealed_damage, found.interval, '.2f')}"
    speed = found.encoder_speedup
    faster = f", and the encoder is {speed:.2f} times as fast" if speed else ""
    text = f"The pick is {found.encoder}. On questions that the search never saw, {damage}{faster}."
    name, best = min(routes.frozen.items(), key=lambda named: named[1].sealed_damage)
    return text if best is found else f"{text} Its rival {name} did less damage there."


def split_sizes(questions: Mapping[Split, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in questions.items())


def sealed_cells(routes: Routes) -> Cells:
    form = ".1f" if routes.damage == "accuracy" else ".2f"
    rows = [
        {
            "Route": name,
            "Blocks": "; ".join(map(_named, found.averaged_over or [found.blocks])) or "–",
            "Sealed damage": with_interval(found.sealed_damage, found.interval, form),
            "Above searched": "–"
            if name == "searched"
            else with_interval(found.above_searched, found.above_searched_interval, f"+{form}"),
            "Collateral": with_interval(found.collateral, None, form),
            "Encoder speed-up": with_interval(found.encoder_speedup, None, ".2f"),
            "To first token": with_interval(found.first_token_speedup, None, ".2f"),
        }
        for name, found in routes.frozen.items()
    ]
    return filled_columns(rows)


def sealed_table(routes: Routes) -> str:
    return sealed_buttons(sealed_cells(routes), [one.encoder for one in routes.frozen.values()])


def sealed_plot(routes: Routes) -> go.Figure:
    figure, frozen = blank_figure(280), routes.frozen
    values = [one.sealed_damage for one in frozen.values()]
    ends = [one.interval or (one.sealed_damage,) * 2 for one in frozen.values()]
    figure.add_bar(
        x=values,
        y=list(map(escape, frozen)),
        orientation="h",
        marker_color=["#d55e00", *["#8a93a3"] * (len(frozen) - 1)],
        error_x={
            "array": [high - value for value, (_, high) in zip(values, ends, strict=True)],
            "arrayminus": [value - low for value, (low, _) in zip(values, ends, strict=True)],
            "color": "#0072b2",
        },
    )
    unit = "Points of accuracy lost" if routes.damage == "accuracy" else "KL from the full model"
    figure.update_xaxes(title=f"{unit} on the sealed split, with 95% intervals")
    return figure.update_yaxes(autorange="reversed", ticksuffix=" ", showgrid=False)


def sealed_buttons(cells: Cells, encoders: Sequence[str]) -> str:
    """The sealed split's table, where each row's name loads its encoder."""
    header, rows = cells
    linked = [[button(row[0], pick), *row[1:]] for row, pick in zip(rows, encoders, strict=True)]
    return HTML.table(header, linked, "ps-routes", "On the sealed split")


def block_table(routes: Routes) -> str:
    rows = [(name, (), harms) for name, harms in routes.damage_by_block.items()]
    return _heat_table(routes, "Damage from skipping one block", rows)


def interaction_table(routes: Routes) -> str:
    rows = [(str(first), (first,), values) for first, values in enumerate(routes.interactions)]
    return _heat_table(routes, "Interaction: a pair's damage beyond the sum of its blocks'", rows)


def _heat_table(
    routes: Routes, title: str, rows: Sequence[tuple[str, Route, Sequence[float | None]]]
) -> str:
    """Each row has a name, the blocks that it always skips, and a value for each further block."""
    peak = max((abs(value) for *_, values in rows for value in values if value), default=1)

    def cell(value: float | None, blocks: Route) -> TableCell | str:
        if value is None:
            return ""
        text = f"{value:.2f}" if routes.damage == "kl" else str(round(value))
        return button(text, _spec(blocks), style=_tint(value / peak))

    cells = [
        [name, *(cell(value, (*skipped, block)) for block, value in enumerate(values))]
        for name, skipped, values in rows
    ]
    return HTML.table(["Block", *range(routes.depth)], cells, "ps-routes", title)


def overlap_table(routes: Routes) -> str:
    """Among the frozen routes, and those on the last Pareto fronts."""
    named = {found.blocks: name for name, found in reversed(routes.frozen.items()) if found.blocks}
    frozen = [found.blocks for found in routes.frozen.values() if found.blocks]
    last = max(candidate.generation for candidate in routes.candidates)
    front = sorted(
        (c.loss, c.blocks) for c in routes.candidates if c.on_front and c.generation == last
    )
    shown = list(dict.fromkeys([*frozen, *(blocks for _, blocks in front)]))[:10]
    rows = []
    for route in shown:
        name = button(named.get(route, "on a front"), _spec(route), after=f" {_named(route)}")
        shared = (len({*route} & {*other}) for other in shown)
        rows.append([name, *(TableCell(str(n), style=_tint(n / len(route))) for n in shared)])
    header = ["Route", *map(_named, shown)]
    return HTML.table(header, rows, "ps-routes", "Overlap: blocks in common")


def pareto_plot(routes: Routes) -> go.Figure:
    figure, colours = blank_figure(360), PALETTE["heat"][-2::-1]
    generations = sorted({candidate.generation for candidate in routes.candidates})
    for generation in generations:
        own = [candidate for candidate in routes.candidates if candidate.generation == generation]
        figure.add_scatter(
            x=[candidate.mean for candidate in own],
            y=[candidate.worst for candidate in own],
            name=f"generation {generation + 1}",
            mode="markers",
            marker={
                "color": colours[generation * len(colours) // len(generations)],
                "symbol": ["diamond" if candidate.on_front else "circle-open" for candidate in own],
                "size": 15 - 9 * generation / len(generations),
            },
            hovertext=[f"skip {_named(c.blocks)}: loss {c.loss:.2f}" for c in own],
            hoverinfo="text",
        )
    figure.update_xaxes(title="Mean scout damage. Diamonds: on a Pareto front")
    return figure.update_yaxes(title="Damage in the worst cell")


def as_page(routes: Routes) -> str:
    views = sealed_table, block_table, interaction_table, overlap_table, pareto_plot
    return standalone("prunescope routes", about(routes), [view(routes) for view in views])


def _named(route: Route) -> str:
    return ",".join(map(str, route))


def _spec(route: Route) -> str:
    return f"skip:{_named(tuple(sorted(route)))}"


def button(text: str, encoder: str, **more: str) -> TableCell:
    return TableCell(text, pick=encoder, title=encoder, **more)


def _tint(share: float) -> str:
    return f"background: rgb({'213 94 0' if share > 0 else '0 114 178'} / {0.6 * abs(share):.2f})"
