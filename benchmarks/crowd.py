"""Eight visitors send 200 mixed requests to a server of this benchmark's own.

The model is a tiny random one, whose answer changes with every question. So an answer that reached
the wrong visitor would differ from what the Python API gives for the same request.
"""

import html
import os
import random
import re
import secrets
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image

import prunescope as ps
from prunescope import assets
from prunescope.viewers.reports.wording import shown_answer
from scripts.driving import serve
from scripts.tiny import save_tiny

_VISITORS, _REQUESTS, _LENGTH = 8, 200, 12
_ACTIONS = {"ask": 6, "bad file": 2, "stop": 1, "close the tab": 1}
_CACHE_BYTES = 40_000_000  # small enough to fill early in the run


@dataclass(frozen=True)
class Request:
    action: str
    path: Path
    question: str
    method: str
    percent: int


def _plan(folder: Path) -> list[Request]:
    chance, scan = random.Random(0), assets.FOLDER / "chest_ct.nii.gz"
    requests = []
    for number in range(_REQUESTS):
        [action] = chance.choices(list(_ACTIONS), list(_ACTIONS.values()))
        own = folder / f"{number}.png"
        path = chance.choice([own, own, scan, assets.FOLDER / "cockatoo.mp4"])
        Image.fromarray(
            np.random.default_rng(number).integers(256, size=(300, 400), dtype="u1")
        ).save(own)
        if action == "bad file":
            own.write_bytes(path.read_bytes()[: chance.choice([0, 10, 5000])])
            path = own
        method = chance.choice(["dive", "carve", "mpm", "random"])
        requests.append(Request(action, path, f"Number {number}?", method, chance.randint(5, 90)))
    return requests


def _visit(address: str, requests: list[Request], memory: list[int], pid: int) -> list[str]:
    """What the page showed after each request: an answer, a message, or the input's name."""
    tab, shown = Visitor(address), []
    for request in requests:
        tab.upload(request.path)
        if request.action != "bad file":
            changes = {"question": request.question, "percent": request.percent}
            length = _LENGTH if request.action == "ask" else 500
            tab.post(
                "run/compare",
                {**changes, "max_new_tokens": length, "a": {"method": request.method}},
            )
        if request.action == "stop":
            tab.post("stop", {})
        if request.action == "close the tab":
            tab.close()
            tab = Visitor(address)
        message = tab.state["message"]
        tab.wait_until_idle()
        answer = html.unescape(re.sub("</?mark>", "", tab.state["sides"]["a"]["answer"]))
        said = message["text"] if message else tab.state["input"]["name"]
        shown.append(answer if request.action == "ask" else said)
        memory.append(psutil.Process(pid).memory_info().rss)
    tab.close()
    return shown


def _as_expected(request: Request, shown: str, inspector: ps.Inspector) -> bool:
    match request.action:
        case "ask":
            run = inspector.run(
                request.path,
                request.question,
                method=request.method,
                budget=request.percent / 100,
                max_new_tokens=_LENGTH,
            )
            return shown == shown_answer(run)
        case "bad file":
            return repr(request.path.name) in shown
        case "stop":
            return "Stopped" in shown
        case _:
            return shown == assets.EXAMPLES[0].file


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, requests = save_tiny("smolvlm", folder / "model"), _plan(folder)
        shares = [requests[visitor::_VISITORS] for visitor in range(_VISITORS)]
        settings = {"PRUNESCOPE_CACHE_BYTES": str(_CACHE_BYTES), "GRADIO_TEMP_DIR": f"{name}/up"}
        memory: list[int] = []
        with (
            serve("--model", str(model), "--device", "cpu", env=os.environ | settings) as server,
            ThreadPoolExecutor(_VISITORS) as pool,
        ):
            server.wait_for("Loaded")
            start = time.perf_counter()
            shown = list(
                pool.map(lambda own: _visit(server.address, own, memory, server.pid), shares)
            )
            print(f"{len(memory)} requests in {time.perf_counter() - start:.0f} s")
            print("Tracebacks in the log:", server.log.read_text().count("Traceback"))
        print("Files left:", sum(path.is_file() for path in (folder / "up").rglob("*")))
        inspector = ps.Inspector(model, device="cpu")
        outcomes = Counter(
            (request.action, _as_expected(request, text, inspector))
            for own, texts in zip(shares, shown, strict=True)
            for request, text in zip(own, texts, strict=True)
        )
    for action in _ACTIONS:
        print(f"{action}: {outcomes[action, True]} as expected, {outcomes[action, False]} not")
    fifths = [round(np.median(part) / 1e6) for part in np.array_split(memory, 5)]
    print(f"The server's median memory in each fifth of the run, in MB: {fifths}")


if __name__ == "__main__":
    main()


class Visitor:
    """A tab of the page without a browser: it sends the requests that a browser would."""

    def __init__(self, address: str) -> None:
        headers = {"X-Visit": secrets.token_hex(16)}
        self._http = httpx.Client(base_url=address, headers=headers, timeout=120, trust_env=False)
        self.state: dict[str, Any] = self._http.get("prunescope/state").json()

    def close(self) -> None:
        self._http.post("prunescope/leave", json={}).raise_for_status()
        self._http.close()

    def post(self, action: str, body: object) -> None:
        self.state = self._http.post(f"prunescope/{action}", json=body).raise_for_status().json()

    def upload(self, path: Path) -> None:
        sent = self._http.post("gradio_api/upload", files={"files": (path.name, path.read_bytes())})
        self.post("input", [{"path": sent.json()[0], "orig_name": path.name}])

    def wait_until_idle(self) -> None:
        while self.state["status"]["busy"]:
            known = {"after": self.state["version"], "activity": self.state["activity"]}
            self.state = self._http.get("prunescope/state", params=known).json()
