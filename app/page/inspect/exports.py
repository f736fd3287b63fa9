"""The files that a finished comparison offers. Each is made when it is asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prunescope.app.page.inspect.description import RECIPE_ENDING, file_of
from prunescope.app.page.server.state import Answer, Comparison
from prunescope.app.page.server.uploads import portable
from prunescope.core.recipe import FAST, Recipe
from prunescope.media.volume import Volume
from prunescope.records.run import pruning_of
from prunescope.viewers.canvas.standalone import Side, view_html
from prunescope.viewers.figures import overlays
from prunescope.viewers.figures.role_volume import (
    ABOUT_RESAMPLED,
    RESAMPLED_FILE,
    save_resampled_scan,
    save_role_volume,
)
from prunescope.viewers.shapes.outlines import Outlined


class Export(NamedTuple):
    about: str
    save: Callable[[Path], object]


def offered(found: Comparison, outlined: Outlined | None = None) -> dict[str, Export]:
    files = {
        "view.html": Export(
            "This comparison in one file, which opens with no server", partial(_save_view, found)
        ),
        "comparison.png": Export("A figure at 300 dpi", partial(_save_figure, found, outlined)),
    }
    for name, answer in found.answers().items():
        run, drawn = answer.run, found.side(name).overlay
        assert run
        assert drawn
        media = drawn.scene.sample.media
        file, side = partial(file_of, name, run), name.upper()
        files[file(".json")] = Export(f"{side}'s record, for --replay", portable(run).save)
        files[file(RECIPE_ENDING)] = Export(f"{side}'s recipe", recipe_of(answer).save)
        if overlays.can_replay(run):
            save = partial(overlays.save_replay, media, run)
            files[file("-replay.gif")] = Export(f"{side}'s picks or merges, in order", save)
        if isinstance(media, Volume):
            save = partial(save_role_volume, media, pruning_of(run))
            files[file("-roles.nii.gz")] = Export(f"The role of each voxel on side {side}", save)
    if isinstance(scan := found.scene.sample.media, Volume) and scan.resampled:
        files[RESAMPLED_FILE] = Export(ABOUT_RESAMPLED, partial(save_resampled_scan, scan))
    return files


def recipe_of(answer: Answer) -> Recipe:
    """As it was asked, but with what this machine filled in: the preset, precision and frames."""
    assert answer.run
    asked, ran = answer.query.recipe, answer.run.to_recipe()
    if asked.fast:
        knobs = FAST["page"].set if ran.method == FAST["page"].method else {}
        asked = replace(asked, fast=False, method=ran.method, budget=ran.budget, set=knobs)
    return replace(asked, encoder=ran.encoder, frames=ran.frames)


def _save_view(found: Comparison, path: Path) -> None:
    sides = {
        str(name): Side(
            drawn.overlay,
            one.run,
            one.unpruned,
            one.divergence,
            one.recorded,
            drawn.scene.sample if one.query.is_resized else None,
        )
        for name, one in found.answers().items()
        if one.run and (drawn := found.side(name).overlay)
    }
    path.write_bytes(view_html(found.scene.sample, found.scene.input.mask, sides).encode())


def _save_figure(found: Comparison, outlined: Outlined | None, path: Path) -> None:
    media, mask = found.scene.sample.media, found.scene.input.mask
    figure = overlays.comparison_figure(media, found.runs(), mask, dpi=300, outlined=outlined)
    overlays.rendered(figure).save(path, dpi=(300, 300))
