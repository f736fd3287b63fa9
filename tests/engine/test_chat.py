"""Conversations: against stock `generate` in every family, and what they share and refuse."""

import base64
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoProcessor
from transformers.video_utils import VideoMetadata

import prunescope as ps
from prunescope.core.conversation import single_turn
from prunescope.engine import Request
from prunescope.engine.parity import decoded_logits
from prunescope.inspector.messages import read_messages
from prunescope.models.inputs import ChatTemplate
from tests.engine.stock import NEW_TOKENS, only_families, stock_generate
from tests.methods.test_matrix import BUDGETED
from tests.models.test_families import CLOSE, name_of
from tests.samples import COFFEE, STORED, write_picture

WIDE, TALL, SQUARE = (
    np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1")
    for shape in [(30, 70), (90, 40), (24, 24)]
)
SHORT = {"max_new_tokens": NEW_TOKENS, "tiles": 1}
UNLIKE_FAMILIES = only_families(
    "smolvlm", "llava_next", "llava_onevision", "qwen3_vl", "gemma4", "lfm2_vl"
)


def said(role, *items):
    def part(item):
        kind = "text" if isinstance(item, str) else "video" if is_clip(item) else "image"
        return {"type": kind, kind: item}

    return {"role": role, "content": [part(item) for item in items]}


def is_clip(item):
    return getattr(item, "kind", None) == "video"


TURNS = [
    said("system", "Be brief."),
    said("user", "First: ", WIDE, " then ", TALL, "Which is red?"),
    said("assistant", "the first"),
    said("user", SQUARE, "And this?"),
]
CONVERSATIONS = {
    "three pictures": TURNS,
    "a follow-up": [said("user", TALL, "What?"), TURNS[2], said("user", "Why?")],
    "text first": [said("user", "What? ", WIDE)],
    "no picture": [TURNS[0], said("user", "Hello")],
}


def started_chat(inspector, messages, **keywords):
    recipe = ps.Recipe(**{"frames": 2, "max_new_tokens": NEW_TOKENS} | keywords)
    return inspector._engine.start(Request.of(*read_messages(messages), recipe))


def stock_inputs(inspector, messages):
    processor, options = inspector._engine.family.processor, {}
    parts = [part for message in messages for part in message["content"]]
    if pictures := [part["image"] for part in parts if "image" in part]:
        options["images"] = [pictures]
        if name_of(inspector) in ("smolvlm", "idefics3"):
            edge = processor.image_processor.max_image_size["longest_edge"]
            options["size"] = {"longest_edge": 2 * edge}
    if clips := [part["video"] for part in parts if "video" in part]:
        ends = [0, len(clips[0]) - 1]
        options["videos"] = [np.stack([clip.frame(at) for at in ends]) for clip in clips]
        options["video_metadata"] = [VideoMetadata(120, fps=20, duration=6, frames_indices=ends)]
        options["do_sample_frames"] = False
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    opening = not text.startswith(processor.tokenizer.bos_token or "\0")
    return processor(text=[text], return_tensors="pt", add_special_tokens=opening, **options)


def assert_equals_stock(inspector, messages):
    inputs, run = stock_inputs(inspector, messages), started_chat(inspector, messages)
    ids, logits = stock_generate(inspector, inputs)
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    assert inspector.chat(messages, frames=2, max_new_tokens=NEW_TOKENS).answer_ids == ids
    torch.testing.assert_close(decoded_logits(run, ids), logits, **CLOSE)


def test_an_unpruned_chat_of_three_pictures_equals_stock_generate(family):
    assert_equals_stock(family, TURNS)


@UNLIKE_FAMILIES
@pytest.mark.parametrize("name", ["a follow-up", "text first", "no picture"])
def test_an_unpruned_chat_equals_stock_generate(family, name):
    assert_equals_stock(family, CONVERSATIONS[name])


