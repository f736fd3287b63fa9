"""The manual's links lead somewhere, and what it takes from the code is current."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from prunescope.app.cli.arguments import make_parser
from prunescope.core import limits
from scripts import reference

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "assets/CREDITS.md")),
    *sorted([*DOCS.rglob("*.md"), *DOCS.glob("walks/*.ipynb")]),
]


def prose_of(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = unquote(link).partition("#")
        yield (page.parent / path if path else page).resolve(), anchor


def broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "## Why? `Now`\n```sh\n# code\n```\n[1](#why-now) [2](a.md#code) ![3](b.png) [4](https://c)"
    )
    assert broken_links(page) == ["a.md#code", "b.png#"]


def test_every_page_and_picture_is_linked_to():
    linked = {file for page in PAGES for file, _ in links_of(page) if file != page.resolve()}
    files = [*(page for page in PAGES if DOCS in page.parents), *DOCS.glob("images/*")]
    assert [file.name for file in files if file.resolve() not in linked] == []


def test_the_pages_that_the_source_names_exist():
    folders = "app", "assets", "benchmarks", "methods", "prunescope", "scripts", "viewers"
    sources = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    text = "".join(file.read_text(encoding="utf-8") for file in sources)
    named = set(re.findall(r"docs/[\w/]+\.md", text))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_table_of_methods_is_current():
    text = reference.METHODS_PAGE.read_text(encoding="utf-8")
    assert text == reference.methods_page(), "Run python -m scripts.reference"


def test_every_command_is_listed():
    text = (DOCS / "commands.md").read_text(encoding="utf-8")
    commands = re.findall(r"^    (\w+)  ", make_parser().format_help(), re.MULTILINE)
    assert "run" in commands
    assert [name for name in commands if f"| `{name}" not in text] == []


def test_every_limit_is_listed_with_its_default():
    text = (DOCS / "inputs.md").read_text(encoding="utf-8")
    rows = [f"| `{limit.variable}` | {limit.default:,} |" for limit in limits.ALL]
    assert [row for row in rows if row not in text] == []
