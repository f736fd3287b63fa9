"""The reports under the two sides, for a finished comparison: HTML, and any Plotly figure."""

from collections.abc import Callable
from html import escape
from typing import Any

from prunescope.app.page import exports
from prunescope.app.page.models import ModelHost
from prunescope.app.page.portable import upload_names
from prunescope.app.page.state import Answer, Comparison
from prunescope.media.volume import Volume
from prunescope.records.run import Divergence, RunRecord
from prunescope.viewers.figures import body, plots
from prunescope.viewers.reports import answers, tables, wording
from prunescope.viewers.reports.repeating import Repeatable, command_for, python_for

Report = tuple[str, Any]

_NO_COMMAND = "The command line takes a conversation only as a record: download one, for --replay."
_NOT_REPEATABLE = (
    "No code repeats this turn: its slices were chosen by labels, which inspector.chat does not "
    "take. Sample evenly or in slabs to get some, or download a record, for --replay."
)


def report(name: str, comparison: Comparison, host: ModelHost) -> Report | None:
    reports: dict[str, Callable[[Comparison], Report]] = {
        "difference": lambda found: (answers.differences(found.runs()), None),
        "timings": _timings,
        "cost": _cost,
        "labels": _labels,
        "body": _body,
        "export": lambda found: (_export(found, host), None),
    }
    return reports[name](comparison) if name in reports else None


def _timings(found: Comparison) -> Report:
    runs = {name: run for name, (run, _) in _named_runs(found).items()}
    recorded = any(answer.recorded for answer in found.answers().values())
    note = '<p class="ps-hint">These times are recorded. Ask measures them on this machine.</p>'
    return answers.stage_times(runs) + note * recorded, plots.stage_bars(runs)


def _cost(found: Comparison) -> Report:
    named = _named_runs(found)
    runs = {name: run for name, (run, _) in named.items()}
    divergences = {name: kl for name, (_, kl) in named.items() if kl}
    return tables.cost_table(runs, divergences), plots.layer_lengths(runs)


def _labels(found: Comparison) -> Report:
    sides = {name: run.mask.coverage for name, (run, _) in found.runs().items() if run.mask}
    if any(answer.query.is_resized for answer in found.answers().values()):
        # A table has one column for what was never sampled.
        return "".join(tables.coverage_table({name: sides[name]}) for name in sides), None
    return tables.coverage_table(sides), None


def _body(found: Comparison) -> Report:
    if not isinstance(volume := found.scene.sample.media, Volume):
        return "", None
    runs = {f"{name}: {wording.recipe_name(run)}": run for name, (run, _) in found.runs().items()}
    return "", body.tokens_in_body(volume, runs)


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
    return f"<div>{_downloads(found)}{_serving(found)}</div><div>{_repetition(found, host)}</div>"


def _downloads(found: Comparison) -> str:
    folder = f"prunescope/comparisons/{found.id}/files"
    rows = "".join(
        f'<dt><a href="{folder}/{escape(name)}" download="{escape(name)}">{escape(name)}</a></dt>'
        f"<dd>{export.about}</dd>"
        for name, export in exports.offered(found).items()
    )
    return f'<h4>Files</h4><dl id="files">{rows}</dl>'


def _repetition(found: Comparison, host: ModelHost) -> str:
    sides = [_repeatable(found, answer, host) for answer in found.answers().values()]
    python = _code("Python", "repeat-python", python_for(sides))
    if not found.scene.input.is_chat:
        return _code("Commands", "repeat-commands", "\n".join(map(command_for, sides))) + python
    if found.scene.sample.sampling == "mask":
        return f'<p class="ps-hint">{_NOT_REPEATABLE}</p>'
    return f'{python}<p class="ps-hint">{_NO_COMMAND}</p>'


def _serving(found: Comparison) -> str:
    """For each side whose method a serving engine ships."""
    # Only now, as it brings torch along, which a recorded comparison's other tabs do not need.
    from prunescope.methods.framework.serving_flags import serving_flags

    return "".join(
        _code(f"{name} in {served.engine}", f"serving-{name.lower()}", served.flags)
        + f'<p class="ps-hint">{escape(served.about)}</p>'
        for name, (run, _) in found.runs().items()
        if (served := serving_flags(run.to_recipe(), run.tokens.total))
    )


def _code(title: str, id: str, text: str) -> str:
    return (
        f'<h4>{escape(title)} <button type="button" class="ps-button" data-copy>Copy</button></h4>'
        f'<pre id="{id}" tabindex="0">{escape(text)}</pre>'
    )


def _repeatable(found: Comparison, answer: Answer, host: ModelHost) -> Repeatable:
    given, query = found.scene.input, answer.query
    return Repeatable(
        query.model,
        upload_names(given.media.paths),
        query.question,
        exports.recipe_of(answer),
        series=given.media.series,
        mask=upload_names(given.mask.paths) if given.mask else (),
        points=given.mask.points if given.mask else (),
        dtype=answer.run.hardware.dtype if answer.run and host.dtype else None,
        plugins=host.plugins,
        weights=str(host.weights) if host.weights else None,
        messages=query.conversation(len(given.media.parts)) if given.is_chat else (),
        parts=[upload_names(part.paths) for part in given.media.parts],
    )
