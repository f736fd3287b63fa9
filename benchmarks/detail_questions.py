"""Writes the question files on which `focus` and the Fast preset are tuned and reported.

Run it as ``python -m benchmarks.detail_questions $DATA DIR``. The development and test splits
share no photo, street sign or word.
"""

import json
import random
import sys
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps

from prunescope.core.layout import Box

_SIDE, _PHOTO, _LETTER_HEIGHT, _MARGIN = 1024, 512, 14, 6
_LARGE_SIDE, _PER_BACKGROUND = 2048, 25
_LARGE_COUNTS = {"development": 60, "test": 150}
_WITH_WRITING = """
71 86 257 360 471 24577 40036 76547 107438 114174 121647 122745 125870 129648 173350 184324
191288 196610 200421 231460 252219 269632 294920 297343 303818 352257 357888 423617 433998
458756 460229 468505 491525 519208 520707 525891 551780 553664 568290
"""  # COCO ids, model-labelled
_QUESTION = "What word is written in the image?"

Row = dict[str, Any]


class Inset(NamedTuple):
    kind: str
    answers: list[str]
    image: Image.Image
    box: Box


def background(photos: list[Path], chance: random.Random, side: int = _SIDE) -> Image.Image:
    canvas = Image.new("RGB", (side, side))
    for x, y in product(range(0, side, _PHOTO), repeat=2):
        canvas.paste(_square(chance.choice(photos)), (x, y))
    return canvas


@cache
def _square(photo: Path) -> Image.Image:
    return ImageOps.fit(Image.open(photo), (_PHOTO, _PHOTO))


def card(word: str) -> Inset:
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), _LETTER_HEIGHT)
    size = round(font.getlength(word.upper())) + 2 * _MARGIN, _LETTER_HEIGHT + 2 * _MARGIN
    ImageDraw.Draw(image := Image.new("RGB", size, "white")).text(
        (size[0] / 2, size[1] / 2), word.upper(), "black", font, anchor="mm"
    )
    return Inset("card", [word], image, (0, 0, *size))


def small_text(rows: list[Row], words: list[str], out: Path, split: str) -> Iterator[Row]:
    """Each street sign, and as many cards, at its own size among four photos."""
    chance, signs = random.Random(split), _signs(rows)
    for number, inset in enumerate([*signs, *map(card, chance.sample(words, len(signs)))]):
        corner = [chance.randrange(_SIDE - extent) for extent in inset.image.size]
        canvas = background(_photos(rows), chance)
        yield _pasted(inset, canvas, corner, out / f"{split}-{number}.png")


def large_pictures(rows: list[Row], words: list[str], out: Path, split: str) -> Iterator[Row]:
    """The same among 16 photos with no writing of their own, and with more cards.

    Questions share backgrounds, and a sign lies within one photo, so that most tiles of the
    unpruned runs need encoding only once.
    """
    chance, insets = random.Random(f"large {split}"), _signs(rows)
    insets += map(card, chance.sample(words, _LARGE_COUNTS[split] - len(insets)))
    chance.shuffle(insets)
    photos = [path for path in _photos(rows) if path.stem.lstrip("0") not in _WITH_WRITING.split()]
    for number, inset in enumerate(insets):
        if number % _PER_BACKGROUND == 0:
            canvas = background(photos, chance, _LARGE_SIDE)
        cell = _PHOTO if inset.kind == "street" else _LARGE_SIDE
        corner = [
            chance.randrange(0, _LARGE_SIDE, cell) + chance.randrange(cell - extent)
            for extent in inset.image.size
        ]
        yield _pasted(inset, canvas.copy(), corner, out / f"large-{split}-{number}.png")


def _photos(rows: list[Row]) -> list[Path]:
    return sorted({Path(row["media"]) for row in rows if row["source"] != "icdar2015"})


def _signs(rows: list[Row]) -> list[Inset]:
    signs = (row for row in rows if row["source"] == "icdar2015")
    return [Inset("street", r["answers"], Image.open(r["media"]), r["box"][0]) for r in signs]


def _pasted(inset: Inset, canvas: Image.Image, corner: list[int], path: Path) -> Row:
    canvas.paste(inset.image, (corner[0], corner[1]))
    canvas.save(path, compress_level=0)
    moved = [edge + corner[axis % 2] for axis, edge in enumerate(inset.box)]
    asked = {"media": path.name, "question": _QUESTION, "answers": inset.answers}
    return asked | {"capability": inset.kind, "box": moved}


def main(data: Path, out: Path) -> None:
    def read(path: Path) -> list[Row]:
        return [json.loads(line) for line in path.read_bytes().splitlines()]

    folder = data.resolve() / "vqa"
    rows = [row | {"media": str(folder / row["media"])} for row in read(folder / "questions.jsonl")]
    titles = {row["title"] for row in read(data / "kb" / "wordnet.jsonl")}
    words = sorted(word for word in titles if word.isalpha() and 4 <= len(word) <= 7)
    pictures = sorted({row["media"] for row in rows})
    out.mkdir(parents=True, exist_ok=True)
    for split, thirds in {"development": (0,), "test": (1, 2)}.items():
        own = [row for row in rows if pictures.index(row["media"]) % 3 in thirds]
        own_words = [word for at, word in enumerate(words) if at % 3 in thirds]
        given = own, own_words, out, split
        sets = {"photos": own, "text": small_text(*given), "large": large_pictures(*given)}
        for name, found in sets.items():
            lines = "".join(json.dumps(row) + "\n" for row in found)
            (out / f"{name}-{split}.jsonl").write_text(lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
