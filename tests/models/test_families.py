"""Every family against its stock model, on a tiny checkpoint with its real processor."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import prunescope as ps
from prunescope.engine import AttentionMask, vision
from prunescope.engine.parity import decoded_logits
from prunescope.media.base import Picture
from prunescope.methods.pixelprune import PixelPrune
from prunescope.models.checkpoint import TESTED
from prunescope.models.encoder import AttentionReader
from prunescope.models.hooks import attending_with
from prunescope.skip.training.qvs import gated_logits
from prunescope.viewers.figures.overlays import overlay_pictures
from scripts.tiny import FAMILIES, save_tiny
from tests.engine.stock import (
    QUESTION,
    each_family_with_one_kind,
    only_families,
    started,
    stock_generate,
    stock_inputs,
)
from tests.methods.bounds import assert_count_within_bounds
from tests.methods.test_matrix import BUDGETED
from tests.samples import KINDS

CLOSE = {"atol": 1e-3, "rtol": 0}
SHORT = {"frames": 3, "max_new_tokens": 2}
HYBRIDS = {"qwen3_5": 3, "qwen3_5_moe": 3, "lfm2_vl": 2, "minicpmv4_6": 3}
"""Each with its first layer that has attention. Those before are recurrent."""
UNIFORM = "smolvlm", "llava", "llava_next", "llava_onevision", "gemma3", "idefics3"
UNMERGEABLE = {"qwen2_5_vl": "fixed windows", "minicpmv4_6": "whole grid between its blocks"}
REFUSALS = {
    **{
        (name, method): f"reads a layer's attention.*that has any is {first}"
        for name, first in HYBRIDS.items()
        for method in ("sparsevlm", "pyramiddrop")
        if (name, method) != ("lfm2_vl", "pyramiddrop")
    },
    ("minicpmv4_6", "pixelprune"): "cannot choose what this encoder takes",
    ("gemma4", "pyramiddrop"): "cannot cut at layer 11.*reuse the keys of layer 8",
}


def name_of(inspector):
    return inspector._engine.family.stock.config.model_type


def eager_copy(inspector):
    model = copy.deepcopy(inspector._engine.family.stock)
    model.set_attn_implementation("eager")
    return model


def text_config(inspector):
    return inspector._engine.family.stock.config.get_text_config()


def window_of(inspector):
    return getattr(text_config(inspector), "sliding_window", None) or 9999


def attention_layers(inspector):
    config = text_config(inspector)
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    return [at for at, kind in enumerate(kinds) if kind not in ("linear_attention", "conv")]


def attention_before(inspector, cut):
    return max(layer for layer in attention_layers(inspector) if layer < cut)


def stock_attention(inspector, media):
    """Heads x L x L, by layer."""
    output = eager_copy(inspector)(**stock_inputs(inspector, media), output_attentions=True)
    return dict(
        zip(attention_layers(inspector), (one[0] for one in output.attentions), strict=True)
    )


def stock_block(inspector, index):
    family = inspector._engine.family
    names = {module: name for name, module in family.model.named_modules()}
    return family.stock.get_submodule(names[family.encoder.blocks[index]])


def call_of(module, run):
    """The arguments with which ``run`` first calls ``module``."""
    calls = []
    with module.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        run()
    return calls[0]


def refusal(inspector, method):
    cause = REFUSALS.get((name_of(inspector), method))
    return pytest.raises(ps.InputError, match=cause) if cause else nullcontext()


def test_every_family_has_a_tiny_checkpoint():
    assert list(FAMILIES) == list(TESTED)


@pytest.mark.parametrize("kind", KINDS)
def test_unpruned_equals_stock_generate(family, examples, kind):
    inputs = stock_inputs(family, examples[kind])
    ids, logits = stock_generate(family, inputs)
    run = started(family, examples[kind])
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    assert run.answer().ids == ids
    torch.testing.assert_close(decoded_logits(run, ids), logits, **CLOSE)


@pytest.mark.parametrize("shape", [(90, 31), (20, 200), (500, 500)])
def test_any_shape_of_picture_equals_stock(family, shape):
    picture = Picture(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1"), "noise")
    _, logits = stock_generate(family, stock_inputs(family, picture))
    torch.testing.assert_close(
        started(family, picture).prefilled().first_logits, logits[0], **CLOSE
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "window"), [("gemma3", 128), ("llava_next", 300)])
def test_a_prompt_beyond_the_sliding_window_equals_stock(examples, tmp_path, name, window):
    inspector = ps.Inspector(save_tiny(name, tmp_path, window=window), device="cpu")
    assert len(started(inspector, examples["volume"]).prompt.ids) > window
    test_unpruned_equals_stock_generate(inspector, examples, "volume")
    test_fastv_scores_equal_the_stock_eager_attention(inspector, examples, "volume", 2)


@pytest.mark.slow
def test_onevisions_largest_mosaic_equals_stock(tmp_path):
    inspector = ps.Inspector(save_tiny("llava_onevision", tmp_path, side=6, most=9), device="cpu")
    test_any_shape_of_picture_equals_stock(inspector, (500, 500))


def test_pruned_cached_decoding_equals_one_pass_of_the_stock_model(family, examples):
    run = started(family, examples["image"], "random", 0.3)
    ids, visual, model = run.answer().ids, run.prompt.visual, run.family.stock
    inputs, length = stock_inputs(family, examples["image"]), len(run.prompt.ids)
    assert length + len(ids) < window_of(family)
    written = torch.tensor([ids[:-1]], dtype=torch.long)
    longer = {"input_ids": written, "attention_mask": written * 0 + 1}
    longer |= {name: written * 0 for name in inputs if name.endswith("token_type_ids")}
    inputs.update({name: torch.cat([inputs[name], more], dim=1) for name, more in longer.items()})
    _, given = call_of(model.get_decoder(), lambda: model(**inputs))
    if (positions := given.get("position_ids")) is None:
        positions = torch.arange(inputs["input_ids"].shape[1])[None]
    inputs["attention_mask"][0, visual] = 0
    inputs["attention_mask"][0, visual[run.select().selection.kept]] = 1
    if name_of(family) in HYBRIDS:  # whose recurrent layers take a step even for a masked token
        left = inputs["attention_mask"][0].bool()
        stock = model(
            inputs_embeds=given["inputs_embeds"][:, left], position_ids=positions[..., left]
        )
    else:
        stock = model(**inputs, position_ids=positions)
    torch.testing.assert_close(decoded_logits(run, ids), stock.logits[0, -len(ids) :], **CLOSE)


@pytest.mark.parametrize("method", ["none", "random"])
def test_open_gates_equal_the_model_on_those_tokens(family, examples, method):
    run = started(family, examples["image"], method, 0.3)
    kept = run.selection().kept
    logits = gated_logits(run.family, run.prompt.inputs, kept, torch.zeros(len(kept)), 1)[0]
    torch.testing.assert_close(logits, run.prefilled().first_logits, **CLOSE)


def test_a_shut_gate_equals_dropping(family, examples):
    run = started(family, examples["image"], "random", 0.3)
    if window_of(family) < len(run.prompt.ids):
        pytest.skip("dropping tokens brings others into a sliding window")
    if name_of(family) in HYBRIDS:
        pytest.skip("a gate acts on attention, and recurrent layers have none")
    shut = torch.full((len(run.layout),), -1e9)
    shut[run.selection().kept] = 0
    logits = gated_logits(run.family, run.prompt.inputs, list(range(len(shut))), shut, 1)[0]
    torch.testing.assert_close(logits, run.prefilled().first_logits, **CLOSE)


def test_an_attention_mask_hides_the_picture_from_its_own_text_alone(family, examples):
    plain = started(family, examples["image"])
    masks = (AttentionMask(7, 10, tuple(range(len(plain.layout)))),)
    request = replace(plain.request, question="Facts: abc? Why", attention_masks=masks)
    blind = family._engine.start(request).prompt
    rows = blind.survivors().bias[:, blind.visual].isinf().all(dim=1).nonzero()[:, 0]
    assert plain.family.template.words(blind.ids[rows]).strip() == "abc"

    def other_picture(_, given):
        return given[0].index_fill(1, blind.visual, 1), *given[1:]

    layer = attention_layers(family)[0]
    first = blind.advance(None, layer + 1).state.hidden
    with plain.family.language.layers[layer].register_forward_pre_hook(other_picture):
        second = blind.advance(None, layer + 1).state.hidden
    unmoved = (first == second).all(dim=1)
    assert unmoved[rows].all()
    assert not unmoved[-1]


@pytest.mark.parametrize(("kind", "layer"), [("image", 2), ("video", 1), ("volume", 3)])
def test_fastv_scores_equal_the_stock_eager_attention(family, examples, kind, layer):
    layer += HYBRIDS.get(name_of(family), 0)
    run = started(family, examples[kind], "fastv", 0.2, set={"layer": layer})
    weights = stock_attention(family, examples[kind])[attention_before(family, layer)]
    rows = weights.mean(dim=0)[-4:, run.prompt.visual]
    scores = torch.tensor(run.select().selection.scores)
    torch.testing.assert_close(scores, rows[-1], atol=1e-6, rtol=1e-3)
    torch.testing.assert_close(run.signal("prompt_attention")[-4:], rows, atol=1e-6, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "first"), HYBRIDS.items())
def test_on_a_hybrid_fastv_waits_for_attention_unless_told_not_to(families, examples, name, first):
    assert started(families(name), examples["image"], "fastv", 0.2).cuts == (first + 1,)
    with pytest.raises(ps.InputError, match=f"cannot cut at layer 2.*that has any is {first}"):
        started(families(name), examples["image"], "fastv", 0.2, set={"layer": 2})


@pytest.mark.slow
def test_gemma_4_cuts_no_later_than_the_layer_whose_keys_are_reused(families, examples):
    def counts(layer):
        run = started(families("gemma4"), examples["image"], "fastv", 9, set={"layer": layer})
        return run.prefilled().visual_counts

    assert counts(8)[8:] == (9,) * 7
    with pytest.raises(ps.InputError, match=r"cannot cut at layer 9.*reuse the keys of layer 8"):
        counts(9)


def first_of(module, *names):
    return next(getattr(module, name) for name in names if hasattr(module, name))


def block_call(inspector, media, index):
    """A call of one stock block on the first crop, and that block's attention."""
    run, block = started(inspector, media), stock_block(inspector, index)
    given, named = call_of(
        run.family.encoder.blocks[index], lambda: run.family.encode(run.vision.raw_crops[0].inputs)
    )
    return lambda: block(*given, **named), first_of(block, "self_attn", "attn", "attention")


