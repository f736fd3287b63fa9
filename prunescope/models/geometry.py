"""Measures where a model's tokens lie, with no knowledge of its family.

With the encoder's blocks bypassed, each input value feeds one token, and gradients say which.
Ramps of grey through the processor say where in the picture each input value came from.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prunescope.core.layout import Box
from prunescope.models.encoder import Encoder, tokens_in
from prunescope.models.inputs import Inputs, shape_of

_BASE = 8  # scaling a gradient by up to 2**7 is exact, even in half precision
_MOST_STRAY = 0.3  # of a token's side
_GREY_STEP = 1 / 255


@dataclass(frozen=True)
class Grid:
    """The tokens of one crop."""

    rows: int
    columns: int
    token_rows: Tensor
    """As in `Crop`."""
    pixel_tokens: Tensor | None = None
    """The token that each value of the crop feeds, or -1, if that was measured."""


def measured_grid(encoder: Encoder, encode: Callable[[Inputs], Any], crop: Inputs) -> Grid:
    with torch.inference_mode(False), torch.enable_grad():
        noise = torch.rand(crop["pixel_values"].shape, generator=torch.Generator())
        own = {name: value.clone() for name, value in crop.items()}
        output, calls = encoder.bypassed(encode, own | {"pixel_values": noise.requires_grad_()})
        by_pixel, by_row = _token_of_each(tokens := tokens_in(output), [noise, calls[-1][0]])
    height, width = shape_of(crop)
    rows = max(1, round(math.sqrt(len(tokens) * height / width)))
    token_rows = grouped(by_row.amax(dim=-1).flatten(), len(tokens))
    if len(tokens) % rows or math.isqrt(token_rows.shape[1]) ** 2 != token_rows.shape[1]:
        raise ValueError("its tokens do not lie on a grid")
    return Grid(rows, len(tokens) // rows, token_rows, by_pixel.flatten().int())


def _token_of_each(tokens: Tensor, sources: Sequence[Tensor]) -> list[Tensor]:
    """For each value of each source: which of the n x D ``tokens`` it feeds, or -1.

    Each backward pass scales a token's gradient by a power of two that spells a digit of its id.
    """
    direction = torch.randn(tokens.shape[1], generator=torch.Generator().manual_seed(0)).to(tokens)

    def gradients(exponents: Tensor) -> list[Tensor]:
        scaled = (2.0**exponents).to(tokens)[:, None] * direction
        found = torch.autograd.grad(tokens, sources, scaled, retain_graph=True)
        return [gradient.float().abs().cpu() for gradient in found]

    ids = torch.arange(len(tokens))
    plain = gradients(0 * ids)
    owners = [torch.where(gradient > 0, 0, -1) for gradient in plain]
    for power in range(math.ceil(math.log(len(tokens), _BASE))):
        scaled = gradients(ids // _BASE**power % _BASE)
        for owner, before, after in zip(owners, plain, scaled, strict=True):
            digits = (after / before)[before > 0].log2()
            if not (digits - digits.round()).abs().mean() < 0.01:
                raise ValueError("its tokens overlap, so that none has a region of its own")
            owner[before > 0] += digits.round().long() * _BASE**power
    return owners


def grouped(owners: Tensor, count: int) -> Tensor:
    """count x k: the indices that each token owns."""
    sizes = owners[owners >= 0].bincount(minlength=count)
    if len(sizes) > count or sizes.min() != sizes.max() or not sizes.any():
        raise ValueError("its tokens are not all made from equally many patches")
    return owners.argsort(stable=True)[-int(sizes.sum()) :].view(count, -1)


def ramps(height: int, width: int) -> list[NDArray[np.uint8]]:
    """Frames in black, in white, and brightening to the right and downwards."""
    across, down = (255 * (np.arange(side) + 0.5) / side for side in (width, height))
    greys = np.zeros(1), np.full(1, 255), across.round(), down.round()[:, None]
    return [np.broadcast_to(grey[..., None], (height, width, 3)).astype(np.uint8) for grey in greys]


def measured_box(grid: Grid, crops: Iterable[Inputs], source: Box) -> Box:
    """Where a crop's tokens lie in ``source``, from that crop of each of the `ramps`."""
    black, white, *slopes = (crop["pixel_values"].flatten().double() for crop in crops)
    owners, total = cast(Tensor, grid.pixel_tokens), len(grid.token_rows)
    shown = (white != black) & (owners >= 0)  # padding is the same in both
    counts = owners[shown].bincount(minlength=total)
    whole = (counts == counts.max()).nonzero()[:, 0]
    edges = []
    axes = (whole % grid.columns, grid.columns), (whole // grid.columns, grid.rows)
    for axis, (slope, (cells, count)) in enumerate(zip(slopes, axes, strict=True)):
        places = ((slope - black) / (white - black))[shown]
        centres = (owners[shown].bincount(places, total) / counts)[whole].numpy()
        middles = cells.numpy() + 0.5
        if len(set(middles)) > 1:
            size, start = np.polyfit(middles, centres, 1)
        else:
            size = float(places.max() - places.min())
            start = centres.mean() - size * middles[0]
        stray = abs(start + size * middles - centres).max()
        if size <= 0 or stray > _MOST_STRAY * size + _GREY_STEP:
            raise ValueError("its tokens do not lie on a grid, row by row")
        side = source[axis + 2] - source[axis]
        edges.append([source[axis] + side * _rounded(at) for at in (start, start + size * count)])
    (x0, x1), (y0, y1) = edges
    return x0, y0, x1, y1


def _rounded(share: float) -> float:
    """Tiles divide a picture evenly, so an edge that near a simple fraction lies on it."""
    simple = float(Fraction(share).limit_denominator(8))
    return simple if abs(simple - share) < _GREY_STEP else float(share)
