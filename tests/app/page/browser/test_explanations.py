"""Why? and Repair on the page, against what the Python interface finds."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.app.page.browser.pixels import token_colours, token_points

pytestmark = pytest.mark.browser


def test_why_draws_the_evidence_of_the_changed_words_or_of_one(ui, one_tile, tiny):
    found, summary = tiny.why(one_tile("mpm", 0.2)), ui.page.locator("#side-b .ps-summary")
    expect(ui.page.locator("#answer-b mark").first).to_be_visible()
    ui.click("why-b")
    expect(summary).to_have_text(found.summary)
    ui.page.mouse.move(0, 0)
    pixels, ys, xs = token_points(ui, "pane-b", 0.75, 0.25)  # clear of the stroke through a token
    assert pixels[ys, xs, 1].argmax() == np.argmax(found.evidence)

    ui.page.locator("#answer-unpruned [data-word='0']").click()
    word = found.words[0]
    expect(summary).to_contain_text(f"{word.dropped_share:.0%} of the evidence for '{word.text}'")
    ui.type("budget", 100)
    expect(ui.page.locator("#why-b")).to_be_hidden()
    expect(summary).to_contain_text("Merges mutual")


def test_repair_draws_the_tokens_that_bring_the_answer_back(ui, one_tile, tiny):
    ui.type("length", 4)
    found = tiny.repair(one_tile("mpm", 0.2, max_new_tokens=4))
    assert found.found
    ui.click("repair-b")
    expect(ui.page.locator("#side-b .ps-summary")).to_have_text(found.summary)
    ui.page.mouse.move(0, 0)
    red = token_colours(ui, "pane-b")[:, 0]
    assert np.flatnonzero(red > 230).tolist() == found.tokens
    kept = ui.selection("b")
    assert red[kept].min() > np.delete(red, [*kept, *found.tokens]).max() + 100
