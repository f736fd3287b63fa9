"""Answers as HTML, with the words marked that pruning changed. A long one is a whole diff."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Literal, NamedTuple

from prunescope.core.words import changed_words, changes, is_long_answer, is_tag, split_words
from prunescope.records.run import RunRecord
from prunescope.viewers.markup import ANSWERS, HTML
from prunescope.viewers.reports import wording

Kind = Literal["same", "tag", "changed", "lost"]


class Stretch(NamedTuple):
    space: str
    words: str
    kind: Kind
    word: int | None = None
    """The word of the unpruned answer that a click on it traces."""


def answer_html(text: str, unpruned: RunRecord | None) -> str:
    if unpruned is None:
        return HTML.text(text)
    words, full = text.removesuffix(wording.CUT_OFF), unpruned.answer
    stretches = _diff(words, full) if is_long_answer(full) else _stretches(words, full)
    return ANSWERS.marked(stretches) + wording.CUT_OFF * (words != text)


def clickable_words(unpruned: RunRecord, answers: Mapping[str, str]) -> str:
    """The unpruned answer. Each word has its number, and names the sides that changed it."""
    changed = {side: changed_words(unpruned.answer, text) for side, text in answers.items()}
    words = (
        (_stretch(word, "tag" if is_tag(word) else "same"), [s for s in changed if changed[s][at]])
        for at, word in enumerate(split_words(unpruned.answer))
    )
    return ANSWERS.clickable(words) + wording.CUT_OFF * (not unpruned.finished)


def differences(pairs: Mapping[str, tuple[RunRecord, RunRecord]]) -> str:
    """The words in which answers differ. ``pairs`` gives each side's run and its unpruned run."""
    sides = [(side, run.answer) for side, (run, _) in pairs.items()]
    compared = [sides] * (len(sides) == 2)
    compared += [[(side, a.answer), ("Unpruned", b.answer)] for side, (a, b) in pairs.items()]
    return "".join(
        ANSWERS.difference(name, _stretches(own, other), other_name, _stretches(other, own))
        for (name, own), (other_name, other) in compared
    )


def _stretches(text: str, other: str) -> Iterator[Stretch]:
    """Runs of words, by whether they line up with ``other``."""
    pairs = zip(split_words(text), changed_words(text, other), strict=True)
    for (tag, changed), run in groupby(pairs, lambda pair: (is_tag(pair[0]), pair[1])):
        kind: Kind = "tag" if tag else "changed" if changed else "same"
        yield _stretch("".join(word for word, _ in run), kind)


def _diff(text: str, unpruned: str) -> Iterator[Stretch]:
    """``text``, with what it lacks of the unpruned answer before whatever stands in its place."""
    own, full, done = split_words(text), split_words(unpruned), 0
    for change in changes(text, unpruned):
        yield from _joined(own[done : change.own.start], "same")
        for at in (at for at in change.other if not is_tag(full[at])):
            yield _stretch(full[at], "lost", at)
        nearest = min(change.other.start, len(full) - 1)
        yield from _joined([own[at] for at in change.own], "changed", nearest)
        done = change.own.stop
    yield from _joined(own[done:], "same")


def _joined(pieces: list[str], kind: Kind, word: int | None = None) -> Iterator[Stretch]:
    for tag, run in groupby(pieces, is_tag):
        text = "".join(run)
        yield _stretch(text, "tag") if tag else _stretch(text, kind, word)


def _stretch(text: str, kind: Kind, word: int | None = None) -> Stretch:
    return Stretch(text.removesuffix(text.lstrip()), text.lstrip(), kind, word)
