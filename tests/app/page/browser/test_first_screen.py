"""What the default model's page shows while that model is not to be had."""

import os
import socket

import pytest
from playwright.sync_api import expect

from prunescope import assets
from prunescope.app.page.server.recordings import recording_of
from scripts.driver import Driver, serve
from tests.app.page.browser.pixels import drag_budget

pytestmark = pytest.mark.browser


def test_recorded_comparisons_show_and_scrub_behind_a_proxy_with_no_model(context, tmp_path):
    with socket.socket() as proxy:  # it is bound, but takes no connection
        proxy.bind(("127.0.0.1", 0))
        settings = {
            name: value for name, value in os.environ.items() if "proxy" not in name.lower()
        }
        settings |= {"HTTP_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        settings |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "PRUNESCOPE_MODEL": ""}
        with serve(env=settings, cwd=tmp_path) as server:
            ui = Driver(context.new_page(), server.address)
            ui.settle()
            for title in ("Coffee", "Clip", "Chest CT"):
                if title != "Coffee":
                    ui.example(title)
                recording = recording_of(next(e for e in assets.EXAMPLES if e.title == title))
                for name, side in recording.sides.items():
                    assert ui.answer(name).removesuffix(" …") == side.run.answer
                    assert ui.selection(name) == side.run.selection.kept
                    expect(ui.page.locator(f"#verdict-{name}")).to_contain_text("recorded")

            with ui.settling():
                drag_budget(ui, 30, 60)
            expect(ui.page.locator("#message")).to_contain_text("model")
            assert ui.selection("a") == recording.sides["a"].selections[59].kept
            assert ui.selection("b") == sorted(recording.sides["b"].ranking.order[:461])

            ui.open_tab("Evaluate")
            expect(ui.page.locator("#question-preview")).to_contain_text("12 questions on 5 inputs")
            with ui.settling():
                ui.page.get_by_role("button", name="What drink is in the cup?").click()
            asked = "What drink is in the cup? Answer with one word."
            expect(ui.page.locator("#question textarea")).to_have_value(asked)
            ui.page.close()
