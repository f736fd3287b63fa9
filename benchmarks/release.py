"""This tree's speed and memory against an earlier commit's, in alternation.

Each measurement is a process that runs this file on one tree's packages. So the probes may use
only what both trees have: the public interface, and the benchmarks.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from transformers import AutoTokenizer

import prunescope as ps
from benchmarks import api
from benchmarks.selection import MODEL
from scripts import chromium
from scripts.driving import Driver, serve

_HERE = Path(__file__).resolve()
_STORY = "Write a long story about this picture."
_FILLER = "It was a cold day, and the town was still asleep. "
_FILLER_TOKENS = 720  # about 800 with one tile and the question
_PARTS = ["run", "endpoint", "survey", "budget"]
_PROBE = "import json, runpy; print(json.dumps(runpy.run_path({!r})[{!r}]({!r})))"


def _peak_megabytes(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def run(model: str) -> dict[str, float]:
    assert Path(ps.__file__).resolve().is_relative_to(Path.cwd())
    inspector, found = ps.Inspector(model, device="cpu"), {}
    photo = Image.open(ps.assets.EXAMPLES[0].path).convert("RGB")

    def ticks(picture: Image.Image, question: str, **recipe: Any) -> list[float]:
        media, times = ps.load(picture), [time.perf_counter()]
        inspector.run(
            media, question, on_text=lambda _: times.append(time.perf_counter()), **recipe
        )
        return (1000 * np.diff(times)).tolist()

    tokenizer = AutoTokenizer.from_pretrained(model)
    filler = _FILLER * (10 * _FILLER_TOKENS // len(tokenizer.encode(10 * _FILLER)))
    for name, question in (("short", _STORY), ("long", filler + _STORY)):
        _, *later = ticks(photo, question, method="none", tiles=1, max_new_tokens=32)
        found[f"Decoding after a {name} prompt, ms a token"] = median(later)
    budgets = {"none": None, "dive": 0.2, "fastv": 0.2, "focus": 0.3}
    for turn, (method, budget) in enumerate(budgets.items(), 1):
        # Turned, so that no tile's encoding is cached.
        first, *_ = ticks(
            photo.rotate(turn), _STORY, method=method, budget=budget, max_new_tokens=1
        )
        found[f"First token, {f'{method} at {budget:.0%}' if budget else 'unpruned'}, ms"] = first
    return found | {"Peak memory of the runs, MB": _peak_megabytes(resource.RUSAGE_SELF)}


def endpoint(model: str) -> dict[str, float]:
    flags = [f"--model={model}", "--device=cpu", "--method=dive", "--budget=25%", "--tiles=1"]
    # ruff: noqa: SLF001 (earlier commits have only these names)
    chance, pool = random.Random(0), [api._picture(number) for number in range(4)]
    kinds = chance.choices(list(api._KINDS), list(api._KINDS.values()), k=2 * api._CLIENTS)
    calls = [api._call(n, kind, chance.choices(pool, k=2)) for n, kind in enumerate(kinds)]
    warm_up = [api._call(-1, "picture", [picture]) for picture in pool]
    outcome = api._measure(flags, warm_up, calls, api._CLIENTS)
    for kind, reply in zip(kinds, outcome.replies, strict=True):
        if kind in api._ANSWERED and reply.startswith("Error "):  # which would count as fast
            raise RuntimeError(reply)
    return {
        "Endpoint, answers a second": outcome.per_second,
        "Endpoint, answers a CPU second": outcome.per_cpu_second,
        "Peak memory of the endpoint, MB": _peak_megabytes(resource.RUSAGE_CHILDREN),
    }


def survey(model: str) -> dict[str, float]:
    with sync_playwright() as tool:
        page = chromium.launch(tool).new_page(viewport={"width": 1440, "height": 900})
        with serve(f"--model={model}", "--device=cpu") as server:
            ui = Driver(page, server.address)
            page.wait_for_function("() => prunescope.shown('a') && prunescope.shown('b')")
            server.wait_for("Loaded")
            ui.click("ask")  # which encodes the photo
            start = time.perf_counter()
            with ui.settling(900):
                ui.open_tab("All methods")
            return {"All methods, s": time.perf_counter() - start}


def _json_from(tree: Path, *arguments: str) -> Any:
    # Ahead of the installed package, in the endpoint's process too.
    env = os.environ | {"PYTHONPATH": str(tree)}
    return json.loads(subprocess.check_output([sys.executable, *arguments], cwd=tree, env=env))


def _compare(part: str, earlier: Path, model: str, repeats: int) -> None:
    from benchmarks.measuring import spread  # here, as an earlier tree has no such module

    found: dict[Path, list[dict[str, float]]] = {_HERE.parents[1]: [], earlier: []}
    for number in range(repeats):
        for tree in list(found)[:: -1 if number % 2 else 1]:  # so that neither is always first
            found[tree].append(_json_from(tree, "-c", _PROBE.format(str(_HERE), part, model)))
    for name in found[earlier][0]:
        now, then = ([one[name] for one in rounds] for rounds in found.values())
        ratios = spread([a / b for a, b in zip(now, then, strict=True)], 2)
        print(f"{name}: {ratios} times, {median(now):.2f} against {median(then):.2f}", flush=True)


def _new_budget(model: str, repeats: int) -> None:
    from benchmarks.measuring import spread

    flags = [f"--model={model}", "--device=cpu", f"--repeats={repeats}", "--max-new-tokens=2"]
    bench = _json_from(_HERE.parents[1], "-m", "prunescope", "bench", "--json", *flags)
    [own] = (row for row in bench["ours"] if row["name"].endswith("a change of budget"))
    ratios = np.divide(bench["stock"]["first_token_ms"], own["first_token_ms"]).tolist()
    print(f"First token of a new budget, in this tree: {spread(ratios)} times sooner than stock")


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), _PARTS
    parser.add_argument("commit")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    model = str(Path(options.model).resolve()) if Path(options.model).is_dir() else options.model
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=_HERE.parents[1])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        print(f"This tree over {options.commit}, as the median (and range):", flush=True)
        for part in options.parts:
            if part == "budget":
                _new_budget(model, options.repeats)
            else:
                _compare(part, Path(folder), model, options.repeats)


if __name__ == "__main__":
    main()