@only_families(
    "smolvlm", "llava", "llava_onevision", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "gemma4"
)
def test_a_clip_can_stand_among_pictures(family, examples):
    clip = examples["video"]
    messages = [said("user", clip, "What?"), TURNS[2], said("user", WIDE, "And this?")]
    run = family.chat(messages, frames=2, max_new_tokens=1)
    assert run.input.frames == [0, 119, 120]
    assert [part.frames for part in run.input.parts] == [[0, 119], [0]]
    assert family.chat(messages, recipe=run.to_recipe()).input == run.input
    # The other stock models take no clip, or only alone.
    if "qwen" in name_of(family) or name_of(family) == "llava_onevision":
        assert_equals_stock(family, messages)


@UNLIKE_FAMILIES
def test_blocks_are_left_unencoded_in_pictures_of_any_size(family):
    flat = np.full((50, 120, 3), 200, np.uint8)
    run = family.chat([said("user", TALL, flat, "?")], method="pixelprune", max_new_tokens=1)
    skipped = [run.layout[token].frame for token in run.selection.never_encoded]
    assert skipped.count(1) > skipped.count(0)
    assert run.tokens.kept == run.tokens.encoded < run.tokens.total


def test_one_picture_and_a_question_is_a_run(tiny):
    content = io.BytesIO()
    Image.fromarray(WIDE).save(content, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Why?\n"}]
    run = tiny.run(WIDE, "Why?\n", budget=9, **SHORT)
    chat = tiny.chat([{"role": "user", "content": parts}], budget=9, **SHORT)
    assert chat.answer_ids == run.answer_ids
    assert chat.selection == run.selection
    assert chat.messages is None
    assert "decode" in chat.reused


def test_every_method_spans_all_the_pictures_or_refuses_with_the_reason(tiny):
    for method in BUDGETED:
        keywords = {"method": method.name, "budget": 60, "max_new_tokens": 1}
        if "image" not in method.suits or method.name == "focus":
            with pytest.raises(ps.InputError, match="several pictures or clips, as it"):
                tiny.chat(TURNS, **keywords)
            continue
        run = tiny.chat(TURNS, **keywords)
        assert run.tokens.total == (3 + 3 + 5) * 64
        assert run.tokens.kept == len(run.selection.kept) < run.tokens.total / 3, method.name
        assert run.tokens.kept == 60 or not method.exact


def test_boxes_are_in_each_pictures_own_pixels(family):
    run = family.chat(TURNS, max_new_tokens=1)
    for frame, picture in enumerate([WIDE, TALL, SQUARE]):
        corner = np.max([place.box[2:] for place in run.layout if place.frame == frame], axis=0)
        assert (corner <= picture.shape[1::-1]).all()
        assert corner.max() > 0.7 * max(picture.shape)


def test_a_later_turn_reuses_the_encodings_and_selects_anew(fresh):
    first, encoded = [said("user", WIDE, TALL, "Which is red?")], []
    block = fresh._engine.family.encoder.blocks[0].mlp
    with block.register_forward_pre_hook(lambda *_: encoded.append(1)):
        fresh.run(TALL, "?", **SHORT)
        one = fresh.chat(first, budget=20, **SHORT)
        later = [*first, said("assistant", one.answer), said("user", "How many dots?")]
        two = fresh.chat(later, budget=20, **SHORT)
    assert len(encoded) == 2
    assert set(two.selection.kept) - set(one.selection.kept)


@pytest.mark.parametrize(
    ("name", "rows", "attending"),
    [("a follow-up", "Why?", "Why?"), ("text first", "What? ", "")],
)
def test_methods_are_given_the_latest_question(tiny, name, rows, attending):
    run = started_chat(tiny, CONVERSATIONS[name], tiles=1, method="fastv", budget=9)
    family, prompt = run.family, run.prompt
    ending = family.template.words(prompt.ids).rpartition(rows)[2]
    table = family.model.get_input_embeddings().weight
    found = torch.cdist(run.state_at(0).embedded[prompt.question_rows], table).argmin(dim=1)
    assert family.template.words(found) == rows + ending
    assert family.template.words(prompt.ids[prompt.text_rows]) == attending + ending
    assert len(run.signal("prompt_attention")) == len(run.signal("input_prompt"))


def test_any_recipe_serves_a_turn_with_no_picture(tiny, tmp_path):
    messages = [{"role": "user", "content": "Hello"}]
    run = tiny.chat(messages, method="fastvid", encoder="mpm", out=tmp_path, **SHORT)
    assert run.tokens.total == 0
    assert run.answer == tiny.chat(messages, **SHORT).answer
    assert ps.Run.load(tmp_path / "run.json") == run
    assert run.answer in run._repr_html_()


def test_focus_and_the_fast_preset_work_in_a_conversation(tiny):
    alone = tiny.run(TALL, "Why?", method="focus", budget=100, max_new_tokens=1)
    messages = [TURNS[0], *CONVERSATIONS["a follow-up"]]
    assert tiny.chat(messages, recipe=alone.to_recipe()).selection == alone.selection
    assert tiny.chat(TURNS, fast=True, max_new_tokens=1).recipe.method == "dive"


def test_a_chat_is_saved_drawn_and_explained(tiny, tmp_path):
    paths = [write_picture(tmp_path / f"{n}.png", one) for n, one in enumerate([WIDE, TALL])]
    messages = [said("user", *paths, "Which?"), TURNS[2], said("user", "Why?")]
    run = tiny.chat(messages, budget=9, out=tmp_path / "out", **SHORT)
    names = {
        "run.json",
        ".run.json.local",
        "view.html",
        "overlay-picture-0000.png",
        "overlay-picture-0001.png",
    }
    assert {path.name for path in (tmp_path / "out").iterdir()} == names
    loaded = ps.Run.load(tmp_path / "out" / "run.json")
    assert loaded == run
    assert len(tiny.why(loaded).evidence) == 128
    paths[0].unlink()
    with pytest.raises(ps.InputError, match=r"Cannot find '0\.png'"):
        loaded.figure()
    shown = [axes.images[0].get_array() for axes in loaded.figure([WIDE, TALL]).axes if axes.images]
    assert (shown[0][:30, :70] == WIDE).all()
    assert (shown[1][:90, :40] == TALL).all()


def test_a_stored_chat_opens_whole():
    path = STORED / "run-1-chat.json"
    run = ps.Run.load(path)
    assert run.to_dict() == json.loads(path.read_text())
    assert len(run.messages) == 3
    assert len(run.input.parts) == 2
    assert run.decoding.seed == 7


@pytest.mark.parametrize(
    ("messages", "keywords", "cause"),
    [
        ("Hello", {}, "must be a list"),
        ([{"role": "tool", "content": "?"}], {}, r"messages\[0\]: Unknown role 'tool'"),
        ([said("user", "?"), said("assistant", "!")], {}, "last message must be the user's"),
        ([said("user", " ")], {}, "last message is empty"),
        ([said("user", WIDE, b"junk")], {}, r"messages\[0\]\.content\[1\]: .* is not a picture"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], {}, "Unknown type of part"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "names no picture"),
        ([said("user", WIDE)], {"method": "qvs"}, "guided by the question"),
        ([said("user", *[SQUARE] * 40, "?")], {}, "Use fewer pictures"),
        ([said("user", ps.load(np.zeros((3, 8, 8)), spacing=(1, 1, 1)), WIDE)], {}, "alone"),
        ([said("user", "?")], {"temperature": float("nan")}, "temperature must be a number"),
        ([said("user", "?")], {"stop_strings": [1]}, "Bad stop strings"),
    ],
)
def test_bad_messages_are_refused_with_the_cause(tiny, messages, keywords, cause):
    with pytest.raises(ps.InputError, match=cause):
        tiny.chat(messages, **keywords)


def test_neighbouring_text_parts_are_joined(family):
    def ids(*system):
        messages = [said("system", *system), said("user", COFFEE, "What?")]
        return started_chat(family, messages).prompt.ids.tolist()

    assert ids("Be brief. ", "Say <ima", "ge>.") == ids("Be brief. Say <image>.")


def test_only_special_tokens_are_broken_up(tiny_model):
    processor = AutoProcessor.from_pretrained(tiny_model)
    processor.tokenizer.add_tokens(["<think>", "<td>"])
    text = ChatTemplate(processor).text(single_turn("<think><td><image>", 0), [])
    assert "<think><td><\u200bimage>" in text
