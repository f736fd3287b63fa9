"""A microscope for visual-token pruning in vision-language models.

The names in ``__all__`` are the public interface; docs/python.md describes them.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prunescope.core.errors import InputError
from prunescope.core.progress import CancelledError
from prunescope.core.version import __version__

if TYPE_CHECKING:
    from prunescope.core.recipe import Recipe
    from prunescope.inspector.inspector import Inspector
    from prunescope.inspector.prune import prune
    from prunescope.inspector.results import Run, figure
    from prunescope.media import Media, load
    from prunescope.media.masks import load_mask

__all__ = [
    "CancelledError",
    "InputError",
    "Inspector",
    "Media",
    "Recipe",
    "Run",
    "__version__",
    "figure",
    "load",
    "load_mask",
    "prune",
]

# A checkout without symbolic links has app/, methods/ and the rest only beside this package.
if not (Path(__file__).parent / "methods").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Imported on first use, so that opening a file or asking for help does not wait for torch.
_HOMES = {
    "Inspector": "inspector.inspector",
    "Media": "media",
    "Recipe": "core.recipe",
    "Run": "inspector.results",
    "figure": "inspector.results",
    "load": "media",
    "load_mask": "media.masks",
    "prune": "inspector.prune",
}


def __getattr__(name: str) -> Any:
    if name in ("assets", "methods"):
        return import_module(f"prunescope.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'prunescope' has no attribute {name!r}")
    return getattr(import_module(f"prunescope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "methods"]
