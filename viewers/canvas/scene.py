"""What the browser canvas is told about an input and an overlay. types.js mirrors these."""

from dataclasses import dataclass, replace
from typing import Any

from prunescope.core.layout import TokenLayout
from prunescope.core.selection import (
    Cuts,
    DepthWindows,
    Pruning,
    Ranking,
    Role,
    Selection,
    unmerged,
)
from prunescope.core.windows import RGB, RGB_WINDOWS
from prunescope.media.base import Media
from prunescope.media.clip import Clip
from prunescope.media.masks import Mask
from prunescope.media.masks.coverage import footprints
from prunescope.media.masks.lesions import Location, diameter_of, locate
from prunescope.media.masks.marks import Events, place_of
from prunescope.media.sampling import Sample
from prunescope.media.stored import DIRECTIONS, LPS_TO_RAS
from prunescope.media.volume import Volume
from prunescope.records.explanations import ExplanationRecord, RepairRecord, word_summary
from prunescope.viewers.canvas.sections import frame_plane, section_of
from prunescope.viewers.shapes.drawing import Subject, listed
from prunescope.viewers.shapes.frames import Outlined
from prunescope.viewers.shapes.heat import evidence_view, glances_of
from prunescope.viewers.shapes.tokens import brush_view, repair_view
from prunescope.viewers.shapes.views import default_view, draw, views_of

Description = dict[str, Any]
"""For pydantic's `to_json`."""


@dataclass(frozen=True)
class Overlay:
    title: str
    summary: str
    score_meaning: str
    pruning: Pruning
    percent: float
    """The budget that ``pruning`` was made for."""
    keep_at: list[int] | None
    """The count asked for at 1% to 100%, if the recipe follows the budget."""
    ranking: Ranking | None = None
    drift: list[float] | None = None
    """How far an encoder reduction moved each token, as a cosine distance."""

    @property
    def frames(self) -> list[int]:
        """The frames that its tokens lie on. Another side may have been shown others."""
        tiles = self.pruning.layout.tiles
        return sorted({frame for tile in tiles for frame in (tile.frame, *tile.later_frames)})

    def subject(self, media: Media, selection: Selection | None = None) -> Subject:
        """What to draw, with any ``selection`` of another budget. A ranking serves every budget."""
        if ranking := self.ranking:
            total = len(self.pruning.layout)
            picks = Selection.keeping(ranking.order, total, ordered=True, scores=ranking.scores)
            selection = replace(picks, annotations=ranking.annotations)
        pruning = replace(self.pruning, selection=selection or self.pruning.selection)
        return Subject(media, pruning, ranking, self.score_meaning, self.drift)


def describe_input(sample: Sample, mask: Mask | None, lesion: int | None = None) -> Description:
    """The input as the browser gets it. ``lesion`` is the label to go to first."""
    media = sample.media
    return {
        "kind": media.kind,
        "noun": media.frame_noun,
        "fingerprint": media.fingerprint,
        "plane": frame_plane(media),
        "count": len(media),
        "width": media.size[0],
        "height": media.size[1],
        "aspect": media.aspect,
        "sizes": list(map(media.size_of, range(len(media)))) if media.kind == "album" else None,
        "sampled": sample.frames,
        "seconds": media.timestamps if isinstance(media, Clip) else None,
        "pages": media.pages,
        "spacing": sample.spacing,
        "source_numbers": media.source_numbers if isinstance(media, Volume) else None,
        "slabs": sample.slabs,
        "crop": sample.box,
        "scan": _describe_scan(media) if isinstance(media, Volume) else None,
        "labels": [_describe_label(sample, mask, label) for label in mask.names] if mask else [],
        "lesion": mask and Outlined(lesion).chosen(mask),
        "outline": Outlined().mode(mask) if mask else "all",
    }


def _describe_scan(scan: Volume) -> Description:
    return {
        "window": RGB_WINDOWS[0] if scan.window == RGB else scan.window,
        "inverted": scan.inverted,
        "unit": "HU" * scan.in_hounsfield,
        "to_patient": (LPS_TO_RAS @ scan.affine)[:3].tolist(),
        "sections": {plane: section_of(scan, plane)._asdict() for plane in DIRECTIONS},
    }


