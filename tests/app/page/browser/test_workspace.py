"""The layout at each size, and the zoom, pan and opacity that the sides share."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.app.page.browser.pixels import canvas_pixels, drawn_as_kept, red_picture, token_position

pytestmark = pytest.mark.browser
WATCH_WAITS = """() => {
    const later = setTimeout;
    window.waits = [];
    window.setTimeout = (work, wait) => waits.push(wait) && later(work, wait);
}"""


def test_a_labelled_scan_fits_a_desktop_a_laptop_and_a_phone(ui):
    ui.type("length", 12)
    ui.example("CT with labels")
    box, opaque = (
        ui.find("#pane-b .ps-stage").bounding_box(),
        canvas_pixels(ui, "pane-b")[..., 3] == 255,
    )
    assert box["y"] <= 210
    assert opaque.any(axis=1).sum() >= 480
    for element in ("#answer-a", "#answer-b", "#answer-unpruned", "#details [role=tablist]"):
        expect(ui.page.locator(element)).to_be_in_viewport(ratio=1)
    ui.page.click("#input-panel .ps-collapse")
    assert ui.find("#pane-b .ps-stage").bounding_box()["width"] > box["width"] + 90
    ui.page.click("#input-panel .ps-collapse")

    ui.page.set_viewport_size({"width": 1280, "height": 720})
    for element in ("ask", "budget", "pane-a", "pane-b", "answer-a", "answer-b"):
        expect(ui.page.locator(f"#{element}")).to_be_in_viewport(ratio=1)

    ui.page.set_viewport_size({"width": 390, "height": 844})
    for menu in ("knobs-b", "history"):
        ui.page.click(f"#{menu} summary")
        assert ui.read("document.documentElement.scrollWidth") <= 390
        assert ui.find(f"#{menu} .ps-popup").bounding_box()["x"] >= 0
        ui.page.keyboard.press("Escape")
    assert ui.find("#pane-b .ps-stage").bounding_box()["width"] > 340
    for screen in ("Evaluate", "Routes", "Knowledge"):
        ui.open_tab(screen)
        assert ui.read("document.documentElement.scrollWidth") <= 390, screen


def test_a_picture_that_fails_to_load_is_retried_ever_more_slowly(ui, one_tile, tmp_path):
    ui.page.route("**/frames/axial/0", lambda route: route.abort(), times=3)
    ui.page.evaluate(WATCH_WAITS)
    ui.upload(red_picture(tmp_path))
    assert {500, 1000, 2000} <= set(ui.read("waits"))
    assert drawn_as_kept(ui, "pane-a") == one_tile("dive", 0.2).selection.kept


def test_zoom_pan_and_opacity_are_linked_and_a_click_still_finds_its_token(ui, one_tile):
    ui.choose("method-b", "dive")
    whole, spot = canvas_pixels(ui, "pane-a"), token_position(ui, "pane-a", 27)

    def assert_both_changed(before):
        ui.page.mouse.move(0, 0)
        now = canvas_pixels(ui, "pane-a")
        assert np.array_equal(now, canvas_pixels(ui, "pane-b"))
        assert (now != before).mean() > 0.1
        return now

    ui.page.hover("#pane-a .ps-stage", position=spot)
    ui.page.keyboard.down("Control")
    for _ in range(4):
        ui.page.mouse.wheel(0, -120)
        ui.settle()
    ui.page.keyboard.up("Control")
    zoomed = assert_both_changed(whole)
    ui.page.click("#pane-b .ps-stage", position=spot)
    expect(ui.page.locator("#pane-b .ps-card")).to_contain_text("Token 27:")
    ui.page.keyboard.press("Escape")

    stage = ui.page.locator("#pane-b .ps-stage")
    stage.drag_to(stage, source_position=spot, target_position={"x": 20, "y": 90})
    assert_both_changed(zoomed)
    expect(ui.page.locator("#pane-b .ps-card")).to_be_hidden()
    ui.page.keyboard.press("0")
    ui.page.mouse.move(0, 0)
    assert np.array_equal(canvas_pixels(ui, "pane-a"), whole)

    ui.slide("#opacity", 0)
    assert drawn_as_kept(ui, "pane-a") == drawn_as_kept(ui, "pane-b") == list(range(64))
    ui.page.get_by_role("button", name="Full screen").click()
    ui.page.wait_for_function("() => document.fullscreenElement?.querySelector('#answer-b')")
    ui.page.get_by_role("button", name="Leave full screen").click()
