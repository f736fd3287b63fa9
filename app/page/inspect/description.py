"""A session's state as the browser is told it. server/types.js mirrors this."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.settings import SIDES, Query, SideName, SideSettings
from prunescope.app.page.server.state import Input, Pair, SideAnswer, State
from prunescope.app.page.survey import describe_cards
from prunescope.core.defaults import SMALLER_INPUT
from prunescope.core.errors import InputError
from prunescope.core.layout import layout_kind
from prunescope.core.selection import CloserGlances
from prunescope.core.times import time_text
from prunescope.core.words import counted, is_long_answer
from prunescope.media.clip import Clip
from prunescope.media.document import pages_text
from prunescope.media.volume import Volume
from prunescope.records.explanations import RepairRecord
from prunescope.records.run import RUN_NOTES, RunRecord
from prunescope.viewers.markup import ANSWERS, HTML
from prunescope.viewers.reports import answers, wording

if TYPE_CHECKING:
    from prunescope.app.page.server.runtime import Runtime

Description = dict[str, Any]
RECIPE_ENDING = "-recipe.json"


def file_of(side: str, run: RunRecord, ending: str) -> str:
    """An export's name. It is made of side and method alone, so that it cannot name a patient."""
    return f"{side}-{run.recipe.method}{ending}"


def describe(state: State, host: ModelHost) -> Description:
    given, shown, queries = state.input, state.shown, dict[SideName, Query]()
    with suppress(InputError):  # bad settings ask for nothing, so all that is shown is stale
        queries = {name: state.settings.query(name, given.media, given.earlier) for name in SIDES}
    if shown.scene.input is not given:
        queries = {}
    engine = host.loaded(state.settings.model)
    runtime = host.runtime() if engine else None  # never before, as that would wait for torch
    alike = (found for found in state.history[::-1] if found.scene is shown.scene)
    finished = next((found for found in alike if found.finished), None)
    return {
        "version": state.version,
        "activity": str(host.activity or ""),
        "encoder_depth": engine.model.encoder_depth if engine else 0,
        "most_frames": engine and engine.model.most_frames,
        "settings": state.settings,
        "status": state.status,
        "message": state.message,
        "input": _input(given, shown),
        "scene": shown.scene.id,
        "sides": {name: _side(state, name, queries.get(name), runtime) for name in SIDES},
        "unpruned": _unpruned(shown, queries),
        "answered": state.answered,
        "turn": len(shown.scene.input.turns),
        "turns": list(map(_turn, state.turns)),
        "attached": [file.name for upload in state.attached for file in upload.files],
        "finished": finished and finished.id,
        "history": [_entry(found, runtime) for found in state.history[::-1]],
        "survey": describe_cards(state),
        "benchmark": state.benchmark[1]
        if state.benchmark and state.benchmark[0] is shown.scene
        else "",
    }


def _input(given: Input, shown: Pair) -> Description:
    media, facts = given.media, "{} × {}".format(*given.media.size)
    if media.kind == "album":
        facts = f"({len(media)} pictures)"
    if media.document:
        facts = ""
    if isinstance(media, Clip):
        facts += f", {time_text(media.duration, 1)}"
    if isinstance(media, Volume):
        facts += " × {}, {:.3g} × {:.3g} × {:.3g} mm".format(len(media), *media.spacing[::-1])
    seen, runs = wording.what_is_seen(shown.scene.sample), shown.runs().values()
    notes = [*media.notes, *(given.mask.notes if given.mask else []), *shown.scene.sample.notes]
    if shown.scene.input is given:
        notes += [note for run, _ in runs for note in run.input.notes if note in RUN_NOTES]
    return {
        "name": media.name if media.document else ", ".join(part.name for part in media.parts),
        "kind": media.kind,
        "layout_kind": layout_kind(media.kind),
        "stacked": given.stacked,
        "is_chat": given.is_chat,
        "noun": media.frame_noun,
        "count": len(media),
        "facts": facts,
        "seen": seen,
        "notes": [note for note in dict.fromkeys(notes) if note != seen],
        "pages": media.pages,
        "pages_text": pages_text(media.pages),
        "page_count": media.document.count if media.document else 0,
        "series": media.series,
        "all_series": dict(media.all_series),
        "in_hounsfield": isinstance(media, Volume) and media.in_hounsfield,
        "has_own_labels": media.has_own_labels,
        "masked": given.mask is not None,
    }


