"""Still pictures."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from skimage.exposure import rescale_intensity

from prunescope.media.base import Media, Pixels, hash_array

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000")


class Picture(Media):
    kind = "image"

    def __init__(self, pixels: Pixels, name: str, notes: list[str] | None = None) -> None:
        self._pixels = pixels
        self.name = name
        self.notes = notes or []

    def __len__(self) -> int:
        return 1

    @property
    def size(self) -> tuple[int, int]:
        return self._pixels.shape[1], self._pixels.shape[0]

    @cached_property
    def fingerprint(self) -> str:
        return hash_array(self._pixels)

    def _frame(self, index: int) -> Pixels:
        return self._pixels.copy()


def read_picture(path: Path) -> Picture:
    with Image.open(path, formats=FORMATS) as stored:
        upright = ImageOps.exif_transpose(stored)
    if upright.mode.startswith(("I", "F")):
        return stretched_picture(np.asarray(upright), path.name)
    return Picture(on_white(upright), path.name)


def stretched_picture(grey: NDArray[Any], name: str) -> Picture:
    """A grey picture of more than 8 bits, with its own range spread from black to white."""
    grey = np.nan_to_num(grey.astype(np.float32), posinf=0, neginf=0)
    levels = rescale_intensity(grey, out_range=(0.0, 255.0)).round().astype(np.uint8)
    note = f"Values from {grey.min():g} to {grey.max():g} were stretched from black to white."
    return Picture(np.dstack([levels] * 3), name, [note])


def on_white(image: Image.Image) -> Pixels:
    """As RGB, with anything transparent over white: what hides beneath is often black."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))
