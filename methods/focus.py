"""Focus: glances at ever finer scales decide which detail is encoded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from prunescope.core.layout import Box, Tile, TokenLayout
from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, best_first
from prunescope.methods.framework.knobs import choice_knob, knob
from prunescope.methods.framework.signals import Seen, Signal, Signals

# How many times finer than a glance the detail must be, along one axis, to look closer at all;
# and along an axis, to halve that axis.
_TOO_COARSE, _WORTH_HALVING = 3.5, 2.5
# Most closer glances hold nothing that was asked for, and what is left of theirs must not win.
_CLOSER_CONTRAST = 1.5


@dataclass(frozen=True)
class Focus(Method):
    name = "focus"
    title = "Focus"
    summary = (
        "Glances at the picture with the question, in steps from coarse to fine, and then encodes "
        "only the detail that the model attended to. The budget includes the glances' tokens."
    )
    source = (
        "Our own method. Its nearest relative is ViCrop, which adds a crop where the model attends."
    )
    revision = 2
    suits = ("image",)
    before_encoder = True
    nested = True
    score_meaning = "attention in the glance, beyond a generic question's"

    contrast: float = knob(1.0, "How much of a generic question's attention is taken off.", (0, 1))
    neighbours: float = knob(
        0.95, "How far a block's score moves to the best around it, to give it context.", (0, 1)
    )
    ablation: str = choice_knob(
        "random keeps the overview, and takes the detail by a fixed shuffle, with no glance.",
        *("none", "random"),
    )
    closer: bool = knob(True, "Glance at a large picture's quarters too, if the budget allows.")
    window: bool = knob(
        False, "Add one window as a second picture, as on a model with no overview tile."
    )

    @property
    def reads(self) -> tuple[Signal, ...]:
        return () if self.ablation == "random" else ("overview_attention",)

    def next_glance(self, signals: Signals, keep: int) -> Box | None:
        """A whole scale comes before a finer one, as a coarse glance often misses small print."""
        if not (self.closer and self.reads):
            return None
        glances = _glances_in(signals)
        size = len(glances[0].tile)
        if keep < 2.5 * size:  # the overview, this glance, and half as much of detail
            return None
        seen = [glance.tile.box for glance in glances]
        parts = (box for glance in glances for box in _parts_of(glance.tile, signals.layout))
        if not (left := [box for box in parts if box not in seen]):
            return None
        coarsest = [box for box in left if _area(box) > max(map(_area, left)) / 1.5]
        points = _points(signals.layout, glances[0].rows)[4]
        scores = self._attention_at(points, glances)
        return max(coarsest, key=lambda box: float(scores[_inside(points, box)].max()))

    def select(self, signals: Signals, keep: int) -> Selection:
        layout = signals.layout
        overview = torch.tensor([layout.tiles[place.tile].overview for place in layout.places])
        if self.ablation == "random":
            scores = torch.rand(len(layout), generator=torch.Generator().manual_seed(0))
        else:
            glances = _glances_in(signals)
            around = self._attention_at(_points(layout, glances[0].rows), glances)
            scores = around[4].lerp(around.amax(dim=0), self.neighbours)
            scores = scores.masked_scatter(overview, self._excess(glances[0]))
        ranked = best_first(scores)
        order = torch.cat([ranked[overview[ranked]], ranked[~overview[ranked]]])[:keep].tolist()
        return Selection.keeping(order, len(layout), ordered=True, scores=scores.tolist())

    def _excess(self, glance: Seen, stress: float = 1) -> Tensor:
        """Some tokens draw attention whatever is asked. The difference leaves those out."""
        return (glance.rows[0] - stress * self.contrast * glance.rows[1]).cpu()

    def _attention_at(self, points: Tensor, glances: Sequence[Seen]) -> Tensor:
        """For ... x 2 points: the attention there in the finest glance that saw them."""
        whole = glances[0].tile.box
        # A token at the border has no neighbour beyond it.
        points = points.clamp(points.new_tensor(whole[:2]), points.new_tensor(whole[2:]) - 0.01)
        values = _interpolated(self._excess(glances[0]), glances[0].tile, points)
        for glance in glances[1:]:
            finer = _interpolated(self._excess(glance, _CLOSER_CONTRAST), glance.tile, points)
            values = finer.where(_inside(points, glance.tile.box), values)
        return values


def _glances_in(signals: Signals) -> list[Seen]:
    [tile] = (tile for tile in signals.layout.tiles if tile.overview)
    return [Seen(tile, signals["overview_attention"]), *signals.closer]


def _parts_of(tile: Tile, layout: TokenLayout) -> Iterator[Box]:
    """The halves or quarters of a glance, unless the detail is hardly finer than they would be."""
    detail = next(one for one in layout.tiles if not one.overview)
    own, fine = tile.span(0, 0, 1, 1), detail.span(0, 0, 1, 1)
    across, down = ((own[at + 2] - own[at]) / (fine[at + 2] - fine[at]) for at in (0, 1))
    if max(across, down) >= _TOO_COARSE:
        rows, columns = 1 + (down >= _WORTH_HALVING), 1 + (across >= _WORTH_HALVING)
        yield from Tile(0, tile.box, rows, columns).boxes()


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _points(layout: TokenLayout, like: Tensor) -> Tensor:
    """9 x N x 2: the centres of the 3 x 3 tokens around each token. Row 4 has its own."""
    corners = torch.tensor([place.box for place in layout.places], dtype=like.dtype).view(-1, 2, 2)
    steps = corners.new_tensor([*product((-1, 0, 1), repeat=2)])[:, None]
    return corners.mean(dim=1) + steps * corners.diff(dim=1)[:, 0]


def _inside(points: Tensor, box: Box) -> Tensor:
    corners = points.new_tensor(box)
    return ((points >= corners[:2]) & (points < corners[2:])).all(dim=-1)


def _interpolated(values: Tensor, tile: Tile, points: Tensor) -> Tensor:
    """``values`` on the tile's grid, at ... x 2 points."""
    low, high = points.new_tensor(tile.box).view(2, 2)
    places = (2 * (points - low) / (high - low) - 1).view(1, 1, -1, 2)
    grid = values.view(1, 1, tile.rows, tile.columns)
    found = grid_sample(grid, places, padding_mode="border", align_corners=False)
    return found.view(points.shape[:-1])
