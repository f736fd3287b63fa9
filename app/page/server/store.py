"""What the page offers from its results folder. Visitors pick, and never name a path."""

import re
import shutil
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from prunescope import assets
from prunescope.core.errors import InputError, unknown
from prunescope.core.files import make_folder, writing_to
from prunescope.records import tuning
from prunescope.records.cohort import COHORT_FILE, Cohort
from prunescope.records.page_sweep import SETTINGS_FILE, UPLOAD_FOLDER, PageSweep
from prunescope.records.routes import Routes
from prunescope.records.sweep import PLAN_FILE
from prunescope.records.timed_routes import TimedRoutes, load_search

NO_FOLDER = "This server has nowhere to keep a sweep. Start it with --results DIR."
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
LONE_USER = ""
"""The visitor of a server that nobody else can reach. Their sweeps name no owner."""
_DEPTHS = ("", "*/", "*/*/")
_OWN_FOLDER = "sweeps"


@dataclass(frozen=True)
class ResultStore:
    """The folder as one visitor sees it: without the sweeps of other people's uploads."""

    root: Path | None
    visitor: str | None = LONE_USER
    """As a sweep names its owner. None is a stranger on a shared server, who owns nothing."""

    def seen_by(self, login: str | None, browser: str | None) -> "ResultStore":
        """The same folder for a login or, on a shared server with none, for a browser's secret."""
        if login:
            return replace(self, visitor=f"login:{login}")
        if browser and self.visitor != LONE_USER:
            return replace(self, visitor=f"browser:{sha256(browser.encode()).hexdigest()}")
        return self

    def may_open(self, settings: PageSweep) -> bool:
        return settings.origin != "upload" or settings.owner == self.visitor

    def may_delete(self, folder: Path) -> bool:
        """Whether this visitor started the sweep there, on the page."""
        try:
            return PageSweep.open(folder).owner == self.visitor
        except InputError:
            return False

    def sweeps(self) -> dict[str, Path]:
        """Tunings too, and those that the page has not got far with."""
        found = self._find(PLAN_FILE, tuning.PLAN_FILE, SETTINGS_FILE)
        return {self._name(path.parent): path.parent for path in found}

    def tables(self) -> dict[str, Path]:
        """Files that may hold questions. Each is offered to all, as is a sweep of it."""
        patterns = (f"*{suffix}" for suffix in TABLE_SUFFIXES)
        found = ResultStore._find(replace(self, visitor=None), *patterns)
        return {self._name(path): path for path in sorted(found)}

    def cohorts(self) -> dict[str, Path]:
        return {self._name(path.parent): path for path in self._find(COHORT_FILE)}

    def routes(self) -> dict[str, Path]:
        own = {self._name(path): path for path in self._find("routes-*.json")}
        bundled = sorted(assets.ROUTE_SEARCHES.glob("*.json"), reverse=True)
        return own | {f"Bundled: {path.stem}": path for path in bundled}

    def sweep_folder(self, name: str) -> Path:
        return _pick("sweep", name, self.sweeps())

    def new_folder(self, title: str) -> tuple[str, Path]:
        """The name that a new sweep will be offered under, and its empty folder."""
        if not self.root:
            raise InputError(NO_FOLDER)
        stem = re.sub(r"[\W_]+", "-", title)[-50:].strip("-")
        folders = (self.root / _OWN_FOLDER / f"{stem}-{number}" for number in count(1))
        make_folder(folder := next(folder for folder in folders if not folder.exists()))
        return self._name(folder), folder

    def delete(self, name: str) -> None:
        """Remove a sweep's folder, with its upload."""
        if not self.may_delete(folder := self.sweep_folder(name)):
            raise InputError("Only whoever started a sweep on the page can delete it here.")
        with writing_to(folder):
            try:
                FileLock(folder / ".lock", timeout=0).acquire().lock.release()
            except Timeout as error:
                raise InputError(f"A command is working in {name!r}. Stop it first.") from error
            # The settings go last, so that whatever a failure leaves is still the owner's alone.
            for path in set(folder.iterdir()) - {folder / SETTINGS_FILE}:
                remove = shutil.rmtree if path.is_dir() else Path.unlink
                remove(path)
            shutil.rmtree(folder)

    def open_cohort(self, name: str) -> Cohort:
        return Cohort.load(_pick("cohort", name, self.cohorts()))

    def open_routes(self, name: str) -> Routes | TimedRoutes:
        return load_search(_pick("route search", name, self.routes()))

    def _find(self, *patterns: str) -> list[Path]:
        """Newest first. Never a visitor's upload, as whatever is offered may name any path."""
        root, globs = self.root, [depth + pattern for depth in _DEPTHS for pattern in patterns]
        found = [path for one in globs for path in root.glob(one)] if root else []
        may_enter = cache(self._may_enter)
        offered = (
            path
            for path in found
            if UPLOAD_FOLDER not in path.parts and all(map(may_enter, path.parents[: len(_DEPTHS)]))
        )
        return sorted(filter(Path.is_file, offered), key=lambda path: -path.stat().st_mtime)

    def _may_enter(self, folder: Path) -> bool:
        try:
            return self.may_open(PageSweep.open(folder))
        except InputError:  # it is no sweep of the page's, or one whose owner cannot be read
            begun_here = (folder / SETTINGS_FILE).exists() or (folder / UPLOAD_FOLDER).exists()
            return self.visitor == LONE_USER or not begun_here

    def _name(self, path: Path) -> str:
        assert self.root
        return path.name if path == self.root else path.relative_to(self.root).as_posix()


def _pick(what: str, name: str, offered: dict[str, Path]) -> Path:
    if name not in offered:
        raise unknown(what, name, offered)
    return offered[name]
