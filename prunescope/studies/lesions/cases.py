"""The scans of a lesion study, each with its mask or its points, and what is done to every one."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from prunescope.core.errors import InputError
from prunescope.core.progress import ignore
from prunescope.core.recipe import Recipe
from prunescope.media.loading import paths_of
from prunescope.media.masks import Mask, load_mask, load_with_mask
from prunescope.media.masks.lesions import split_lesions
from prunescope.media.masks.marks import DEFAULT_DIAMETER, parse_points, with_points
from prunescope.media.volume import Volume
from prunescope.questions.prompts import frames_for
from prunescope.records.cohort import Case
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Point
from prunescope.records.study import Arm, Entry, digest
from prunescope.records.tables import NO_VALUE, Note, bad_line, folded, read_table
from prunescope.studies.answers import Job
from prunescope.studies.study import Study, planning
from prunescope.studies.workers import Workers

_ENDING = re.compile(
    r"\.(nii|nrrd|nhdr|mh[ad]|mg[hz]|mnc|hdr|dcm|zip|tar|tgz|np[yz]|tiff?)(\.\w{2,3})?$", re.I
)
_MASK_WORD = r"masks?|seg|segs|segmentations?|labels?|gt|roi|lesions?|rtstruct"
_SCAN_WORD = r"ct|image|img|scan|volume|vol|imaging"
_BESIDE_SCANS = (".json", ".csv", ".txt", ".md", ".raw", ".zraw", ".img")
_COLUMNS = {
    "scan": (
        *("seriesuid", "series instance uid", "series", "media", "file", "filename", "path"),
        *("image", "case", "case id", "scan id", "patient", "patient id"),
    ),
    "x": ("coordX", "x mm"),
    "y": ("coordY", "y mm"),
    "z": ("coordZ", "z mm"),
    "diameter": ("diameter mm", "size", "size mm", "d"),
    "system": ("coordinate system", "coordinates", "convention"),
}
_THOUSANDS_OR_NOT = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")

_E = TypeVar("_E", bound=Entry)
_NO_PROMPT = PromptOptions(frames=1)  # a lesion study's own settings are part of what it asks


def find_cases(
    scans: Sequence[str],
    masks: Sequence[str] | None,
    table: Path | None,
    labels: Sequence[str],
    note: Note,
) -> list[Case]:
    """Pair scans with their labels. Empty ``masks`` are sought beside the scans, then inside."""
    paths = list(dict.fromkeys(map(_absolute, scans)))
    points = read_points(table, note) if table else {}
    if table and not paths:
        paths = [found for name in points if (found := _beside(table, name))]
        if not paths:
            raise InputError(f"No scan that {table.name!r} names lies beside it. Give the scans.")
    given = list(map(_absolute, masks or ()))
    paired = {} if masks is None else _paired(paths, given)
    taken = {mask for scan, found in paired.items() for mask in found if mask != scan}
    if given and (spare := _unused(paths, given, taken)):
        note(f"Masks that are named like no scan: {len(spare)}, such as {spare[0].name!r}.")
    # A pattern such as *.nii.gz takes the masks too.
    paths = [path for path in paths if path not in taken]
    names, cases, used = _short_names(paths), [], set[str]()
    for path in paths:
        case = Case(names[path], str(path), labels=list(labels))
        if masks is not None:
            study = [path] * (not given or path in given)
            case = replace(case, mask=[str(found) for found in paired.get(path) or study])
        used.update(own := [name for name in points if _names_scan(name, path, paths)])
        if own or masks is not None:
            cases.append(replace(case, points=[point for name in own for point in points[name]]))
    if table and not used:
        raise InputError(
            f"{table.name!r} names none of these scans. Its first is {next(iter(points))!r}, and "
            f"the first given is {_stem(paths[0])!r}."
        )
    if unused := [name for name in points if name not in used]:
        note(f"Scans in the table that were not given: {len(unused)}, such as {unused[0]!r}.")
    if len(cases) < len(paths):
        note(f"Scans with no row in the table, which are left out: {len(paths) - len(cases)}.")
    return cases


def open_case(case: Case, fingerprint: str | None = None) -> tuple[Volume, Mask]:
    """A case's scan and mask. ``fingerprint`` is the scan's in a stored cohort."""
    apart = case.mask if case.mask != [case.path] else None
    scan, mask = load_with_mask(case.path, apart or None)
    if not isinstance(scan, Volume):
        raise InputError(f"{scan.name!r} is not a scan.")
    if fingerprint and (recorded := scan.as_fingerprinted(fingerprint)) is not scan:
        scan, mask = recorded, load_mask(apart, recorded) if apart else None
    if case.mask and not mask and scan.has_own_labels:
        mask = load_mask(case.mask, scan)
    if not (mask := with_points(mask and split_lesions(mask, case.labels), case.points, scan)):
        why = ", and it holds no SEG or RTSTRUCT" if case.mask else " among those given"
        raise InputError(f"No mask is named like {scan.name!r}{why}.")
    return scan, mask


def _absolute(given: str) -> Path:
    [path] = paths_of(given)
    if not path.exists():
        raise InputError(f"There is no file or folder {given!r}.")
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps its own name


def _stem(path: Path) -> str:
    return _ENDING.sub("", path.name)


def _identity(path: Path, words: str) -> str:
    """The name without its ending, its word for what it holds, or nnU-Net's channel number."""
    edge = r"[-_. ]|(?<=[a-z])(?=\d)|(?<=\d)(?=[a-z])"  # as in img0001
    rest = re.sub(rf"^({words})({edge}|$)|({edge})({words})$", "", _stem(path).casefold())
    return rest or path.parent.name.casefold()


