import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import interpolate, max_pool2d

import prunescope as ps
from benchmarks.detail_questions import card
from prunescope.core.layout import Tile, TokenLayout
from prunescope.core.selection import Glance
from prunescope.engine.signals import GENERIC_QUESTION
from prunescope.methods.focus import Focus
from prunescope.methods.framework.signals import Signals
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
    assert (own.tokens.encoded, own.tokens.per_layer) == (encoded, [budget] * 4)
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


@pytest.mark.real_weights
def test_a_small_word_is_found_and_read(real, examples):
    picture = Image.fromarray(examples["image"].frame(0)).resize((1024, 512))
    picture.paste(card("LANTERN")[0], (790, 330))
    question = "What word is written in the image? Answer with one word."
    run = real.run(picture, question, method="focus", budget=96, max_new_tokens=6)
    boxes = np.array([run.layout[token].box for token in run.selection.order[64:68]])
    assert ((boxes[:, :2] <= (825, 343)) & (boxes[:, 2:] > (825, 343))).all(axis=1).any()
    assert "lantern" in run.answer.lower()
