"""Makes the docs' pictures from the page's recorded comparisons. Its flags go to `serve`."""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import FloatRect, sync_playwright

from scripts import chromium
from scripts.driver import Driver, serve

_FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"
_PERCENTS = [*range(20, 62, 4), *range(56, 2, -4), *range(8, 20, 4)]


def main() -> None:
    with serve(*sys.argv[1:]) as server, sync_playwright() as tool:
        page = chromium.launch(tool).new_page(viewport={"width": 1440, "height": 900})
        ui = Driver(page, server.address)
        server.wait_for("Loaded")
        ui.example("Coffee")
        _save(ui, "idea", _area(ui, "#unpruned"))
        ui.slide("#side-a .ps-stepper input", 3)
        _save(ui, "replay", _area(ui, "#pane-a"), pointer=(1100, 420))
        ui.example("Nodule")
        _save(ui, "scan")
        page.locator("#pane-a .ps-windows button").first.click()
        _save(ui, "window", _area(ui, "#pane-a"))
        ui.example("Cat")
        _record_scrubbing(ui)
        ui.open_tab("Evaluate")
        if page.is_visible("#results"):  # give --results a folder with a sweep in it
            page.wait_for_timeout(2000)  # for the thumbnails
            _save(ui, "evaluate")


def _save(
    ui: Driver, name: str, area: FloatRect | None = None, pointer: tuple[int, int] = (0, 0)
) -> None:
    ui.page.wait_for_selector("#status:not(.ps-busy)")
    ui.page.evaluate("document.activeElement.blur()")
    ui.page.mouse.move(*pointer)
    ui.settle()
    ui.page.screenshot(path=_FOLDER / f"{name}.png", clip=area)


def _area(ui: Driver, last: str) -> FloatRect:
    """From the budget slider down to the element ``last``."""
    top, bottom = (ui.find(found).bounding_box() for found in ("#controls", last))
    assert top
    assert bottom
    height = bottom["y"] + bottom["height"] - top["y"]
    return FloatRect(x=top["x"] - 6, y=top["y"] - 2, width=top["width"] + 12, height=height + 4)


def _record_scrubbing(ui: Driver) -> None:
    area, frames = _area(ui, "#pane-a"), []
    # The answers are not in the picture, so no run is started.
    ui.page.route(
        "**/run/*",
        lambda route: route.continue_(url=route.request.url.replace("run/compare", "edit")),
    )
    for percent in _PERCENTS:
        ui.page.fill("#budget input[type=range]", str(percent))
        for side in "ab":
            ui.page.wait_for_selector(f"#pane-{side}[data-percent='{percent}']")
        frames.append(Image.open(io.BytesIO(ui.page.screenshot(clip=area))).convert("RGB"))
    # One palette for all frames lets the GIF store only what changes.
    palette = frames[len(frames) // 4].quantize(255)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(_FOLDER / "scrubbing.gif", save_all=True, append_images=rest, duration=180, loop=0)


if __name__ == "__main__":
    main()