@pytest.mark.parametrize("block", [1, 2])
def test_encoder_attention_is_what_mixes_the_values_in_the_stock_block(family, examples, block):
    run_block, attention = block_call(family, examples["image"], block)
    out = first_of(attention, "proj", "out_proj", "o_proj", "projection_layer")
    into = first_of(attention, "qkv", "v_norm", "v_proj")
    mixed, values = [], []
    with (
        out.register_forward_pre_hook(lambda _, given: mixed.append(given[0])),
        into.register_forward_hook(lambda *call: values.append(call[2][..., -32:])),
        WeightsCaught() as caught,
    ):
        fused = run_block()
    with attending_with(attention, reader := AttentionReader()):
        torch.testing.assert_close(run_block(), fused)

    found = torch.einsum("hqk,khd->qhd", caught.weights, values[0].reshape(-1, 4, 8))
    torch.testing.assert_close(found, mixed[0].reshape(-1, 4, 8))
    received, _, keys = reader.result()
    torch.testing.assert_close(received[0, :, 0], caught.weights.mean(dim=(0, 1)))
    torch.testing.assert_close(keys[0], torch.cat(caught.keys, dim=1).mean(dim=0))


def test_a_crops_attention_is_that_of_the_last_stock_block_without_padding(family, examples):
    run = started(family, examples["image"])
    run_block, _ = block_call(family, examples["image"], -1)
    with WeightsCaught() as caught:
        run_block()
    real = caught.weights.sum(dim=(0, 1)) > 0
    expected = caught.weights[:, real].mean(dim=(0, 1))[run.vision.raw_crops[0].token_rows]
    found = run.vision.crop(0).attention[0][:, 0]
    torch.testing.assert_close(found, expected.mean(dim=1), atol=1e-8, rtol=1e-4)


