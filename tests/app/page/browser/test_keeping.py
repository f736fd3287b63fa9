"""Nothing is lost: painting, a reload, a dropped connection and the history."""

import pytest
from playwright.sync_api import expect

from tests.app.page.browser.gated import LONG_ANSWER
from tests.app.page.browser.pixels import drag_budget, drawn_as_kept, token_position

pytestmark = pytest.mark.browser


def press(ui, name):
    ui.page.locator("#side-a").get_by_role("button", name=name, exact=True).click()
    ui.settle()


def paint(ui, token):
    with ui.settling():
        ui.page.click("#pane-a .ps-stage", position=token_position(ui, "pane-a", token))
    ui.page.mouse.move(0, 0)


def test_painting_asks_again_and_can_be_undone_and_cleared(ui, one_tile):
    kept = set(one_tile("dive", 0.2).selection.kept)
    press(ui, "Paint")
    paint(ui, 27)
    assert drawn_as_kept(ui, "pane-a") == sorted(kept ^ {27})
    with ui.settling():
        for key in ("ArrowRight", "ArrowDown", "Space"):
            ui.page.keyboard.press(key)
    run = one_tile("manual", None, set={"tokens": str(sorted(kept ^ {27, 8}))})
    assert ui.answer("a") == f"{run.answer} …"
    ui.reload()
    for action, left in [
        ("Clear", set()),
        ("Undo", kept ^ {27, 8}),
        ("Undo", kept ^ {27}),
        ("Undo", kept),
    ]:
        with ui.settling():
            press(ui, action)
        assert ui.selection("a") == sorted(left)
    assert ui.find("#method-a").input_value() == "dive"


def test_a_stroke_outlasts_stop(ui, one_tile, gate):
    kept = set(one_tile("dive", 0.2).selection.kept)
    gate.unlink()
    ui.type("length", LONG_ANSWER)
    press(ui, "Paint")
    gate.touch()
    ui.page.click("#pane-a .ps-stage", position=token_position(ui, "pane-a", 27))
    expect(ui.page.locator("#verdict-a")).to_be_empty()
    ui.click("stop")
    gate.unlink()
    ui.page.get_by_title("Close").click()
    ui.page.mouse.move(0, 0)
    assert drawn_as_kept(ui, "pane-a") == sorted(kept ^ {27})
    paint(ui, 45)
    assert ui.selection("a") == sorted(kept ^ {27, 45})


def test_a_reload_returns_to_the_same_screen_frame_view_and_lesion(ui):
    def place():
        parts = "frame", "lesion", "zoom", "outline"
        tab = ui.text("#details [role=tab][aria-selected=true]")
        return [*map(ui.state, parts), ui.read("prunescope.shown('b').data.view"), tab]

    ui.example("CT with labels")
    opening = place()
    ui.page.get_by_title("Next label").click()
    ui.page.uncheck("#seen-only")
    ui.slide("#frame", 3)
    ui.page.get_by_title("Zoom in").first.click()
    ui.page.select_option("#outline", "none")
    ui.show("b", "What the model saw")
    ui.open_tab("Retained slices")
    before = place()
    assert [now for now, then in zip(before, opening, strict=True) if now == then] == []
    ui.open_tab("Routes")
    ui.page.select_option("#load-into", "b")
    ui.page.click("#routes-panel .ps-collapse")
    ui.settle()
    ui.reload()
    expect(ui.page.locator("#load-into")).to_have_value("b")
    expect(ui.page.locator("#load-into")).to_be_hidden()
    ui.open_tab("Inspect")
    ui.settle(shown="#pane-b")
    assert place() == before


def test_painted_tokens_and_all_else_outlast_a_budget_a_view_and_a_reload(ui, one_tile):
    def on_screen():
        controls = ["#question textarea", "#budget [type=number]", "#method-b", "#tiles select"]
        answers = [ui.answer(side) for side in ("a", "b", "unpruned")]
        return [*(ui.find(one).input_value() for one in controls), *answers, ui.text("#about")]

    painted = sorted(set(one_tile("dive", 0.2).selection.kept) ^ {27})
    press(ui, "Paint")
    paint(ui, 27)
    ui.choose("method-b", "random")
    ui.type("budget", 45)
    press(ui, "Paint")
    ui.show("a", "What the model saw")
    assert drawn_as_kept(ui, "pane-a") == painted
    ui.page.fill("#question textarea", "Not asked yet")
    before = on_screen()
    ui.reload()
    assert on_screen() == before
    assert drawn_as_kept(ui, "pane-a") == painted

    ui.example("Cat")
    expect(ui.page.locator("#message")).to_contain_text("painted on side A were for the last input")
    assert ui.find("#method-b").input_value() == "random"
    ui.page.click("#history summary")
    with ui.settling():
        ui.page.get_by_role("button", name="At 45%: Manual against Random").click()
    assert on_screen()[1:] == before[1:]
    assert drawn_as_kept(ui, "pane-a") == painted


def test_a_change_made_with_no_connection_is_run_when_it_returns(ui, one_tile):
    ui.page.route("**/prunescope/**", lambda route: route.abort())
    drag_budget(ui, 40)
    expect(ui.page.locator("#status")).to_contain_text("does not answer")
    ui.page.unroute_all()
    ui.settle()
    run = one_tile("mpm", 0.4)
    assert ui.answer("b") == f"{run.answer} …"
    assert ui.selection("b") == run.selection.kept


def test_a_run_goes_on_after_a_reload(ui, one_tile, gate):
    length = LONG_ANSWER + 1  # or the server may have the answer from another test
    ui.page.click("#options summary")
    ui.page.fill("#length input", str(length))
    expect(ui.page.locator("#verdict-a")).to_be_empty()
    ui.page.reload()
    expect(ui.page.locator("#stop")).to_be_enabled()
    gate.unlink()
    assert ui.answer("a") == f"{one_tile('dive', 0.2, max_new_tokens=length).answer} …"


def test_a_duplicated_tab_gets_a_session_of_its_own(ui, one_tile):
    with ui.page.expect_popup() as opened:
        ui.page.evaluate("window.open(location.href)")  # it copies the storage, as Duplicate does
    expect(opened.value.locator("#about")).to_contain_text("coffee.png")
    opened.value.close()
