"""Makes a comparison, and writes it or a run to a folder, in place of what that held."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.core.files import FilePath, as_path, make_folder, writing_to
from prunescope.core.progress import Monitor, Progress
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Execution, Request
from prunescope.inspector.results import Comparison, Run
from prunescope.media.sampling import recorded_sample
from prunescope.media.volume import Volume
from prunescope.methods.framework.base import takes_budget
from prunescope.records.run import RunRecord, pruning_of
from prunescope.records.tables import as_csv
from prunescope.studies.comparison import compare, in_precision
from prunescope.viewers.canvas.scene import Overlay
from prunescope.viewers.canvas.standalone import ViewSide, view_html
from prunescope.viewers.figures import overlays
from prunescope.viewers.figures.scans import (
    RESAMPLED_FILE,
    save_resampled_scan,
    save_role_volume,
)

RECORD_FILE, _UNPRUNED_FILE, _VIEW_FILE = "run.json", "run-unpruned.json", "view.html"
_FILES_BESIDE = {
    RECORD_FILE: r"\.run\.json\.local|view\.html|(roles|resampled-scan)\.nii\.gz"
    r"|(overlay|encoder-merges)(-(frame|slice|picture|page)-\d+)?(-overview)?\.png",
    _UNPRUNED_FILE: r"view\.html|comparison\.(png|csv)|run-\d+-[a-z][a-z0-9_ -]*\.json"
    r"|\.run-.*\.json\.local",
}
"""For each kind of result: its main file, and the names of its others."""


def checked_folder(out: FilePath, request: Request, also_read: Iterable[Path] = ()) -> Path:
    """Makes the folder, unless writing to it would replace a file that the run reads."""
    make_folder(folder := as_path("out", out))
    parts = request.media.parts
    given = [Path(path) for one in (*parts, request.mask) if one for path in one.paths]
    # An input that was given as a folder is named after the file in it.
    inputs = [*given, *also_read, *(path / part.name for path in given for part in parts)]
    for main in _FILES_BESIDE:
        for file in [folder / main, *_files_beside(folder, main)]:
            if file.is_dir():
                raise InputError(f"Cannot write to {str(folder)!r}: {file.name!r} is a folder.")
            if file.exists() and any(path.exists() and file.samefile(path) for path in inputs):
                raise InputError(
                    f"Writing to {str(folder)!r} would replace {file.name!r}, which this run "
                    "reads. Choose another --out."
                )
    return folder


def write_run(folder: Path, run: RunRecord, engine: Engine, request: Request) -> None:
    """A run with no picture has only its record."""
    with _replacing(folder) as draft:
        run.save(draft / RECORD_FILE)
        if not request.media.parts:
            return
        _write_view(draft, [ViewSide(_overlay(engine, request), run)], request)
        shown = recorded_sample(request.media, run.input).media
        for name, picture in overlays.overlay_pictures(shown, run, request.mask):
            picture.save(draft / name)
        if isinstance(request.media, Volume):
            save_role_volume(request.media, pruning_of(run), draft / "roles.nii.gz")
            if request.media.resampled:
                save_resampled_scan(request.media, draft / RESAMPLED_FILE)


def run_comparison(
    engine: Engine,
    request: Request,
    recipes: Sequence[Recipe],
    precision: str | None,
    folder: Path | None,
    monitor: Monitor,
) -> Comparison:
    """Run each of ``recipes`` beside the unpruned ``request``, and write them to any ``folder``."""
    full, *requests = (
        replace(request, recipe=in_precision(recipe, precision))
        for recipe in (request.recipe, *recipes)
    )
    # All are started first, so that none is refused after a long wait.
    started = [engine.start(one, monitor) for one in requests]
    baseline, found = engine.start_baseline(full, started, monitor), []
    pairs = ((at, started.pop(0), baseline) for at in range(len(started)))
    drawn = partial(Run._of, media=request.media, mask=request.mask)
    for _, side in compare(pairs):
        rival, gap = side.rival(engine, monitor) or (None, None)
        found.append((drawn(side.record), side.divergence, rival and drawn(rival), gap))
        monitor.report(Progress("Comparing", len(found), len(recipes), "methods"))
    runs, divergences, rivals, gaps = map(list, zip(*found, strict=True))
    both = Comparison(runs, drawn(side.unpruned), divergences, rivals, gaps)
    if folder:
        _write_comparison(folder, both, [_overlay(engine, one) for one in requests], request)
    return both


def _write_comparison(
    folder: Path, both: Comparison, drawn: Sequence[Overlay], request: Request
) -> None:
    runs, unpruned, rows = both.runs, both.unpruned, both._rows
    sides = {str(number): (run, unpruned) for number, run in enumerate(runs, 1)}
    with _replacing(folder) as draft:
        unpruned.save(draft / _UNPRUNED_FILE)
        parts = zip(drawn, runs, both._divergences, strict=True)
        _write_view(draft, [ViewSide(one, run, unpruned, kl) for one, run, kl in parts], request)
        for number, run in enumerate(runs, 1):
            run.save(draft / f"run-{number}-{run.recipe.method}.json")
        (draft / "comparison.csv").write_bytes(as_csv(list(rows[0]), [[*r.values()] for r in rows]))
        shown = recorded_sample(request.media, runs[0].input).media
        figure = overlays.comparison_figure(shown, sides, request.mask, dpi=160)
        overlays.rendered(figure).save(draft / "comparison.png")


def _overlay(engine: Engine, request: Request) -> Overlay:
    return overlay_of(engine, request, engine.start(request), Monitor())


def _write_view(folder: Path, sides: Sequence[ViewSide], request: Request) -> None:
    sample = recorded_sample(request.media, sides[0].run.input)
    named = {str(number): side for number, side in enumerate(sides, 1)}
    (folder / _VIEW_FILE).write_bytes(view_html(sample, request.mask, named).encode())


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """A folder for new files. Only once all are written do they replace the earlier result's."""
    with writing_to(folder), tempfile.TemporaryDirectory(".part", ".", folder) as name:
        yield (draft := Path(name))
        # In this order, a kill at any point leaves files of one result only.
        for main in (main for main in _FILES_BESIDE if (folder / main).exists()):
            for file in _files_beside(folder, main):
                file.unlink()
            if not (draft / main).exists():
                (folder / main).unlink()
        for file in sorted(draft.iterdir(), key=lambda file: file.name not in _FILES_BESIDE):
            file.replace(folder / file.name)


