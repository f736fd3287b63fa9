"""How long the page keeps its user waiting on the example scan, measured in Chromium.

Any arguments go to ``prunescope serve``.
"""

import os
import statistics
import sys
import time
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from benchmarks.measuring import peak_memory
from scripts import chromium
from scripts.driver import Driver, serve

# From the input event to the start of the frame after the one in which the pane drew the change.
_INPUT_TO_PAINT = """async ({slider, values, pane}) => {
    const input = document.querySelector(slider);
    const frame = () => new Promise(requestAnimationFrame);
    const find = (selector) => document.querySelector(selector);
    const drawn = (value) => pane
        ? find(`#${pane}`).dataset.percent === `${value}`
        : find('#frame-readout').innerText.includes(` ${prunescope.state.scene.sampled[value]} `);
    const times = [];
    for (const value of values) {
        const start = performance.now();
        input.value = value;
        input.dispatchEvent(new Event('input', {bubbles: true}));
        do await frame(); while (!drawn(value));
        await frame();
        times.push(performance.now() - start);
    }
    return times;
}"""
_BUDGET = "#budget input[type=range]"


def main() -> None:
    with sync_playwright() as tool:  # the user's browser is open already
        page = chromium.launch(tool).new_page(viewport={"width": 1440, "height": 900})
        started = time.perf_counter()
        with (
            TemporaryDirectory() as cache,
            serve(*sys.argv[1:], env=os.environ | {"PRUNESCOPE_CACHE_DIR": cache}) as server,
            peak_memory(server.pid) as peak,
        ):
            print(f"Command to the server listening: {time.perf_counter() - started:.1f} s")
            ui = Driver(page, server.address)
            page.wait_for_function("() => prunescope.shown('a') && prunescope.shown('b')")
            print(f"Command to both overlays and answers: {time.perf_counter() - started:.1f} s")
            server.wait_for("Loaded")
            _open_the_scan(ui)
            _scrub(ui)
    print(f"Peak memory of the server: {peak.bytes / 1e9:.2f} GB")


def _open_the_scan(ui: Driver) -> None:
    clicked = time.perf_counter()
    ui.example("Chest CT")
    print(f"Click to the scan's recorded comparison: {time.perf_counter() - clicked:.1f} s")
    clicked = time.perf_counter()
    ui.click("ask")
    print(f"Ask to all three answers, and their KL: {time.perf_counter() - clicked:.1f} s")


def _scrub(ui: Driver) -> None:
    def measure(name: str, slider: str, values: list[int], pane: str | None) -> None:
        arguments = {"slider": slider, "values": values, "pane": pane}
        times = sorted(ui.page.evaluate(_INPUT_TO_PAINT, arguments))
        median, ninth = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        print(
            f"{name}: median {median:.0f} ms, 90th percentile {ninth:.0f} ms ({len(times)} moves)"
        )

    measure("Slice", "#frame", [*range(12), *range(10, -1, -1)] * 2, None)
    with ui.settling():  # each budget once, so that none is served from a cache
        ui.page.fill(_BUDGET, "21")
        ui.page.wait_for_function("() => prunescope.session.server.status.busy")
        measure("CARVE, while answers are being written", _BUDGET, list(range(4, 100, 3)), "pane-a")
    with ui.settling():
        measure("CARVE, with DIVE beside it", _BUDGET, list(range(3, 100, 3)), "pane-a")
    ui.choose("method-a", "random")
    with ui.settling():
        measure("DIVE, with random beside it", _BUDGET, list(range(2, 100, 3)), "pane-b")


if __name__ == "__main__":
    main()
