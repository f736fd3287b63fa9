"""Several pictures and follow-up questions in a session, against `inspector.chat`."""

import html
import io
import re
from pathlib import Path

import numpy as np
import pytest
from gradio.utils import get_upload_folder
from PIL import Image

import prunescope as ps
from prunescope.app.page.inspect import exports, inputs
from prunescope.app.page.inspect.description import describe
from prunescope.app.page.server.session import Session
from prunescope.viewers.canvas.sections import frame_file
from prunescope.viewers.shapes.tokens import tokens_view
from tests.app.page.test_sharing import unanswered, until
from tests.forms.writing import write
from tests.samples import CLIP, write_picture

SIZES = {"wide.png": (96, 32), "tall.png": (24, 72), "added.png": (40, 40)}


@pytest.fixture
def session(host, served, tmp_path, monkeypatch):
    """Its visitor's own pictures are in the working folder."""
    monkeypatch.chdir(tmp_path)
    for name, size in SIZES.items():
        noise(name, size)
    (session := Session(host)).stop()
    session.edit({"tiles": 1, "max_new_tokens": 2, "question": "What?"})
    yield session
    session.close()


def noise(name, size):
    random = np.random.default_rng(list(name.encode()))
    return write_picture(Path(name), random.integers(256, size=(*size[::-1], 3), dtype="u1"))


def arrive(*names):
    folder = Path(get_upload_folder())
    return [
        {"path": write(folder / path.name / "x", path.read_bytes()), "orig_name": path.name}
        for path in map(Path, names)
    ]


def settled(session):
    until(lambda: not session.state.status.busy)
    return session.state


def opened(session, *names):
    inputs.open_upload(session, arrive(*names))
    return settled(session)


def followed(session, question, *names):
    for name in names:
        inputs.attach(session, arrive(name))
    session.edit({"next_question": question})
    inputs.follow_up(session)
    return settled(session)


def listed(session):
    described = describe(session.state, session.host)
    return [turn["question"] for turn in described["turns"]], described["turn"]


def test_pictures_share_a_budget_and_are_each_drawn_at_their_own_size(session, tmp_path):
    write(tmp_path / "notes.txt", b"hello")
    state = opened(session, "wide.png", "notes.txt", "tall.png")
    media, side = state.input.media, state.shown.a
    assert [part.name for part in media.parts] == ["tall.png", "wide.png"]
    assert "'notes.txt'" in state.message.text
    assert side.answer.run.tokens.kept == 26
    assert side.answer.run.tokens.total == 128
    sent = [Image.open(io.BytesIO(frame_file(media, "axial", at)[0])).size for at in (0, 1)]
    assert sent == [(24, 72), (96, 32)]
    assert "cropped off" not in [
        k.text for k in tokens_view(side.overlay.overlay.subject(media)).legend
    ]

    exports.offered(state.shown)["a-dive.json"].save(record := tmp_path / "record.json")
    assert str(tmp_path) not in record.read_text()
    with pytest.raises(ps.InputError, match="not a picture"):
        inputs.add_pictures(session, arrive(CLIP))
    assert session.state.input is state.input
    session.change({"a": {"method": "focus"}})
    assert "cannot take several pictures" in settled(session).message.text


def test_a_numbered_run_is_a_stack_until_it_is_taken_apart(session):
    names = [noise(f"shot{number}.png", (32, 32)) for number in (10, 9, 11)]
    inputs.open_upload(session, arrive(*names))
    assert session.state.input.media.kind == "video"
    assert session.state.input.stacked is True
    inputs.separate_pictures(session)
    parts = session.state.input.media.parts
    assert [part.name for part in parts] == ["shot9.png", "shot10.png", "shot11.png"]
    assert not session.state.input.stacked


