"""Answers as HTML, with the words marked that pruning changed."""

from collections.abc import Mapping
from itertools import groupby

from prunescope.core.words import changed_words, split_words
from prunescope.records.run import RunRecord
from prunescope.viewers.markup import ANSWERS, HTML
from prunescope.viewers.reports import wording


def answer_html(text: str, unpruned: RunRecord | None) -> str:
    if unpruned is None:
        return HTML.text(text)
    words = text.removesuffix(wording.CUT_OFF)
    return ANSWERS.marked(_stretches(words, unpruned.answer)) + wording.CUT_OFF * (words != text)


def clickable_words(unpruned: RunRecord, answers: Mapping[str, str]) -> str:
    """The unpruned answer. Each word has its number, and names the sides that changed it."""
    changed = {side: changed_words(unpruned.answer, text) for side, text in answers.items()}
    words = (
        (*_apart(word), [side for side in changed if changed[side][index]])
        for index, word in enumerate(split_words(unpruned.answer))
    )
    return ANSWERS.clickable(words) + wording.CUT_OFF * (not unpruned.finished)


def differences(pairs: Mapping[str, tuple[RunRecord, RunRecord]]) -> str:
    """``pairs`` gives each side's run and its unpruned run."""
    sides = [(side, run.answer) for side, (run, _) in pairs.items()]
    compared = [sides] * (len(sides) == 2)
    compared += [[(side, a.answer), ("Unpruned", b.answer)] for side, (a, b) in pairs.items()]
    return "".join(
        ANSWERS.difference(name, _stretches(own, other), other_name, _stretches(other, own))
        for (name, own), (other_name, other) in compared
    )


def _stretches(text: str, other: str) -> list[tuple[str, str, bool]]:
    """Runs of words, each with whether it fails to line up with ``other``."""
    pairs = zip(split_words(text), changed_words(text, other), strict=True)
    runs = groupby(pairs, key=lambda pair: pair[1])
    return [(*_apart("".join(word for word, _ in run)), changed) for changed, run in runs]


def _apart(text: str) -> tuple[str, str]:
    """The white space at the start, and the rest."""
    return text.removesuffix(text.lstrip()), text.lstrip()
