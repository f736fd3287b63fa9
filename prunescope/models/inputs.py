"""An input on its way into the model: as frames, as crops, as tokens and as a prompt."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from prunescope.core.layout import Box, MediaKind, Tile, TokenLayout

Inputs = Mapping[str, Any]
"""A processor's output, or the part of it that is for one crop."""
_TICKS_PER_SECOND = 1000


@dataclass(frozen=True)
class Visuals:
    """The sampled frames of an input, as a family is given them."""

    kind: MediaKind
    frames: Sequence[NDArray[np.uint8]]
    indices: Sequence[int]
    """Where each frame lies in its source."""
    box: Box
    """Where ``frames`` lie in a source frame, whatever size they have been given."""
    tiles: int | None = None
    spacing: tuple[float, float, float] | None = None
    seconds: Sequence[float] = ()
    """When each frame starts, and then when the last one ends."""
    duration: float = 0
    among_others: bool = False
    """Whether it is one of several pictures in a prompt, for a model to which that matters."""

    @classmethod
    def blank(cls, kind: MediaKind, side: int, count: int) -> Self:
        frames = [np.zeros((side, side, 3), np.uint8)] * count
        return cls(kind, frames, range(count), (0, 0, side, side))

    def within(self, longest: int | None) -> Self:
        """With frames that are at most ``longest`` pixels along either side."""
        height, width = self.frames[0].shape[:2]
        if longest is None or (scale := longest / max(height, width)) >= 1:
            return self
        size = max(1, round(width * scale)), max(1, round(height * scale))
        frames = [np.array(Image.fromarray(frame).resize(size)) for frame in self.frames]
        return replace(self, frames=frames)

    def as_pictures(self) -> dict[str, Any]:
        return {"images": [list(self.frames)]}

    def as_video(self) -> dict[str, Any]:
        clip = {"videos": [np.stack(self.frames)], "video_metadata": [self.metadata]}
        return {**clip, "do_sample_frames": False}

    @property
    def metadata(self) -> dict[str, Any]:
        # Processors derive times from index / fps. Ticks keep them true at a variable rate.
        *starts, end = (round(second * _TICKS_PER_SECOND) for second in self.seconds)
        return {
            "total_num_frames": max(1, end - starts[0]),
            "fps": _TICKS_PER_SECOND,
            "duration": self.duration,
            "frames_indices": starts,
        }


@dataclass(frozen=True)
class CropId:
    pixels: str
    patches: Tile


@dataclass(frozen=True)
class Crop:
    """What the encoder takes in one pass."""

    inputs: Mapping[str, Tensor]
    """The arguments of the model's ``get_image_features``."""
    tile: Tile
    """Where its n tokens lie in the source."""
    token_rows: Tensor
    """n x k: the rows behind each token in the encoder's last block."""
    digest: str = field(default_factory=lambda: uuid4().hex)

    @property
    def pixels(self) -> Tensor:
        return self.inputs["pixel_values"]

    @property
    def key(self) -> CropId:
        return CropId(self.digest, self.patches)

    @property
    def patches(self) -> Tile:
        side = math.isqrt(self.token_rows.shape[1])
        return replace(self.tile, rows=self.tile.rows * side, columns=self.tile.columns * side)

    @property
    def patch_rows(self) -> Tensor:
        """The encoder's row for each patch, row by row."""
        side = math.isqrt(self.token_rows.shape[1])
        return self.token_rows.view(self.tile.rows, -1, side, side).transpose(1, 2).flatten()

    def by_content(self) -> Self:
        """With a key by which a frame is encoded once, whatever is sampled or changed around it."""
        digest = hashlib.sha256(self.pixels.contiguous().numpy().data)
        return replace(self, digest=digest.hexdigest())


@dataclass(frozen=True)
class EncodedCrop:
    """One crop's n tokens, row by row. Those that were not encoded mean nothing."""

    tokens: Tensor
    injections: tuple[Tensor, ...]
    """Each n x D, which the model adds to the tokens after its first layers."""
    features: Tensor
    """n x F: what the projector made them from, a patch after another."""
    attention: tuple[Tensor, ...]
    """In the last block, as means over heads and a token's patches: the n x 1 from all patches,
    the n x 1 from the first row, and the n x d keys. Empty if it was not read."""
    merge_stages: tuple[Tensor, ...]
    rows_per_block: tuple[int, ...]


class Placeholder(NamedTuple):
    type: str
    """``image`` or ``video``, as the chat template takes it."""
    text: str
    """What the processor puts in its place."""


@dataclass(frozen=True)
class Prepared:
    """The processor's work on a picture, clip or scan. It serves every prompt that holds it."""

    layout: TokenLayout
    crops: Sequence[Crop]
    placeholders: Sequence[Placeholder] = ()
    grids: Mapping[str, Any] = field(default_factory=dict)
    """The processor's other outputs, which say how it arranged the pixels."""


@dataclass(frozen=True)
class PromptInputs:
    """One prompt of L rows, with its N visual tokens already encoded."""

    ids: Tensor
    visual: Tensor
    """The rows of the visual tokens. Any other placeholder is a newline between them."""
    tokens: Tensor
    injections: tuple[Tensor, ...] = ()
    grids: Mapping[str, Tensor] = field(default_factory=dict)
    """From which some models work out their positions."""

    def followed_by(self, ids: Sequence[int]) -> Self:
        return replace(self, ids=torch.cat([self.ids, self.ids.new_tensor(ids)]))


def split_crops(inputs: Inputs, names: Collection[str], *, clip: bool) -> list[dict[str, Tensor]]:
    """The arguments, of these ``names``, for each crop that the encoder takes by itself."""
    if clip:  # its frames are encoded as pictures are
        inputs = {
            name.removesuffix("_videos").replace("video_", "image_"): value
            for name, value in inputs.items()
            if "video" in name
        }
    given = {name: torch.as_tensor(inputs[name]) for name in names if inputs.get(name) is not None}
    if (pixels := given.pop("pixel_values", None)) is None:
        return []
    if (grids := given.get("image_grid_thw")) is not None:
        given = {name: value.repeat_interleave(grids[:, 0], dim=0) for name, value in given.items()}
        given["image_grid_thw"][:, 0] = 1
        crops = pixels.split(given["image_grid_thw"].prod(dim=1).tolist())
    elif (sizes := given.get("target_sizes")) is not None:  # all patches lie side by side
        crops = pixels.split((sizes.prod(dim=1) * pixels.shape[-2]).tolist(), dim=-1)
    else:
        crops = (pixels.flatten(0, 1) if pixels.ndim == 5 else pixels).split(1)
    return [
        {"pixel_values": crop} | {name: value[at : at + 1] for name, value in given.items()}
        for at, crop in enumerate(crops)
    ]


def shape_of(crop: Inputs) -> tuple[int, ...]:
    """A crop's height and width, in patches or in pixels."""
    for name in ("image_grid_thw", "target_sizes", "spatial_shapes", "image_sizes"):
        if name in crop:
            return tuple(crop[name][0, -2:].tolist())
    if "image_position_ids" in crop:
        return tuple((crop["image_position_ids"][0].amax(dim=0).flip(0) + 1).tolist())
    return tuple(crop["pixel_values"].shape[-2:])
