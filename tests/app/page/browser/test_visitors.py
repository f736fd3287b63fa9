"""Several people on one server."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from prunescope.core.files import write_json
from prunescope.records.page_sweep import SETTINGS_FILE, PageSweep
from scripts.driver import Driver, serve
from tests.app.page.browser.gated import LONG_ANSWER
from tests.app.page.browser.pixels import canvas_pixels
from tests.samples import COFFEE, write_nifti, write_picture

pytestmark = pytest.mark.browser


def test_a_visitor_waits_in_line_until_the_other_closes_their_tab(
    ui, context, server, tiny, gate, tmp_path
):
    other = Driver(context.new_page(), server.address)
    other.upload(write_picture(tmp_path / "theirs.png", np.full((40, 60, 3), 200, np.uint8)))
    ui.reload()
    assert "theirs" not in ui.text("#about") + ui.find("#history").text_content()
    other.page.click("#options summary")
    other.page.fill("#length input", str(LONG_ANSWER))
    expect(other.page.locator("#verdict-a")).to_be_empty()

    with ui.settling():
        ui.page.fill("#question textarea", "Mine?")
        ui.page.click("#ask")
        expect(ui.page.locator("#status")).to_contain_text("number 1 in the queue")
        other.page.goto("about:blank")
    mine = tiny.run(COFFEE, "Mine?", method="dive", budget=0.2)
    assert ui.answer("a") == f"{mine.answer} …"
    other.page.close()


def test_a_login_guards_the_page_and_a_failed_load_is_tried_again(browser, tiny_model, tmp_path):
    for owner in ("jo", "al"):
        own = PageSweep(
            command="eval", origin="upload", questions="q", owner=f"login:{owner}", model="m"
        )
        (folder := tmp_path / "results" / f"of-{owner}").mkdir(parents=True)
        write_json(folder / SETTINGS_FILE, own)
    login = os.environ | {"PRUNESCOPE_AUTH": "jo:a:b al:c"}
    with serve(
        "--model", str(tmp_path / "model"), f"--results={folder.parent}", env=login
    ) as server:
        # The server drops an idle connection after five seconds, perhaps just as it is used again.
        anew = {"extra_http_headers": {"Connection": "close"}}
        page, stranger = browser.new_page(**anew), browser.new_context(**anew)

        def log_in(password, name="jo", client=page):
            form = {"username": name, "password": password}
            return client.request.post(f"{server.address}login", form=form).status

        assert log_in("wrong") == 400
        assert log_in("a:b") == 200
        ui = Driver(page, server.address)
        scene = f"{server.address}prunescope/{page.evaluate('prunescope.state.scene.path')}"
        for url in (scene, f"{scene}/frames/axial/0", f"{server.address}config"):
            assert page.request.get(url).status == 200
            assert stranger.request.get(url).status == 401
        assert log_in("c", "al", stranger) == 200
        assert stranger.request.get(f"{scene}/frames/axial/0").status == 404

        ui.upload(write_nifti(tmp_path / "scan.nii"))
        assert "Cannot load the model" in ui.text("#message")
        assert canvas_pixels(ui, "pane-a")[..., :3].max() > 150, "the input should show regardless"
        shutil.copytree(tiny_model, tmp_path / "model")
        ui.ask("Now?")
        assert ui.answer("a")
        ui.open_tab("Evaluate")
        expect(page.locator("#delete-sweep")).to_be_visible()
        expect(page.locator("#sweep option")).to_have_text(["of-jo"])
        page.click("#log-out")
        expect(page.get_by_label("password")).to_be_visible()
        assert page.request.get(scene).status == 401
        page.close()
        stranger.close()
