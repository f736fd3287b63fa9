"""Which visual tokens each word of the unpruned answer rests on, and how many of them were cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from os.path import commonprefix

import torch
from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor, Progress
from prunescope.core.words import changed_words, is_long_answer, split_words
from prunescope.engine import Engine, Execution, Request
from prunescope.engine.cache import Key, PrefillKey
from prunescope.engine.glances import middle_attention
from prunescope.explain.gradients import Gradients
from prunescope.records.explanations import ExplanationRecord, Word


def explain(
    engine: Engine, request: Request, unpruned: Request, monitor: Monitor
) -> ExplanationRecord:
    own, reference = answered_pair(engine, request, unpruned, monitor)
    text, kept = reference.answer().text, set(own.select().selection.kept)
    ids, trace = reference.answer().ids, _tracer(reference)
    places = places_of_words(
        [engine.family.decoded(ids[: at + 1]).strip() for at in range(len(ids))]
    )
    cut = [token for token in range(len(own.layout)) if token not in kept]

    def weighed(rows: Sequence[int]) -> tuple[list[float], float]:
        evidence = evidence_of(trace(rows))
        return evidence.tolist(), min(1.0, float(evidence[cut].sum()))

    changed = changed_words(text, own.answer().text)
    words, asked = list[Word](), set[int]()
    for word, differs, rows in zip(split_words(text), changed, places, strict=True):
        monitor.report(Progress("Tracing the evidence", len(words), len(places), "words"))
        words.append(Word(word, differs, *weighed(rows)))
        if differs or not any(changed):
            asked.update(rows)
    together = weighed(sorted(asked) or [0])  # an empty answer still has its end
    return ExplanationRecord(words, *together, chance_share=len(cut) / len(own.layout))


def _tracer(reference: Execution) -> Callable[[Sequence[int]], Tensor]:
    """Gives how much some of the answer's tokens rest on each of the N visual ones."""
    if not is_long_answer(reference.answer().text):
        return Gradients(reference).of
    attention = answer_attention(reference)
    return lambda rows: attention[list(rows)].sum(dim=0)


def evidence_of(gradient: Tensor) -> Tensor:
    """N shares that sum to 1."""
    sizes = gradient.double().abs()
    # All are 0 if no layer's sliding window reaches back to the input.
    return sizes / sizes.sum() if sizes.any() else sizes + 1 / len(sizes)


def places_of_words(so_far: Sequence[str]) -> list[list[int]]:
    """The tokens that spell each word of an answer, given its text after each token."""
    text = so_far[-1]
    # A token that holds only the first bytes of a character shows as a replacement character.
    ends = list(accumulate((len(commonprefix([part, text])) for part in so_far), max))  # noqa: RUF071
    spans = [
        (start, max(end, start + 1) if part else end)
        for (start, end), part in zip(pairwise([0, *ends]), so_far, strict=True)
    ]
    edges = pairwise(accumulate(map(len, split_words(text)), initial=0))
    return [
        [place for place, (start, end) in enumerate(spans) if start < last and end > first]
        for first, last in edges
    ]


def answered_pair(
    engine: Engine, request: Request, unpruned: Request, monitor: Monitor
) -> tuple[Execution, Execution]:
    """A run and its unpruned twin, both answered, from the cache if they are still there."""
    if (own := engine.start(request, monitor)).overflows:
        raise InputError("This input is too long for the model unpruned, so that has no answer.")
    reference = engine.start(unpruned, monitor)
    if own.recipe.shrinks:
        raise InputError(
            f"{own.recipe.method.name} gives the model a smaller input, so no token of the full "
            "input is kept or dropped. Use a method that chooses tokens."
        )
    asked = [
        (one.media.fingerprint, one.question, run.layout, run.recipe.max_new_tokens)
        for one, run in ((request, own), (unpruned, reference))
    ]
    if asked[0] != asked[1] or len(reference.select().selection.kept) < len(reference.layout):
        raise InputError(
            "The unpruned run must keep every token, and have the same input, question, frames, "
            "tiles and answer length."
        )
    for execution in (own, reference):
        execution.answer()
    return own, reference


@dataclass(frozen=True)
class _AttentionKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]


def answer_attention(run: Execution) -> Tensor:
    """T x N: the attention that wrote each token, beyond what the whole answer gives on average."""
    ids = run.answer().ids
    return run.context.cached(_AttentionKey(run.key, tuple(ids)), lambda: _attention(run, ids))


def _attention(run: Execution, ids: list[int]) -> Tensor:
    prompt, placeholders = run.prompt, run.family.placeholders.values()
    # The stock model would look for a picture behind a placeholder that it wrote itself.
    inputs = prompt.inputs.followed_by([token * (token not in placeholders) for token in ids])
    run.context.monitor.report(Progress("Tracing the evidence"))
    with run.context.step("decode"):
        found = middle_attention(run.vision, inputs, torch.arange(len(ids)) + len(prompt.ids) - 1)
    # Some tokens draw attention whatever is being written.
    return (found - found.mean(dim=0)).relu()
