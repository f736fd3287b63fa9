"""What the panes draw, against the Selection that the Python API gives."""

import numpy as np
import pytest
from playwright.sync_api import expect

import prunescope as ps
from prunescope.engine import Request
from tests.app.page.browser.pixels import (
    drag_budget,
    drawn_as_kept,
    red_clip,
    red_noise,
    token_colours,
    token_points,
    token_position,
)
from tests.samples import COFFEE, write_picture

pytestmark = pytest.mark.browser

QUESTION = "What is shown?"


def step_to(ui, pane, step):
    ui.slide(f"#{pane.replace('pane', 'side')} .ps-stepper input", step)


def test_drawn_pixels_match_the_selection(ui, one_tile):
    assert drawn_as_kept(ui, "pane-a") == one_tile("dive", 0.2).selection.kept
    ui.show("a", "What the model saw")
    blank = np.flatnonzero((token_colours(ui, "pane-a") == 128).all(axis=1)).tolist()
    assert blank == [t for t, to in enumerate(one_tile("dive", 0.2).selection.owner) if to < 0]

    ui.choose("method-b", "carve")
    selection, red = one_tile("carve", 0.2).selection, token_colours(ui, "pane-b")[:, 0]
    assert drawn_as_kept(ui, "pane-b") == selection.kept
    assert np.flatnonzero(red < 100).tolist() == [
        t for t, to in enumerate(selection.owner) if to < 0
    ]


def test_a_nested_method_follows_the_slider_with_no_request(ui, one_tile):
    ui.choose("method-b", "random")
    with ui.cut_off():
        drag_budget(ui, 25, 30, 40, 55)
        assert drawn_as_kept(ui, "pane-a") == one_tile("dive", 0.55).selection.kept
        assert drawn_as_kept(ui, "pane-b") == one_tile("random", 0.55).selection.kept
        assert not [url for url in ui.requests if "percent=" in url]
        expect(ui.page.locator("#answer-a")).to_have_css("opacity", "0.4")


def test_a_fast_drag_ends_on_the_right_picture_and_answer(ui, one_tile):
    ui.choose("method-b", "uniform")
    for last in (37, 8):
        with ui.settling():
            drag_budget(ui, *range(90, 10, -7), 99, 3, 64, last)
        for side, method in (("a", "dive"), ("b", "uniform")):
            run = one_tile(method, last / 100)
            assert drawn_as_kept(ui, f"pane-{side}") == run.selection.kept
            assert ui.answer(side) == f"{run.answer} …"
    expect(ui.page.locator("#answer-a")).to_have_css("opacity", "1")


def test_focus_scrubs_in_the_browser_and_stands_beside_fewer_tiles(ui, tiny):
    ui.choose("method-a", "focus")
    expect(ui.page.locator("#pane-a .ps-legend").first).to_contain_text("encoded above 64 tokens")
    with ui.cut_off():
        drag_budget(ui, 25, 50)
        run = tiny.run(COFFEE, QUESTION, method="focus", budget=0.5)
        assert ui.selection("a") == run.selection.kept
        assert ui.selection("a", "unencoded") == run.selection.never_encoded
        expect(ui.page.locator("#pane-a .ps-legend").first).to_contain_text("never encodedglance")
    ui.settle()
    ui.choose("method-a", "dive")
    ui.type("budget", 20)
    ui.type("encoder-a", "focus")
    expect(ui.page.locator("#verdict-a")).to_contain_text("64 of 320 tokens, 128 encoded")
    fewer = tiny.run(COFFEE, QUESTION, tiles=1).answer
    expect(ui.page.locator("#verdict-a .ps-rival")).to_contain_text(
        "Fewer tiles instead (64 tokens)"
    )
    assert ui.find("#verdict-a .ps-rival").get_attribute("title") == f"{fewer} …"


def test_never_encoded_is_drawn_apart_from_dropped(ui, one_tile, tiny, tmp_path):
    pixels = red_noise()[0]
    pixels[48:] = 255, 0, 0
    ui.upload(path := write_picture(tmp_path / "half.png", pixels))
    ui.choose("method-b", "pixelprune")
    ui.type("encoder-a", "pixelprune")
    for pane, keywords in {"a": {"encoder": "pixelprune"}, "b": {"method": "pixelprune"}}.items():
        chosen = tiny.run(path, QUESTION, tiles=1, budget=0.2, **keywords).selection
        red, _, blue = token_colours(ui, f"pane-{pane}").T
        assert drawn_as_kept(ui, f"pane-{pane}") == chosen.kept
        assert np.flatnonzero((blue > 70) & (red < 200)).tolist() == chosen.never_encoded != []


def test_the_replay_and_the_heat_map_follow_the_picks(ui, one_tile, tiny, tmp_path):
    order = one_tile("dive", 0.2).selection.order
    step_to(ui, "pane-a", 4)
    assert set(drawn_as_kept(ui, "pane-a")) >= set(order[:4])
    assert ui.selection("a") == sorted(order[:4])
    request = Request(ps.load(tmp_path / "red.png"), QUESTION, ps.Recipe(method="dive", tiles=1))
    residuals = tiny._engine.start(request).ranking().residuals
    fall, left = np.delete(residuals[3] - residuals[4], order[:4]), residuals[1]
    pixels, ys, xs = token_points(ui, "pane-a", 0.9, 0.13)  # clear of the lines between centres
    assert np.delete(pixels[ys, xs, 2], order[:4]).argmax() == fall.argmax()
    expect(ui.page.locator("#side-a .ps-summary")).to_contain_text("Pick 4 explains away")

    ui.show("a", "Residual evidence")
    step_to(ui, "pane-a", 1)
    green = token_colours(ui, "pane-a")[:, 1]  # which rises all along the ramp
    assert np.corrcoef(green, left)[0, 1] > 0.97
    step_to(ui, "pane-a", 11)
    ui.page.get_by_role("button", name="Replay").first.click()
    expect(ui.page.locator("#side-a .ps-stepper output")).to_have_text("Pick 13 of 13")
    ui.open_tab("Picks")
    expect(ui.page.locator("#picks .scatterlayer .trace")).to_have_count(2)


