"""Collects forms, and the byte-level helpers that build them."""

import io
import struct
import zipfile
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Form:
    """``expect`` is "refuse", "opens", or "same" as ``reference`` to within ``tolerance``."""

    name: str
    kind: str
    content: bytes | dict[str, bytes]
    why: str
    expect: str
    tolerance: float
    reference: "Form | None"

    def write(self, folder):
        return write(folder / self.name, self.content)


class Forms(dict):
    """The forms of one kind, by name. Each is compared with the last one named "reference..."."""

    def __init__(self, kind):
        self.kind, self._reference = kind, None

    def add(self, name, content, why, expect="same", tolerance=0):
        self[name] = Form(name, self.kind, content, why, expect, tolerance, self._reference)
        if name.startswith("reference"):
            self._reference = self[name] = replace(self[name], expect="opens", reference=None)


def write(path, content):
    """A file, or for a dict a folder."""
    for member, data in (content if isinstance(content, dict) else {"": content}).items():
        (path / member).parent.mkdir(parents=True, exist_ok=True)
        (path / member).write_bytes(data)
    return path


def zip_bytes(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def patched(data, offset, fmt, *values):
    struct.pack_into(fmt, changed := bytearray(data), offset, *values)
    return bytes(changed)
