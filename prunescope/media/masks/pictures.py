"""Masks that are pictures: each grey value, palette index or colour is a label."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image, ImageOps

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.masks.labels import MOST_LABELS, NotLabelsError
from prunescope.media.readers.frame_stack import FrameReader, FrameStack
from prunescope.media.stored import Stack, check_shape

_LOSSY = "The mask is a JPEG, so each pixel was given the nearest of its plain shades."
_SOFT = "The mask has smoothed edges, so each pixel was given the nearest of its plain shades."
_NOISE = 40  # the grey levels by which JPEG can miss, near an edge
_MOST_SHADES = 12
_LOWEST_SHADE = 64  # darker greys are class numbers, not something to look at
_BLACK_PAINT = 0x010101  # as 0 is the background
_FRAME_ROW_COLUMN = np.eye(4)[:, [2, 1, 0, 3]]


def picture_stack(stored: Image.Image, name: str, media: Media) -> Stack:
    image = ImageOps.exif_transpose(stored)
    if media.kind == "image" and image.size == media.stored_size:
        image = image.resize(media.size, Image.Resampling.NEAREST)
    image.format = stored.format
    if media.kind == "image" and image.size != media.size:
        raise misfit(name, media)
    return _stack(lambda: [image], (1, 1, image.height, image.width), name)


def frames_stack(pages: FrameStack) -> Stack:
    reader = FrameReader(pages.size)
    shape = len(pages.channels), len(pages.channels[0]), *pages.size[::-1]
    check_shape(shape[1:], pages.name)
    every = [page for channel in pages.channels for page in channel]
    return _stack(lambda: map(reader.read, every), shape, pages.name)


def misfit(name: str, media: Media) -> InputError:
    wanted = "a scan" if media.kind == "volume" else "a {} × {} picture".format(*media.size)
    return InputError(f"The mask {name!r} does not fit {media.name!r}: it must be {wanted}.")


def _stack(images: Callable[[], Iterable[Image.Image]], shape: tuple[int, ...], name: str) -> Stack:
    """The pictures are read twice, so that a colour has one number on all of them."""
    colours, notes = np.zeros(1, np.int32), list[str]()
    for image in images():
        values = _values(image, name, notes)
        if _has_colours(image):
            colours = np.union1d(colours, values)
        if len(colours) > MOST_LABELS + 1:
            raise NotLabelsError(name)
    numbers = _numbers(colours)

    def labels(image: Image.Image) -> NDArray[Any]:
        values = _values(image, name, [])
        return numbers[np.searchsorted(colours, values)] if _has_colours(image) else values

    planes = ((*divmod(at, shape[1]), labels(image)) for at, image in enumerate(images()))
    return Stack(
        name, shape[1:], _FRAME_ROW_COLUMN, planes, shape[0], [*dict.fromkeys(notes)], False
    )


def _numbers(colours: NDArray[Any]) -> NDArray[Any]:
    """Class numbers in three equal channels, or in one, are kept. Colours are counted from 1."""
    channels = np.stack([colours >> 16, colours >> 8 & 255, colours & 255])
    levels = channels.max(axis=0)
    shades = levels[-1] == 255 and levels[1] >= _LOWEST_SHADE
    in_three = (channels == levels).all() and not shades
    in_one = channels.any(axis=1).sum() == 1 and levels[-1] < _LOWEST_SHADE
    return np.asarray(levels if in_three or in_one else np.arange(len(colours)))


def _has_colours(image: Image.Image) -> bool:
    """A palette's indices are labels, unless its background is a transparent one other than 0."""
    if image.mode != "P" or not image.has_transparency_data:
        return len(image.getbands()) > 1
    alpha = np.asarray(image.convert("RGBA"))[..., 3]
    return bool(2 * np.count_nonzero(np.asarray(image)[alpha == 0]) > alpha.size)


