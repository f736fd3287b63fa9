"""`ps.prune`, under the stock model's own `generate`, `forward`, pipeline and trainer."""

import copy
from functools import cache
from itertools import product

import pytest
import torch
import transformers
from transformers.masking_utils import flash_attention_mask

import prunescope as ps
from scripts.tiny import save_tiny
from tests.engine.stock import QUESTION, only_families, stock_inputs
from tests.models.test_loaded import loaded, snapshot

CLOSE = {"atol": 1e-3, "rtol": 0}
GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "use_cache": True, "max_new_tokens": 5}
LOGITS = GREEDY | {"min_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True}
RECIPES = [
    {"method": "dive", "budget": 20},  # past the width of 32, rounding decides its picks
    {"method": "random", "budget": 20, "positions": "compact"},
    {"method": "visionzip", "budget": 0.3},
    {"method": "fastv", "budget": 0.25},
]
UNLIKE_FAMILIES = only_families("smolvlm", "llava_next", "qwen3_vl", "qwen3_5", "gemma4")
_loaded = cache(loaded)


@pytest.fixture
def own(family):
    """The caller's own copy of each family's model, and its processor."""
    return _loaded(family._engine.model.name)


@pytest.fixture
def smol(tiny_model):
    return loaded(tiny_model)


def batch_of(processor, rows, side="left", **options):
    """Each row is its pictures and its question."""
    chats = [
        [
            {
                "role": "user",
                "content": [*({"type": "image"} for _ in pictures), {"type": "text", "text": text}],
            }
        ]
        for pictures, text in rows
    ]
    texts = [processor.apply_chat_template(chat, add_generation_prompt=True) for chat in chats]
    if processor.tokenizer.pad_token is None:
        processor.tokenizer.pad_token = processor.tokenizer.eos_token
    pictures = [[picture.copy() for picture in own] for own, _ in rows]
    return processor(
        text=texts, images=pictures, padding=True, padding_side=side, return_tensors="pt", **options
    )


@pytest.fixture(scope="module")
def rows(examples):
    """Narrow pictures, which take few tiles."""
    photo = examples["image"].frame(0)[::2, ::2]
    return [
        ([photo[40:110]], QUESTION),
        ([photo[:160, :40], photo[100:150, 100:]], "And how do they differ?"),
    ]


def logits_of(model, inputs, **options):
    return torch.stack(model.generate(**inputs, **LOGITS | options).logits, dim=1)


@pytest.mark.parametrize(
    ("kind", "recipe"), [*zip(["image", "video"] * 2, RECIPES, strict=True)], ids=str
)
def test_generate_equals_the_inspectors_run(family, own, examples, kind, recipe):
    (model, processor), inputs = own, stock_inputs(family, examples[kind])
    run = family.run(examples[kind], QUESTION, frames=3, max_new_tokens=5, **recipe)
    with ps.prune(model, processor, **recipe) as pruning:
        output = model.generate(**inputs, **GREEDY, return_dict_in_generate=True)
    assert pruning.selections[0].kept == run.selection.kept
    assert output.sequences[0, inputs["input_ids"].shape[1] :].tolist() == run.answer_ids
    others = run.tokens.text + run.tokens.generated - 1
    for layer, visual in zip(output.cache.layers, run.tokens.per_layer, strict=True):
        if getattr(layer, "keys", None) is not None:
            assert layer.get_seq_length() == visual + others


@pytest.mark.parametrize("recipe", RECIPES[1::2], ids=lambda recipe: recipe["method"])
def test_a_padded_batch_equals_its_rows_alone(own, rows, recipe):
    model, processor = own
    with ps.prune(model, processor, **recipe) as pruning:
        together, selections = logits_of(model, batch_of(processor, rows)), pruning.selections
        for at, row in enumerate(rows):
            alone = logits_of(model, batch_of(processor, [row]))
            assert pruning.selections[0].kept == selections[at].kept
            torch.testing.assert_close(together[at], alone[0], **CLOSE)


def test_keeping_every_token_equals_stock(own, rows):
    model, processor = own
    inputs = batch_of(processor, rows)
    with ps.prune(model, processor, method="dive", budget=1.0):
        hooked = logits_of(model, inputs)
    torch.testing.assert_close(hooked, logits_of(model, inputs), **CLOSE)


@UNLIKE_FAMILIES
@pytest.mark.parametrize("recipe", RECIPES[:2], ids=lambda recipe: recipe["method"])
def test_other_ways_to_decode_equal_greedy_decoding(own, rows, recipe):
    model, processor = own
    inputs = batch_of(processor, rows[:1])
    with ps.prune(model, processor, **recipe):
        expected = logits_of(model, inputs)
        ids = model.generate(**inputs, **GREEDY)
        if "image_grid_thw" not in inputs:  # whose stock positions need the cache
            torch.testing.assert_close(logits_of(model, inputs, use_cache=False), expected, **CLOSE)
        assert model.generate(**inputs, **GREEDY | {"do_sample": True, "top_k": 1}).equal(ids)

        with torch.no_grad():
            output = model(**inputs, use_cache=True)
            token = output.logits[:, -1:].argmax(dim=-1)
            second = model(input_ids=token, cache=output.cache, use_cache=True).logits
    torch.testing.assert_close(second[:, 0], expected[:, 1], **CLOSE)


@UNLIKE_FAMILIES
def test_each_beam_scores_as_its_own_sequence(own, rows):
    model, processor = own
    inputs, beams = batch_of(processor, rows), {"num_beams": 3, "num_return_sequences": 2}
    with ps.prune(model, processor, method="dive", budget=20) as pruning:
        together = model.generate(**inputs, **LOGITS | beams, output_scores=True)
        assert len(pruning.selections) == 2
        alone = model.generate(
            **batch_of(processor, rows[1:]), **LOGITS | beams, output_scores=True
        )
    assert together.sequences[2:, -5:].equal(alone.sequences[:, -5:])
    torch.testing.assert_close(together.sequences_scores[2:], alone.sequences_scores, **CLOSE)


def training_batch(processor, rows, answer="a cup"):
    """Padded on the right, with labels for the answer alone."""
    prompts = batch_of(processor, rows, "right")
    ids, mask = prompts["input_ids"], prompts["attention_mask"]
    said = torch.tensor(processor.tokenizer(answer, add_special_tokens=False).input_ids)
    for name, value in prompts.items():
        if torch.is_tensor(value) and value.shape == ids.shape:
            filler = processor.tokenizer.pad_token_id * (name == "input_ids")
            prompts[name] = torch.nn.functional.pad(value, (0, len(said)), value=filler)
    prompts["labels"] = torch.full_like(prompts["input_ids"], -100)
    for row, length in enumerate(mask.sum(dim=1)):
        at = slice(length, length + len(said))
        prompts["input_ids"][row, at] = prompts["labels"][row, at] = said
        prompts["attention_mask"][row, at] = 1
    return prompts


def test_a_loss_has_the_same_gradients_with_checkpointing(family, rows):
    model, processor = loaded(family._engine.model.name)
    batch, gradients = training_batch(processor, rows), []
    labels = batch["labels"].clone()
    for checkpointing in (False, True):
        if checkpointing:
            model.gradient_checkpointing_enable()
        model.train().zero_grad()
        with ps.prune(model, processor, method="visionzip", budget=0.3, encoder="skip:1"):
            output = model(**batch, use_cache=False)
        output.loss.backward()  # also after the block
        gradients.append(
            {name: w.grad for name, w in model.named_parameters() if w.grad is not None}
        )
    assert output.logits.shape[:2] == labels.shape
    assert batch["labels"].equal(labels)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    in_encoder = set(family._engine.family.encoder.blocks[0].state_dict())
    assert any(
        name.endswith(tuple(in_encoder)) and "vis" in name and grad.any()
        for name, grad in gradients[0].items()
    )


@UNLIKE_FAMILIES
@pytest.mark.parametrize("labelled", ["answer", "everything", None])
def test_no_method_sees_the_answer_that_is_learned(own, rows, labelled):
    model, processor = own
    batch = training_batch(processor, rows)
    if labelled != "answer":
        batch["labels"] = (
            batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100) if labelled else None
        )
    with ps.prune(model, processor, method="fastv", budget=0.3) as pruning, torch.no_grad():
        model(**batch)
        learned = [selection.kept for selection in pruning.selections]
        model.generate(**batch_of(processor, rows), max_new_tokens=1)
    assert learned == [selection.kept for selection in pruning.selections]


