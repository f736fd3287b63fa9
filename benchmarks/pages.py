"""Transcriptions by `ink` and its rivals, on real pages in ordinary and in small type.

Run it as ``python -m benchmarks.pages DIR``, where DIR holds PDFs at any depth.
"""

import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from statistics import median

import pypdfium2 as pdfium

from benchmarks.measuring import spread, with_interval
from prunescope.core.defaults import DOCLING_PROMPT
from prunescope.core.recipe import Recipe
from prunescope.core.words import edit_score
from prunescope.engine import Engine, Request, answer_together
from prunescope.media import Media, load
from prunescope.records.run import RunRecord
from prunescope.studies.statistics import SHARE, Mean

MODEL = "ibm-granite/granite-docling-258M"
_TYPES = {"ordinary": (4.5, 6.5), "small": (2, 4)}  # x-height in points, on an A4 page
_PAGES = 4  # of each type
_ANSWER_TOKENS = 200
_NO_PROSE = re.compile(r"ipsum|without a meaning|(?:\\.*?){5}", re.DOTALL)
_FEWEST_CHARACTERS, _A4_POINTS = 800, 842

Runs = dict[str, RunRecord]


def drawn_pages(folder: Path) -> Iterator[tuple[str, Path, int]]:
    """The middle or last page of seeded PDFs, each from another folder, with the types in turn."""
    files, taken = sorted(folder.rglob("*.pdf")), set[Path]()
    random.Random(0).shuffle(files)
    found = defaultdict[str, list[tuple[str, Path, int]]](list)
    for file in (file for file in files if file.parent not in taken):
        with suppress(pdfium.PdfiumError), closing(pdfium.PdfDocument(file)) as pdf:
            for index, (name, (low, high)) in product(
                (len(pdf) // 2, len(pdf) - 1), _TYPES.items()
            ):
                wanted = len(found[name]) < _PAGES and file.parent not in taken
                if wanted and low <= _x_height(pdf[index]) <= high:
                    found[name].append((name, file, index + 1))
                    taken.add(file.parent)
    for pages in zip(*found.values(), strict=True):
        yield from pages


def _x_height(page: pdfium.PdfPage) -> float:
    """0 for a page with little text, or with filler text, code or a script other than Latin."""
    layer = page.get_textpage()
    text = layer.get_text_range()
    latin = sum(letter.isascii() for letter in text) > 0.95 * len(text)
    if len(text) < _FEWEST_CHARACTERS or _NO_PROSE.search(text) or not latin:
        return 0
    boxes = (layer.get_charbox(at) for at, letter in enumerate(text) if letter in "aeno")
    return float(
        median([box[3] - box[1] for box in boxes] or [0]) * _A4_POINTS / max(page.get_size())
    )


def transcribe(engine: Engine, page: Media) -> Runs:
    def request(recipe: Recipe) -> Request:
        return Request(page, DOCLING_PROMPT, recipe.override(max_new_tokens=_ANSWER_TOKENS))

    inked = engine.start(request(Recipe(method="ink"))).first_layer_tokens
    recipes = {
        "unpruned": Recipe(),
        "ink": Recipe(method="ink"),
        "ink, whole tiles": Recipe(method="ink", set={"whole_tiles": True}),
        "dive, as many tokens": Recipe(method="dive", budget=inked),
        "2 tiles": Recipe(tiles=2),
    }
    runs = {name: engine.start(request(recipe)) for name, recipe in recipes.items()}
    answer_together([*runs.values()])
    return {name: run.record() for name, run in runs.items()}


def report(title: str, pages: list[Runs]) -> None:
    cut_off = sum(not runs["unpruned"].finished for runs in pages)
    print(f"\n{title}: {len(pages)} pages, of which {cut_off} reach {_ANSWER_TOKENS} tokens")
    for name in pages[0]:
        pairs = [(runs[name], runs["unpruned"]) for runs in pages]
        scores = [edit_score(run.answer, full.answer) for run, full in pairs]
        figures = {
            "edit score": with_interval(Mean(scores, range(len(scores)), SHARE), 1, 100),
            "by page": spread([100 * score for score in scores]),
            "encoded": spread([run.tokens.encoded / full.tokens.total for run, full in pairs], 2),
            "encoder": _speedup(pairs, "encode"),
            "first token": _speedup(pairs, "first_token"),
        }
        print(f"  {name}:", ", ".join(f"{what} {figure}" for what, figure in figures.items()))


def _speedup(pairs: list[tuple[RunRecord, RunRecord]], span: str) -> str:
    times = ([getattr(run.timings_ms, span) for run in pair] for pair in pairs)
    return spread([full / own for own, full in times], 2) + "×"


def main(folder: Path) -> None:
    engine, done = Engine.open(MODEL, "cpu"), defaultdict[str, list[Runs]](list)
    print(engine.model.hardware)
    for name, file, number in drawn_pages(folder):
        runs = transcribe(engine.with_empty_cache(), load(file, pages=number))
        done[name].append(runs)
        scores = (edit_score(run.answer, runs["unpruned"].answer) for run in runs.values())
        print(name, file.name, number, *(f"{score:.3f}" for score in scores), flush=True)
    for name, pages in [*done.items(), ("all", [runs for own in done.values() for runs in own])]:
        report(name, pages)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
