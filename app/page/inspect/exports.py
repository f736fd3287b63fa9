"""What a finished comparison offers: the reports in its tabs, and its files."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prunescope.app.page.inspect.description import RECIPE_ENDING, file_of
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.state import Pair, SideAnswer
from prunescope.app.page.server.uploads import portable, upload_names
from prunescope.core.recipe import FAST, Recipe
from prunescope.media.document import pages_text
from prunescope.media.volume import Volume
from prunescope.records.run import Divergence, RunRecord, pruning_of
from prunescope.viewers.canvas.standalone import ViewSide, view_html
from prunescope.viewers.figures import overlays, plots, scans
from prunescope.viewers.markup import ANSWERS, HTML
from prunescope.viewers.reports import answers, comparison, wording
from prunescope.viewers.reports.commands import Repeatable, command_for, python_for
from prunescope.viewers.shapes.frames import Outlined

_NO_COMMAND = "The command line takes a conversation only as a record: download one, for --replay."
_NOT_REPEATABLE = (
    "No code repeats this turn: its slices were chosen by labels, which inspector.chat does not "
    "take. Sample evenly or in slabs to get some, or download a record, for --replay."
)


class Export(NamedTuple):
    about: str
    save: Callable[[Path], object]


def offered(found: Pair, outlined: Outlined | None = None) -> dict[str, Export]:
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
            save = partial(scans.save_role_volume, media, pruning_of(run))
            files[file("-roles.nii.gz")] = Export(f"The role of each voxel on side {side}", save)
    if isinstance(scan := found.scene.sample.media, Volume) and scan.resampled:
        save = partial(scans.save_resampled_scan, scan)
        files[scans.RESAMPLED_FILE] = Export(scans.ABOUT_RESAMPLED, save)
    return files


def recipe_of(answer: SideAnswer) -> Recipe:
    """A side's recipe, with what this machine filled in: the preset, precision and frames."""
    assert answer.run
    asked, ran = answer.query.recipe, answer.run.to_recipe()
    if asked.fast:
        knobs = FAST["page"].set if ran.method == FAST["page"].method else {}
        asked = replace(asked, fast=False, method=ran.method, budget=ran.budget, set=knobs)
    return replace(asked, encoder=ran.encoder, frames=ran.frames)


def _save_view(found: Pair, path: Path) -> None:
    sides = {
        str(name): ViewSide(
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


def _save_figure(found: Pair, outlined: Outlined | None, path: Path) -> None:
    media, mask = found.scene.sample.media, found.scene.input.mask
    figure = overlays.comparison_figure(media, found.runs(), mask, dpi=300, outlined=outlined)
    overlays.rendered(figure).save(path, dpi=(300, 300))


def report(name: str, comparison: Pair, host: ModelHost) -> str | None:
    reports: dict[str, Callable[[Pair], str]] = {
        "difference": lambda found: answers.differences(found.runs()),
        "timings": _timings,
        "cost": _cost,
        "labels": _labels,
        "body": _body,
        "export": lambda found: _export(found, host),
    }
    return reports[name](comparison) if name in reports else None


def _timings(found: Pair) -> str:
    runs = {name: run for name, (run, _) in _named_runs(found).items()}
    recorded = any(answer.recorded for answer in found.answers().values())
    note = HTML.hints(["These times are recorded. Ask measures them on this machine."])
    return (
        CONTROLS.plot(plots.stage_bars(runs), "Time by stage")
        + ANSWERS.stage_times(runs)
        + note * recorded
    )


def _cost(found: Pair) -> str:
    named = _named_runs(found)
    runs = {name: run for name, (run, _) in named.items()}
    divergences = {name: kl for name, (_, kl) in named.items() if kl}
    return comparison.cost_table(runs, divergences) + CONTROLS.plot(
        plots.layer_lengths(runs), "Length of the sequence in each layer"
    )


def _labels(found: Pair) -> str:
    sides = {name: run.mask.coverage for name, (run, _) in found.runs().items() if run.mask}
    if any(answer.query.is_resized for answer in found.answers().values()):
        # A table has one column for what was never sampled.
        return "".join(comparison.coverage_table({name: sides[name]}) for name in sides)
    return comparison.coverage_table(sides)


def _body(found: Pair) -> str:
    if not isinstance(volume := found.scene.sample.media, Volume):
        return ""
    runs = {f"{name}: {wording.recipe_name(run)}": run for name, (run, _) in found.runs().items()}
    return CONTROLS.plot(scans.tokens_in_body(volume, runs), "The kept tokens in the body")


def _named_runs(found: Pair) -> dict[str, tuple[RunRecord, Divergence | None]]:
    """The sides, their rivals, and the unpruned run: one each if they ask different questions."""
    sides = {name.upper(): answer for name, answer in found.answers().items()}
    one_question = len({answer.query.question for answer in sides.values()}) == 1
    runs: dict[str, tuple[RunRecord, Divergence | None]] = {
        f"{name}: {wording.recipe_name(answer.run)}": (answer.run, answer.divergence)
        for name, answer in sides.items()
        if answer.run
    }
    for name, (_, unpruned) in found.runs().items():
        runs.setdefault("Unpruned" if one_question else f"Unpruned {name}", (unpruned, None))
    for name, answer in sides.items():
        if answer.rival:
            runs[f"{name}: {wording.smaller_input(answer.rival[0]).lower()} instead"] = answer.rival
    return runs


def _export(found: Pair, host: ModelHost) -> str:
    # Only now, as it brings torch along, which a recorded comparison's other tabs do not need.
    from prunescope.methods.framework.serving_flags import serving_flags

    runs = {name: run for name, (run, _) in found.runs().items()}
    served = {name: serving_flags(run.to_recipe(), run.tokens.total) for name, run in runs.items()}
    sides = [_repeatable(found, answer, host) for answer in found.answers().values()]
    python, commands, notes = python_for(sides), "", [_NO_COMMAND]
    if not found.scene.input.is_chat:
        commands, notes = "\n".join(map(command_for, sides)), []
    elif found.scene.sample.sampling == "mask":
        python, notes = "", [_NOT_REPEATABLE]
    return macros("inspect/inspect").export(
        found.id, offered(found), served, commands, python, notes
    )


def _repeatable(found: Pair, answer: SideAnswer, host: ModelHost) -> Repeatable:
    given, query = found.scene.input, answer.query
    return Repeatable(
        query.model,
        upload_names(given.media.paths),
        query.question,
        recipe_of(answer),
        series=given.media.series,
        pages=pages_text(given.media.pages) or None,
        events=given.mask.events if given.mask else (),
        mask=upload_names(given.mask.paths) if given.mask else (),
        points=given.mask.points if given.mask else (),
        dtype=answer.run.hardware.dtype if answer.run and host.dtype else None,
        plugins=host.plugins,
        weights=str(host.weights) if host.weights else None,
        messages=query.conversation(len(given.media.parts)) if given.is_chat else (),
        parts=[
            (upload_names(one.paths), pages_text(one.pages) or None) for one in given.media.parts
        ],
    )
