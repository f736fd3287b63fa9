"""An answer from passages: its regions on the picture, its edges, and what it cost."""

import re
from collections import Counter
from itertools import cycle

import numpy as np
import plotly.graph_objects as go
import skimage
from numpy.typing import NDArray

from prunescope.media.base import Media
from prunescope.records.skip import Region, SkipAnswer
from prunescope.viewers.canvas import PALETTE, sections
from prunescope.viewers.figures.plots import SERIES_COLOURS, blank_figure
from prunescope.viewers.markup import HTML, REPORTS, data_url
from prunescope.viewers.reports import wording

_GRID = 240  # cells along a side, on which outlines are traced
_MOST_FRAMES = 4
_WHOLE = "Whole picture"
_DASHES = ("none", "7 4", "2 3")


def as_lines(found: SkipAnswer) -> list[str]:
    """The answer for a terminal. Texts are quoted, so that no control character is obeyed."""
    regions = [
        f"{name}: {region.words!r} finds {', '.join(map(repr, region.passages))}"
        for name, region in _queries(found).items()
    ]
    used = [f"Read: {', '.join(repr(p.id) for p in found.passages)}"] * bool(found.passages)
    return [_draft(found), _budgets(found), *regions, *used, _stage_times(found)]


def conclusion(own: SkipAnswer, dense: SkipAnswer | None) -> str:
    """What SKIP read, and how its answer compares with the dense pipeline's, in one sentence."""
    count = len(own.passages)
    text = (
        f"SKIP answered from {own.tokens.visual} of {own.tokens.total_visual} visual tokens and "
        f"{count or 'no'} passage{'s' * (count != 1)}"
    )
    if not dense:
        return f"{text}."
    first, second = (re.findall(r"\w+", found.answer.casefold()) for found in (own, dense))
    likeness = "the same answer as" if first == second else "other words than"
    ratio = sum(own.timings_ms.values()) / sum(dense.timings_ms.values())
    return f"{text}, and gave {likeness} the dense pipeline, in {ratio:.0%} of its time."


def answer_cards(own: SkipAnswer, dense: SkipAnswer | None) -> str:
    return REPORTS.answer_cards(own.question, _by_name(own, dense))


def time_plot(own: SkipAnswer, dense: SkipAnswer | None) -> go.Figure:
    figure, answers = blank_figure(170), _by_name(own, dense)
    for stage, colour in zip(own.timings_ms, cycle(SERIES_COLOURS)):
        seconds = [found.timings_ms.get(stage, 0) / 1000 for found in answers.values()]
        if any(seconds):
            figure.add_bar(
                x=seconds, y=list(answers), name=stage, orientation="h", marker_color=colour
            )
    figure.update_layout(barmode="stack", legend_traceorder="normal")
    figure.update_xaxes(title="Seconds. A shared stage counts as long as it first took.")
    return figure.update_yaxes(autorange="reversed", ticksuffix=" ")


def costs(own: SkipAnswer, dense: SkipAnswer | None) -> str:
    answers = _by_name(own, dense)
    rows = [
        [
            name,
            f"{found.tokens.visual} of {found.tokens.total_visual}",
            *map(str, (len(found.passages), found.tokens.prompt, found.tokens.all_passes)),
            wording.duration(_after_encoding(found)),
            wording.duration(sum(found.timings_ms.values())),
        ]
        for name, found in answers.items()
    ]
    header = [
        "Pipeline",
        "Visual tokens",
        "Passages",
        "Prompt",
        "All prompts",
        "After encoding",
        "In all",
    ]
    hints = HTML.hints([_draft(own), _budgets(own), *own.notes])
    return HTML.table(header, rows) + hints


def _by_name(own: SkipAnswer, dense: SkipAnswer | None) -> dict[str, SkipAnswer]:
    return {"SKIP (re-creation)": own} | ({"Dense": dense} if dense else {})


def edges_table(found: SkipAnswer) -> str:
    """A row for each passage, and a column for each region."""
    if not found.regions:
        return ""
    header = ["Passage", *list(_queries(found))[-len(found.regions) :]]
    rule = "Every edge is on."
    if found.edge_threshold:
        rule = (
            f"A passage has an edge (●) from a score of {found.edge_threshold}. "
            "The best match scores 1."
        )
    return REPORTS.edges(header, [*found.passages, *found.left_out], rule)


