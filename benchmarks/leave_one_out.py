"""How well QVS's and DIVE's scores rank the true effect of leaving each token out.

    python -m benchmarks.leave_one_out $DATA

On ten one-tile photos of the 200-question sweep, which training never saw. In float32, as the
effects are tiny.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.measuring import with_interval
from benchmarks.selection import MODEL
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.methods.framework.allocation import spread
from prunescope.questions import by_input, read_questions
from prunescope.questions.prompts import open_input, request_of
from prunescope.records.questions import PromptOptions
from prunescope.studies.statistics import DIFFERENCE, Floats, Mean

_PHOTOS, _OPTIONS = 10, PromptOptions(frames=1, tiles=1)


def effects_of(engine: Engine, request: Request) -> Floats:
    """T x N: log p(answer token | all) - log p(answer token | all but one visual token)."""
    full = engine.start(request)
    ids, tokens = full.answer().ids, range(len(full.layout))

    def log_probs(kept: Iterable[int]) -> list[float]:
        recipe = request.recipe.override(method="manual", set={"tokens": ",".join(map(str, kept))})
        run = engine.start(replace(request, recipe=recipe))
        return run.log_probs(ids)[range(len(ids)), ids].tolist()

    without = [log_probs(token for token in tokens if token != out) for out in tokens]
    return np.subtract(log_probs(tokens), without).T


def main(data: Path) -> None:
    groups = by_input(read_questions(data / "vqa" / "questions.jsonl", 200))
    engine, found = Engine.open(MODEL, dtype="float32"), dict[str, list[float]]()
    for question in (groups[at][0] for at in spread(_PHOTOS, len(groups))):
        request = request_of(open_input(question), question, _OPTIONS, Recipe())
        effects = effects_of(engine, request).sum(axis=0)
        for method in ("qvs", "dive", "random"):
            order = engine.rank(
                replace(request, recipe=request.recipe.override(method=method))
            ).order
            for kind, values in (("signed", effects), ("size", np.abs(effects))):
                found.setdefault(f"{method}, {kind}", []).append(
                    spearmanr(-np.argsort(order), values)[0]
                )
    for name, correlations in found.items():
        print(f"{name}: {with_interval(Mean(correlations, range(_PHOTOS), DIFFERENCE), 2)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
