"""A family that is new to us is compared with its stock model before it is used."""

from functools import wraps
from unittest.mock import Mock

import pytest
import torch
from transformers import Qwen2VLForConditionalGeneration

import prunescope as ps
from benchmarks.shrinking import save_shrunk
from prunescope.models import checkpoint
from scripts.tiny import save_tiny
from tests.engine.stock import QUESTION, started, stock_generate, stock_inputs
from tests.models.test_families import CLOSE
from tests.models.test_loaded import loaded

pytestmark = pytest.mark.slow

REFUSED = "^Cannot load the model .*'qwen2_vl' fails our check, as a picture differs from stock"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny("qwen2_vl", tmp_path_factory.mktemp("untested"))


@pytest.fixture
def untested(folder, monkeypatch, tmp_path):
    monkeypatch.delitem(checkpoint.TESTED, "qwen2_vl")
    monkeypatch.setenv("PRUNESCOPE_CACHE_DIR", str(tmp_path))
    return folder


@pytest.fixture
def generated(monkeypatch):
    """Notes each call of the stock `generate`, which only the check makes."""
    spy, generate = Mock(), Qwen2VLForConditionalGeneration.generate

    @wraps(generate)
    def noting(*given, **named):
        spy()
        return generate(*given, **named)

    monkeypatch.setattr(Qwen2VLForConditionalGeneration, "generate", noting)
    return spy


def mirror_in_generate(monkeypatch, pixels):
    """A step that the stock model takes and its parts, run apart, do not."""
    generate = Qwen2VLForConditionalGeneration.generate

    @wraps(generate)
    def mirroring(*given, **named):
        return generate(*given, **{k: v.flip(0) if k == pixels else v for k, v in named.items()})

    monkeypatch.setattr(Qwen2VLForConditionalGeneration, "generate", mirroring)


def test_a_tested_family_is_not_checked(folder, generated):
    ps.Inspector(folder, device="cpu")
    generated.assert_not_called()


def test_it_is_checked_on_its_first_load_alone(untested, generated):
    assert ps.Inspector(untested, device="cpu")._engine.family.takes_video
    generated.assert_called()
    generated.reset_mock()
    assert ps.Inspector(untested, device="cpu")._engine.family.takes_video
    generated.assert_not_called()


def test_one_that_differs_from_stock_is_refused_wherever_it_is_given(untested, monkeypatch):
    mirror_in_generate(monkeypatch, "pixel_values")
    model, processor = loaded(untested)
    with pytest.raises(ps.InputError, match=REFUSED):
        ps.Inspector(untested, device="cpu")
    with pytest.raises(ps.InputError, match=REFUSED):
        ps.Inspector(model, processor=processor)
    with pytest.raises(ps.InputError, match=REFUSED), ps.prune(model, processor, budget=0.5):
        pass
    assert [one for one in model.modules() if "forward" in vars(one)] == []


def test_one_that_differs_only_on_clips_is_given_frames_as_pictures(
    untested, examples, monkeypatch
):
    mirror_in_generate(monkeypatch, "pixel_values_videos")
    ps.Inspector(untested, device="cpu")
    inspector = ps.Inspector(untested, device="cpu")  # which goes by what the first one found
    run, processor = started(inspector, examples["video"]), inspector._engine.family.processor
    frames = [examples["video"].frame(at) for at in run.sample.frames]
    content = [*[{"type": "image"}] * len(frames), {"type": "text", "text": QUESTION}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    inputs = processor(text=[text], images=frames, return_tensors="pt")
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    _, logits = stock_generate(inspector, inputs)
    torch.testing.assert_close(run.prefilled().first_logits, logits[0], **CLOSE)


def test_patches_that_feed_no_token_are_still_attended_to(examples, tmp_path):
    save_shrunk("lighton_ocr", tmp_path)
    inspector = ps.Inspector(tmp_path, device="cpu")
    run = started(inspector, examples["volume"])
    [crop, *_], [encoded, *_] = run.vision.raw_crops, run.vision.crops().values()
    assert encoded.rows_per_block[0] > crop.token_rows.numel()
    _, logits = stock_generate(inspector, stock_inputs(inspector, examples["volume"]))
    torch.testing.assert_close(run.prefilled().first_logits, logits[0], **CLOSE)
