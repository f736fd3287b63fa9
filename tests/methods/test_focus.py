import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import interpolate, max_pool2d

import prunescope as ps
from benchmarks.pictures import card
from prunescope.core.layout import Tile, TokenLayout
from prunescope.core.progress import Monitor
from prunescope.core.selection import CloserGlances, Glance
from prunescope.engine import Request
from prunescope.engine.glances import GENERIC_QUESTION
from prunescope.inspector.outputs import overlay_of
from prunescope.methods.focus import Focus
from prunescope.methods.framework.signals import Seen, Signals
from prunescope.records.run import FEWER_STEPS
from prunescope.viewers.canvas.scene import describe_view
from prunescope.viewers.shapes.drawing import Subject
from tests.engine.stock import QUESTION, started
from tests.models.test_families import eager_copy
from tests.samples import COFFEE

SHARES = st.sampled_from([0, 0.5, 1])


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 99), SHARES, SHARES)
def test_the_overview_comes_first_and_then_the_detail_by_resized_attention(
    down, across, seed, contrast, neighbours
):
    whole = (0.0, 0.0, 90.0, 70.0)
    details = [Tile(0, box, 4, 4) for box in Tile(0, whole, down, across).boxes()]
    layout = TokenLayout("image", (*details, Tile(0, whole, 4, 4, overview=True)))
    rows = torch.rand(2, 16, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    seen = rows[0] - contrast * rows[1]
    resized = interpolate(seen.view(1, 1, 4, 4), (4 * down, 4 * across), mode="bilinear")
    resized += neighbours * (max_pool2d(resized, 3, stride=1, padding=1) - resized)
    expected = torch.cat([resized.view(down, 4, across, 4).transpose(1, 2).flatten(), seen])

    ranking = Focus(contrast, neighbours).ranking(Signals(layout, {"overview_attention": rows}))
    assert ranking.scores == pytest.approx(expected.tolist())
    assert ranking.order[:16] == (len(layout) - 16 + seen.argsort(descending=True)).tolist()
    assert (expected[ranking.order[16:]].diff() <= 1e-9).all()


def test_the_glance_is_the_stock_attention_on_the_overview_alone(tiny, examples):
    run = started(tiny, examples["image"], "focus", 0.4)
    model, processor = eager_copy(tiny), run.family.processor
    found = run.regions.annotation(Glance)
    rows = []
    for question in (QUESTION, GENERIC_QUESTION):
        chat = [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        ]
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = processor(
            text=[text], images=[examples["image"].frame(0)], do_image_splitting=False
        ).convert_to_tensors("pt")
        inputs["pixel_values"] = run.vision.raw_crops[-1].pixels[None]
        maps = torch.cat(model(**inputs, output_attentions=True).attentions[1:4])
        visual = inputs["input_ids"][0] == model.config.image_token_id
        rows.append(maps[:, :, -1, visual].mean(dim=(0, 1)))
    assert found.tokens == list(range(256, 320))
    assert found.attention == pytest.approx(rows[0].tolist(), abs=1e-6)
    excess = (rows[0] - rows[1]).relu()
    assert found.shares == pytest.approx((excess / excess.max()).tolist(), abs=1e-3)


@pytest.mark.parametrize(("budget", "encoded"), [(10, 64), (64, 64), (65, 65), (200, 200)])
def test_the_overview_is_always_encoded_and_the_glance_is_charged(fresh, budget, encoded):
    def run(**knobs):
        return fresh.run(COFFEE, "?", method="focus", budget=budget, max_new_tokens=1, set=knobs)

    own, blind = run(), run(ablation="random")
    assert own.tokens.encoded == encoded
    assert own.tokens.per_layer == [budget] * 4
    assert len(own.selection.never_encoded) == 320 - encoded
    assert max(own.selection.never_encoded) < 256
    assert own.reused == []
    assert own.cost.estimated_prefill_flops > 1.3 * blind.cost.estimated_prefill_flops


@pytest.mark.parametrize(
    ("kind", "tiles", "cause"),
    [("image", 1, "from 2 tiles up"), ("video", None, "not clips"), ("volume", None, "not scans")],
)
@pytest.mark.parametrize("where", [{"method": "focus"}, {"encoder": "focus"}])
def test_with_no_overview_it_says_what_to_use(tiny, examples, kind, tiles, cause, where):
    with pytest.raises(ps.InputError, match=f"^focus .*{cause}.*use pixelprune, downscale"):
        tiny.run(examples[kind], "?", tiles=tiles, **where)


def mosaic(down, across):
    whole = (0.0, 0.0, 64.0 * across, 64.0 * down)
    details = [Tile(0, box, 4, 4) for box in Tile(0, whole, down, across).boxes()]
    return TokenLayout("image", (*details, Tile(0, whole, 4, 4, overview=True)))


def glanced(layout, keep, rows_of):
    """The signals after every glance that Focus asks for."""
    closer, first = [], {"overview_attention": rows_of(0)}
    while box := Focus().next_glance(
        Signals(layout, first, closer=closer), keep - 16 * len(closer)
    ):
        closer.append(Seen(Tile(0, box, 4, 4), rows_of(len(closer) + 1)))
    return Signals(layout, first, closer=closer)


@pytest.mark.parametrize(
    ("down", "across", "keep", "sizes"),
    [
        (3, 3, 150, []),
        (4, 4, 39, []),
        (4, 4, 40, [(128, 128)]),
        (4, 4, 270, [(128, 128)] * 4),
        (3, 4, 200, [(128, 96)] * 4),
        (1, 4, 79, [(128, 64)] * 2),
        (8, 8, 120, [(256, 256)] * 4 + [(128, 128)] * 2),
    ],
)
def test_it_looks_closer_as_far_as_the_picture_and_the_budget_allow(down, across, keep, sizes):
    signals = glanced(mosaic(down, across), keep, lambda _: torch.ones(2, 16))
    boxes = [seen.tile.box for seen in signals.closer]
    assert [(x1 - x0, y1 - y0) for x0, y0, x1, y1 in boxes] == sizes
    assert len(set(boxes)) == len(boxes)


@given(st.integers(0, 99))
def test_each_quarter_is_scored_by_its_own_glance_in_the_order_of_the_overview(seed):
    rows = torch.rand(5, 2, 16, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    signals = glanced(mosaic(4, 4), 100, rows.__getitem__)
    contrasts = torch.tensor([[1], *[[1.5]] * 4])
    seen = (rows[:, 0] - contrasts * rows[:, 1]).view(5, 1, 1, 4, 4)
    expected, peaks = interpolate(seen[0], 16, mode="bilinear"), []
    for own, glance in zip(seen[1:], signals.closer, strict=True):
        x, y = (int(edge) // 16 for edge in glance.tile.box[:2])
        coarse = seen[0, ..., y // 4 : y // 4 + 2, x // 4 : x // 4 + 2]
        peaks.append(max(coarse.max(), expected[..., y : y + 8, x : x + 8].max()))
        expected[..., y : y + 8, x : x + 8] = interpolate(own, 8, mode="bilinear")
    assert peaks == sorted(peaks, reverse=True)
    expected += 0.95 * (max_pool2d(expected, 3, stride=1, padding=1) - expected)
    by_tile = expected.view(4, 4, 4, 4).transpose(1, 2).flatten()
    assert Focus().select(signals, 36).scores[:256] == pytest.approx(by_tile.tolist())


@pytest.mark.parametrize(("budget", "glances"), [(159, 0), (160, 1), (351, 3), (384, 4)])
def test_closer_glances_are_paid_from_the_budget_and_a_short_one_says_so(fresh, budget, glances):
    picture = Image.open(COFFEE).resize((400, 400))
    run = fresh.run(picture, "?", method="focus", budget=budget, tiles=4, max_new_tokens=1)
    closer = run.selection.annotation(CloserGlances)
    assert len(closer.tiles if closer else []) == glances
    assert run.tokens.encoded == budget
    assert run.tokens.kept == len(run.selection.kept) == budget - 64 * glances
    assert (FEWER_STEPS in run.input.notes) == (glances < 4)
    assert run.reused == []


def test_a_closer_glance_is_the_first_glance_at_that_crop(tiny, examples):
    run = started(tiny, examples["image"], "focus", 384, tiles=4)
    seen = run.glimpses[1].seen
    crop = [round(edge) for edge in seen.tile.box]
    alone = started(tiny, examples["image"], tiles=1, crop=crop).signal("overview_attention")
    assert seen.rows.equal(alone)


def test_the_page_gets_a_ranking_only_where_one_serves_every_budget(tiny, examples):
    def overlay(tiles, **knobs):
        recipe = ps.Recipe(method="focus", budget=0.5, tiles=tiles, set=knobs)
        request = Request(examples["image"], "?", recipe)
        return overlay_of(tiny._engine, request, tiny._engine.start(request), Monitor())

    assert overlay(2).ranking
    assert overlay(4, closer=False).ranking
    assert not overlay(2, window=True).ranking
    stepped = overlay(4)
    assert not stepped.ranking
    subject = Subject(examples["image"], stepped.pruning)
    assert describe_view(subject, "default")["steps"] == {"noun": "Step", "last": 6}
    for step in range(1, 6):
        layers = describe_view(subject, "default", step)["drawing"].panels[0].layers
        assert sum(layer.kind == "outline" for layer in layers) == step


def test_a_window_run_equals_the_stock_model_on_the_two_pictures(tiny, examples):
    run = started(tiny, examples["image"], "focus", 128, set={"window": True})
    x0, y0, x1, y1 = run.selection().annotation(CloserGlances).window
    assert x1 - x0 == 220
    assert y1 - y0 == 220
    edge = run.family.longest_side("image", 1)
    pictures = [
        examples["image"].region(0, box, edge) for box in (run.sample.box, (x0, y0, x1, y1))
    ]
    parts = [{"type": "image"}, {"type": "image"}, {"type": "text", "text": QUESTION}]
    processor = run.family.processor
    text = processor.apply_chat_template(
        [{"role": "user", "content": parts}], add_generation_prompt=True
    )
    inputs = processor(
        text=[text], images=[pictures], size={"longest_edge": edge}, return_tensors="pt"
    )
    with torch.inference_mode():
        expected = run.family.stock(**inputs).logits[0, -1]
    assert torch.allclose(run.prefilled().first_logits, expected, atol=1e-3)


@pytest.mark.parametrize("corner", [(0, 0), (7, 7), (3, 5)])
def test_the_window_lies_where_the_glance_peaks(fresh, examples, monkeypatch, corner):
    rows = torch.zeros(2, 8, 8)
    rows[0][corner] = 1
    monkeypatch.setattr("prunescope.engine.glances._in_one_pass", lambda *_: (rows.flatten(1), 9))
    run = started(fresh, examples["image"], "focus", 128, set={"window": True})
    x0, y0, x1, y1 = run.selection().annotation(CloserGlances).window
    fresh._engine.clear_cache()
    width, height = examples["image"].size
    assert 0 <= x0 < (corner[1] + 0.5) * width / 8 < x1 <= width
    assert 0 <= y0 < (corner[0] + 0.5) * height / 8 < y1 <= height


def test_a_budget_with_no_room_for_a_window_says_so(tiny):
    run = tiny.run(COFFEE, "?", method="focus", budget=40, set={"window": True}, max_new_tokens=1)
    assert run.selection.annotation(CloserGlances).window is None
    assert run.tokens.kept == 40
    assert FEWER_STEPS in run.input.notes


@pytest.mark.parametrize("method", ["focus", "focus reversed"])
def test_every_family_reads_a_window_within_the_budget(family, method):
    picture = Image.open(COFFEE).resize((1000, 700))
    keywords = {"method": method, "budget": 0.9, "set": {"window": True}, "max_new_tokens": 2}
    run = family.run(picture, "?", **keywords)
    assert 0 < run.tokens.kept == len(run.selection.kept) <= run.tokens.asked
    assert len(run.selection.owner) == run.tokens.total
    x0, y0, x1, y1 = run.selection.annotation(CloserGlances).window
    assert 0 <= x0 < x1 <= 1000
    assert 0 <= y0 < y1 <= 700


@pytest.mark.real_weights
def test_a_small_word_is_found_and_read(real, examples):
    picture = Image.fromarray(examples["image"].frame(0)).resize((1024, 512))
    picture.paste(card("LANTERN"), (790, 330))
    question = "What word is written in the image? Answer with one word."
    run = real.run(picture, question, method="focus", budget=96, max_new_tokens=6)
    boxes = np.array([run.layout[token].box for token in run.selection.order[64:68]])
    assert ((boxes[:, :2] <= (825, 343)) & (boxes[:, 2:] > (825, 343))).all(axis=1).any()
    assert "lantern" in run.answer.lower()
    windowed = real.run(picture, question, method="focus", budget=128, set={"window": True})
    assert "lantern" in windowed.answer.lower()
