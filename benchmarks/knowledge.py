"""The SKIP re-creation against dense retrieval, on invented facts about five photos.

Every kind of object has such facts among the passages, so only the photo tells which is meant.
"""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from PIL import Image

from benchmarks.knowledge_questions import INVENTED, invented_passages
from benchmarks.measuring import spread
from benchmarks.pictures import photo
from benchmarks.selection import MODEL
from prunescope import assets
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.media import load
from prunescope.records.skip import DENSE, Parts, SkipAnswer
from prunescope.skip.index import PassageIndex
from prunescope.skip.passages import Passage
from prunescope.skip.pipeline import ask, embedder_for
from prunescope.skip.weights import WeightSource

_VARIANTS = {
    "Dense retrieval": DENSE,
    "SKIP": Parts(),
    "SKIP with focus": Parts(focus=True),
    "No retrieval": replace(DENSE, retrieval=False),
}


def main() -> None:
    engine = Engine.open(MODEL, "cpu", scorers=WeightSource.at(None))
    facts = {row["id"]: row for row in invented_passages()}
    index = PassageIndex(
        [Passage(id, row["text"]) for id, row in facts.items()], embedder_for(engine)
    )
    subjects = [
        (photo("chelsea.png"), "animal", "cat"),
        (photo("horse.png"), "animal", "horse"),
        (Image.fromarray(load(assets.FOLDER / "cockatoo.mp4").frame(0)), "animal", "bird"),
        (photo("motorcycle_left.png"), "vehicle", "motorcycle"),
        (photo("coffee.png"), "container", "cup"),
    ]
    found, right = defaultdict[str, list[SkipAnswer]](list), defaultdict[str, int](int)
    for picture, group, category in subjects:
        media = load(picture)
        for fact, (question, _) in INVENTED.items():
            request = Request(
                media, f"{question.format(group)} Answer briefly.", Recipe(max_new_tokens=12)
            )
            for name, parts in _VARIANTS.items():
                found[name].append(answer := ask(engine, index, request, parts))
                right[name] += (
                    facts[f"{category}-{fact}"]["answer"].lower() in answer.answer.lower()
                )
    print(f"{engine.model.hardware}. {len(facts)} passages.")
    times = {name: [sum(one.timings_ms.values()) for one in own] for name, own in found.items()}
    for name, answers in found.items():
        ratios = [a / b for a, b in zip(times["Dense retrieval"], times[name], strict=True)]
        print(
            f"{name}: {right[name]} of {len(answers)} right, "
            f"{fmean(one.tokens.all_passes for one in answers):.0f} tokens in all prompts, "
            f"{spread(ratios, 2)} times as fast to the end"
        )


if __name__ == "__main__":
    main()
