"""The question files that a visitor can choose, and a sweep or tuning of one, run as a command."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from prunescope import assets
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.settings import MOST_FRAMES
from prunescope.app.page.server.store import TABLE_SUFFIXES, ResultStore
from prunescope.app.page.server.uploads import Upload, link_or_copy
from prunescope.core.errors import InputError
from prunescope.core.progress import Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.inspector.options import QuestionOptions, ReadQuestions
from prunescope.inspector.sweeps import PlannedSweep, SweepOptions, carry_out_sweep, plan_sweep
from prunescope.inspector.tuning import PlannedTuning, TuneOptions, carry_out_tuning, plan_tuning
from prunescope.media.files import explained, files_in
from prunescope.media.readers.archive import ARCHIVES, unpack
from prunescope.media.sniff import sniff
from prunescope.questions.benchmarks import Benchmark
from prunescope.questions.cells import inputs_of
from prunescope.questions.columns import Columns, Pairs
from prunescope.questions.reader import MissingInputError
from prunescope.questions.rows import read_rows, seems_to_hold_questions, shard_pattern
from prunescope.records.page_sweep import UPLOAD_FOLDER, Origin, PageSweep
from prunescope.skip.weights import WeightSource
from prunescope.studies.workers import ModelSpec, Workers

_ZIPPED_FORMATS = (".xlsx", ".npz")

Planned = PlannedSweep | PlannedTuning

_UPLOAD_HINT = "Upload the question file together with its inputs, or a zip of them all."
_PICKED_HINT = "Put the inputs beside the file, or use prunescope eval with --media-root."


@dataclass(frozen=True)
class QuestionFile:
    path: Path
    within: Path | None = None
    """An upload's folder. Its questions can name nothing outside that."""


def offered(store: ResultStore, upload: Path | None) -> dict[tuple[Origin, str], QuestionFile]:
    found: dict[tuple[Origin, str], QuestionFile] = {}
    if upload:
        for name, path in _parts_joined(_uploaded(upload)).items():
            found["upload", name] = QuestionFile(path, upload)
    found["example", assets.QUESTIONS.name] = QuestionFile(assets.QUESTIONS)
    tables = {name: path for name, path in store.tables().items() if _has_questions(path)}
    for name, path in _parts_joined(tables).items():
        found["results", name] = QuestionFile(path)
    return found


def chosen(settings: PageSweep, store: ResultStore, upload: Path | None) -> QuestionFile:
    if not (found := offered(store, upload).get((settings.origin, settings.questions))):
        raise InputError(f"The question file {settings.questions!r} is no longer there.")
    return found


def gather(upload: Upload) -> Path:
    """Put its files in one folder, and unpack a lone archive there. Several are each an input."""
    files, folder = upload.checked(), upload.path / UPLOAD_FOLDER
    if twice := [file.name for file in files if file.parent != files[0].parent]:
        raise InputError(f"Two files are named {twice[0]!r}. Upload a zip, which keeps folders.")
    folder.mkdir()
    packed = [f for f in files if sniff(f) in ARCHIVES and f.suffix.lower() not in _ZIPPED_FORMATS]
    with explained(packed[0].name if packed else files[0].name):
        if len(packed) == 1:
            unpack(packed[0], folder, everything=True)
        for file in files if packed != files else []:
            file.replace(folder / file.name)
    return folder


def tables_in(folder: Path) -> set[str]:
    """The names of an upload's question files, other than documents."""
    return {
        name
        for name, file in _uploaded(folder).items()
        # Other JSON may hold the names of a mask's labels.
        if file.suffix.lower() in TABLE_SUFFIXES
        and (file.suffix != ".json" or _has_questions(file))
    }


