"""Our staged run against the stock model."""

import copy

import pytest
import torch

from prunescope.engine.answering import answer_of
from prunescope.engine.divergence import divergence, forced_log_probs
from prunescope.engine.encoding import token_attention
from prunescope.methods.mpm import merge_pairs
from prunescope.models.decoder import Continuation
from tests.engine.stock import (
    FRAMES,
    NEW_TOKENS,
    QUESTION,
    pipeline_of,
    stock_generate,
    stock_inputs,
)
from tests.methods.test_matrix import BUDGETED
from tests.samples import KINDS


@torch.inference_mode()
def decoded_logits(pipeline, ids):
    prefilled = pipeline.prefilled()
    continuation = Continuation(pipeline.adapter.decoder, prefilled.past)
    return torch.cat([prefilled.first_logits[None], *(continuation.feed([t]) for t in ids[:-1])])


@pytest.mark.parametrize("kind", KINDS)
def test_with_every_token_kept_it_is_the_stock_model(either, examples, kind):
    inputs = stock_inputs(either, examples[kind])
    ids, logits = stock_generate(either, inputs)
    pipeline = pipeline_of(either, examples[kind])
    assert pipeline.prompt_ids.equal(inputs["input_ids"][0])
    assert pipeline.prepared.pixels.equal(inputs["pixel_values"][0])
    torch.testing.assert_close(decoded_logits(pipeline, ids), logits, atol=1e-3, rtol=0)
    for method in ["none", *(method.name for method in BUDGETED if kind in method.suits)]:
        settings = {"budget": 1.0, "frames": FRAMES, "max_new_tokens": NEW_TOKENS}
        assert either.run(examples[kind], QUESTION, method=method, **settings).answer_ids == ids


@torch.inference_mode()
def uncached_logits(pipeline, ids):
    """The whole sequence in one pass with explicit masks, cut by plain indexing."""
    model, selection = pipeline.adapter.model, pipeline.pruning().selection
    text = model.model.text_model
    sequence = torch.cat([pipeline.prompt_ids, torch.tensor(ids[:-1], dtype=torch.long)])
    visual = (sequence == model.config.image_token_id).nonzero()[:, 0].tolist()
    hidden, positions = text.embed_tokens(sequence), torch.arange(len(sequence))
    hidden[visual] = torch.cat([tile.tokens for tile in pipeline.tiles()])
    for index, layer in enumerate(text.layers):
        if index == pipeline.recipe.method.cut_layer:
            before = hidden.clone()
            for kept in selection.kept if selection.weights else []:
                group = [t for t, owner in enumerate(selection.owner) if owner == kept]
                hidden[visual[kept]] = sum(selection.weights[t] * before[visual[t]] for t in group)
            gone = {row for token, row in enumerate(visual) if token not in selection.kept}
            rows = [row for row in range(len(sequence)) if row not in gone]
            hidden = hidden[rows]
            positions = positions[rows] if pipeline.positions == "keep" else torch.arange(len(rows))
        mask = torch.ones(len(hidden), len(hidden), dtype=torch.bool).tril()[None, None]
        rotary = text.rotary_emb(hidden[None], positions[None])
        hidden = layer(hidden[None], attention_mask=mask, position_embeddings=rotary)[0]
    return model.lm_head(text.norm(hidden[-len(ids) :]))


