"""Families whose encoder takes square crops: CLIP or SigLIP, with learned positions."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from transformers.video_utils import VideoMetadata

from prunescope.core.defaults import DOCLING_PROMPT
from prunescope.core.errors import InputError
from prunescope.core.layout import Box, MediaKind, Tile, TokenLayout
from prunescope.models.family import Family
from prunescope.models.geometry import Grid
from prunescope.models.hooks import Arguments
from prunescope.models.inputs import Crop, Inputs, Placeholder, Prepared, Visuals

_DEFAULT_TILES = 2  # SmolVLM's own default makes up to 17 tiles, too many for a laptop
_LONGEST_EDGE = 4096  # its processor silently shrinks anything larger
_TILE_PLACE = re.compile(r"<row_(\d+)_col_(\d+)>")


class SquareFamily(Family):
    """All crops have one grid, so nothing is measured, and an accelerator takes many at once."""

    has_uniform_crops = True
    token_side = 1
    """Patches along the side of a token."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self._vision = model.config.vision_config
        self.side: int = self._vision.image_size // self._vision.patch_size

    def longest_side(self, kind: MediaKind, tiles: int | None) -> int | None:
        return None

    def grid(self, crop: Inputs) -> Grid:
        side, count = self.token_side, self.side // self.token_side
        rows = torch.arange(self.side**2) + (self._vision.model_type == "clip_vision_model")
        by_token = rows.view(count, side, count, side).transpose(1, 2).reshape(count**2, -1)
        return Grid(count, count, by_token)

    def boxes(self, visuals: Visuals, inputs: Inputs) -> list[Box]:
        return [self._seen(visuals.box)] * len(visuals.indices)

    def _seen(self, box: Box) -> Box:
        """Pixels past a crop's last whole patch are never seen."""
        x0, y0, x1, y1 = box
        share = self.side * self._vision.patch_size / self._vision.image_size
        return box if share == 1 else (x0, y0, x0 + (x1 - x0) * share, y0 + (y1 - y0) * share)

    def _pixels_by_token(self, crop: Crop) -> Tensor:
        side = self._vision.patch_size * self.token_side
        regions = crop.pixels[0].unfold(1, side, side).unfold(2, side, side)
        return regions.permute(1, 2, 0, 3, 4).flatten(3).flatten(0, 1)


class Gemma3(SquareFamily):
    """Gemma 3 and MedGemma: one stretched square, pooled."""

    pools_patches = True

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.token_side = model.base_model.multi_modal_projector.kernel_size

    def arguments(self, visuals: Visuals) -> Arguments:
        return visuals.as_pictures() | {"do_pan_and_scan": False}


class SmolVlm(SquareFamily):
    """SmolVLM and Idefics3: detail tiles and then an overview, each shuffled into fewer tokens."""

    has_overview = joins_exactly = True

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.token_side = model.config.scale_factor
        pictures = processor.image_processor
        self._edge: int = pictures.max_image_size["longest_edge"]
        if "<doctag>" in processor.tokenizer.get_added_vocab():
            self.own_prompt = DOCLING_PROMPT
            self.own_tiles = max(1, pictures.size["longest_edge"] // self._edge)

    def longest_side(self, kind: MediaKind, tiles: int | None) -> int:
        tiles = tiles or self.own_tiles or _DEFAULT_TILES
        if tiles > (most := _LONGEST_EDGE // self._edge):
            raise InputError(f"This model takes at most {most} tiles a side, not {tiles}.")
        return tiles * self._edge

    def arguments(self, visuals: Visuals) -> Arguments:
        if self._as_video(visuals.kind):
            return visuals.as_video()
        if visuals.kind != "image":
            return visuals.as_pictures() | {"do_image_splitting": False}
        longest = self.longest_side(visuals.kind, visuals.tiles)
        return visuals.as_pictures() | {"size": {"longest_edge": longest}}

    def split(self, inputs: Inputs, modality: str | None = None) -> list[dict[str, Tensor]]:
        """A batch is padded with tiles of zeros, and a tile is stretched but never padded."""
        crops = super().split({"pixel_values": inputs.get("pixel_values")}, modality)
        return [crop for crop in crops if crop["pixel_values"].any()]

    def encode(self, crop: Inputs) -> Any:
        return super().encode({"pixel_values": crop["pixel_values"][None]})

    def boxes(self, visuals: Visuals, inputs: Inputs) -> list[Box]:
        return [box for size in self._mosaics(inputs) for box in self._boxes(visuals.box, *size)]

    def parts(self, inputs: Inputs, modality: str) -> list[Prepared]:
        crops, parts = iter(self.split(inputs, modality)), []
        for rows, columns in self._mosaics(inputs) if modality == "image" else []:
            visuals = Visuals("image", (), [0], (0, 0, columns or 1, rows or 1))
            own = [*islice(crops, rows * columns + 1)]
            tiles, placed = self._arranged(visuals, own, self._boxes(visuals.box, rows, columns))
            parts.append(Prepared(TokenLayout("image", tuple(tiles)), placed))
        return parts

    def overview_placeholder(self, count: int) -> Placeholder:
        border, tokens = "<fake_token_around_image>", "<image>" * count
        return Placeholder("image", f"{border}<global-img>{tokens}{border}")

    def joined(self, segments: Sequence[Prepared], whole: Visuals) -> list[Placeholder]:
        """A clip's prompt depends on its times alone, so it can be the stock one."""
        if not self._as_video(whole.kind):
            return super().joined(segments, whole)
        given = {"video_metadata": [VideoMetadata(**whole.metadata)]}
        return [Placeholder("video", self.processor.replace_video_token(given, 0))]

    def _mosaics(self, inputs: Inputs) -> list[tuple[int, int]]:
        """The rows and columns of detail tiles in each picture, which the prompt spells out."""
        ids = inputs["input_ids"]
        text = self.processor.tokenizer.decode(ids[ids != self.placeholders["image"]])
        places = (_TILE_PLACE.findall(picture) for picture in text.split("<global-img>")[:-1])
        return [(int(own[-1][0]), int(own[-1][1])) if own else (0, 0) for own in places]

    def _boxes(self, box: Box, rows: int, columns: int) -> list[Box]:
        return [self._seen(part) for part in (*Tile(0, box, rows, columns).boxes(), box)]