def test_a_block_run_in_halves_equals_the_whole_block(family, examples, monkeypatch):
    if name_of(family) in UNMERGEABLE:
        pytest.skip("it never merges between the halves")
    apart = SimpleNamespace(_engine=family._engine.with_empty_cache())
    whole, halved = (started(apart, examples["image"], encoder=one) for one in (None, "tome:8"))

    def merge_nothing(_, values, *__, **___):
        return values, torch.arange(len(values))

    monkeypatch.setattr(type(halved.recipe.encoder.merging), "merge", merge_nothing)
    torch.testing.assert_close(halved.vision.crop(0).features, whole.vision.crop(0).features)


class WeightsCaught(torch.overrides.TorchFunctionMode):
    """With an identity for each head's values, the stock attention returns its own weights."""

    def __init__(self):
        super().__init__()
        self.windows, self.keys = [], []

    @property
    def weights(self):
        return torch.stack([torch.block_diag(*head) for head in zip(*self.windows, strict=True)])

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.scaled_dot_product_attention:
            identity = torch.eye(args[1].shape[2]).expand(1, 4, -1, -1)
            self.windows.append(function(*args[:2], identity, **kwargs)[0])
            self.keys.append(args[1][0])
        return function(*args, **kwargs or {})


def test_saliency_is_pooled_from_the_stock_eager_attention(family, examples):
    if name_of(family) not in ("llava", "smolvlm", "gemma3"):
        pytest.skip("its tokens are not one crop's, row by row")
    run, model = started(family, examples["image"]), eager_copy(family).model
    encoder = getattr(model, "vision_tower", None) or model.vision_model
    maps = encoder(run.vision.raw_crops[0].pixels, output_attentions=True).attentions
    if name_of(family) == "llava":
        expected = maps[-2][0, :, 0, 1:].mean(dim=0)
    else:
        expected = maps[-1][0].mean(dim=(0, 1)).view(8, 2, 8, 2).mean(dim=(1, 3)).flatten()
    torch.testing.assert_close(run.signal("saliency")[:64], expected, atol=1e-8, rtol=1e-4)


