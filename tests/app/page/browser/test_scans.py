"""From a study to a verdict, and the scan viewer."""

import shlex
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import prunescope as ps
from prunescope.viewers.reports.wording import verdict
from tests.app.page.browser.pixels import canvas_pixels, drag_budget
from tests.forms.dicom_files import series_files, slices_in
from tests.forms.labels import study_files
from tests.forms.scans import phantom
from tests.forms.writing import write
from tests.samples import NODULE

pytestmark = pytest.mark.browser

WATCH_TEXT = """() => {
    const fill = CanvasRenderingContext2D.prototype.fillText;
    window.written = new Set();
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        written.add(text);
        fill.call(this, text, ...rest);
    };
}"""


def on_picture(ui, across, down):
    """A place on side A, given as shares of the picture."""
    box, pixels = ui.find("#pane-a .ps-stage").bounding_box(), canvas_pixels(ui, "pane-a")
    rows, columns = (np.flatnonzero((pixels[..., 3] == 255).mean(axis) > 0.5) for axis in (1, 0))
    return box["x"] + columns[0] + across * len(columns), box["y"] + rows[0] + down * len(rows)


def test_a_study_with_its_seg_gives_verdicts_that_follow_the_overlay(ui, tiny, tmp_path):
    files = study_files()
    paths = [tmp_path / name.replace("/", "-") for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.write_bytes(content)
    ui.upload(*paths)
    expect(ui.page.locator("#lesion-b")).to_contain_text("marker was")
    ui.type("frames", 4)
    scan = ps.load(paths)

    def assert_verdict(side, label, method, **keywords):
        run = tiny.run(scan, "What is shown?", mask=paths, method=method, frames=4, **keywords)
        [found] = [found for found in run.mask.coverage if found.name == label]
        assert ui.find(f"#lesion-{side}").text_content() == verdict(found)
        return found

    expect(ui.page.locator("#notes")).to_contain_text("chosen with the labels")
    assert assert_verdict("a", "marker", "carve").sampled
    ui.choose("slices", "even")
    assert not assert_verdict("a", "marker", "carve", sampling="even").sampled
    assert (ps.load_mask(paths, scan).labels[ui.state("frame")] == 3).any()
    ui.page.get_by_title("Next label").click()
    assert assert_verdict("a", "lung", "carve", sampling="even").sampled
    ui.choose("slices", "mip")
    ui.type("encoder-b", "pixelprune")
    assert assert_verdict("a", "lung", "carve", sampling="mip").hidden
    with ui.cut_off():
        drag_budget(ui, 35, 50)
        assert_verdict("b", "lung", "dive", sampling="mip", budget=0.5, encoder="pixelprune")


def test_the_viewer_reads_windows_and_marks(ui):
    ui.example(NODULE.title)
    assert ui.state("crosshair") == [7, 367, 316]
    scan = ps.load(NODULE.path)
    ui.slide("#opacity", 0)
    x, y = on_picture(ui, 0.35, 0.55)
    ui.page.evaluate(WATCH_TEXT)
    ui.page.mouse.move(x, y)
    column, row = map(int, ui.state("pointer.point"))
    written = ui.read("[...written]")
    assert {"A", "P", "R", "L", "5 cm"} <= set(written)
    assert [
        text for text in written if str(text).startswith(f"{scan.voxels[7, row, column]} HU at")
    ]

    before = canvas_pixels(ui, "pane-b")[..., 0].mean()
    ui.page.mouse.down()
    ui.page.mouse.move(x, y - 100, steps=2)
    ui.page.mouse.up()
    assert ui.state("window") == [-1350, 50]
    assert canvas_pixels(ui, "pane-b")[..., 0].mean() > before + 15
    expect(ui.page.locator("#window-level")).to_have_value("-650")
    ui.page.fill("#window-width", "400")
    ui.page.fill("#window-level", "40")
    with ui.settling():
        ui.page.get_by_text("Give it to the model").click()
    assert ui.state("window") is None
    assert ui.state("scene.scan.window") == [-160, 240]

    ui.page.click("#mark")
    with ui.settling():
        ui.page.mouse.click(*on_picture(ui, 0.25, 0.5))
    expect(ui.page.locator("#lesion-b")).to_contain_text("point 2 was")
    assert ui.state("crosshair") == pytest.approx([7, 256, 128], abs=3)
    ui.page.click("#mark")
    ui.type("point", "0,0,0")
    expect(ui.page.locator("#message")).to_contain_text("lies outside 'lidc_0001'")
    ui.open_tab("Export")
    expect(ui.page.locator("#repeat-commands")).to_contain_text("--point 56.2,86.3,-115.9,23.4")


def test_unseen_slices_planes_retained_slices_labels_and_3d(ui):
    ui.example("CT with labels")
    # The frame comes late, at the second try, and must be waited for.
    ui.page.route("**/frames/axial/31", lambda route: route.abort(), times=1)
    ui.page.select_option("#outline", "none")
    ui.page.uncheck("#seen-only")
    ui.slide("#frame", 31)
    unseen = canvas_pixels(ui, "pane-a").astype(int)
    assert sum(url.endswith("/frames/axial/31") for url in ui.requests) == 2
    assert np.array_equal(unseen, canvas_pixels(ui, "pane-b"))
    assert (unseen[..., 0] - unseen[..., 1] > 15).mean() > 0.02, "it should be hatched in pink"
    ui.page.select_option("#lesion", "5")
    plain = canvas_pixels(ui, "pane-a")
    ui.page.select_option("#outline", "chosen")
    columns = np.nonzero((canvas_pixels(ui, "pane-a") != plain).any(axis=2))[1]
    assert columns.mean() < plain.shape[1] / 2, "the liver is on the patient's right"

    ui.open_tab("Three planes")
    expect(ui.page.locator("#planes figcaption").nth(1)).to_contain_text("coronal, row")
    coronal = ui.page.locator("#planes figure canvas").nth(1)
    box = coronal.bounding_box()
    assert min(box["width"], box["height"]) > 370
    expect(ui.page.locator("#lesion-b")).to_be_in_viewport(ratio=1)
    coronal.click(position={"x": box["width"] / 2, "y": box["height"] / 2 - 165})
    assert ui.state("frame") > 60, "the head is at the top"
    row = ui.state("crosshair")[1]
    ui.page.mouse.wheel(0, 120)
    expect(ui.page.locator("#planes figcaption").nth(1)).to_have_text(f"coronal, row {row + 1}")
    assert ui.read("scrollY") == 0
    ui.open_tab("Retained slices")
    sheet, windows = (
        ui.page.locator(".ps-sheet").first,
        ui.read("prunescope.shown('a').selection.depth.windows"),
    )
    expect(sheet.locator("fieldset")).to_have_count(len(windows))
    expect(sheet.locator(".ps-anchored")).to_have_count(
        sum(len(w["representatives"]) for w in windows)
    )
    sheet.get_by_title("Go to slice").first.click()
    assert ui.state("frame") == 0
    ui.open_tab("Labels")
    expect(ui.page.locator("#coverage")).to_contain_text("liver")
    ui.open_tab("3D")
    expect(ui.page.locator("#body canvas").first).to_be_visible()


def test_a_sagittal_scan_is_shown_as_it_was_taken(ui, tmp_path):
    write(tmp_path, series_files(slices_in("sagittal", phantom()), "{}.dcm"))
    ui.upload(*tmp_path.iterdir())
    ui.page.evaluate(WATCH_TEXT)
    ui.slide("#opacity", 0)
    assert set(ui.read("[...written]")) & set("SIAPRL") == set("SIAP")

    ui.open_tab("Three planes")
    captions = ui.page.locator("#planes figcaption")
    expect(captions.nth(0)).to_contain_text("axial, row")
    expect(captions.nth(1)).to_contain_text("coronal, column")
    expect(captions.nth(2)).to_contain_text("sagittal, slice")
    coronal = ui.page.locator("#planes figure canvas").nth(1)
    box = coronal.bounding_box()
    coronal.click(position={"x": box["width"] / 2 + 60, "y": box["height"] / 2 - 60})
    index, row, _ = ui.state("crosshair")
    assert index > 36, "the patient's left is at the right"
    assert row < 8, "the head is at the top"


def test_a_cohorts_lesion_opens_with_its_verdict(ui):
    ui.open_tab("Evaluate")
    row = ui.page.locator("#lesions tbody tr").last
    expected = row.locator("td[title]").first.get_attribute("title")
    row.get_by_role("button").click()
    expect(ui.page.locator("#method-b")).to_have_value("random")
    assert f"{ui.find('#lesion-a').text_content()} {ui.text('#lesion-place')}" == expected


def test_a_study_in_subfolders_is_repeated_by_its_command_and_its_record(
    ui, prunescope, tmp_path, monkeypatch
):
    for name, content in study_files().items():
        write(
            tmp_path / "my-study" / ("SEG" if "seg" in name.lower() else "CT") / Path(name).name,
            content,
        )
    with ui.settling(), ui.page.expect_file_chooser() as chooser:
        ui.page.click("#folder")
        chooser.value.set_files(tmp_path / "my-study")
    ui.open_tab("Export")
    _, *words = shlex.split(ui.text("#repeat-commands").splitlines()[0])
    assert words[:2] == ["run", "my-study"]
    monkeypatch.chdir(tmp_path)
    _, answer, said = prunescope(*words)
    assert f"{answer.strip()} …" == ui.answer("a")
    assert ui.find("#lesion-a").text_content() in said

    with ui.page.expect_download() as download:
        ui.page.get_by_role("link", name="a-carve.json").click()
    download.value.save_as(record := tmp_path / "a-carve.json")
    assert "my-study" not in record.read_text()
    for given in ([], ["my-study"]):
        assert "The replay matches" in prunescope("run", *given, "--replay", record)[2]


def test_a_point_is_moved_resized_rescued_and_removed(ui):
    def drag(start, end):
        with ui.settling():
            ui.page.mouse.move(*start)
            ui.page.mouse.down()
            ui.page.mouse.move(*end, steps=3)
            ui.page.mouse.up()
        [label] = ui.state("scene.labels")
        return label["point"]

    ui.type("length", 2)
    ui.example(NODULE.title)
    ui.type("frames", 2)
    x, y = on_picture(ui, 316.5 / 512, 367.5 / 512)
    millimetres = 360 / (on_picture(ui, 1, 0)[0] - on_picture(ui, 0, 0)[0])
    left, back, up, diameter = NODULE.point
    moved = drag((x, y), (x - 40, y - 20))
    assert moved == pytest.approx(
        [left - 40 * millimetres, back - 20 * millimetres, up, diameter], abs=0.3
    )

    rim = x - 40 + diameter / 2 / millimetres + 9  # that of the dashed ring around it
    assert drag((rim, y - 20), (rim + 10, y - 20))[3] == pytest.approx(
        diameter + 20 * millimetres, abs=0.5
    )
    ui.type("diameter", 6)
    assert ui.state("scene.labels")[0]["point"] == [*moved[:3], 6]

    ui.type("budget", 3)
    ui.click("rescue-b")
    assert ui.state("sides.b.overlay.title").startswith("Blobs")
    assert ui.state("scene.slabs") == [[0, 7], [8, 15]]
    expect(ui.page.locator("#rescue-b")).to_be_hidden()
    ui.click("no-point")
    expect(ui.page.locator("#lesion-a")).to_be_hidden()


def test_the_timeline_is_the_slider_and_a_window_opens_on_a_click(ui):
    ui.type("length", 2)
    ui.example(NODULE.title)
    sampled, timeline = ui.state("scene.sampled"), ui.page.locator("#pane-a .ps-timeline")
    frames = [token["frame"] for token in ui.state("sides.a.tokens")]
    counts = Counter(frames[token] for token in ui.selection("a"))
    expect(timeline.locator(".ps-tokens span")).to_have_text([str(counts[at]) for at in sampled])
    boxes = timeline.locator(":is(.ps-lane span, abbr)").evaluate_all(
        "all => all.map((one) => one.getBoundingClientRect().toJSON())"
    )
    for one, other in combinations(boxes, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
        assert min(across, down) <= 1
    lesion, label = (
        timeline.locator(one).bounding_box() for one in (".ps-track u", ".ps-axis >> text='7'")
    )
    assert lesion["x"] + lesion["width"] / 2 == pytest.approx(
        label["x"] + label["width"] / 2, abs=1
    )

    covered = canvas_pixels(ui, "pane-a")
    ui.slide("#opacity", 0)
    x, y = (round(share * 480 / 512) for share in (316, 367))
    bare, spot = canvas_pixels(ui, "pane-a"), np.s_[y - 7 : y + 7, x - 4 : x + 10]
    assert np.array_equal(covered[spot], bare[spot]), "no mark hides the lesion"
    assert (covered != bare).mean() > 0.1

    timeline.locator(".ps-axis").get_by_text("14").click()
    assert ui.state("frame") == 14
    windows = ui.read("prunescope.shown('a').selection.depth.windows")
    timeline.locator(".ps-windows button").first.click()
    expect(ui.page.locator("#pane-a .ps-where")).to_have_text(f"Window 1 of {len(windows)}")
    expect(ui.page.locator("#side-a .ps-summary")).to_contain_text(
        f"{windows[0]['budget']} anchors"
    )
    assert ui.read("prunescope.shown('a').data.view") == "merges"
