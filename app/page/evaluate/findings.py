"""Opens a question of a sweep, a tuning or a question file under Inspect, as it is asked there."""

from dataclasses import replace
from pathlib import Path

from prunescope.app.page.inspect import inputs
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.state import Input
from prunescope.core.defaults import SMALLER_INPUT, UNPRUNED
from prunescope.core.errors import InputError
from prunescope.media.masks import load_mask
from prunescope.questions import load_input
from prunescope.questions.prompts import prompt_of, request_of
from prunescope.records import tuning
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE, Arm, Plan
from prunescope.studies.grid import at_budget_of
from prunescope.studies.sweep import Sweep

_CHANGED = "The input has changed since, so the answers may differ."


def open_question(session: Session, question: Question, options: PromptOptions) -> None:
    lent = {"question": prompt_of(question, options), "time_range": question.time_range}
    inputs.open_input(session, _input_of(question), {}, lent=lent)


def comparable(sweep: Sweep, arm: Arm) -> list[Arm]:
    """The others that can be on side B, as the sides share one budget of the same tokens."""
    return [
        other
        for other in sweep.plan.arms
        if other != arm and "smaller input" not in (other.control, arm.control)
        if (other.recipe.tiles, other.recipe.frames) == (arm.recipe.tiles, arm.recipe.frames)
        if other.recipe.method != UNPRUNED and at_budget_of(other.recipe, arm.recipe)
    ]


def open_broken(session: Session, sweep: Sweep, question_id: str, a: str, b: str) -> None:
    """Open a sweep's question under Inspect, with the arms ``a`` and ``b`` on the two sides."""
    plan, arm, other = sweep.plan, sweep.arm(a), sweep.arm(b)
    question = next((one for one in plan.questions if one.id == question_id), None)
    if not (question and (result := sweep.study.results([question], arm)[0])):
        raise InputError("That question is no longer in this sweep.")
    if other not in (BASELINE, *comparable(sweep, arm)):
        raise InputError(
            f"The sides share one budget and input, so {other.name} cannot be beside {arm.name}."
        )
    model, given = _model(session, plan.model, plan.model_fingerprint), _input_of(question)
    recipe = arm.runnable
    if arm.control == "smaller input":  # which Inspect runs as downscale
        recipe = replace(recipe, method=SMALLER_INPUT, budget=result.kept, set={})
    first, second, baseline = (
        request_of(given.media, question, plan.prompt_options, one, given.mask)
        for one in (recipe, other.runnable, BASELINE.recipe)
    )
    lent = inputs.pair_settings(first.recipe, second.recipe, baseline.recipe)
    beside = "the unpruned run" if other == BASELINE else other.name
    notices = [
        f"Side A repeats the sweep's {arm.name}, and side B is {beside}.",
    ]
    if length := first.recipe.max_new_tokens:
        notices.append(f"Answers to this question stop at {length} tokens, as in the sweep.")
    if given.media.fingerprint != question.fingerprint:
        notices.append(_CHANGED)
    inputs.open_input(
        session, given, {"model": model}, notices, lent | {"question": first.question}
    )


def open_tuned(session: Session, folder: Path) -> None:
    """Open a tuned recipe on its first question, as it may suit no other kind of input.

    The recipe stays when another input is opened, to be tried on that.
    """
    if not (recipe := tuning.Tuning.open(folder).recipe):
        raise InputError("This tuning has no recipe yet.")
    plan = Plan.load(folder / tuning.PLAN_FILE, "tuning")
    question, options = next(one for one in plan.questions if one.media), plan.prompt_options
    frames = options.frames if recipe.frames else None  # a recipe for pictures names none
    baseline = BASELINE.recipe.override(tiles=options.tiles, frames=frames)
    changes = inputs.pair_settings(recipe, baseline, baseline)
    del changes["max_new_tokens"]  # a tuned recipe has no say in it
    changes["model"] = _model(session, plan.model, plan.model_fingerprint)
    notice = (
        "Side A has the tuned recipe, and side B the unpruned model that it was measured against."
    )
    try:
        given, lent = _input_of(question), {"question": prompt_of(question, options)}
    except InputError:  # the recipe is of use without the tuning's inputs too
        given, lent = session.state.input, {}
    inputs.open_input(session, given, changes, [notice], lent)


def _model(session: Session, name: str, fingerprint: str | None) -> str:
    return session.host.with_weights(name, fingerprint or "", session.state.settings.model)


def _input_of(question: Question) -> Input:
    media = load_input(question).as_fingerprinted(question.fingerprint)
    return Input(media, load_mask(question.mask, media) if question.mask else None)