def _side(
    state: State, name: SideName, query: Query | None, runtime: "Runtime | None"
) -> Description:
    side = state.shown.side(name)
    overlay, answer = side.overlay, side.answer
    current = answer is not None and answer.query == query
    run, unpruned = (answer.run, answer.unpruned) if answer else (None, None)
    return {
        "method": state.settings.method(name, state.input.media),
        "overlay": overlay and overlay.id,
        "before": side.before and side.before.id,
        "outdated": not (overlay and query and overlay.query.at(None) == query.at(None)),
        "paintable": bool(overlay and query and overlay.query.token_layout == query.token_layout),
        "stale": not current or not (run or state.status.busy),
        "recorded": bool(answer and answer.recorded),
        "answer": answers.answer_html(answer.text, unpruned) if answer else "",
        "long": any(one and is_long_answer(one.text) for one in (answer, side.unpruned)),
        "verdict": _verdict(answer) if answer else "",
        "source": _source(answer) if answer and run else "",
        "recipe_file": file_of(name, run, RECIPE_ENDING) if run else "",
        **_blocks(state.settings.side(name), runtime),
        "explainable": bool(answer and _is_explainable(answer)),
        "why": answer.why.id if answer and answer.why and current else None,
        "repair": answer.repair.id if answer and answer.repair and current else None,
        "curve": [{"percent": percent, **vars(found)} for percent, found in side.curve],
    }


def _is_explainable(answer: SideAnswer) -> bool:
    """A smaller input has other tokens than the unpruned run, so none can be named or returned."""
    run, unpruned = answer.run, answer.unpruned
    differs = answer.done and run and unpruned and run.answer != unpruned.answer
    smaller = answer.query.is_resized or (run and run.recipe.method == SMALLER_INPUT)
    glances = run and run.selection.annotation(CloserGlances)
    smaller = smaller or bool(glances and glances.window)
    is_twin = run and unpruned and run.tokens.total == unpruned.tokens.total
    return bool(differs and is_twin and not smaller)


def _blocks(side: SideSettings, runtime: "Runtime | None") -> Description:
    """Those that its encoder skips, and its other parts. A run is what refuses a mistyped one."""
    skipped, others = list[int](), side.encoder
    if runtime:
        with suppress(ValueError):  # also int()'s own, for a number of thousands of digits
            skipped, others = runtime.split_encoder(side.checked_encoder())
    return {"skipped": skipped, "other_reductions": others}


def _verdict(answer: SideAnswer) -> str:
    if answer.run is None:
        return ""
    lines = ANSWERS.verdict(answer.run, answer.unpruned, answer.divergence, answer.recorded)
    if answer.rival and answer.unpruned:
        lines += ANSWERS.rival(*answer.rival, answer.unpruned)
    return lines


def _source(answer: SideAnswer) -> str:
    assert answer.run
    return f"{wording.recipe_name(answer.run)}, {answer.run.tokens.kept} tokens"


def _unpruned(shown: Pair, queries: dict[SideName, Query]) -> list[Description]:
    """One for both sides, unless they ask different questions."""
    by_question: dict[str, dict[SideName, SideAnswer]] = {}
    for name in SIDES:
        if found := shown.side(name).unpruned:
            by_question.setdefault(found.query.question, {})[name] = found
    lines = []
    for sides in by_question.values():
        name, full = next(iter(sides.items()))
        own = {
            str(n): a.run.answer
            for n, a in shown.answers().items()
            if n in sides and a.run and a.done
        }
        answer = shown.side(name).answer
        run = answer.run if answer and not answer.query.is_resized else None
        lines.append(
            {
                "sides": list(sides),
                "name": wording.baseline_name(full.run, run) if full.run and run else "Unpruned",
                "html": answers.clickable_words(full.run, own)
                if full.run
                else HTML.text(full.text),
                "stale": name not in queries or full.query != queries[name].unpruned(),
            }
        )
    return lines


def _turn(found: Pair) -> Description:
    said = {name: one for name, one in found.answers().items() if one.run and one.unpruned}
    return {
        "question": found.settings.question,
        "unpruned": found.a.unpruned.text if found.a.unpruned else "",
        "sides": {
            name: {"source": _source(one), "html": answers.answer_html(one.text, one.unpruned)}
            for name, one in said.items()
        },
    }


def _entry(found: Pair, runtime: "Runtime | None") -> Description:
    given = found.scene.input
    turn = f", turn {len(given.turns) + 1}" if given.turns else ""
    recipes = " against ".join(_recipe_name(found, name, runtime) for name in SIDES)
    return {
        "id": found.id,
        "title": f"At {found.settings.percent:g}%: {recipes}",
        "about": f"{given.media.name}{turn}: {found.settings.question[:200]}",
        "holds": _handiwork(found),
    }


def _recipe_name(found: Pair, name: SideName, runtime: "Runtime | None") -> str:
    side, query = found.side(name), found.query(name)
    if side.has_finished(query) and side.answer and side.answer.run:
        return wording.recipe_name(side.answer.run)
    method = query.recipe.method or "Fast preset"
    return runtime.methods[method].title if runtime and method in runtime.methods else method


def _handiwork(found: Pair) -> str:
    """What tells an entry of History from others with the same recipes."""
    parts = []
    for name in SIDES:
        side = found.settings.side(name)
        if count := side.runs_painting and len(side.strokes):
            parts.append(f"{counted(count, 'stroke')} on {name.upper()}")
        for finding in found.side(name).findings(found.query(name)):
            kind = "Repair" if isinstance(finding.found, RepairRecord) else "Why?"
            parts.append(f"{kind} on {name.upper()}")
    return ", ".join(parts + ["not answered yet"] * (not found.finished))
