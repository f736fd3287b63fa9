"""The HTML of the header, and of the Inspect and All methods screens, which scripts/ fills in."""

from pathlib import Path, PurePath

from prunescope import assets
from prunescope.app.page.settings import SIDES
from prunescope.core.windows import PRESETS, RGB
from prunescope.media.masks.points import DEFAULT_DIAMETER
from prunescope.viewers.markup import ENVIRONMENT


def header(models: list[str]) -> str:
    # By the last part of each id or path, unless two would then read alike.
    short = [PurePath(model).name or model for model in models]
    labels = short if len(set(short)) == len(models) else models
    return filled("header", models=dict(zip(models, labels, strict=True)))


def inspect() -> str:
    windows = {name: f"{low:g} to {high:g} HU" for name, (low, high) in PRESETS.items()}
    windows[RGB] = "three windows as red, green and blue"
    return filled(
        "inspect", examples=assets.EXAMPLES, windows=windows, diameter=DEFAULT_DIAMETER, sides=SIDES
    )


def filled(name: str, **values: object) -> str:
    text = (Path(__file__).parent / f"{name}.html").read_text(encoding="utf-8")
    return ENVIRONMENT.from_string(text).render(values)