def regions_view(found: SkipAnswer, media: Media, frames: tuple[int, ...]) -> str:
    """The frames that hold most of the regions, and under them each region's query."""
    counts = Counter(place.frame for region in found.regions for place in region.places)
    shown = sorted(frame for frame, _ in counts.most_common(_MOST_FRAMES)) or [frames[0]]
    size = 480 / max(media.size) * np.array(media.size)
    pictures = (_picture(found.regions, media, frame, size / _GRID) for frame in shown)
    return REPORTS.regions(found, *(f"{side:.1f}" for side in size), pictures)


def _queries(found: SkipAnswer) -> dict[str, Region]:
    """By name, with the whole picture's first."""
    if not found.parts.regions:
        return dict(zip([_WHOLE], found.regions, strict=False))
    regions = {f"Region {number}": region for number, region in enumerate(found.regions, 1)}
    return ({_WHOLE: found.whole_picture} if found.whole_picture else {}) | regions


def _picture(
    regions: list[Region], media: Media, frame: int, stretch: NDArray[np.float64]
) -> dict[str, object]:
    cells, outlines = [_cells(region, frame, media.size) for region in regions], []
    styles = zip(cells, cycle(PALETTE["labels"]), cycle(_DASHES))
    for number, (inside, colour, dashes) in enumerate(styles, 1):
        if inside.any():
            points = np.argwhere(inside)[:, ::-1]
            x, y = stretch * points[np.abs(points - points.mean(axis=0)).sum(axis=1).argmin()]
            outlines.append((number, colour, dashes, _path(inside, stretch), x, y))
    return {
        "title": "Regions" + f" of {media.name_of(frame)}" * (media.kind != "image"),
        "source": data_url(*sections.frame_file(media, sections.frame_plane(media), frame)),
        "veil": cells and _path(~np.any(cells, axis=0), stretch),
        "outlines": outlines,
    }


def _cells(region: Region, frame: int, size: tuple[int, int]) -> NDArray[np.bool_]:
    inside = np.zeros((_GRID, _GRID), dtype=bool)
    for place in (place for place in region.places if place.frame == frame):
        x0, y0, x1, y1 = np.rint(_GRID * np.divide(place.box, size * 2)).clip(0).astype(int)
        inside[y0:y1, x0:x1] = True
    return inside


def _path(inside: NDArray[np.bool_], stretch: NDArray[np.float64]) -> str:
    outlines = (_corners(line) for line in skimage.measure.find_contours(np.pad(inside, 1), 0.5))
    return "".join(
        "M" + "L".join(f"{x:.1f},{y:.1f}" for x, y in stretch * (line[:, ::-1] - 0.5)) + "Z"
        for line in outlines
    )


def _corners(line: NDArray[np.float64]) -> NDArray[np.float64]:
    turns = np.diff(line, 2, axis=0).any(axis=1)
    return line[np.pad(turns, 1, constant_values=True)]


def _draft(found: SkipAnswer) -> str:
    if match := found.declined:
        return (
            f"The drafter declined: the passage {match.passage!r} matches the question by "
            f"{match.cosine:.2f}, and it drafts only under {match.threshold:.2f}."
        )
    if (draft := found.draft) is None:
        return "The drafter was not asked."
    verdict = "answered, so nothing was retrieved" if found.fast_path else "was overruled"
    return (
        f"The drafter {verdict}: it gave {draft.answer!r} a confidence of {draft.confidence:.2f}, "
        f"and needs {draft.threshold:.2f}."
    )


def _budgets(found: SkipAnswer) -> str:
    budgets = found.budgets
    chooser = "The controller chose" if budgets.by_controller else "The budgets are fixed at"
    passages = f"up to {budgets.passages} passages" if budgets.passages else "no passages"
    return f"{chooser} {budgets.visual_share:.0%} of the visual tokens and {passages}."


def _stage_times(found: SkipAnswer) -> str:
    spent = ((stage, ms) for stage, ms in found.timings_ms.items() if ms)
    return "Stages: " + ", ".join(f"{stage} {wording.duration(ms)}" for stage, ms in spent)


def _after_encoding(found: SkipAnswer) -> float:
    return sum(ms for stage, ms in found.timings_ms.items() if stage not in ("prepare", "encode"))
