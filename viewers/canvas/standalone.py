"""view.html: a comparison in one file, which opens with no server or network."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from html import escape

from pydantic_core import to_json

from prunescope.media.masks import Mask
from prunescope.media.sampling import Sample
from prunescope.media.volume import Volume
from prunescope.records.run import Divergence, RunRecord
from prunescope.viewers.canvas import markup, scene, sections
from prunescope.viewers.canvas.overlay import Overlay
from prunescope.viewers.canvas.palette import CANVAS_FOLDER, PALETTE
from prunescope.viewers.reports import answers, wording
from prunescope.viewers.shapes.views import default_view, views_of

_ENTRY = "standalone.js"
_IMPORT = re.compile(r'from "\./(\w+\.js)"')
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src data: 'unsafe-inline'"
)


@dataclass(frozen=True)
class Side:
    overlay: Overlay
    run: RunRecord
    unpruned: RunRecord | None = None
    divergence: Divergence | None = None
    recorded: bool = False
    sample: Sample | None = None
    """Its own, if it has other tiles or frames than the view."""


def view_html(sample: Sample, mask: Mask | None, sides: Mapping[str, Side]) -> str:
    """It holds the sampled frames, and neither the input's name nor its path."""
    seen = {*sample.frames, *(frame for side in sides.values() for frame in side.overlay.frames)}
    content: dict[str, object] = {
        "scripts/viewers/canvas/palette.json": PALETTE,
        **_frames(replace(sample, frames=tuple(sorted(seen))), mask),
    }
    content["scene"] = scene.describe_input(sample, mask)
    for name, side in sides.items():
        content |= _overlay(f"overlays/{name}", side.sample or sample, mask, side.overlay)
    styles = (CANVAS_FOLDER / name for name in ("canvas.css", "standalone.css"))
    notice = f'<p class="ps-notice">{wording.RESEARCH_ONLY}</p>' * isinstance(sample.media, Volume)
    run = next(iter(sides.values())).run
    columns = "".join(_side(name, side, run.question) for name, side in sides.items())
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>prunescope</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<style>{''.join(path.read_text(encoding='utf-8') for path in styles)}</style>"
        f'<script type="importmap">{_script_text({"imports": _modules()})}</script>'
        f'<script type="application/json" id="embedded">{_script_text(content)}</script>'
        f'<body class="ps"><header class="ps-toolbar"><h1>prunescope</h1>'
        f"<p>{escape(run.question)}</p>{notice}</header>"
        '<main class="ps-comparison"><div id="controls" class="ps-toolbar ps-controls"></div>'
        f'<div class="ps-sides">{columns}</div>'
        f"{_unpruned(sides)}</main><footer>{_earlier(run)}{_timings(sides)}</footer>"
        f'<script type="module">import "{_ENTRY}";</script></html>'
    )


def _side(name: str, side: Side, question: str) -> str:
    answer = answers.answer_html(wording.shown_answer(side.run), side.unpruned)
    verdict = answers.verdict(side.run, side.unpruned, side.divergence, recorded=side.recorded)
    if side.run.question != question:
        verdict += f"<p>Asked: {escape(side.run.question)}</p>"
    title = f"<b>{escape(wording.recipe_name(side.run))}</b>"
    return markup.side_html(name, title, markup.result_html(name, answer, verdict))


def _unpruned(sides: Mapping[str, Side]) -> str:
    found = {side.run.question: side.unpruned for side in sides.values() if side.unpruned}
    return "".join(
        f'<p class="ps-unpruned"><b>Unpruned</b> {escape(wording.shown_answer(run))}</p>'
        for run in found.values()
    )


def _earlier(run: RunRecord) -> str:
    rows = "".join(
        f"<dt>{said.role.title()}</dt><dd>{escape(said.text)}</dd>"
        for said in (run.messages or ())[:-1]
    )
    return rows and f"<h4>Earlier in the conversation</h4><dl>{rows}</dl>"


def _timings(sides: Mapping[str, Side]) -> str:
    runs = {name.upper(): side.run for name, side in sides.items()}
    if unpruned := next(iter(sides.values())).unpruned:
        runs["Unpruned"] = unpruned
    return f"<h4>Timings</h4>{answers.stage_times(runs)}"


def _frames(sample: Sample, mask: Mask | None) -> dict[str, object]:
    content: dict[str, object] = {}
    plane = sections.frame_plane(sample.media)
    for index in sample.frames:
        where = sample.media, plane, index
        content[f"scene/frames/{plane}/{index}"] = _data_url(*sections.frame_file(*where))
        if mask:
            content[f"scene/outlines/{plane}/{index}"] = sections.outline_paths(mask, *where)
    return content


def _overlay(path: str, sample: Sample, mask: Mask | None, overlay: Overlay) -> dict[str, object]:
    """Only a ranking can be scrubbed or replayed without a server."""
    overlay = overlay if overlay.ranking else replace(overlay, keep_at=None)
    subject = overlay.subject(sample.media)
    views = {name: title for name, title in views_of(subject).items() if name != "residuals"}
    content: dict[str, object] = {path: scene.describe_overlay(sample.media, overlay, mask)}
    for view in views:
        described = scene.describe_view(subject, view) | {"views": views}
        if described["steps"] and described["steps"]["last"]:
            described["steps"] = None
        content[f"{path}/views/{view}"] = described
    return content | {f"{path}/views/default": content[f"{path}/views/{default_view(subject)}"]}


def _modules() -> dict[str, str]:
    """A data URL has no folder, so each module is imported by its bare name."""
    sources, waiting = dict[str, str](), [_ENTRY]
    while waiting:
        if (name := waiting.pop()) not in sources:
            text = (CANVAS_FOLDER / name).read_text(encoding="utf-8")
            sources[name] = _IMPORT.sub(r'from "\1"', text)
            waiting += _IMPORT.findall(text)
    return {name: _data_url(text.encode(), "text/javascript") for name, text in sources.items()}


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _script_text(value: object) -> str:
    return to_json(value).decode().replace("<", r"\u003c")  # so that no text can end the script
