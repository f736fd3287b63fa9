"""An answer's words, and how they line up with another's. Tags and coordinates are not words."""

import re
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

# As in <text>, <loc_12>, <td colspan="2"> and <|box_start|>(1,2),(3,4)<|box_end|>.
_TAG = re.compile(
    r"<\|box_start\|>[\d(),\s]*<\|box_end\|>|<\|\w+\|>"
    r"|</?[A-Za-z][\w-]*(?:\s[\w-]+=(?:\"[^\"<>]*\"|\w+))*\s?/?>"
)
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = re.compile(rf"\s*(?:(?:{_TAG.pattern})+|[{_UNSPACED}]|[^\W{_UNSPACED}]+|\S)")
_LONG_CHARACTERS = 400


class Change(NamedTuple):
    """Some pieces of a text, and those of another that stand in their place. One may be empty."""

    own: range
    other: range


def split_words(text: str) -> list[str]:
    """Words, punctuation marks and runs of tags, each with the white space before it."""
    return _PIECE.findall(text)


def is_tag(piece: str) -> bool:
    return bool(_TAG.match(piece.lstrip()))


def without_tags(text: str) -> str:
    """An answer such as ``<B>`` is no markup around something else, and so stays."""
    return plain if (plain := _TAG.sub(" ", text)).strip() else text


def plain_text(text: str) -> str:
    """The text with no tags, and with single spaces."""
    return " ".join(_TAG.sub(" ", text).split())


def is_long_answer(text: str) -> bool:
    """Whether it is more than can be taken in at a glance, as a transcription is."""
    return len(text) > _LONG_CHARACTERS


def edit_score(text: str, other: str) -> float:
    """One minus the normalised edit distance between their plain texts, by characters."""
    return Levenshtein.normalized_similarity(plain_text(text), plain_text(other))


@lru_cache(16)  # the page asks again for each token that is streamed
def changes(text: str, other: str) -> tuple[Change, ...]:
    """Where the words of ``text`` fail to line up with those of ``other``, by `split_words`."""
    pieces = [split_words(one) for one in (text, other)]
    places = [[at for at, piece in enumerate(one) if not is_tag(piece)] for one in pieces]
    words = ([one[at].strip() for at in own] for one, own in zip(pieces, places, strict=True))

    def between(side: int, start: int, stop: int) -> range:
        own = places[side]
        after = own[start - 1] + 1 if start else 0
        return range(own[start], own[stop - 1] + 1) if start < stop else range(after, after)

    found, a, b = [], 0, 0
    for block in Indel.editops(*words).as_matching_blocks():
        if (a, b) != (block.a, block.b):
            found.append(Change(between(0, a, block.a), between(1, b, block.b)))
        a, b = block.a + block.size, block.b + block.size
    return tuple(found)


def changed_words(text: str, other: str) -> list[bool]:
    """Whether each piece of ``text`` is a word that ``other`` lacks there."""
    changed = {at for change in changes(text, other) for at in change.own}
    return [at in changed and not is_tag(piece) for at, piece in enumerate(split_words(text))]


def counted(count: float, noun: str) -> str:
    """A number with its noun, as in ``1 point`` or ``1,200 tokens``."""
    return f"{count:,.10g} {noun}{'s' * (count != 1)}"
