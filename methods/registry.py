"""Finds the methods in this package. The page, the command line and the tests all list these."""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import prunescope.methods
from prunescope.errors import unknown
from prunescope.methods.base import EncoderReduction, Method
from prunescope.methods.knobs import configure


def token_methods() -> dict[str, type[Method]]:
    """By name: the published methods first, then the controls."""
    found = sorted(_defined(Method), key=lambda method: (method.paper is None, method.name))
    return {method.name: method for method in found}


def encoder_reductions() -> dict[str, type[EncoderReduction]]:
    return {reduction.name: reduction for reduction in _defined(EncoderReduction)}


def make_method(name: str, knobs: Mapping[str, object] | None = None) -> Method:
    methods = token_methods()
    if str(name).lower() not in methods:
        raise unknown("method", name, methods)
    return configure(methods[name.lower()], knobs or {})


def make_encoder(spec: str | None) -> EncoderReduction | None:
    """The reduction that text such as ``mpm`` or ``mpm:2,5`` asks for."""
    if spec is None or str(spec).strip().lower() in ("", "none"):
        return None
    name, colon, argument = str(spec).strip().lower().partition(":")
    reductions = encoder_reductions()
    if name not in reductions:
        raise unknown("encoder reduction", name, [*reductions, "none"])
    return reductions[name].parse(argument if colon else None)


@cache
def _defined(base: type) -> list[Any]:
    modules = [
        import_module(f"prunescope.methods.{found.name}")
        for found in pkgutil.iter_modules(prunescope.methods.__path__)
    ]
    return [
        member
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base)
        and member.__module__ == module.__name__
        and not inspect.isabstract(member)
    ]