def _files_beside(folder: Path, main: str) -> list[Path]:
    return [file for file in folder.iterdir() if re.fullmatch(_FILES_BESIDE[main], file.name)]


def overlay_of(
    engine: Engine, request: Request, execution: Execution, monitor: Monitor, *, scrubs: bool = True
) -> Overlay:
    """A run's overlay, which needs no answer. Unless it ``scrubs``, it serves one budget alone."""
    recipe, pruning = execution.recipe, execution.select()
    method, total, present = recipe.method, len(pruning.layout), execution.present
    share = recipe.budget if isinstance(recipe.budget, float) else min(1, recipe.budget / total)
    percent = round(100 * share, 6)
    about = method.title, str(method.summary), method.score_meaning
    if execution.overflows or not (scrubs and takes_budget(method)):
        return Overlay(*about, pruning, percent, None)
    if method.before_encoder:
        pruning = replace(pruning, patch_merges=None)  # they would be wrong at any other budget
    depth = engine.model.decoder_depth
    counts = [min(present, recipe.at(n / 100).asked(total, depth, present)) for n in range(1, 101)]
    # Started anew, so that the ranking is no part of the run's time.
    aside = engine.start(request, monitor) if method.nested else None
    ranking = aside.ranking() if aside and aside.is_nested else None
    return Overlay(*about, pruning, percent, counts, ranking)
