"""Strokes, findings and curves outlast whatever is done next, and a click runs what it names."""

from dataclasses import asdict

import pytest

from prunescope import Recipe, assets
from prunescope.app.page.inspect import inputs
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.state import HISTORY_LENGTH
from tests.app.page.test_conversation import arrive, settled
from tests.app.page.test_sharing import asked, unanswered


@pytest.fixture
def session(host, served):
    asked(session := Session(host))
    yield session
    session.close()


def stroke(session, last):
    """The changes with which the brush adds a token to 0 and those after it."""
    side = session.state.settings.a
    undo = {"method": side.method, "preset": side.preset, "toggled": str(last)}
    knobs = {"manual": {"tokens": f"0-{last}"}}
    return {"a": {"method": "manual", "knobs": knobs, "strokes": [*asdict(side)["strokes"], undo]}}


def paintings(session):
    sides = (found.settings.a for found in session.state.history)
    return [side.painting for side in sides if side.runs_painting]


def found_out(session):
    side = describe(session.state, session.host)["sides"]["a"]
    return side["why"], side["repair"], len(side["curve"])


def load(session, recipe, folder):
    recipe.save(folder / "mine.json")
    inputs.open_recipe(session, "a", arrive(folder / "mine.json"))


def type_a_crop(session, _):
    session.edit({"crop": "0,0,90,90"})
    session.change({"crop": "0,0,90,90"})


@pytest.mark.parametrize(
    "leave",
    [
        lambda session, _: session.change({"tiles": 2}),
        lambda session, _: session.change({"a": {"tiles": 2}}),
        type_a_crop,
        lambda session, _: inputs.open_example(session, "Cat"),
        lambda session, folder: load(session, Recipe(method="topk", tiles=2), folder),
    ],
)
def test_strokes_that_were_never_answered_are_in_history_when_their_tokens_go(
    session, leave, tmp_path
):
    with unanswered(session):
        session.change(stroke(session, 1))
        session.stop()
        session.change(stroke(session, 2))
        leave(session, tmp_path)
    state = settled(session)
    assert not state.settings.painted("a")
    assert "History has them" in state.message.text
    assert paintings(session) == ["0-2"]
    [entry] = [one for one in describe(state, session.host)["history"] if one["holds"]]
    assert entry["title"] == "At 20%: Manual against MPM (our extension)"
    assert entry["holds"] == "2 strokes on A, not answered yet"

    inputs.open_earlier(session, entry["id"])
    assert settled(session).shown.a.answer.run.selection.kept == [0, 1, 2]


def test_a_run_of_strokes_takes_one_place_and_stop_keeps_its_last_answer(session, tmp_path):
    before = session.state.history
    for last in range(1, HISTORY_LENGTH + 1):
        answer = asked(session, **stroke(session, last)).shown.a.answer
    with unanswered(session):
        session.change(stroke(session, 20))
        session.stop()
    assert session.state.history[:-1] == before
    assert paintings(session) == ["0-20"]
    assert session.state.shown.a.answer == answer

    load(session, Recipe(method="manual", set={"tokens": "7"}, tiles=1, max_new_tokens=3), tmp_path)
    assert paintings(session) == ["0-20", "7"]


def test_a_stroke_that_arrives_as_the_tab_unloads_is_in_history(session):
    session.edit(stroke(session, 3))
    assert paintings(session) == ["0-3"]


def test_no_stroke_is_taken_on_the_tokens_of_older_settings(session):
    with unanswered(session):
        session.change({"tiles": 2})
        session.stop()
    assert session.state.shown.a.overlay
    assert not describe(session.state, session.host)["sides"]["a"]["paintable"]
    assert describe(asked(session, tiles=2), session.host)["sides"]["a"]["paintable"]


def test_findings_and_the_curve_come_back_with_their_settings(session):
    for task in ("why", "repair", "curve"):
        session.change({}, task)
        settled(session)
    found, first = found_out(session), asdict(session.state.settings)
    assert all(found)
    detours = [stroke(session, 1), {"tiles": 2}, {"a": {"method": "topk"}}, {"question": "Else?"}]
    for detour in detours:
        asked(session, **detour)
        assert not any(found_out(session))
        asked(session, **first | {"a": first["a"] | {"knobs": {"manual": {}}}})
        assert found_out(session) == found

    for percent in range(30, 30 + HISTORY_LENGTH):
        asked(session, percent=percent)
    asked(session, percent=20, b={"method": "topk"})
    assert found_out(session) == found
    for title in ("Cat", "Cat", "Cat", assets.EXAMPLES[0].title):
        inputs.open_example(session, title)
        settled(session)
    assert found_out(session) == found


def test_a_painting_with_a_finding_keeps_its_place(session):
    asked(session, **stroke(session, 1))
    session.change({}, "why")
    settled(session)
    with unanswered(session):
        for last in (2, 3, 4):
            session.change(stroke(session, last))
    assert paintings(session) == ["0-1", "0-4"]


def test_a_card_runs_on_its_side_just_as_it_did_under_all_methods(session):
    own = {"encoder": "skip:1", "knobs": {"dive": {"layer": 1}}, "question": "Mine?", "tiles": 2}
    asked(session, b={"preset": True, **own})
    session.change({}, "survey")
    [card] = [row.answer for row in settled(session).survey.rows if row.method == "dive"]
    inputs.open_card(session, "b", "dive")
    state = settled(session)
    assert state.shown.b.answer.query == card.query
    assert state.shown.b.answer.run.selection.kept == card.run.selection.kept
    assert "without the settings that it had" in state.message.text


def test_a_recipe_that_only_shrinks_the_input_is_not_compared_with_itself(session, tmp_path):
    load(session, Recipe(method="none", tiles=1, max_new_tokens=2), tmp_path)
    answer = settled(session).shown.a.answer
    assert answer.run.tokens.kept == 64
    assert answer.unpruned.tokens.kept == 320
