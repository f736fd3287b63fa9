"""The Qwen-VL families. Every picture has a grid of its own size, too many to measure each."""

import torch
from torch import Tensor
from transformers.vision_utils import get_vision_window_index

from prunescope.core.layout import Box
from prunescope.models.family import Family
from prunescope.models.geometry import Grid
from prunescope.models.inputs import Crop, Inputs, Visuals, shape_of


class Qwen(Family):
    """The processor lists the patches token by token."""

    def grid(self, crop: Inputs) -> Grid:
        vision = self.model.config.vision_config
        side = vision.spatial_merge_size
        rows, columns = (size // side for size in shape_of(crop))
        by_token = torch.arange(rows * columns * side**2).view(-1, side**2)
        if window := getattr(vision, "window_size", None):  # Qwen2.5-VL sorts them by window
            order, _ = get_vision_window_index(
                crop["image_grid_thw"], side, window, vision.patch_size
            )
            by_token = by_token[order.argsort().cpu()]
        return Grid(rows, columns, by_token)

    def boxes(self, visuals: Visuals, inputs: Inputs) -> list[Box]:
        return [visuals.box] * len(self.split(inputs))

    def _pixels_by_token(self, crop: Crop) -> Tensor:
        return crop.pixels.view(*crop.token_rows.shape, 3, -1).transpose(1, 2).flatten(2)
