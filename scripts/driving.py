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

from playwright.sync_api import Page

_START_SECONDS, _STOP_SECONDS = 120, 15
_SETTLED = """() => document.querySelector('#status .failed')
    || (document.querySelector('#status').innerText.includes('Done')
        && prunescope.drawn() && !document.querySelector('[data-stale]')
        && document.querySelectorAll('.ps-pane:not([data-kept=""]), .ps-badge').length === 4)"""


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
    """``options`` go to `subprocess.Popen`."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen([*command, *flags], stdout=output, stderr=output, **options)
        try:
            address = Server("", process.pid, log).wait_for(r"http://\S+", _START_SECONDS)[0]
            yield Server(address, process.pid, log)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


class Driver:
    def __init__(self, page: Page, address: str) -> None:
        self.page = page
        page.goto(address)
        page.wait_for_function("() => window.prunescope?.state.scene")

    @contextmanager
    def settling(self, seconds: float = 300) -> Iterator[None]:
        """On leaving, wait until the page has finished with what was done inside, or refused it."""
        before = self.page.evaluate("prunescope.clock()")
        yield
        self.page.wait_for_function("(before) => prunescope.clock() > before", arg=before)
        self.page.wait_for_function("() => !prunescope.pending()", timeout=1000 * seconds)
        self.page.wait_for_function(_SETTLED, timeout=1000 * seconds)

    def upload(self, *paths: Path) -> None:
        with self.settling():
            self.drop(*paths)

    def drop(self, *paths: Path) -> None:
        self.page.locator("#upload input[type=file]").set_input_files(paths)

    def example(self, title: str) -> None:
        with self.settling():
            self.page.get_by_role("button", name=title, exact=True).click()

    def choose(self, control: str, option: str) -> None:
        with self.settling():
            self.page.click(f"#{control} input")
            self.page.get_by_role("option", name=option).first.click()

    def type_number(self, control: str, value: float) -> None:
        with self.settling():
            self.page.fill(f"#{control} input[type=number]", str(value))

    def ask(self, question: str) -> None:
        with self.settling():
            self.page.locator("#question :is(textarea, input)").fill(question)
            self.page.click("#ask")

    def open_tab(self, name: str) -> None:
        self.page.get_by_role("tab", name=name, exact=True).click()

    def answer(self, side: str) -> str:
        return self.page.input_value(f"#answer-{side} textarea")
