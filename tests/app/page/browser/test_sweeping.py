"""A sweep from its upload to a broken question, and its deletion."""

import shutil

import pytest
from playwright.sync_api import expect

from prunescope.studies.sweep import Sweep
from scripts.driver import Driver
from tests.app.page.browser.gated import SWEPT_ANSWERS
from tests.studies.arms import arm_named

pytestmark = pytest.mark.browser


@pytest.fixture
def folder(findings):
    """It goes afterwards, so that other tests find their own sweep on show."""
    yield findings / "sweeps" / "mine-sweep-1"
    shutil.rmtree(findings / "sweeps", ignore_errors=True)


def test_an_upload_is_swept_stopped_resumed_opened_and_deleted(
    ui, labelled, folder, gate, storage, tmp_path
):
    page, pictures = ui.page, sorted(labelled.parent.glob("[0-3].png"))
    rows = [f"img/{one.name},<b>{one.stem}{at}</b>?" for one in pictures for at in range(2)]
    (tmp_path / "mine.csv").write_text("\n".join(["image,question", *rows, "gone.png,Where?"]))
    ui.open_tab("Evaluate")
    expect(page.locator("#question-preview")).to_contain_text("12 questions on 5 inputs")
    page.fill("[name=tiles]", "1")
    page.set_input_files("#upload-questions input", pictures)
    expect(page.locator("#uploaded")).to_contain_text("Add their question file")
    page.set_input_files("#upload-questions input", tmp_path / "mine.csv")
    expect(page.locator("#question-preview")).to_contain_text(
        "8 questions on 4 inputs. 1 row cannot be used.First prompt<b>00</b>?"
    )
    page.get_by_label("Budgets", exact=True).fill("8")
    expect(page.locator("#work")).to_contain_text("5 recipes")

    page.click("#start-sweep")
    expect(page.locator("#sweep-status")).to_contain_text(f"Answering: {SWEPT_ANSWERS} of 40")
    other = Driver(page.context.new_page(), page.url)  # its screen must not go stale either
    other.open_tab("Evaluate")
    other.page.click("#stop-sweep")
    other.page.close()
    expect(page.locator("#sweep-status")).to_contain_text("Stopped before the end")
    expect(page.locator("#advice")).to_contain_text("the figures so far")
    assert len((folder / "results.jsonl").read_text().splitlines()) == SWEPT_ANSWERS
    gate.unlink()

    ui.reload()
    expect(page.locator("#sweep-command")).to_contain_text("--budgets=8 --tiles=1")
    page.click("#resume-sweep")
    expect(page.locator("#sweep-status")).to_contain_text("Finished.")
    expect(page.locator("#sweep-table")).to_contain_text("First token")
    page.select_option("#axis", "time")
    expect(page.locator("#sweep-plot")).to_contain_text("Seconds to first token")
    sweep = Sweep.open(folder)
    question, pruned, unpruned = sweep.broken_by(arm_named(sweep, "dive at 8"))[0]
    with ui.settling():
        page.locator("#broken").get_by_text(question.text, exact=True).click()
    shown = [ui.answer(side).removesuffix(" …") for side in "ab"]
    assert shown == [pruned.answer, unpruned.answer]

    ui.open_tab("Evaluate")
    expect(page.get_by_label("Budgets", exact=True)).to_have_value("8")
    page.click("#delete-sweep summary")
    expect(page.locator("#delete-sweep .ps-popup")).to_contain_text("Delete sweeps/mine-sweep-1,")
    assert folder.exists()
    page.click("#confirm-delete")
    expect(page.locator("#sweep")).to_have_value("sweep")
    expect(page.locator("#question-preview")).to_contain_text("12 questions on 5 inputs")
    assert not folder.exists()
    assert list(storage.rglob("mine.csv")) == []
