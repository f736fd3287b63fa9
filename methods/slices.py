"""The control that keeps whole frames or slices."""

from dataclasses import dataclass

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.selection import spread
from prunescope.methods.framework.signals import Signals


@dataclass(frozen=True)
class Slices(Method):
    name = "slices"
    title = "Whole slices"
    summary = "Keeps whole frames or slices, evenly spaced, as many as come nearest to the budget."
    source = "A control. All frames are still encoded."
    control = True
    reads = ()
    needs_all_tokens = True
    suits = ("video", "volume")
    exact = False

    def select(self, signals: Signals, keep: int) -> Selection:
        layout = signals.layout
        frames = layout.frame_ranges
        chosen = spread(max(1, round(keep / len(frames[0]))), len(frames))
        return Selection.keeping((token for at in chosen for token in frames[at]), len(layout))
