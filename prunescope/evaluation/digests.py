"""Short hashes of what shapes a stored result, by which an outdated one is known."""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from importlib import import_module
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from prunescope import assets
from prunescope.core.recipe import Recipe
from prunescope.evaluation.grid import methods_of, uses_trained_scorer
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.knobs import knob_values
from prunescope.methods.framework.registry import built_in_methods
from prunescope.records.questions import Question

_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".pkl", ".npy", ".npz")
_COMPARED = [field for field in fields(Question) if field.compare and field.name != "id"]


def question_digest(question: Question) -> str:
    """Fields at their defaults are left out, so that a release which adds one redoes nothing."""
    values = ((field, getattr(question, field.name)) for field in _COMPARED)
    return _digest(repr([(field.name, v) for field, v in values if v != field.default]).encode())


def code_digest(recipe: Recipe) -> str | None:
    """Of what its methods compute. None if they are built in, and as they were first released."""
    parts: list[bytes] = []
    for method in methods_of(recipe):
        if type(method) not in built_in_methods().values():
            parts.append(_Plugin(method).digest)
        elif method.revision > 1:
            parts.append(f"{method.name} {method.revision}".encode())
    if uses_trained_scorer(recipe):
        parts += [(folder / assets.QVS_FILE).read_bytes() for folder in assets.weight_folders()]
    return _digest(b"".join(parts)) if parts else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class _Plugin:
    """Hashes all that a plug-in can reach: its code as it runs, its tensors, and its files.

    Source files would not do. A notebook has none, and a network changes while its file stays.
    """

    def __init__(self, method: Method) -> None:
        self._package = type(method).__module__.partition(".")[0]
        self._hash, self._seen = hashlib.sha256(), dict[int, object]()
        self._add(method)
        for value in filter(None, knob_values(method).values()):
            self._add_files(str(value))
        self.digest = self._hash.digest()

    def _add(self, value: object) -> None:
        if isinstance(value, str) and value.endswith(_WEIGHTS):
            self._add_files(value)
        if isinstance(value, str | bytes | int | float | None):
            self._hash.update(value if isinstance(value, bytes) else ascii(value).encode())
        elif isinstance(value, tuple) or id(value) not in self._seen:
            self._seen[id(value)] = value  # held, so that no other object gets its id
            for part in self._parts(value):
                self._add(part)

    def _add_files(self, name: str) -> None:
        with suppress(OSError, ValueError, RuntimeError):  # most text is no path
            path = Path(name).expanduser()
            for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
                with file.open("rb") as content:
                    self._hash.update(hashlib.file_digest(content, "sha256").digest())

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
                return [
                    value.shape,
                    value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes(),
                ]
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case property():
                return [value.fget]
            case cached_property():
                return [value.func]
            case type() | ModuleType() | FunctionType():
                return self._definition(value) if self._is_own(value) else [value.__name__]
            case object(__wrapped__=inner):  # as by `cache` or `staticmethod`
                return [inner]
        with suppress(Exception):  # what cannot be pickled goes by its type alone
            return [
                list(part) if isinstance(part, Iterator) else part
                for part in value.__reduce_ex__(4)
            ]
        return [type(value)]

    def _definition(self, value: type | ModuleType | FunctionType) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield value.__code__, value.__defaults__, value.__kwdefaults__
            yield from (cell.cell_contents for cell in value.__closure__ or ())
            yield from _names_used(value.__code__, value.__globals__)
            return
        yield getattr(value, "__bases__", ())
        for name, member in list(vars(value).items()):
            if not name.startswith(("__", "_abc")) or isinstance(member, FunctionType):
                yield name, member

    def _is_own(self, value: type | ModuleType | FunctionType) -> bool:
        """Whether it is the user's code, and not that of a library."""
        name = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
        if (package := name.partition(".")[0]) == self._package:
            return True
        file = str(getattr(sys.modules.get(name), "__file__", ""))
        installed = not file or bool({"site-packages", "dist-packages"} & set(Path(file).parts))
        return not (installed or package in (*sys.stdlib_module_names, "prunescope"))


def _names_used(code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
    """The globals that some code reads, and the modules that it imports."""
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            yield namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            with suppress(Exception):  # running it will say what is wrong
                yield import_module(step.argval)
        elif isinstance(step.argval, CodeType):
            yield from _names_used(step.argval, namespace)