@each_family_with_one_kind(("smolvlm", "video"), ("smolvlm", "volume"), ("qwen3_vl", "video"))
def test_every_method_runs(family, examples, kind):
    for method in (
        method for method in BUDGETED if kind in method.suits and not method.before_encoder
    ):
        with refusal(family, method.name):
            run = family.run(examples[kind], "What?", method=method.name, budget=0.3, **SHORT)
            assert_count_within_bounds(method, run, family, examples[kind])
    width, height = examples[kind].size
    assert all(
        0 <= x0 <= x1 <= width and 0 <= y0 <= y1 <= height
        for x0, y0, x1, y1 in (p.box for p in run.layout)
    )
    seen = {frame for tile in run.tiles for frame in (tile.frame, *tile.later_frames)}
    assert sorted(seen) == run.input.frames


@only_families("smolvlm", "llava_onevision", "qwen3_vl", "qwen3_5", "gemma4", "minicpmv4_6")
def test_every_method_runs_in_half_precision_on_one_frame(family, examples):
    model, weights = family._engine.model.name, family._engine.trained_scorer().folder
    half = ps.Inspector(model, device="cpu", dtype="bfloat16", weights=weights)
    for method in [*(m for m in BUDGETED if "video" in m.suits), PixelPrune()]:
        keywords = {"frames": 1, "max_new_tokens": 2, "positions": "compact"}
        with refusal(family, method.name):
            run = half.run(examples["video"], "?", method=method.name, **keywords)
            assert run.hardware.dtype == "bfloat16"
            assert run.tokens.kept == len(run.selection.kept)


