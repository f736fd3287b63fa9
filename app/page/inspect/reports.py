"""The reports under the two sides, for a finished comparison: HTML with any plot in it."""

from collections.abc import Callable

from prunescope.app.page.inspect import exports
from prunescope.app.page.markup import CONTROLS, macros
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.state import Answer, Comparison
from prunescope.app.page.server.uploads import upload_names
from prunescope.media.document import pages_text
from prunescope.media.volume import Volume
from prunescope.records.run import Divergence, RunRecord
from prunescope.viewers.figures import body, plots
from prunescope.viewers.markup import ANSWERS, HTML
from prunescope.viewers.reports import answers, comparison, wording
from prunescope.viewers.reports.repeating import Repeatable, command_for, python_for

_NO_COMMAND = "The command line takes a conversation only as a record: download one, for --replay."
_NOT_REPEATABLE = (
    "No code repeats this turn: its slices were chosen by labels, which inspector.chat does not "
    "take. Sample evenly or in slabs to get some, or download a record, for --replay."
)


def report(name: str, comparison: Comparison, host: ModelHost) -> str | None:
    reports: dict[str, Callable[[Comparison], str]] = {
        "difference": lambda found: answers.differences(found.runs()),
        "timings": _timings,
        "cost": _cost,
        "labels": _labels,
        "body": _body,
        "export": lambda found: _export(found, host),
    }
    return reports[name](comparison) if name in reports else None


def _timings(found: Comparison) -> str:
    runs = {name: run for name, (run, _) in _named_runs(found).items()}
    recorded = any(answer.recorded for answer in found.answers().values())
    note = HTML.hints(["These times are recorded. Ask measures them on this machine."])
    return (
        CONTROLS.plot(plots.stage_bars(runs), "Time by stage")
        + ANSWERS.stage_times(runs)
        + note * recorded
    )


def _cost(found: Comparison) -> str:
    named = _named_runs(found)
    runs = {name: run for name, (run, _) in named.items()}
    divergences = {name: kl for name, (_, kl) in named.items() if kl}
    return comparison.cost_table(runs, divergences) + CONTROLS.plot(
        plots.layer_lengths(runs), "Length of the sequence in each layer"
    )


def _labels(found: Comparison) -> str:
    sides = {name: run.mask.coverage for name, (run, _) in found.runs().items() if run.mask}
    if any(answer.query.is_resized for answer in found.answers().values()):
        # A table has one column for what was never sampled.
        return "".join(comparison.coverage_table({name: sides[name]}) for name in sides)
    return comparison.coverage_table(sides)


def _body(found: Comparison) -> str:
    if not isinstance(volume := found.scene.sample.media, Volume):
        return ""
    runs = {f"{name}: {wording.recipe_name(run)}": run for name, (run, _) in found.runs().items()}
    return CONTROLS.plot(body.tokens_in_body(volume, runs), "The kept tokens in the body")


def _named_runs(found: Comparison) -> dict[str, tuple[RunRecord, Divergence | None]]:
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


def _export(found: Comparison, host: ModelHost) -> str:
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
        found.id, exports.offered(found), served, commands, python, notes
    )


def _repeatable(found: Comparison, answer: Answer, host: ModelHost) -> Repeatable:
    given, query = found.scene.input, answer.query
    return Repeatable(
        query.model,
        upload_names(given.media.paths),
        query.question,
        exports.recipe_of(answer),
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
