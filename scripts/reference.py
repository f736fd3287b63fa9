"""Rewrites the manual's table of methods from the code: ``python -m scripts.reference``."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from prunescope.methods.framework.base import Method
from prunescope.methods.framework.encoder_spec import MERGINGS
from prunescope.methods.framework.registry import built_in_methods

_ROOT = Path(__file__).resolve().parent.parent
METHODS_PAGE = _ROOT / "docs" / "methods.md"
_PICKS = _ROOT / "tests" / "methods" / "authors_picks" / "sources.json"
_BETWEEN_MARKS = r"(?<=<!-- generated -->\n).*?(?=<!-- end -->)"


def methods_page() -> str:
    text = METHODS_PAGE.read_text(encoding="utf-8")
    return re.sub(_BETWEEN_MARKS, lambda _: _methods(), text, flags=re.DOTALL)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _methods() -> str:
    rows = [[*_method_row(method()), _checked(name)] for name, method in built_in_methods().items()]
    rows += [
        [f"[`--encoder {name}`]({it.paper})", it.summary, it.source, _checked(name)]
        for name, it in MERGINGS.items()
    ]
    return _table(["Method", "What it does", "Source", "Same picks as"], rows)


def _checked(name: str) -> str:
    """The code whose picks the tests hold this method to."""
    entries = json.loads(_PICKS.read_bytes()).values()
    sources = (re.split("[@,]", one["source"])[0] for one in entries if one["method"] == name)
    return ", ".join(dict.fromkeys(sources))


def _method_row(method: Method) -> list[str]:
    traits = {
        "before the encoder": method.before_encoder,
        "nested": method.nested,
        "inexact": not method.exact,
        "not for pictures": "image" not in method.suits,
        "pictures only": method.suits == ("image",),
    }
    name = f"[`{method.name}`]({method.paper})" if method.paper else f"`{method.name}`"
    if listed := ", ".join(trait for trait, holds in traits.items() if holds):
        name += f" ({listed})"
    return [name, method.summary, method.source]


if __name__ == "__main__":
    METHODS_PAGE.write_text(methods_page(), encoding="utf-8")