def test_a_row_that_has_left_adds_nothing_to_the_loss(smol, rows):
    model, processor = smol
    inputs = batch_of(processor, rows[:1])
    ids = inputs["input_ids"][0]
    with ps.prune(model, processor, method="random", budget=5) as pruning:
        output = model(**inputs, labels=ids[None])
    counted = ids != model.config.image_token_id
    counted[(~counted).nonzero()[pruning.selections[0].kept]] = True
    losses = torch.nn.functional.cross_entropy(output.logits[0, :-1], ids[1:], reduction="none")
    torch.testing.assert_close(output.loss, losses[counted[:-1]].mean())


def test_trainer_fine_tunes_under_it(smol, rows, tmp_path):
    model, processor = smol
    options = {
        "max_steps": 8,
        "learning_rate": 1e-2,
        "gradient_checkpointing": True,
        "logging_steps": 1,
    }
    quiet = {"report_to": [], "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        tmp_path, remove_unused_columns=False, **options, **quiet
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        data_collator=lambda given: training_batch(processor, given),
        train_dataset=rows,
    )
    lengths, last = [], model.get_decoder().layers[-1].mlp
    with (
        ps.prune(model, processor, method="dive", budget=16),
        last.register_forward_pre_hook(lambda _, given: lengths.append(given[0].shape[1])),
    ):
        trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0] / 2
    batch = training_batch(processor, rows)
    text = (batch["attention_mask"] * (batch["input_ids"] != model.config.image_token_id)).sum(
        dim=1
    )
    assert set(lengths) == {int(text.max()) + 16}


