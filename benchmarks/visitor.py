"""A tab of the page without a browser: it sends Gradio the requests that a browser would."""

import json
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx


class Visitor:
    def __init__(self, address: str) -> None:
        self._open = ExitStack()
        self._http = self._open.enter_context(
            httpx.Client(base_url=address, timeout=120, trust_env=False)
        )
        self._tab = secrets.token_hex(8)
        config = self._http.get("config").json()
        self._events = config["dependencies"]
        parts = config["components"]
        self._ids = {part["props"].get("elem_id"): part["id"] for part in parts}
        self._values = {part["id"]: part["props"].get("value") for part in parts}
        self._open.enter_context(self._http.stream("GET", f"gradio_api/heartbeat/{self._tab}"))

    def close(self) -> None:
        self._open.close()

    def __getitem__(self, element: str) -> Any:
        return self._values[self._ids[element]]

    def __setitem__(self, element: str, value: object) -> None:
        self._values[self._ids[element]] = value

    def upload(self, path: Path) -> None:
        sent = self._http.post("gradio_api/upload", files={"files": (path.name, path.read_bytes())})
        meta = {"_type": "gradio.FileData"}
        self["upload"] = [{"path": sent.json()[0], "orig_name": path.name, "meta": meta}]
        self.trigger("upload", "upload")

    def trigger(self, element: str, name: str = "click") -> None:
        target = [self._ids[element], name]
        self._send(next(e for e in self._events if e["backend_fn"] and target in e["targets"]))

    def wait_until_idle(self) -> None:
        [follow] = [event for event in self._events if self._ids["status"] in event["outputs"]]
        self._send(follow)
        self._send(follow)  # a stream's first message is whole; the rest are differences

    def _send(self, event: dict[str, Any]) -> None:
        data = [self._values[part] for part in event["inputs"]]
        request = {"data": data, "fn_index": event["id"], "session_hash": self._tab}
        self._http.post("gradio_api/queue/join", json=request).raise_for_status()
        with self._http.stream("GET", f"gradio_api/queue/data?session_hash={self._tab}") as stream:
            messages = [json.loads(line[5:]) for line in stream.iter_lines() if line]
        results = [message for message in messages if "output" in message]
        if not all(result["success"] for result in results):
            raise RuntimeError(f"The server failed: {results[-1]}")
        for part, value in zip(event["outputs"], results[0]["output"]["data"], strict=True):
            if isinstance(value, dict) and value.get("__type__") == "update":
                value = value.get("value", self._values[part])
            self._values[part] = value
