"""A sweep from its upload to a broken question, and its deletion."""

import shutil

import pytest
from playwright.sync_api import expect

from prunescope.studies.sweep import Sweep
from tests.app.page.browser.gated import SWEPT_ANSWERS
from tests.app.page.browser.screens import open_evaluate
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
    open_evaluate(ui)
    expect(page.locator("#question-preview")).to_contain_text("12 questions on 5 inputs")
    page.get_by_label("Tiles of a picture").fill("1")
    with page.expect_file_chooser() as chooser:
        page.click("#upload-questions")
    chooser.value.set_files([tmp_path / "mine.csv", *pictures])
    expect(page.locator("#question-preview")).to_contain_text(
        "8 questions on 4 inputs. 1 row cannot be used.First prompt<b>00</b>?"
    )
    page.get_by_label("Budgets, in").fill("8")
    expect(page.locator("#work")).to_contain_text("5 recipes")

    page.click("#start-sweep")
    expect(page.locator("#sweep-status")).to_contain_text(f"Answering: {SWEPT_ANSWERS} of 40")
    page.click("#stop-sweep")
    expect(page.locator("#sweep-status")).to_contain_text("Stopped before the end")
    expect(page.locator("#advice")).to_contain_text("the figures so far")
    assert len((folder / "results.jsonl").read_text().splitlines()) == SWEPT_ANSWERS
    gate.unlink()

    ui.reload()
    expect(page.locator("#sweep-command")).to_contain_text("--budgets=8 --tiles=1")
    page.click("#resume-sweep")
    expect(page.locator("#sweep-status")).to_contain_text("Finished.")
    expect(page.locator("#sweep-table")).to_contain_text("First token")
    expect(page.locator("#by-time .scatterlayer")).to_be_visible()  # which moves what is below it
    sweep = Sweep.open(folder)
    question, pruned, unpruned = sweep.broken_by(arm_named(sweep, "dive at 8"))[0]
    with ui.settling():
        page.locator("#broken").get_by_role("button", name=question.text, exact=True).click()
    shown = [ui.answer(side).removesuffix(" …") for side in "ab"]
    assert shown == [pruned.answer, unpruned.answer]

    open_evaluate(ui)
    expect(page.get_by_label("Budgets, in")).to_have_value("8")
    page.click("#delete-sweep")
    expect(page.locator("#deleting")).to_contain_text("Delete sweeps/mine-sweep-1,")
    assert folder.exists()
    page.click("#confirm-delete")
    expect(page.locator("#sweep input")).to_have_value("sweep")
    expect(page.locator("#question-preview")).to_contain_text("12 questions on 5 inputs")
    assert not folder.exists()
    assert list(storage.rglob("mine.csv")) == []
