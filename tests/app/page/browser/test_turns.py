"""Several pictures and a follow-up, as a visitor goes through them."""

import pytest
from playwright.sync_api import expect

from tests.app.page.browser.pixels import canvas_pixels, drawn_as_kept, red_noise, red_picture
from tests.samples import COFFEE, write_picture

pytestmark = pytest.mark.browser


def test_a_follow_up_brings_a_picture_and_shows_how_the_tokens_moved(ui, tmp_path):
    page = ui.page
    page.select_option("#tiles select", "1")
    ui.upload(COFFEE, red_picture(tmp_path))
    before = set(ui.selection("a"))
    page.click("#follow-up")
    page.set_input_files("#add input", write_picture(tmp_path / "tall.png", red_noise()[0, :, :48]))
    page.fill("#next-question textarea", "And <b>this</b> one?")
    expect(page.locator("#attached")).to_contain_text("tall.png")
    ui.reload()
    expect(page.locator("#next-question textarea")).to_have_value("And <b>this</b> one?")
    ui.click("ask")

    now = set(ui.selection("a"))
    added = sorted(token - 128 for token in now if token >= 128)
    opaque = canvas_pixels(ui, "pane-a")[..., 3] == 255
    assert opaque.any(axis=1).sum() / opaque.any(axis=0).sum() == pytest.approx(2, abs=0.02)
    assert opaque.any(axis=1).sum() > 440
    assert drawn_as_kept(ui, "pane-a") == added
    expect(page.locator("#pane-a .ps-shares [aria-current=true]")).to_contain_text("Picture 3")
    expect(page.locator("#pane-a .ps-shares [aria-current=true]")).to_contain_text(
        f"{len(added)} of 64 kept"
    )
    for side in "ab":
        expect(page.locator(f"#answer-{side}")).to_be_in_viewport(ratio=1)
        assert ui.find(f"#pane-{side} .ps-stage").bounding_box()["height"] >= 480

    page.click("#show-turns")
    expect(page.locator("#moves-a .ps-legend > span")).to_have_text(
        [
            f"kept in both: {len(now & before)}",
            f"newly kept (recovered): {len(now - before) - len(added)}",
            f"no longer kept: {len(before - now)}",
            f"on an added picture: {len(added)}",
            f"neither: {192 - len(now | before)}",
        ]
    )
    with ui.settling():
        page.locator("#turns button").first.click()
    assert set(ui.selection("a")) == before
    expect(page.locator("#turns button").last).to_contain_text("And <b>this</b> one?")

    page.fill("#question textarea", "Typed ahead?")
    ui.click("follow-up")
    expect(page.locator("#turns button")).to_contain_text(["What is shown?", "2 Typed ahead?"])
