"""All HTML comes from templates/, which escape every value that they do not mark as ``safe``."""

import re
from base64 import b64encode
from collections.abc import Callable
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.ext import Extension
from pydantic_core import to_json

from prunescope.records.run import STAGES
from prunescope.viewers.canvas import PALETTE
from prunescope.viewers.reports import wording


class _Tight(Extension):
    """In templates/, a line break beside a tag is not written, as it would show in places."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        # It becomes a comment, so that errors keep their line numbers.
        return re.sub(r"(?<=[>}])\n\s*|\n\s*(?=[<{])", r"{#\g<0>#}", source) if name else source


ENVIRONMENT = Environment(
    loader=PackageLoader("prunescope.viewers"),
    autoescape=True,
    undefined=StrictUndefined,
    extensions=[_Tight],
    auto_reload=False,
)
ENVIRONMENT.globals.update(palette=PALETTE, stages=STAGES, wording=wording)
ENVIRONMENT.policies["json.dumps_function"] = lambda value, **_: to_json(value).decode()


class Macros:
    """One template's macros. They return plain strings, so `+` and `join` escape nothing more."""

    def __init__(self, template: str, environment: Environment = ENVIRONMENT) -> None:
        self._file = f"{template}.jinja"
        self._environment = environment

    def __getattr__(self, name: str) -> Callable[..., str]:
        macro = getattr(self._environment.get_template(self._file).module, name)
        return lambda *values, **named: str(macro(*values, **named))


HTML, ANSWERS, REPORTS = map(Macros, ("common", "answers", "reports"))


class TableCell(NamedTuple):
    """A table's cell that is more than text. With a ``pick``, the text is a button."""

    text: str
    pick: str | None = None
    title: str | None = None
    style: str | None = None
    after: str = ""


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
