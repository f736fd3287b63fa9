"""Which option a reply picks."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase

from prunescope.questions.marking.words import matches, words_of

# Not the A of "A cat", the I of "I think", the X of "X-ray" or the O of "O-".
_LETTER = r"(?<![\w'-])(?!A (?!and\b|or\b|is\b|because\b)[a-z\d]|I [a-z])([A-Z])(?![\w'+#-])"
_LISTED = re.compile(rf"[\s).\]]*(?:(?:[,/&;]|and\b|or\b)[\s(\[]*)+{_LETTER}")
_STATED = re.compile(
    rf"(?i:answer|choice|答案)\s*(?:is|would be|是|为)?[\s:]*(?i:option )?[(\[]?"
    rf"(?:{_LETTER}|([a-z])[.)\]]*$)",
    re.ASCII,
)


def picked(reply: str, options: Sequence[str] = ()) -> str | None:
    """A letter, or None if it picks none or several. Without ``options``, any letter counts."""
    texts = {letter: text for letter, text in zip(ascii_uppercase, options, strict=False) if text}
    reply = re.sub(r"[*_`\"]", "", unicodedata.normalize("NFKC", reply)).strip()
    letter = _pick(reply, texts)
    return letter if not texts or letter in texts else None


def _pick(reply: str, texts: dict[str, str]) -> str | None:
    said = words_of(reply)
    lone = len(said) == 1 and re.fullmatch("[a-z]", said[0])
    if lone and (not texts or said[0].upper() in texts):
        return said[0].upper()
    if len(same := [one for one, text in texts.items() if matches(reply, text, "exact")]) == 1:
        return same[0]
    leading = re.match(r"[(\[]?([A-Za-z])(?:[)\]:]|\.(?!\w)| *\n)", reply)
    if leading and re.search(r"\s\(?[B-H][.)]\s", reply):
        leading = None  # it recites the options
    if found := _STATED.search(reply) or leading:
        letter = next(filter(None, found.groups())).upper()
        return None if _LISTED.match(reply, found.end()) else letter
    named = set(re.findall(_LETTER, reply, re.ASCII)) & set(texts or ascii_uppercase)
    if named:
        denied = re.search(r"(?i:not|n't) (?:option )?\(?[A-Z]\b", reply)
        return named.pop() if len(named) == 1 and not denied else None
    found_texts = [one for one, text in texts.items() if matches(reply, text, "contains")]
    # "Dark red" holds the option "red" too.
    longest = max(found_texts, key=lambda one: len(texts[one]), default=None)
    if longest and all(matches(texts[longest], texts[one], "contains") for one in found_texts):
        return longest
    return None
