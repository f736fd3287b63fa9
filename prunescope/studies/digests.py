"""Short hashes of what shapes a stored result, by which an outdated one is known."""

import hashlib
from dataclasses import fields

from prunescope import assets
from prunescope.core.recipe import Recipe
from prunescope.methods.framework.plugin_digest import plugin_digest
from prunescope.methods.framework.registry import built_in_methods
from prunescope.records.questions import Question
from prunescope.studies.grid import methods_of, uses_trained_scorer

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
            parts.append(plugin_digest(method))
        elif method.revision > 1:
            parts.append(f"{method.name} {method.revision}".encode())
    if uses_trained_scorer(recipe):
        parts += [(folder / assets.QVS_FILE).read_bytes() for folder in assets.weight_folders()]
    return _digest(b"".join(parts)) if parts else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
