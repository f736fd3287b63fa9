"""Short passes over one tile that show where the model attends, and the window that they place."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from prunescope.core.conversation import single_turn
from prunescope.core.layout import Box, TokenLayout
from prunescope.core.progress import Progress
from prunescope.core.selection import DROPPED, CloserGlances, Selection
from prunescope.engine.cache import GlanceKey
from prunescope.engine.hooks import Prefill, PromptState, Stop, Survivors
from prunescope.engine.prompt import Prompt
from prunescope.engine.vision import Vision
from prunescope.media.sampling import Sample
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.contract import checked_ranking
from prunescope.methods.framework.recipe import ResolvedRecipe
from prunescope.methods.framework.selection import drawn_on
from prunescope.methods.framework.signals import Seen, Signals
from prunescope.models.inputs import PromptInputs

GENERIC_QUESTION = "Write a general description of the image."
_FIRST_LAYER, _LAST_LAYER = 0.4, 0.8  # as shares of the layers that have attention
_ROWS_AT_ONCE = 256
_LARGEST_WINDOW = 8  # tiles a side


@dataclass(frozen=True)
class Glimpse:
    """A glance, with the work that it took."""

    seen: Seen
    passes: list[list[int]]
    """For each pass of the language model: its length in each layer that ran."""
    patches: tuple[int, ...]
    """In each encoder block."""


def middle_attention(
    vision: Vision, inputs: PromptInputs, rows: Tensor, bias: Tensor | None = None, **options: Any
) -> Tensor:
    """len(rows) x N: their attention to the visual tokens, over all heads of the middle layers."""
    language, layers = vision.family.language, _middle_layers(vision)
    total = torch.zeros(len(rows), len(inputs.visual))

    def read(state: PromptState) -> PromptState:
        vision.context.pause()
        if state.layer in layers:
            attention = state.attention(language)
            parts = (attention.weights(some).mean(dim=0) for some in rows.split(_ROWS_AT_ONCE))
            total.add_(torch.cat([part[:, inputs.visual].cpu() for part in parts]))
        if state.layer == layers[-1]:
            raise Stop
        return state

    survivors = Survivors(torch.arange(len(inputs.ids)), inputs.visual, bias)
    with suppress(Stop), Prefill(language, [survivors], read).running():
        vision.family.forward(inputs, use_cache=False, **options)
    return total / len(layers)


def _middle_layers(vision: Vision) -> list[int]:
    layers = list(vision.family.language.attentions)
    return layers[int(_FIRST_LAYER * len(layers)) : math.ceil(round(_LAST_LAYER * len(layers), 6))]


def glance_at(vision: Vision, question: str) -> Glimpse:
    """Glance at a picture's overview tile, or at its only one.

    The tile's encoding is the one that a run goes on to use. The rest counts as selection.
    """
    index = next((at for at, crop in enumerate(vision.raw_crops) if crop.tile.overview), 0)
    vision.crop(index, alone=True)  # first, so that its time is not stored as part of the glance
    key = GlanceKey(vision.keys[index], question)
    return vision.context.cached(key, partial(_glance, vision, index, question))


def _glance(vision: Vision, index: int, question: str) -> Glimpse:
    family, crop, tile = vision.family, vision.crop(index), vision.raw_crops[index].tile
    vision.context.monitor.report(Progress("Glancing"))
    picture = vision.placeholders
    if family.has_overview:
        picture = [[family.overview_placeholder(len(tile))]]
    with vision.context.step("select"):
        asked, generic = (
            family.prompt_ids(picture, single_turn(text)) for text in (question, GENERIC_QUESTION)
        )
        if family.has_overview:
            rows, length = _in_one_pass(vision, crop.tokens, asked, generic)
            lengths = [length]
        else:  # its positions or its recurrent layers would not keep two questions apart
            prompts = (Prompt(vision, ids, "", torch.arange(len(ids))) for ids in (asked, generic))
            rows = torch.cat(
                [middle_attention(vision, one.inputs, one.rows[-1:]) for one in prompts]
            )
            lengths = [len(asked), len(generic)]
    passes = [[length] * (_middle_layers(vision)[-1] + 1) for length in lengths]
    return Glimpse(Seen(tile, rows[:, : len(tile)]), passes, crop.rows_per_block)


def _in_one_pass(
    vision: Vision, tokens: Tensor, asked: Tensor, generic: Tensor
) -> tuple[Tensor, int]:
    """Both questions follow the tile in one sequence, and neither sees the other."""
    visual = vision.family.placeholder_rows(asked)
    shared = int(visual[-1]) + 1
    ids = torch.cat([asked, generic[shared:]])
    bias = torch.zeros(len(ids), len(ids))
    bias[len(asked) :, shared : len(asked)] = -torch.inf
    positions = torch.cat([torch.arange(len(asked)), torch.arange(shared, len(generic))])
    rows = middle_attention(
        vision,
        PromptInputs(ids, visual, tokens),
        torch.tensor([len(asked), len(ids)]) - 1,
        bias,
        position_ids=positions[None].to(vision.family.device),
    )
    return rows, len(ids)


def glance_within(prompt: Prompt, box: Box) -> Glimpse:
    """Glance at one region of the prompt's picture, shrunk to a tile."""
    vision = prompt.vision
    assert vision.sample
    left, top, right, bottom = vision.sample.box
    x0, y0 = max(left, math.floor(box[0])), max(top, math.floor(box[1]))
    x1, y1 = min(right, math.ceil(box[2])), min(bottom, math.ceil(box[3]))
    sample = replace(vision.sample, tiles=1, crop=(x0, y0, x1, y1))
    own = glance_at(Vision.of(vision.family, sample, vision.plan, vision.context), prompt.question)
    return replace(own, seen=Seen(replace(own.seen.tile, box=box), own.seen.rows))


