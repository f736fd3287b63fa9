"""Time and peak memory to read 10,000 questions, to draw from them, and to summarise their sweep.

Each is measured in a process of its own, on synthetic files in which every question has its own
picture.
"""

import base64
import io
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import TypeAdapter

from benchmarks.measuring import measured
from prunescope import assets
from prunescope.core.files import write_json
from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe
from prunescope.questions import read_questions
from prunescope.questions.prompts import prompt_options
from prunescope.records.journal import RESULTS_FILE
from prunescope.records.questions import Question
from prunescope.records.study import BASELINE, BLIND, Arm, Plan, Result
from prunescope.records.sweep import PLAN_FILE
from prunescope.studies.study import question_digest
from prunescope.studies.sweep import Sweep

_MANY, _FEW, _LIMIT, _CATEGORIES = 10_000, 1_000, 5_000, 14
_ARMS = [BASELINE, BLIND] + [
    Arm(Recipe(method=method, budget=budget))
    for method in ("dive", "random", "downscale")
    for budget in (0.1, 0.25)
]


def _rows(count: int) -> Iterator[tuple[dict[str, str], bytes]]:
    photo = Image.open(assets.QUESTIONS.with_name("coffee.png")).convert("RGB").resize((320, 240))
    for number in range(count):
        for bit in range(count.bit_length()):
            photo.paste("white" if number >> bit & 1 else "black", (8 * bit, 0, 8 * bit + 8, 8))
        photo.save(picture := io.BytesIO(), "JPEG", quality=95)
        cells = {"question": "Is it?", "answer": "yes", "category": str(number % _CATEGORIES)}
        yield cells, picture.getvalue()


def _parquet(path: Path, count: int, group: int | None = None) -> None:
    """By default in one row group, whose pages pyarrow fills with about 1,000 pictures each."""
    rows = [cells | {"image": {"bytes": picture}} for cells, picture in _rows(count)]
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=group)


def _tsv(path: Path, count: int) -> None:
    with path.open("w") as file:
        print("question", "answer", "category", "image", sep="\t", file=file)
        for cells, picture in _rows(count):
            print(*cells.values(), base64.b64encode(picture).decode(), sep="\t", file=file)


def _questions(count: int) -> list[Question]:
    return [
        Question(
            *(str(at), at, f"{at}.jpg", "Is it?", ("yes",)),
            capability=str(at % _CATEGORIES),
            fingerprint=f"{at:064}",
            metric="pope",
        )
        for at in range(count)
    ]


def _sweep(folder: Path, count: int) -> None:
    folder.mkdir()
    questions, pick, stored = _questions(count), random.Random(0).random, TypeAdapter(Result)
    plan = Plan(
        model="made up",
        dtype=None,
        prompt_options=prompt_options(1),
        arms=_ARMS,
        questions=questions,
    )
    write_json(folder / PLAN_FILE, plan)
    with (folder / RESULTS_FILE).open("wb") as file:
        for arm in _ARMS:
            for question in questions:
                right = pick() < 0.8
                result = Result(
                    question=question.id,
                    setting=arm.name,
                    answer="Yes." if right else "No.",
                    score=float(right),
                    agrees=right,
                    kl=pick(),
                    first_token_kl=pick(),
                    total=320,
                    kept=32,
                    layer_average=32,
                    gflop=pick(),
                    redundancy=pick(),
                    question_text=f"{question.text}\nAnswer the question using a single word.",
                    expected=["yes"],
                    finished=True,
                    key=arm.key,
                    asked=question_digest(question),
                )
                file.write(stored.dump_json(result) + b"\n")


def _read_some(path: Path) -> object:
    return read_questions(path, _LIMIT)


def _draw(path: Path) -> None:
    """Stopped at the first report, which comes before any picture is opened."""

    def stop(_: Progress) -> None:
        raise InterruptedError

    with suppress(InterruptedError):
        read_questions(path, _LIMIT, report=stop)


def _summarise(folder: Path) -> object:
    return Sweep.open(folder).summary("random")


_Work = Callable[[Path], object]
_WHOLE: dict[str, _Work] = {"read, open all": read_questions}
_DRAWN = {f"read, draw {_LIMIT:,}": _draw, f"read, draw {_LIMIT:,}, open those": _read_some}
_CASES: list[tuple[str, Callable[[Path, int], None], int, dict[str, _Work]]] = [
    ("Parquet in groups of 100", partial(_parquet, group=100), _FEW, _WHOLE),
    ("Parquet in groups of 100", partial(_parquet, group=100), _MANY, _WHOLE),
    ("Parquet in one group", _parquet, _FEW, _WHOLE),
    ("Parquet in one group", _parquet, _MANY, _WHOLE | _DRAWN),
    ("TSV", _tsv, _FEW, _WHOLE),
    ("TSV", _tsv, _MANY, _WHOLE | _DRAWN),
    ("Sweep", _sweep, _MANY, {"open and summarise": _summarise}),
]


def main() -> None:
    for kind, write, count, works in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / "input", count)
            size = sum(file.stat().st_size for file in Path(folder).rglob("*")) / 1e6
            for title, work in works.items():
                _, seconds, peak = measured(work, path)
                figures = f"{title}: {seconds:.1f} s, {peak / 1e6:.0f} MB"
                print(f"{kind}, {count:,} questions ({size:.0f} MB), {figures}", flush=True)


if __name__ == "__main__":
    main()
