"""The stage before the encoder."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import prunescope as ps
from prunescope.core.selection import DROPPED, CloserGlances, NeverEncoded
from prunescope.engine import Request, vision
from prunescope.engine.parity import decoded_logits
from prunescope.media.sampling import take_sample
from prunescope.methods import Method, Selection, load_plugin, register
from prunescope.methods.framework.recipe import resolve
from prunescope.models.encoder import Encoder, halves_of, tokens_in
from tests.engine.stock import (
    QUESTION,
    as_bias,
    each_family_with_one_kind,
    only_families,
    started,
    stock_generate,
    stock_inputs,
)
from tests.methods.framework.test_plugins import BEFORE, selecting
from tests.methods.test_matrix import BUDGETED
from tests.models.test_families import CLOSE, name_of
from tests.samples import COFFEE

WHOLE_CROPS_ONLY = {"minicpmv4_6": "it works on the whole grid between its blocks"}
MOSAICS = ("llava_next", "image"), ("llava_onevision", "video")


@pytest.fixture
def shuffled(plugin):
    @register
    @dataclass(frozen=True)
    class Shuffled(Method):
        name, before_encoder, reads = "shuffled", True, ()

        def select(self, signals, keep):
            total = len(signals.layout)
            return Selection.keeping(np.random.default_rng(0).permutation(total)[:keep], total)


def page():
    """White, with noise in a part that lies on no token's border."""
    pixels = np.full((400, 600, 3), 255, np.uint8)
    pixels[110:190, 160:290] = np.random.default_rng(0).integers(256, size=(80, 130, 3))
    return ps.load(pixels)


def refuses_subsets(inspector, media, method):
    """Whether its encoder takes only whole crops, in which case it must say so."""
    if not (cause := WHOLE_CROPS_ONLY.get(name_of(inspector))):
        return False
    with pytest.raises(ps.InputError, match=f"this encoder takes, as {cause}"):
        started(inspector, media, method)
    return True


@each_family_with_one_kind(*MOSAICS)
def test_it_equals_the_stock_model_with_the_other_blocks_masked(family, examples, shuffled, kind):
    if refuses_subsets(family, examples[kind], "shuffled"):
        return
    family._engine.clear_cache()
    run = started(family, examples[kind], "shuffled", 0.4)
    kept, by_crop = run.selection().kept, []
    plain = type(run.family)(run.family.stock, run.family.processor)  # with no hooks attached
    for crop, wanted in zip(run.vision.raw_crops, run.vision._crop_tokens(kept), strict=True):
        with ExitStack() as stack, KeysHidden(crop.token_rows[~wanted]) as hidden:
            for block in Encoder(plain.model).all_blocks:
                stack.enter_context(block.register_forward_pre_hook(hidden.begin_block))
            by_crop.append(tokens_in(plain.encode(crop.inputs)))
    expected = run.vision.assemble(by_crop)[kept]
    torch.testing.assert_close(run.vision.tokens(), expected, atol=1e-4, rtol=1e-4)
    assert not run.whole.vision.tokens()[kept].allclose(expected, atol=1e-3)

    later = started(family, examples[kind], "manual", set={"tokens": str(kept)})
    torch.testing.assert_close(first_attention(run), first_attention(later), atol=0, rtol=0)


def first_attention(run):
    """The positions that it is given, the shape of its keys, and the next token's position."""
    (layer, attention), *_ = run.family.language.attentions.items()
    given = []
    with attention.register_forward_pre_hook(lambda *call: given.append(call[2]), with_kwargs=True):
        past = run.prefilled().past
    return {
        "positions": given[0]["position_embeddings"],
        "keys": past.layers[layer].keys.shape,
        "following": past.following,
    }


class KeysHidden(torch.overrides.TorchFunctionMode):
    """Masks these rows as keys in each block of the whole crop, window by window."""

    def __init__(self, rows):
        super().__init__()
        self.rows, self.start = rows, 0

    def begin_block(self, *_):
        self.start = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.scaled_dot_product_attention:
            span = torch.arange(self.start, self.start + args[1].shape[2])
            self.start += len(span)
            mask = -1e9 * torch.isin(span, self.rows)[None]
            kwargs = kwargs | {"attn_mask": mask + as_bias(kwargs.get("attn_mask"))}
        return function(*args, **kwargs or {})


