"""The stock model and processor, called as their documentation does, for comparison."""

from itertools import cycle

import numpy as np
import pytest
import torch
from transformers.models.smolvlm.modeling_smolvlm import SmolVLMVisionMLP
from transformers.video_utils import VideoMetadata

from prunescope import InputError, Inspector, Recipe
from prunescope.engine import Request
from prunescope.media.sampling import take_sample
from scripts.tiny import FAMILIES, save_tiny
from tests.samples import KINDS

QUESTION = "What is shown?"
FRAMES, NEW_TOKENS = 3, 6
_UNTILED = {
    "smolvlm": {"do_image_splitting": False},
    "idefics3": {"do_image_splitting": False},
    "lfm2_vl": {"do_image_splitting": False},
    "internvl": {"crop_to_patches": False},
    "minicpmv4_6": {"max_slice_nums": 1},
}


def started(inspector, media, method="none", budget=None, **keywords):
    keywords = {"frames": FRAMES, "max_new_tokens": NEW_TOKENS} | keywords
    request = Request(media, QUESTION, Recipe(method=method, budget=budget, **keywords))
    return inspector._engine.start(request)


def stock_inputs(inspector, media, question=QUESTION, frames=FRAMES):
    family = inspector._engine.family
    processor, name = family.processor, family.stock.config.model_type
    sample = take_sample(media, Recipe(frames=frames))
    indices, (x0, y0, x1, y1) = list(sample.frames), sample.box  # a CT is cropped to the body
    frames = [media.frame(index)[y0:y1, x0:x1].copy() for index in indices]
    parts, visuals = [{"type": "image"}] * len(frames), {"images": [frames]}
    if media.kind == "video" and hasattr(processor, "video_processor"):
        parts = [{"type": "video"}]
        metadata = VideoMetadata(120, fps=20, duration=6, frames_indices=indices)
        visuals = {
            "videos": [np.stack(frames)],
            "video_metadata": [metadata],
            "do_sample_frames": False,
        }
    elif media.kind != "image":
        visuals |= _UNTILED.get(name, {})
    elif name in ("smolvlm", "idefics3"):
        edge = 2 * processor.image_processor.max_image_size["longest_edge"]
        visuals["size"] = {"longest_edge": edge}
    chat = [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    opening = not text.startswith(processor.tokenizer.bos_token or "\0")
    return processor(text=[text], return_tensors="pt", add_special_tokens=opening, **visuals)


def stock_generate(inspector, inputs):
    """The greedy answer's ids, and the logits behind each."""
    output = inspector._engine.family.stock.generate(
        **inputs,
        do_sample=False,
        repetition_penalty=1.0,
        use_cache=True,
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return output.sequences[0, inputs["input_ids"].shape[1] :].tolist(), torch.cat(output.logits)


def _case(name, *more):
    return pytest.param(name, *more, marks=[pytest.mark.slow] * (name != "smolvlm"))


def only_families(*names):
    return pytest.mark.parametrize("family", [*map(_case, names)], indirect=True)


def families_and_kinds(*pairs):
    return pytest.mark.parametrize(
        ("family", "kind"), [_case(*pair) for pair in dict.fromkeys(pairs)], indirect=["family"]
    )


def each_family_with_one_kind(*more):
    """The kinds go round, as every pair would take too long. ``more`` are pairs that matter too."""
    return families_and_kinds(*zip(FAMILIES, cycle(KINDS)), *more)


def with_short_window(name, folder):
    """A Gemma whose sliding window is shorter than any prompt with a picture."""
    return Inspector(save_tiny(name, folder, window=48), device="cpu")


def watch_blocks(monkeypatch, hear):
    """``hear`` gets the MLP and its rows whenever an encoder block of any SmolVLM really runs."""
    forward = SmolVLMVisionMLP.forward

    def heard(mlp, rows):
        hear(mlp, rows)
        return forward(mlp, rows)

    monkeypatch.setattr(SmolVLMVisionMLP, "forward", heard)


def as_bias(mask):
    """Any mask that SDPA takes, as one that is added to its logits."""
    if mask is None:
        return 0
    return -1e9 * ~mask if mask.dtype == torch.bool else mask


def merging_method(inspector, media):
    """SparseVLM, which a hybrid must refuse, as its first layers have no attention."""
    if min(inspector._engine.family.language.attentions) == 0:
        return "sparsevlm"
    with pytest.raises(InputError, match=r"sparsevlm reads a layer's attention, .* has any is"):
        started(inspector, media, "sparsevlm")
    return "visionzip"
