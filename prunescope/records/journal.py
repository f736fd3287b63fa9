"""A folder whose results are appended as they come, so that killed work goes on where it was."""

import dataclasses
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from prunescope.core.errors import InputError
from prunescope.core.files import (
    make_folder,
    read_versioned,
    write_atomically,
    write_json,
    writing_to,
)
from prunescope.core.progress import Progress, tracked
from prunescope.records.questions import Question
from prunescope.records.tables import bad_line

RESULTS_FILE, TIMINGS_FILE = "results.jsonl", "timings.jsonl"


class _Entry(Protocol):
    @property
    def question(self) -> str: ...

    @property
    def setting(self) -> str: ...


_T = TypeVar("_T")
_P = TypeVar("_P")
_E = TypeVar("_E", bound=_Entry)


class Journal(Generic[_E]):
    """One entry to a line, and at most one for each pair of ``question`` and ``setting`` ids."""

    def __init__(self, path: Path, kind: type[_E]) -> None:
        self._path = path
        self._format: TypeAdapter[_E] = TypeAdapter(kind)
        self.entries: dict[tuple[str, str], _E] = {}
        self._whole = 0
        with path.open("rb") if path.exists() else io.BytesIO() as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):  # it was cut off by a kill
                    break
                try:
                    self._keep(self._format.validate_json(line))
                except ValidationError as error:
                    raise bad_line(path, number, "it is damaged; delete it to redo it") from error
                self._whole += len(line)

    def rewrite(self, entries: Iterable[_E]) -> None:
        """Hold these in place of the present ones, all at once or not at all."""
        new = {(entry.question, entry.setting): entry for entry in entries}
        if new != self.entries:
            content = b"".join(self._format.dump_json(entry) + b"\n" for entry in new.values())
            write_atomically(self._path, content)
            self.entries, self._whole = new, len(content)

    def missing(
        self,
        groups: Iterable[Sequence[Question]],
        wanted: Callable[[Question], Iterable[_T]],
        id_of: Callable[[_T], str],
    ) -> tuple[list[list[tuple[Question, list[_T]]]], int]:
        """By group and question, whatever is ``wanted`` and has no entry; and how many in all."""

        def left(question: Question) -> list[_T]:
            return [
                one for one in wanted(question) if (question.id, id_of(one)) not in self.entries
            ]

        work = [[(q, todo) for q in group if (todo := left(q))] for group in groups]
        return [*filter(None, work)], sum(len(todo) for some in work for _, todo in some)

    def extend(
        self,
        entries: Iterable[_E | None],
        task: str,
        count: int,
        report: Callable[[Progress], None],
    ) -> None:
        """Write each of ``count`` entries as it comes. None stands for one that failed."""
        self._append(b"")
        for entry in tracked(entries, task, count, "answers", report):
            if entry and self._keep(entry):
                self._append(self._format.dump_json(entry) + b"\n")

    def _append(self, line: bytes) -> None:
        with writing_to(self._path), self._path.open("ab") as file:
            file.truncate(self._whole)
            file.write(line)
        self._whole += len(line)

    def _keep(self, entry: _E) -> bool:
        return self.entries.setdefault((entry.question, entry.setting), entry) is entry


@contextmanager
def claimed(
    file: Path,
    plan: _P,
    noun: str,
    outputs: Sequence[str],
    work: str | None = None,
    carry_over: Callable[[_P], None] | None = None,
) -> Iterator[None]:
    """Lock the folder of ``file`` for ``plan``, which will write ``outputs`` there.

    Any results and timings, or files that match ``work``, must come from an equal plan. With
    ``carry_over`` its questions and recipes may differ: that is given the stored plan to judge.
    """
    make_folder(folder := file.parent)
    given: Any = plan
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout as error:
            raise InputError(f"Another process is working in {str(folder)!r}.") from error
        patterns = [work] if work else [RESULTS_FILE, TIMINGS_FILE]
        begun = [path for one in patterns for path in folder.glob(one) if path.stat().st_size]
        # A plan that failed before its first answer, as for a mistyped model, holds no claim.
        if file.exists() and begun:
            stored = read_versioned(file, type(plan), noun, given.format_version)
            free = ("questions", "recipes") if carry_over else ()
            if differing := [name for name in _differences(stored, plan) if name not in free]:
                raise other_settings(folder, noun, differing)
            if carry_over:
                carry_over(stored)
        elif not file.exists() and (
            taken := [
                *(name for name in outputs if (folder / name).exists()),
                *(p.name for p in begun),
            ]
        ):
            raise InputError(f"{str(folder)!r} holds another {taken[0]}. Choose another --out.")
        write_json(file, plan)  # again on resuming, as the inputs may have moved
        yield


def other_settings(folder: Path, noun: str, names: Sequence[str]) -> InputError:
    if "rules" in names:
        return InputError(
            f"The {noun} in {str(folder)!r} was begun under earlier marking rules. It still opens, "
            "with its own marks. To go on, run the same command with a new --out."
        )
    if "model_fingerprint" in names and "model" not in names:
        return InputError(
            f"The model's weights or configuration have changed since the {noun} in "
            f"{str(folder)!r} began. Choose another --out."
        )
    said = {"recipes": "methods, budgets, knobs or encoders", "model_fingerprint": "weights"}
    listed = ", ".join(said.get(name, name) for name in names)
    return InputError(
        f"{str(folder)!r} holds a {noun} with other settings ({listed}). "
        "Give those to resume it, or choose another --out."
    )


def _differences(stored: Any, given: Any) -> Iterator[str]:
    for field in dataclasses.fields(given):
        old, new = getattr(stored, field.name), getattr(given, field.name)
        if dataclasses.is_dataclass(new):
            yield from _differences(old, new)
        elif old != new:
            yield field.name
