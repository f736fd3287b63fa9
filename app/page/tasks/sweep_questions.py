"""Opens a question of a sweep, a tuning or a question file under Inspect, as it is asked there."""

from dataclasses import replace
from pathlib import Path

from prunescope.app.page import opening
from prunescope.app.page.session import Session
from prunescope.app.page.state import Input
from prunescope.core.defaults import SMALLER_INPUT, UNPRUNED
from prunescope.core.errors import InputError
from prunescope.core.files import read_versioned
from prunescope.core.recipe import Recipe
from prunescope.media.masks import load_mask
from prunescope.questions import load_input
from prunescope.questions.prompts import prompt_of
from prunescope.records import tuning
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.sweep import RIVAL
from prunescope.studies.grid import at_budget_of
from prunescope.studies.measuring import BASELINE
from prunescope.studies.requests import request_of
from prunescope.studies.sweep import Sweep

_CHANGED = "The input has changed since, so the answers may differ."


def open_question(session: Session, question: Question, options: PromptOptions) -> None:
    lent = {"question": prompt_of(question, options)}
    opening.open_input(session, _input_of(question), {}, lent=lent)


def comparable(sweep: Sweep, recipe: Recipe) -> list[Recipe]:
    """The others that can be on side B, as the sides share one budget of the same tokens."""
    return [
        other
        for other in sweep.plan.recipes
        if other != recipe and not (_is_rival(other) or _is_rival(recipe))
        if (other.tiles, other.frames) == (recipe.tiles, recipe.frames)
        if other.method != UNPRUNED and at_budget_of(other, recipe)
    ]


def open_broken(session: Session, sweep: Sweep, question_id: str, a: str, b: str) -> None:
    """``a`` and ``b`` are the ids of the sweep's recipes for the two sides."""
    plan, recipe, other = sweep.plan, sweep.recipe(a), sweep.recipe(b)
    question = next((one for one in plan.questions if one.id == question_id), None)
    if not (question and (result := sweep.answers.result(question, recipe))):
        raise InputError("That question is no longer in this sweep.")
    if other not in (BASELINE, *comparable(sweep, recipe)):
        raise InputError(f"The sides share one budget and input, so {b} cannot be beside {a}.")
    model, given = _model(session, plan.model, plan.model_fingerprint), _input_of(question)
    if _is_rival(recipe):  # which Inspect runs as downscale
        recipe = replace(recipe, method=SMALLER_INPUT, budget=result.kept, set={})
    first, second, baseline = (
        request_of(given.media, question, plan.prompt_options, one, given.mask)
        for one in (recipe, other, BASELINE)
    )
    lent = opening.pair_settings(first.recipe, second.recipe, baseline.recipe)
    beside = "the unpruned run" if other == BASELINE else b
    notices = [
        f"Side A repeats the sweep's {a}, and side B is {beside}.",
        f"Answers to this question stop at {first.recipe.max_new_tokens} tokens, as in the sweep.",
    ]
    if given.media.fingerprint != question.fingerprint:
        notices.append(_CHANGED)
    opening.open_input(
        session, given, {"model": model}, notices, lent | {"question": first.question}
    )


def open_tuned(session: Session, folder: Path) -> None:
    """On the first of its questions, since the recipe may suit no other kind of input.

    The recipe stays when another input is opened, to be tried on that.
    """
    if not (recipe := tuning.Tuning.open(folder).recipe):
        raise InputError("This tuning has no recipe yet.")
    file = folder / tuning.PLAN_FILE
    plan = read_versioned(file, tuning.TuningPlan, "tuning", tuning.FORMAT_VERSION)
    question, options = next(one for one in plan.questions if one.media), plan.prompt_options
    frames = options.frames if recipe.frames else None  # a recipe for pictures names none
    baseline = BASELINE.override(tiles=options.tiles, frames=frames)
    changes = opening.pair_settings(recipe, baseline, baseline)
    del changes["max_new_tokens"]  # a tuned recipe has no say in it
    changes["model"] = _model(session, plan.model, plan.model_fingerprint)
    notice = (
        "Side A has the tuned recipe, and side B the unpruned model that it was measured against."
    )
    try:
        given, lent = _input_of(question), {"question": prompt_of(question, options)}
    except InputError:  # the recipe is of use without the tuning's inputs too
        given, lent = session.state.input, {}
    opening.open_input(session, given, changes, [notice], lent)


def _is_rival(recipe: Recipe) -> bool:
    """Whether it is a smaller input with as many tokens as some method encodes."""
    return str(recipe.method).startswith(RIVAL)


def _model(session: Session, name: str, fingerprint: str | None) -> str:
    return session.host.with_weights(name, fingerprint or "", session.state.settings.model)


def _input_of(question: Question) -> Input:
    media = load_input(question).as_fingerprinted(question.fingerprint)
    return Input(media, load_mask(question.mask, media) if question.mask else None)