def test_hovering_lights_a_whole_group_and_a_click_describes_a_token(ui, one_tile):
    selection = one_tile("mpm", 0.2).selection
    token = selection.merged[0]
    group = [t for t, owner in enumerate(selection.owner) if owner == selection.owner[token]]
    position, before = token_position(ui, "pane-b", token), token_colours(ui, "pane-b")
    hues = before - before.min(axis=1, keepdims=True)  # the picture under them is grey
    assert np.flatnonzero(np.abs(hues - hues[token]).max(axis=1) <= 1).tolist() == group
    assert len({tuple(before[member]) for member in group}) > 1, "the picture shows through"

    def greens():
        """At two places in each token, as a line to the representative may cross one."""
        places = (token_points(ui, "pane-b", across, 0.8) for across in (0.2, 0.72))
        return np.array([pixels[ys, xs, 1] for pixels, ys, xs in places], int)

    unlit = greens()
    ui.page.hover("#pane-b .ps-stage", position=position)
    assert np.flatnonzero((greens() > unlit).all(axis=0)).tolist() == group
    ui.page.click("#pane-b .ps-stage", position=position)
    card = ui.page.locator("#pane-b .ps-card")
    expect(card).to_contain_text(f"Token {token}: merged")
    expect(card).to_contain_text(f"{len(group)} tokens")


def test_the_encoder_merge_map_steps_through_its_stages(ui, one_tile):
    ui.type("encoder-a", "mpm")
    ui.show("a", "Encoder merges")
    stages = one_tile("dive", 0.2, encoder="mpm").patch_merges.owners[0]
    legend = ui.page.locator("#pane-a .ps-legend").first
    expect(legend).to_contain_text(f"{len(set(stages[1]))} of 256 patches from block 5")
    step_to(ui, "pane-a", 1)
    expect(legend).to_contain_text(f"{len(set(stages[0]))} of 256 patches from block 2")


def test_knobs_questions_and_matching_reach_their_side(ui, one_tile):
    ui.page.click("#knobs-a summary")
    expect(ui.page.locator("#knobs-a .ps-about a")).to_have_attribute(
        "href", "https://arxiv.org/abs/2608.04496"
    )
    ui.type("a-layer", 1)
    assert drawn_as_kept(ui, "pane-a") == one_tile("dive", 0.2, set={"layer": 1}).selection.kept

    ui.type("budget", 50)
    ui.choose("match", "layer-average")
    assert "21 of 64 tokens, 32 on average" in ui.text("#verdict-a")
    assert ui.text("#budget-readout") == "%: A keeps 21, B keeps 32 of 64"
    before = ui.answer("a"), ui.answer("b")
    ui.type("question-b", "Something else entirely?")
    expect(ui.page.locator(".ps-unpruned b")).to_have_text(["Unpruned A", "Unpruned B"])
    assert ui.answer("a") == before[0]
    assert ui.answer("b") != before[1]


def test_the_difference_and_the_curve(ui, one_tile):
    a, b = (set(one_tile(method, 0.2).selection.kept) for method in ("dive", "mpm"))
    ui.open_tab("Difference")
    expect(ui.page.locator("#difference")).to_contain_text(f"Both keep {len(a & b)}.")
    expect(ui.page.locator("#difference")).to_contain_text(f"{13 * 13 / 64:.1f} on average")
    expect(ui.page.locator("#words mark").first).to_be_visible()

    ui.open_tab("Budget curve")
    ui.click("trace")
    points = ui.page.locator("#curve figure").first.locator(".scatterlayer .point")
    expect(points).to_have_count(18)
    with ui.settling():
        points.nth(7).click(force=True)  # Plotly's own layer lies over it, and takes the click
    assert drawn_as_kept(ui, "pane-a") == one_tile("dive", 0.75).selection.kept


def test_frames_scroll_in_both_panes_by_slider_wheel_keys_and_timeline(ui, tiny, tmp_path):
    ui.upload(path := red_clip(tmp_path))
    ui.choose("method-b", "random")
    runs = [tiny.run(path, QUESTION, method=method, budget=0.2) for method in ("dive", "random")]

    def assert_both_show(frame):
        expect(ui.page.locator("#frame-readout")).to_have_text(f"0:0{frame / 10:g} of 0:00.2")
        ui.page.mouse.move(0, 0)
        for pane, run in zip(("pane-a", "pane-b"), runs, strict=True):
            assert drawn_as_kept(ui, pane) == [
                t % 64 for t in run.selection.kept if t // 64 == frame
            ]

    ui.slide("#frame", 2)
    assert_both_show(2)
    ui.page.press("#pane-b .ps-stage", "ArrowLeft")
    assert_both_show(1)
    ui.page.hover("#pane-a .ps-stage")
    ui.page.mouse.wheel(0, -120)
    assert_both_show(0)
    ui.page.click("#pane-a .ps-track")
    assert_both_show(1)
    ui.page.get_by_label("Play", exact=True).click()
    ui.page.wait_for_function("() => prunescope.state.frame === 0")
