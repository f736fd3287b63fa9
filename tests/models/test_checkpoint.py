import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import prunescope as ps
from scripts.tiny import save_tiny
from tests.engine.stock import started, stock_generate, stock_inputs


def edit_config(folder, **text_config):
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= text_config | {"intermediate_size": 2**16}
    (folder / "config.json").write_text(json.dumps(config))


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (
            lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'),
            "'bert' is not",
        ),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "header"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), "no chat template"),
        (partial(edit_config, hidden_size=2**20), r"weights need [\d.]+ GB, and cpu has"),
        (drop_a_weight, "weights are missing"),
    ],
)
def test_a_model_that_cannot_load_gives_one_line(tiny_model, tmp_path, damage, cause):
    damage(folder := Path(shutil.copytree(tiny_model, tmp_path / "model")))
    with pytest.raises(ps.InputError, match=f"^Cannot load the model .*{cause}.*$"):
        ps.Inspector(folder)


@pytest.mark.parametrize("option", [{"device": "abacus"}, {"device": "cuda:99"}, {"dtype": "int3"}])
def test_an_impossible_device_or_dtype_is_named(tiny_model, option):
    with pytest.raises(ps.InputError, match=next(iter(option.values()))):
        ps.Inspector(tiny_model, **option)


@pytest.mark.slow
def test_qwens_files_load_in_their_published_layout(tmp_path, examples):
    """A flat config, an embedding tied to the head, and the processor's files as they once were."""
    folder = save_tiny("qwen2_vl", tmp_path)

    def taken(name):
        content = (folder / name).read_text()
        (folder / name).unlink()
        return content

    config = json.loads(taken("config.json"))
    config = config.pop("text_config") | config | {"tie_word_embeddings": True}
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope["rope_theta"]
    config["rope_scaling"] = {"type": "mrope", "mrope_section": rope["mrope_section"]}
    pictures = json.loads(taken("processor_config.json"))["image_processor"]
    size = pictures.pop("size")
    pictures |= {"min_pixels": size["shortest_edge"], "max_pixels": size["longest_edge"]}
    template = {"chat_template": taken("chat_template.jinja")}
    files = {"config": config, "preprocessor_config": pictures, "chat_template": template}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    drop_a_weight(folder)

    inspector = ps.Inspector(folder, device="cpu")
    assert inspector._engine.family.most_frame_tokens == 100
    for media in examples.values():
        _, logits = stock_generate(inspector, stock_inputs(inspector, media))
        found = started(inspector, media).prefilled().first_logits
        torch.testing.assert_close(found, logits[0], atol=1e-3, rtol=0)
