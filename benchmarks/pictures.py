"""Makes the pictures and questions of docs/results.md, from the photos in scikit-image.

Run it as ``python -m benchmarks.pictures DIR``. It is seeded, and needs no download.
"""

import json
import random
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import skimage
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps

_PHOTOS = {
    "chelsea.png": "cat",
    "coffee.png": "cup",
    "rocket.jpg": "rocket",
    "coins.png": "coin",
    "astronaut.png": "woman",
    "camera.png": "camera",
    "motorcycle_left.png": "motorcycle",
    "brick.png": None,
    "grass.png": None,
    "gravel.png": None,
    "moon.png": None,
    "hubble_deep_field.jpg": None,
}
_COLOURS = ("red", "green", "blue", "yellow", "purple", "orange")
_PHOTO, _DISC, _MARGIN = 512, 120, 6  # pixels
_SMALL_TYPE, _LARGE_TYPE = 14, 28
_PICTURES, _LARGE_PICTURES, _PER_BACKGROUND = 60, 30, 10
_WORD = "What word is written in the image?"

Row = dict[str, Any]


def card(word: str, height: int = _SMALL_TYPE) -> Image.Image:
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), height)
    size = round(font.getlength(word.upper())) + 2 * _MARGIN, height + 2 * _MARGIN
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), word.upper(), "black", font, anchor="mm")
    return image


def photo(name: str) -> Image.Image:
    return Image.open(Path(skimage.data.data_dir) / name).convert("RGB")


def collage(names: list[str], chance: random.Random) -> Image.Image:
    """A square of these photos, each cropped in a place of its own."""
    side = round(len(names) ** 0.5) * _PHOTO
    canvas = Image.new("RGB", (side, side))
    for name, (x, y) in zip(names, product(range(0, side, _PHOTO), repeat=2), strict=True):
        centre = chance.uniform(0.3, 0.7), chance.uniform(0.3, 0.7)
        bleed = chance.uniform(0, 0.08)
        canvas.paste(
            ImageOps.fit(photo(name), (_PHOTO, _PHOTO), bleed=bleed, centering=centre), (x, y)
        )
    return canvas


def write_word(canvas: Image.Image, word: str, height: int, chance: random.Random) -> Row:
    """Paste a card with the word anywhere, and return the question about it."""
    image = card(word, height)
    x, y = (chance.randrange(canvas.width - extent) for extent in image.size)
    canvas.paste(image, (x, y))
    box = [x, y, x + image.width, y + image.height]
    return {"question": _WORD, "answers": [word], "capability": f"{height} px word", "box": box}


def pictures(words: list[str], out: Path) -> Iterator[Row]:
    """Four photos and a word. A second question is on a coloured disc, or on the photos."""
    chance = random.Random("pictures")
    for number, word in enumerate(words):
        names = chance.sample(list(_PHOTOS), 4)
        canvas = collage(names, chance)
        if number % 2:
            x, y = (chance.randrange(canvas.width - _DISC) for _ in "xy")
            colour = chance.choice(_COLOURS)
            ImageDraw.Draw(canvas).ellipse([x, y, x + _DISC, y + _DISC], colour, "white", 4)
            other = {
                "question": "What colour is the circle?",
                "answers": [colour],
                "capability": "colour",
            }
        else:
            things = {thing: name in names for name, thing in _PHOTOS.items() if thing}
            wanted = [thing for thing, shown in things.items() if shown == (number % 8 < 4)]
            thing = chance.choice(wanted or list(things))
            answer = "yes" if things[thing] else "no"
            other = {
                "question": f"Is there a {thing} in the image?",
                "answers": [answer],
                "capability": "object",
            }
        asked = write_word(canvas, word, _SMALL_TYPE if number % 4 < 2 else _LARGE_TYPE, chance)
        canvas.save(out / (file := f"{number}.png"), compress_level=1)
        yield from (row | {"media": file} for row in (asked, other))


def large_pictures(words: list[str], out: Path) -> Iterator[Row]:
    """Sixteen photos and a small word. Backgrounds are shared, so most tiles are encoded once."""
    chance = random.Random("large")
    for number, word in enumerate(words):
        if number % _PER_BACKGROUND == 0:
            background = collage(chance.choices(list(_PHOTOS), k=16), chance)
        asked = write_word(canvas := background.copy(), word, _SMALL_TYPE, chance)
        canvas.save(out / (file := f"large-{number}.png"), compress_level=1)
        yield asked | {"media": file}


def main(out: Path) -> None:
    text = (Path(__file__).parents[1] / "LICENSE").read_text(encoding="utf-8")
    words = sorted(set(re.findall(r"\b[a-z]{5,7}\b", text)))
    random.Random("words").shuffle(words)
    out.mkdir(parents=True, exist_ok=True)
    sets = {
        "pictures": pictures(words[:_PICTURES], out),
        "large": large_pictures(words[-_LARGE_PICTURES:], out),
    }
    for name, rows in sets.items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
