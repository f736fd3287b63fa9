"""Pictures and animations, through Pillow: upright, in sRGB, and on white where transparent."""

import io
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence

from prunescope.core import limits
from prunescope.core.errors import InputError, one_line
from prunescope.core.files import hash_file
from prunescope.core.windows import Window, grey_levels
from prunescope.media.base import Picture, Pixels
from prunescope.media.clip import Clip
from prunescope.media.readers.hdr import HDR_TRANSFERS, TONE_MAPPED, tone_map

pillow_heif.register_heif_opener()

_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000")
_BAND_PIXELS = 2**22  # converted at a time, so that a huge photo is not copied whole at each step
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}
_TRANSPOSING = (5, 6, 7, 8)  # among EXIF's orientations
_MOST_UNEVEN = 4.2  # a fax's resolutions differ by up to this, and a larger ratio is a slip
_limit_lock = threading.RLock()

_UNTIMED_MILLISECONDS = 100  # as browsers show a frame that states no duration


@contextmanager
def our_pixel_limit(name: str) -> Iterator[None]:
    """Pillow's own limit is a global, and is lower than a large photo."""
    with _limit_lock:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, limits.PIXELS.value
        try:
            yield
        except Image.DecompressionBombError as error:
            raise limits.PIXELS.refusal(f"{name!r} has far too many pixels") from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def open_image(path: Path) -> Image.Image:
    """Reads the header alone. Call it, and decode, inside `our_pixel_limit`."""
    image = Image.open(path, formats=_FORMATS)
    try:
        limits.PIXELS.check(image.width * image.height, f"{path.name!r} has")
        limits.require_memory(8 * image.width * image.height, path.name)
        in_native_order(image)
    except BaseException:
        image.close()
        raise
    return image


def in_native_order(image: Image.Image) -> None:
    """libtiff unpacks to this machine's byte order, and Pillow would swap these types again."""
    tiles = getattr(image, "tile", [])
    for at, tile in enumerate(tiles):
        if tile.codec_name == "libtiff" and tile.args[0] in _NATIVE:
            tiles[at] = tile._replace(args=(_NATIVE[tile.args[0]], *tile.args[1:]))


