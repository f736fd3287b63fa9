"""The methods of this package and of plug-ins. The page, the commands and the tests list these."""

import inspect
import logging
import pkgutil
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module, metadata
from os import PathLike
from types import ModuleType
from typing import TypeVar

from prunescope.core.errors import InputError, unknown
from prunescope.core.files import as_path
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.contract import blamed_on, check_declaration
from prunescope.methods.framework.knobs import configure

ENTRY_POINTS = "prunescope.methods"

_M = TypeVar("_M", bound=type[Method])
_plugins: dict[str, type[Method]] = {}


def token_methods() -> dict[str, type[Method]]:
    """Every method by name: the published ones first, then the controls, then plug-ins."""
    _load_entry_points()
    return built_in_methods() | _plugins


def make_method(name: str, knobs: Mapping[str, object] | None = None) -> Method:
    methods = token_methods()
    if name.lower() not in methods:
        raise InputError(f"{unknown('method', name, methods)} Add your own with --plugin.")
    return configure(methods[name.lower()], knobs or {})


def register(method: _M) -> _M:
    """Offer ``method`` under its name, in place of any earlier plug-in of that name."""
    check_declaration(method)
    if method.name in built_in_methods():
        raise InputError(f"The name {method.name!r} belongs to a built-in method. Choose another.")
    _plugins[method.name] = method
    return method


def load_plugin(path: str | PathLike[str]) -> list[str]:
    """Run a Python file, register the methods that it defines, and return their names."""
    file = as_path("A plug-in", path)
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the plug-in {str(path)!r}: {error.strerror}.") from error
    module = ModuleType(f"prunescope_plugin_{file.stem}")
    module.__file__ = str(file.resolve())
    sys.modules[module.__name__] = module  # where dataclasses look their own module up
    with blamed_on(f"The plug-in {file.name!r}", module.__name__):
        exec(compile(source, module.__file__, "exec"), vars(module))
    return _register_all(module, f"The plug-in {file.name!r}")


@cache
def built_in_methods() -> dict[str, type[Method]]:
    package = import_module("prunescope.methods")
    found = [
        method
        for module in pkgutil.iter_modules(package.__path__)
        for method in _defined_in(import_module(f"{package.__name__}.{module.name}"))
        if "name" in vars(method)
    ]
    found.sort(key=lambda method: (method.paper is None, method.name))
    return {method.name: method for method in found}


@cache
def _load_entry_points() -> None:
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        subject = f"The installed plug-in {entry.name!r}"
        try:
            with blamed_on(subject, entry.module):
                found = entry.load()
            if isinstance(found, ModuleType):
                _register_all(found, subject)
            else:
                register(found)
        except InputError as error:  # one broken package should not take the other methods along
            logging.getLogger(__name__).warning("Skipped %r. %s", entry.name, error)


def _register_all(module: ModuleType, subject: str) -> list[str]:
    # A class with no name of its own and with subclasses is only there for them to share.
    methods = [m for m in _defined_in(module) if "name" in vars(m) or not m.__subclasses__()]
    if not methods:
        raise InputError(f"{subject} defines no subclass of Method or ScoringMethod.")
    return [register(method).name for method in methods]


def _defined_in(module: ModuleType) -> list[type[Method]]:
    return [
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Method) and member.__module__ == module.__name__
    ]
