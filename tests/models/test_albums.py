"""A picture and a clip in one conversation, against the stock model."""

import numpy as np
import pytest
import torch
from transformers.video_utils import VideoMetadata

import prunescope as ps
from prunescope.engine.parity import decoded_logits
from tests.engine.stock import stock_generate
from tests.engine.test_chat import WIDE, said, started_chat
from tests.models.test_families import CLOSE, name_of
from tests.samples import write_clip

FRAMES = np.random.default_rng(0).integers(256, size=(2, 48, 64, 3), dtype="u1")
ONE_TILE = {
    "smolvlm": {"do_image_splitting": False},
    "idefics3": {"do_image_splitting": False},
    "lfm2_vl": {"do_image_splitting": False},
    "internvl": {"crop_to_patches": False},
    "minicpmv4_6": {"max_slice_nums": 1},
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return ps.load(write_clip(tmp_path_factory.mktemp("clip") / "noise.mkv", FRAMES, "ffv1"))


def test_a_picture_and_a_clip_equal_stock(family, clip):
    processor, name = family._engine.family.processor, name_of(family)
    messages = shown = [said("user", WIDE, clip, "Which?")]
    if hasattr(processor, "video_processor"):
        metadata = VideoMetadata(2, fps=10, duration=0.2, frames_indices=[0, 1])
        visuals = {"images": [[WIDE]], "videos": [FRAMES], "video_metadata": [metadata]}
        visuals["do_sample_frames"] = False
    else:
        shown, visuals = [said("user", WIDE, *FRAMES, "Which?")], {"images": [[WIDE, *FRAMES]]}
    text = processor.apply_chat_template(shown, add_generation_prompt=True)
    opening = not text.startswith(processor.tokenizer.bos_token or "\0")
    visuals |= ONE_TILE.get(name, {})
    inputs = processor(text=[text], return_tensors="pt", add_special_tokens=opening, **visuals)
    if name in ("smolvlm", "idefics3"):  # one call cannot size the picture apart from the frames
        pictures = processor.image_processor
        alone = pictures([[WIDE]], size=pictures.max_image_size, return_tensors="pt").pixel_values
        inputs["pixel_values"] = torch.cat([alone, inputs["pixel_values"][:, -2:]], dim=1)
        del inputs["pixel_attention_mask"]
    ids, logits = stock_generate(family, inputs)
    run = started_chat(family, messages, tiles=1 if name in ONE_TILE else None)
    assert run.prompt.ids.equal(inputs["input_ids"][0])
    assert run.answer().ids == ids
    torch.testing.assert_close(decoded_logits(run, ids), logits, **CLOSE)
