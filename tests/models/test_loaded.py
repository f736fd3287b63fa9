"""A model that the caller has loaded."""

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig

import prunescope as ps
from prunescope.models.linears import flops_of
from prunescope.models.loaded import state_of
from tests.samples import COFFEE

SHORT = {"method": "dive", "budget": 0.3, "tiles": 1, "max_new_tokens": 5}
REARRANGED = "qwen3_5_moe", "llava_onevision1_5"  # on loading, so that we cannot match their files


def loaded(folder, **options):
    model = AutoModelForImageTextToText.from_pretrained(folder, **options)
    return model, AutoProcessor.from_pretrained(folder)


def snapshot(model, processor):
    modules = [
        (
            name,
            type(m),
            m.training,
            sorted(vars(m)),
            len(m._forward_hooks),
            getattr(getattr(m, "config", None), "_attn_implementation", None),
        )
        for name, m in model.named_modules()
    ]
    weights = [(w.requires_grad, w.grad, w.dtype, w.tolist()) for w in model.parameters()]
    configs = [model.config, model.generation_config]
    return modules, weights, [c.to_dict() for c in configs], processor.to_json_string()


def test_a_loaded_model_answers_as_its_folder_does_and_is_left_as_it_was(family):
    model, processor = loaded(family._engine.model.name, attn_implementation="eager")
    before, grad = snapshot(model.train(), processor), torch.is_grad_enabled()
    inspector = ps.Inspector(model, processor=processor)
    for encoder in (None, "skip:1+int8"):
        run, expected = (i.run(COFFEE, "?", encoder=encoder, **SHORT) for i in (inspector, family))
        assert run.answer == expected.answer
        assert run.model.startswith(expected.model)
        assert (run.model != expected.model) == (model.config.model_type in REARRANGED)
        assert run.selection.order == expected.selection.order
    assert snapshot(model, processor) == before
    assert torch.is_grad_enabled() == grad


@pytest.mark.parametrize("encoder", [None, "int8"])
def test_after_an_edit_of_the_weights_nothing_cached_is_used(tiny_model, tmp_path, encoder):
    model, processor = loaded(tiny_model)
    inspector = ps.Inspector(model, processor=processor)
    first = inspector.run(COFFEE, "?", encoder=encoder, **SHORT)
    assert "encode" in inspector.run(COFFEE, "?", encoder=encoder, **SHORT).reused
    model.model.vision_model.encoder.layers[0].mlp.fc1.weight.data.mul_(-9)
    second = inspector.run(COFFEE, "?", encoder=encoder, **SHORT)

    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    expected = ps.Inspector(tmp_path).run(COFFEE, "?", encoder=encoder, **SHORT)
    assert first.selection.order != second.selection.order == expected.selection.order
    assert second.reused == []
    assert "in memory" in second.model


def test_a_loaded_model_leaves_nothing_in_the_disk_cache(tiny_model, labelled, tmp_path):
    model, processor = loaded(tiny_model)
    sweep = {"limit": 1, "timed": 0, "tiles": 1, "max_new_tokens": 1, "no_controls": True}
    ps.Inspector(model, processor=processor).evaluate(labelled, out=tmp_path / "a", **sweep)
    assert list(tmp_path.rglob("*.pt")) == []
    ps.Inspector(tiny_model).evaluate(labelled, out=tmp_path / "b", **sweep)
    assert len(list(tmp_path.rglob("*.pt"))) == 1


def test_what_cannot_be_used_is_named(tiny_model):
    model, processor = loaded(tiny_model)
    for given, keywords, cause in [
        (model, {}, "give its processor too"),
        (model, {"processor": processor.tokenizer}, "give its processor too"),
        (model.model, {"processor": processor}, "no language-model head"),
        (torch.nn.Linear(1, 1), {"processor": processor}, "not Linear"),
        (tiny_model, {"processor": processor}, "goes with a loaded model"),
        (model, {"processor": processor, "dtype": "bfloat16"}, "used as it is"),
    ]:
        with pytest.raises(ps.InputError, match=cause):
            ps.Inspector(given, **keywords)


def test_a_model_in_4_bits_is_counted_by_its_shapes_and_recorded_as_such(tiny_model):
    model, processor = loaded(tiny_model)
    layer = model.get_decoder().layers[0]
    plain = flops_of(layer, 1, 0)
    assert plain == 2 * sum(w.numel() for w in layer.parameters() if w.ndim == 2)

    model.config.quantization_config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4"
    )
    run = ps.Inspector(model, processor=processor).run(COFFEE, "?", tiles=1, max_new_tokens=1)
    assert run.to_dict()["hardware"]["quantisation"] == "bitsandbytes nf4"
    for linear in (one for one in layer.modules() if isinstance(one, torch.nn.Linear)):
        packed = torch.zeros(linear.weight.numel() // 2, 1, dtype=torch.uint8)  # as bitsandbytes
        linear.weight = torch.nn.Parameter(packed, requires_grad=False)
    assert flops_of(layer, 1, 0) == plain


def test_an_edit_of_one_late_value_through_data_is_noticed(tiny_model):
    model, processor = loaded(tiny_model)
    before = state_of(model, processor)
    assert state_of(model, processor) == before
    model.lm_head.weight.data[-1, -1] += 1e-6
    assert state_of(model, processor) != before
