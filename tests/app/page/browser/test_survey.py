"""The All methods screen."""

import pytest
from playwright.sync_api import expect

from prunescope.methods.framework.registry import built_in_methods

pytestmark = pytest.mark.browser


def test_every_suited_method_is_shown_sorted_and_can_be_sent_to_a_side(ui, one_tile):
    def card(method):
        return ui.page.locator(f"#survey [data-method={method}]")

    def column(selector):
        return ui.find(f"#survey article {selector}").all_text_contents()

    with ui.settling():
        ui.page.get_by_role("tab", name="All methods").click()
    suited = {name for name, method in built_in_methods().items() if "image" in method.suits}
    shown = ui.find("#survey article").evaluate_all("all => all.map(a => a.dataset.method)")
    assert set(shown) == suited - {"manual"} | {"outlier"}
    for method in ("divprune", "carve", "none"):
        expect(card(method)).to_contain_text(one_tile(method, 0.2).answer)
    expect(card("focus")).to_contain_text("overview tile")
    expect(ui.page.locator("#survey [data-mark=control] header b")).to_have_count(4)

    expect(card("pixelprune")).to_contain_text("kept every token")
    flagged = [bool(text) for text in column(".ps-thumbnail:has(+ * .ps-figures) .ps-excess")]
    assert flagged == sorted(flagged)

    def kls():
        return [
            float(text) for text in column(".ps-figures :nth-child(2) b")[: flagged.index(True)]
        ]

    rising = kls()
    assert rising == sorted(rising) != rising[::-1]
    ui.page.get_by_title("Sort by KL").click()
    assert kls() == rising[::-1]
    ui.page.get_by_title("Sort by Method").click()
    assert column("header b") == sorted(column("header b"), key=str.lower)

    ui.type("survey-budget", 50)
    expect(card("divprune")).to_contain_text("32 tokens")
    with ui.settling():
        card("divprune").get_by_title("Send to side B").click()
    expect(ui.page.locator("#pane-b")).to_be_visible()
    assert ui.selection("b") == one_tile("divprune", 0.5).selection.kept
