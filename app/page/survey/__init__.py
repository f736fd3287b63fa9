"""The All methods screen: what the browser is told of each card. server/types.js mirrors this."""

from contextlib import suppress
from typing import Any

from prunescope.app.page.server.state import SideAnswer, State, SurveyRow
from prunescope.core.defaults import UNPRUNED
from prunescope.core.errors import InputError
from prunescope.viewers.reports import answers, wording

_OVER_BUDGET = 1.2


def describe_cards(state: State) -> list[dict[str, Any]] | None:
    """The cards, or None if there are none for these settings yet."""
    with suppress(InputError):
        query = state.settings.for_all_methods(state.input.media, state.input.earlier)
        if state.survey and (state.survey.scene, state.survey.query) == (state.shown.scene, query):
            return [_card(row, query.recipe.budget or 1) for row in state.survey.rows]
    return None


def _card(row: SurveyRow, share: float) -> dict[str, Any]:
    described: dict[str, Any] = {
        "method": row.method,
        "title": row.title,
        "summary": row.summary,
        "mark": "unpruned" if row.method == UNPRUNED else "control" * row.control,
        "overlay": row.overlay and row.overlay.id,
        "refusal": row.refusal,
        "excess": "",
        "result": None,
    }
    match row.answer:
        case SideAnswer(text=text, run=run, unpruned=full, divergence=kl) if run and full and kl:
            # Their answers are close to the unpruned one only because they kept so much.
            if (
                row.method != UNPRUNED
                and run.tokens.kept > _OVER_BUDGET * share * full.tokens.total + 1
            ):
                is_whole = run.tokens.kept >= full.tokens.total
                described["excess"] = "kept every token" if is_whole else "over the budget"
            described["result"] = {
                "answer": text,
                "html": answers.answer_html(text, full),
                "same": run.answer_ids == full.answer_ids,
                "kept": run.tokens.kept,
                "kl": kl.mean_kl,
                "milliseconds": run.timings_ms.first_token,
                "time": wording.duration(run.timings_ms.first_token),
                "speedup": full.timings_ms.first_token / run.timings_ms.first_token,
            }
    return described
