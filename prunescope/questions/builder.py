"""Makes questions of rows, with what only the whole file can tell."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from string import ascii_uppercase

from prunescope.core.errors import InputError
from prunescope.core.layout import Box
from prunescope.engine import check_question
from prunescope.questions import cells
from prunescope.questions.cells import Finder
from prunescope.questions.columns import Cells, listed
from prunescope.questions.marking.metrics import ACCURACY, FOR_LABELS, METRICS, has_long_label
from prunescope.questions.marking.words import words_of
from prunescope.records.questions import Question, Source

_VOTES = 10  # as many answers as VQA gathers for each question
_FEWEST_VOTES = 4  # with fewer, VQA accuracy could never be 1
_VOTED = ("vqa", "vqav2")
_CIRCLE = 1_000_000  # MMBench adds this to the index of each circular copy


class Builder:
    """Makes questions from rows. It gets all of the file's, so that no id depends on a filter."""

    def __init__(
        self, rows: Sequence[Cells], metric: str, finder: Finder, note: Callable[[str], None]
    ) -> None:
        self._rows, self._metric, self._finder = rows, metric, finder
        self._given = [cells.id_of(row.get("id", number)) for number, row in enumerate(rows, 1)]
        self._ids, self._shared = _unique(self._given), Counter(self._given)
        asked = {
            name: str(row.get("question")) for name, row in zip(self._given, rows, strict=True)
        }
        self._circles = Counter((_circle(name), text) for name, text in asked.items())
        self._first = _first_option(rows)
        if self._first is not None:
            note(f"The answers are read as the options' numbers, with option A as {self._first}.")
        self._by_text = _labels_are_options(rows)
        self._sized = _boxes_are_sized(rows)
        if self._sized:
            note("The boxes are read as x, y, width and height, since many cannot be corners.")
        if len(self._shared) < len(rows) and metric != "mme":
            name = self._shared.most_common(1)[0][0]
            note(f"Some rows share an id, so later ones are named as in {f'{name}#2'!r}.")

    def question(self, at: int, line: int) -> Question:
        row = self._rows[at]
        if "question" not in row:
            raise InputError("it has no question")
        if not isinstance(text := row["question"], str):
            raise InputError("the question must be text")
        options = cells.options_of(row.get("options"))
        metric = "choice" if options else self._metric
        answers = self._answers(row, options, metric)
        is_long = has_long_label(answers)
        metric = "" if metric == ACCURACY else metric or FOR_LABELS * is_long
        votes = len(answers) >= (_FEWEST_VOTES if metric in _VOTED else _VOTES)
        scoring = str(row.get("scoring", "vqa" if votes else "any")).lower()
        if scoring not in ("any", "vqa"):
            raise InputError(f"scoring must be 'any' or 'vqa', not {scoring!r}")
        hint = cells.text_of(row.get("hint"))
        check_question("\n".join((hint, text, *options)).strip())
        first, *more = self._finder.sources(row.get("media")) or [Source("")]
        if (more or not first.media) and ("boxes" in row or "mask" in row):
            raise InputError(
                f"it has a box or a mask, and {'several inputs' if more else 'no media'}"
            )
        if not isinstance(mask := row.get("mask"), str | None):
            raise InputError(f"a mask must be given by its path, not as {mask!r:.60}")
        return Question(
            id=self._ids[at],
            line=line,
            media=first.media,
            place=first.place,
            more=tuple(more),
            text=cells.without_markers(cells.text_of(text)) if first.media else cells.text_of(text),
            answers=answers,
            voted=scoring == "vqa" and len(answers) > 1 and metric in ("", *_VOTED),
            capability=cells.group_name(_first(row.get("capability", "all"))),
            source=cells.group_name(row.get("source", "")),
            boxes=cells.boxes_of(row["boxes"], sized=self._sized) if "boxes" in row else (),
            mask=mask and self._finder.path(mask),
            options=options,
            hint=hint,
            metric=metric,
            # Such a question was once asked for one word.
            revision=(METRICS[metric].revision if metric else 0) + is_long,
            open_ended=metric == "medical" and _is_open(row, answers),
            group=self._group(self._given[at], text, metric),
            # As they were typed, until the input is opened and shows whether they apply to it.
            pages=",".join(map(cells.text_of, listed(row.get("pages")))),
            time_range=_stretch(row),
            subtitles=self._finder.subtitles(row.get("subtitles"), first.media),
        )

    def _answers(self, row: Cells, options: tuple[str, ...], metric: str) -> tuple[str, ...]:
        answers = cells.answers_of(row.get("answers", []), metric)
        if metric == "choice":
            return tuple(
                cells.letter_of(label, options, self._first, by_text=self._by_text)
                for label in answers
            )
        if metric in ("pope", "mme") and not _yes_or_no(answers):
            raise InputError(f"the metric {metric} needs yes or no, not {answers[0]!r:.60}")
        return answers

    def _group(self, name: str, text: str, metric: str) -> str:
        if metric == "choice" and self._circles[_circle(name), text] > 1:
            return _circle(name)
        return name if metric == "mme" and self._shared[name] > 1 else ""


