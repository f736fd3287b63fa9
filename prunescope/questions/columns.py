"""What each column of a question file means, and which rows are wanted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from string import ascii_lowercase
from typing import Any

from prunescope.core.errors import InputError, is_unset, unknown
from prunescope.records.tables import filled, folded, plain

Pairs = str | Sequence[str] | Mapping[str, Any] | None
Cells = dict[str, Any]

# Each role's other headings, the best first.
_ROLES = {
    "media": "image, image path, picture, photo, video, clip, scan, file, path, filename, "
    "image name, img name, img, image file, video path, video name, image id, video id, image url, "
    "images, image 1, document, pdf",
    "question": "prompt, query, text",
    "answers": "answer, label, labels, ground truth",
    "options": "choices, candidates",
    "hint": "",
    "answer_type": "a type",
    "capability": "category, question type, question types, q type, content type, "
    "types.structural, task type, subject, type",
    "source": "dataset",
    "boxes": "box, bbox, bboxes",
    "mask": "",
    "pages": "page, page number",
    "start": "start time",
    "end": "end time",
    "subtitles": "",
    "scoring": "",
    "split": "phrase type, qid para, data split, set name",
    "id": "question id, qid, qid unique, index",
}
_OPTION = re.compile(r"(?:option|choice)?([a-j])|(?:option|choice)(\d)")
_PICTURE = re.compile(r"image(\d*)")
REQUIRED = ("media", "question")


class Columns:
    def __init__(self, given: Pairs) -> None:
        self.names = {
            plain(alias): role
            for role, aliases in _ROLES.items()
            for alias in (role, *filter(None, aliases.split(", ")))
        }
        """The role of each `plain` heading, the best first."""
        self.chosen: dict[str, str] = {}
        for role, name in pairs(given, "--column", "ROLE=NAME"):
            if plain(role) not in self.names:
                raise unknown("role of a column", role, _ROLES)
            self.chosen[self.names[plain(role)]] = name
        self.names = {name: role for name, role in self.names.items() if role not in self.chosen}
        self.names |= {plain(name): role for role, name in self.chosen.items()}
        self._plan = cache(self._planned)

    def roles(self, cells: Cells) -> Cells:
        """The filled cells, by role."""
        ranked, options, pictures = self._plan(tuple(cells))
        row: Cells = {}
        if several := [one for heading in pictures if (one := filled(cells[heading])) is not None]:
            row["media"] = several
        for role, heading in ranked:
            if (value := filled(cells[heading])) is not None:
                row.setdefault(role, value)
        texts = [filled(cells[heading]) for heading in options]
        if any(text is not None for text in texts):
            row.setdefault("options", texts)
        return row

    def used(self, headings: Iterable[str]) -> dict[str, str]:
        """The role of each heading that has one."""
        ranked, options, pictures = self._plan(tuple(headings))
        several = dict.fromkeys(options, "options") | dict.fromkeys(pictures, "media")
        return {heading: role for role, heading in ranked} | several

    def _planned(
        self, headings: tuple[str, ...]
    ) -> tuple[list[tuple[str, str]], list[str], list[str]]:
        """The headings by role, the best first; the options'; and the numbered pictures'."""
        rank = {name: at for at, name in enumerate(self.names)}
        known = [heading for heading in headings if plain(heading) in rank]
        # Video-MME has a serial number in `video_id`, and the file's name in `videoID`.
        known.sort(key=lambda heading: (rank[plain(heading)], heading != "videoID"))
        ranked = [(self.names[plain(heading)], heading) for heading in known]
        for role, best in (("answers", {"answers", "answer"}), ("question", {"question"})):
            # Beside these, a `label` or a `text` is something else, even where they are empty.
            if role not in self.chosen and best & set(map(plain, known)):
                ranked = [(to, name) for to, name in ranked if to != role or plain(name) in best]
        ranked += [
            (role, heading)
            for role, name in self.chosen.items()
            for heading in headings
            if plain(heading) == plain(name)  # one column may have two roles
        ]
        found = {
            match[1] or match[2]: heading
            for heading in headings
            if heading not in known and (match := _OPTION.fullmatch(plain(heading)))
        }
        order = ascii_lowercase if {"a", "b"} <= set(found) else "0123456789"
        options = [found[key] for key in order if key in found]
        return ranked, options if len(options) > 1 else [], self._pictures(headings, ranked)

    def _pictures(self, headings: tuple[str, ...], ranked: list[tuple[str, str]]) -> list[str]:
        """The columns `image_1`, `image_2` and so on, if the first is the best for the input."""
        best = next((heading for role, heading in ranked if role == "media"), "")
        if "media" in self.chosen or not _PICTURE.fullmatch(plain(best)):
            return []
        numbered = {
            int(found[1] or 1): heading
            for heading in (*headings, best)
            if (found := _PICTURE.fullmatch(plain(heading)))
        }
        return [numbered[number] for number in sorted(numbered)] if len(numbered) > 1 else []


class Filter:
    """A row must match on every column, and any one of a column's patterns will do."""

    def __init__(self, given: Pairs, columns: Columns, headings: Sequence[str]) -> None:
        self._patterns = defaultdict[tuple[str, ...], list[str]](list)
        for name, pattern in pairs(given, "--where", "COLUMN=PATTERN"):
            role = columns.names.get(plain(name))
            own = [heading for heading in headings if plain(heading) == plain(name)]
            alike = [heading for heading, its in columns.used(headings).items() if its == role]
            if not (found := own or alike[:1]):
                raise unknown("column for --where", name, headings)
            self._patterns[tuple(found)].append(folded(pattern))
        self.headings = [heading for some in self._patterns for heading in some]

    def keeps(self, cells: Cells) -> bool:
        return all(self._matches(cells, headings) for headings in self._patterns)

    def refusal(self, rows: Sequence[Cells], name: str) -> InputError:
        for headings in self._patterns:
            if not any(self._matches(cells, headings) for cells in rows):
                seen = dict.fromkeys(text for cells in rows for text in _texts(cells, headings))
                some = ", ".join(f"{text!r:.40}" for text in list(seen)[:8])
                return InputError(f"No row of {name!r} matches --where: {headings[0]} has {some}.")
        return InputError(f"No row of {name!r} matches every --where at once.")

    def _matches(self, cells: Cells, headings: tuple[str, ...]) -> bool:
        return any(
            text == pattern or fnmatchcase(text, pattern)
            for text in _texts(cells, headings)
            for pattern in self._patterns[headings]
        )


def pairs(given: Pairs, flag: str, form: str) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(str(key), str(one)) for key, value in given.items() for one in listed(value)]
    found = []
    for text in [] if is_unset(given) else listed(given):
        key, equals, value = str(text).partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{flag} takes {form}, not {text!r:.60}.")
        found.append((key.strip(), value.strip()))
    return found


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(cells: Cells, headings: tuple[str, ...]) -> list[str]:
    values = (filled(one) for heading in headings for one in listed(cells.get(heading)))
    return [folded(str(value)) for value in values if value is not None] or [""]
