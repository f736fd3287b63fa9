"""Names for a visitor's files that mean something off the server."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradio.utils import get_upload_folder

from prunescope import assets
from prunescope.records.run import InputRecord, RunRecord

RECIPE_ENDING = "-recipe.json"


def file_of(side: str, run: RunRecord, ending: str) -> str:
    """An export's name is made of side and method alone, so that it cannot name a patient."""
    return f"{side}-{run.recipe.method}{ending}"


def upload_names(paths: Sequence[str]) -> list[str]:
    """For a command: an upload by the name of its file or folder. Any other file keeps its path."""
    return list(dict.fromkeys(map(_given_name, map(Path, paths))))


def _given_name(path: Path) -> str:
    return path.parent.name.partition("-")[2] or path.name if _is_upload(path) else str(path)


def _file_names(paths: Sequence[str]) -> list[str]:
    """For a record. A replay finds a bare name beside that, or among the examples."""
    return [
        path.name if _is_upload(path) or path.parent == assets.FOLDER else str(path)
        for path in map(Path, paths)
    ]


def portable(run: RunRecord) -> RunRecord:
    """``run`` without the paths of uploads, which are private, and go with the session."""
    mask = run.mask and replace(run.mask, paths=_file_names(run.mask.paths))
    return replace(run, input=_portable_input(run.input), mask=mask)


def _portable_input(seen: InputRecord) -> InputRecord:
    parts = seen.parts and list(map(_portable_input, seen.parts))
    return replace(seen, paths=_file_names(seen.paths), parts=parts)


def _is_upload(path: Path) -> bool:
    """Whether it lies in a `files.Upload`, even one that has since been removed."""
    private = Path(get_upload_folder()).parent
    return any(up.parent == private and up.name.startswith("session-") for up in path.parents)
