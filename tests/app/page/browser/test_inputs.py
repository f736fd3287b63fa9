"""Files and recipes in, answers out; and what the page does with bad ones."""

import pytest
import SimpleITK
from playwright.sync_api import expect

import prunescope as ps
from tests.app.page.browser.gated import LONG_ANSWER
from tests.app.page.browser.pixels import canvas_pixels
from tests.forms import all_forms
from tests.samples import CHEST, CLIP, COFFEE, phantom, write_dicom, write_nifti

pytestmark = pytest.mark.browser


@pytest.mark.parametrize(
    ("path", "methods", "controls"),
    [
        (COFFEE.with_name("cat.png"), ("dive", "mpm"), {"tiles"}),
        (CLIP, ("dive", "mpm"), {"frames", "frame"}),
        (CHEST, ("carve", "dive"), {"frames", "frame", "window"}),
    ],
    ids=["picture", "clip", "scan"],
)
def test_each_kind_of_upload_gives_two_overlays_and_two_answers(ui, tiny, path, methods, controls):
    ui.upload(path)
    ui.ask("What is this?")
    for side, method in zip("ab", methods, strict=True):
        run = tiny.run(path, "What is this?", method=method, budget=0.2)
        assert ui.answer(side) == f"{run.answer} …"
        assert ui.selection(side) == run.selection.kept
    assert (canvas_pixels(ui, "pane-a") != canvas_pixels(ui, "pane-b")).mean() > 0.05
    assert ui.answer("unpruned") == tiny.run(path, "What is this?").answer + " …"

    shown = {c for c in ("tiles", "frames", "frame", "window") if ui.find(f"#{c}").is_visible()}
    assert shown == controls
    assert ui.find("text=research use only").is_visible() == (path == CHEST)
    for element in ("budget", "pane-a", "pane-b", "answer-a", "answer-b"):
        expect(ui.page.locator(f"#{element}")).to_be_in_viewport(ratio=1)
    for side in "ab":
        box = ui.find(f"#pane-{side} .ps-stage").bounding_box()
        assert min(box["width"], box["height"]) >= 480


def test_a_dicom_series_opens_from_its_files_and_can_be_narrowed(ui, tmp_path):
    ui.upload(*write_dicom(tmp_path).iterdir())
    assert "sees all 10 slices" in ui.find("#frames input").get_attribute("title")
    ui.type("first", 7)
    assert "sees 3 of 10 slices: 7, 8, 9." in ui.find("#frames input").get_attribute("title")
    assert ui.text("#budget-readout") == "% = 38 of 192 tokens"


def test_a_study_of_more_files_than_one_request_takes_opens_whole(ui, tmp_path):
    write_dicom(tmp_path, phantom().repeat(101, axis=0))
    with ui.settling(), ui.page.expect_file_chooser() as chooser:
        ui.page.click("#folder")
        chooser.value.set_files(tmp_path)
    assert ui.state("scene.fingerprint") == ps.load(tmp_path).fingerprint


def test_a_sample_of_the_forms_opens_through_the_page(ui, tmp_path):
    names = ["Scan é (1).JPEG", "grey16.png", "rotated_90.mov", "animated.webp", "copy.nii (1).gz"]
    for name in [*names, "dicom_coronal.zip"]:
        ui.upload(path := all_forms()[name].write(tmp_path))
        assert ui.state("scene.fingerprint") == ps.load(path).fingerprint
        assert name in ui.text("#about")
    SimpleITK.WriteImage(
        SimpleITK.ReadImage(write_nifti(tmp_path / "s.nii")), tmp_path / "a (1).mhd"
    )
    ui.upload(tmp_path / "a (1).raw", tmp_path / "a (1).mhd")
    assert "32 × 24 × 10" in ui.text("#about")


