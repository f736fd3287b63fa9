"""Uniform selection: an even lattice that ignores the content."""

import math
from collections import Counter
from dataclasses import dataclass

from prunescope.core.layout import Tile
from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import layer_knob
from prunescope.methods.framework.selection import spread
from prunescope.methods.framework.signals import Signals


@dataclass(frozen=True)
class Uniform(Method):
    name = "uniform"
    title = "Uniform"
    summary = "Shares the budget evenly among tiles, and keeps an even lattice in each."
    source = "A control."
    control = True
    reads = ()

    layer: int = layer_knob(0)

    def select(self, signals: Signals, keep: int) -> Selection:
        layout = signals.layout
        shares = Counter(layout.places[token].tile for token in spread(keep, len(layout)))
        kept = [
            layout.token_ranges[tile][offset]
            for tile, share in shares.items()
            for offset in _lattice(layout.tiles[tile], share)
        ]
        return Selection.keeping(kept, len(layout))


def _lattice(tile: Tile, count: int) -> list[int]:
    # A plain stride would alias: every eighth token of an 8 x 8 grid is one column.
    balanced = round(math.sqrt(count * tile.rows / tile.columns))
    row_count = min(max(balanced, math.ceil(count / tile.columns)), tile.rows, count)
    rows = spread(row_count, tile.rows)
    per_row = Counter(rows[row] for row in spread(count, row_count))
    return [
        row * tile.columns + column
        for row, share in per_row.items()
        for column in spread(share, tile.columns)
    ]
