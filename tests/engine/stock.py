"""The stock model and processor, called as their documentation does, for comparison."""

import numpy as np
import torch
from transformers.video_utils import VideoMetadata

from prunescope.engine.query import make_query
from prunescope.engine.recipe import make_recipe
from prunescope.media.sampling import take_sample

QUESTION = "What is shown?"
FRAMES, NEW_TOKENS = 3, 6


def pipeline_of(inspector, media, method="none", budget=None, **recipe):
    query = make_query(take_sample(media, FRAMES), QUESTION, NEW_TOKENS)
    return inspector._runner.pipeline(query, make_recipe(method, budget, **recipe))


def stock_inputs(inspector, media):
    processor = inspector._runner.adapter.processor
    indices = list(take_sample(media, FRAMES).frames)
    frames = [media.frame(index) for index in indices]
    parts = [{"type": "image"}] * len(frames)
    if media.kind == "image":
        edge = 2 * processor.image_processor.max_image_size["longest_edge"]
        visuals = {"images": [frames], "size": {"longest_edge": edge}}
    elif media.kind == "volume":
        visuals = {"images": [frames], "do_image_splitting": False}
    else:
        parts = [{"type": "video"}]
        metadata = VideoMetadata(120, fps=20, duration=6, frames_indices=indices)
        visuals = {"videos": [np.stack(frames)], "video_metadata": [metadata]}
    chat = [{"role": "user", "content": [*parts, {"type": "text", "text": QUESTION}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    return processor(text=[text], return_tensors="pt", **visuals)


def stock_generate(inspector, inputs):
    """The greedy answer's ids, and the logits behind each."""
    output = inspector._runner.adapter.model.generate(
        **inputs,
        do_sample=False,
        use_cache=True,
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return output.sequences[0, inputs["input_ids"].shape[1] :].tolist(), torch.cat(output.logits)
