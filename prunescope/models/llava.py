"""The LLaVA families. The later two stitch crops into a mosaic, with a newline after each row."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers.models.llava_next.modeling_llava_next import (
    get_anyres_image_grid_shape,
    unpad_image,
)

from prunescope.core.errors import InputError
from prunescope.core.layout import Box, Tile
from prunescope.models.hooks import Arguments
from prunescope.models.inputs import Crop, Inputs, Prepared, Visuals
from prunescope.models.square import SquareFamily

# Each encoder with the strategy that passes on all of its patches, and nothing else.
_ENCODERS = {("clip_vision_model", "default"), ("siglip_vision_model", "full")}


class Llava(SquareFamily):
    """LLaVA-1.5: one centre crop, and a token for each patch."""

    @classmethod
    def fits(cls, config: Any) -> bool:
        return (config.vision_config.model_type, config.vision_feature_select_strategy) in _ENCODERS

    def arguments(self, visuals: Visuals) -> Arguments:
        return visuals.as_video() if self._as_video(visuals.kind) else visuals.as_pictures()

    def boxes(self, visuals: Visuals, inputs: Inputs) -> list[Box]:
        pictures = self.processor.image_processor
        is_padded = hasattr(pictures, "pad_to_square") and pictures.do_pad
        box = _padded(visuals.box, 1) if is_padded else visuals.box
        return [self._seen(_centre_crop(box, pictures))] * len(visuals.indices)


class LlavaNext(Llava):
    """An overview, then a padded mosaic of crops that is unpadded and read row by row."""

    has_overview = True

    @property
    def most_frame_tokens(self) -> int:
        edge, side = self._vision.image_size, self.side
        grids = self.model.config.image_grid_pinpoints
        return int(side**2 + max(y // edge * side * (x // edge * side + 1) for y, x in grids))

    def arguments(self, visuals: Visuals) -> Arguments:
        longest = visuals.tiles and visuals.tiles * self._vision.image_size
        return super().arguments(visuals.within(longest))

    def parts(self, inputs: Inputs, modality: str) -> list[Prepared]:
        if modality != "image" or inputs.get("pixel_values") is None:
            return []
        parts, sizes = [], torch.as_tensor(inputs["image_sizes"]).cpu()
        counts = torch.as_tensor(inputs.get("batch_num_images", [1] * len(sizes))).tolist()
        crowded = [count > 1 for count in counts for _ in range(count)]
        for pixels, size, among_others in zip(inputs["pixel_values"], sizes, crowded, strict=True):
            height, width = size.tolist()
            visuals = Visuals("image", (), [0], (0, 0, width, height), among_others=among_others)
            own = {"pixel_values": pixels[None], "image_sizes": size[None]}
            parts.append(self.prepared(visuals, own))
        return parts

    def arrange(self, visuals: Visuals, inputs: Inputs) -> tuple[list[Tile], list[Crop]]:
        side, size = self.side, inputs["image_sizes"][0]
        grids = self.model.config.image_grid_pinpoints
        down, across = get_anyres_image_grid_shape(size, grids, self._vision.image_size)
        mosaic = Tile(0, _padded(visuals.box, across / down), down * side, across * side)
        _, height, width = unpad_image(torch.empty(1, mosaic.rows, mosaic.columns), size).shape
        top, left = (mosaic.rows - height) // 2, (mosaic.columns - width) // 2
        detail = mosaic.span(top, left, top + height, left + width)
        # The model may shrink a large mosaic, so its rows are counted by their newlines.
        newlines = self._newlines_of([size], 1 + down * across)
        rows = int(newlines.sum())
        if not rows or not (columns := (len(newlines) - side**2) // rows - 1):
            raise InputError("This model cannot take the input: it is too long and thin.")

        tiles: list[Tile] = []
        crops: list[Crop] = []
        for frame, pixels in zip(visuals.indices, inputs["pixel_values"], strict=True):
            overview = self._crop(pixels[0], frame, visuals.box, overview=True)
            details = zip(pixels[1:], Tile(0, mosaic.box, down, across).boxes(), strict=False)
            crops += [overview, *(self._crop(own, frame, box) for own, box in details)]
            tiles += [overview.tile, Tile(frame, detail, rows, columns)]
        return tiles, crops

    def encode(self, crop: Inputs) -> Any:
        """The stock ``get_image_features`` takes only whole mosaics."""
        model, pixels = self.model.base_model, self._placed(crop)["pixel_values"]
        output = model.vision_tower(pixels, output_hidden_states=True)
        taps = [output.hidden_states[tap + 1][:, -(self.side**2) :] for tap in self.encoder.taps]
        output.pooler_output = list(model.multi_modal_projector(torch.cat(taps, dim=-1)))
        return output

    def assemble(self, part: Prepared, by_crop: list[Tensor]) -> Tensor:
        sizes = part.grids["image_sizes"]
        return self._pack(torch.stack(by_crop).chunk(len(sizes)), sizes, None)

    def newlines(self, part: Prepared) -> Tensor:
        sizes = part.grids["image_sizes"]
        return self._newlines_of(sizes, len(part.crops) // len(sizes))

    def _crop(self, pixels: Tensor, frame: int, box: Box, *, overview: bool = False) -> Crop:
        inputs = {"pixel_values": pixels[None]}
        tile = Tile(frame, self._seen(box), self.side, self.side, overview)
        return Crop(inputs, tile, self.grid(inputs).token_rows)

    def _newlines_of(self, sizes: Any, crops: int) -> Tensor:
        blank = torch.zeros(crops, self.side**2, 1)
        return self._pack([blank] * len(sizes), sizes, torch.ones(1))[:, 0].bool()

    def _pack(self, by_picture: Sequence[Tensor], sizes: Any, newline: Tensor | None) -> Tensor:
        strategy = self.model.config.vision_feature_select_strategy
        packed, _ = self.model.base_model.pack_image_features(by_picture, sizes, strategy, newline)
        return torch.cat(packed)


class LlavaOnevision(LlavaNext):
    """One picture as in LLaVA-NeXT, several padded to squares, and a clip pooled."""

    tiles_only_a_lone_picture = True

    @property
    def most_frame_tokens(self) -> int:
        return self.side**2 + 1  # a slice and its newline

    def process(self, visuals: Visuals, question: str = "", **options: bool) -> Any:
        if not visuals.among_others:
            return super().process(visuals, question, **options)
        # The processor can be told so only by being given a second picture.
        both = super().process(replace(visuals, frames=[*visuals.frames] * 2), "", **options)
        first = {name: both[name][:1] for name in ("pixel_values", "image_sizes")}
        return first | {"text_replacement_offsets": [both["text_replacement_offsets"][0][:1]]}

    def parts(self, inputs: Inputs, modality: str) -> list[Prepared]:
        if modality == "image" or (clips := inputs.get("pixel_values_videos")) is None:
            return super().parts(inputs, modality)
        visuals = Visuals("video", (), range(clips.shape[1]), (0, 0, self.side, self.side))
        return [self.prepared(visuals, {"pixel_values_videos": clip[None]}) for clip in clips]

    def arrange(self, visuals: Visuals, inputs: Inputs) -> tuple[list[Tile], list[Crop]]:
        if visuals.kind == "video":
            frames, side = inputs["pixel_values_videos"][0], math.ceil(self.side / 2)
            box = _centre_crop(visuals.box, self.processor.video_processor)
        elif len(visuals.indices) > 1 or visuals.among_others:
            frames, side = inputs["pixel_values"][:, 0], self.side
            box = _centre_crop(_padded(visuals.box, 1), self.processor.image_processor)
        else:
            return super().arrange(visuals, inputs)
        crops = [self._crop(*pair, box) for pair in zip(frames, visuals.indices, strict=True)]
        return [replace(crop.tile, rows=side, columns=side) for crop in crops], crops

    def assemble(self, part: Prepared, by_crop: list[Tensor]) -> Tensor:
        if part.layout.kind != "video":
            return super().assemble(part, by_crop)
        pooled: Tensor = self.model.base_model.apply_pooling(torch.stack(by_crop))
        return pooled.flatten(0, 1)

    def newlines(self, part: Prepared) -> Tensor:
        if part.layout.kind != "video":
            return super().newlines(part)
        return torch.arange(len(part.layout) + 1) == len(part.layout)  # one, at the end

    def _lists_tokens(self, modality: str) -> bool:
        return modality == "image"

    def _pack(self, by_picture: Sequence[Tensor], sizes: Any, newline: Tensor | None) -> Tensor:
        limit = self.model.config.vision_aspect_ratio
        packed, _ = self.model.base_model.pack_image_features(by_picture, sizes, newline, limit)
        return torch.cat(packed)


def _padded(box: Box, aspect: float) -> Box:
    """The box of this width over height that lies just around ``box``, about the same centre."""
    x0, y0, x1, y1 = box
    width = max(x1 - x0, (y1 - y0) * aspect)
    left, top = (x0 + x1 - width) / 2, (y0 + y1 - width / aspect) / 2
    return left, top, left + width, top + width / aspect


def _centre_crop(box: Box, processor: Any) -> Box:
    """What is left of ``box`` after a processor's resizing and any centre crop."""
    if not processor.do_center_crop:
        return box
    x0, y0, x1, y1 = box
    size, crop = processor.size, processor.crop_size
    sides = x1 - x0, y1 - y0
    if shortest := size.get("shortest_edge"):
        width, height = (int(shortest * side / min(sides)) for side in sides)
    else:
        width, height = size["width"], size["height"]
    # The processor works in whole pixels of the resized frame, so its crop can lie off centre.
    left, top = int((width - crop["width"]) / 2), int((height - crop["height"]) / 2)
    across, down = sides[0] / width, sides[1] / height
    right, bottom = left + crop["width"], top + crop["height"]
    return x0 + left * across, y0 + top * down, x0 + right * across, y0 + bottom * down
