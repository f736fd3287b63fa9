import os
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from prunescope.app.cli import main
from scripts import chromium
from scripts.driver import PATIENCE_SECONDS, Driver, serve
from scripts.tiny import save_tiny
from tests.app.page.browser import gated
from tests.app.page.browser.pixels import red_picture
from tests.methods.framework.test_plugins import SCORING
from tests.samples import write_nifti

expect.set_options(timeout=1000 * PATIENCE_SECONDS)

VIEWPORT = {"width": 1440, "height": 900}


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture(scope="package")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="package")
def findings(tiny_model, labelled, tmp_path_factory):
    """A folder with a sweep, a route search and a cohort in it."""
    folder = tmp_path_factory.mktemp("findings")
    common = [str(labelled), "--model", tiny_model, "--tiles=1", "--short-tokens=1", "--timed=1"]
    grid = ["--methods=dive,topk", "--budgets=8,50%", "--set=dive.layer=1"]
    main(["eval", *common, *grid, f"--out={folder}/sweep"])
    main(["routes", *common, "--skip=2", "--pairs", f"--out={folder}/search"])
    (points := folder / "points.csv").write_text("scan,x,y,z\nscan,6,-12,25\nscan,-20,0,0\n")
    write_nifti(folder / "scan.nii")
    lesions = ["lesions", f"--points={points}", "--methods=blobs,random", "--sampling=mip"]
    main([*lesions, "--frames=2", f"--model={tiny_model}", f"--out={folder}/cohort"])
    return folder


@pytest.fixture(scope="package")
def server(tiny_model, storage, findings, trained, tmp_path_factory):
    second = save_tiny("qwen3_vl", tmp_path_factory.mktemp("models") / "tiny-qwen")
    (plugin := findings / "mine.py").write_text(SCORING)
    flags = [
        f"--model={tiny_model}",
        f"--model={second}",
        f"--plugin={plugin}",
        f"--results={findings}",
        f"--weights={trained}",
    ]
    settings = os.environ | {"GRADIO_TEMP_DIR": str(storage), "GATE": str(findings / "gate")}
    command = sys.executable, gated.__file__
    with serve(*flags, "--device=cpu", "--dtype=float32", command=command, env=settings) as running:
        running.wait_for("Loaded")
        yield running
        assert "Traceback" not in (log := running.log.read_text()), log
    assert list(storage.glob("prunescope-*")) == []


@pytest.fixture
def gate(findings):
    """Until this file is removed, a long answer or a sweep cannot end unless it is stopped."""
    (closed := findings / "gate").touch()
    yield closed
    closed.unlink(missing_ok=True)


@pytest.fixture(scope="package")
def context(browser):
    """Shared, so that Gradio's scripts are fetched and compiled once."""
    return browser.new_context(viewport=VIEWPORT)


@pytest.fixture(scope="package")
def tab(context):
    """Shared, as a page takes about twice as long to load in a new one."""
    return context.new_page()


@pytest.fixture
def ui(tab, server):
    """A new visit. Whatever the test does, no script may fail and no other server may be asked."""
    errors, requests = [], []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    driver = Driver(tab, server.address)
    driver.requests = requests
    driver.settle()
    yield driver
    tab.unroute_all(behavior="ignoreErrors")
    tab.goto(f"{server.address}robots.txt")  # on the same server, to reach the visit's token
    tab.evaluate("sessionStorage.clear()")
    tab.set_viewport_size(VIEWPORT)
    tab.keyboard.up("Control")
    tab.mouse.up()
    tab.mouse.move(0, 0)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    own = (server.address, "data:", "blob:")
    assert [url for url in requests if not url.startswith(own)] == []


@pytest.fixture
def one_tile(ui, tiny, tmp_path):
    """Opens a red picture as a single tile, and returns a way to run the API on the same."""
    path = red_picture(tmp_path)
    ui.page.select_option("#tiles select", "1")
    ui.upload(path)
    return lambda method, budget, **more: tiny.run(
        path, "What is shown?", method=method, budget=budget, tiles=1, **more
    )
