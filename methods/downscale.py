"""The control that gives the model a smaller input, and prunes nothing."""

from dataclasses import dataclass

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.selection import drawn_on
from prunescope.methods.framework.signals import Signals


@dataclass(frozen=True)
class Downscale(Method):
    """The model runs on the smaller input. The Selection only shows that on the full one."""

    name = "downscale"
    title = "Downscale"
    summary = (
        "Encodes fewer tiles or frames, as many as come nearest to the budget. "
        "Unlike pruning, this saves encoder time too."
    )
    source = "A control. Each token is drawn at the nearest token of the full input."
    control = True
    reads = ("smaller_input",)
    needs_all_tokens = True
    exact = False

    def select(self, signals: Signals, keep: int) -> Selection:
        return drawn_on(signals.layout, signals["smaller_input"])
