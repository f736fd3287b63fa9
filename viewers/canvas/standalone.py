"""view.html: a comparison in one file, which opens with no server or network."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from prunescope.media.masks import Mask
from prunescope.media.sampling import Sample
from prunescope.media.volume import Volume
from prunescope.records.run import Divergence, RunRecord
from prunescope.viewers.canvas import CANVAS_FOLDER, PALETTE, scene, sections
from prunescope.viewers.canvas.scene import Overlay
from prunescope.viewers.markup import ENVIRONMENT, data_url
from prunescope.viewers.reports.answers import answer_html
from prunescope.viewers.shapes.views import default_view, views_of

_ENTRY = "standalone.js"
_IMPORT = re.compile(r'from "\./(\w+\.js)"')


@dataclass(frozen=True)
class ViewSide:
    overlay: Overlay
    run: RunRecord
    unpruned: RunRecord | None = None
    divergence: Divergence | None = None
    recorded: bool = False
    sample: Sample | None = None
    """Its own, if it has other tiles or frames than the view."""


def view_html(sample: Sample, mask: Mask | None, sides: Mapping[str, ViewSide]) -> str:
    """A page that holds the sampled frames, and neither the input's name nor its path."""
    seen = {*sample.frames, *(frame for side in sides.values() for frame in side.overlay.frames)}
    content: dict[str, object] = {
        "scripts/viewers/canvas/palette.json": PALETTE,
        **_frames(replace(sample, frames=tuple(sorted(seen))), mask),
    }
    content["scene"] = scene.describe_input(sample, mask)
    for name, side in sides.items():
        content |= _overlay(f"overlays/{name}", side.sample or sample, mask, side.overlay)
    styles = (CANVAS_FOLDER / name for name in ("canvas.css", "standalone.css"))
    first, timed = next(iter(sides.values())), {n.upper(): side.run for n, side in sides.items()}
    return ENVIRONMENT.get_template("view.jinja").render(
        styles=(path.read_text(encoding="utf-8") for path in styles),
        entry=_ENTRY,
        modules=_modules(),
        content=content,
        answer_html=answer_html,
        question=first.run.question,
        is_scan=isinstance(sample.media, Volume),
        sides=sides,
        unpruned={side.run.question: side.unpruned for side in sides.values() if side.unpruned},
        earlier=[(said.role.title(), said.text) for said in (first.run.messages or ())[:-1]],
        timed=timed | ({"Unpruned": first.unpruned} if first.unpruned else {}),
    )


def _frames(sample: Sample, mask: Mask | None) -> dict[str, object]:
    content: dict[str, object] = {}
    plane = sections.frame_plane(sample.media)
    for index in sample.frames:
        where = sample.media, plane, index
        content[f"scene/frames/{plane}/{index}"] = data_url(*sections.frame_file(*where))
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
    return {name: data_url(text.encode(), "text/javascript") for name, text in sources.items()}
