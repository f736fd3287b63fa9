"""What can be taken away from the page: view.html, records, recipes and commands."""

import json
import shlex

import pytest
from playwright.sync_api import expect

import prunescope as ps
from prunescope.app.cli import main
from scripts.driver import PageReader
from tests.app.page.browser.pixels import drag_budget, drawn_as_kept, red_clip
from tests.samples import phantom, write_nifti

pytestmark = pytest.mark.browser


def download(ui, name, folder):
    ui.open_tab("Export")
    with ui.page.expect_download() as started:
        ui.page.click(f"#files a[download='{name}']")
    started.value.save_as(folder / name)
    return folder / name


@pytest.fixture
def open_file(browser):
    """In a browser with no network."""
    context, errors = browser.new_context(offline=True), []

    def opened(path):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.goto(path.as_uri())
        return PageReader(page)

    yield opened
    context.close()
    assert errors == []


def test_the_exported_view_shows_both_sides_and_scrubs(ui, one_tile, open_file, tmp_path):
    view = open_file(download(ui, "view.html", tmp_path))
    assert drawn_as_kept(view, "pane-a") == one_tile("dive", 0.2).selection.kept
    for side in "ab":
        assert view.answer(side) == ui.answer(side)
    expect(view.page.locator("footer")).to_contain_text("Unprunedprepare")
    drag_budget(view, 55)
    assert drawn_as_kept(view, "pane-a") == one_tile("dive", 0.55).selection.kept
    expect(view.page.locator("#pane-b")).to_have_attribute("data-kept", "13")
    expect(view.page.locator("#result-a")).to_have_attribute(
        "data-note", "The answer is for 13 tokens"
    )


def test_out_writes_a_view_in_which_text_stays_text(tiny, open_file, tmp_path):
    clip, question = red_clip(tmp_path), "</script><img src=x onerror=fail()> 何?"
    both = tiny.compare(
        clip, question, ["random", "carve", "dive"], budget=0.2, out=tmp_path / "out"
    )
    view = open_file(tmp_path / "out" / "view.html")
    assert question in view.text("body > header")
    view.slide("#frame", 2)
    expected = [token % 64 for token in both.runs[2].selection.kept if token // 64 == 2]
    assert drawn_as_kept(view, "pane-3") == expected


def test_a_record_and_the_command_repeat_a_scan_with_a_mask(
    ui, tiny_model, tmp_path, capsys, monkeypatch
):
    ui.upload(write_nifti(tmp_path / "scan.nii"))
    ui.upload(write_nifti(tmp_path / "mask.nii", (phantom() > 1000).astype("u1")), into="mask")
    record = download(ui, "a-carve.json", tmp_path)
    assert json.loads(record.read_text())["input"]["paths"] == ["scan.nii"]
    assert main(["run", "--replay", str(record), "--model", tiny_model]) == 0
    assert "The replay matches the record." in capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(ui.text("#repeat-commands").splitlines()[1])[1:]) == 0
    assert f"{capsys.readouterr().out.strip()} …" == ui.answer("b")
    for name in ("comparison.png", "a-carve-roles.nii.gz"):
        assert len(ps.load(download(ui, name, tmp_path))) in (1, 10)


def test_a_recipe_is_loaded_and_saved(ui, one_tile, tmp_path):
    recipe = ps.Recipe(method="fastv", budget=9, set={"layer": 1}, encoder="skip:2", tiles=1)
    recipe.save(tmp_path / "mine.json")
    ui.upload(tmp_path / "mine.json", into="recipe-b")
    expect(ui.page.locator("#message")).to_contain_text("hold for both sides")
    run = one_tile("fastv", 9, set={"layer": 1}, encoder="skip:2")
    assert ui.answer("b") == f"{run.answer} …"
    assert ui.selection("b") == run.selection.kept
    ui.page.click("#knobs-b summary")
    with ui.page.expect_download() as started:
        ui.page.locator("#knobs-b").get_by_text("Save the recipe").click()
    saved = ps.Recipe.load(started.value.path())
    assert saved.override(budget=9) == recipe
    assert round(64 * saved.budget) == 9

    (tmp_path / "bad.json").write_text('{"metod": "dive"}')
    ui.upload(tmp_path / "bad.json", into="recipe-b")
    expect(ui.page.locator("#message")).to_contain_text("In the recipe 'bad.json'")
    assert ui.selection("b") == run.selection.kept
