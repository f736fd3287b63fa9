"""Our hooked run against the stock model."""

import pytest
import torch

from prunescope.engine.parity import decoded_logits
from prunescope.methods.mpm import merge_pairs
from prunescope.methods.tome import ToMe
from tests.engine.stock import NEW_TOKENS, QUESTION, started, stock_generate, stock_inputs
from tests.methods.test_matrix import BUDGETED
from tests.samples import KINDS


@pytest.mark.parametrize(
    ("model", "kind"),
    [("tiny", kind) for kind in KINDS]
    # A scan reaches the weights as a clip does, and the tiny model checks its prompt.
    + [pytest.param("real", kind, marks=pytest.mark.real_weights) for kind in ("image", "video")],
)
def test_with_every_token_kept_it_is_the_stock_model(request, few_crops, model, kind):
    inspector = request.getfixturevalue(model)
    inputs = stock_inputs(inspector, few_crops[kind], frames=2)
    ids, logits = stock_generate(inspector, inputs)
    run = started(inspector, few_crops[kind], frames=2)
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    assert torch.cat([crop.pixels for crop in run.vision.raw_crops]).equal(
        inputs["pixel_values"][0]
    )
    torch.testing.assert_close(decoded_logits(run, ids), logits, atol=1e-3, rtol=0)
    methods = [method.name for method in BUDGETED if kind in method.suits]
    for method in ["none", *(methods if model == "tiny" else ["dive", "fastv", "mpm"])]:
        keywords = {"budget": 1.0, "frames": 2, "max_new_tokens": NEW_TOKENS}
        assert inspector.run(few_crops[kind], QUESTION, method=method, **keywords).answer_ids == ids


@torch.inference_mode()
def uncached_logits(run, ids):
    """The whole sequence in one pass with explicit masks, cut by plain indexing."""
    model = run.family.stock
    text = model.model.text_model
    sequence = torch.cat([run.prompt.ids, torch.tensor(ids[:-1], dtype=torch.long)])
    visual = (sequence == model.config.image_token_id).nonzero()[:, 0].tolist()
    hidden, positions = text.embed_tokens(sequence), torch.arange(len(sequence))
    hidden[visual] = run.vision.assembled(lambda crop: crop.tokens)
    selections = {layer: run.selection_at(cut) for cut, layer in enumerate(run.cuts)}
    selections |= {0: run.regions} if run.regions else {}
    for index, layer in enumerate(text.layers):
        if selection := selections.get(index):
            before = hidden.clone()
            for kept in selection.kept if selection.weights else []:
                terms = [
                    (t, selection.weights[t]) for t, to in enumerate(selection.owner) if to == kept
                ]
                terms += [(t, weight) for to, t, weight in selection.further_terms if to == kept]
                hidden[visual[kept]] = sum(weight * before[visual[t]] for t, weight in terms)
            gone = {row for token, row in enumerate(visual) if token not in selection.kept}
            rows = [row for row in range(len(hidden)) if row not in gone]
            visual = [rows.index(visual[token]) for token in selection.kept]
            hidden = hidden[rows]
            positions = (
                positions[rows] if run.recipe.positions == "keep" else torch.arange(len(rows))
            )
        mask = torch.ones(len(hidden), len(hidden), dtype=torch.bool).tril()[None, None]
        rotary = text.rotary_emb(hidden[None], positions[None])
        hidden = layer(hidden[None], attention_mask=mask, position_embeddings=rotary)[0]
    return model.lm_head(text.norm(hidden[-len(ids) :]))


