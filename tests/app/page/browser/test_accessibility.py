"""Every screen against axe-core's rules for WCAG 2.1 AA, in both themes, and by keyboard."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
AXE = Path(__file__).parents[4] / "node_modules" / "axe-core" / "axe.min.js"
_VIOLATIONS = """async (rules) => {
    const {violations} = await axe.run('#page', {runOnly: rules, resultTypes: ['violations']});
    return violations.flatMap(({nodes}) => nodes.map((node) => node.target + node.failureSummary));
}"""


def assert_accessible(ui):
    ui.settle()
    assert ui.page.evaluate(_VIOLATIONS, ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]) == []
    ui.page.evaluate("document.body.classList.toggle('dark')")
    assert ui.page.evaluate(_VIOLATIONS, ["color-contrast"]) == []
    ui.page.evaluate("document.body.classList.toggle('dark')")


def test_every_screen_passes(ui, one_tile):
    ui.page.add_script_tag(path=AXE)
    ui.type("length", 3)
    ui.page.click("#knobs-a summary")
    assert_accessible(ui)
    ui.page.keyboard.press("Escape")
    for screen in ("All methods", "Evaluate", "Routes", "Knowledge"):
        ui.open_tab(screen)
        assert_accessible(ui)
    ui.open_tab("Inspect")
    ui.example("Nodule")
    for tab in ("Three planes", "Cost"):
        ui.open_tab(tab)
        assert_accessible(ui)


def test_the_keyboard_reaches_the_timeline_and_the_tabs_with_visible_focus(ui):
    ui.type("length", 2)
    ui.example("Chest CT")
    page, before = ui.page, ui.state("frame")
    page.locator("#pane-a .ps-windows button").last.focus()
    page.keyboard.press("Tab")
    expect(page.locator("#pane-a .ps-timeline")).to_have_css("outline-style", "solid")
    page.keyboard.press("ArrowRight")
    assert ui.state("frame") > before
    page.get_by_role("tab", name="Inspect").focus()
    for key in ("ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#screen-knowledge")).to_be_visible()
    expect(page.get_by_role("tab", name="Knowledge")).to_have_css("outline-style", "solid")