def _offered(scans: list[Path], given: list[Path]) -> list[Path]:
    """Each of ``given`` is a mask, or a folder that holds masks."""
    offered = list(given)
    for folder in filter(Path.is_dir, given or dict.fromkeys(scan.parent for scan in scans)):
        inside = (path for path in folder.iterdir() if path.suffix.lower() not in _BESIDE_SCANS)
        # Beside the scans, only its name can mark a file as a mask.
        beside = any(scan.parent == folder for scan in scans)
        offered += sorted(p for p in inside if not beside or re.search(_MASK_WORD, p.name, re.I))
    return list(dict.fromkeys(offered))


def _unused(scans: list[Path], given: list[Path], taken: set[Path]) -> list[Path]:
    used = {*taken, *scans}
    found = _offered(scans, given)
    folders = {path.parent for path in [*found, *used]}
    return [
        path
        for path in found
        if not ({path, path.parent} & used or path in folders or path.name.startswith("."))
    ]


def _paired(scans: list[Path], given: list[Path]) -> dict[Path, list[Path]]:
    if len(scans) == len(given) == 1 and given[0].is_file():
        return {scans[0]: given}
    by_identity = defaultdict[str, list[Path]](list)
    for mask in _offered(scans, given):
        by_identity[_identity(mask, _MASK_WORD)].append(mask)

    paired = {}
    for scan in scans:
        names = (_identity(scan, words) for words in ("$^", _SCAN_WORD, "0000"))
        found = next(filter(None, ([m for m in by_identity[n] if m != scan] for n in names)), [])
        found = [mask for mask in found if mask.parent == scan.parent] or found
        if len(found) > 1:
            both = " and ".join(repr(mask.name) for mask in found[:2])
            raise InputError(
                f"Both {both} could be the mask of {scan.name!r}. Give one to --masks."
            )
        paired[scan] = found
    if len(scans) == len(given) == 1 and not paired[scans[0]] and given[0] != scans[0].parent:
        return {scans[0]: given}  # a folder with a file for each label
    return paired


def _short_names(paths: list[Path]) -> dict[Path, str]:
    """With folders only where two have one name."""
    counts = Counter(path.name for path in paths)
    common = os.path.commonpath(paths) if paths else ""
    return {p: p.name if counts[p.name] == 1 else p.relative_to(common).as_posix() for p in paths}


def _beside(table: Path, name: str) -> Path | None:
    named = table.parent / name
    if not named.parent.is_dir():
        return None
    wanted, beside = folded(named.name), sorted(named.parent.iterdir())
    found = (path for path in beside if wanted in (folded(path.name), folded(_stem(path))))
    return next((_absolute(str(path)) for path in found), None)


def _names_scan(name: str, scan: Path, scans: list[Path]) -> bool:
    """By the end of its path, with or without its ending, or by a folder that holds it alone."""
    wanted = "/" + folded(name).removeprefix("./").strip("/")
    spellings = (scan, scan.with_name(_stem(scan) or scan.name))
    if any(folded(path.as_posix()).endswith(wanted) for path in spellings):
        return True
    folders = [folder for folder in scan.parents if f"/{folded(folder.name)}" == wanted]
    return bool(folders) and sum(folders[0] in other.parents for other in scans) == 1


