"""A hash of all that a plug-in can reach: its code as it runs, its values, and its files.

Its source file would not do. A notebook has none, and a network changes while its file stays.
"""

import dis
import glob
import hashlib
import logging
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from prunescope.core import limits
from prunescope.core.errors import one_line
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import knob_values

_WEIGHTS = (
    ".pt",
    ".pth",
    ".ckpt",
    ".safetensors",
    ".bin",
    ".onnx",
    ".pkl",
    ".joblib",
    ".npy",
    ".npz",
)
_Definition = type | ModuleType | FunctionType


def plugin_digest(method: Method) -> bytes:
    """What cannot be hashed counts as changed."""
    hasher = _Hasher(type(method).__module__)
    try:
        hasher.add(method)
        for value in filter(None, knob_values(method).values()):
            hasher.add_files(str(value))
    except Exception as error:  # a user's objects can fail in any way when they are looked into
        logging.getLogger(__name__).warning(
            "Cannot tell whether %s has changed (%s), so its stored answers are not reused.",
            method.name,
            one_line(error),
        )
        return secrets.token_bytes()
    return hasher.hash.digest()


class _Hasher:
    def __init__(self, module: str) -> None:
        self.hash = hashlib.sha256()
        self._package = module.partition(".")[0]
        self._folder = Path(getattr(sys.modules.get(module), "__file__", None) or "x").parent
        self._seen: dict[int, object] = {}

    def add(self, value: object) -> None:
        if isinstance(value, str) and value.endswith(_WEIGHTS):
            self.add_files(value)
            # The code may put a folder, or the start of the name, before it.
            ending = glob.escape(Path(value).name)
            for path in sorted(
                [*self._folder.glob(f"*{ending}"), *self._folder.glob(f"*/*{ending}")]
            ):
                self._add_stamp(path)
        if isinstance(value, str | bytes | int | float | None):
            self.hash.update(value if isinstance(value, bytes) else ascii(value).encode())
        elif isinstance(value, tuple) or id(value) not in self._seen:
            self._seen[id(value)] = value  # held, so that no other object gets its id
            for part in self._parts(value):
                self.add(part)

    def add_files(self, name: str) -> None:
        """The file or folder of that name, from the working folder or from the plug-in's."""
        with suppress(OSError, ValueError, RuntimeError):  # most text is no path
            given = Path(name).expanduser()
            for path in dict.fromkeys([given.resolve(), (self._folder / given).resolve()]):
                if path.is_file():
                    with path.open("rb") as content:
                        self.hash.update(hashlib.file_digest(content, "sha256").digest())
                for inner in sorted(islice(path.rglob("*"), limits.FILES.value)):
                    self._add_stamp(inner)

    def _add_stamp(self, path: Path) -> None:
        """For a file that may be one of many large ones. A study's own encodings do not count."""
        if path.is_file() and path.parent.name != "encodings":
            self.add(
                (path.name.encode(errors="replace"), path.stat().st_size, path.stat().st_mtime_ns)
            )

    def _parts(self, value: Any) -> Iterable[object]:
        match value:
            case list() | tuple():
                return value
            case Mapping():
                return list(value.items())
            case set() | frozenset():
                return sorted(value, key=repr)
            case PurePath():
                return [str(value)]
            case torch.Tensor():
                flat = value.detach().cpu().to_dense().flatten()
                flat = flat.clone(memory_format=torch.contiguous_format)
                return value.shape, flat.view(torch.uint8).numpy().tobytes()
            case np.ndarray() if value.dtype.names:  # the bytes between its fields are arbitrary
                return [value[name] for name in value.dtype.names]
            case torch.jit.ScriptModule():
                return [value.state_dict()]
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case property():
                return [value.fget]
            case cached_property():
                return [value.func]
            case staticmethod() | classmethod():
                return [value.__func__]
            case type() | ModuleType() | FunctionType():
                return self._definition(value) if self._is_own(value) else [value.__name__]
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:  # as by `functools.cache`
            return [attributes["__wrapped__"]]
        with suppress(Exception):
            reduced = value.__reduce_ex__(4)
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return type(value), attributes  # such as a lock or an open file

    def _definition(self, value: _Definition) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield value.__code__, value.__defaults__, value.__kwdefaults__
            yield from (cell.cell_contents for cell in value.__closure__ or ())
            yield from self._names_used(value.__code__, value.__globals__)
        elif isinstance(value, type):
            yield value.__bases__
            for name, member in list(vars(value).items()):
                if not name.startswith(("__", "_abc")) or isinstance(member, FunctionType):
                    yield name, member
        elif file := getattr(value, "__file__", None):
            yield Path(file).read_bytes()

    def _names_used(self, code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
        """What some code reads: globals, what it imports, and the names in its own modules."""
        used, module = list[object](), ""
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                used.append(namespace.get(step.argval))
            elif step.opname in ("IMPORT_NAME", "IMPORT_FROM"):
                whole = step.opname == "IMPORT_NAME"
                module = step.argval if whole else module
                with suppress(Exception):  # it is no module, or running it will say what is wrong
                    used.append(import_module(module if whole else f"{module}.{step.argval}"))
            elif isinstance(step.argval, CodeType):
                yield from self._names_used(step.argval, namespace)
        for value in used:  # which grows
            if isinstance(value, ModuleType) and self._is_own(value):
                members = (vars(value).get(name) for name in code.co_names)
                used += [one for one in members if not any(one is other for other in used)]
        yield from used

    def _is_own(self, value: _Definition) -> bool:
        """Whether it is the user's code, and not that of a library."""
        name = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
        if (package := name.partition(".")[0]) == self._package:
            return True
        module = sys.modules.get(name)
        place = str(
            getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), "")
        )
        installed = not place or bool({"site-packages", "dist-packages"} & set(Path(place).parts))
        return not (installed or package in (*sys.stdlib_module_names, "prunescope"))