def _describe_label(sample: Sample, mask: Mask, label: int) -> Description:
    described = {"value": label, "name": mask.names[label]}
    if isinstance(mask, Events):
        (start, end), frames = mask.events[label - 1], mask.frames[label]
        frame = next((at for at in sample.frames if at in frames), frames[len(frames) // 2])
        width, height = sample.media.size
        location = Location(frame, width / 2, height / 2, width + height)
        return described | {"noun": "frame", "size": f"{end - start:.4g} s", "location": location}
    slabs = sample.slabs or zip(sample.frames, sample.frames, strict=True)
    size = f"{mask.size_of(label):,} px"
    if sample.spacing:
        size = f"{diameter_of(mask, label, sample.spacing):.0f} mm"
    location = locate(mask, label, [range(first, last + 1) for first, last in slabs])
    point = {"point": mask.point_labels.get(label), "place": place_of(mask, label, sample.media)}
    return described | point | {"noun": "slice", "size": size, "location": location}


def describe_overlay(media: Media, overlay: Overlay, mask: Mask | None) -> Description:
    """All that stays the same when the budget moves."""
    under = footprints(mask, media, overlay.pruning.layout) if mask else {}
    slabs = media.slabs if isinstance(media, Volume) else {}
    return {
        "title": overlay.title,
        "summary": overlay.summary,
        "score_meaning": overlay.score_meaning,
        "percent": overlay.percent,
        "keep": len(overlay.pruning.selection.kept),
        "keep_at": overlay.keep_at,
        "sampled": overlay.frames,
        "slabs": [(slabs[at][0], slabs[at][-1]) for at in overlay.frames if at in slabs],
        "tokens": _describe_tokens(media, overlay.pruning.layout),
        "ranking": overlay.ranking and _describe_ranking(overlay.ranking),
        "footprints": {
            label: vars(found) | {"under": list(found.under.items())}
            for label, found in under.items()
        },
    }


def describe_view(subject: Subject, view: str, step: int | None = None) -> Description:
    """A view that does not apply, such as ``default``, gives the one that suits the selection."""
    views = views_of(subject)
    view = view if view in (*views, "brush") else default_view(subject)
    steps = _describe_steps(subject, view)
    stepped = subject.after_stage(step) if step is not None and subject.stages else subject
    return {
        "view": view,
        "views": views,
        "steps": steps,
        "drawing": brush_view(subject) if view == "brush" else draw(subject, view, step),
        "selection": describe_selection(subject if view in ("encoder", "glances") else stepped),
    }


def describe_finding(
    subject: Subject, found: ExplanationRecord | RepairRecord, word: int | None
) -> Description:
    """Why? or Repair as a view of the run's selection. ``word`` counts in the unpruned answer."""
    caption, frame = found.summary, None
    if isinstance(found, RepairRecord):
        drawing = repair_view(subject, found.tokens)
    elif word in range(len(found.words)):
        chosen = found.words[word or 0]
        drawing = evidence_view(subject, chosen.evidence)
        caption = word_summary(found, chosen)
        frame = subject.pruning.layout.places[chosen.evidence.index(max(chosen.evidence))].frame
    else:
        drawing = evidence_view(subject, found.evidence)
    selection = describe_selection(subject)
    return {"drawing": replace(drawing, caption=caption), "selection": selection, "frame": frame}


def describe_selection(subject: Subject) -> Description:
    selection = subject.selection
    return {
        "owner": selection.owner,
        "roles": [Role(role).name.lower() for role in subject.roles.tolist()],
        "order": selection.order,
        "weights": selection.weights,
        "scores": selection.scores,
        "unencoded": selection.never_encoded,
        "blended": sorted(
            set(selection.kept).difference(unmerged(selection).nonzero()[0].tolist())
        ),
        "depth": selection.annotation(DepthWindows),
    }


def _describe_steps(subject: Subject, view: str) -> Description | None:
    """The browser cuts picks by itself, and knows the last one. Any other step is drawn here."""
    if view == "encoder" and (patches := subject.pruning.patch_merges):
        return {"noun": "Stage", "last": len(patches.blocks)}
    if view == "glances":
        return {"noun": "Step", "last": len(glances_of(subject)) + 1}
    if view in ("drift", "brush"):
        return None
    if subject.selection.order:
        return {"noun": "Pick", "last": None}
    noun = "Cut" if subject.selection.annotation(Cuts) else "Round"
    return (
        {"noun": noun, "last": len(subject.stages)} if subject.stages and view != "scores" else None
    )


def _describe_tokens(media: Media, layout: TokenLayout) -> list[Description]:
    tokens: list[Description] = []
    for index, tile in enumerate(layout.tiles):
        frames = tile.frame, *tile.later_frames
        where = " and ".join(map(media.name_of, frames))
        if media.kind == "image":
            where = "overview tile" if tile.overview else f"tile {index}"
        elif media.kind == "album":
            where += ", overview tile" if tile.overview else f", tile {index}"
        for cell, box in enumerate(listed(tile.boxes())):
            place = "{}, row {}, column {}".format(where, *divmod(cell, tile.columns))
            spot = {"frame": tile.frame, "frames": frames, "overview": tile.overview, "box": box}
            tokens.append({"id": len(tokens), "place": place, **spot})
    return tokens


def _describe_ranking(ranking: Ranking) -> Description:
    residuals = ranking.residuals
    return {
        "order": ranking.order,
        "redundancy": ranking.redundancy,
        "stride": ranking.stride,
        "mean_residual": None if residuals is None else residuals.mean(axis=1).tolist(),
    }
