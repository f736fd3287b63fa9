import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import getproxies, proxy_bypass

import gradio as gr
import pytest

from prunescope.app.page.server.bridge import own_address_exempt


class Refusal(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(502)


@pytest.fixture
def proxy(monkeypatch):
    """It passes nothing on, and is the only one that the environment may name."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        server.asked, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def launch_and_close(host):
    with gr.Blocks(analytics_enabled=False) as page:
        gr.Textbox()
    with closing(page):
        page.launch(server_name=host, share=False, quiet=True, prevent_thread_lock=True)


def test_gradio_alone_does_not_start_behind_a_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    with pytest.raises(Exception, match="startup-events"):
        launch_and_close("127.0.0.1")


@pytest.mark.parametrize(
    ("variable", "host"),
    [("HTTP_PROXY", "127.0.0.1"), ("http_proxy", "localhost"), ("ALL_PROXY", "127.0.0.1")],
)
def test_the_page_starts_behind_a_proxy(proxy, monkeypatch, variable, host):
    monkeypatch.setenv(variable, proxy.address)
    with own_address_exempt(host):
        launch_and_close(host)
    assert proxy.asked == []
    assert "no" not in getproxies()


def test_other_hosts_keep_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    with own_address_exempt("127.0.0.1"):
        assert getproxies()["http"] == proxy.address
        assert not proxy_bypass("models.invalid")


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
def test_the_users_exemptions_stay(proxy, monkeypatch, variable):
    monkeypatch.setenv(variable, "mirror.invalid,.lab.invalid")
    before = dict(os.environ)
    with own_address_exempt("[::1]"):
        assert {"mirror.invalid", ".lab.invalid", "::1"} <= set(getproxies()["no"].split(","))
    assert os.environ == before