def test_a_pipeline_is_pruned(smol, rows):
    model, processor = smol
    pipe = transformers.pipeline("image-text-to-text", model=model, processor=processor)
    picture = transformers.image_transforms.to_pil_image(rows[0][0][0])
    chat = [
        {
            "role": "user",
            "content": [{"type": "image", "image": picture}, {"type": "text", "text": QUESTION}],
        }
    ]
    with ps.prune(model, processor, method="dive", budget=9) as pruning:
        [reply] = pipe(text=chat, generate_kwargs=GREEDY, return_full_text=False)
        assert len(pruning.selections[0].kept) == 9
        ids = model.generate(**batch_of(processor, rows[:1]), **GREEDY)
    assert reply["generated_text"].strip() == processor.decode(ids[0, -5:]).strip()


@pytest.mark.parametrize(
    "recipe",
    [
        {"method": "pyramiddrop", "budget": 20},
        {"method": "sparsevlm", "budget": 0.3, "positions": "compact"},
        {"method": "visionzip", "encoder": "mpm:1,3+skip:4+int8:0"},
        {"method": "divprune", "encoder": "tome:8"},
        {"method": "focus", "budget": 0.4},
        {"method": "dive", "budget": 30, "encoder": "focus:50%"},
        {"method": "pixelprune"},
        {"method": "qvs"},
        {"fast": True},
    ],
    ids=str,
)
def test_several_cuts_and_encoder_reductions_equal_the_inspectors(tiny, smol, examples, recipe):
    (model, processor), inputs = smol, stock_inputs(tiny, examples["image"])
    run = tiny.run(examples["image"], QUESTION, max_new_tokens=5, **recipe)
    with ps.prune(
        model, processor, weights=tiny._engine.trained_scorer().folder, **recipe
    ) as pruning:
        ids = model.generate(**inputs, **GREEDY)
    assert pruning.selections[0].owner == run.selection.owner
    assert ids[0, -5:].tolist() == run.answer_ids