def test_another_series_of_a_folder_can_be_picked(ui, tmp_path):
    write_dicom(tmp_path / "one", phantom()[:3], SeriesNumber=1, SeriesDescription="<b>${6*7}</b>")
    write_dicom(tmp_path / "two", SeriesNumber=2, SeriesInstanceUID="2.25.8")
    for file in list(tmp_path.glob("*/*")):  # as on a disc, where each series counts from 1
        file.rename(file.with_name(f"IM{file.name.partition('-')[2]}"))
    with ui.settling(), ui.page.expect_file_chooser() as chooser:
        ui.page.click("#folder")
        chooser.value.set_files(tmp_path)
    assert "Series 2 of 2, the longest, is shown" in ui.text("#notes")
    expect(ui.page.locator("#series option").first).to_contain_text(
        "1: CT, <b>${6*7}</b>, 3 slices"
    )
    ui.choose("series", "1")
    assert "38 of 192" in ui.text("#verdict-a")


def test_bad_input_gives_one_message_and_the_page_goes_on(ui, tmp_path):
    message = ui.page.locator("#message[role=alert] p")
    before = ui.answer("a"), ui.selection("a")
    bad_files = {
        "empty.png": (b"", "is empty"),
        "cut.nii.gz": (CHEST.read_bytes()[:9000], "cut off"),
        "page.mp4": (b"<html>Not found</html>", "is not a picture"),
    }
    for name, (content, cause) in bad_files.items():
        (tmp_path / name).write_bytes(content)
        ui.upload(tmp_path / name)
        expect(message).to_contain_text(cause)
        assert "coffee.png" in ui.text("#about")
    ui.choose("method-a", "slices")
    expect(message).to_contain_text("slices is for")
    assert (ui.answer("a"), ui.selection("a")) == before
    ui.choose("method-a", "dive")
    for budget in (0, 150):
        ui.type("budget", budget)
        expect(message).to_contain_text("The budget must be")
    ui.type("budget", 30)
    ui.ask(" ")
    expect(message).to_have_text("The question is empty.")
    ui.ask("And now?")
    assert "96 of 320" in ui.text("#verdict-a")
    expect(message).to_be_hidden()


def test_a_stopped_run_leaves_the_last_good_comparison(ui, gate):
    before = [ui.answer(side) for side in ("a", "b", "unpruned")], ui.selection("a")
    ui.page.click("#options summary")
    ui.page.fill("#length input", str(LONG_ANSWER))
    ui.page.select_option("#method-a", "random")
    expect(ui.page.locator("#verdict-a")).to_be_empty()
    ui.click("stop")
    expect(ui.page.locator("#message")).to_contain_text("Stopped")
    assert ([ui.answer(side) for side in ("a", "b", "unpruned")], ui.selection("a")) == before
    assert ui.find("#result-a").get_attribute("data-note") == "From older settings: DIVE, 64 tokens"
    assert ui.find("#method-a").input_value() == "random"
    assert ui.text("#side-a .ps-summary").startswith("Still showing DIVE")
    message, picture = (ui.find(one).bounding_box() for one in ("#message", "#pane-a"))
    assert message["y"] + message["height"] < picture["y"]
    ui.type("length", 5)
    assert 1 < len(ui.answer("unpruned")) <= len("12345 …")


def test_users_text_stays_text(ui, tmp_path):
    text = "<img src=x onerror=alert(1)> ${6*7} {{value}} **bold**"
    ui.upload(write_nifti(tmp_path / "scan.nii").rename(tmp_path / text))
    assert text in ui.text("#about")
    ui.ask(text)
    (tmp_path / "names.json").write_text(f'{{"1": "{text}"}}')
    mask = write_nifti(tmp_path / "mask.nii", (phantom() > 1000).astype("u1"))
    ui.upload(mask, tmp_path / "names.json", into="mask")
    ui.open_tab("Labels")
    expect(ui.page.locator("#coverage tbody th")).to_have_text(text)
    expect(ui.page.locator("#lesion option")).to_contain_text(text)
    expect(ui.page.locator("#lesion-a")).to_contain_text(text)
    ui.open_tab("Export")
    expect(ui.page.locator("#repeat-python")).to_contain_text(text)
    ui.type("encoder-a", text)
    assert text.lower() in ui.text("#message")
    ui.open_tab("All methods")
    expect(ui.page.locator("#survey-about")).to_contain_text(text)
    assert ui.find("img[src=x]").count() == 0
