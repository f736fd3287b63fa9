"""NRRD and MetaImage, through SimpleITK.

It runs in a subprocess, as on a damaged file its C++ readers can abort or hang.
"""

import json
import math
import re
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.files import check_named_file
from prunescope.media.stored import (
    LPS_TO_RAS,
    NO_ORIENTATION,
    NO_SPACING,
    Affine,
    Segment,
    Space,
    Stack,
    check_shape,
)

_WORKER = Path(__file__).with_name("itk_worker.py")
_PATIENCE_SECONDS = 30
_SLOWEST_VOXELS_A_SECOND = 2_000_000
# MetaIO says so when its data ends early or will not unpack, and then reports success.
_COMPLAINTS = (b"not read completely", b"Uncompress failed")

_LONGEST_HEADER = 2**20
_DATA_FIELD = b"ElementDataFile"
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001}


@dataclass(frozen=True)
class ItkHeader:
    size: list[int]
    components: int
    spacing: list[float]
    origin: list[float]
    direction: list[float]

    @property
    def shape(self) -> tuple[int, ...]:
        """Planes, rows and columns of the first time point."""
        return (*self.size, 1)[:3][::-1]

    @property
    def values(self) -> int:
        return math.prod(self.size) * self.components


class ItkProcess:
    """Call `header` and then `planes`, for one file after another. ``name`` is for messages."""

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [sys.executable, "-P", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(OSError), self._log, self._process:
            pass

    def header(self, path: Path, image_io: str, name: str) -> ItkHeader:
        with self._watched(name, _PATIENCE_SECONDS):
            return ItkHeader(**self._ask([str(path.absolute()), image_io]))

    def planes(self, header: ItkHeader, name: str) -> Iterator[NDArray[Any]]:
        """A file's planes, each rows x columns x components, one time point after another."""
        with self._watched(name, _PATIENCE_SECONDS + header.values / _SLOWEST_VOXELS_A_SECOND):
            dtype = np.dtype(self._ask("planes")["dtype"])
            self._log.seek(0)
            if any(words in line for line in self._log for words in _COMPLAINTS):
                raise ValueError("the data is incomplete")
            plane = header.shape[1:]
            for _ in range(math.prod(header.size[2:])):
                content = self._replies.read(math.prod(plane) * header.components * dtype.itemsize)
                yield np.frombuffer(content, dtype).reshape(*plane, header.components)

    def _ask(self, request: object) -> Any:
        self._requests.write(json.dumps(request).encode() + b"\n")
        self._requests.flush()
        return json.loads(self._replies.readline())

    @contextmanager
    def _watched(self, name: str, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self._process.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (OSError, ValueError) as error:  # ITK's own account is a C++ trace
            raise InputError(f"{name!r} is damaged or cut off.") from error
        finally:
            timer.cancel()


@contextmanager
def open_nrrd(path: Path) -> Iterator[Stack]:
    head = _head(path)
    lines = list(takewhile(bool, head.splitlines()))
    if len(head) == _LONGEST_HEADER and len(lines) >= len(head.splitlines()) - 1:
        raise InputError(f"{path.name!r} is damaged: its header has no end.")
    fields = {}
    for line in lines:
        key, _, value = line.decode(errors="replace").partition(":")
        fields[key := "".join(key.lower().split())] = value.strip()
        if key == "datafile":
            check_named_file(path, fields[key])
    unit = re.search(r'"(\w+?)s?"', fields.get("spaceunits", ""))
    space = Space("space" in fields, _MILLIMETRES.get(unit[1], 1) if unit else 1)
    spaced = bool({"spacedirections", "spacings"} & fields.keys())
    with ItkProcess() as itk:
        header = _checked_header(itk, path, "NrrdImageIO")
        stack = _stack(itk, header, path, space, spaced)
        yield replace(stack, segments=_segments(lines))


@contextmanager
def open_metaimage(path: Path) -> Iterator[Stack]:
    before, _, after = _head(path).partition(_DATA_FIELD)
    if not (found := re.match(rb"[ \t]*=[ \t]*([^\n]*?)\r?(\n|$)", after)):
        raise InputError(f"{path.name!r} is damaged or cut off: its header has no end.")
    if (named := found[1].decode(errors="replace").strip()) not in ("LOCAL", "Local", "local"):
        check_named_file(path, named)
    oriented = bool(re.search(rb"(?m)^\s*(TransformMatrix|Rotation|Orientation)\b", before))
    spaced = bool(re.search(rb"(?m)^\s*Element(Spacing|Size)\b", before))
    with ItkProcess() as itk:
        header = _checked_header(itk, path, "MetaImageIO")
        # ITK could take the field that was checked for a comment, and obey a later one.
        if _occurrences(_DATA_FIELD, path) > 1:
            raise InputError(f"{path.name!r} is damaged: it names more than one data file.")
        yield _stack(itk, header, path, Space(oriented), spaced)


def _segments(lines: list[bytes]) -> list[Segment]:
    """Before layers came, 3D Slicer gave each segment a channel of its own."""
    listed: dict[int, dict[str, str]] = defaultdict(dict)
    for line in lines:
        if found := re.match(r"Segment(\d+)_(\w+):=(.*)", line.decode(errors="replace")):
            listed[int(found[1])][found[2]] = found[3]
    return [
        Segment(
            re.sub(r"\\([\\n])", lambda escape: escape[1].replace("n", " "), own.get("Name", "")),
            int(own.get("Layer", 0 if "LabelValue" in own else index)),
            int(own["LabelValue"]) if "LabelValue" in own else None,
        )
        for index, own in sorted(listed.items())
    ]


def _checked_header(itk: ItkProcess, path: Path, image_io: str) -> ItkHeader:
    header = itk.header(path, image_io, path.name)
    check_shape(header.shape, path.name)
    limits.VOXELS.check(header.values, f"{path.name!r} has")
    limits.require_memory(4 * header.values, path.name)
    return header


def _stack(itk: ItkProcess, header: ItkHeader, path: Path, space: Space, spaced: bool) -> Stack:
    count, components = header.shape[0], header.components
    planes = (
        (number // count * components + component, number % count, plane[..., component])
        for number, plane in enumerate(itk.planes(header, path.name))
        for component in range(components)
    )
    channels = math.prod(header.size[3:]) * components
    affine = np.diag([*[space.unit] * 3, 1]) @ LPS_TO_RAS @ _affine(header)
    notes = [NO_ORIENTATION] * (not space.oriented) + [NO_SPACING] * (not spaced)
    return Stack(path.name, header.shape, affine, planes, channels, notes, space=space)


def _affine(header: ItkHeader) -> Affine:
    stated, affine = len(header.size), np.eye(4)
    used = min(3, stated)
    axes = np.reshape(header.direction, (stated, stated)) * header.spacing
    affine[:used, :used], affine[:used, 3] = axes[:used, :used], header.origin[:used]
    return affine


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_LONGEST_HEADER)


def _occurrences(word: bytes, path: Path) -> int:
    count, tail = 0, b""
    with path.open("rb") as file:
        while chunk := file.read(_LONGEST_HEADER):
            count += (tail + chunk).count(word)
            tail = chunk[1 - len(word) :]
    return count
