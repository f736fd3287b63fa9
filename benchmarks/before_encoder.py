"""Cuts before the encoder and the Fast presets, each beside stock `generate` and a smaller input.

Run it as ``python -m benchmarks.before_encoder DIR [CASE ...]``. `detail_questions` writes DIR.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from textwrap import wrap

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from benchmarks.measuring import spread
from benchmarks.selection import MODEL
from prunescope import assets
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.media import load
from prunescope.studies.bench import time_run, time_stock

_ROUNDS, _ANSWER_TOKENS = 3, 16
_WORD = "What word is written in the image?"
_FAST, _PIXELPRUNE = Recipe(fast=True), Recipe(method="pixelprune")


def page() -> Image.Image:
    """A4 at 150 dpi, with margins of an inch, and two thirds filled with 11-point text."""
    image, licence = Image.new("RGB", (1240, 1754), "white"), Path(__file__).parents[1] / "LICENSE"
    lines = wrap(" ".join(licence.read_text(encoding="utf-8").split()), 78)[:30]
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 23)
    ImageDraw.Draw(image).multiline_text((150, 150), "\n".join(lines), "black", font, spacing=10)
    return image


def cases(folder: Path) -> dict[str, tuple[Request, list[Recipe]]]:
    sign, scan = load(folder / "test-0.png"), load(assets.FOLDER / "chest_ct.nii.gz")
    photo, clip = load(assets.EXAMPLES[0].path), load(assets.FOLDER / "cockatoo.mp4")
    return {
        "5 tiles": (Request(sign, _WORD, Recipe()), [Recipe(method="focus", budget=128), _FAST]),
        "photo": (Request(photo, "What is in the cup?", Recipe()), [_FAST]),
        "page": (Request(load(page()), "What is this page?", Recipe(tiles=3)), [_PIXELPRUNE]),
        "scan": (Request(scan, assets.PLAIN_QUESTION, Recipe()), [_PIXELPRUNE, _FAST]),
        "clip": (Request(clip, "What happens in this video?", Recipe()), [_FAST]),
    }


def measure(engine: Engine, request: Request, recipes: list[Recipe]) -> None:
    def under(recipe: Recipe, tokens: int) -> Request:
        complete = request.recipe.override(**recipe.to_dict()).override(max_new_tokens=tokens)
        return replace(request, recipe=complete)

    unpruned, rows = engine.start(under(Recipe(), _ANSWER_TOKENS)), {}
    for recipe in recipes:
        asked = under(recipe, _ANSWER_TOKENS)
        for one in filter(None, (asked, engine.start(asked).rival())):
            run = (own := engine.start(one)).record()
            name = f"{run.recipe.method} + {run.recipe.encoder}, {run.tokens.kept} kept"
            kl = own.divergence_from(unpruned).mean_kl
            rows[f"{name}, {run.tokens.encoded} of {run.tokens.total} encoded, KL {kl:.3f}"] = one
    ratios = defaultdict(list)
    for _ in range(_ROUNDS):
        stock = time_stock(engine.with_empty_cache(), under(Recipe(), 1), Monitor())
        for name, one in rows.items():
            own_time = time_run(engine.with_empty_cache(), under(one.recipe, 1), Monitor())
            ratios[name].append(stock.first_token_ms / own_time.first_token_ms)
    for name, found in ratios.items():
        print(f"  {name}: {spread(found, 2)} times", flush=True)


def main(folder: Path, wanted: list[str]) -> None:
    engine = Engine.open(MODEL, "cpu")
    print(engine.model.hardware)
    for name, (request, recipes) in cases(folder).items():
        if name in (wanted or [name]):
            print(name, flush=True)
            measure(engine.with_empty_cache(), request, recipes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