def _values(image: Image.Image, name: str, notes: list[str]) -> NDArray[Any]:
    """Stored values, so that palette indices stay labels. A colour is packed into one number."""
    pixels = np.asarray(image.convert("RGBA") if _has_colours(image) else image)
    lossy = image.format in ("JPEG", "MPO")
    # Multiplied by their alpha, colours fade out at a soft edge as they are seen to.
    seen = pixels if pixels.ndim == 2 else np.asarray(Image.fromarray(pixels).convert("RGBa"))
    if lossy or (image.mode != "P" and _has_soft_edges(seen)):
        if (plain := _without_noise(np.atleast_3d(seen))) is not None:
            pixels = plain.reshape(pixels.shape)
            notes.append(_LOSSY if lossy else _SOFT)
        elif lossy:
            raise InputError(
                f"{name!r} is not a mask, or its labels cannot be told from JPEG's noise: "
                "save it as a PNG."
            )
    if pixels.ndim == 2:
        return pixels
    red, green, blue, alpha = pixels.astype(np.int32).transpose(2, 0, 1)
    colours = np.where(alpha > 0, red << 16 | green << 8 | blue, 0)
    black, clear = (colours == 0) & (alpha > 0), np.count_nonzero(alpha == 0)
    # On a transparent layer, black is paint like any other.
    if clear and (clear >= np.count_nonzero(black) or not colours.any()):
        colours[black] = _BLACK_PAINT
    return colours


def _has_soft_edges(pixels: NDArray[Any]) -> bool:
    """Whether most of its shades are only steps on the way between a few plain ones."""
    if pixels.dtype != np.uint8 or pixels.max() < _LOWEST_SHADE:
        return False
    levels = np.atleast_3d(pixels).sum(axis=2, dtype=np.int16)
    low, high = scipy.ndimage.minimum_filter(levels, 3), scipy.ndimage.maximum_filter(levels, 3)
    plain = np.union1d(levels[low == high], levels.max())  # a thin stroke is nowhere flat
    others = ~np.isin(levels, plain)
    # A small label is a peak, and not a step.
    steps = levels[others & (low < levels) & (levels < high)]
    if len(plain) > _MOST_SHADES or 2 * len(steps) <= np.count_nonzero(others):
        return False
    return bool(len(np.unique(steps)) > max(2, len(plain)) and np.ptp(steps) > _NOISE)


def _without_noise(pixels: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """H x W x C, in the few shades that its flat parts have. None if they are not few."""
    spread = scipy.ndimage.morphological_gradient(pixels, (5, 5, 1)).max(axis=2)
    values = pixels.astype(np.int16)
    shades: list[NDArray[Any]] = []
    distance, nearest = np.full(spread.shape, 256, np.int16), np.zeros(spread.shape, np.uint8)
    while len(shades) <= _MOST_SHADES:
        if (flat := (spread <= _NOISE // 2) & (distance > _NOISE)).any():
            some = values[flat][:: 1 + np.count_nonzero(flat) // 10_000]
            found, counts = np.unique(some, axis=0, return_counts=True)
            shade = found[counts.argmax()]
        elif distance.max() > (4 * _NOISE if len(shades) != 1 else _LOWEST_SHADE):
            # A label that is too thin to be flat anywhere.
            shade = values[np.unravel_index(distance.argmax(), distance.shape)]
        else:
            break
        own = np.abs(values - shade).max(axis=2)
        nearest[own < distance] = len(shades)
        distance = np.minimum(distance, own)
        shades.append(shade)
    # A photograph has too many shades, and JPEG's noise is larger than class numbers are.
    faint = 0 < pixels[..., :3].max() <= _NOISE
    if faint or len(shades) > _MOST_SHADES or np.median(distance) > _NOISE / 8:
        return None
    plain = np.array(shades)
    plain = np.select([plain < _NOISE / 2, plain > 255 - _NOISE / 2], [0, 255], plain)
    return np.asarray(plain.astype(np.uint8)[nearest])