def assert_cached_equals_uncached(pipeline):
    ids = answer_of(pipeline).ids
    expected = uncached_logits(pipeline, ids)
    assert expected.argmax(dim=1).tolist() == ids
    torch.testing.assert_close(decoded_logits(pipeline, ids), expected, atol=1e-3, rtol=0)
    forced = forced_log_probs(pipeline, ids)
    torch.testing.assert_close(forced, expected.log_softmax(dim=1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("positions", ["keep", "compact"])
@pytest.mark.parametrize("method", BUDGETED, ids=lambda method: method.name)
def test_pruned_cached_decoding_equals_uncached(tiny, examples, method, positions):
    media = examples[method.suits[-1]]
    assert_cached_equals_uncached(pipeline_of(tiny, media, method.name, 0.2, positions=positions))


@pytest.mark.real_weights
@pytest.mark.parametrize("method", ["dive", "carve"])
def test_pruned_cached_decoding_equals_uncached_with_real_weights(real, examples, method):
    assert_cached_equals_uncached(pipeline_of(real, examples["image"], method, 0.2))


def test_dropping_tokens_equals_masking_them_in_the_stock_model(tiny, examples):
    pipeline = pipeline_of(tiny, examples["image"], "random", 0.3)
    inputs, model = stock_inputs(tiny, examples["image"]), pipeline.adapter.model
    visual = (inputs["input_ids"][0] == model.config.image_token_id).nonzero()[:, 0]
    inputs["attention_mask"][0, visual] = 0
    inputs["attention_mask"][0, visual[pipeline.pruning().selection.kept]] = 1
    logits = model(**inputs, position_ids=torch.arange(inputs["input_ids"].shape[1])[None]).logits
    torch.testing.assert_close(pipeline.prefilled().first_logits, logits[0, -1], atol=1e-3, rtol=0)


def test_encoder_attention_equals_the_stock_eager_attention(tiny, examples):
    pipeline = pipeline_of(tiny, examples["image"])
    vision = copy.deepcopy(pipeline.adapter.model.model.vision_model)
    vision.set_attn_implementation("eager")
    attention = vision(pipeline.prepared.pixels[:1], output_attentions=True).attentions[-1][0]
    expected = torch.zeros(64)
    for patch, received in enumerate(attention.mean(dim=(0, 1))):
        expected[(patch // 16 // 2) * 8 + patch % 16 // 2] += received / 4
    with torch.inference_mode():
        found = token_attention(pipeline.adapter, pipeline.tiles()[0])
    torch.testing.assert_close(found, expected, atol=1e-8, rtol=1e-4)


def test_encoder_mpm_merges_before_its_blocks_and_gathers_back(tiny, examples):
    pipeline = pipeline_of(tiny, examples["image"], "carve", encoder="mpm:1,4")
    model = pipeline.adapter.model.model
    patches = pipeline.adapter.embed_patches(pipeline.prepared.pixels[0])
    maps = []
    for block, layer in enumerate(model.vision_model.encoder.layers):
        if block in (1, 4):
            patches, index = merge_pairs(patches)
            maps.append(index.tolist())
        patches = layer(patches[None], None)[0]
    composed = [maps[1][maps[0][patch]] for patch in range(256)]
    expected = model.connector(model.vision_model.post_layernorm(patches[composed][None]))[0]

    torch.testing.assert_close(pipeline.tiles()[0].tokens, expected)
    stages = pipeline.pruning().patch_merges.owners[0]
    assert stages == [[groups.index(group) for group in groups] for groups in (maps[0], composed)]
    assert 256 > len(set(stages[0])) > len(set(stages[1]))


def test_divergence_is_the_kl_along_the_unpruned_answer(tiny, examples):
    media = examples["image"]
    unpruned, pruned = pipeline_of(tiny, media), pipeline_of(tiny, media, "random", 0.7)
    ids, logits = stock_generate(tiny, stock_inputs(tiny, media))
    distribution = torch.distributions.Categorical
    kl = torch.distributions.kl_divergence(
        distribution(logits=logits), distribution(logits=uncached_logits(pruned, ids))
    )
    found, own = divergence(pruned, unpruned), answer_of(pruned).ids
    assert [found.first_token_kl, found.mean_kl] == pytest.approx(
        [float(kl[0]), float(kl.mean())], abs=1e-3
    )
    assert own[: found.agreed] == ids[: found.agreed]
    assert own[found.agreed] != ids[found.agreed]
    same = divergence(pipeline_of(tiny, media, "dive", 1.0), unpruned)
    assert (same.mean_kl, same.agreed) == (0, len(ids))
