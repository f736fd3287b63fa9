"""Time in seconds, what was never seen, and more frames than the model could read unpruned."""

import gc
import json
import shutil

import numpy as np
import pytest
import torch
from matplotlib.text import Text

import prunescope as ps
from prunescope.core.errors import TooLongError
from prunescope.engine import Request, preparation
from prunescope.engine.cache import _bytes_in
from prunescope.media.sampling import take_sample
from prunescope.questions import Reading, read_questions
from prunescope.questions.prompts import open_input, prompt_options, request_of
from prunescope.records.run import OVERFLOWS
from prunescope.viewers.reports.wording import verdict
from tests.samples import COFFEE, write_clip

LONG = {"frames": 50, "method": "uniform", "budget": 0.1, "max_new_tokens": 3}
"""3,200 visual tokens, where the tiny model takes 2,048."""


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Ten minutes, with a frame every two seconds."""
    frames = np.random.default_rng(0).integers(256, size=(300, 16, 16, 3), dtype="u1")
    path = tmp_path_factory.mktemp("clip") / "long.mkv"
    return write_clip(path, frames, "ffv1", ticks=range(0, 6000, 20))


@pytest.mark.parametrize(
    ("times", "seconds"),
    [("4:10-4:18", [250, 252, 254, 256]), ("4:11-4:12", [250]), ("9:57-9:59", [596, 598])],
)
def test_a_time_range_takes_the_frames_on_show_in_it(clip, times, seconds):
    assert take_sample(ps.load(clip), ps.Recipe(time_range=times, frames=9)).seconds == seconds


@pytest.mark.parametrize("times", ["9:00-12:00", "10:00-10:00"])
def test_a_range_past_the_end_gets_one_line(prunescope, clip, times):
    for flag in ("--time-range", "--event"):
        status, _, err = prunescope("run", clip, flag, times)
        assert status == 2
        assert err.endswith("past the end of 'long.mkv', which lasts 9:58.1.\n")


def test_a_sparse_sample_says_how_far_apart_its_frames_are(clip):
    def notes(**keywords):
        return " ".join(take_sample(ps.load(clip), ps.Recipe(**keywords)).notes)

    assert notes(frames=12).startswith("The 12 frames are up to 56 s apart")
    assert notes(frames=1, time_range="0-61").startswith("One frame stands for 60 s")
    assert notes(frames=12, time_range="0-20") == ""


def test_an_event_is_never_sampled_dropped_or_kept(tiny, clip):
    keywords = {"frames": 3, "method": "manual", "set": {"tokens": "0-63"}, "max_new_tokens": 1}
    run = tiny.run(clip, event=["4:10-4:18", (290, 310), "0-5"], **keywords)
    missed, dropped, kept = map(verdict, run.mask.coverage)
    assert (
        missed
        == "4:10-4:18 was never sampled: it lies on no sampled frame. The nearest is 42 s away."
    )
    assert dropped.startswith("4:50-5:10 was dropped: 100% dropped; chance would keep 33%.")
    assert kept.startswith("0:00-0:05 was kept: 100% kept;")
    assert kept.endswith("It is on 1 of the 3 sampled frames.")
    with pytest.raises(ps.InputError, match="stretch of a clip"):
        tiny.run(COFFEE, event="0-1")


def test_times_reach_the_record_the_figure_and_a_replay(prunescope, clip, tmp_path):
    flags = "--time-range=4:10-4:18", "--event=4:11-4:13", "--frames=2", "--budget=9"
    _, _, err = prunescope("run", clip, *flags, "--max-new-tokens=1", "--out", tmp_path)
    assert "The model sees 2 of 300 frames: 4:10, 4:16." in err
    run = ps.Run.load(tmp_path / "run.json")
    assert run.input.seconds == [250, 256]
    assert "4:16" in [text.get_text() for text in run.figure().findobj(Text)]
    _, _, err = prunescope("run", "--replay", tmp_path / "run.json")
    assert "4:11-4:13 was mostly dropped" in err
    assert "The replay matches" in err


def requests_of(file, **reading):
    faults = []
    questions = read_questions(file, reading=Reading(**reading), failed=lambda *f: faults.append(f))
    return [request_of(open_input(q), q, prompt_options(2), ps.Recipe()) for q in questions], faults


def test_a_question_chooses_its_stretch(clip, tmp_path):
    ends = [
        ("0E+00", "35E-01"),
        ("4:10", "4:18"),
        (590, 999),
        (None, 8),
        (None, None),
        (700, 710),
        ("x", 1),
    ]
    rows = [{"video": str(clip), "question": "?", "start": a, "end": b} for a, b in ends]
    rows.append({"video": str(COFFEE), "question": "?", "start": "Monday"})
    (file := tmp_path / "q.json").write_text(json.dumps(rows))
    requests, faults = requests_of(file)
    stretches = [request.recipe.time_range for request in requests]
    assert stretches == [(0, 3.5), (250, 258), (590, 598.1), (0, 8), None, None]
    assert "past the end" in faults[0][1]
    assert "Bad time range" in faults[1][1]


CUES = """{head}1
00:00:00{dot}000 --> 00:00:01{dot}000
<font color="white">Café
open</font>