def test_pictures_can_be_the_slices_of_a_scan(tiny, smol, examples):
    (model, processor), inputs = smol, stock_inputs(tiny, examples["volume"])
    run = tiny.run(examples["volume"], QUESTION, method="medpruner", frames=3, max_new_tokens=1)
    with ps.prune(model, processor, method="medpruner", kind="volume") as pruning:
        model(**inputs)
    assert pruning.selections[0].kept == run.selection.kept
    with (
        ps.prune(model, processor, method="medpruner"),
        pytest.raises(ps.InputError, match="kind="),
    ):
        model(**inputs)


def test_text_alone_is_left_to_the_stock_model(smol, rows):
    model, processor = smol
    mixed, text = (
        batch_of(processor, [rows[0], ([], "Hello?")]),
        processor.tokenizer(["Hi"], return_tensors="pt"),
    )
    expected = logits_of(model, mixed)[1], logits_of(model, text)
    with ps.prune(model, processor, method="dive", budget=9) as pruning:
        found = logits_of(model, mixed)[1], logits_of(model, text)
    assert [len(selection.kept) for selection in pruning.selections] == [9, 0]
    torch.testing.assert_close(found, expected, **CLOSE)


def test_drafted_tokens_and_a_second_turn_follow_the_pruned_prompt(smol, rows):
    model, processor = smol
    inputs, long = batch_of(processor, rows[:1]), GREEDY | {"max_new_tokens": 30}
    with ps.prune(model, processor, method="dive", budget=9):
        ids = model.generate(**inputs, **long)
        assert model.generate(**inputs, **long, prompt_lookup_num_tokens=2).equal(ids)
        first = model.generate(**inputs, **GREEDY, return_dict_in_generate=True)
        so_far = {"input_ids": ids[:, :-20], "attention_mask": torch.ones_like(ids[:, :-20])}
        assert model.generate(**so_far, **GREEDY, cache=first.cache).equal(ids[:, :-15])


def test_the_model_is_left_as_it_was_even_after_an_exception(smol, rows):
    model, processor = smol
    inputs = batch_of(processor, rows)
    expected, before = logits_of(model, inputs), snapshot(model, processor)

    def fail():
        with ps.prune(model, processor, method="visionzip", encoder="tome:4+int8:1"):
            kept.append(model.forward)
            model.generate(**inputs, **GREEDY, logits_processor=[lambda *_: 1 / 0])

    kept = []
    with pytest.raises(ZeroDivisionError):
        fail()
    assert snapshot(model, processor) == before
    assert logits_of(model, inputs).equal(expected)
    assert kept[0](**inputs).logits.equal(model(**inputs).logits)


@pytest.mark.parametrize(
    "recipe", [*RECIPES[1:3], {"method": "pyramiddrop"}], ids=lambda recipe: recipe["method"]
)
def test_any_attention_and_placement_give_the_same_result(tiny_model, smol, rows, tmp_path, recipe):
    offloaded = {
        "model.vision_model": "cpu",
        "model.connector": "cpu",
        "model.text_model": "disk",
        "lm_head": "cpu",
    }
    others = [
        loaded(tiny_model, attn_implementation="eager"),
        loaded(tiny_model, device_map=offloaded, offload_folder=tmp_path),
    ]
    found = []
    for model, processor in (smol, *others):
        with ps.prune(model, processor, **recipe):
            found.append(logits_of(model, batch_of(processor, rows)))
    torch.testing.assert_close(found[1:], found[:1] * 2, **CLOSE)


def test_a_copy_made_inside_is_a_stock_model_of_its_own(smol, rows):
    model, processor = smol
    inputs = batch_of(processor, rows[:1])
    expected = logits_of(model, inputs)
    with ps.prune(model, processor, method="random", budget=9):
        reference = copy.deepcopy(model)
        pruned = logits_of(model, inputs)
        for weight in model.parameters():
            weight.data.zero_()
        torch.testing.assert_close(logits_of(reference, inputs), expected, **CLOSE)
    with ps.prune(reference, processor, method="random", budget=9):
        torch.testing.assert_close(logits_of(reference, inputs), pruned, **CLOSE)


