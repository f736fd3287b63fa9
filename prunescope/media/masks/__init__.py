"""Labels on an input's grid: from files, arrays or points."""

from prunescope.media.masks.events import with_events
from prunescope.media.masks.loading import load_mask, load_with_mask
from prunescope.media.masks.mask import Mask
from prunescope.media.masks.points import with_points

__all__ = ["Mask", "load_mask", "load_with_mask", "with_events", "with_points"]
