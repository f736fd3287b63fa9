"""How well each way to draw Why?'s map matches the true effect of leaving each token out.

    python -m benchmarks.evidence $DATA

On six one-tile photos of `leave_one_out`. Four were used to choose the map, and two were held out.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import pearsonr, spearmanr

from benchmarks.leave_one_out import effects_of
from benchmarks.measuring import with_interval
from benchmarks.selection import MODEL
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.engine.hooks import Prefill, PromptState, Survivors
from prunescope.explain.why import places_of_words
from prunescope.methods.framework.allocation import spread
from prunescope.questions import by_input, read_questions
from prunescope.questions.prompts import open_input, request_of
from prunescope.records.questions import PromptOptions
from prunescope.studies.statistics import DIFFERENCE, Floats, Mean

_PHOTOS, _TO_CHOOSE, _LONGEST_ANSWER = 6, 4, 14
_DESCRIBE = "Describe the picture in one sentence."


@dataclass(frozen=True)
class Measured:
    """Each array has a row for each word of one answer, and a column for each visual token."""

    effects: Floats
    maps: dict[str, Floats]


def requests(data: Path) -> list[Request]:
    """Every other photo has its own one-word question, and the rest are to be described."""
    groups, found = by_input(read_questions(data / "vqa" / "questions.jsonl", 200)), []
    for number, at in enumerate(spread(10, len(groups))[:_PHOTOS]):
        question, options = groups[at][0], PromptOptions(frames=1, tiles=1)
        request = request_of(open_input(question), question, options, Recipe())
        longer = request.recipe.override(max_new_tokens=_LONGEST_ANSWER)
        found.append(replace(request, question=_DESCRIBE, recipe=longer) if number % 2 else request)
    return found


def measure(engine: Engine, request: Request) -> Measured:
    run, family = engine.start(request), engine.family
    ids = run.answer().ids
    words = places_of_words([family.decoded(ids[: at + 1]).strip() for at in range(len(ids))])

    def by_word(rows: Floats) -> Floats:
        return np.stack([rows[places].sum(axis=0) for places in words])

    whole, attention = run.prompt.inputs.followed_by(ids[:-1]), []
    rows, visual = torch.arange(len(whole.ids)), whole.visual.clone()

    @torch.no_grad()
    def read_attention(state: PromptState) -> PromptState:
        weights = state.attention(family.language).weights(rows[-len(ids) :])
        attention.append(weights.mean(dim=0)[:, visual].numpy())
        return state

    log_gates = torch.zeros(len(rows), len(rows), requires_grad=True)  # each row's own
    with Prefill(family.language, [Survivors(rows, visual, log_gates)], read_attention).running():
        logits = family.forward(whole, use_cache=False, logits_to_keep=len(ids)).logits[0]
    chosen, text = logits.double().log_softmax(dim=1)[range(len(ids)), ids], int(visual[-1]) + 1
    gradients = np.stack(
        [
            torch.autograd.grad(chosen[places].sum(), log_gates, retain_graph=True)[0].numpy()
            for places in words
        ]
    )[..., visual.numpy()]
    maps = {
        "attention": by_word(np.mean(attention, axis=0)),
        "attention, later half of the layers": by_word(
            np.mean(attention[len(attention) // 2 :], 0)
        ),
        "gradient, all text rows": gradients[:, text:].sum(axis=1),
        "gradient, all rows": gradients.sum(axis=1),
    }
    return Measured(by_word(effects_of(engine, request)), maps)


def report(photos: list[Measured]) -> None:
    """Correlations with the effects' sizes, as the mean over the photos."""
    print(f"{len(photos)} photos, {sum(len(photo.effects) for photo in photos)} words")
    for name in photos[0].maps:
        cells = []
        for correlate in (spearmanr, pearsonr):
            each, together = [], []
            for photo in photos:
                pair = photo.maps[name], photo.effects
                each.append(
                    np.mean([correlate(*np.abs(row))[0] for row in zip(*pair, strict=True)])
                )
                together.append(correlate(*np.abs(np.sum(pair, axis=1)))[0])
            word, answer = (
                with_interval(Mean(found, range(len(photos)), DIFFERENCE), 2)
                for found in (each, together)
            )
            cells.append(f"{correlate.__name__} {word} a word, {answer} the answer")
        print(f"  {name}: {'; '.join(cells)}")


def main(data: Path) -> None:
    engine = Engine.open(MODEL, dtype="float32")
    photos = [measure(engine, request) for request in requests(data)]
    for purpose, some in (("choose", photos[:_TO_CHOOSE]), ("report", photos[_TO_CHOOSE:])):
        print(f"To {purpose}: ", end="")
        report(some)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