def flash(module, query, key, value, attention_mask, scaling=None, **more):
    """A stand-in that takes no more than flash attention does: padding, causality and a window."""
    back = torch.arange(key.shape[2])[-query.shape[2] :, None] - torch.arange(key.shape[2])
    sees = (back >= 0) & (back < (more.get("sliding_window") or torch.inf))
    if attention_mask is not None:
        assert attention_mask.shape == (len(key), key.shape[2])
        sees = sees & attention_mask[:, None, None].bool()
    elif (positions := more.get("position_ids")) is not None and positions.ndim == 2:
        assert (positions.diff() == 1).all(), "these would be taken for packed sequences"
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, sees, scale=scaling, enable_gqa=True
    )
    return output.nan_to_num().transpose(1, 2), None


@pytest.mark.parametrize(
    ("name", "changes"), [("smolvlm", {}), ("llava_next", {"window": 48}), ("qwen3_5", {})]
)
def test_flash_attention_gives_the_same_result(rows, tmp_path, name, changes):
    transformers.AttentionInterface.register("flash_stand_in", flash)
    transformers.AttentionMaskInterface.register("flash_stand_in", flash_attention_mask)
    plain, processor = loaded(save_tiny(name, tmp_path, **changes))
    other, _ = loaded(tmp_path)
    other.get_decoder().config._attn_implementation = "flash_stand_in"
    padded = [rows[0], (rows[0][0], "Why?")]
    recipes = RECIPES[1:] + [{"method": "focus"}] * (name == "smolvlm")
    for recipe, batch in product(recipes, (rows[:1], padded)):
        found = []
        for model in (plain, other):
            with ps.prune(model, processor, **recipe):
                found.append(logits_of(model, batch_of(processor, batch)))
        torch.testing.assert_close(*found, **CLOSE)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"method": "downscale"}, "ask your processor"),
        ({"method": "blobs"}, "use Inspector.run"),
        ({"tiles": 1}, "up to you and your processor"),
        ({"max_new_tokens": 3}, "to generate"),
        ({"kind": "scan"}, "Unknown kind"),
        ({"method": "dive", "set": {"layer": 9}}, "has layers 0 to 3"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused_at_once(smol, keywords, cause):
    before = snapshot(*smol)
    with pytest.raises(ps.InputError, match=cause), ps.prune(*smol, **keywords):
        pass
    assert [entry[:3] for entry in snapshot(*smol)[0]] == [entry[:3] for entry in before[0]]
    assert not any("forward" in vars(module) for module in smol[0].modules())


def test_a_call_that_cannot_be_pruned_says_why(smol, rows):
    model, processor = smol
    inputs = batch_of(processor, rows[:1])
    ids, pixels = inputs["input_ids"], inputs["pixel_values"]
    packed = torch.arange(ids.shape[1])[None] % 50
    calls = {
        "static": lambda: model.generate(**inputs, **GREEDY, cache_implementation="static"),
        "prefill_chunk_size": lambda: model.generate(**inputs, **GREEDY, prefill_chunk_size=64),
        "Packed": lambda: model(input_ids=ids, pixel_values=pixels, position_ids=packed),
        "not embeddings": lambda: model(inputs_embeds=torch.zeros(1, 3, 32), pixel_values=pixels),
        "being pruned already": lambda: ps.prune(model, processor).__enter__(),
    }
    with ps.prune(model, processor, method="random"):
        for cause, call in calls.items():
            with pytest.raises(ps.InputError, match=cause):
                call()
        # Stock `generate` would count the shorter cache, and read some tokens twice.
        first = model.generate(**inputs, **GREEDY, return_dict_in_generate=True)
        so_far = {"input_ids": first.sequences, "attention_mask": torch.ones_like(first.sequences)}
        with pytest.raises(ps.InputError, match="cut before its first layer"):
            model.generate(**so_far, **GREEDY, cache=first.cache)
