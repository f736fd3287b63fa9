"""Starts the real command and drives its page, for browser tests, benchmarks and screenshots."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page

PATIENCE_SECONDS = 120
"""For anything that is due, even on a busy machine."""
_STOP_SECONDS = 15
# Playwright awaits an async predicate but calls it only once, so the loop is in here. It looks
# after two frames running, as the browser reports a new size or a scroll only after a paint.
_SETTLED = """async ([condition, shown]) => {
    const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
    const holds = () =>
        window.prunescope?.[condition]() && document.querySelector(shown)?.offsetWidth;
    for (let calm = 0; calm < 2; calm = holds() ? calm + 1 : 0) {
        while (!holds()) await pause(20);
        await new Promise(requestAnimationFrame);
        await pause(0);
    }
    return true;
}"""
_MOUNTED = "() => window.prunescope?.state.scene && document.querySelector('#page:not([inert])')"


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    log: Path

    def wait_for(self, pattern: str, seconds: float = 600) -> re.Match[str]:
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, text := self.log.read_text())):
            if time.monotonic() > deadline or "Traceback" in text:
                raise RuntimeError(f"The server never said {pattern!r}:\n{text}")
            time.sleep(0.1)
        return found


@contextmanager
def serve(
    *flags: str, command: tuple[str, ...] = (sys.executable, "-m", "prunescope"), **options: Any
) -> Iterator[Server]:
    """Run the page's server for the block. ``options`` go to `subprocess.Popen`."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen([*command, *flags], stdout=output, stderr=output, **options)
        try:
            address = Server("", process.pid, log).wait_for(r"http://\S+", PATIENCE_SECONDS)[0]
            yield Server(address, process.pid, log)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


class PageReader:
    """Reads the page, or a view.html. Every read waits until nothing more is due to change."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self._condition = "settled"
        page.set_default_timeout(1000 * PATIENCE_SECONDS)

    def settle(self, seconds: float = 300, shown: str = "body") -> None:
        """Wait until the page is idle, and ``shown`` is on show, as only then is it painted."""
        self.page.wait_for_function(_SETTLED, arg=[self._condition, shown], timeout=1000 * seconds)

    def read(self, expression: str, shown: str = "body") -> Any:
        self.settle(shown=shown)
        return self.page.evaluate(expression)

    def state(self, part: str) -> Any:
        return self.read(f"prunescope.state.{part}")

    def find(self, selector: str) -> Locator:
        """An element once the page is idle, for a read that does not retry."""
        self.settle()
        return self.page.locator(selector)

    def text(self, selector: str) -> str:
        return self.find(selector).inner_text()

    def answer(self, side: str) -> str:
        self.settle(shown=".ps-pane")
        return self.page.text_content(f"#answer-{side}") or ""

    def selection(self, side: str, part: str = "kept") -> Any:
        """A part of the selection that a side last painted."""
        return self.read(f"[...prunescope.shown('{side}').selection.{part}]", f"#pane-{side}")

    def slide(self, selector: str, value: float) -> None:
        """Set a slider once the page is idle, as only a paint sets its range."""
        self.find(selector).fill(str(value))


class Driver(PageReader):
    def __init__(self, page: Page, address: str) -> None:
        """Returns once the input is on show."""
        super().__init__(page)
        page.goto(address)
        self._wait_until(_MOUNTED)

    @contextmanager
    def settling(self, seconds: float = 300) -> Iterator[None]:
        """On leaving, wait until the page has finished with what was done inside, or refused it."""
        before = self.page.evaluate("prunescope.session.clock")
        yield
        self._wait_until(f"() => prunescope.session.clock > {before}")
        self.settle(seconds)

    @contextmanager
    def cut_off(self) -> Iterator[None]:
        """Inside, no request gets through, so a read waits only for the paint."""
        self.settle()
        self.page.route("**/*", lambda route: None)
        self._condition = "painted"
        try:
            yield
        finally:
            self._condition = "settled"
            self.page.unroute_all(behavior="ignoreErrors")

    def reload(self) -> None:
        """Returns once the same screen is on show again."""
        screen = self.page.locator(".ps-screen:visible").get_attribute("id")
        self.page.reload()
        self._wait_until(_MOUNTED)
        self.settle(shown=f"#{screen}")

    def upload(self, *paths: Path, into: str = "upload") -> None:
        with self.settling():
            self.page.locator(f"#{into} input[type=file]").set_input_files(paths)

    def example(self, title: str) -> None:
        with self.settling():
            self.page.get_by_role("button", name=title, exact=True).click()

    def click(self, element: str) -> None:
        with self.settling():
            self.page.click(f"#{element}")

    def choose(self, control: str, option: str) -> None:
        """Choose a menu's ``option``, by its value or its label."""
        with self.settling():
            self._reach(f"select#{control}, #{control} select").select_option(option)

    def type(self, control: str, value: float | str) -> None:
        with self.settling():
            box = self._reach(f"#{control} input:not([type=range])")
            box.fill(str(value))
            box.press("Enter")
        actions = self.page.evaluate("prunescope.session.clock")
        self.page.keyboard.press("Escape")
        if self.read("prunescope.session.clock") != actions:
            raise RuntimeError("Leaving the box after Enter started the run again.")

    def ask(self, question: str) -> None:
        with self.settling():
            self.page.fill("#question textarea", question)
            self.page.click("#ask")

    def show(self, side: str, view: str) -> None:
        self.page.locator(f"#side-{side}").get_by_label("View", exact=True).select_option(
            label=view
        )
        self.settle()

    def open_tab(self, name: str) -> None:
        """A screen, or a tab under the two sides."""
        tab = self.page.get_by_role("tab", name=name, exact=True)
        tab.click()
        if tab.evaluate("(tab) => tab.closest('#details') && !prunescope.state.planes"):
            self.find("#details").evaluate("(details) => details.scrollIntoView()")
        self.settle()

    def _wait_until(self, predicate: str) -> None:
        self.page.wait_for_function(predicate, polling=20)  # by default it draws frames meanwhile

    def _reach(self, selector: str) -> Locator:
        """Opens the menu that holds it, if one does."""
        found = self.page.locator(selector)
        found.evaluate("(found) => found.closest('details')?.setAttribute('open', '')")
        return found