def test_skipping_a_block_equals_the_stock_model_with_that_block_as_the_identity(family, examples):
    run = started(family, examples["image"], encoder="skip:1,4")
    inputs = stock_inputs(family, examples["image"])
    whole = stock_generate(family, inputs)[1][0]
    with (
        stock_block(family, 1).register_forward_hook(lambda _, given, __: given[0], prepend=True),
        stock_block(family, 4).register_forward_hook(lambda _, given, __: given[0], prepend=True),
    ):
        skipped = stock_generate(family, inputs)[1][0]
    torch.testing.assert_close(run.prefilled().first_logits, skipped, **CLOSE)
    assert (whole - skipped).abs().max() > 0.01


@pytest.mark.parametrize("encoder", ["mpm:1,3+skip:2+int8", "tome:8"])
def test_merging_in_the_encoder_works_or_is_refused_with_the_reason(family, examples, encoder):
    cause = UNMERGEABLE.get(name_of(family))
    with pytest.raises(ps.InputError, match=cause) if cause else nullcontext():
        run = family.run(examples["image"], "?", method="visionzip", encoder=encoder, **SHORT)
        first, *_, last = run.patch_merges.owners[0]
        assert len(run.patch_merges.grids[0]) == len(first) > len(set(first)) > len(set(last))
        assert next(overlay_pictures(examples["image"], run, None))[1].width > 500


@pytest.mark.parametrize("encoder", [None, "skip:1,4"])
def test_a_batch_of_tiles_equals_one_at_a_time(family, examples, monkeypatch, encoder):
    def encoded():
        family._engine.clear_cache()
        run = started(family, examples["volume"], encoder=encoder)
        rows = [crop.rows_per_block for crop in run.vision.crops().values()]
        return run.vision.tokens(), run.signal("saliency"), rows

    singly, batches, encode = encoded(), [], vision.encode
    monkeypatch.setattr(vision, "crops_at_once", lambda _: 16)
    monkeypatch.setattr(vision, "encode", lambda *a: batches.append(len(a[1])) or encode(*a))
    torch.testing.assert_close(encoded(), singly, atol=1e-4, rtol=1e-4)
    crops = len(singly[2])
    assert batches == ([crops] if name_of(family) in UNIFORM else [1] * crops)


def test_a_centre_crop_is_laid_out_where_it_lies(family, examples):
    run = family.run(examples["image"], "?", tiles=1, max_new_tokens=1)
    expected = {
        "llava": (100, 0, 500, 400),
        "llava_onevision": (0, 0, 600 * 36 / 37, 400 * 36 / 37),
    }
    assert run.tiles[0].box == pytest.approx(expected.get(name_of(family), (0, 0, 600, 400)))


@pytest.mark.real_weights
def test_granite_docling_equals_stock_generate():
    inspector = ps.Inspector("ibm-granite/granite-docling-258M", device="cpu")
    page = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(page).text((20, 100), "Lantern", "black", font_size=48)
    processor = inspector._engine.family.processor
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    edge = processor.image_processor.max_image_size
    inputs = processor(text=[text], images=[page], size=edge, return_tensors="pt")
    ids, logits = stock_generate(inspector, inputs)
    run = started(inspector, ps.load(page), tiles=1)
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    assert run.answer().ids == ids
    torch.testing.assert_close(decoded_logits(run, ids), logits, **CLOSE)
    own = inspector.run(page, tiles=1, max_new_tokens=2)
    assert own.answer.startswith("<doctag><")
    assert inspector._engine.model.own_tiles == 4
