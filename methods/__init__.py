"""One file for each method: tensors in, a Selection out.

The names in ``__all__`` are what a plug-in needs; docs/plugins.md describes them.
"""

from prunescope.methods.base import Method, ScoringMethod
from prunescope.methods.knobs import knob
from prunescope.methods.registry import load_plugin, register
from prunescope.methods.signals import Signals
from prunescope.selection import Selection

__all__ = ["Method", "ScoringMethod", "Selection", "Signals", "knob", "load_plugin", "register"]
