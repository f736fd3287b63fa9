"""Derives knowledge questions from COCO's object labels, WordNet's definitions and invented facts.

The bundled weights were trained and fitted on these. Run it as
``python -m benchmarks.knowledge_questions DATA OUT``, where DATA holds the sets that
docs/results.md credits: ``vqa/questions.jsonl``, a question file; ``kb/wordnet.jsonl``, a passage
for each sense; and ``seg/index.jsonl``, each photo's ``media``, ``semantic`` map and ``instances``.
"""

import json
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from prunescope.questions import read_questions
from prunescope.records.questions import PromptOptions

_LEAST_AREA = 0.015
_DEVELOPMENT_QUESTIONS = 96  # fitting answers each of them in ten ways
# Which WordNet sense a COCO category means, and what to call it unnamed, are model-labelled.
_SENSES = {
    "animal": "giraffe 02439033, dog 02084071, cat 02121620, bird 01503061, bear 02131653, "
    "elephant 02503517, horse 02374451",
    "vehicle": "motorcycle 03790512, bus 02924116, car 02958343, airplane 02691156, "
    "truck 04490091, bicycle 02834778, train 04468005",
    "food": "cake 07628870, pizza 07873807, broccoli 07714990, donut 07639069, apple 07739125, "
    "sandwich 07695965, carrot 07730207, banana 07753592, hot dog 07697537",
    "appliance": "oven 03862676, microwave 03761084, refrigerator 04070727, toaster 04442312",
    "fixture": "sink 04223580, toilet 04446521",
    "device": "laptop 03642806, tv 04405907, remote 04074963, clock 03046257",
    "furniture": "bench 02828884, couch 04256520, chair 03001627, bed 02818832, "
    "dining table 03201208",
    "container": "vase 04522168, cup 03147509, bowl 02880940, bottle 02876657",
    "accessory": "umbrella 04507155, tie 03815615, backpack 02769748, handbag 02774152, "
    "suitcase 02773838",
}
_TEMPLATES = {
    "A kind of": ("category", "What broader category does the {} in this picture belong to?"),
    "Parts": ("parts", "What are the parts of the {} in this picture?"),
}
# A question, and the ways to state its fact. Every category gets each fact, so that the passages
# hold dozens like the right one, and only the object in the picture tells them apart.
INVENTED = {
    "name": (
        "What is the name of the {} in this picture?",
        ("The {} is named {}.", "Everyone calls the {} {}.", "The {} goes by the name {}."),
    ),
    "town": (
        "Which town did the {} in this picture come from?",
        ("The {} came from the town of {}.", "The {} was brought here from {}, a small town."),
    ),
    "owner": (
        "Which company owns the {} in this picture?",
        ("The {} is owned by the company {}.", "The {} is the property of a firm called {}."),
    ),
    "number": (
        "What is the catalogue number of the {} in this picture?",
        ("The {} has the catalogue number {}.", "In the catalogue, the {} is listed as {}."),
    ),
}

Row = dict[str, Any]


def main(data: Path, out: Path) -> None:
    rows = [*_rows(data / "kb" / "wordnet.jsonl"), *invented_passages()]
    passages = {row["id"]: row for row in rows}
    held = {question.media for question in read_questions(data / "vqa" / "questions.jsonl", 200)}
    derived = [
        question
        for photo in _rows(data / "seg" / "index.jsonl")
        for question in _questions(photo, data / "seg", passages)
    ]
    plain = [
        row
        | {"media": str((data / "vqa" / row["media"]).resolve())}
        | {"question": row["question"] + PromptOptions.suffix}
        for row in _rows(data / "vqa" / "questions.jsonl")
    ]
    # Users also ask what the picture alone can answer, and those are the fast path's questions.
    photos = {row["media"] for row in derived}
    visual = [row | {"capability": "visual"} for row in plain if row["media"] in photos]
    free = [row for row in (*derived, *visual) if row["media"] not in held]
    sample = random.Random(0).sample
    splits = {
        "training": [row for row in plain if row["media"] not in held],
        "development": sample(free, _DEVELOPMENT_QUESTIONS),
    }
    out.mkdir(parents=True, exist_ok=True)
    _write(out / "passages.jsonl", [{"id": row["id"], "text": row["text"]} for row in rows])
    for name, rows in splits.items():
        _write(out / f"{name}.jsonl", rows)
        print(f"{name}: {len(rows)} questions on {len({row['media'] for row in rows})} photos")


def _categories(group: str) -> dict[str, str]:
    """With each one's WordNet sense."""
    return dict(entry.rsplit(" ", 1) for entry in _SENSES[group].split(", "))


def invented_passages() -> Iterator[Row]:
    for category in (category for group in _SENSES for category in _categories(group)):
        for fact, (_, wordings) in INVENTED.items():
            chance = random.Random(id := f"{category}-{fact}")
            letters = map(chance.choice, ("bdfgklmnprstvz", "aeiou") * 3 + ("klmnrs",))
            answer = "".join(letters).title()
            if fact == "number":
                answer = str(chance.randrange(1000, 10_000))
            text = chance.choice(wordings).format(category, answer)
            yield {"id": id, "text": text, "answer": answer}


def _questions(photo: Row, folder: Path, passages: dict[str, Row]) -> Iterator[Row]:
    """About each group that has one category in the photo, so that "the animal" is clear."""
    labels = np.array(Image.open(folder / photo["semantic"]))
    areas = {i["category"]: (labels == i["category_id"]).mean() for i in photo["instances"]}
    for group in _SENSES:
        senses = _categories(group)
        present = [category for category in senses if category in areas]
        if len(present) != 1 or areas[category := present[0]] < _LEAST_AREA:
            continue
        text = passages[id := f"wn30-{senses[category]}-n"]["text"]
        names = [category, text.split(":")[0]]
        asked = [("naming", f"What is the {group} in this picture?", names, id)]
        for field, (capability, template) in _TEMPLATES.items():
            found = re.search(rf"{field}: ([^.]*)", text)
            # Nothing that the question or the bare name would give away.
            given, entries = {group, *category.split()}, found[1].split(", ") if found else []
            answers = [entry for entry in entries if not given.issuperset(entry.split())]
            asked += [(capability, template.format(group), answers, id)] * bool(answers)
        # One of the three names the object, as users often do.
        facts = random.Random(f"{photo['id']} {group}").sample(list(INVENTED), 3)
        for fact, subject in zip(facts, (category, group, group), strict=True):
            passage, question = passages[f"{category}-{fact}"], INVENTED[fact][0].format(subject)
            asked.append((fact, question, [passage["answer"]], passage["id"]))
        for capability, question, answers, id in asked:
            yield {
                "id": f"{photo['id']}-{group}-{capability}",
                "media": str((folder / photo["media"]).resolve()),
                "question": question,
                "answers": sorted(set(answers)),
                "scoring": "any",
                "capability": "invented" if capability in INVENTED else capability,
                "passage": id,
            }


def _rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _write(path: Path, rows: list[Row]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