def read_points(path: Path, note: Callable[[str], None]) -> dict[str, list[Point]]:
    """A table's points, by the name of their scan."""
    rows = read_table(path, _COLUMNS, ["scan", "x", "y", "z"], note, _is_units).rows
    numbers = [
        [_bare(row.get(name, "")) for name in ("x", "y", "z", "diameter")] for _, row in rows
    ]
    marks = _decimal_marks(cell for cells in numbers for cell in cells)
    points, sizeless = defaultdict[str, list[Point]](list), 0
    for (line, row), cells in zip(rows, numbers, strict=True):
        if cells[-1] in ("", "-", *NO_VALUE):
            cells, sizeless = cells[:-1], sizeless + 1
        try:
            [(x, y, z, diameter)] = parse_points([[_with_point(cell, marks) for cell in cells]])
            if (system := str(row.get("system", "LPS")).upper()) not in ("LPS", "RAS"):
                raise InputError(f"the coordinate system must be LPS or RAS, not {system!r:.60}")
        except InputError as error:
            raise bad_line(path, line, error) from error
        x, y = (0 - x, 0 - y) if system == "RAS" else (x, y)
        points[str(row["scan"]).replace("\\", "/")].append((x, y, z, diameter))
    if sizeless:
        note(f"Points with no diameter, for which {DEFAULT_DIAMETER:g} mm is assumed: {sizeless}.")
    return dict(points)


def _is_units(row: dict[str, Any]) -> bool:
    """Whether it is a row of units, which has no number. Other lengths than mm are refused."""
    units = [str(row.get(axis, "")).lower().strip("[]() ").removeprefix("in ") for axis in "xyz"]
    if other := [unit for unit in units if re.fullmatch(r"c?m|px|pixels?|vox(els?)?", unit)]:
        raise InputError(f"The points are in {other[0]}. Give the patient's coordinates in mm.")
    return any(unit not in ("", *NO_VALUE) for unit in units) and not re.search(
        r"\d", "".join(units)
    )


def _bare(cell: object) -> str:
    """Without spaces or its unit, and with any minus sign in front."""
    text = unicodedata.normalize("NFKC", str(cell)).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"mm$|(?<=\d) (?=\d{3}(?!\d))", "", text).strip()
    return re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Of the numbers that leave no doubt."""
    clear = (cell for cell in cells if not _THOUSANDS_OR_NOT.fullmatch(cell))
    return {marks[-1] for cell in clear if (marks := re.findall(r"[.,](?=\d)", cell))}


def _with_point(cell: str, marks: set[str]) -> str:
    if doubt := _THOUSANDS_OR_NOT.fullmatch(cell):
        if marks and doubt[1] not in marks:
            return cell.replace(doubt[1], "")
        if doubt[1] == "," and marks != {","}:
            readings = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
            raise InputError(f"{cell!r} could be {readings}. Write one of those")
    return re.sub(r"[.,](?=\d{3}[.,])", "", cell).replace(",", ".")


@dataclass(frozen=True)
class LesionProtocol:
    arms: list[Arm]
    shared: Recipe
    """The slices, window and crop."""
    question: str
    encoders: list[Recipe]
    """As the user named them."""
    folder: Path

    def with_frames(self, workers: Workers, note: Callable[[str], None]) -> "LesionProtocol":
        """The protocol with a count of slices, for which it may have to load the model."""
        frames = self.shared.frames or frames_for(workers.describe(), note)
        return replace(self, shared=self.shared.override(frames=frames))

    def asking(self, path: str, *content: object) -> Question:
        """The question about a scan, filed by all that its results depend on."""
        name = digest(self.shared, *content)
        return Question(name, 0, path, self.question, kind="volume", fingerprint=name)

    @contextmanager
    def study(
        self, workers: Workers, name: str, questions: list[Question], kind: type[_E], job: Job[_E]
    ) -> Iterator[Study[_E]]:
        """A study with a result for every arm on each of ``questions``, unless it failed."""
        plan, results = self.folder / "lesions-plan.json", self.folder / f"results-{name}.jsonl"
        with planning(
            workers, plan, "lesion study", [], questions, _NO_PROMPT, ignore, encoders=self.encoders
        ):
            study = Study(results, kind, job, _NO_PROMPT, workers)
            study.obtain(questions, self.arms, "Running")
            yield study
