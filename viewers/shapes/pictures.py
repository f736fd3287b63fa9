"""A frame as it is drawn: at its own size, without the padding that an album gives it."""

from PIL import Image

from prunescope.media.base import Media

_THUMBNAIL_HEIGHT = 144


def picture_of(media: Media, frame: int) -> Image.Image:
    width, height = media.size_of(frame)
    return Image.fromarray(media.frame(frame)[:height, :width])


def aspect_of(media: Media, frame: int) -> float:
    """Its true width over its true height."""
    width, height = media.size_of(frame)
    return width / height if media.kind == "album" else media.aspect


def thumbnail_of(media: Media) -> Image.Image:
    """A small picture that stands for an input: its middle frame, or an album's first."""
    frame = 0 if media.kind == "album" else len(media) // 2
    shape = round(_THUMBNAIL_HEIGHT * min(4, max(0.25, aspect_of(media, frame)))), _THUMBNAIL_HEIGHT
    return picture_of(media, frame).resize(shape, Image.Resampling.LANCZOS)
