"""Makes the signals that a method reads. That work is part of the method's time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d

from prunescope.core.errors import InputError
from prunescope.core.layout import TokenLayout
from prunescope.core.windows import PRESETS, RGB
from prunescope.engine.glances import glance_at
from prunescope.engine.hooks import PromptState
from prunescope.engine.model import TrainedScorer
from prunescope.engine.prompt import Prompt
from prunescope.media.body import body_of
from prunescope.media.sampling import Sample
from prunescope.media.volume import Volume
from prunescope.methods.framework.signals import FROM_THE_LAYER_BEFORE, OF_ATTENTION, Signal
from prunescope.models.inputs import EncodedCrop
from prunescope.models.language import Attention


@dataclass(frozen=True)
class SignalSource:
    """The signals at one cut."""

    prompt: Prompt
    at_cut: Callable[[], PromptState]
    scorer: Callable[[], TrainedScorer]

    def make(self, name: Signal) -> Tensor:
        """A tensor of the caller's own, which shares no memory with the cache."""
        # Whatever a signal needs is fetched first, so that its time goes to its own stage.
        compute = self._of_the_input(name) or self._of_the_encoder(name) or self._of_a_layer(name)
        vision = self.prompt.vision
        with vision.context.step("select"):
            return vision.finite(compute()).to(vision.family.device, torch.float32)

    def _of_the_input(self, name: Signal) -> Callable[[], Tensor] | None:
        vision = self.prompt.vision
        crops = map(vision.with_pixels, range(len(vision.raw_crops)))
        match name:
            case "smaller_input":
                places = vision.layout.places
                return lambda: torch.tensor([(place.frame, *place.box) for place in places])
            case "pixels":
                frames = len(vision.layout.frame_ranges)
                return lambda: torch.cat([crop.pixels.flatten() for crop in crops]).view(frames, -1)
            case "question":
                return partial(vision.family.embed_text, self.prompt.question)
            case "block_pixels":
                kinds = [part.layout.kind for part in vision.parts for _ in part.crops]
                return lambda: vision.kept_rows(
                    vision.assemble([*map(vision.family.block_pixels, crops, kinds)])
                )
            case "overview_attention":
                return glance_at(vision, self.prompt.question).seen.rows.clone
            case "body":
                return partial(_body_shares, vision.sample, vision.kept_layout)
            case "voxels":
                return partial(_coarse_voxels, vision.sample, vision.layout)
        return None

    def _of_the_encoder(self, name: Signal) -> Callable[[], Tensor] | None:
        vision = self.prompt.vision
        family, first = vision.family, next(iter(vision.crops().values()))

        def rows(part: Callable[[EncodedCrop], Tensor]) -> Tensor:
            return vision.kept_rows(vision.assembled(part))

        match name:
            case "saliency" | "encoder_attention" | "encoder_keys" if not first.attention:
                raise InputError(f"There is no {name!r}, as this encoder hides its attention.")
            case "saliency" if vision.raw_crops[0].token_rows.min():  # a CLS token comes first
                return lambda: rows(lambda crop: crop.attention[1])[:, 0]
            case "saliency" | "encoder_attention":
                return lambda: rows(lambda crop: crop.attention[0])[:, 0]
            case "encoder_keys":
                return lambda: rows(lambda crop: crop.attention[2])
            case "features":
                return lambda: rows(lambda crop: crop.features)
            case "pooled_features":
                width = family.survey.width
                return lambda: rows(
                    lambda crop: crop.features.unflatten(1, (-1, width)).mean(dim=1)
                )
            case "input_tokens":
                return vision.tokens
            case "trained_saliency":
                score, question = self.scorer().score, self.prompt.question
                return lambda: score(
                    vision.tokens(), family.embed_text(question), vision.kept_layout
                )
        return None

    def _of_a_layer(self, name: Signal) -> Callable[[], Tensor]:
        prompt, state = self.prompt, self.at_cut()
        norm, visual = prompt.vision.family.language.final_norm, state.survivors.visual
        if name in OF_ATTENTION:
            return partial(self._of_attention, name, state)
        match name:
            case "input_prompt":
                return lambda: state.embedded[prompt.text_rows]
            case "input_text":
                return lambda: state.embedded[prompt.rows[~torch.isin(prompt.rows, prompt.visual)]]
            case "normed_tokens":
                return lambda: norm(state.hidden[visual])
            case "normed_prompt":
                return lambda: norm(state.hidden[prompt.question_rows])
        return lambda: state.hidden[visual]

    def _of_attention(self, name: Signal, state: PromptState) -> Tensor:
        language = self.prompt.vision.family.language
        # In a hybrid, the nearest layer before that has attention stands in for one that has none.
        before = name in FROM_THE_LAYER_BEFORE or state.layer not in language.attentions
        if not (read := state.attended if before else state):
            raise InputError(
                f"There is no {name!r} at layer {state.layer}, as no layer before it has attention."
            )
        attention = self._attention_before if before else read.attention(language)
        visual = torch.searchsorted(read.survivors.rows, state.survivors.visual)
        text = torch.searchsorted(read.survivors.rows, self.prompt.text_rows)
        whose, what = name.split("_")[:2]
        if what != "attention":
            heads = attention.keys if what == "keys" else attention.values
            return heads[:, visual if whose == "token" else text].transpose(0, 1).flatten(1)
        weights = attention.weights(text if whose == "prompt" else text[-1:])[..., visual]
        weights = weights if whose == "prompt" else weights[:, 0]
        return weights if name.endswith("by_head") else weights.mean(dim=0)

    @cached_property
    def _attention_before(self) -> Attention:
        attended = self.at_cut().attended
        assert attended
        return attended.attention(self.prompt.vision.family.language)


def _body_shares(sample: Sample | None, layout: TokenLayout) -> Tensor:
    """N: how much of each token lies in the patient. All of it, unless the crop is the body."""
    if not (sample and sample.crop_is_body and isinstance(sample.media, Volume)):
        return torch.ones(len(layout))
    body = body_of(sample.media)
    return torch.tensor([body.share(place.frame, place.box) for place in layout.places])


def _coarse_voxels(sample: Sample | None, layout: TokenLayout) -> Tensor:
    """The whole scan in HU, averaged over ``layout.voxel_steps``.

    Other values are scaled so that their window becomes that of soft tissue.
    """
    assert sample
    if not isinstance(scan := sample.media, Volume):
        raise InputError(f"The signal 'voxels' is for scans, and {scan.name!r} is not one.")
    depth, *in_plane = layout.voxel_steps
    planes = []
    for start in range(0, len(scan), depth):  # a few at a time, as floats are twice the size
        slab = torch.from_numpy(scan.voxels[start : start + depth].astype(np.float32, order="C"))
        steps = list(map(min, (depth, *in_plane), slab.shape))
        planes.append(avg_pool3d(slab[None], steps, ceil_mode=True)[0])
    voxels = torch.cat(planes)
    if scan.in_hounsfield or scan.window == RGB:
        return voxels
    (low, high), (black, white) = scan.window, PRESETS["soft-tissue"]
    return (voxels - low) * ((white - black) / (high - low)) + black
