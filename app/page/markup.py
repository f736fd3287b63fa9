"""The page's own templates. They escape text as the viewers' do, and can use those."""

from pathlib import Path

from jinja2 import ChoiceLoader, FileSystemLoader

from prunescope import assets
from prunescope.app.page.server.settings import MOST_FRAMES
from prunescope.core import defaults, windows
from prunescope.media.masks.marks import DEFAULT_DIAMETER
from prunescope.records.skip import RE_CREATION, Parts
from prunescope.viewers.markup import ENVIRONMENT, Macros

FOLDER = Path(__file__).resolve().parent

assert ENVIRONMENT.loader
TEMPLATES = ENVIRONMENT.overlay(loader=ChoiceLoader([FileSystemLoader(FOLDER), ENVIRONMENT.loader]))
TEMPLATES.globals = ENVIRONMENT.globals | {
    "assets": assets,
    "defaults": defaults,
    "windows": windows,
    "DEFAULT_DIAMETER": DEFAULT_DIAMETER,
    "MOST_FRAMES": MOST_FRAMES,
    "RE_CREATION": RE_CREATION,
    "Parts": Parts,
}


def macros(template: str) -> Macros:
    return Macros(template, TEMPLATES)


CONTROLS = macros("controls")
