"""The default count of frames fits the model's context."""

import json

import numpy as np
import pytest

import prunescope as ps
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.settings import Settings
from prunescope.app.page.server.state import Input
from prunescope.engine import Request
from scripts.tiny import save_tiny
from tests.app.page.test_sharing import until
from tests.samples import CHEST, CHEST_LABELS, CLIP

NOTE = "might not fit this model's context, so the default is 6."


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """With room for six frames, as LLaVA-1.5 has, but quicker."""
    folder = save_tiny("llava", tmp_path_factory.mktemp("narrow"))
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 1000
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def test_llava_takes_six_frames_unless_more_are_asked_for(tmp_path, examples):
    llava = ps.Inspector(save_tiny("llava", tmp_path, edge=96), device="cpu")
    run = llava.run(examples["video"], "What is shown?", max_new_tokens=1)
    assert run.tokens.total == 6 * 576
    assert run.input.notes == [f"12 frames {NOTE}"]
    with pytest.raises(ps.InputError, match="Use fewer frames"):
        llava.run(examples["video"], "What is shown?", frames=12)
    short = llava._engine.start(Request(examples["video"], "?", ps.Recipe(frame_range=(0, 3))))
    assert len(short.layout) == 4 * 576


def test_no_shape_of_frame_makes_more_tokens_than_were_allowed_for(family):
    counts = []
    for shape in [(500, 500), (300, 900), (900, 300)]:
        scan = ps.load(np.zeros((2, *shape), np.int16), spacing=(1, 1, 1))
        request = Request(scan, "?", ps.Recipe(frames=2, crop="none"))
        counts.append(len(family._engine.start(request).layout) / 2)
    assert max(counts) <= family._engine.family.most_frame_tokens <= 1.1 * max(counts)


def test_every_command_takes_the_frames_that_fit_and_says_so(prunescope, narrow, tmp_path):
    (questions := tmp_path / "q.csv").write_text(f"media,question\n{CLIP},What?\n")
    few, asked = ["--methods=random", "--budgets=50%"], [questions, "--long-tokens=1"]
    commands = {
        "sweep.json": ["eval", *asked, *few, "--timed=0", "--no-controls"],
        "training.json": ["skip", "train", *asked, "--steps=1"],
        "lesions.json": ["lesions", CHEST, *few, "--trials=1", "--sizes=12"],
        "cohort.json": ["lesions", CHEST, *few, "--masks", CHEST_LABELS],
    }
    for file, words in commands.items():
        status, _, said = prunescope(*words, f"--model={narrow}", "--out", tmp_path / file)
        stored = json.loads((tmp_path / file / file).read_text())
        assert status == 0
        assert said.count(NOTE) == 1
        assert (stored.get("asking") or stored["shared"])["frames"] == 6
    assert NOTE in prunescope("run", CHEST, "-q?", "--max-new-tokens=1", f"--model={narrow}")[2]


def test_the_page_shows_the_frames_that_were_run(narrow, examples):
    session = Session(ModelHost([narrow], "cpu"))
    settings = Settings(narrow, "What?").changed({"max_new_tokens": 1})
    session.open(Input(examples["video"]), settings)  # before the model has loaded
    until(lambda: not session.state.status.busy)
    shown = session.state.shown
    assert list(shown.scene.sample.frames) == shown.a.answer.run.input.frames
    assert shown.a.overlay.scene == shown.scene
    assert shown.scene.sample.notes == (f"12 frames {NOTE}",)
    session.change({})
    assert session.state.shown.scene is shown.scene
    session.close()
