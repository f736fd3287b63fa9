"""An answer as words: its case and punctuation go, and whatever changes its meaning stays."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

Words = tuple[str, ...]

_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)
_SAME = {word: str(value) for value, word in enumerate(_NUMBERS.split())}
_SAME |= {"true": "yes", "false": "no", "否": "不是"}
_SIGNS = {"\u2212": "-", "\u2013": "-", "\u2010": "-", "\u2044": "/", "\u2019": "'", "°": " "}
_SIGNS |= {"≤": "<=", "≥": ">=", "\ufe0f": ""}
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
# `\w` leaves out vowel and tone marks. Other scripts' punctuation has gone before this is used.
_LETTER = rf"[^\x00-/:-`{{-\x7f{UNSPACED}]"
_WORD = re.compile(
    rf"""[<>]=?(?=\s*[-+.]?\d) | [{UNSPACED}]+
    | (?:(?<![\w.-])[-+]?\.?)? \d+ (?:[-./:,]\d+)* (?:e[-+]\d+)? {_LETTER}* (?:\+(?!\w))?
    | (?:yes|no)(?!{_LETTER}) | {_LETTER}+ (?:(?:\++|[-\#])(?![\w-]))?""",
    re.VERBOSE,
)
_ARTICLE = re.compile(r"(?<![\w-])(?:a|an|the)\s+(?!(?:and|or|is)\b)(?=[\"'(*<>]*[-.]?\w)")
_UNIT = re.compile(r"(?<=\d)(?=(?:[mck]?m|[mk]?g|ml|ms|cc|hu|[ap]m)\b)")
_PARTICLE = re.compile(f"(?<=[{UNSPACED}])(?:的|了|啊|呀|です|ครับ|ค่ะ)$")
_NEGATIONS = ("not", "isnt", "arent", "non")
_GOES_ON = ("hundred", "thousand", "million", "billion", "dozen")


def tokens_of(text: str) -> Words:
    """Words, numbers in one spelling, and the signs that belong to them."""
    return tuple(map(_one_spelling, _WORD.findall(_cleaned(text))))


@lru_cache(maxsize=4096)
def words_of(text: str) -> Words:
    """The `tokens_of` a text, without articles, and with small numbers as digits."""
    text = re.sub(r"\b(?:minus|negative) (?=\.?\d)", "-", _ARTICLE.sub("", _cleaned(text)))
    words = (_PARTICLE.sub("", _one_spelling(word)) for word in _WORD.findall(text))
    return tuple(_SAME.get(word, word) for word in words)


def matches(answer: str, expected: str, match: str) -> bool:
    said, wanted = words_of(answer), words_of(expected)
    if not wanted or match == "exact":
        return said == wanted if wanted else answer.strip() == expected.strip()
    if match == "contains" and re.fullmatch(f"[{UNSPACED}]+", whole := "".join(wanted)):
        return bool(re.search(f"(?<![不没非无])(?<!ไม่){whole}", " ".join(said)))
    return any(
        said[start : start + len(wanted)] == wanted and _meant(said, start, start + len(wanted))
        for start in (range(len(said)) if match == "contains" else [0])
    )


def _meant(said: Words, start: int, end: int) -> bool:
    """Not if the words are denied, are a bound, or are one of several guesses."""
    before, (after, then, *_) = said[start - 1] if start else "", (*said[end:], "", "")
    if before in (*_NEGATIONS, "or") or before.startswith(("<", ">")) or after == "or":
        return False
    goes_on = after in _GOES_ON or _is_number(then if after in ("and", "to") else after)
    return not (_is_number(said[end - 1]) and goes_on)


def _is_number(word: str) -> bool:
    return bool(re.match(r"-?\d", word))


def _cleaned(text: str) -> str:
    text = re.sub(r"(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))", "", text)  # between thousands
    text = unicodedata.normalize("NFKC", text).casefold().replace("$", "")
    text = text if text.isascii() else "".join(map(_character, text))
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\w)'", "", text)
    text = re.sub(r"(?<![\d.,])(\d+),(\d\d?)(?![.,]?\d)", r"\1.\2", text)  # a decimal comma
    return _UNIT.sub(" ", re.sub(r"(?<=\d) ?/ ?(?=\d)", "/", text))


def _character(character: str) -> str:
    if character.isascii() or character in _SIGNS:
        return _SIGNS.get(character, character)
    kind = unicodedata.category(character)
    if kind == "Nd":
        return str(unicodedata.digit(character))
    if kind in ("Sc", "Cf") or character == "\ufffd":  # the last is a character that was cut off
        return ""
    return {"P": " ", "Z": " ", "C": " ", "S": f" {character} "}.get(kind[0], character)


def _one_spelling(word: str) -> str:
    if re.fullmatch(r"[-+]?\d*\.?\d+e[-+]\d\d?", word):
        word = f"{Decimal(word):f}"
    if not (number := re.fullmatch(r"([-+]?)(?=\.?\d)(\d*)(?:\.(\d+))?", word)):
        return word
    sign, whole, fraction = number.groups("")
    size = f"{whole or 0}.{fraction}".rstrip("0").rstrip(".")
    return f"-{size}" if sign == "-" and size != "0" else size
