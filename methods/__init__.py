"""One file for each method: tensors in, a Selection out.

The names in ``__all__`` are what a plug-in needs; docs/plugins.md describes them.
"""

from prunescope.core.selection import Selection
from prunescope.methods.framework.base import Method, ScoringMethod
from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.registry import load_plugin, register
from prunescope.methods.framework.signals import Signals

__all__ = ["Method", "ScoringMethod", "Selection", "Signals", "knob", "load_plugin", "register"]