def shares_of(glances: Sequence[Seen]) -> list[list[float]]:
    """Each token's attention beyond the generic question's, from 0 to 1 at the peak of all."""
    excess = [(seen.rows[0] - seen.rows[1]).relu() for seen in glances]
    peak = max(1e-12, *(float(values.max()) for values in excess))
    return [(values / peak).tolist() for values in excess]


@dataclass(frozen=True)
class Window:
    """A run on a small copy of a picture and one window of it, drawn on its own tokens."""

    prompt: Prompt
    glimpse: Glimpse
    full: TokenLayout

    @staticmethod
    def planned(small: Vision, full: Vision, keep: int) -> Vision:
        """``small`` and a window that is yet to be placed, with about ``keep`` tokens in all."""
        assert small.sample
        x0, y0, x1, y1 = small.sample.box
        width, height, size = x1 - x0, y1 - y0, len(small.layout)
        # A model that reads every picture at one size gains only by a window, and is trimmed.
        if keep <= size < len(full.layout):
            return small
        side = min(math.sqrt(width * height * size / len(full.layout)), max(width, height) / 2)
        aside, options = replace(small, context=small.context.untimed()), []
        for tiles in range(1, _LARGEST_WINDOW + 1):
            edge = math.ceil(tiles * side)
            box = x0, y0, x0 + min(width, edge), y0 + min(height, edge)
            options.append(aside.with_window(replace(small.sample, tiles=tiles, crop=box)))
            if len(options[-1].layout) >= keep or edge + side >= max(width, height):
                break
        nearest = min(options, key=lambda option: abs(len(option.layout) - keep))
        return replace(nearest, context=small.context)

    @classmethod
    def placed(
        cls, planned: Prompt, full: TokenLayout, recipe: ResolvedRecipe, keep: int
    ) -> "Window":
        """Centred on the detail that the method ranks first, and trimmed to ``keep`` tokens."""
        vision = planned.vision
        assert vision.sample
        small = Vision.of(vision.family, vision.sample, vision.plan, vision.context)
        glimpse = glance_at(small, planned.question)
        with vision.context.step("select"):
            centres = _detail_by_rank(recipe.method, glimpse.seen, full)
        if vision.window:
            vision = small.with_window(_centred(vision.window, vision.sample, centres[0]))
        with vision.context.step("select"):
            ranks = torch.cdist(_centres(vision.layout), centres).argmin(dim=1)
            kept = _trimmed(ranks, len(vision.parts[0].layout), keep)
        prompt = replace(planned, vision=vision).only(kept, range(len(ranks)), recipe.positions)
        return cls(prompt, glimpse, full)

    def selection(self) -> Selection:
        """The selection on the whole picture. What lies under no token that goes on is dropped."""
        vision, seen = self.prompt.vision, self.glimpse.seen
        places = torch.tensor([(place.frame, *place.box) for place in vision.kept_layout.places])
        nearest = drawn_on(self.full, places)
        centres = _centres(self.full)[:, None]
        covered = ((centres >= places[:, 1:3]) & (centres <= places[:, 3:])).all(dim=2).any(dim=1)
        owner = [
            into if into == token or covered[token] else DROPPED
            for token, into in enumerate(nearest.owner)
        ]
        window = vision.window.box if vision.window else None
        steps = CloserGlances([seen.tile], shares_of([seen]), window)
        return replace(Selection.averaging(owner), annotations=(steps,))


def _centres(layout: TokenLayout) -> Tensor:
    boxes = torch.tensor([place.box for place in layout.places], dtype=torch.float32)
    return boxes.view(-1, 2, 2).mean(dim=1)


def _detail_by_rank(method: Method, seen: Seen, full: TokenLayout) -> Tensor:
    """The centres of the picture's detail tokens, as the method ranks them after this glance."""
    detail = [tile for tile in full.tiles if not tile.overview]
    layout = replace(full, tiles=(replace(seen.tile, overview=True), *detail))
    order = checked_ranking(method, Signals(layout, {"overview_attention": seen.rows})).order
    return _centres(layout)[[token for token in order if token >= len(seen.tile)]]


def _centred(window: Sample, whole: Sample, centre: Tensor) -> Sample:
    """The window moved as near to ``centre`` as the picture's edges allow."""
    width, height = window.box[2] - window.box[0], window.box[3] - window.box[1]
    left, top, right, bottom = whole.box
    x = min(max(left, round(float(centre[0]) - width / 2)), right - width)
    y = min(max(top, round(float(centre[1]) - height / 2)), bottom - height)
    return replace(window, crop=(x, y, x + width, y + height))


def _trimmed(ranks: Tensor, copy: int, keep: int) -> list[int]:
    """The best ``keep`` tokens. The first ``copy`` are the small copy's, and get half at least."""
    in_window = min(len(ranks) - copy, max(keep - copy, keep // 2))
    of_copy, of_window = (part.argsort(stable=True) for part in (ranks[:copy], ranks[copy:]))
    return sorted([*of_copy[: keep - in_window].tolist(), *(copy + of_window[:in_window]).tolist()])
