"""llama.cpp and prunescope in turn, on the same model, picture, threads and precision.

docs/results.md says how to get the build and the GGUF files.
"""

import argparse
import re
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from PIL import Image

from benchmarks.measuring import milliseconds, spread
from benchmarks.selection import MODEL
from prunescope import assets
from prunescope.core.matmul import linear
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.media import load

_STORY, _ANSWER_TOKENS = "Write a long story about this picture.", 48
_TILES = 4  # a side, which the GGUF fixes at the checkpoint's own size
_PICTURES = {"17 tiles": (2048, 2048), "5 tiles": (2048, 512)}
_FOCUS = Recipe(method="focus", budget=384, max_new_tokens=1)


class Times(NamedTuple):
    """The stages' times, in milliseconds."""

    first_token: float
    encoder: float
    later_token: float


def theirs(options: argparse.Namespace, picture: Path, prompt_tokens: int) -> Times:
    """llama.cpp's times by its own clock, which leaves out loading and preparing the picture."""
    command = [
        *(options.build / "bin" / "llama-mtmd-cli", "-m", options.gguf, "--mmproj", options.mmproj),
        *("--image", picture, "-p", _STORY, "-n", _ANSWER_TOKENS, "-t", torch.get_num_threads()),
        *("--temp", 0, "--ignore-eos", "--perf", "--no-mmproj-offload", "-ngl", 0, "-lv", 4),
    ]
    log = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stderr
    [(first_token, tokens)] = re.findall(r"prompt eval time = +([\d.]+) ms / +(\d+) tokens", log)
    [later_token] = re.findall(r" runs +\( *([\d.]+) ms per token", log)
    if abs(int(tokens) - prompt_tokens) > 32:
        raise RuntimeError(f"Its prompt has {tokens} tokens and ours {prompt_tokens}. Same model?")
    encoder = sum(map(float, re.findall(r"encoding done in (\d+) ms", log)))
    return Times(float(first_token), encoder, float(later_token))


def bare_products(engine: Engine, flops: int) -> float:
    """The milliseconds that so much arithmetic takes as plain matrix products."""
    rows, weight = (
        torch.randn(size, 768, dtype=engine.family.model.dtype) for size in (1024, 3072)
    )
    best = min(milliseconds(lambda: linear(rows, weight)) for _ in range(10))
    return best * flops / (2 * rows.numel() * len(weight))


def compare(engine: Engine, options: argparse.Namespace, picture: Path, *, focus: bool) -> None:
    recipe = Recipe(tiles=_TILES, max_new_tokens=_ANSWER_TOKENS)
    request, ratios = Request(load(picture), _STORY, recipe, ignore_eos=True), defaultdict(list)
    rounds: list[tuple[Times, Times]] = []
    for _ in range(options.repeats):
        run = engine.with_empty_cache().run(request)
        spent, bare = run.timings_ms, bare_products(engine, run.cost.estimated_encoder_flops)
        own = Times(spent.first_token, spent.encode, spent.decode / (_ANSWER_TOKENS - 1))
        rounds.append((own, peer := theirs(options, picture, run.tokens.total + run.tokens.text)))
        ratios["Our encoder's time over the bare products'"].append(own.encoder / bare)
        if focus:
            focused = replace(request, recipe=recipe.override(**_FOCUS.to_dict()))
            first_token = engine.with_empty_cache().run(focused).timings_ms.first_token
            ratios["Focus's speed-up over llama.cpp"].append(peer.first_token / first_token)
            ratios["Focus's speed-up over our unpruned run"].append(own.first_token / first_token)
    for at, name in enumerate(Times._fields):
        ours, others = ([one[at] for one in side] for side in zip(*rounds, strict=True))
        speed = spread([other / one for one, other in zip(ours, others, strict=True)], 2)
        print(
            f"  {name}: {speed} times its speed, {median(ours):.0f} against {median(others):.0f} ms"
        )
    for name, found in ratios.items():
        print(f"  {name}: {spread(found, 2)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="llama.cpp's build folder")
    parser.add_argument("gguf", type=Path)
    parser.add_argument("mmproj", type=Path, help="the GGUF file of the vision encoder")
    parser.add_argument("--model", default=MODEL, help="the SmolVLM2 that they were made from")
    parser.add_argument("--dtype", default="float32", help="the precision that they were made in")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    engine = Engine.open(options.model, "cpu", options.dtype)
    print(engine.model.hardware)
    with tempfile.TemporaryDirectory() as folder:
        for name, size in _PICTURES.items():
            Image.open(assets.EXAMPLES[0].path).resize(size).save(path := Path(folder) / "cup.png")
            print(name, flush=True)
            compare(engine, options, path, focus=size[0] == size[1])


if __name__ == "__main__":
    main()
