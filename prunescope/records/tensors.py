"""Safetensors files with a versioned description: trained weights, and indexes of passages."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from prunescope.core.errors import InputError, one_line
from prunescope.core.files import read_originals, validated, write_atomically, write_originals
from prunescope.core.local_paths import Aliases

_T = TypeVar("_T")
_KEY = "prunescope"


def write_tensors(path: Path, about: object, tensors: Mapping[str, Tensor]) -> None:
    aliases = Aliases()
    described = {_KEY: TypeAdapter(type(about)).dump_json(about, context=aliases).decode()}
    write_atomically(
        path, save({name: t.cpu().contiguous() for name, t in tensors.items()}, described)
    )
    write_originals(path, aliases.originals())


def read_tensors(
    path: Path, kind: type[_T], noun: str, version: int
) -> tuple[_T, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot read the {noun} {path.name!r}: {one_line(error)}.") from error
    return validated(about, path.name, kind, noun, version, read_originals(path)), tensors