def read_picture(image: Image.Image, name: str, longest: int | None = None) -> Picture:
    """Convert an image, shrinking it by a whole factor to no less than any ``longest``."""
    notes = []
    factor = max(1, max(image.size) // longest) if longest else 1
    if image.format in ("TIFF", "HEIF") and (pages := getattr(image, "n_frames", 1)) > 1:
        notes.append(f"The file holds {pages} pictures, and only one is shown.")
    pixel_aspect = _pixel_aspect(image)
    transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        grey = np.asarray(image)
        pixels = grey_picture(grey, window := own_range(grey), factor)
        notes.append(about_stretching(window))
    elif transfer in HDR_TRANSFERS:
        stored = np.asarray(image.convert("RGB"))
        pixels = _by_bands(stored.shape[:2], lambda rows: tone_map(stored[rows], transfer), factor)
        notes.append(TONE_MAPPED)
    else:
        pixels = in_srgb(image, notes, factor)
    return Picture(pixels, name, notes, pixel_aspect, image.size)


def _pixel_aspect(image: Image.Image) -> float:
    """Of the upright picture, by the resolution that its file states, as a fax does."""
    across, down = map(float, image.info.get("dpi") or (1, 1))
    if image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSING:
        across, down = down, across
    # A picture that was changed in memory has no format, and may keep a resolution that is stale.
    plausible = 1.01 * min(across, down) < max(across, down) <= _MOST_UNEVEN * min(across, down)
    return down / across if image.format and plausible else 1


def read_image(image: Image.Image) -> Picture:
    """Convert a caller's own image, which is left as it is."""
    name = Path(str(getattr(image, "filename", ""))).name or "image"
    if not image.width * image.height:
        raise InputError(f"{name!r} has no pixels.")
    limits.PIXELS.check(image.width * image.height, f"{name!r} has")
    with our_pixel_limit(name):
        own = image.copy()
        own.format = image.format
        picture = read_picture(own, name)
    if (count := getattr(image, "n_frames", 1)) > 1:
        picture.notes.append(f"The image has {count} frames, and only its current one is shown.")
    return picture


def own_range(grey: NDArray[Any]) -> Window:
    known = grey[np.isfinite(grey)] if grey.dtype.kind == "f" else grey
    low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
    return (low, high) if low < high else (min(0, low), max(1, high))


def about_stretching(window: Window) -> str:
    return "Values from {:g} to {:g} were stretched over the grey levels.".format(*window)


def grey_picture(grey: NDArray[Any], window: Window, factor: int = 1) -> Pixels:
    return _by_bands(grey.shape, lambda rows: grey_levels(grey[rows], window)[..., None], factor)


def in_srgb(image: Image.Image, notes: list[str], factor: int = 1) -> Pixels:
    """A profile that cannot be used adds to ``notes``."""
    colours = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}.get(image.mode, "RGB")
    transform = None
    if profile := image.info.get("icc_profile"):
        try:
            srgb = ImageCms.createProfile("sRGB")
            transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, colours, "RGB")
        except ImageCms.PyCMSError:
            notes.append("The colour profile cannot be used, so sRGB is assumed.")

    def convert(rows: slice) -> Pixels:
        band = image.crop((0, rows.start, image.width, rows.stop))
        alpha = None
        if band.has_transparency_data:
            band = band.convert("RGBA")
            alpha = band.getchannel("A")
        band = transform.apply(band.convert(colours)) if transform else band.convert("RGB")
        if alpha:  # what hides beneath is often black
            band = Image.composite(band, Image.new("RGB", band.size, "white"), alpha)
        return np.asarray(band)

    return _by_bands((image.height, image.width), convert, factor)


def _by_bands(shape: tuple[int, ...], convert: Callable[[slice], Pixels], factor: int) -> Pixels:
    height, width = shape
    pixels = np.empty((math.ceil(height / factor), math.ceil(width / factor), 3), np.uint8)
    for top in range(0, height, step := factor * max(1, _BAND_PIXELS // (width * factor))):
        band = convert(slice(top, min(height, top + step)))
        if factor > 1:
            colours = np.broadcast_to(band, (*band.shape[:2], 3))
            band = np.asarray(Image.fromarray(colours).reduce(factor))
        pixels[top // factor :][: len(band)] = band
    return pixels


def is_animation(image: Image.Image) -> bool:
    """A JPEG or TIFF of several pictures also calls itself animated."""
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


class Animation(Clip):
    def __init__(self, image: Image.Image, path: Path) -> None:
        """Keeps ``image`` open."""
        self._image, self._path = image, path.resolve()
        count = getattr(image, "n_frames", 1)
        limits.VOXELS.check(count * image.width * image.height, f"The frames of {path.name!r} have")
        lengths = []
        for frame in ImageSequence.Iterator(image):
            frame.load()
            lengths.append((frame.info.get("duration") or _UNTIMED_MILLISECONDS) / 1000)
        if len(lengths) < count:
            raise InputError(f"{path.name!r} is cut off: some of its frames are missing.")
        *timestamps, duration = accumulate(lengths, initial=0.0)
        super().__init__(path.name, image.size, timestamps, duration, hash_file(path), [])

    def __del__(self) -> None:
        self._image.close()

    def _frame(self, index: int) -> Pixels:
        with our_pixel_limit(self.name):  # its lock also keeps two threads from seeking at once
            try:
                if index < self._image.tell():  # Pillow cannot rewind a PNG from every frame
                    self._image.close()
                    self._image = open_image(self._path)
                self._image.seek(index)
                return in_srgb(self._image, [])
            except (OSError, EOFError, SyntaxError, ValueError) as error:
                raise InputError(f"Cannot decode {self.name!r}: {one_line(error)}.") from error
