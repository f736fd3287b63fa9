import json
import shutil

import numpy as np
import pytest

from prunescope.methods.framework import registry
from tests.methods.framework.test_plugins import SCORING
from tests.samples import COFFEE, write_picture

MATCHES = "The replay matches the record."


@pytest.fixture
def record(prunescope, tmp_path):
    def record(*flags):
        words = ["run", COFFEE, "-q?", "--tiles=1", "--max-new-tokens=3", *flags]
        assert prunescope(*words, "--out", tmp_path / "out")[0] == 0
        return tmp_path / "out" / "run.json"

    return record


@pytest.fixture
def replay(prunescope):
    def replay(file, *flags):
        _, out, err = prunescope("run", "--replay", file, "--json", *flags)
        return json.loads(out or "null"), err.splitlines()[-1]

    return replay


def edit(file, change):
    change(stored := json.loads(file.read_text()))
    file.write_text(json.dumps(stored))


def test_the_recorded_dtype_is_kept_and_another_is_named(record, replay):
    file = record("--dtype=bfloat16", "--budget=9")
    run, verdict = replay(file)
    assert run["hardware"]["dtype"] == "bfloat16"
    assert verdict == MATCHES
    assert "in: dtype" in replay(file, "--dtype=float32")[1]


def test_a_model_given_by_a_relative_path_is_found_from_elsewhere(
    record, replay, tiny_model, tmp_path, monkeypatch
):
    model = shutil.copytree(tiny_model, tmp_path / "models" / "mine")
    monkeypatch.chdir(tmp_path)
    file = record("--model=models/mine")
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.delenv("PRUNESCOPE_MODEL")
    assert replay(file)[1] == MATCHES
    shared = shutil.copy(file, tmp_path)
    assert "Give that with --model" in replay(shared)[1]
    assert replay(shared, "--model", model)[1] == MATCHES


def test_a_changed_or_missing_mask_is_named(record, replay, tmp_path):
    labels = np.zeros((400, 600), np.uint8)
    labels[:100, :200] = 255
    file = record("--budget=9", "--mask", mask := write_picture(tmp_path / "mask.png", labels))
    assert replay(file)[1] == MATCHES
    write_picture(mask, labels[::-1])
    assert "in: mask. The mask 'mask.png' " in replay(file)[1]
    mask.unlink()
    assert replay(file)[1].endswith("The mask 'mask.png' is gone: give it with --mask.")


def test_a_plugins_record_asks_for_the_plugin(record, replay, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_plugins", {})
    (plugin := tmp_path / "mine.py").write_text(SCORING)
    file = record("--plugin", plugin, "--method=outlier")
    registry._plugins.clear()
    assert "--plugin FILE.py" in replay(file)[1]
    assert replay(file, "--plugin", plugin)[1] == MATCHES


def test_a_budget_prunes_an_unpruned_record(record, replay):
    run, verdict = replay(record(), "--budget=9")
    assert run["recipe"]["method"] == "dive"
    assert run["tokens"]["kept"] == 9
    assert "in: recipe, selection" in verdict


@pytest.mark.parametrize("flags", [["--fast"], ["--budget=60%", "--budget-counts=layer-average"]])
def test_a_recipe_that_was_resolved_replays_as_it_ran(record, replay, flags):
    assert replay(record(*flags))[1] == MATCHES


def test_labels_differ_only_if_both_runs_name_them(record, replay, tmp_path):
    mask = write_picture(tmp_path / "mask.png", np.eye(400, 600, dtype=np.uint8))
    (names := tmp_path / "mask.json").write_text('{"1": "line"}')
    file = record("--mask", mask)
    names.write_text('{"1": "spoon"}')
    assert replay(file)[1].endswith("has other names for its labels.")
    names.unlink()
    assert replay(file)[1] == MATCHES


def said(role, *parts):
    shown = ({"type": "image", "image": part} for part in parts if not isinstance(part, str))
    return {"role": role, "content": [*shown, *(part for part in parts if isinstance(part, str))]}


CAT = COFFEE.with_name("cat.png")
FOLLOW_UP = [said("user", COFFEE, "What?"), said("assistant", "A cup."), said("user", CAT, "And?")]
CHATS = {
    "a follow-up with a second picture": (FOLLOW_UP, {}),
    "a picture and no words": ([said("system", "Be brief."), said("user", COFFEE)], {}),
    "no picture": ([said("user", "Hello")], {}),
    "sampled, with no seed given": ([said("user", COFFEE, "What?")], {"temperature": 5}),
}


@pytest.mark.parametrize("name", CHATS)
def test_a_conversation_is_replayed_whole(replay, tiny, tmp_path, name):
    messages, decoding = CHATS[name]
    run = tiny.chat(messages, budget=9, tiles=1, max_new_tokens=3, **decoding)
    run.save(file := tmp_path / "chat.json")
    again, verdict = replay(file, "--out", tmp_path / "again")
    assert verdict == MATCHES
    for field in ("messages", "decoding", "answer_ids"):
        assert again.get(field) == run.to_dict().get(field)


def test_a_conversation_takes_other_pictures_and_another_last_question(replay, tiny, tmp_path):
    messages = [*FOLLOW_UP[:2], said("user", CAT.read_bytes(), "And?")]
    tiny.chat(messages, tiles=1, max_new_tokens=1).save(file := tmp_path / "chat.json")
    assert "Give all its 2 pictures and clips" in replay(file)[1]
    assert "on 2 pictures and clips, not 1" in replay(file, CAT)[1]
    again, verdict = replay(file, COFFEE, CAT, "-q", "Why?")
    contents = [message["content"] for message in again["messages"]]
    assert contents == [[0, "What?"], ["A cup."], [1, "Why?"]]
    assert "in: question" in verdict
