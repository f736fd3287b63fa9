"""Labels on an input's grid: from files, arrays or points."""

from prunescope.media.masks.loading import load_mask, load_with_mask
from prunescope.media.masks.marks import with_events, with_points
from prunescope.media.masks.mask import Mask

__all__ = ["Mask", "load_mask", "load_with_mask", "with_events", "with_points"]
