"""Tells a file's format from its content, because names are often wrong or missing."""

import re
import zlib
from pathlib import Path
from typing import Literal

from PIL import Image, UnidentifiedImageError

from prunescope.media import picture

Format = Literal["picture", "clip", "nifti", "nrrd", "metaimage", "dicom", "zip"]

_HEAD_BYTES = 1024
_CLIP_SIGNATURE = re.compile(
    rb"....(ftyp|moov|mdat|free|wide|skip)"  # MP4 and QuickTime
    rb"|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|OggS|0&\xb2u"  # Matroska, AVI, Flash, Ogg, ASF
    rb"|\x00\x00\x01\xba|(....)?G.{187}(....)?G.{187}(....)?G",  # MPEG programme and transport
    re.DOTALL,
)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read_head(path: Path) -> bytes:
    """The first bytes of the content, unpacked if the file is gzipped."""
    with path.open("rb") as file:
        head = file.read(8 * _HEAD_BYTES)
    if is_gzipped(path):
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    return head[:_HEAD_BYTES]


def sniff(path: Path) -> Format | None:
    head = read_head(path)
    if head[344:348] == b"n+1\0" or head[4:8] == b"n+2\0":
        return "nifti"
    if is_gzipped(path):
        return None
    if head[128:132] == b"DICM" or re.match(rb"[\x02\x08]\x00[\x00-\x20]\x00", head):
        return "dicom"
    if head.startswith(b"NRRD"):
        return "nrrd"
    if re.match(rb"\s*\w+\s*=", head) and re.search(rb"^\s*NDims\s*=", head, re.MULTILINE):
        return "metaimage"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    try:
        with Image.open(path, formats=picture.FORMATS) as image:
            moving = image.format in ("GIF", "PNG") and getattr(image, "is_animated", False)
            return "clip" if moving else "picture"
    except UnidentifiedImageError:
        return "clip" if _CLIP_SIGNATURE.match(head) else None
