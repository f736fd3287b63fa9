"""Ink: encode only what is not background."""

from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from prunescope.core.layout import TokenPlace
from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals

_QUIET = 0.1  # the share of a page's regions that are taken to be blank, to learn its noise from
_GRAIN, _MOST_GRAIN = 6, 0.3  # in median deviations, which is 4 sigma; and in levels out of 1
_LEAST_INK, _SPECKS, _MOST_SPECKS = 0.001, 4, 0.02  # shares of a region's pixels, and a factor
_SOLID = 0.3  # how far a flat region's colour can be from the paper's, as in a shadow


@dataclass(frozen=True)
class Ink(Method):
    name = "ink"
    title = "Ink"
    summary = "For pages: encodes the overview tile and whatever is not blank. It has no budget."
    source = "Our own method."
    suits = ("image",)
    reads = ("block_pixels",)
    before_encoder = True
    exact = False

    contrast: float = knob(
        0.08, "The least that ink differs from its background, out of 1.", (0, 1)
    )

    margin: int = knob(1, "Blank regions that stay on each side of ink, to end its lines.", (0, 8))
    whole_tiles: bool = knob(False, "Leave out only tiles with no ink. It saves and loses less.")

    def fixed_count(self, total: int) -> int:
        return total

    def select(self, signals: Signals, keep: int) -> Selection:
        layout, pixels = signals.layout, signals["block_pixels"].cpu().unflatten(1, (3, -1))
        places = layout.places
        kept = torch.tensor([layout.tiles[place.tile].overview for place in places])
        for tokens in layout.frame_ranges:  # each page has its own paper and noise
            detail = [token for token in tokens if not layout.tiles[places[token].tile].overview]
            kept[detail] = self.inked(pixels[detail])
            for row in [] if self.whole_tiles else _rows(detail, places):
                beside = max_pool1d(kept[None, row].float(), 2 * self.margin + 1, 1, self.margin)
                kept[row] = beside[0] > 0
            if not kept[tokens].any():  # a blank page is still a page
                kept[tokens[0]] = True
        for tokens in layout.token_ranges if self.whole_tiles else []:
            kept[tokens] = bool(kept[tokens].any())
        return Selection.keeping(kept.nonzero()[:, 0].tolist(), len(layout))

    def inked(self, regions: Tensor) -> Tensor:
        """Which of one page's n x 3 x p ``regions`` are not background."""
        # Each region's own colour is its background, which covers tints, shadows and dark themes.
        colours = regions.median(dim=2).values
        deviations = (regions - colours[..., None]).abs()
        grain = deviations.median(dim=2).values.amax(dim=1).quantile(_QUIET)
        threshold = (_GRAIN * grain).clamp_max(_MOST_GRAIN).clamp_min(self.contrast)
        ink = (deviations.amax(dim=1) > threshold).float().mean(dim=1)
        specks = (_SPECKS * ink.quantile(_QUIET)).clamp_max(_MOST_SPECKS)
        marked = ink > specks + _LEAST_INK
        if marked.all():
            return marked
        paper = colours[~marked].median(dim=0).values
        return marked | ((colours - paper).abs().amax(dim=1) > _SOLID)


def _rows(tokens: list[int], places: list[TokenPlace]) -> list[list[int]]:
    """The tokens of each row of a page, from left to right across its tiles."""

    def top(token: int) -> float:
        return round(places[token].box[1], 1)

    in_order = sorted(tokens, key=lambda token: (top(token), places[token].box[0]))
    return [list(row) for _, row in groupby(in_order, top)]