def assert_cached_equals_uncached(run):
    ids = run.answer().ids
    expected = uncached_logits(run, ids)
    assert expected.argmax(dim=1).tolist() == ids
    torch.testing.assert_close(decoded_logits(run, ids), expected, atol=1e-3, rtol=0)
    forced = run.log_probs(ids)
    torch.testing.assert_close(forced, expected.log_softmax(dim=1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("positions", ["keep", "compact"])
@pytest.mark.parametrize("method", BUDGETED, ids=lambda method: method.name)
def test_pruned_cached_decoding_equals_uncached(tiny, examples, method, positions):
    media, budget = examples[method.suits[-1]], 0.4 if method.before_encoder else 0.2
    run = started(tiny, media, method.name, budget, positions=positions)
    assert_cached_equals_uncached(run)


@pytest.mark.real_weights
@pytest.mark.parametrize("method", ["dive", "carve", "sparsevlm"])
def test_pruned_cached_decoding_equals_uncached_with_real_weights(real, few_crops, method):
    assert_cached_equals_uncached(started(real, few_crops["image"], method, 0.2))


def first_patches(run):
    """The first crop, as the stock encoder's first block is given it."""
    encoder = run.family.stock.model.vision_model
    return encoder(run.vision.raw_crops[0].pixels, output_hidden_states=True).hidden_states[0][0]


def test_encoder_mpm_merges_before_its_blocks_and_gathers_back(tiny, examples):
    run = started(tiny, examples["image"], "carve", encoder="mpm:1,4")
    model = run.family.stock.model
    patches = first_patches(run)
    maps = []
    for block, layer in enumerate(model.vision_model.encoder.layers):
        if block in (1, 4):
            patches, index = merge_pairs(patches)
            maps.append(index.tolist())
        patches = layer(patches[None], None)[0]
    composed = [maps[1][maps[0][patch]] for patch in range(256)]
    expected = model.connector(model.vision_model.post_layernorm(patches[composed][None]))[0]

    torch.testing.assert_close(run.vision.tokens()[:64], expected)
    stages = run.select().patch_merges.owners[0]
    assert stages == [[groups.index(group) for group in groups] for groups in (maps[0], composed)]
    assert 256 > len(set(stages[0])) > len(set(stages[1]))


def test_tome_merges_inside_every_block_and_weighs_attention_by_size(tiny, examples):
    run = started(tiny, examples["image"], encoder="tome:20")
    model = run.family.stock.model
    x = first_patches(run)
    members = [[patch] for patch in range(256)]
    for layer in model.vision_model.encoder.layers:
        attention, sizes = layer.self_attn, torch.tensor([len(group) for group in members])
        q, k, v = (
            project(layer.layer_norm1(x)).view(-1, 4, 8).transpose(0, 1)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        weights = (q @ k.mT / 8**0.5 + sizes.log()).softmax(dim=2)
        x = x + attention.out_proj((weights @ v).transpose(0, 1).flatten(1))
        x, index = ToMe(20).merge(x, k.mean(dim=0), sizes, after_cls=False)
        members = [
            [p for old in (index == new).nonzero() for p in members[old]] for new in range(len(x))
        ]
        x = x + layer.mlp(layer.layer_norm2(x))
    row = {patch: at for at, group in enumerate(members) for patch in group}
    restored = x[[row[patch] for patch in range(256)]]
    expected = model.connector(model.vision_model.post_layernorm(restored[None]))[0]
    torch.testing.assert_close(run.vision.tokens()[:64], expected, atol=1e-4, rtol=0)
    assert [len(set(stage)) for stage in run.select().patch_merges.owners[0]] == [
        *range(236, 135, -20)
    ]


@pytest.mark.parametrize(
    ("kind", "budget", "smaller", "kept"),
    [
        ("image", 0.3, {"tiles": 1}, range(256, 320)),
        ("volume", 0.3, {"frames": 1, "frame_range": (33, 33)}, range(64, 128)),
        ("image", 0.9, {}, range(320)),
    ],
)
def test_downscale_is_the_unpruned_model_on_a_smaller_input(
    fresh, examples, kind, budget, smaller, kept
):
    run = fresh.run(examples[kind], QUESTION, method="downscale", budget=budget, frames=3)
    plain = fresh.run(examples[kind], QUESTION, **smaller)
    assert run.answer == plain.answer
    assert run.cost == plain.cost
    assert run.tokens.text == plain.tokens.text
    assert run.selection.kept == list(kept)
    assert run.tokens.kept == len(kept)
    assert run.timings_ms.encode == plain.timings_ms.encode


def test_divergence_is_the_kl_along_the_unpruned_answer(tiny, examples):
    media = examples["image"]
    unpruned, pruned = started(tiny, media), started(tiny, media, "random", 0.2)
    ids, logits = stock_generate(tiny, stock_inputs(tiny, media))
    distribution = torch.distributions.Categorical
    kl = torch.distributions.kl_divergence(
        distribution(logits=logits), distribution(logits=uncached_logits(pruned, ids))
    )
    found, own = pruned.divergence_from(unpruned), pruned.answer().ids
    assert [found.first_token_kl, found.mean_kl] == pytest.approx(
        [float(kl[0]), float(kl.mean())], abs=1e-3
    )
    assert own[: found.agreed] == ids[: found.agreed]
    assert own[found.agreed] != ids[found.agreed]
    same = started(tiny, media, "dive", 1.0).divergence_from(unpruned)
    assert same.mean_kl == 0
    assert same.agreed == len(ids)
