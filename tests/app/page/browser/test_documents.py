"""A PDF's pages and its transcription's diff, and a clip's times."""

import pytest
from playwright.sync_api import expect

from prunescope.core.words import edit_score
from tests.samples import GUIDE

pytestmark = pytest.mark.browser


def test_a_pdf_is_paged_through_and_a_changed_word_is_traced(ui, tiny):
    ui.page.select_option("#tiles select", "1")
    ui.type("length", 2)
    ui.upload(GUIDE)
    expect(ui.page.locator("#pages")).to_contain_text("of 4")
    expect(ui.page.locator("#method-a")).to_have_value("ink")
    with ui.settling():
        ui.page.get_by_label("Next page").click()
    expect(ui.page.locator("#pages input")).to_have_value("2")
    ui.type("pages", 9)
    expect(ui.page.locator("#message")).to_contain_text("has no page 9")
    ui.type("pages", "3-4")
    expect(ui.page.locator("#side-a .ps-shares button").last).to_contain_text("Page 4")

    ui.type("length", 410)
    both = tiny.compare(GUIDE, methods="ink", pages="3-4", tiles=1, max_new_tokens=410)
    [run], found = both.runs, tiny.why(both.runs[0])
    shown = float(ui.text("#result-a .ps-badge").split()[-1].rstrip("%"))
    assert shown == pytest.approx(100 * edit_score(run.answer, both.unpruned.answer), abs=0.1)
    lost = ui.page.locator("#answer-a del").last
    word = found.words[int(lost.get_attribute("data-word"))]
    with ui.settling():
        lost.click()
    caption = f"{word.dropped_share:.0%} of the evidence for '{word.text.strip()}'"
    expect(ui.page.locator("#side-a .ps-summary")).to_contain_text(caption)
    assert ui.state("frame") == run.layout[word.evidence.index(max(word.evidence))].frame


def test_a_clip_is_sampled_and_marked_by_time_and_can_outgrow_the_model(ui):
    ui.type("length", 2)
    ui.example("Clip")
    ui.type("frames", 2)
    ui.type("time-range", "0:02-0:04")
    expect(ui.page.locator("#frame-readout")).to_have_text("0:02 of 0:05.95")
    ui.type("event", "0:05-0:06")
    expect(ui.page.locator("#side-a .ps-lesion")).to_have_text(
        "0:05-0:06 was never sampled: it lies on no sampled frame. The nearest is 1.0 s away."
    )
    ui.choose("method-a", "uniform")
    ui.choose("method-b", "evs")
    ui.type("frames", 40)
    expect(ui.page.locator("#notes")).to_contain_text("fits the model only once it is pruned")
    expect(ui.page.locator("#unpruned b")).to_have_text("Unpruned on 8 frames")