@each_family_with_one_kind(*MOSAICS)
def test_a_blocks_pixels_and_patches_lie_under_its_token(family, examples, kind):
    run = started(family, examples[kind])
    vision, layout = run.vision, run.layout
    colours = run.signal("block_pixels").view(len(layout), 3, -1)
    assert -1e-5 <= colours.min() < colours.max() <= 1 + 1e-5
    errors, (left, top, right, bottom) = [], take_sample(examples[kind], ps.Recipe()).box
    for token in range(3, len(layout), 7):
        place = layout.places[token]
        x0, y0, x1, y1 = map(round, place.box)
        if x0 < left or y0 < top or x1 > right or y1 > bottom:  # on the padding
            continue
        under = examples[kind].frame(place.frame)[y0:y1, x0:x1]
        if not layout.tiles[place.tile].later_frames:
            errors.append(
                np.abs(under.mean(axis=(0, 1)) / 255 - colours[token].mean(dim=1).numpy())
            )
        for crop, own in zip(vision.raw_crops, vision._crop_tokens([token]), strict=True):
            for rows in crop.token_rows[own]:
                boxes = np.array(crop.patches.boxes())[torch.isin(crop.patch_rows, rows)]
                centre = boxes.reshape(-1, 2).mean(axis=0)
                assert crop.patches.frame == place.frame
                assert np.abs(centre - [(x0 + x1) / 2, (y0 + y1) / 2]).max() < max(x1 - x0, y1 - y0)
    interpolated = (name_of(family), kind) == ("llava_onevision", "video")  # from a finer grid
    assert np.mean(errors) < (0.05 if interpolated else 0.02)


@only_families("smolvlm", "llava_onevision", "qwen2_5_vl", "qwen3_vl", "gemma4", "lfm2_vl")
def test_with_every_block_kept_it_is_the_stock_model(family):
    noise = ps.load(np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype="u1"))
    ids, logits = stock_generate(family, stock_inputs(family, noise))
    run = started(family, noise, "pixelprune")
    assert run.answer().ids == ids
    torch.testing.assert_close(decoded_logits(run, ids), logits, **CLOSE)
    assert run.key == started(family, noise).key


def test_only_what_is_chosen_reaches_the_encoder_and_the_cost(family):
    if refuses_subsets(family, page(), "pixelprune"):
        return
    rows, blocks = [], family._engine.family.encoder.blocks
    family._engine.clear_cache()
    with halves_of(blocks[0])[1].register_forward_pre_hook(
        lambda _, given: rows.append(given[0].shape[-2])
    ):
        run = family.run(page(), "?", method="pixelprune", max_new_tokens=1)
        own = sum(rows)
        family._engine.clear_cache()
        full = family.run(page(), "?", max_new_tokens=1)
    tokens, share = run.tokens, own / (sum(rows) - own)
    assert tokens.asked == tokens.encoded == tokens.kept == tokens.per_layer[0] < tokens.total / 2
    assert share < 0.5
    assert 0 < run.cost.estimated_encoder_flops <= share * full.cost.estimated_encoder_flops
    assert run.selection.annotation(NeverEncoded).tokens == [
        token for token, owner in enumerate(run.selection.owner) if owner == DROPPED
    ]
    assert full.tokens.encoded == tokens.total


def test_focus_takes_regions_where_it_can_and_else_a_window(family, examples):
    keywords = {"method": "focus", "budget": 0.9, "max_new_tokens": 2}
    run = family.run(examples["image"], "?", **keywords)
    if name_of(family) not in ("smolvlm", "idefics3", "llava_next", "llava_onevision"):
        assert run.selection.annotation(CloserGlances).window
        with pytest.raises(ps.InputError, match=r"overview tile|this encoder takes, as"):
            family.run(examples["image"], "?", encoder="focus")
        return
    assert run.tokens.encoded == run.tokens.kept == round(0.9 * run.tokens.total)
    assert not any(run.tiles[run.layout[t].tile].overview for t in run.selection.never_encoded)


@pytest.mark.parametrize("method", BUDGETED, ids=lambda method: method.name)
@pytest.mark.parametrize("first", ["focus:50%+mpm:1,3+int8", "pixelprune+tome:4"])
def test_a_token_method_chooses_among_what_was_encoded(tiny, method, first):
    media, keywords = page(), {"encoder": first, "max_new_tokens": 2}
    if method.needs_all_tokens or method.before_encoder:
        with pytest.raises(ps.InputError, match=f"^{method.name} cannot follow"):
            tiny.run(media, "?", method=method.name, **keywords)
        return
    alone = tiny.run(media, "?", **keywords)
    run = tiny.run(media, "?", method=method.name, budget=12, **keywords)
    unencoded, chosen = alone.selection.never_encoded, run.selection
    assert chosen.never_encoded == unencoded
    assert run.tokens.encoded == 320 - len(unencoded)
    assert {chosen.owner[token] for token in unencoded} == {DROPPED}
    assert chosen.kept == [token for token, owner in enumerate(chosen.owner) if owner == token]
    assert len(chosen.kept) == run.tokens.kept == (12 if method.exact else run.tokens.per_layer[-1])
    assert max(run.tokens.per_layer) <= run.tokens.encoded
    assert run.recipe.encoder == first
    if method.nested:
        ranking = tiny._engine.start(Request(media, "?", run.to_recipe())).ranking()
        assert ranking.order[:12] == chosen.order
        assert sorted(ranking.order) == alone.selection.kept