def restore_folders(file: QuestionFile, column: Pairs) -> None:
    """A browser sends files without their folders, so put each where the questions expect it."""
    folder = file.path.parent
    loose = {one.name for one in folder.iterdir() if one.is_file()} - {file.path.name}
    if not (file.within and loose) or (file.path.is_file() and sniff(file.path) == "pdf"):
        return
    columns, wanted = Columns(column), defaultdict[str, set[PureWindowsPath]](set)
    for _, cells in read_rows(file.path, columns, ignore):
        row = {} if isinstance(cells, str) else columns.roles(cells)
        for path in (
            PureWindowsPath(str(one)) for one in [*inputs_of(row.get("media")), row.get("mask")]
        ):
            wanted[path.name].add(path)
    for name in loose & wanted.keys():
        path, *namesakes = wanted[name]
        if not (namesakes or path.anchor or ".." in path.parts):
            with suppress(OSError, ValueError):  # its row is then listed as one with no file
                (target := folder.joinpath(*path.parts)).parent.mkdir(parents=True, exist_ok=True)
                if not target.exists():
                    link_or_copy(folder / name, target)


def _uploaded(folder: Path) -> dict[str, Path]:
    """Failing any that is plainly one, all tables, whose columns the visitor can then name."""
    files = [file for file in files_in([folder], "upload") if "__MACOSX" not in file.parts]
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    tables = tables or [file for file in files if sniff(file) in (None, "pdf")]
    found = [*filter(_has_questions, tables)] or tables
    found += [file for file in files if file.suffix.lower() == ".pdf"]
    return {file.relative_to(folder).as_posix(): file for file in found}


def _parts_joined(files: dict[str, Path]) -> dict[str, Path]:
    """The Parquet files of one split go by one pattern."""
    joined = {}
    for name, path in files.items():
        pattern = shard_pattern(path.name) if path.suffix == ".parquet" else path.name
        joined[name.removesuffix(path.name) + pattern] = path.with_name(pattern)
    return joined


def _has_questions(path: Path) -> bool:
    try:
        return _had_questions(path, path.stat().st_mtime_ns)
    except OSError:
        return False


@lru_cache(maxsize=4096)
def _had_questions(path: Path, changed: int) -> bool:
    """Kept until the file has ``changed``, as each check of the form lists the files again."""
    return seems_to_hold_questions(path)


@dataclass(frozen=True)
class Content(ReadQuestions):
    """What a question file holds."""

    notes: list[str]


def read(file: QuestionFile, settings: PageSweep, report: Callable[[Progress], None]) -> Content:
    given = QuestionOptions(
        limit=settings.limit,
        column=settings.column,
        where=settings.where,
        metric=settings.metric or None,
    )
    notes: list[str] = []
    try:
        restore_folders(file, settings.column)
        found = given.read(
            [Benchmark(file.path.stem, file.path)], notes.append, report, within=file.within
        )
    except MissingInputError as error:
        hint = _UPLOAD_HINT if file.within else _PICKED_HINT
        raise InputError(f"{error.cause} {hint}") from error
    return Content(found.questions, found.unusable, notes, name=found.name)


def plan(settings: PageSweep, content: Content) -> Planned:
    """Refuses what can be refused without the model."""
    given: dict[str, Any] = {"frames": settings.frames or None, "tiles": settings.tiles or None}
    planned: Planned
    if settings.command == "eval":
        given |= {"methods": settings.methods, "budgets": settings.budgets}
        planned = plan_sweep(lambda: content, SweepOptions(**given), Recipe())
    else:
        given |= {"methods": settings.methods or None, "max_loss": settings.max_loss}
        planned = plan_tuning(lambda: content, TuneOptions(trials=settings.trials, **given))
    if planned.options.frames > MOST_FRAMES:  # Inspect must be able to open each question
        raise InputError(f"The page samples at most {MOST_FRAMES} frames or slices.")
    return planned


def run(
    planned: Planned,
    folder: Path,
    host: ModelHost,
    engine: Engine,
    report: Callable[[Progress], None],
) -> None:
    scorers = WeightSource.at(host.weights)
    spec = ModelSpec(engine.model.name, host.device, host.dtype, scorers=scorers)
    # A cache of its own, since a sweep empties its cache after every input.
    workers = Workers(spec, report, engine.with_empty_cache())
    if isinstance(planned, PlannedSweep):
        carry_out_sweep(workers, planned, folder, ignore)
    else:
        carry_out_tuning(workers, planned, folder, ignore)
