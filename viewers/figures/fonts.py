"""A user's text in a figure. Matplotlib has no font for Chinese, Japanese or Korean."""

import re
import textwrap
import unicodedata
from contextlib import suppress
from functools import partial
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry
from matplotlib.ft2font import FT2Font

_FIRST = "DejaVu Sans"
# These claim characters, and matplotlib gets a box or nothing from them.
_PLACEHOLDERS = re.compile(r"last ?resort|adobe blank|color emoji", re.IGNORECASE)
_CJK = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH")
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_CHARACTERS_PER_INCH = 128  # at a size of one point


def keep_text(figure: Figure) -> None:
    """Make this figure's ``savefig`` write real text, and no Type 3 font."""
    vars(figure)["savefig"] = partial(_save, figure)


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    fonts: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
    # PdfPages embeds its fonts when it closes, and another type then would garble the text.
    with rc_context({} if isinstance(fname, PdfPages) else fonts):
        type(figure).savefig(figure, fname, **options)


def wrap(text: str, inches: float, size: float, most: int) -> list[str]:
    """At most that many lines of ``text``, for a font of ``size`` points."""
    wide: float = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    wide += 0.2 * sum(map(str.isupper, text))
    length = int(inches * _CHARACTERS_PER_INCH / size / (1 + wide / max(1, len(text))))
    text = _NOT_IN_XML.sub(" ", text)
    return textwrap.wrap(text, max(4, length), max_lines=most, placeholder=" …") or [""]


def literal_style(text: str) -> dict[str, Any]:
    """Matplotlib's keywords to draw ``text`` as it is, with no dollar sign read as a formula."""
    # The last family is for an SVG that is opened where the others are not installed.
    return {"parse_math": False, "usetex": False, "family": [*families_for(text), "sans-serif"]}


def families_for(text: str) -> list[str]:
    """Font families that together draw as much of ``text`` as the installed ones can."""
    return _cover(text)[0]


def missing_note(text: str) -> str | None:
    """What to install, if some of ``text`` cannot be drawn. In ASCII, so that it always can."""
    if not (missing := _cover(text)[1]):
        return None
    first = min(missing, key=text.index)
    advice = "a font that has them, such as one of the Noto family"
    if unicodedata.name(first, "").startswith(_CJK):
        advice = "Noto Sans CJK (fonts-noto-cjk on Debian and Ubuntu)"
    return (
        f"No installed font draws some characters above, such as U+{ord(first):04X}. "
        f"Install {advice}."
    )


def _cover(text: str) -> tuple[list[str], set[str]]:
    """The families, and the characters that none of them draws."""
    families, missing = [_FIRST], set(filter(_is_visible, text))
    missing -= _drawn(font_manager.findfont(_FIRST), 0, missing)
    if not missing:
        return families, missing
    drawn = {font.name: _drawn(font.fname, font.index, missing) for font in _installed()}
    while drawn:
        # The one that draws most, so that a sentence is not a patchwork of styles.
        best = max(drawn, key=lambda name: (len(drawn[name] & missing), "Sans" in name))
        if not drawn[best] & missing:
            break
        families.append(best)
        missing -= drawn[best]
    return families, missing


def _installed() -> list[FontEntry]:
    """The plainest face of each family."""
    manager = font_manager.fontManager
    # Matplotlib lists the fonts once and for all, and would miss one installed on our advice.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or made of bitmaps
            manager.addfont(path)

    def oddness(font: FontEntry) -> tuple[str, bool, float]:
        return font.name, font.style != "normal", manager.score_weight("normal", font.weight)

    faces: dict[str, FontEntry] = {}
    for font in sorted(manager.ttflist, key=oddness):
        faces.setdefault(font.name, font)
    return [font for name, font in faces.items() if not _PLACEHOLDERS.search(name)]


def _drawn(path: str, face: int, characters: set[str]) -> set[str]:
    try:
        font = FT2Font(str(path), face_index=face)
    except (OSError, RuntimeError):  # removed since matplotlib listed it
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}


def _is_visible(character: str) -> bool:
    selector = "VARIATION SELECTOR" in unicodedata.name(character, "")
    return not (selector or character.isspace() or unicodedata.category(character) in ("Cc", "Cf"))
