"""Tells a file's format from its first bytes, because names are often wrong or missing."""

import re
import zlib
from pathlib import Path
from typing import IO, Literal, get_args

ScanFormat = Literal["nifti", "nrrd", "metaimage", "mgh", "minc", "parrec", "afni"]
Format = ScanFormat | Literal["picture", "pdf", "video", "dicom", "array", "zip", "tar", "archive"]

SCAN_FORMATS: tuple[Format, ...] = get_args(ScanFormat)
"""Those that hold one grid of voxels, which may be a scan or a mask."""
_GZIP = b"\x1f\x8b\x08"
_HEAD_BYTES = 1024
# The first match wins: a DICOM preamble may be a TIFF header, and a HEIC photo starts like an MP4.
_SIGNATURES: list[tuple[Format, bytes]] = [
    ("dicom", rb".{128}DICM"),
    ("tar", rb".{257}ustar|BZh[1-9]1AY&SY|\xfd7zXZ\0"),
    ("array", rb"\x93NUMPY"),
    ("nifti", rb".{344}n[+i]1\0|....n[+i]2\0|\x5c\x01\0\0|\0\0\x01\x5c"),
    ("nrrd", rb"NRRD"),
    ("metaimage", rb"\s*(\w+\s*=.*\n\s*)?NDims\s*="),
    ("mgh", rb"\0\0\0\x01(\0...){4}\0\0\0[\0\x01\x03\x04\x0a]....(\0[\0\x01]|\xff\xff)"),
    ("minc", rb"CDF[\x01\x02].*[xyz]space"),
    ("parrec", rb"# === DATA DESCRIPTION FILE"),
    ("afni", rb"\s*type\s*=\s*(string|integer|float)-attribute"),
    ("zip", rb"PK\x03\x04|PK\x05\x06"),
    ("archive", rb"7z\xbc\xaf|Rar!"),
    ("picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM.{12}[\x0c-\x7c]\0\0\0"),
    ("picture", rb"II[*+]\0|MM\0[*+]|P[1-6f]\s+[#\d]|\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    ("picture", rb"....ftyp(avi[fs]|hei[cmsx]|hev[cx]|m[is]f1)"),
    ("video", rb"....(ftyp|moov|mdat)|\0...(free|wide|skip)"),  # MP4 and QuickTime
    ("video", rb"\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|OggS|0&\xb2u"),  # Matroska ... ASF
    ("video", rb"\0\0\x01\xba|(....)?G[\0-\x7f](.{186}(....)?G.){4}"),  # MPEG streams
    ("pdf", rb".*%PDF-\d"),  # mailers and servers may put something before it
    ("dicom", rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)"),  # old files start with their tags
]
_READ_GZIPPED = ("nifti", "mgh", "minc", "dicom", "tar")
_UNREAD = {
    "ECAT": rb"MATRIX7",
    "GIFTI": rb"<\?xml.*<(!DOCTYPE )?GIFTI",
    "MINC 2 or other HDF5": rb"\x89HDF",
    "Interfile": rb"!INTERFILE",
}


def unread_format(path: Path) -> str | None:
    """The name of a format that is known, but has no reader."""
    head = read_head(path)
    return next((name for name, start in _UNREAD.items() if re.match(start, head, re.DOTALL)), None)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP)) == _GZIP


def read_head(path: Path) -> bytes:
    """The first bytes of the content, unpacked if the file is gzipped."""
    with path.open("rb") as file:
        return _head_of(file)[0]


def sniff(path: Path) -> Format | None:
    with path.open("rb") as file:
        return sniff_stream(file)


def sniff_stream(file: IO[bytes]) -> Format | None:
    head, packed = _head_of(file)
    for found, signature in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return "archive" if packed and found not in _READ_GZIPPED else found
    return None


def _head_of(file: IO[bytes]) -> tuple[bytes, bool]:
    head = file.read(8 * _HEAD_BYTES)
    if head.startswith(_GZIP):
        try:
            return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES), True
        except zlib.error:
            pass
    return head[:_HEAD_BYTES], False
