"""An input on its way into the model: as frames, as crops, as tokens and as a prompt."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from os.path import commonprefix
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
import torch
from jinja2 import TemplateError
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from prunescope.core.conversation import Conversation, Message
from prunescope.core.errors import InputError, one_line
from prunescope.core.layout import Box, MediaKind, Tile, TokenLayout

Inputs = Mapping[str, Any]
"""A processor's output, or the part of it that is for one crop."""
_TICKS_PER_SECOND = 1000


class Placeholder(NamedTuple):
    type: str
    """``image`` or ``video``, as the chat template takes it."""
    text: str
    """What the processor puts in its place."""


class ChatTemplate:
    def __init__(self, processor: Any) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer
        added = self._tokenizer.get_added_vocab()
        special = [str(one) for one in self._tokenizer.added_tokens_decoder.values() if one.special]
        special += [*self._tokenizer.all_special_tokens, *processor.all_special_multimodal_tokens]
        self._markers = [marker for marker in dict.fromkeys(special) if marker.strip()]
        self.marker_ids: list[int] = list(added.values())

    def text(self, messages: Conversation, types: Sequence[Sequence[str]]) -> str:
        """The prompt's text, with each part of the input as placeholders of the ``types`` given."""

        def content(message: Message) -> Iterator[dict[str, str]]:
            for item in _joined(message.content):
                if isinstance(item, str):
                    yield {"type": "text", "text": self._as_plain_text(item)}
                else:
                    yield from ({"type": name} for name in types[item])

        chat = [{"role": message.role, "content": [*content(message)]} for message in messages]
        try:
            return str(self._processor.apply_chat_template(chat, add_generation_prompt=True))
        except TemplateError as error:
            raise InputError(f"This model cannot take the messages: {one_line(error)}.") from error

    def ids(self, messages: Conversation, parts: Sequence[Sequence[Placeholder]]) -> list[int]:
        """The prompt's ids as the processor would give them, without its work on the pixels."""
        text = self.text(messages, [[one.type for one in part] for part in parts])
        given = [placeholder for part in parts for placeholder in part]
        by_type = ([one.text for one in given if one.type == name] for name in ("image", "video"))
        [expanded], found = self._processor.get_text_with_replacements([text], *by_type)
        if given and [one["type"] for one in found[0]] != [one.type for one in given]:
            raise InputError(
                "This model's chat template moves or drops some of the pictures and clips. Put "
                "them in the user's messages, with a message's pictures before its clips."
            )
        return self._encoded(expanded, self.lacks_opening(text))

    @cached_property
    def around_a_question(self) -> tuple[list[int], list[int]]:
        """The ids that open a user's turn, and those from its end to the start of the answer."""
        marker = "\ue000"  # unlike any text
        first = (Message("user", (marker,)),)
        later = (Message("user", ("a",)), Message("assistant", ("b",)), *first)
        (alone, closing), (longer, _) = (self.text(one, []).split(marker) for one in (first, later))
        # A space would join the question's first word.
        ends = (self._encoded(text.rstrip(" "), False)[::-1] for text in (alone, longer))
        return list(commonprefix([*ends]))[::-1], self._encoded(closing, False)  # noqa: RUF071

    def plain_ids(self, text: str) -> list[int]:
        return self._encoded(self._as_plain_text(text.strip()), False)

    def words(self, ids: Sequence[int]) -> str:
        """A part of a prompt, without its markers and placeholders."""
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))

    def lacks_opening(self, text: str) -> bool:
        opening = self._tokenizer.bos_token
        return not (opening and text.startswith(opening))

    def _encoded(self, text: str, opening: bool) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=opening, verbose=False).input_ids)

    def _as_plain_text(self, text: str) -> str:
        """Break up the likes of ``<image>`` with a zero-width space, so that they stay text."""
        for marker in [marker for marker in self._markers if marker in text]:
            text = text.replace(marker, f"{marker[0]}\u200b{marker[1:]}")
        return text


def _joined(content: Sequence[str | int]) -> Iterator[str | int]:
    """Neighbouring texts as one, since some templates read only the first of them."""
    for is_text, group in groupby(content, lambda item: isinstance(item, str)):
        items = list(group)
        yield from ["".join(map(str, items))] if is_text else items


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
        """The same, with frames that are at most ``longest`` pixels along either side."""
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
        """The crop with a key by which a frame is encoded once, whatever is sampled around it."""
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
