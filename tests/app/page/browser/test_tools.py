"""The Knowledge screen, the benchmark and the Fast preset."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_an_example_and_then_ones_own_passages_are_answered_from(ui, tmp_path):
    page = ui.page
    ui.open_tab("Knowledge")
    expect(page.locator("#listed-passages")).to_contain_text("Chelsea")
    expect(page.locator("#regions img")).to_have_js_property("naturalWidth", 600)
    page.get_by_label("Fast path").uncheck()
    page.get_by_role("checkbox", name="Regions Looks").check()
    page.get_by_role("button", name="The cat's name").click()
    expect(page.locator("#knowledge-status")).to_have_text("Done.")
    expect(page.locator("#regions svg text")).to_have_text(["1", "2", "3"])
    expect(page.locator("#knowledge-answers h4")).to_have_text(["SKIP (re-creation)", "Dense"])
    expect(page.locator("#edges")).to_contain_text("●")
    expect(page.locator("#knowledge-lead")).to_contain_text("of 320 visual tokens")

    def give(name, text):
        (tmp_path / name).write_text(text)
        page.set_input_files("#passages input", tmp_path / name)

    give("mine.md", "<img src=x onerror=fail()> ${fail()} is a fact.")
    expect(page.locator("#about-passages")).to_contain_text("Passages of your own: 1.")
    give("bad.csv", "a,b\n1,2")
    expect(page.locator("#knowledge-message")).to_contain_text("'bad.csv' is neither")
    page.click("#knowledge-ask")
    expect(page.locator("#knowledge-status")).to_have_text("The question is empty.")
    page.locator("#knowledge-question").fill("What is <b>it</b>?")
    page.click("#knowledge-ask")
    expect(page.locator("#edges")).to_contain_text(
        "<img src=x onerror=fail()> ${fail()} is a fact."
    )
    expect(page.locator("#regions")).to_contain_text("What is <b>it</b>?")

    ui.reload()
    expect(page.locator("#about-passages")).to_contain_text("answered from mine.md")
    expect(page.locator("#edges")).to_contain_text("is a fact.")
    expect(page.get_by_label("Fast path")).not_to_be_checked()
    page.click("#remove-passages")
    expect(page.locator("#listed-passages")).to_contain_text("Chelsea")
    page.click("#knowledge-ask")
    expect(page.locator("#regions")).to_contain_text("What is <b>it</b>?")
    expect(page.locator("#edges")).not_to_contain_text("is a fact.")


def test_the_fast_preset_follows_the_input_and_precision_leaves_the_method_alone(ui):
    expect(ui.page.locator("#status")).to_have_text("Every run is in float32.")
    ui.choose("method-a", "Fast preset")
    expect(ui.page.locator("#verdict-a")).to_contain_text("96 of 320 tokens, no others encoded")
    ui.example("Chest CT")
    assert ui.state("sides.a.title") == "PixelPrune"
    full = ui.page.get_by_role("button", name="Full", exact=True)
    expect(full).to_have_attribute("aria-pressed", "true")
    with ui.settling():
        full.click()
    assert ui.state("sides.a.title") == "PixelPrune"


def test_the_timings_are_plotted_and_side_a_is_benchmarked(ui, one_tile):
    ui.open_tab("Timings")
    expect(ui.page.locator("#stage-times .barlayer")).to_be_visible()
    expect(ui.page.locator("#stage-times")).to_contain_text("A: DIVEprepare")
    ui.click("bench")
    expect(ui.page.locator("#bench-table")).to_contain_text("Stock generate")
    ui.open_tab("Cost")
    expect(ui.page.locator("#cost")).to_contain_text("Visual tokens delivered131364")
