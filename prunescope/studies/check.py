"""Checks that a checkpoint, run through our stages, is the stock model and is drawn right."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from prunescope import assets
from prunescope.core.layout import Box
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Execution, Request
from prunescope.engine.parity import INPUTS, equals_shorter, equals_stock, equals_uncached
from prunescope.engine.preparation import visuals_of
from prunescope.media import Media, load
from prunescope.models.inputs import Visuals

_FRAMES, _NEW_TOKENS = 2, 6
_PATTERN_CELLS = 12
_LEAST_FOUND = 0.8  # a real encoder has a few tokens that take no notice of their own patch


@dataclass(frozen=True)
class CheckResult:
    subject: str
    passed: bool
    detail: str


def check_model(engine: Engine, monitor: Monitor) -> Iterator[CheckResult]:
    inputs = {noun: load(assets.FOLDER / file) for noun, file in INPUTS.items()}

    def start(media: Media, method: str = "none") -> Execution:
        recipe = Recipe(method=method, budget=0.25, frames=_FRAMES, max_new_tokens=_NEW_TOKENS)
        return engine.start(Request(media, assets.PLAIN_QUESTION, recipe), monitor)

    for noun, media in inputs.items():
        yield CheckResult(f"Unpruned equals stock generate, {noun}", *equals_stock(start(media)))
        yield CheckResult(f"Tokens lie where they look, {noun}", *_finds_paint(start(media)))
    picture = inputs["picture"]
    yield CheckResult("Pruned decoding equals uncached", *equals_uncached(start(picture, "dive")))
    yield CheckResult("Dropping equals a shorter prompt", *equals_shorter(start(picture, "random")))


def _finds_paint(plain: Execution) -> tuple[bool, str]:
    """Paint n of the last tile's tokens with one pattern, then another. Do they change most?

    Against the unpainted input, the rest of any object under the paint would change too. Flat
    colours would not do either, as a real encoder uses flat patches for global information.
    """
    layout, last = plain.layout, plain.layout.tiles[-1]
    # Off every axis of symmetry, and clear of any padding.
    top, left = last.rows // 2, last.columns // 8
    # Enough tokens that one stray among them cannot decide the verdict.
    height, width = max(2, 3 * last.rows // 8), max(3, 3 * last.columns // 8)
    box = last.span(top, left, min(last.rows, top + height), min(last.columns, left + width))
    box = layout.shown_part(box, plain.sample.media.size_of(last.frame))
    family, frames = plain.family, (last.frame, *last.later_frames)

    def features_with(seed: int) -> Tensor:
        visuals = _painted(visuals_of(plain.family, plain.sample), frames, box, seed)
        part = family.prepared(visuals, family.process(visuals))
        part = replace(part, crops=[crop.by_content() for crop in part.crops])  # the rest is cached
        return replace(plain.vision, parts=[part]).assembled(lambda crop: crop.features).float()

    # By angle: a few tokens are so long that they would lead any list by distance.
    change = (1 - torch.cosine_similarity(features_with(0), features_with(1))).cpu().numpy()

    boxes = np.array([place.box for place in layout.places])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    under = ((centres > box[:2]) & (centres < box[2:])).all(axis=1)
    found = count = 0
    for tile, tokens in zip(layout.tiles, layout.token_ranges, strict=True):
        if tile.frame == last.frame:
            count += (covered := int(under[tokens].sum()))
            found += int(under[tokens][np.argsort(-change[tokens])[: 2 * covered]].sum())
    return (
        count > 0 and found >= _LEAST_FOUND * count,
        f"{found} of {count} painted tokens changed most",
    )


def _painted(visuals: Visuals, frames: tuple[int, ...], box: Box, seed: int) -> Visuals:
    # The box is in the source, and the frames may be cropped out of that.
    left, top, right, bottom = map(round, np.subtract(box, visuals.box[:2] * 2))
    cells = 255 * np.random.default_rng(seed).integers(2, size=(_PATTERN_CELLS, _PATTERN_CELLS, 3))
    size = right - left, bottom - top
    pattern = np.asarray(
        Image.fromarray(cells.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
    )
    pixels = [frame.copy() for frame in visuals.frames]
    for frame in frames:
        pixels[visuals.indices.index(frame)][top:bottom, left:right] = pattern
    return replace(visuals, frames=pixels)