def test_a_merge_after_it_adds_the_tokens_that_the_record_names(tiny):
    run = started(tiny, page(), "mpm", 9, encoder="pixelprune")
    chosen = run.selection()
    tokens = run.vision.assembled(lambda crop: crop.tokens)
    expected = [
        sum(chosen.weights[t] * tokens[t] for t, to in enumerate(chosen.owner) if to == kept)
        for kept in chosen.kept
    ]
    state = run.state_at(0).cut(run.selection_at(0), "keep")
    torch.testing.assert_close(state.hidden[state.survivors.visual], torch.stack(expected))


def test_a_layer_average_counts_only_the_tokens_that_were_encoded(tiny):
    keywords = {"encoder": "focus:100", "budget_counts": "layer-average", "max_new_tokens": 1}
    run = tiny.run(COFFEE, "?", method="dive", budget=60, **keywords)
    assert run.tokens.per_layer == [100, 100, 20, 20]


def test_ranking_and_selecting_encode_only_the_overview(fresh, examples, monkeypatch):
    crops, encode = [], vision.encode
    monkeypatch.setattr(vision, "encode", lambda *a: crops.extend(a[1]) or encode(*a))
    request = Request(examples["image"], QUESTION, ps.Recipe(method="focus", budget=100))
    assert fresh._engine.select_if_encoded(request) is None
    crops.clear()
    order = fresh._engine.start(request).ranking().order
    assert fresh._engine.select_if_encoded(request).order == order[:100]
    assert [crop.patches.overview for crop in crops] == [True]


@pytest.mark.parametrize(
    ("kind", "keywords", "tokens"),
    [
        ("image", {"method": "focus", "budget": 0.9}, 64),
        ("image", {"encoder": "focus:300+int8", "tiles": 4, "budget": 9}, 320),
        ("volume", {"method": "shuffled", "budget": 0.4, "frames": 5}, 128),
        ("volume", {"method": "shuffled", "budget": 0.99, "frames": 5}, 256),
        ("image", {"method": "pixelprune", "tiles": 1}, None),
        ("image", {"method": "dive"}, None),
    ],
)
def test_the_rival_is_the_nearest_smaller_input(tiny, examples, shuffled, kind, keywords, tokens):
    recipe = ps.Recipe(max_new_tokens=1, **keywords)
    rival = tiny._engine.start(Request(examples[kind], "?", recipe)).rival()
    run = rival and tiny._engine.run(rival)
    assert (run and run.tokens.encoded) == tokens
    assert (run and run.recipe.encoder) == ("int8" if "encoder" in keywords else None)


def test_the_tutorials_method_runs_alone_and_ahead_of_another(plugin, tiny):
    [name] = load_plugin(plugin(BEFORE))
    run = tiny.run(page(), "?", method=name, budget=5, max_new_tokens=1)
    boxes = np.array([run.layout[token].box for token in run.selection.kept])
    assert run.tokens.encoded == 5
    assert ((boxes[:, 2:] > (160, 110)) & (boxes[:, :2] < (290, 190))).all()
    stacked = tiny.run(page(), "?", encoder=f"{name}:30", budget=5, max_new_tokens=1)
    assert stacked.tokens.encoded == 30
    assert stacked.tokens.kept == 5


@pytest.mark.parametrize(
    ("body", "more", "cause"),
    [
        ("Selection.keeping([], 320)", "", "chose no block"),
        ("Selection.keeping([320], 320)", "", "no token 320"),
        ("Selection([-1], [-1] * 320)", "", "kept token -1"),
        ("Selection.averaging([0] * 320)", "", "not merged"),
        ("None", "; reads = ('tokens',)", "can hold only: block_pixels"),
    ],
)
def test_a_bad_choice_names_the_plugin(plugin, tiny, body, more, cause):
    source = selecting(f"return {body}", f"before_encoder = True; exact = False; reads = (){more}")
    with pytest.raises(ps.InputError, match=f"method [mM]ine .*{cause}"):
        tiny.run(COFFEE, "?", method=load_plugin(plugin(source))[0])


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("Focus", "focus:40%"),
        ("mpm + focus: 0.25, Contrast = 0", "focus:25%,contrast=0.0+mpm:2,5"),
        ("focus:1", "focus:1"),
        ("focus:0.123456789", "focus:0.123456789"),
        ("pixelprune:tolerance=0", "pixelprune"),
    ],
)
def test_the_encoder_names_it_in_one_way(typed, spec):
    assert [resolve(ps.Recipe(encoder=text)).encoder.spec for text in (typed, spec)] == [spec] * 2


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("pixelprune:20%", "takes no budget"),
        ("focus:1,2", "takes one budget"),
        ("focus+pixelprune", "only one method"),
        ("focus:size=2", "Unknown focus knob"),
        ("dive", "Unknown encoder reduction"),
    ],
)
def test_a_bad_encoder_is_explained(typed, cause):
    with pytest.raises(ps.InputError, match=cause):
        resolve(ps.Recipe(encoder=typed))
