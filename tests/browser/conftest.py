import os

import pytest
from playwright.sync_api import expect, sync_playwright

from scripts import chromium
from scripts.driving import Driver, serve

expect.set_options(timeout=30_000)  # other tests run alongside, on few cores


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture(scope="package")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="package")
def server(tiny_model, storage):
    uploads = {"GRADIO_TEMP_DIR": str(storage)}
    with serve("--model", tiny_model, "--device", "cpu", env=os.environ | uploads) as running:
        running.wait_for("Loaded")
        yield running
        assert "Traceback" not in running.log.read_text()
    assert list(storage.glob("prunescope-*")) == []


@pytest.fixture
def ui(browser, server):
    """A new tab. Whatever the test does, no script may fail and no other server may be asked."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    driver = Driver(page, server.address)
    driver.requests = requests
    yield driver
    page.close()
    assert errors == []
    own = (server.address, "data:", "blob:")
    assert [url for url in requests if not url.startswith(own)] == []
