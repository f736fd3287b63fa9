"""The templates keep text as text, and give plain strings."""

import html

import pytest
from jinja2 import UndefinedError

from prunescope.app.page.markup import CONTROLS, macros
from prunescope.viewers.markup import ENVIRONMENT, HTML, REPORTS, TableCell

HOSTILE = """<u>&amp;"'{{ 6 * 7 }}"""


@pytest.mark.parametrize(
    ("macro", "values", "count"),
    [
        (HTML.text, [HOSTILE], 1),
        (HTML.hints, [[HOSTILE]], 1),
        (HTML.terms, [[(HOSTILE, HOSTILE)]], 2),
        (HTML.table, [[HOSTILE], [[HOSTILE, TableCell(*[HOSTILE] * 5)]], "", HOSTILE], 8),
        (
            macros("evaluate/evaluate").questions,
            [HOSTILE, {"A": HOSTILE}, *[[HOSTILE]] * 2, [], 0],
            4,
        ),
        (CONTROLS.options, [{HOSTILE: HOSTILE}, HOSTILE], 2),
        (REPORTS.notebook, [None, HTML.lead(HOSTILE), [HOSTILE, HOSTILE]], 3),
    ],
)
def test_text_is_escaped_exactly_once(macro, values, count):
    written = macro(*values)
    assert type(written) is str
    assert "<u>" not in written
    assert html.unescape(written).count(HOSTILE) == count


def test_the_layout_of_a_template_is_not_written_but_that_of_a_text_is():
    written = HTML.table([], [["  a\n", TableCell("b", pick="")]])
    assert '<tr><th>  a\n</th><td><button data-pick="">b</button></td></tr></tbody>' in written


def test_a_missing_value_is_an_error():
    with pytest.raises(UndefinedError):
        HTML.lead()


@pytest.mark.parametrize("name", ENVIRONMENT.list_templates())
def test_every_template_compiles(name):
    ENVIRONMENT.get_template(name)