def _unique(names: Sequence[str]) -> list[str]:
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique


def _circle(name: str) -> str:
    return str(int(name) % _CIRCLE) if name.isdecimal() and len(name) < 9 else name


def _first_option(rows: Sequence[Cells]) -> int | None:
    """The number of option A, or None if the answers are not options' numbers."""
    found = []  # for each label that is a number: it, its options, and whether it is their text
    for row in rows:
        with suppress(InputError):  # it is reported with its row
            options = cells.options_of(row.get("options"))
            for label in cells.answers_of(row.get("answers", []), "choice") if options else ():
                if (number := cells.number_of(label)) is not None:
                    typed = not isinstance(row["answers"], str)
                    found.append((number, len(options), label in options, typed))
    # Options may be numbers themselves. A whole file of integers in range is still of indices.
    indices = all(typed and number < count for number, count, _, typed in found)
    if not found or (all(is_text for _, _, is_text, _ in found) and not indices):
        return None
    zero = any(number == 0 for number, *_ in found)
    return int(not zero and any(number == count for number, count, *_ in found))


def _labels_are_options(rows: Sequence[Cells]) -> bool:
    """Whether every label is the very text of an option, and some cannot be an option's letter."""
    found = []
    for row in rows:
        with suppress(InputError):  # it is reported with its row
            options = cells.options_of(row.get("options"))
            for label in cells.answers_of(row.get("answers", []), "choice") if options else ():
                found.append(
                    (label in options, label.upper() in [*ascii_uppercase[: len(options)]])
                )
    return all(is_text for is_text, _ in found) and not all(is_letter for _, is_letter in found)


def _boxes_are_sized(rows: Sequence[Cells]) -> bool:
    """Whether they are x, y, width and height, as in COCO. A stray one is taken for a slip."""
    boxes: list[Box] = []
    for row in rows:
        with suppress(InputError):
            boxes += cells.boxes_of(row.get("boxes", ""), sized=True)
    no_corners = sum(x1 - x0 <= x0 or y1 - y0 <= y0 for x0, y0, x1, y1 in boxes)
    return no_corners > len(boxes) / 4


def _stretch(row: Cells) -> str:
    ends = [cells.text_of(row.get(end)) for end in ("start", "end")]
    return " to ".join(ends) if any(ends) else ""


def _first(cell: object) -> object:
    return listed(cells.as_list(cell) or cell)[0]


def _is_open(row: Cells, answers: tuple[str, ...]) -> bool:
    kind = cells.group_name(row.get("answer_type", ""))
    return kind == "open" if kind in ("open", "closed") else not _yes_or_no(answers)


def _yes_or_no(answers: tuple[str, ...]) -> bool:
    return all(words_of(label) in (("yes",), ("no",)) for label in answers)