def test_every_run_carries_the_unpruned_answers_and_the_export_repeats_it(session, host):
    session.edit({"percent": 2, "max_new_tokens": 8})
    first = opened(session, "wide.png").shown.a.answer
    assert first.run.answer != first.unpruned.answer
    shown = followed(session, "And 'this' one?", "added.png").shown
    said = [(0, "What?"), (first.unpruned.answer,), (1, "And 'this' one?")]
    for pair in shown.runs().values():
        assert [[message.content for message in run.messages] for run in pair] == [said, said]

    report = exports.report("export", shown, host)
    assert "prunescope run" not in report
    assert "record, for --replay" in report
    exec(html.unescape(re.search(r'id="repeat-python".*?>(.*?)</pre>', report, re.S)[1]), ran := {})
    for repeated, (run, _) in zip((ran["run_1"], ran["run_2"]), shown.runs().values(), strict=True):
        assert repeated.messages == run.messages
        assert repeated.answer == run.answer
        assert repeated.selection.owner == run.selection.owner


def test_the_turn_before_is_selected_with_the_present_settings(session):
    session.edit({"percent": 50})
    at_half = opened(session, "wide.png").shown.a.answer.run.selection.kept
    session.change({"percent": 10})
    settled(session)
    followed(session, "Why is that so?")
    session.change({"percent": 50})
    side = settled(session).shown.a
    assert side.before.overlay.pruning.selection.kept == at_half != side.answer.run.selection.kept
    assert listed(session) == (["What?", "Why is that so?"], 1)


def test_turns_can_be_revisited_replaced_cleared_and_restored(session):
    first = opened(session, "wide.png").shown
    followed(session, "Two?")
    third = followed(session, "Three?", "added.png").shown
    inputs.open_turn(session, 0)
    assert session.state.shown == first
    assert listed(session) == (["What?", "Two?", "Three?"], 0)
    inputs.open_turn(session, 1)
    session.change({"question": "Other?"})
    settled(session)
    assert listed(session) == (["What?", "Other?"], 1)
    inputs.open_earlier(session, third.id)
    assert listed(session) == (["What?", "Two?", "Three?"], 2)
    inputs.start_anew(session)
    assert len(settled(session).input.media.parts) == 2
    assert listed(session) == (["What?"], 0)


@pytest.mark.parametrize(
    "leave",
    [
        lambda session: inputs.add_pictures(session, arrive("tall.png")),
        lambda session: session.change({"question": "Other?"}),
        lambda session: followed(session, "Instead?"),
        lambda session: inputs.open_example(session, "Cat"),
    ],
)
def test_the_later_turns_stay_in_history_with_a_word_even_if_one_was_stopped(session, leave):
    opened(session, "wide.png")
    followed(session, "Two?", "added.png")
    with unanswered(session):
        session.edit({"next_question": "Three?"})
        inputs.follow_up(session)
        session.stop()
    inputs.open_turn(session, 0)
    leave(session)
    assert "The later turns are kept in History" in settled(session).message.text
    [last] = [one for one in session.state.history if one.settings.question == "Three?"]
    inputs.open_earlier(session, last.id)
    assert settled(session).answered
    assert listed(session) == (["What?", "Two?", "Three?"], 2)


def test_the_next_question_and_its_picture_wait_in_the_session(session):
    first = opened(session, "wide.png").shown
    session.edit({"next_question": "Later?"})
    inputs.attach(session, arrive("added.png"))
    with pytest.raises(ps.InputError, match="not a picture"):
        inputs.attach(session, arrive(CLIP))
    session.change({"percent": 50})
    settled(session)
    inputs.open_earlier(session, first.id)
    assert describe(session.state, session.host)["attached"] == ["added.png"]
    inputs.follow_up(session)
    state = settled(session)
    assert listed(session) == (["What?", "Later?"], 1)
    assert [part.name for part in state.input.media.parts] == ["wide.png", "added.png"]
    assert state.attached == ()
    assert state.settings.next_question == ""


def test_a_follow_up_that_cannot_be_asked_loses_no_turn(session):
    state = opened(session, "wide.png")
    with pytest.raises(ps.InputError, match="is empty"):
        followed(session, " ")
    assert session.state.shown is state.shown
    assert "The question has" in followed(session, "?" * 20_001).message.text
    with pytest.raises(ps.InputError, match="both sides' answers"):
        followed(session, "Next?")
    session.change({"question": "Shorter?", "b": {"question": "Mine?"}})
    assert settled(session).answered
    assert listed(session) == (["What?", "Shorter?"], 1)
    with pytest.raises(ps.InputError, match="different questions"):
        followed(session, "Next?")
