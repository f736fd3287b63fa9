"""What a sweep or tuning that was started on the page stores, so that the page can resume it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from prunescope.core.files import read_versioned

FORMAT_VERSION = 1
SETTINGS_FILE, UPLOAD_FOLDER = "page-sweep.json", "uploaded-questions"

Origin = Literal["example", "results", "upload"]


@dataclass(frozen=True, kw_only=True)
class PageSweep:
    """The settings of a page's sweep. From ``model`` on they are flags, left out if empty."""

    format_version: int = FORMAT_VERSION
    command: Literal["eval", "tune"]
    origin: Origin
    questions: str
    """The file's path, from the folder of its ``origin``."""
    owner: Annotated[str, Field(exclude_if=lambda owner: not owner)] = ""
    """Who started it on a shared server: ``login:NAME`` or ``browser:DIGEST``."""
    model: str
    methods: str = ""
    budgets: str = ""
    max_loss: float | None = None
    trials: int | None = None
    limit: int | None = None
    tiles: str = ""
    frames: str = ""
    where: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    metric: str = ""

    @staticmethod
    def open(folder: Path) -> "PageSweep":
        return read_versioned(folder / SETTINGS_FILE, PageSweep, "sweep", FORMAT_VERSION)
