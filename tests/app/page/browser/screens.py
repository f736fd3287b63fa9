"""Waits for Gradio's screens, of which `prunescope.settled` knows nothing."""

from playwright.sync_api import expect


def open_evaluate(ui):
    """Each part that arrives moves those below it, and a click at that moment would be lost."""
    ui.open_tab("Evaluate")
    expect(ui.page.locator("#work")).to_contain_text(" recipes")
    for part in ("#by-budget .scatterlayer", "#by-time .scatterlayer", "#lesions tbody"):
        expect(ui.page.locator(part)).to_be_visible()
