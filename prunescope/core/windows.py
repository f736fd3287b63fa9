"""Intensity windows: the range of a scan's values that is spread from black to white."""

import math
import re
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray

from prunescope.core.errors import InputError, unknown

Window = tuple[float, float]
Windowing = Window | Literal["rgb"]

RGB: Final = "rgb"
RGB_WINDOWS: tuple[Window, ...] = ((-1024.0, 1024.0), (-135.0, 215.0), (0.0, 80.0))
"""Red, green and blue, as MedGemma is given a CT: everything, soft tissue, and brain."""

PRESETS: dict[str, Window] = {
    "wide": (-1000.0, 400.0),
    "soft-tissue": (-160.0, 240.0),
    "lung": (-1350.0, 150.0),
    "bone": (-450.0, 1050.0),
    "brain": (0.0, 80.0),
}


_WIDTH_AND_LEVEL = re.compile(
    r"ww?[\s:=]*(\d+\.?\d*)[\s,;/]*w?[lc][\s:=]*([-+]?\d+\.?\d*)", re.IGNORECASE
)


def parse_window(given: str | Window) -> Windowing:
    """A preset's name, text such as ``-160,240`` or ``W400 L40``, or a pair of numbers."""
    if isinstance(given, str) and (found := _WIDTH_AND_LEVEL.fullmatch(given.strip())):
        width, level = map(float, found.groups())
        given = level - width / 2, level + width / 2
    if isinstance(given, str) and not re.search(r"\d", given):
        name = re.sub(r"[\s_]+", "-", given.strip().lower())
        if name not in (*PRESETS, RGB):
            raise unknown("window", given, [*PRESETS, RGB])
        return PRESETS.get(name, RGB)
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"Bad window {given!r:.60}: give a preset, a low and a high value as in -160,240, "
            "or a width and a level as in W400 L40."
        )
    return low, high


def grey_levels(values: NDArray[Any], window: Window) -> NDArray[np.uint8]:
    """NaN is black."""
    low, high = window
    share = (values.astype(np.float64) - low) / (high - low)
    return np.asarray((255 * np.nan_to_num(share.clip(0, 1))).round(), dtype=np.uint8)
