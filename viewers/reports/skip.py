"""An answer from passages: its regions on the picture, its edges, and what it cost."""

import base64
from collections import Counter
from html import escape
from itertools import cycle

import numpy as np
import skimage
from numpy.typing import NDArray

from prunescope.media.base import Media
from prunescope.records.skip import Region, Retrieved, SkipAnswer
from prunescope.viewers.canvas import sections
from prunescope.viewers.canvas.palette import PALETTE
from prunescope.viewers.reports import wording
from prunescope.viewers.reports.tables import framed_table, html_table, text_cells

_GRID = 240  # cells along a side, on which outlines are traced
_MOST_FRAMES = 4
_WHOLE = "Whole picture"
_DASHES = ("none", "7 4", "2 3")


def as_lines(found: SkipAnswer) -> list[str]:
    """For a terminal. Texts are quoted, so that no control character in them is obeyed."""
    regions = [
        f"{name}: {region.words!r} finds {', '.join(map(repr, region.passages))}"
        for name, region in _queries(found).items()
    ]
    used = [f"Read: {', '.join(repr(p.id) for p in found.passages)}"] * bool(found.passages)
    return [_draft(found), _budgets(found), *regions, *used, _stage_times(found)]


def comparison(own: SkipAnswer, dense: SkipAnswer | None) -> str:
    """Both answers, over what each took."""
    answers = {"SKIP (re-creation)": own} | ({"Dense": dense} if dense else {})
    cards = "".join(
        f'<div class="ps-answer"><h4>{name}</h4><p>{escape(wording.shown_answer(found))}</p></div>'
        for name, found in answers.items()
    )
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
    header = ["", "Visual tokens", "Passages", "Prompt", "All prompts", "After encoding", "In all"]
    lines = [_draft(own), _budgets(own), *own.notes, _stage_times(own)]
    hints = "".join(f'<p class="ps-hint">{escape(line)}</p>' for line in lines)
    question = f"<p><b>{escape(own.question)}</b></p>"
    return f'{question}<div class="ps-answers">{cards}</div>{html_table(header, rows)}{hints}'


def edges_table(found: SkipAnswer) -> str:
    """A row for each passage, and a column for each region."""
    if not found.regions:
        return ""

    def row(passage: Retrieved) -> str:
        left_out = "" if any(passage.edges) else " <i>(left out: it has no edge)</i>"
        pairs = zip(passage.scores, passage.edges, strict=True)
        cells = [f"{'●' if edge else '○'} {score:.2f}" for score, edge in pairs]
        about = f"<b>{escape(passage.id)}</b>{left_out}<br>{escape(passage.text)}"
        return f"<th>{about}</th>{text_cells('td', cells)}"

    header = ["Passage", *list(_queries(found))[-len(found.regions) :]]
    rule = "Every edge is on."
    if found.edge_threshold:
        rule = (
            f"A passage has an edge (●) from a score of {found.edge_threshold}. "
            "The best match scores 1."
        )
    table = framed_table(header, map(row, [*found.passages, *found.left_out]), "ps-edges")
    return f'{table}<p class="ps-hint">{rule}</p>'


def regions_view(found: SkipAnswer, media: Media, frames: tuple[int, ...]) -> str:
    """The frames that hold most of the regions, and under them each region's query."""
    counts = Counter(place.frame for region in found.regions for place in region.places)
    shown = sorted(frame for frame, _ in counts.most_common(_MOST_FRAMES)) or [frames[0]]
    pictures = "".join(_picture(found.regions, media, frame) for frame in shown)
    legend = "".join(
        _legend_item(region, f'<b style="background:{colour}">{number}</b>')
        for number, (region, colour) in enumerate(zip(found.regions, cycle(PALETTE["labels"])), 1)
    )
    if found.whole_picture:
        legend += _legend_item(found.whole_picture, '<b style="background:#ddd">all</b>')
    return f'<div class="ps-frames">{pictures}</div><ol class="ps-regions">{legend}</ol>'


def _legend_item(region: Region, badge: str) -> str:
    finds = f"{len(region.tokens)} tokens. Finds {escape(', '.join(region.passages))}"
    return f'<li>{badge}<div>{escape(region.query)}<p class="ps-hint">{finds}</p></div></li>'


def _queries(found: SkipAnswer) -> dict[str, Region]:
    """By name, with the whole picture's first."""
    if not found.parts.regions:
        return dict(zip([_WHOLE], found.regions, strict=False))
    regions = {f"Region {number}": region for number, region in enumerate(found.regions, 1)}
    return ({_WHOLE: found.whole_picture} if found.whole_picture else {}) | regions


def _picture(regions: list[Region], media: Media, frame: int) -> str:
    content, media_type = sections.frame_file(media, sections.frame_plane(media), frame)
    width, height = media.size
    scale = 480 / max(width, height)
    size = f'width="{scale * width:.1f}" height="{scale * height:.1f}"'
    cells = [_cells(region, frame, media.size) for region in regions]
    stretch = np.array([scale * width, scale * height]) / _GRID
    marks, numbers = [], []
    if regions:
        veil = _path(~np.any(cells, axis=0), stretch)
        marks.append(
            f'<path d="{veil}" fill="{PALETTE["veil"]}" opacity=".6" fill-rule="evenodd"/>'
        )
    styles = zip(cells, cycle(PALETTE["labels"]), cycle(_DASHES))
    for number, (inside, colour, dashes) in enumerate(styles, 1):
        if inside.any():
            line = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
            marks.append(f'<path d="{_path(inside, stretch)}" fill="none" {line}/>')
            points = np.argwhere(inside)[:, ::-1]
            x, y = stretch * points[np.abs(points - points.mean(axis=0)).sum(axis=1).argmin()]
            numbers.append(
                f'<circle cx="{x:.0f}" cy="{y:.0f}" r="10" fill="{colour}" stroke="#000"/>'
                f'<text x="{x:.0f}" y="{y + 4.5:.0f}">{number}</text>'
            )
    where = "" if media.kind == "image" else f" of {media.frame_noun} {frame}"
    return (
        f'<svg viewBox="0 0 {scale * width:.1f} {scale * height:.1f}" role="img">'
        f"<title>Regions{where}</title>"
        f'<image {size} preserveAspectRatio="none" '
        f'href="data:{media_type};base64,{base64.b64encode(content).decode()}"/>'
        f"{''.join(marks + numbers)}</svg>"
    )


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
