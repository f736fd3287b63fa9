"""What the cells of one row say: its answers, options and boxes."""

import ast
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from prunescope.core.errors import InputError
from prunescope.core.layout import Box
from prunescope.records.tables import NO_VALUE, filled

_SPREADSHEET_ERROR = re.compile(r"NaN|#N/A|#NAME\?|#(?:DIV/0|VALUE|REF|NUM|NULL)!")


def text_of(cell: object) -> str:
    """With accents joined to their letters, as a model knows them, and no lone surrogates."""
    text = "" if (value := filled(cell)) is None else str(value)
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def without_markers(text: str) -> str:
    """A question without the line that marks LLaVA's picture, which the model is given anyway."""
    return re.sub(r"(?m)\A(?:<(?:image|video)>\s*)+|\n<(?:image|video)>[ \t]*$", "", text).strip()


def id_of(cell: object) -> str:
    """pandas writes whole numbers as in 12.0 if their column has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", text_of(cell))


def group_name(given: object) -> str:
    """One spelling for a capability or source, however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", text_of(given)).casefold().split()).rstrip(".")


def as_list(cell: Any) -> list[Any] | None:
    """A list, or one that a cell spells as JSON, Python or NumPy do, or without quotes."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(cell))
        # NumPy leaves out the commas, and Python would join the texts.
        spelt = re.sub(r"""(?<=[^,\[\s]['"])\s+(?=['"])""", ", ", cell)
        with suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(spelt))
        if "," in cell:
            return list(cell[1:-1].split(","))
    return cell if isinstance(cell, list) else None


def inputs_of(cell: Any) -> list[Any]:
    """What names each of a row's inputs. Several are in a list, or between bars."""
    if (several := as_list(cell)) is not None:
        return several
    return list(map(str.strip, cell.split("|"))) if isinstance(cell, str) else [cell]


def answers_of(given: Any, metric: str) -> tuple[str, ...]:
    """A label is one answer. Only a list or a bar gives several."""
    # A label of ChartQA may look like a list, and is one answer all the same.
    if isinstance(given, str) and metric != "relaxed":
        spelt = as_list(given)
        given = given.split("|") if spelt is None else spelt
    answers = []
    for answer in given if isinstance(given, list) else [given]:
        answer = filled(answer.get("answer", answer) if isinstance(answer, dict) else answer)
        if not isinstance(answer, str | int | float | None):
            raise InputError("answers must be text, a number, or a list of those")
        if _SPREADSHEET_ERROR.fullmatch(text := text_of(answer)):
            raise InputError(f"the answer {text!r} is a spreadsheet's error. Mend it or empty it")
        answers.append(text)
    return tuple(filter(None, answers))


def seems_a_list(label: Any) -> bool:
    """Whether it is a few short parts between commas or semicolons."""
    if not isinstance(label, str) or "|" in label or as_list(label) is not None:
        return False
    parts = re.split(r"[;\n]|,(?!\d{3}\b)", label)
    return len(parts) > 1 and all(len(part.split()) <= 3 for part in parts)


def options_of(given: Any) -> tuple[str, ...]:
    """From A on, without letters of their own. One that is left out keeps its place."""
    if isinstance(given, dict):
        given = list(given.get("text") or (given[key] for key in sorted(given)))
    if (cells := as_list(given)) is None:
        cells = str(given).split("|") if given else []
    texts = list(map(text_of, cells))
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) > len(ascii_uppercase) or len(texts) == 1:
        raise InputError("options must be 2 to 26 texts, in a list or between bars")
    lettered = [
        re.fullmatch(rf"\(?{letter}[.):]\s*(.+)", text, re.DOTALL | re.IGNORECASE)
        for letter, text in zip(ascii_uppercase, texts, strict=False)
    ]
    return tuple(found[1] for found in lettered if found) if all(lettered) else tuple(texts)


def letter_of(label: str, options: tuple[str, ...], first: int | None, *, by_text: bool) -> str:
    """From a letter, an option's text, or its number if options are numbered from ``first``.

    With ``by_text``, a label that is both a letter and an option's text means that option.
    """
    texts = [text.casefold() for text in options]
    letters = [letter for letter, text in zip(ascii_uppercase, options, strict=False) if text]
    lettered = re.fullmatch(r"\(?([A-Za-z])(?:[.):]|[.):]\s+(.+))?", label)
    if first is not None and (at := number_of(label)) is not None:
        if 0 <= at - first < len(options):
            return ascii_uppercase[at - first]
    elif by_text and label in options:
        return ascii_uppercase[options.index(label)]
    elif lettered and not lettered[2] and lettered[1].upper() in (letters or ascii_uppercase):
        return lettered[1].upper()
    elif label.casefold() in texts:
        return ascii_uppercase[texts.index(label.casefold())]
    elif lettered and lettered[1].upper() in letters:
        return lettered[1].upper()
    raise InputError(f"the answer {label!r:.60} is not one of the options")


def number_of(label: str) -> int | None:
    return int(float(label)) if re.fullmatch(r"[0-9]{1,2}(?:\.0)?", label) else None


def boxes_of(given: Any, *, sized: bool = False) -> tuple[Box, ...]:
    """As corners. With ``sized``, the last two numbers of each are its width and height."""
    try:
        parts = re.findall(r"""[^\s,;|()\[\]'"]+""", str(given))
        numbers = [float(part) for part in parts if part.lower() not in NO_VALUE]
        boxes = tuple(zip(*(numbers[edge::4] for edge in range(4)), strict=True))
        if sized:
            boxes = tuple((x, y, x + width, y + height) for x, y, width, height in boxes)
        if all(map(math.isfinite, numbers)) and all(a < c and b < d for a, b, c, d in boxes):
            return boxes
    except ValueError:
        pass
    raise InputError(f"a box must be x0, y0, x1, y1, with x0 < x1 and y0 < y1, not {given!r}")
