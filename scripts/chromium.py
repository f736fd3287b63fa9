"""Finds a Chromium for the browser tests, and installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Browser, Playwright, sync_playwright

_HEADLESS = "chromium-headless-shell"  # it spends no time on drawing a window
_NAMES = (_HEADLESS, "chromium", "chromium-browser", "google-chrome", "chrome")


def find(playwright: Playwright) -> str | None:
    """``$CHROMIUM``, or one on the PATH, or the one that Playwright downloads."""
    found = [os.environ.get("CHROMIUM"), *map(shutil.which, _NAMES)]
    found.append(playwright.chromium.executable_path)
    return next((path for path in found if path and Path(path).exists()), None)


def launch(playwright: Playwright) -> Browser:
    if (path := find(playwright)) is None:
        raise SystemExit("No Chromium was found. Run: python -m scripts.chromium")
    # With no screen, an emulated GPU only costs time.
    return playwright.chromium.launch(
        executable_path=path, args=["--disable-quic", "--disable-gpu"]
    )


def main() -> None:
    with sync_playwright() as playwright:
        if find(playwright):
            return
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update"], check=True)
        if subprocess.run(["apt-get", "install", "-y", _HEADLESS], check=False).returncode == 0:
            return
    subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    main()