2
00:05:00{dot}000 --> 00:05:01{dot}000
Unseen

3
00:09:57{dot}000 --> 00:09:59{dot}000
Bye"""


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".srt", CUES.format(head="", dot=",").encode()),
        (".SRT", CUES.format(head="", dot=",").replace("\n", "\r\n").encode("utf-16")),
        (".vtt", CUES.format(head="WEBVTT\n\n", dot=".").encode("utf-8-sig")),
    ],
    ids=["srt", "from Windows", "vtt"],
)
def test_the_subtitles_of_the_sampled_frames_precede_the_question(clip, tmp_path, suffix, content):
    shutil.copy(clip, tmp_path)
    (subtitles := tmp_path / f"long{suffix}").write_bytes(content)
    (file := tmp_path / "q.csv").write_text("videoID,question\nlong,Why?")
    (named := tmp_path / "r.csv").write_text(
        f"video,question,subtitles\nlong,Why?,{subtitles.name}"
    )
    for [request], _ in (requests_of(file, subtitles=tmp_path), requests_of(named)):
        assert request.question == "The video's subtitles:\nCafé open\nBye\n\nWhy?"
    before = read_questions(named)
    subtitles.write_text(CUES.format(head="", dot=",").replace("Bye", "Hello"))
    assert read_questions(named) != before


def test_a_budget_buys_more_frames_than_fit_unpruned(tiny, clip):
    with pytest.raises(TooLongError, match="fewer frames, or a method that cuts before the first"):
        tiny.run(clip, frames=50)
    run = tiny.run(clip, **LONG)
    assert run.tokens.per_layer == [320] * 4
    assert run.recipe.positions == "compact"
    assert OVERFLOWS in run.input.notes
    assert tiny.run(clip, recipe=run.to_recipe()).answer == run.answer


def test_that_run_equals_the_stock_model_on_the_kept_rows(tiny, clip):
    run = tiny._engine.start(Request(ps.load(clip), "?", ps.Recipe(**LONG)))
    family, stock = run.family, tiny._engine.family.stock
    inputs = family.process(preparation.visuals_of(family, run.sample), "?")
    assert torch.equal(inputs["input_ids"][0], run.prompt.ids)
    with torch.inference_mode():
        embedded = stock(**inputs, output_hidden_states=True).hidden_states[0]
        stays = inputs["input_ids"][0] != family.placeholders["image"]
        stays[run.prompt.visual[run.selection().kept]] = True
        expected = stock(inputs_embeds=embedded[:, stays]).logits[0, -1]
    assert torch.allclose(run.prefilled().first_logits, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"method": "dive"}, "a method that cuts before the first layer"),
        ({"positions": "keep"}, "compact positions"),
        ({"budget": 0.9}, "a lower budget"),
        ({"frames": 300, "budget": 1}, "a lower budget"),
    ],
)
def test_what_still_cannot_fit_is_refused_before_its_frames_are_read(fresh, clip, changes, remedy):
    media, read = ps.load(clip), []
    media._frame = lambda index, frame=media._frame: read.append(index) or frame(index)
    with pytest.raises(TooLongError, match=f"Use fewer frames, or {remedy}"):
        fresh.run(media, **LONG | changes)
    assert len(set(read)) == 4


@pytest.mark.parametrize("method", ["evs", "medpruner", "visionzip", "carve"])
def test_methods_get_the_signals_that_they_would_get_of_a_whole_clip(
    fresh, clip, method, monkeypatch
):
    request = Request(ps.load(clip), "?", ps.Recipe(**LONG | {"method": method, "frames": 34}))
    in_segments = fresh._engine.start(request)
    assert in_segments.vision.segments
    kept = in_segments.selection().kept
    monkeypatch.setattr(fresh._engine.family, "context_length", 10**5)
    with_pixels = fresh._engine.with_empty_cache().start(request)
    assert not with_pixels.vision.segments.overflows
    assert with_pixels.selection().kept == kept
    monkeypatch.setattr(type(fresh._engine.family), "joins_exactly", False)
    whole = fresh._engine.with_empty_cache().start(request)
    assert whole.prompt.ids.equal(with_pixels.prompt.ids)
    assert not whole.vision.segments
    assert whole.selection().kept == kept


def test_a_long_clip_holds_neither_its_pixels_nor_its_patches(fresh, clip):
    def held_for_a_frame(frames):
        fresh._engine.clear_cache()
        run = fresh._engine.start(
            Request(ps.load(clip), "?", ps.Recipe(**LONG | {"frames": frames}))
        )
        crops = run.vision.crops()
        gc.collect()
        return _bytes_in([[crop.inputs for crop in run.vision.raw_crops], crops]) / frames

    assert held_for_a_frame(50) < held_for_a_frame(8) / 3


def test_an_encoding_without_its_patches_is_not_taken_from_disk_for_a_whole_one(
    tiny, clip, tmp_path
):
    def width(method):
        request = Request(ps.load(clip), "?", ps.Recipe(**LONG | {"method": method}))
        run = tiny._engine.with_empty_cache(disk=tmp_path).start(request)
        return run.vision.crop(0).features.shape[1]

    assert width("uniform") * 4 == width("carve")


def test_it_is_compared_with_fewer_frames_at_the_same_tokens(tiny, clip):
    keywords = {name: value for name, value in LONG.items() if name != "method"}
    both = tiny.compare(clip, "?", "uniform,evs", **keywords)
    assert [run.tokens.kept for run in (*both.runs, both.unpruned)] == [320] * 3
    assert "Unpruned on 5 frames" in str(both)
    with pytest.raises(ps.InputError, match="too long for the model unpruned"):
        tiny.why(both.runs[0])


def test_a_sweep_shows_it_beside_fewer_frames(tiny, clip):
    keywords = {"frames": 50, "timed": 0, "long_tokens": 1}
    found = tiny.evaluate([{"media": clip, "question": "?"}], "uniform", 0.1, **keywords)
    kept = found.to_frame().set_index("setting")["kept"]
    assert kept["uniform at 10%"] == kept["downscale at 10%"] == 320
    assert kept["none"] == 64 * tiny._engine.model.most_frames


def test_every_family_reads_a_clip_in_segments(family, clip, monkeypatch):
    engine = family._engine.with_empty_cache()
    request = Request(ps.load(clip), "?", ps.Recipe(frames=18, max_new_tokens=1))
    monkeypatch.setattr(type(engine.family), "most_frames", 4)
    monkeypatch.setattr(engine.family, "context_length", 10**6)
    whole = engine.start(request)
    total, text = len(whole.layout), len(whole.prompt.ids) - len(whole.layout)
    engine.family.context_length = total - 1 if total > text + 200 else text + total // 2
    run = engine.run(
        Request(request.media, "?", request.recipe.override(method="uniform", budget=8))
    )
    assert run.tokens.kept == 8
    assert run.tiles == list(whole.layout.tiles)
