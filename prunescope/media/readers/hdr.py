"""Tone mapping: colours of a high dynamic range, as an ordinary screen and a model expect them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from prunescope.media.base import Pixels

PQ, HLG = HDR_TRANSFERS = 16, 18  # as H.273 numbers them
TONE_MAPPED = "The colours are HDR, and were tone-mapped to sRGB."

_WHITE_NITS = 203  # of a sheet of paper, by BT.2408
_KNEE = 0.5  # of white: darker colours are left as they are
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(stored: NDArray[Any], transfer: int) -> Pixels:
    """H x W x 3 unsigned integers in BT.2100, as sRGB. Highlights are compressed, never clipped."""
    signals = np.linspace(0, 1, np.iinfo(stored.dtype).max + 1)
    light = (_pq if transfer == PQ else _hlg)(signals).astype(np.float32)[stored]
    if transfer == HLG:  # scene light, for a screen of 1,000 nits
        light *= 1000 * (light @ _LUMINANCE)[..., None] ** 0.2
    light = (light @ _BT2020_TO_SRGB.T / _WHITE_NITS).clip(0)
    # One factor for all three channels keeps the hue.
    over = (np.maximum.reduce(list(np.moveaxis(light, 2, 0))) - _KNEE).clip(0)[..., None]
    light *= (_KNEE + over / (1 + over / (1 - _KNEE))) / (_KNEE + over)
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray((255 * srgb).round(), np.uint8)


def _pq(signals: NDArray[Any]) -> NDArray[Any]:
    """Nits."""
    power = signals ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _hlg(signals: NDArray[Any]) -> NDArray[Any]:
    """Scene light, from 0 to 1."""
    bright = (np.exp((signals - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(np.where(signals <= 0.5, signals**2 / 3, bright))
