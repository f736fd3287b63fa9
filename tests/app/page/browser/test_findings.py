"""Plug-ins, other models, skipped blocks, and the screens that open sweeps and route searches."""

import pytest
from playwright.sync_api import expect

from prunescope.records.routes import Routes
from prunescope.studies.sweep import Sweep
from tests.samples import COFFEE
from tests.studies.arms import arm_named

pytestmark = pytest.mark.browser


def test_a_plugin_and_a_method_with_several_cuts_show(ui, tiny):
    ui.choose("method-a", "outlier")
    assert ui.state("sides.a.ranking.order.length") == 320
    ui.choose("method-b", "sparsevlm")
    run = tiny.run(COFFEE, "What is shown?", method="sparsevlm", budget=0.2)
    assert ui.selection("b") == run.selection.kept
    expect(ui.page.locator("#side-b .ps-stepper output")).to_have_text("Cut 3 of 3")
    expect(ui.page.locator("#budget-readout")).to_contain_text(
        f"A keeps 64, B keeps {run.tokens.kept}"
    )


def test_another_model_shows_a_pair_of_frames_under_the_same_tokens(ui):
    ui.choose("model", "tiny-qwen")
    ui.example("Clip")
    assert {len(token["frames"]) for token in ui.state("sides.a.tokens")} == {2}
    ui.slide("#frame", 1)
    ui.page.click("#pane-a .ps-stage")
    expect(ui.page.locator("#pane-a .ps-card")).to_contain_text("0:00 and 0:00.55")


def test_a_broken_question_opens_in_the_viewer(ui, findings):
    ui.open_tab("Evaluate")
    ui.page.fill("#loss input", "100")
    ui.page.select_option("#cost-by", label="estimated GFLOP")
    expect(ui.page.locator("#advice")).to_contain_text(
        "The cheapest recipe within 100 points of the unpruned model, by estimated GFLOP, "
        "is no visual tokens"
    )
    expect(ui.page.locator("#sweep-table")).to_contain_text("=<b>x")
    sweep = Sweep.open(findings / "sweep")
    picture = ui.page.locator("#broken img").first
    expect(picture).to_be_in_viewport(ratio=1)
    expect(picture).to_have_js_property("naturalHeight", 144)
    question, pruned, unpruned = sweep.broken_by(arm_named(sweep, "dive layer=1 at 8"))[0]
    with ui.settling():
        ui.page.locator("#broken").get_by_text(question.text, exact=True).click()
    assert ui.answer("a") == f"{pruned.answer} …"
    assert ui.answer("unpruned") == f"{unpruned.answer} …"
    assert len(ui.selection("a")) == 8

    ui.open_tab("Evaluate")
    ui.page.select_option("#beside", label="topk reversed at 8")
    with ui.settling():
        ui.page.locator("#broken").get_by_text(question.text, exact=True).click()
    expect(ui.page.locator("#method-b")).to_have_value("topk reversed")
    assert len(ui.selection("b")) == 8


def test_a_click_loads_a_route_and_another_switches_a_block(ui, tiny, findings):
    searched = Routes.load(findings / "search" / "routes.json").searched
    ui.open_tab("Routes")
    ui.page.select_option("#load-into", "b")
    with ui.settling():
        ui.page.locator("#route-report table").first.get_by_text("searched", exact=True).click()
    ui.page.click("#knobs-b summary")
    off = ui.page.locator("#blocks-b [aria-pressed=true]")
    expect(off).to_have_text([str(block) for block in searched.blocks])
    with ui.settling():
        off.first.click()
    run = tiny.run(COFFEE, "What is shown?", method="none", encoder=f"skip:{searched.blocks[1]}")
    assert ui.answer("b") == f"{run.answer} …"
    ui.page.keyboard.press("Escape")
    ui.show("b", "Feature drift")
    expect(ui.page.locator("#pane-b .ps-legend").first).to_contain_text("cosine distance")


def test_a_route_of_another_model_loads_with_a_note(ui):
    ui.open_tab("Routes")
    ui.page.select_option("#search", "Bundled: smolvlm2-256m-60-questions")
    expect(ui.page.locator("#route-report .ps-conclusion")).to_contain_text("The pick is skip:2,8.")
    with ui.settling():
        ui.page.get_by_title("mpm:4", exact=True).first.click()
    expect(ui.page.locator("#message")).to_contain_text("found for HuggingFaceTB/SmolVLM2-256M")
    assert ui.read("prunescope.session.server.sides.a.source").endswith("mpm:4, 320 tokens")
